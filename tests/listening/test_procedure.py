"""The five steps, driven from Python with a simulated listener."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from scenes import voices
from scipy import signal
from sittings import STORED, contents, record

import aadkit
from aadkit import InputError, Listening
from aadkit.listening import cues
from aadkit.listening.calibration import assess
from aadkit.listening.notes import Notes
from aadkit.listening.settings import ListenSettings
from aadkit.listening.statement import advice
from aadkit.listening.stories import Stories

pytestmark = pytest.mark.slow
QUICK = {"simulate": True, "speed": 1000, "channels": 8, "strength": 5, "block": 20, "test": 60}


@pytest.fixture(scope="module")
def calibrated(tmp_path_factory):
    with Listening(folder := tmp_path_factory.mktemp("listener"), "Ada", **QUICK) as steps:
        steps.connect()
        return folder, record(steps, 6)


@pytest.fixture
def steps(calibrated, tmp_path):
    with Listening(shutil.copytree(calibrated[0], tmp_path / "out"), **QUICK) as steps:
        steps.connect()
        yield steps


def test_evaluate_agrees_with_what_was_shown_and_does_not_warn(calibrated, caplog):
    folder, shown = calibrated
    assert shown["advice"] == "stop" and 0.5 < shown["low"] < shown["accuracy"] <= shown["high"]
    caplog.clear()
    results = aadkit.evaluate(aadkit.load(folder), jobs=1)
    assert results.summary["window_accuracy"].iloc[0] == pytest.approx(np.mean(shown["each"]))
    untested, predicted = results.design.sitting
    assert "No blind test" in untested and f"predicts {100 * shown['accuracy']:.0f} %" in predicted
    assert not results.warnings
    assert not [record for record in caplog.records if record.levelname == "WARNING"]


def test_neither_side_nor_story_tells_the_label(calibrated):
    trials = aadkit.load(calibrated[0])
    sides = [trial.attention.talkers[0] for trial in trials]

    first = Stories.of([None, None], 8000, ListenSettings(**QUICK)).samples[:, 0]

    def likeness(wave):
        return signal.correlate(first, wave[:16000, 0]).max() / np.linalg.norm(wave[:16000])

    places = [np.argmax([likeness(wave) for wave in trial.streams]) for trial in trials]
    stories = np.not_equal(places, sides)
    assert sum(sides) == sum(stories) == 3 and len(set(zip(sides, stories, strict=True))) == 4
    assert len({trial.stimulus for trial in trials}) == 6


def test_passages_that_come_round_again_are_held_out_together(calibrated, tmp_path, monkeypatch):
    table = pd.read_csv(calibrated[0] / "trials.csv", dtype=str)[:4].assign(stimulus=list("abca"))
    table.to_csv(manifest := shutil.copytree(calibrated[0], tmp_path / "in") / "t.csv", index=False)
    fits, fit = [], aadkit.Decoder.fit

    def noted(self, trials, **options):
        fits.append("".join(trial.stimulus for trial in trials))
        return fit(self, trials, **options)

    monkeypatch.setattr(aadkit.Decoder, "fit", noted)
    assess(manifest, Notes(), None, 60, tmp_path / "cache", lambda: True)
    assert fits == ["bc", "aca", "aba", "abca"]


def test_blocks_that_the_prior_was_trained_on_give_no_figure(calibrated, tmp_path):
    manifest = calibrated[0] / "trials.csv"
    prior = aadkit.Decoder().fit(aadkit.load(manifest)[:4])
    _, assessment = assess(manifest, Notes(block_seconds=20), prior, 60, tmp_path, lambda: True)
    assert [each is None for each in assessment.accuracies] == [True] * 4 + [False] * 2
    assert "was trained on 4 of these blocks" in advice(assessment, 120)[1]


def test_a_paused_block_goes_on_and_a_repeated_one_keeps_the_old_files(steps):
    before = contents(folder := Path(steps.state()["folder"]) / "takes")
    steps.calibrate(repeat=2)
    steps.wait(10)
    steps.pause()
    steps.wait(1)
    held = steps.state()["doing"]
    steps.wait(5)
    assert steps.state()["doing"] == held and held["phase"] == "paused" and held["seconds"] > 5
    with pytest.raises(InputError, match="A block is under way"):
        steps.listen()
    steps.pause(False)
    steps.wait()
    trials = aadkit.load(folder.parent)
    assert [trial.trial for trial in trials] == ["001", "007", "003", "004", "005", "006"]
    assert trials[1].duration == 20 and np.isnan(trials[1].eeg[:, 0]).sum() == 32  # the seam
    assert before.items() <= contents(folder).items()
    assert steps.state()["calibration"]["each"][1] > 0.7


def test_the_gains_follow_the_listener_and_the_controls(steps):
    def gains_after(seconds):
        steps.wait(seconds)
        return steps.state()["doing"]["gains"]

    steps.listen()
    assert gains_after(10) == pytest.approx([9, 0], abs=1)
    steps.adjust(responsiveness="steady")  # the belief is not begun afresh
    assert gains_after(1.5) == pytest.approx([9, 0], abs=0.1)
    steps.simulate("switch")
    steps.adjust(boost=12, responsiveness="quick")
    assert gains_after(12) == pytest.approx([0, 12], abs=1.5)
    steps.adjust(steered=False)
    assert gains_after(1) == [0, 0]
    steps.adjust(steered=True, responsiveness="usual")
    steps.simulate("distracted")
    assert gains_after(30) == [0, 0] and steps.state()["doing"]["nobody"]
    steps.stop()
    folder = Path(steps.state()["folder"])
    (trial,), log = aadkit.load(folder / "listening.csv"), folder / "takes/007_decisions.csv"
    again = aadkit.Decoder.load(folder / "listener.aad").decode(trial).to_frame()
    both = again.merge(pd.read_csv(log), on="time").query("time <= 10")
    assert len(both) >= 8 and np.allclose(both["p_1_x"], both["p_1_y"], atol=0.01)


def test_a_blind_test_that_is_stopped_or_loses_the_amplifier_goes_on_to_its_score(steps):
    steps.test()
    steps.wait(15)
    steps.stop()
    steps.wait(5)
    held = steps.state()["doing"]
    assert held["held"] and held["seconds"] == pytest.approx(15, abs=1.5)
    steps.pause(False)
    steps.wait(15)
    steps.simulate("unplugged")
    steps.wait()
    assert steps.state()["doing"]["held"] and not steps.state()["scores"]
    steps.simulate("unplugged")
    steps.wait(1)
    steps.pause(False)
    steps.wait()
    (score,), folder = steps.state()["scores"], Path(steps.state()["folder"])
    assert score["accuracy"] > score["chance_high"]
    (trial,), log = aadkit.load(folder / "listening.csv"), folder / "takes/007_decisions.csv"
    time = pd.read_csv(log)["time"]
    assert time.is_monotonic_increasing and trial.duration == pytest.approx(time.max(), abs=1)
    again = aadkit.Decoder.load(folder / "listener.aad").decode(trial)
    right = np.mean(again.decoded == trial.attention.at(again.time))
    assert right == pytest.approx(score["accuracy"], abs=0.12)


def test_a_blind_test_plays_what_no_block_did_however_long_one_has_listened(tmp_path):
    def has(trial, piece):
        likeness = (np.abs(signal.correlate(own[:, 0], piece)).max() for own in trial.streams)
        return max(likeness) > 0.9 * (piece @ piece)

    with Listening(tmp_path, **QUICK | {"block": 5, "test": 40}) as steps:
        for n, wave in enumerate(voices(30).T, 1):
            soundfile.write(story := tmp_path / f".{n}.wav", 0.5 * wave / abs(wave).max(), 8000)
            steps.hand(f"story_{n}", story)
        steps.connect()
        record(steps, 6)  # the passages come round again
        steps.listen()
        steps.wait(17)
        steps.test()
        steps.wait()
    blocks, (listened, test) = aadkit.load(tmp_path), aadkit.load(tmp_path / "listening.csv")
    assert [trial.columns["scored"] for trial in (listened, test)] == ["0", "1"]
    for trial, is_heard in [(test, False), (listened, True)]:
        pieces = trial.streams[0][: 16000 * int(trial.duration), 0].reshape(-1, 16000)
        assert any(has(block, piece) for block in blocks for piece in pieces) == is_heard


def test_microphones_in_a_room_are_separated_and_decoded(steps):
    steps.listen("room")
    steps.wait(20)
    doing = steps.state()["doing"]
    assert doing["separated"] and doing["directions"] == pytest.approx([-60, 60], abs=12)
    assert doing["probabilities"][0] > 0.6


def test_a_saved_decoder_skips_the_calibration_or_shortens_it(calibrated, tmp_path):
    with Listening(tmp_path, **QUICK, seed=0) as steps:
        steps.connect()
        with pytest.raises(InputError, match="no decoder yet"):
            steps.listen()
        steps.hand("decoder", calibrated[0] / "listener.aad")
        steps.test()
        steps.wait()
        (score,) = steps.state()["scores"]
        assert score["accuracy"] > score["chance_high"] and score["delay"] < score["chance_delay"]
        assert record(steps, 4)["advice"] == "stop"


def test_a_saved_decoder_is_marked_once_the_listener_shows_no_response(calibrated, tmp_path):
    with Listening(tmp_path, **QUICK | {"strength": 0, "block": 120, "seed": 3}) as steps:
        steps.hand("decoder", calibrated[0] / "listener.aad")
        steps.connect()
        assert not steps.state()["decoder"]["caution"]
        assert record(steps, 4)["advice"] == "check the cap"
        shown = steps.state()["decoder"]
        assert shown["guesses"] and "whose blocks show no response" in shown["caution"]


def test_blind_tests_of_decisions_without_meaning_pass_at_the_stated_rate(monkeypatch):
    monkeypatch.setattr(cues, "_DRAWS", 19)
    rng, time, found = np.random.default_rng(0), np.arange(1.0, 121), []
    for _ in range(150):
        sticky = np.eye(2)[np.cumsum(rng.random(120) < 0.06) % 2]
        found.append(cues.score(time, sticky, 1, cues.draw_cues(120, rng), 120, rng)["p"])
    assert np.mean(np.array(found) <= 0.05) < 0.1 and np.mean(found) == pytest.approx(
        0.52, abs=0.07
    )


def test_a_folder_of_someone_else_is_left_as_it_is(calibrated, tmp_path):
    folder = calibrated[0]
    before = contents(folder)
    for given in [QUICK | {"subject": "Ben"}, QUICK | {"seed": 1}, {}]:
        with pytest.raises(InputError, match="recordings of the simulated listener Ada"):
            Listening(folder, **given)
    with Listening(folder, **QUICK | {"channels": 9}) as steps:
        with pytest.raises(InputError, match="Another `aadkit listen` is using"):
            Listening(folder, **QUICK)
        with pytest.raises(InputError, match="with other electrodes"):
            steps.connect()
    assert contents(folder) == before
    (tmp_path / "trials.csv").write_text("mine")
    with pytest.raises(InputError, match="did not write"):
        Listening(tmp_path, **QUICK)


def test_files_that_are_no_story_or_decoder_are_named_and_not_kept(tmp_path):
    (tmp_path / "text").write_text("no sound")
    wave = np.random.default_rng(0).normal(0, 0.1, 8000 * 45)
    for name, samples in [("short", wave[:319_900]), ("silent", 0 * wave), ("good", wave)]:
        soundfile.write(tmp_path / name, samples, 8000, format="WAV")
    with Listening(tmp_path / "out", **QUICK) as steps:
        for kind, name, cause in [
            ("story_1", "text", "Give a sound file"),
            ("story_1", "short", r"lasts 39\.9 s, and a story needs 40 s"),
            ("story_2", "silent", "is silent"),
            ("decoder", "text", "model"),
        ]:
            with pytest.raises(InputError, match=f"Mine.*{cause}"):
                steps.hand(kind, tmp_path / name, "Mine")
        assert not steps.state()["handed"]
        for kind in ("story_1", "story_2"):
            steps.hand(kind, tmp_path / "good")
        with pytest.raises(InputError, match="the same sound"):
            steps.connect()


def test_a_stored_folder_opens_and_a_newer_one_is_refused(tmp_path):
    folder = shutil.copytree(STORED, tmp_path / "out")
    with Listening(folder, simulate=True, speed=1000, channels=4) as steps:
        state = steps.state()
        assert (state["subject"], state["settings"]["block"]) == ("S01", 5)
        assert state["calibration"]["each"] == [1, 0.8] and not state["calibration"]["fitting"]
        assert state["calibration"]["accuracy"] == 0.9 and not state["calibration"]["predicts"]
        steps.connect()
        assert record(steps, 0)["predicts"]
        assert record(steps, 1)["blocks"] == 3
    notes = json.loads((folder / "listening.json").read_text())
    (folder / "listening.json").write_text(json.dumps(notes | {"format_version": 99}))
    with pytest.raises(InputError, match="Upgrade aadkit"):
        Listening(folder, simulate=True)


def test_the_steps_need_neither_the_page_nor_any_hardware_library():
    code = "import sys, aadkit; aadkit.Listening; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"starlette", "uvicorn", "pylsl", "sounddevice", "torch"} & set(loaded)
