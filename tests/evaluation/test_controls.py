"""Planted faults raise the right warning, and clean studies raise none."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from planted import envelope, planted_trial, planted_trials

import aadkit
from aadkit.analysis import inspection
from aadkit.core.study import Study
from aadkit.evaluation.measures.controls import safe_shifts
from aadkit.evaluation.runs.plan import plan
from aadkit.evaluation.runs.runner import run_study
from aadkit.evaluation.runs.workers import Workers
from aadkit.frontend.facts import TrialFacts
from aadkit.pipeline.config import Config
from aadkit.report.sections import analyse

pytestmark = pytest.mark.slow
QUICK = {"epochs": 6, "training": {"learning_rate": 0.1}, "tracker": "window", "folds": 2}


@pytest.fixture(autouse=True)
def _seeded_torch():
    """A network that is given as an instance has weights from torch's global generator."""
    torch.manual_seed(0)


def run(trials, folder, model=None, **settings):
    """The tables, without the time that a report takes."""
    return analyse(run_study(Study.of(trials), plan(Config(**settings), model), folder, Workers()))


def warned(results):
    return set(results.table("findings").query("level == 'warning'")["kind"])


class Memoriser(torch.nn.Module):
    """Recognises a story by its rhythm, and ignores the EEG."""

    def __init__(self):
        super().__init__()
        self.head = torch.nn.Linear(10, 1)

    def forward(self, eeg, speech):
        return self.head(torch.fft.rfft(speech[..., 0]).abs()[..., :10] / 10)[..., 0]


class EegOnly(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.head = torch.nn.Linear(8, 2)

    def forward(self, eeg):
        return self.head(eeg.mean(1))


class IgnoresSpeech(EegOnly):
    def forward(self, eeg, speech):
        return super().forward(eeg)


def test_a_story_that_is_always_attended(tmp_path):
    rng = np.random.default_rng(0)
    favourite, other = envelope(rng, 1280, 200), envelope(rng, 1280, 40)
    trials = [
        replace(t, streams=[favourite, other][:: 1 - 2 * (n % 2)], attended=n % 2)
        for n, t in enumerate(planted_trials(8, gain=0))
    ]
    assert {"unrelated EEG", "fixed roles", "shared audio"} <= warned(
        run(trials, tmp_path, Memoriser(), **QUICK)
    )


def test_an_eeg_offset_that_goes_with_the_label(tmp_path):
    trials = planted_trials(16, gain=0, switch=False)
    for n, trial in enumerate(trials):
        trial.eeg[:, n % 2] += 1
    keep_offsets = {"frontend": {"band": [0, 9]}}
    assert warned(run(trials, tmp_path, IgnoresSpeech(), **QUICK, **keep_offsets)) == {
        "shifted speech"
    }
    honest = run(trials[:8], tmp_path, lambda shape: EegOnly(), **QUICK, **keep_offsets)
    assert not warned(honest) and list(honest.table("controls")["control"]) == ["permuted labels"]
    innocent = planted_trials(16, gain=0, switch=False)
    assert not warned(run(innocent, tmp_path, IgnoresSpeech(), **QUICK, **keep_offsets))


def test_a_fixed_switch_time_and_its_baselines(tmp_path):
    trials = [
        replace(t, attended=[(0, n % 2), (8, 1 - n % 2)]) for n, t in enumerate(planted_trials(4))
    ]
    results = run(trials, tmp_path, tracker=["window", "hmm-offline"], controls=False)
    assert warned(results) == {"fixed switch time", "look-ahead"}
    assert results.table("baselines")["accuracy"].tolist() == [0.4, 1.0]
    assert results.table("controls").empty


def test_clean_simulated_studies_raise_at_most_one_false_alarm_in_twenty(tmp_path):
    alarms = 0
    for seed in range(20):
        size = {"subjects": 2, "trials": 4, "duration": 20, "channels": 8, "rate": 64}
        study = aadkit.load(aadkit.simulate(tmp_path / f"{seed}", **size, strength=4, seed=seed))
        results = run(study, tmp_path / f"{seed}", tracker="window", folds=2, holdout="none")
        assert len(results.table("controls")) == 2 and results.summary["accuracy"].item() > 0.55
        alarms += bool(results.warnings)
    assert alarms <= 1


def test_shifts_that_line_talkers_up_are_left_out():
    first = planted_trial(0).streams[0][:, 0]
    talkers = np.column_stack([first, np.roll(first, 5 * 64)])
    seconds = safe_shifts(talkers, talkers, 64) / 64
    assert np.abs(seconds[:, None] - [0, 5, 15, 20]).min() > 0.7 and len(seconds) > 600


@pytest.mark.parametrize(
    ("manifest", "subjects", "design", "shares"),
    [
        ("trials", ["S05", "S07"], {"folds": 2}, True),
        ("segments", ["S01", "S03"], {"protocol": "loao"}, False),
    ],
)
def test_real_recordings(real, manifest, subjects, design, shares, tmp_path):
    study = aadkit.load(real / f"dtu/{manifest}.csv", subjects=subjects)
    results = run(study, tmp_path, tracker="window", holdout="none", **design)
    assert warned(results) == ({"shared audio"} if shares else set())
    controls = results.table("controls")
    assert controls["accuracy"].between(controls["low"], controls["high"]).all()
    pd.testing.assert_series_equal(
        controls["accuracy"], controls["chance"], atol=0.015, check_names=False
    )
    assert results.summary["accuracy"].item() > 0.65


def test_audio_is_recognised_however_its_end_is_cut(tmp_path):
    sound = planted_trial(0).streams
    trials = [
        replace(t, streams=[s[: 1280 - n] for s in sound]) for n, t in enumerate(planted_trials(3))
    ]
    assert "shared audio" in warned(run(trials, tmp_path, controls=False))


def test_windows_without_evidence_are_pointed_out(tmp_path):
    trials = planted_trials(3)
    trials[0].eeg[640:, :5] = 1
    assert warned(run(trials, tmp_path, controls=False)) == {"no evidence"}


def test_eeg_that_is_in_two_trials_is_found_wherever_they_were_cut(tmp_path):
    found = 0
    for seed in range(50):
        trial = planted_trial(seed, seconds=18)
        trial.eeg[:40] = trial.eeg[-40:] = 0  # padding, which is no sign of an overlap
        first, overlapping, apart = (
            TrialFacts.of(replace(trial, eeg=trial.eeg[rows], trial=str(rows.start)))
            for rows in (slice(0, 640), slice(512, None), slice(640, None))
        )
        assert "repeat EEG" not in " ".join(inspection.warnings([first, apart]))
        found += "trial 512 does of" in " ".join(inspection.warnings([first, overlapping]))
    assert found >= 42

    trials = planted_trials(3)
    copies = [replace(trial, subject=name) for name in "ab" for trial in trials]
    with pytest.raises(aadkit.InputError, match="has EEG samples of the test trials"):
        run(copies, tmp_path, protocol="loso", controls=False)
    assert not warned(run(copies, tmp_path, controls=False))


@pytest.mark.parametrize("gain", [0, 1])
def test_a_result_at_chance_points_to_the_usual_causes(gain, tmp_path):
    results = run(
        planted_trials(16, gain=gain), tmp_path, tracker="window", folds=2, controls=False
    )
    assert ("at chance" in set(results.table("findings")["kind"])) == (gain == 0)
    with pytest.raises(aadkit.InputError, match="no table 'finding'"):
        results.table("finding")
