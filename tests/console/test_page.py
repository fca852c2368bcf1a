"""`aadkit listen` in a browser, as its user goes through it."""

import re
import shutil
import signal
import uuid

import numpy as np
import pandas as pd
import pytest
import soundfile
from browser import chromium, watched
from loopback import Card, programs, wait_for
from scenes import voices
from sittings import STORED, contents

import aadkit

pytestmark = pytest.mark.slow
expect = pytest.importorskip("playwright.sync_api").expect
SIMULATED = ["--simulate", "--speed", 100, "--channels", 8, "--block", 20, "--test", 60]
PATIENCE = 120_000  # ms


class User:
    def __init__(self, page, start, out):
        self.page, self.start, self.out = page, start, out

    def opens(self, *options, fresh=False):
        words = ("listen", "--out", self.out, "--no-browser", *options)
        self.program, self.log = self.start(*words, fresh=fresh)
        found = wait_for(lambda: re.search(r"http://127.0.0.1:\d+/\S+", self.log.read_text()), 90)
        self.address = found[0]
        self.page.goto(self.address)

    def presses(self, name):
        """With the keyboard, so that all of it is known to work without a mouse."""
        button = self.page.get_by_role("button", name=name)
        expect(button).to_be_enabled()
        button.press("Enter")

    def sees(self, words, where="body"):
        expect(self.page.locator(where)).to_contain_text(words, use_inner_text=True)

    def connects(self):
        expect(self.page.locator("#connect-now")).to_have_attribute("aria-disabled", "false")
        self.presses(re.compile("^Connect"))
        self.sees("Connected to")

    def goes_to(self, step):
        self.page.get_by_role("link", name=step).press("Enter")

    def records(self, *blocks):
        for number in blocks:
            self.presses(f"Start block {number}")
            self.sees(f"Block {number}", "#blocks")

    def checks_the_fit(self):
        """Nothing runs off a laptop or a tablet, and the stop button stays in view."""
        for width, height in [(768, 1024), (1280, 720)]:
            self.page.set_viewport_size({"width": width, "height": height})
            self.page.evaluate("scrollTo(0, 1e4)")
            assert self.page.evaluate("document.documentElement.scrollWidth") <= width
            expect(self.page.locator("#stop")).to_be_in_viewport(ratio=1)


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=PATIENCE)
    with chromium() as browser:
        yield browser


@pytest.fixture
def card():
    with Card() as card:
        yield card


@pytest.fixture
def user(browser, request, tmp_path):
    environment = (
        request.getfixturevalue("card").environment if "card" in request.fixturenames else {}
    )
    page = watched(browser)
    page.set_default_timeout(PATIENCE)
    with programs(tmp_path, environment) as start:
        yield (user := User(page, start, tmp_path / "out"))
    page.context.close()
    assert all(url.startswith("http://127.0.0.1:") for url in page.requests)
    assert not [line for line in page.complaints if "Failed to load resource" not in line]
    assert "Traceback" not in user.log.read_text()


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
    shown = int(page.inner_text("#accuracy").split()[0])

    user.presses("Next: listen")
    user.presses("Start listening")
    user.sees("Attending right", "#free")  # as in the last block
    user.presses("Switch talker")
    user.sees("Attending left", "#free")
    user.checks_the_fit()
    page.goto(f"{user.address}#audience")
    page.reload()
    user.sees("The left talker is turned up", "[data-view=audience]")
    page.get_by_role("link", name="Back to the controls").press("Enter")
    user.presses("Stop listening")
    user.sees("Follows nobody", "#free")
    user.presses("Stop listening")
    page.keyboard.press("Escape")
    user.sees("Not listening", "#free")
    user.presses("Start a blind test")
    user.sees("Blind test: better than chance", "#score")

    user.presses("Next: keep it")
    user.presses("Make the report")
    with page.expect_popup() as report:
        page.get_by_role("link", name="Open the report").click()
    expect(report.value.locator("#verdict")).to_be_visible()
    assert report.value.evaluate("[...document.images].every((image) => image.naturalWidth)")
    user.checks_the_fit()
    results = aadkit.Results.load(user.out / "results")
    assert 100 * results.summary["accuracy"].iloc[0] == pytest.approx(shown, abs=0.501)
    assert not results.warnings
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
    user.presses("End the test without a score")
    user.presses("End it")
    user.sees("is not scored", "#score")

    user.goes_to("Connect")
    user.presses("Remove the saved decoder")
    user.presses("Remove it")
    user.sees("optional", "#handed-decoder")
    assert not (folder / "handed").exists()


def test_a_listener_with_no_response_is_told_so(user):
    user.opens(*SIMULATED[:5], "--strength", 0, "--block", 10)
    user.connects()
    user.goes_to("Calibrate")
    user.records(*range(1, 9))
    user.sees("Check the cap: this EEG shows no response")
    user.presses("Listen now")
    user.sees("This decoder has not been shown to work")


@pytest.mark.skipif(not Card.installed, reason="PulseAudio is not installed")
def test_a_replay_over_lsl_with_a_sound_card(user, card, tmp_path):
    page, name = user.page, f"<img src=x> {uuid.uuid4().hex}"
    study = aadkit.simulate(tmp_path / "study", subjects=1, trials=1, duration=200, channels=8)
    replay = ("replay", study, "--eeg", name, "--talker", uuid.uuid4().hex)
    amplifier, said = user.start(*replay)
    wait_for(said.read_text, 90)
    user.opens("--block", 5)
    user.sees("LSL follows your configuration")
    user.presses("Connect")
    user.sees("Choose a sound file for each of the two stories")
    for n, wave in enumerate(voices(20).T, 1):
        soundfile.write(
            story := tmp_path / f"<b>story {n}.flac", 0.5 * wave / abs(wave).max(), 8000
        )
        page.get_by_label(f"Story {n}").set_input_files(story)
        user.sees(story.name)
    streams = page.get_by_label("EEG stream")
    streams.select_option(label=streams.get_by_text(name, exact=False).first.inner_text())
    user.connects()
    user.sees(name, "#connection")
    assert page.locator("main img, #setup b").count() == 0
    card.record(audio := tmp_path / "ears.raw")
    user.presses("Play left")
    wait_for(lambda: np.count_nonzero(np.fromfile(audio, np.float32)) > 2 * 2 * card.rate)
    left, right = np.fromfile(audio, "2f4").std(axis=0)
    assert 0.02 > left > 1.2 * right > 0

    user.presses("Next: check the electrodes")
    user.sees("All 8 electrodes work")
    user.presses("Next: calibrate")
    user.presses("Start block 1")
    user.sees("4 s left")
    amplifier.kill()
    user.sees(f"The amplifier ({name}) has stopped")
    user.sees("Paused", "#block")
    user.start(*replay)
    user.sees("Block 1", "#blocks")
    user.presses("Start block 2")
    user.sees("4 s left")
    card.unplug()
    user.sees("The sound device default has stopped")
    card.plug_in()
    user.sees("% right", "#accuracy")

    user.presses("Listen now")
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
