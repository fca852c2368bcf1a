"""The controls of models that read no speech, and the verdict on any control."""

from dataclasses import replace
from typing import ClassVar

import numpy as np
import pytest
from planted import planted_trials
from sided import recording, sided_trials, write_manifest

import aadkit
from aadkit.core.study import Study
from aadkit.evaluation.measures.bands import ChanceBand
from aadkit.evaluation.measures.recordings import Span, recordings
from aadkit.evaluation.measures.refits import Refit, balance_classes
from aadkit.evaluation.runs.plan import plan
from aadkit.evaluation.runs.runner import run_study
from aadkit.evaluation.runs.workers import Workers
from aadkit.frontend.facts import TrialFacts
from aadkit.pipeline.config import Config
from aadkit.report.sections import analyse

MIXED = [0, 1] * 4


def run(trials, folder, model="csp", **settings):
    config = Config(**{"tracker": "window", "holdout": "none", "folds": 4, **settings})
    return analyse(run_study(Study.of(trials), plan(config, model), folder, Workers()))


def verdicts(results):
    return dict(results.table("controls")[["control", "verdict"]].to_numpy())


@pytest.mark.slow
@pytest.mark.parametrize(("parts", "talkers"), [(2, 2), (2, 3)])
def test_a_real_side_passes_without_a_warning(parts, talkers, tmp_path):
    labels = [*range(talkers)] * 4
    results = run(sided_trials(0, labels, parts, 16, side=2, talkers=talkers, gaze=0), tmp_path)
    assert results.summary["accuracy"].item() > 0.9 and not results.warnings
    assert verdicts(results) == {"permuted labels": "passed", "eye channels": "passed"}
    assert np.allclose(results.table("controls")["accuracy"], 1 / talkers, atol=0.08)


@pytest.mark.slow
def test_a_fingerprint_is_flagged_and_the_remedy_works(tmp_path):
    rng, labels = np.random.default_rng(0), [0, 1, 1, 0, 0, 1, 0, 1]
    np.save(tmp_path / "s.npy", np.vstack([recording(rng, k, 30, 0, 0.8) for k in labels]))
    cells = {"subject": "S", "eeg": "s.npy", "eeg_rate": 64, "duration": 10}
    rows = [
        cells | {"trial": n, "eeg_start": 10 * n, "attended": labels[n // 3] + 1}
        for n in rng.permutation(24)
    ]
    leaky = run(aadkit.load(write_manifest(tmp_path, rows)), tmp_path, protocol="loto")
    (warning,) = leaky.warnings
    assert verdicts(leaky) == {"permuted labels": "failed"} and "default split" in warning
    apart = run(aadkit.load(write_manifest(tmp_path, rows)), tmp_path, folds=None)
    assert not apart.warnings and verdicts(apart) == {"permuted labels": "inconclusive"}
    (note,) = apart.table("findings").query("kind == 'inconclusive'").itertuples()
    assert note.level == "note" and "inconclusive" in note.finding and "narrow" in note.finding


def test_recordings_are_told_by_file_stimulus_or_runs():
    def sizes(trials):
        return sorted(map(len, recordings([TrialFacts.of(trial) for trial in trials])))

    named, bare = (sided_trials(0, [0, 0, 1, 0, 1], 2, 1, named=named) for named in (True, False))
    assert sizes(named[::2] + named[1::2]) == [2] * 5 and sizes(bare) == [2, 2, 2, 4]
    grouped = [replace(trial, stimulus=trial.trial[0]) for trial in bare[::2] + bare[1::2]]
    assert sizes(grouped) == [2] * 5
    assert sizes([replace(trial, stimulus=trial.trial[-1]) for trial in bare]) == [2, 2, 2, 4]
    switching = [[(0, 0), (0.5, 1)], [(0, 1), (0.5, 0)]]
    assert sizes([replace(t, attended=a) for t, a in zip(named, switching, strict=False)]) == [
        1,
        1,
        2,
    ]


@pytest.mark.slow
def test_one_recording_for_each_talker_cannot_pass(tmp_path):
    trials = sided_trials(0, [0, 1], 4, fingerprint=0.8)
    with pytest.raises(aadkit.InputError, match="talker cannot be told from the recording"):
        run(trials, tmp_path)
    results = run(trials, tmp_path, protocol="loto")
    assert results.summary["accuracy"].item() > 0.9
    assert verdicts(results) == {"permuted labels": "inconclusive"}
    assert "several separate recordings" in " ".join(results.table("findings")["finding"])


@pytest.mark.slow
def test_gaze_is_flagged_and_finished_controls_are_kept(tmp_path, monkeypatch):
    trials = sided_trials(0, MIXED, side=2, gaze=1)
    (warning,) = (first := run(trials, tmp_path, folds=2)).warnings
    assert "gaze" in warning and verdicts(first)["eye channels"] == "failed"
    monkeypatch.delattr(Refit, "accuracy")
    assert run(trials, tmp_path, folds=2).table("controls").equals(first.table("controls"))


class Halves(aadkit.Model):
    reads_speech: ClassVar[bool] = False

    def score(self, learned, windows):
        return windows.eeg[:, :, [0, 7]].std(axis=1)


@pytest.mark.slow
def test_a_model_of_ones_own_gets_them_and_no_warning_of_audio(tmp_path):
    sound = planted_trials(1, seconds=10)[0].streams
    trials = [replace(t, streams=sound) for t in sided_trials(0, MIXED, side=4, gaze=0)]
    results = run(trials, tmp_path, Halves, folds=2)
    assert not results.warnings and not results.failures
    assert verdicts(results)["eye channels"] == "inconclusive"  # it wants eight channels


def test_a_band_is_too_wide_if_it_hides_half_of_the_lead_over_chance(tmp_path):
    wide, narrow = ChanceBand.around(0.5, 0.5, 0.25), ChanceBand.around(0.5, 0.5, 0.04)
    assert [wide.verdict(0.61), narrow.verdict(0.61)] == ["inconclusive", "passed"]
    assert [wide.verdict(np.nan), narrow.verdict(0.5)] == ["inconclusive", "passed"]
    assert [wide.verdict(1), ChanceBand.around(0.5, 0.5, 0.15).verdict(1)] == [
        "inconclusive",
        "passed",
    ]
    assert wide._replace(accuracy=0.76).verdict(0.9) == "failed"
    results = run(planted_trials(2, seconds=8, gain=0), tmp_path, "ridge")
    assert verdicts(results) == dict.fromkeys(["unrelated EEG", "shifted speech"], "inconclusive")


def test_evening_cuts_whole_windows_from_every_span():
    labels = [Span(str(n), 0, 10, int(n > 0)) for n in range(4)]
    assert [span.stop for span in balance_classes(labels, [0, 1], 1)] == [10, 3, 4, 3]
    assert not balance_classes(labels, [0, 1, 2], 1)
