"""The default tracker's lag and long windows, and calibrating the paper's filter."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from planted import planted_evidence, planted_trials
from scipy import special

import aadkit
from aadkit import InputError
from aadkit.trackers.selection import advice, fit_tracker, make_tracker


def accuracy(spec, held_out, evidence):
    tracker = fit_tracker(make_tracker(spec), held_out)
    return np.mean([(tracker.track(e).decoded == e.attended).mean() for e in evidence])


def test_a_lag_gains_and_stays_calibrated():
    evidence = [planted_evidence(seed, 600) for seed in range(6)]
    found = [accuracy(f"default:lag={lag}", evidence[:2], evidence[2:]) for lag in (0, 2, "inf")]
    assert found[0] + 0.02 < found[1] < found[2]
    smoother = fit_tracker(make_tracker("default:lag=inf"), evidence[:2])
    sure = np.mean([smoother.track(e).probabilities.max(axis=1) for e in evidence[2:]])
    assert sure == pytest.approx(found[2], abs=0.03) and smoother.lookahead == np.inf
    with pytest.raises(InputError, match="or inf for the whole trial"):
        make_tracker("default:lag=-1")


def long_windows(seed, window, hop, rate):
    """Means of 1 s scores. Without a rate, there is one switch near the middle of 50 s."""
    fine = planted_evidence(seed, 300 if rate else 50, margin=0, rate=rate)
    attended = fine.attended if rate else (np.arange(50) > 20 + seed % 10).astype(int)
    scores = pd.DataFrame(fine.scores + 0.15 * np.eye(2)[attended]).rolling(window).mean()
    labels = pd.Series(attended).shift(window // 2 - 1, fill_value=0).to_numpy()
    whole = replace(fine, scores=scores.to_numpy(), attended=labels, window=window, hop=hop)
    return whole[window - 1 :: hop]


@pytest.mark.parametrize(("window", "hop"), [(2, 1), (6, 1), (10, 1), (10, 10)])
@pytest.mark.parametrize("rate", [0, 0.005, 0.04])
@pytest.mark.slow
def test_it_is_no_worse_than_single_windows_however_long_they_are(window, hop, rate):
    evidence = [long_windows(seed, window, hop, rate) for seed in range(24 if rate else 70)]
    single, tracked = (accuracy(s, evidence[:8], evidence[8:]) for s in ("window", "default"))
    assert tracked > single - 0.01
    assert tracked > single + 0.01 or rate != 0.005  # where switches are rare, the past must help


def test_calibrating_the_papers_filter_finds_the_true_scale_and_rate():
    held_out = [planted_evidence(seed, 2000, margin=0.1, rate=0.05) for seed in range(4)]
    tracker = fit_tracker(make_tracker("hmm:calibrate=true"), held_out)
    assert tracker.scale == pytest.approx(0.1 / 0.2**2 / 2, rel=0.12)
    assert tracker.rate == pytest.approx(0.05, rel=0.12) and not advice(tracker, held_out)
    assert fit_tracker(make_tracker("hmm:calibrate=true,rate=0.001"), held_out).rate == 0.001
    first = fit_tracker(make_tracker("hmm"), held_out).track(held_out[0]).probabilities[0]
    np.testing.assert_allclose(first, special.softmax(2 * held_out[0].scores[0]))


@pytest.mark.parametrize(("factor", "said"), [(0.2, "under half"), (1, ""), (5, "over twice")])
def test_the_papers_filter_says_when_its_scale_does_not_suit(factor, said):
    evidence = planted_evidence(0, 2000, margin=0.08, rate=0.002)
    found = advice(make_tracker("hmm"), [replace(evidence, scores=factor * evidence.scores)])
    assert len(found) == bool(said) and said in "".join(found)


def test_the_advice_reaches_results_and_survives_a_new_report(cli, tmp_path):
    trackers = ["hmm", "hmm:calibrate=true"]
    aadkit.evaluate(planted_trials(6), tmp_path, tracker=trackers, controls=False, folds=2)
    printed = cli("report", tmp_path, "--tracker", "ema", "--verbose")
    assert 'In "Default model, then HMM", switches come over 10 times' in printed
    assert 'In "Default model, then HMM (calibrate' not in printed
