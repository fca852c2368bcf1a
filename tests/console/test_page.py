"""`aadkit listen` in a browser, as its user goes through it."""

import re
import shutil
import signal
import uuid

import numpy as np
import pandas as pd
import pytest
import soundfile
from loopback import Card, wait_for
from scenes import voices
from sittings import STORED, contents
from users import expect

import aadkit

pytestmark = pytest.mark.slow
SIMULATED = ["--simulate", "--speed", 100, "--channels", 8, "--block", 20, "--test", 60]


def test_all_five_steps_with_faults_a_reload_and_a_kill(user):
    page = user.page
    user.opens(*SIMULATED, "--strength", 5)
    user.sees("Simulation")
    user.connects()
    user.sees("runs silently")
    user.checks_the_fit()

    user.presses("Next: check the electrodes")
    user.sees("All 8 electrodes work")
    user.presses("Lose an electrode")
    user.sees(re.compile(r"Flat: \w+\. Check the plug"))
    expect(page.locator("#spots .flat")).to_have_count(1)
    user.checks_the_fit()
    user.presses("Lose an electrode")
    user.sees("All 8 electrodes work")

    user.presses("Next: calibrate")
    user.records(1, 2)
    user.presses("Lose the amplifier")
    user.presses("Start block 3")
    user.sees("The amplifier (Simulated listener) has stopped")
    page.reload()
    user.sees("Paused", "#block")
    user.checks_the_fit()
    user.presses("Lose the amplifier")
    user.sees("Block 3", "#blocks")

    user.presses("Lose the amplifier")  # so that the kill falls within a block
    user.presses("Start block 4")
    user.sees("Paused", "#block")
    user.program.kill()
    user.sees("This page has lost aadkit")
    user.opens(*SIMULATED, "--strength", 5, fresh=True)
    user.sees("with 3 finished blocks")
    user.connects()
    user.goes_to("Calibrate")
    user.records(4, 5, 6)
    user.sees("That is enough")
    user.checks_the_fit("#to-listen", "#advice")
    user.presses("Record another block anyway")  # an odd one, after which it is still enough
    user.sees("Block 7", "#blocks")
    user.sees("That is enough")

    user.presses("Next: listen")
    user.presses("Start listening")
    user.sees("Attending right", "#free")  # as in the last block
    user.presses("Switch talker")
    user.sees("Attending left", "#free")
    user.checks_the_fit("#play", "#start-test", "#free .history")
    page.goto(f"{user.address}#audience")
    page.reload()
    user.sees("The left talker is turned up", "[data-view=audience]")
    page.get_by_role("link", name="Back to the controls").press("Enter")
    user.presses("Lose the amplifier")
    user.sees("No signal", "#free")
    user.no_longer_sees("%", "#free .stage")
    user.goes_to("Connect")
    user.sees("Listening is on", "#running")
    user.no_longer_sees("Connected")
    user.presses("Lose the amplifier")
    user.sees("Connected to")
    expect(page.locator(".alert:visible")).to_have_count(0)
    user.goes_to("Listen")
    user.presses("Drift off")
    user.sees("Follows nobody", "#free")
    user.presses("Drift off")
    page.keyboard.press("Escape")
    user.sees("Not listening", "#free")
    user.presses("Start a blind test")
    user.sees("Blind test: better than chance", "#score")
    user.sees(
        re.compile(r"followed \d of the \d .* decoder from 7 blocks, with the stories, at \d")
    )
    user.checks_the_fit("#score", "#play")
    shown = page.inner_text("#score").removeprefix("✓ ")
    page.goto(f"{user.address}#audience")
    user.sees(shown, "[data-view=audience]")
    user.no_longer_sees("Press Start")
    page.get_by_role("link", name="Back to the controls").press("Enter")

    user.presses("Next: keep it")
    user.presses("Make the report")
    with page.expect_popup() as report:
        page.get_by_role("link", name="Open the report").click()
    expect(report.value.locator("section p").first).to_have_text(shown)
    expect(report.value.get_by_role("heading", name="Calibration")).to_have_count(0)
    assert report.value.evaluate("[...document.images].every((image) => image.naturalWidth)")
    user.checks_the_fit()
    assert not aadkit.Results.load(user.out / "results").warnings

    user.goes_to("Calibrate")
    user.presses("Repeat block 7")
    user.goes_to("Listen")
    user.sees("This score is not of the present decoder", "#score")
    user.program.send_signal(signal.SIGINT)
    assert user.program.wait(30) == 0


def test_the_next_listener_gets_a_folder_of_their_own(user):
    page, before = user.page, contents(shutil.copytree(STORED, user.out))
    user.opens("--simulate", "--speed", 100, "--channels", 4)
    user.sees("This folder holds listener S01, with 2 finished blocks")
    page.get_by_label("Saved decoder").set_input_files(STORED / "listener.aad")
    user.sees("listener.aad", "#handed-decoder")
    page.get_by_label("Listener's code").fill("Ben")
    user.presses("Connect")
    user.sees("holds recordings of the simulated listener S01", "#error")
    user.goes_to("Calibrate")
    expect(page.get_by_role("button", name="Start block 3")).to_be_disabled()

    other = page.context.new_page()
    other.goto(user.address)
    other.get_by_label("Listener's code").fill("Cy")
    page.bring_to_front()
    user.goes_to("Connect")
    user.presses("Begin a new listener")
    expect(page.get_by_label("New code")).to_have_value("Ben")
    page.get_by_label("New code").press("Enter")
    user.sees("Listener Ben", "header")
    expect(other.get_by_label("Listener's code")).to_have_value("Ben")
    user.connects()
    expect(page.get_by_label("Listener's code")).not_to_be_editable()
    for step in ("Electrodes", "Listen", "Keep it", "Calibrate"):
        user.goes_to(step)
        page.reload()
        user.sees("Listener Ben", "header")
    user.records(1)
    assert aadkit.load(user.out.with_name("Ben")).subjects == ["Ben"]
    assert contents(user.out) == before


def test_nothing_is_given_up_without_a_question(user):
    page, folder = user.page, shutil.copytree(STORED, user.out)
    user.opens("--simulate", "--speed", 2, "--channels", 4, "--prior", STORED / "listener.aad")
    user.connects()
    assert (folder / "handed/decoder").exists()
    user.goes_to("Calibrate")
    user.presses("Lose the amplifier")  # so that the block cannot end by itself
    user.presses("Start block 3")
    user.presses("Pause")
    user.goes_to("Listen")
    user.sees("Block 3 is paused", "#running")
    user.goes_to("Connect")
    page.get_by_label("Listener's code").press("Enter")
    user.sees("A block is under way", "#error")
    user.goes_to("Calibrate")
    user.presses("Discard this block")
    user.sees("Discard block 3?")
    page.keyboard.press("Enter")
    user.sees("Paused", "#block")
    user.presses("Discard this block")
    user.presses("Discard it")
    user.sees("Start block 3")
    user.presses("Lose the amplifier")
    expect(page.locator("#problem")).to_be_hidden()

    user.goes_to("Listen")
    user.presses("Start a blind test")
    page.goto(f"{user.address}#audience")
    user.sees("A blind test is running")
    page.keyboard.press("Escape")
    user.sees("Blind test paused")
    page.get_by_role("link", name="Back to the controls").press("Enter")
    user.presses("Go on")
    user.sees("Switch when the arrow does")
    user.goes_to("Calibrate")
    user.sees("A blind test is running", "#running")
    user.presses("Start block 3")
    user.sees("A blind test is under way", "#error")
    user.goes_to("Listen")
    user.presses("End the test without a score")
    user.presses("End it")
    user.sees("is not scored", "#notices")

    user.goes_to("Connect")
    user.presses("Remove the saved decoder")
    user.presses("Remove it")
    user.sees("optional", "#handed-decoder")
    assert not (folder / "handed").exists()


def test_a_listener_with_no_response_is_told_to_give_up_and_the_decoder_is_marked(user):
    user.opens(*SIMULATED[:5], "--strength", 0, "--block", 120, "--test", 60)
    user.connects()
    user.goes_to("Calibrate")
    user.records(1, 2)
    user.sees("No response has shown yet. Check the electrodes")
    user.records(3, 4)
    user.sees("Give up for today")
    user.no_longer_sees("Start block")
    user.no_longer_sees("%", "#blocks")
    figure, low = map(
        int, re.findall(r"(\d+) %", user.page.inner_text("#between [role=status]"))[:2]
    )
    assert low < 50 <= figure + 1 < 58
    user.presses("Listen anyway")
    user.sees("This decoder has not been shown to work")
    user.presses("Start a blind test")
    user.sees("not clearly better than chance", "#score")
    user.no_longer_sees("followed", "#score")
    user.presses("Start listening")
    user.page.goto(f"{user.address}#audience")
    user.sees("Only guessing")
    user.sees("This decoder has not been shown to work")
    user.page.goto(f"{user.address}#keep")
    user.sees("It has not been shown to work", "#kept-decoder")
    assert aadkit.Decoder.load(user.out / "listener.aad").verdict.grade == "at chance"


def test_a_fit_that_fails_is_shown_until_one_succeeds(user):
    eeg = shutil.copytree(STORED, user.out) / "takes/001.eeg"
    (user.out / "listener.aad").unlink()
    eeg.rename(aside := eeg.with_suffix(".aside"))
    user.opens("--simulate", "--speed", 100, "--channels", 4)
    user.connects()
    user.sees_on_every_step("The decoder could not be fitted on 2 blocks")
    user.goes_to("Keep it")
    user.sees("There is none", "#kept-decoder")
    user.goes_to("Calibrate")
    user.presses("Lose an electrode")  # no click clears it
    user.sees("The fit has failed")
    user.no_longer_sees(re.compile("NaN|% right"))
    aside.rename(eeg)
    user.presses("Fit again")
    user.sees("% right", "#accuracy")
    user.no_longer_sees("could not be fitted")


def test_a_blind_test_takes_the_chosen_source_and_a_new_response_keeps_the_last_minute(user):
    user.opens(*SIMULATED[:2], 20, *SIMULATED[3:], "--strength", 5)
    user.connects()
    user.goes_to("Calibrate")
    user.records(1, 2)
    user.sees("% right", "#accuracy")
    user.goes_to("Listen")
    user.presses("Start listening")
    line = user.page.locator("#free .history path")
    wait_for(lambda: (line.get_attribute("d") or "").count("L") > 55, 90)
    for response in ("Quick", "Steady"):
        user.chooses("Response", response)
        user.page.wait_for_timeout(300)
        assert line.get_attribute("d").count("L") > 55
    user.chooses("Raise", "Fully, and hold on")
    wait_for(lambda: "hold" in next(user.out.glob("*/*_decisions.csv")).read_text(), 30)
    user.sees("Raised by 9 dB", "#free")
    user.chooses("Sound from", "simulated room")
    user.presses("Start a blind test")
    user.sees("with microphones in a simulated room", "#score")
    assert len(aadkit.load(user.out / "listening.csv")) <= 3


@pytest.mark.skipif(not Card.installed, reason="PulseAudio is not installed")
def test_a_replay_over_lsl_with_a_sound_card(user, card, tmp_path):
    page, name = user.page, f"<img src=x> {uuid.uuid4().hex}"
    study = aadkit.simulate(tmp_path / "study", subjects=1, trials=1, duration=200, channels=8)
    replay = ("replay", study, "--eeg", name, "--talker", uuid.uuid4().hex)
    amplifier, said = user.start(*replay)
    wait_for(said.read_text, 90)
    user.opens("--block", 5)
    user.sees("LSL follows your configuration")
    user.chooses("EEG stream", name)
    user.presses("Connect")
    user.sees("Choose a sound file for each of the two stories")
    for n, wave in enumerate(voices(20).T, 1):
        soundfile.write(
            story := tmp_path / f"<b>story {n}.flac", 0.5 * wave / abs(wave).max(), 8000
        )
        page.get_by_label(f"Story {n}").set_input_files(story)
        user.sees(story.name)
    user.connects()
    user.sees(name, "#connection")
    assert page.locator("main img, #setup b").count() == 0
    card.record(audio := tmp_path / "ears.raw")
    user.presses("Play left")
    wait_for(lambda: np.count_nonzero(np.fromfile(audio, np.float32)) > 2 * 2 * card.rate)
    left, right = np.fromfile(audio, "2f4").std(axis=0)
    assert 0.02 > left > 100 * right

    user.presses("Next: check the electrodes")
    user.sees("All 8 electrodes work")
    user.presses("Next: calibrate")
    user.presses("Start block 1")
    user.sees(re.compile("[1-4] s left"))
    amplifier.kill()
    user.sees(f"The amplifier ({name}) has stopped")
    user.sees("Paused", "#block")
    user.start(*replay)
    user.sees("Block 1", "#blocks")
    user.presses("Start block 2")
    user.sees(re.compile("[1-4] s left"))
    card.unplug()
    user.sees("The sound device default has stopped")
    card.plug_in()
    user.sees("% right", "#accuracy")

    user.goes_to("Listen")
    user.presses("Start listening")
    wait_for((user.out / "listening.csv").exists)
    assert wait_for(lambda: pd.read_csv(user.out / "takes/003_decisions.csv")["valid"].any())
    user.goes_to("Keep it")
    user.sees("1 recording of listening")

    # The replay's own samples were kept, in their order.
    sent, kept = aadkit.load(study)[0].eeg, aadkit.load(user.out / "listening.csv")[0].eeg[:256]
    kept = kept[np.isfinite(kept[:, 0])]
    first = np.abs(sent - kept[0] * sent.std() / kept.std()).sum(axis=1).argmin()
    assert np.corrcoef(sent[first : first + len(kept)].ravel(), kept.ravel())[0, 1] > 0.999
