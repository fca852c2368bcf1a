"""The first sentences say what was found, and no more than the tests support."""

from dataclasses import replace

import numpy as np
import pytest
from planted import planted_trial

import aadkit
from aadkit.report.verdict import verdict_on

pytestmark = pytest.mark.usefixtures("few_draws")


def listeners(gains, trials=6, seed=0, **options):
    return [
        planted_trial(seed + 100 * s + n, seconds=12, channels=4, gain=gain, subject=s, **options)
        for s, gain in enumerate(gains)
        for n in range(trials)
    ]


def said(trials, **settings):
    quick = {"model": "ridge", "folds": 2, "controls": False, "holdout": "none"}
    results = aadkit.evaluate(trials, **(quick | settings))
    verdict = verdict_on(results)
    return f"{verdict.finding} {verdict.result}", results


@pytest.mark.slow
def test_meaningless_studies_are_not_decoded_and_have_no_best_method():
    texts = [
        said(listeners([0] * 3, 8, 1000 * seed), tracker=["window", "ema", "hmm"])[0]
        for seed in range(10)
    ]
    assert sum(text.startswith("Attention was not decoded") for text in texts) >= 9
    assert not any("most accurate" in text for text in texts)


def test_two_trials_are_too_few_however_well_they_are_decoded():
    text, results = said(listeners([3], 2, switch=False))
    assert results.summary["accuracy"].item() > 0.9 and "too few to tell" in text


def test_it_gives_both_accuracies_the_baseline_and_who_failed():
    text, results = said(listeners([1, 0, 1], switch=False), tracker=["window", "ema"])
    single, tracked = results.summary["accuracy"]
    assert results.summary["window_accuracy"].tolist() == pytest.approx([single] * 2)
    assert text.startswith('Attention was decoded. The method "Ridge regression, then EMA" is')
    assert (
        f"{100 * tracked:.1f} % of the time" in text and f"{100 * single:.1f} % of single" in text
    )
    assert "always choosing talker 1 gets 50.0 %" in text
    assert "for 2 of 3 listeners, and not for 1 (" in text and "none is clearly ahead" in text


def test_a_clock_that_wins_is_named():
    trials = listeners([0.7, 0.7])
    trials = [replace(t, attended=[(0, n % 2), (11, 1 - n % 2)]) for n, t in enumerate(trials)]
    for trial in trials:  # the planted switch is undone, so that the labels hold until 11 s
        trial.eeg[:] = planted_trial(int(trial.trial), 12, channels=4, gain=0.7, switch=False).eeg
    assert "first attended talker gets 100.0 %, so the method does not beat" in said(trials)[0]


@pytest.mark.slow
def test_a_best_method_is_named_only_if_it_is_causal_and_clearly_ahead():
    trials = listeners([0.4] * 7, switch=False)
    text, results = said(trials, tracker=["window", "ema:alpha=0.95", "hmm-offline:scale=5"])
    assert results.summary["accuracy"].idxmax() == 2
    assert (
        'then EMA (alpha=0.95)" is right' in text
        and 'Of 2 methods, "Ridge regression, then EMA (alpha=0.95)" is' in text
    )
    assert "most accurate" not in said(trials, tracker=["ema:alpha=0.9", "ema:alpha=0.9001"])[0]


def test_a_tie_does_not_depend_on_the_order_of_the_talkers():
    def summary(first):
        trials = listeners([2], 4, switch=False)
        for n, trial in enumerate(trials):
            trial.eeg[384:] = np.nan
            streams = trial.streams[:: 1 if n % 2 == first else -1]
            trials[n] = replace(trial, streams=streams, attended=first)
        return said(trials, tracker="window")[1].summary.select_dtypes("number").iloc[0]

    assert summary(0)["accuracy"] == pytest.approx(0.75, abs=0.03)
    np.testing.assert_allclose(summary(0), summary(1), atol=1e-9)


@pytest.mark.slow
def test_long_windows_are_compared_by_the_true_time_of_a_switch(cli, manifest, tmp_path):
    options = ["--model", "ridge", "--tracker", "window", "--window", 1, "--window", 8]
    printed = cli("evaluate", manifest, *options, "--no-controls", "--jobs", 1, "--out", tmp_path)
    results = aadkit.Results.load(tmp_path)
    short, long = results.summary.itertuples()
    assert long.delay_from_switch > max(short.delay_from_switch, long.switch_delay) + 1
    assert long.accuracy_at_decision < long.accuracy - 0.1
    assert "True delay s" in printed and "Attention was decoded in simulated data." in printed
    points = results.plot("delay_by_window").axes[0].lines[0].get_xdata()
    np.testing.assert_allclose(points, results.summary["delay_from_switch"])
