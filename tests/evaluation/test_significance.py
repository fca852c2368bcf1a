from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from planted import planted_trial
from scipy import signal, stats

import aadkit
from aadkit.evaluation.measures.conditions import compare_conditions
from aadkit.evaluation.measures.significance import circular_shift_test
from aadkit.evaluation.measures.statistics import paired_test


def test_the_null_equals_an_enumeration_of_every_move():
    rng = np.random.default_rng(0)
    trials = [
        (rng.integers(k, size=n), rng.integers(-1, k, n), k) for n, k in [(7, 2), (5, 3), (6, 2)]
    ]
    each = [
        [
            np.sum((np.roll(said, s) + turn) % k == truth)
            for s in range(len(said))
            for turn in range(k)
        ]
        for said, truth, k in trials
    ]
    totals = np.array([sum(choice) for choice in product(*each)])
    known = sum(np.sum(truth >= 0) for _, truth, _ in trials)
    found = circular_shift_test(
        [[(np.eye(k)[said], truth, np.ones((len(said), k), bool))] for said, truth, k in trials],
        mutual=False,
    )
    assert found["p"] == pytest.approx(np.mean(totals >= totals[0]))
    assert found["chance"] == pytest.approx(totals.mean() / known)
    assert found["chance_high"] == pytest.approx(np.quantile(totals, 0.95, method="higher") / known)


@pytest.mark.slow
def test_decisions_with_a_long_memory_are_rejected_at_the_stated_rate():
    rng, ours, binomial = np.random.default_rng(1), [], []
    both = np.ones((40, 2), bool)
    for _ in range(300):
        said = (signal.lfilter([1], [1, -0.95], rng.standard_normal((10, 40))) > 0).astype(int)
        truth = (
            rng.integers(2, size=(10, 1)) + (np.arange(40) > rng.integers(60, size=(10, 1)))
        ) % 2
        found = circular_shift_test(
            [[(np.eye(2)[a], b, both)] for a, b in zip(said, truth, strict=True)], False
        )
        assert (found["p"] <= 0.05) == (np.mean(said == truth) > found["chance_high"] + 1e-9)
        ours.append(found["p"] <= 0.05)
        binomial.append(stats.binom.sf(np.sum(said == truth) - 1, 400, 0.5) <= 0.05)
    assert 0.025 < np.mean(ours) < 0.075
    assert np.mean(binomial) > 0.25


def test_conditions_that_do_not_differ_are_rejected_at_the_stated_rate():
    rng = np.random.default_rng(2)
    rows = pd.DataFrame(
        product(range(150), range(16), "ab"), columns=["method", "subject", "condition"]
    )
    rows["accuracy"] = rng.normal(0.6, 0.05, 16)[rows["subject"]] + rng.normal(0, 0.03, len(rows))
    assert 0.015 < (compare_conditions(rows)["p"] <= 0.05).mean() < 0.085


def test_an_interval_stays_within_what_a_difference_can_be():
    found = paired_test(np.array([-0.3, -0.02]))
    assert (found["low"], found["high"]) == (-1, 1)


@pytest.mark.slow
@pytest.mark.usefixtures("few_draws")
def test_a_study_tells_listeners_and_conditions_apart(tmp_path):
    gains = {"quiet": 2, "noise": 0}
    trials = [
        replace(
            planted_trial(20 * s + n, seconds=12, channels=3, gain=gains[c] * (s < 6)),
            subject=s,
            condition=c,
        )
        for s in range(7)
        for n, c in enumerate(3 * list(gains) + ["quiet"])
    ]
    aadkit.evaluate(
        trials, tmp_path, model="ridge", tracker="window", folds=2, controls=False, holdout="none"
    )
    results = aadkit.Results.load(tmp_path)
    assert list(results.table("listeners")["p"] <= 0.05) == [True] * 6 + [False]
    assert results.summary["significant_listeners"].item() == 6
    windows, (test,) = results.table("windows"), results.table("condition_tests").itertuples()
    right = (windows["decoded"] == windows["attended"]).groupby(
        [windows["subject"], windows["condition"]]
    )
    rows = results.table("condition_listeners").set_index(["subject", "condition"])
    np.testing.assert_allclose(rows["accuracy"].sort_index(), right.mean().astype(float), atol=1e-5)
    assert (test.condition, test.baseline, test.listeners) == ("quiet", "noise", 7)
    assert test.difference > 0.3
    assert test.p_holm < 0.05
    assert ((windows["score_2"] > windows["score_1"]) == (windows["decoded"] == 2)).all()
