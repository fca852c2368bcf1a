"""The decoder finds a delay, knows when the EEG follows nobody, and gives a verdict on itself."""

import re
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from planted import accuracy, planted_trial, planted_trials

import aadkit
from aadkit import Decoder
from aadkit.analysis.alignment import relative_offsets
from aadkit.audio.gain import GainControl, GainSettings
from aadkit.core.study import Study
from aadkit.live.notices import Notices
from aadkit.models.base import FittedModel
from aadkit.pipeline.fitting import survey
from aadkit.simulation import faults
from aadkit.trackers.rules import Window

pytestmark = pytest.mark.slow
TRAIN = planted_trials(6, seconds=40, gain=0.4)
TEST = [planted_trial(seed, seconds=40, gain=0.4) for seed in range(10, 14)]


@cache
def fitted(model="default"):
    return Decoder(model).fit(TRAIN)


def test_scores_at_a_delay_are_those_of_signals_that_were_moved():
    scorer = fitted().parts.scorer
    signals = scorer.frontend.run(TEST[0])
    given = (signals.eeg, signals.speech, np.array([64, 70, 999]), 64, 16)
    plain = FittedModel.shifted(scorer.model, *given)
    np.testing.assert_allclose(scorer.model.shifted(*given), plain, atol=1e-6)


@pytest.mark.parametrize("seconds", [0, 0.04, 0.2, -0.11])
def test_a_delay_is_found_told_and_allowed_for(caplog, seconds):
    trials = [faults.late(trial, seconds) for trial in TEST]
    assert accuracy(fitted(), trials) > accuracy(fitted(), TEST) - 0.04 > 0.85
    last = {name: series[-1] for name, series in fitted().decode(trials[0]).extras.items()}
    assert last["delay"] == pytest.approx(seconds, abs=0.01) and last["delay_error"] < 0.012
    assert bool(re.search(r"the EEG is (late|early) by \d+ ± \d+ ms", caplog.text)) == bool(seconds)


def test_a_drifting_delay_is_followed():
    found = fitted().decode(faults.late(planted_trial(20, seconds=240, gain=0.4), 0, 0.1))
    np.testing.assert_allclose(found.extras["delay"][30:], found.time[30:] / 2400, atol=0.02)


def test_adapting_carries_the_delay_on_and_does_not_learn_it_away(tmp_path):
    decoder = fitted().adapting()
    found = [decoder.decode(faults.late(trial, 0.125)).extras["delay"] for trial in TEST]
    assert abs(found[0][0] - 0.125) > 0.05
    np.testing.assert_allclose([series[[0, -1]] for series in found[1:]], 0.125, atol=0.012)
    decoder.save(tmp_path / "m.aad")
    again = Decoder.load(tmp_path / "m.aad").decode(faults.late(TEST[0], 0.125))
    assert again.extras["delay"][0] == pytest.approx(0.125, abs=0.012)
    assert not fitted().parts.tracker.delays


@pytest.mark.parametrize("model", ["default", "ridge", "cca"])
def test_any_model_is_a_reference_for_unlabelled_trials(model):
    trials = [replace(faults.late(trial, 0.062), attended=None) for trial in TEST]
    found = fitted(model).delay(trials)
    assert found.seconds == pytest.approx(0.062, abs=0.012) and found.clear
    assert not fitted(model).delay(TEST).clear


def test_eeg_that_follows_nobody_gives_even_odds_and_neutral_gains(caplog):
    found = fitted().decode(faults.unrelated(planted_trial(20, seconds=150, gain=0.4), 40, 100))
    nobody, away = found.extras["nobody"], (found.time > 70) & (found.time <= 100)
    assert nobody[away].min() > 0.8 and nobody[10:40].max() < 0.5 and nobody[120:].max() < 0.5
    gains = GainControl(GainSettings(), 2, 1).step(found)
    assert not gains[away].any() and "follows nobody in" in caplog.text
    lines = list(Notices(()).on_decisions(found, ()))
    assert len(lines) == 2 and "follows nobody" in lines[0] and "a talker again" in lines[1]


def test_unrelated_eeg_is_seldom_sure():
    sure = [
        fitted().decode(faults.unrelated(t)).probabilities.max(axis=1) > 0.9 for t in TEST + TRAIN
    ]
    assert np.mean(sure) < 0.03


def offsets_in(text):
    found = re.findall(r"trial (\d+): ([-+]\d+)(?: to ([-+]\d+))?", text)
    return {int(trial): (int(start), int(end or start)) for trial, start, end in found}


def test_training_recordings_that_are_off_or_drift_are_corrected_and_named(caplog):
    Decoder().fit(TRAIN)
    assert not caplog.text
    drifting = faults.late(planted_trial(4, seconds=120, gain=0.4), 0, 0.15)
    Decoder().fit([*TRAIN[:4], drifting, faults.late(TRAIN[5], -0.07)])
    found = offsets_in(caplog.text)
    assert list(found) == [4, 5]
    np.testing.assert_allclose([found[4], found[5]], [(0, 150), (-70, -70)], atol=20)


@pytest.mark.parametrize("strength", [0, 1])
def test_simulated_recordings_that_are_on_time_are_left_alone(caplog, strength, tmp_path):
    size = {"subjects": 1, "trials": 4, "duration": 30, "channels": 16}
    Decoder().fit(aadkit.load(aadkit.simulate(tmp_path, **size, strength=strength)))
    assert not offsets_in(caplog.text)


def test_a_different_offset_in_every_recording_costs_little(caplog):
    planted = np.array([-95, 40, 90, -50, 70, -55])
    trials = [faults.late(trial, ms / 1000) for trial, ms in zip(TRAIN, planted, strict=True)]
    decoder = Decoder().fit(trials)
    np.testing.assert_allclose([o for o, _ in offsets_in(caplog.text).values()], planted, atol=12)
    unaligned = Decoder("default:aligned=false").fit(trials)
    single = [accuracy(d.with_tracker(Window()), TEST) for d in (fitted(), decoder, unaligned)]
    assert single[0] - 0.04 < single[1] > single[2] + 0.1
    assert decoder.verdict.grade == "usable" and decoder.verdict.accuracy > 0.85
    assert accuracy(decoder, TEST) > accuracy(fitted(), TEST) - 0.03


def test_a_recording_without_a_response_gets_no_offset_among_others_that_have_one(caplog):
    trials = [faults.late(trial, 0.03 * n) for n, trial in enumerate(TRAIN)]
    for seed in range(20, 24):
        Decoder().fit([*trials, planted_trial(seed, seconds=40, gain=0)])
    assert len(found := offsets_in(caplog.text)) >= 4 and max(found) <= 5


def test_recordings_and_listeners_are_measured_against_each_other():
    trials = [replace(t, subject="ABC"[n // 3]) for n, t in enumerate(TRAIN + TEST[:3])]
    trials = [faults.late(t, 0.062 * (t.subject == "C") + 0.1 * (t.trial == "1")) for t in trials]
    text = " ".join(relative_offsets(study := Study.of(trials), survey(study)))
    assert re.search(r"subject A, trial 1: \+(9\d|10\d)", text) and text.count("trial") == 1
    assert re.search(r"C, against the other listeners: the EEG is late by (5|6)\d", text)


def test_the_report_names_corrected_recordings(tmp_path):
    trials = [*TRAIN[:5], faults.late(TRAIN[5], 0.1)]
    results = aadkit.evaluate(trials, tmp_path, folds=3, controls=False)
    said = " ".join(results.table("findings")["finding"])
    assert list(offsets_in(said)) == [5] and re.search(r"1, trial 5 \(\+(9\d|10\d) ms", said)
    assert {"nobody", "delay", "delay_error"} <= set(results.windows)


def test_the_verdict_tells_a_response_from_none_and_is_kept(caplog, tmp_path):
    assert fitted().verdict.grade == "usable" and fitted().verdict.chance == 0.5
    assert fitted().verdict.accuracy == pytest.approx(accuracy(fitted(), TEST), abs=0.06)
    deaf = [[planted_trial(9 * n + k, gain=0) for k in range(4)] for n in range(10)]
    decoders = [Decoder().fit(trials) for trials in deaf]
    assert sum(d.verdict.grade == "at chance" for d in decoders) >= 9 and "at chance" in caplog.text
    decoders[0].save(tmp_path / "m.aad")
    assert Decoder.load(tmp_path / "m.aad").verdict == decoders[0].verdict
    assert Decoder(config={"holdout": "none"}).fit(TRAIN[:2]).verdict is None


def test_the_commands_say_it(cli, tmp_path):
    small = {"subjects": 1, "trials": 4, "duration": 15, "channels": 8}
    deaf = aadkit.simulate(tmp_path / "deaf", strength=0, **small)
    printed = cli("fit", deaf, "--out", tmp_path / "a")
    assert printed.count("where chance is 50%. This decoder is at chance") == 1
    assert "Held-out accuracy on simulated data" in printed
    assert "at chance" in cli("steer", tmp_path / "a", deaf, "--out", tmp_path / "sound")
    good = aadkit.simulate(tmp_path / "good", strength=12, **small)
    assert "is usable" in cli("fit", good, "--model", "ridge", "--out", tmp_path / "b")
    lines = good.read_text().splitlines()
    rows = [f"{lines[0]},eeg_start,duration", *(f"{line},0.0625,14" for line in lines[1:])]
    good.write_text("\n".join(rows))
    decoded = cli("decode", tmp_path / "b", good, "--out", tmp_path / "d.csv")
    inspected = cli("inspect", good, "--alignment", "--against", tmp_path / "b")
    for printed in (decoded, inspected):
        assert re.search(r"the EEG is early by [56]\d ±", printed) and "as expected" not in printed
