"""What a fit calls held out was unseen by all that it learned, and by its prior."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from places import V1, V2
from planted import accuracy, planted_trial, planted_trials
from safetensors.numpy import load_file

import aadkit
from aadkit import Decoder, Trial
from aadkit.simulation import faults
from aadkit.trackers.rules import Window

pytestmark = pytest.mark.slow


def test_meaningless_studies_are_seldom_above_chance_and_name_no_offset(caplog):
    sizes = [(3, 40), (6, 20), (12, 8), (20, 6)] * 10
    grades = [
        Decoder().fit([planted_trial(99 * n + k, seconds, gain=0) for k in range(count)]).verdict
        for n, (count, seconds) in enumerate(sizes)
    ]
    assert sum(verdict.grade != "at chance" for verdict in grades) <= 2
    assert "was corrected" not in caplog.text


def first_evidence(trials, **settings):
    """The held-out evidence that a fit gives its tracker for the first trial."""
    found = []

    class Witness(Window):
        def fit(self, held_out, seed=0):
            found.extend(evidence for evidence in held_out if evidence.trial == trials[0].trial)
            return self

    Decoder(tracker=Witness(), **settings).fit(trials)
    return found[0].scores


@pytest.mark.parametrize(
    ("gain", "delays", "settings"),
    [(0, 0, {}), (0, 0, {"electrodes": 3}), (0.6, 0.03, {})],
    ids=["shrinkage", "electrodes", "offsets"],
)
def test_a_trials_labels_have_no_say_in_its_held_out_evidence(gain, delays, settings, caplog):
    for seed in (0, 10, 20):
        trials = [faults.late(planted_trial(seed + n, gain=gain), n * delays) for n in range(6)]
        flipped = trials[0].attention
        other = replace(trials[0], attended=zip(flipped.onsets, flipped.talkers[::-1], strict=True))
        before, after = (first_evidence([t, *trials[1:]], **settings) for t in (trials[0], other))
        # The search for offsets whitens the speech as all trials have it, which no EEG affects.
        np.testing.assert_allclose(before, after, atol=2e-3 if delays else 1e-5)
    assert ("was corrected" in caplog.text) == bool(delays)


def test_a_tracker_is_not_judged_on_what_it_learned_by_heart():
    class ByHeart(Window):
        answers: dict[str, tuple[int, ...]] = {}  # noqa: RUF012

        def fit(self, held_out, seed=0):
            return ByHeart(answers={e.trial: e.attended.tolist() for e in held_out})

        def start(self):
            return lambda e, last: np.eye(2)[[*self.answers.get(e.trial, [0] * 20)][: len(e)]]

    verdict = Decoder("ridge", tracker=ByHeart()).fit(planted_trials(6, switch=False)).verdict
    assert verdict.accuracy == 0.5


def test_a_weak_real_listener_is_not_worse_for_the_search_for_offsets(real, caplog):
    trials = list(aadkit.load(real / "dtu/segments.csv").select("S05"))
    decoders = [Decoder(model).fit(trials[:15]) for model in ("default", "default:aligned=false")]
    searched, plain = (accuracy(decoder, trials[15:]) for decoder in decoders)
    assert searched > plain - 0.02 and "was corrected" not in caplog.text


def test_a_decoder_knows_its_training_eeg_however_it_is_named_or_cut(tmp_path):
    trials = planted_trials(5, seconds=30)
    Decoder().fit(trials[2:4], prior=Decoder().fit(trials[:2])).save(tmp_path / "m.aad")
    decoder = Decoder.load(tmp_path / "m.aad")
    assert [decoder.trained_on(trial) for trial in trials] == [True] * 4 + [False]
    piece = Trial(1e-6 * trials[0].eeg[777:1500, 2:], 64, subject="else")
    assert decoder.trained_on(piece) and decoder.with_tracker(Window()).trained_on(piece)
    assert decoder.trained_on(replace(trials[0], eeg=trials[4].eeg)) is False


def test_a_prior_gives_no_figure_for_a_trial_that_it_has_seen(caplog):
    trials = planted_trials(6, gain=0)
    assert Decoder().fit(trials, prior=Decoder().fit(trials)).verdict is None
    assert "The prior was trained on 6 of these 6 trials" in caplog.text
    verdict = Decoder().fit(trials, prior=Decoder().fit(trials[:4])).verdict
    assert (verdict.windows, verdict.grade, verdict.unchecked) == (40, "at chance", False)


def test_what_an_older_file_was_trained_on_is_unchecked(tmp_path):
    stored = load_file(V2 / "trial.safetensors")
    channels = stored["eeg"].shape[1]
    trials = planted_trials(4, channels=channels)
    assert Decoder.load(V2 / "default.aad").trained_on(trials[0]) is None
    Decoder().fit(trials[:3], prior=V2 / "default.aad").save(tmp_path / "m.aad")
    decoder = Decoder.load(tmp_path / "m.aad")
    assert "unchecked" in str(decoder.verdict)
    assert [decoder.trained_on(trial) for trial in trials[2:]] == [True, None]


def test_steering_a_training_trial_writes_its_sound_and_no_benefit(cli, manifest, tmp_path):
    Decoder().fit(aadkit.load(manifest)[:4]).save(model := tmp_path / "m.aad")
    printed = cli("steer", model, manifest, "--subject", "S01", "--out", tmp_path / "out")
    table = pd.read_csv(tmp_path / "out/steering.csv")
    assert table["trained_on"].tolist() == ["yes"] * 4 + ["no"] * 2
    for column in ("attended_gain_db", "benefit_db"):
        assert table[column].isna().tolist() == [True] * 4 + [False] * 2
    assert len(list(tmp_path.glob("out/*.wav"))) == 12 and "trained on 4 of these 6" in printed
    assert f"gained {table['benefit_db'].mean():.1f} dB" in printed


def test_steering_with_an_older_file_says_that_it_is_unchecked(cli, tmp_path):
    data = aadkit.simulate(tmp_path, subjects=1, trials=1, duration=4, channels=4)
    assert "unchecked" in cli("steer", V1 / "default.aad", data, "--out", tmp_path / "out")
