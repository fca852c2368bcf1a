from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests

from aadkit.evaluation.measures.statistics import compare, default_pairs, holm, paired_test


def test_a_comparison_equals_scipy():
    a, b = np.random.default_rng(0).normal([[0.65], [0.6]], 0.05, (2, 13))
    wide = pd.DataFrame({"subject": range(13), "a": a, "b": b})
    long = wide.melt("subject", var_name="method", value_name="accuracy").sample(
        frac=1, random_state=0
    )
    row, peer = (
        compare(long.assign(steady_accuracy=long["accuracy"]), [("a", "b")]).iloc[0],
        stats.ttest_rel(a, b),
    )
    assert (row["low"], row["high"]) == pytest.approx(tuple(peer.confidence_interval()))
    assert row["dz"] == pytest.approx(peer.statistic / np.sqrt(13))
    assert row["p"] == pytest.approx(stats.wilcoxon(a, b).pvalue)
    assert row["difference"] == pytest.approx(np.mean(a - b))


def test_the_signed_rank_test_equals_an_enumeration_with_ties_and_zeros():
    rng = np.random.default_rng(0)
    for _ in range(30):
        gains = np.r_[rng.integers(-2, 4, 10), np.zeros(8)] / 100
        ranks = stats.rankdata(abs(nonzero := gains[gains != 0]))
        sums = np.array(list(product([-1, 1], repeat=len(ranks)))) @ ranks
        assert paired_test(gains)["p"] == pytest.approx(
            np.mean(abs(sums) >= abs(np.sign(nonzero) @ ranks))
        )
    assert paired_test(np.r_[[0.02] * 4, [0] * 12])["p"] == 0.125
    assert paired_test(np.zeros(16))["p"] == 1


@pytest.mark.slow
def test_holm_equals_statsmodels():
    p = np.array([0.04, 0.001, 0.3, 0.012, 0.012, 0.9])
    np.testing.assert_allclose(holm(p), multipletests(p, method="holm")[1])
    np.testing.assert_allclose(holm(p, 8), multipletests([*p, 1, 1], method="holm")[1][:6])


@pytest.mark.parametrize(
    ("names", "pairs"),
    [
        (["ridge + hmm", "ridge + ema", "net ce + hmm", "net crf + hmm"], ["10", "20", "30", "32"]),
        (["a ce + hmm", "a crf + hmm", "b ce + hmm", "b crf + hmm"], ["10", "20", "31", "32"]),
    ],
)
def test_methods_are_paired_by_tracker_by_model_and_by_objective(names, pairs):
    methods = pd.DataFrame({"method": names, "window": 1, "protocol": "loto", "minutes": np.nan})
    methods[["fit", "tracker"]] = methods["method"].str.split(" + ", regex=False, expand=True)
    methods["model"] = methods["fit"].str.split().str[0]
    methods["objective"] = methods["fit"].str.split().str[1].fillna("closed-form")
    assert default_pairs(methods, dict.fromkeys(methods["fit"], (0, 1))) == [
        (names[int(a)], names[int(b)]) for a, b in pairs
    ]
