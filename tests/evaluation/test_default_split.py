"""Under default settings, what is called held out shares nothing that the data show."""

from dataclasses import replace

import numpy as np
import pytest
from planted import planted_trial, planted_trials
from sided import sided_trials

import aadkit
from aadkit import Decoder
from aadkit.report.verdict import verdict_on

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("few_draws")]
QUICK = {"model": "ridge", "tracker": "window", "controls": False}


def cut(trial, start, seconds, **details):
    rows = slice(round(64 * start), round(64 * (start + seconds)))
    streams = [stream[rows] for stream in trial.streams]
    return replace(trial, eeg=trial.eeg[rows], streams=streams, trial=str(start), **details)


@pytest.mark.parametrize("shown_by", ["the manifest", "the signals"])
def test_overlapping_rows_of_noise_are_at_chance(shown_by):
    whole = planted_trial(0, seconds=140, channels=32, gain=0, switch=False)
    trials = [cut(whole, start, 30) for start in range(0, 120, 10)]
    if shown_by == "the manifest":
        rng = np.random.default_rng(1)
        for n, trial in enumerate(trials):  # each was cleaned by itself, so no sample is the same
            eeg, *streams = (x + 0.1 * rng.random(x.shape) for x in (trial.eeg, *trial.streams))
            trials[n] = replace(trial, eeg=eeg, streams=streams, recording="r", eeg_start=10 * n)
    else:
        trials = [replace(trial, bads=[str(n + 1)]) for n, trial in enumerate(trials)]
    verdict = Decoder("ridge").fit(trials).verdict
    assert verdict.grade == "at chance" and verdict.windows <= 140
    for protocol in ("auto", "loto"):
        results = aadkit.evaluate(trials, **QUICK, protocol=protocol, holdout="none")
        assert results.summary["accuracy"].item() < 0.62 and not results.warnings
        assert not verdict_on(results).finding.startswith("Attention was decoded")


def test_a_channel_that_copies_the_same_sound_is_no_shared_eeg():
    sound = planted_trial(9).streams
    trials = [replace(t, streams=sound, attended=0) for t in planted_trials(3, channels=3)]
    trials = [replace(t, eeg=np.hstack([t.eeg, sound[0]]), channels=()) for t in trials]
    assert len(aadkit.evaluate(trials, **QUICK).design.fits[0].folds) == 3


def test_a_meaningless_label_for_each_recording_is_not_decoded():
    studies = [sided_trials(seed, [0, 1] * 4, 3, fingerprint=0.8) for seed in range(12)]
    assert sum(Decoder("csp").fit(own).verdict.grade != "at chance" for own in studies) <= 1
    quick = QUICK | {"model": "csp", "holdout": "none"}
    leaky, apart = (aadkit.evaluate(studies[0], **quick, protocol=p) for p in ("loto", None))
    assert leaky.summary["accuracy"].item() > 0.8 and len(apart.design.fits[0].folds) == 8
    assert apart.summary["significant_listeners"].item() == 0
    assert Decoder("csp").fit(sided_trials(0, [0, 1] * 4, 2, side=2)).verdict.grade == "usable"


def retold(stories, count, **details):
    """Trials that play these stories in turn, each from a start of its own."""
    sounds = [planted_trial(50 + n, seconds=25) for n in range(stories)]
    streams = (cut(sounds[n % stories], n / 8, 20).streams for n in range(count))
    return [replace(planted_trial(n), streams=own, **details) for n, own in enumerate(streams)]


def test_the_same_audio_is_kept_apart_at_any_offset():
    results = aadkit.evaluate(trials := retold(3, 6), **QUICK)
    assert [fold.test for fold in results.design.fits[0].folds] == [(0, 3), (1, 4), (2, 5)]
    assert "the folds share no audio" in verdict_on(results).trust
    assert Decoder("ridge").fit(trials).verdict.heard == 0
    (warning,) = aadkit.evaluate(trials, **QUICK, protocol="loto").warnings
    assert warning.startswith("Under loto, 100%") and "the default split avoids that" in warning
    assert not any("audio" in said for said in aadkit.responses(trials).run["warnings"])


def test_a_stimulus_is_kept_apart():
    trials = [replace(t, stimulus="ab"[n % 2]) for n, t in enumerate(planted_trials(4))]
    folds = aadkit.evaluate(trials, **QUICK).design.fits[0].folds
    assert [(fold.train, fold.test) for fold in folds] == [((1, 3), (0, 2)), ((0, 2), (1, 3))]


def test_where_no_split_can_help_the_headline_says_so_and_advises_none():
    results = aadkit.evaluate(trials := retold(1, 4, stimulus="story"), **QUICK)
    assert "with audio that was heard in training" in verdict_on(results).finding
    assert "protocol" not in " ".join(results.table("findings")["finding"])
    assert "with audio that was heard in training:" in str(Decoder("ridge").fit(trials).verdict)
    assert "No split of these trials" in " ".join(aadkit.responses(trials).run["warnings"])


def test_a_model_of_the_eeg_alone_is_not_said_to_share_no_audio():
    sound = planted_trial(0, seconds=10).streams
    trials = [
        replace(trial, streams=sound, subject=seed)
        for seed in range(2)
        for trial in sided_trials(seed, [0, 1] * 2, side=2)
    ]
    results = aadkit.evaluate(trials, **QUICK | {"model": "csp"}, protocol="loso")
    assert "trained on the tested audio" in verdict_on(results).trust


def test_real_segments_are_split_by_their_sound_alone(real):
    trials = list(aadkit.load(real / "dtu/segments.csv").select("S01"))
    results = aadkit.evaluate([replace(t, stimulus="") for t in trials], **QUICK, holdout="none")
    tested = [{trials[i].stimulus for i in fold.test} for fold in results.design.fits[0].folds]
    assert tested == [{"part1"}, {"part2"}, {"part3"}] and not results.warnings
