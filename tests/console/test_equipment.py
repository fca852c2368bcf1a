"""The page with mock amplifiers on loopback, and a model of Windows' sound devices."""

import json
import re

import mne
import pytest
import soundfile
from amplifiers import LiveAmp, Muse, OpenBCI, Unicorn, timing_error
from loopback import wait_for
from scenes import voices
from users import expect

import aadkit

pytestmark = pytest.mark.slow
NAMES = "Fz C3 Cz C4 Pz PO7 Oz PO8"


@pytest.fixture(scope="module")
def stories(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stories")
    for name, wave in zip(("a.flac", "b.flac"), voices(40).T, strict=True):
        soundfile.write(folder / name, 0.5 * wave / abs(wave).max(), 8000)
    return ["--story", folder / "a.flac", "--story", folder / "b.flac", "--block", 6, "--test", 40]


def connects(user, amplifier, headphones="Headphones (Windows WASAPI)"):
    user.chooses("EEG stream", amplifier.source_id)
    user.chooses("Headphones", headphones)
    user.connects()


@pytest.mark.parametrize(
    ("make", "electrodes", "system"),
    [
        (OpenBCI, "1 2 3 4 5 6 7 8", "MME"),
        (Muse, "TP9 AF7 AF8 TP10", "Windows DirectSound"),
        (Unicorn, NAMES, "Windows WASAPI"),
        (LiveAmp, "Fz C3 Cz C4 Pz Oz", "Windows WASAPI"),
    ],
)
def test_a_whole_sitting(pylsl, desk, user, stories, make, electrodes, system):
    page, electrodes = user.page, electrodes.split()
    with make(pylsl) as amplifier:
        user.opens(*stories)
        connects(user, amplifier, f"Headphones ({system})")
        expect(page.locator("#stream option", has_text=amplifier.name)).to_have_count(1)
        user.presses("Play right")
        wait_for((ears := desk.folder / "ears").exists)
        assert ears.read_text() == "[False, True]"

        user.presses("Next: check the electrodes")
        if not make.channels:
            user.sees("does not say which of its channels are EEG")
            expect(page.locator("#to-calibrate")).to_be_disabled()
            for n, name in enumerate(NAMES.split() * (make is Unicorn), 1):
                page.get_by_label(f"Name of channel {n}", exact=True).fill(name)
            user.presses("Use these channels")
        user.sees(f"All {len(electrodes)} electrodes work")
        user.sees(re.compile(r"\b[5-9](\.\d)? µV"), "#traces")  # noise of 20 µV, in this band
        user.checks_the_fit("#to-calibrate")
        user.presses("Next: calibrate")
        user.records(1, 2)
        user.sees("% right", "#accuracy")

        user.goes_to("Listen")
        user.presses("Start listening")
        user.sees("%", "#free .sides")
        user.presses("Start a blind test")
        user.sees("It tested the decoder from 2 blocks", "#score")
        user.presses("Next: keep it")
        user.presses("Make the report")
        user.sees("It is ready")
        user.goes_to("Connect")
        user.presses("Disconnect")
        wait_for(lambda: not amplifier.is_read)
    for trial in aadkit.load(user.out):
        assert list(trial.channels) == electrodes
        assert abs(timing_error(trial, user.out / f"takes/{trial.trial}_timing.csv")) < 0.04
    raw = mne.io.read_raw(user.out / "takes/001.vhdr", verbose="error")
    assert len(raw.ch_names) == make.electrodes + make.others
    assert (user.out / "takes/001.vmrk").exists() and "used from another thread" not in desk.log


def test_of_two_namesakes_the_listeners_own_is_kept_and_a_restart_takes_one_click(
    pylsl, desk, user, stories
):
    page = user.page
    with LiveAmp(pylsl) as other:
        with LiveAmp(pylsl, other.name) as own:
            user.opens(*stories)
            connects(user, own)
            user.goes_to("Calibrate")
            user.records(1)
            user.goes_to("Connect")
            page.reload()
            user.sees(own.source_id, "#stream option:checked")
            user.sees("Headphones (Windows WASAPI)", "#device option:checked")
            user.chooses("EEG stream", other.source_id)
            user.presses("Connect again")
            user.presses("Yes, connect to it")
            user.sees("from another amplifier, which is running", "#error")
            connects(user, own)
            user.goes_to("Calibrate")
            user.presses("Start block 2")
            user.sees(re.compile("[1-5] s left"))
        user.sees_on_every_step("has stopped")
        expect(page.locator("#newcomers button")).to_have_count(0)
        with LiveAmp(pylsl, other.name) as again:
            user.sees("Take it up only if")
            assert not again.is_read
            user.presses(re.compile(f"Take it up.*{again.source_id}"))
            user.goes_to("Calibrate")
            user.sees("Block 2", "#blocks")
            expect(page.locator(".alert:visible")).to_have_count(0)
            assert not other.is_read
            user.sees("% right", "#accuracy")
            user.goes_to("Keep it")
            user.presses("Begin a new listener")
            page.get_by_label("New code").fill("s01")
            page.get_by_label("New code").press("Enter")
            user.sees("is this listener's code", "#newcomer")
            page.get_by_label("New code").fill("Ben")
            page.get_by_label("New code").press("Enter")
            user.sees(again.source_id, "#stream option:checked")
    assert json.loads((user.out / "listening.json").read_text())["source_id"] == again.source_id


def test_headphones_that_were_plugged_in_again_never_become_the_loudspeakers(
    pylsl, desk, user, stories
):
    with LiveAmp(pylsl) as amplifier:
        user.opens(*stories)
        connects(user, amplifier)
        user.goes_to("Calibrate")
        user.records(1)
        desk.plug("Loudspeakers", "Ear Mic", "Studio Mic")
        user.sees_on_every_step("The sound device Headphones has stopped")
        desk.plug("Loudspeakers", "Ear Mic", "Studio Mic", "Headphones")
        user.no_longer_sees("has stopped")
        user.goes_to("Listen")
        sources = user.page.locator("#source option")  # of one host API, at the headphones' rate
        expect(sources).to_have_text(["The two stories", "Microphones: Ear Mic"])
        user.chooses("Sound from", "Ear Mic")
        user.presses("Start listening")
        wait_for(lambda: "opened Ear Mic and Headphones on Windows WASAPI" in desk.log)
        user.sees("The talkers are", "#remarks")
        user.page.wait_for_timeout(3000)
        (desk.folder / "next-stall").write_text("0.06")
        (desk.folder / "next-stall").replace(desk.folder / "stall")
        user.sees("dropout", "#remarks")
        desk.plug("Loudspeakers", "Headphones")
        user.sees("has stopped")
        user.presses(re.compile("^Stop$"))
        user.no_longer_sees("has stopped")
        desk.plug("Ear Mic", "Loudspeakers", "Headphones")
        user.presses("Start listening")
        user.sees("The talkers are", "#remarks")

        user.goes_to("Connect")
        user.presses("Disconnect")
        user.sees("Not connected")
        desk.plug("Loudspeakers")
        user.presses("Look for devices again")
        user.sees("Not there: Headphones (Windows WASAPI)", "#device option:checked")
    assert not [line for line in desk.log if "Loudspeakers" in line or "thread" in line]


def test_a_block_without_sound_or_without_eeg_is_never_kept_unnoticed(pylsl, desk, user, stories):
    page = user.page
    with LiveAmp(pylsl) as amplifier:
        user.opens(*stories)
        connects(user, amplifier, "None")
        user.sees_on_every_step("the listener hears nothing")
        user.goes_to("Calibrate")
        user.presses("Start block 1")
        user.presses("Record a dry run")
        user.sees("Block 1", "#blocks")
        user.goes_to("Connect")
        connects(user, amplifier)
        user.no_longer_sees("hears nothing")
        user.sees("The finished blocks are a dry run")

        amplifier.flat = True
        user.sees_on_every_step("Most electrodes are flat")
        user.goes_to("Calibrate")
        user.presses("Start block 1")
        user.sees_on_every_step("Block 1 does not count")
        amplifier.flat = False
        user.no_longer_sees("Most electrodes are flat")
        user.goes_to("Calibrate")
        user.presses("Start block 1")
        user.sees("Start block 2")
        expect(page.locator("#notices p")).to_have_count(0)
    assert [trial.trial for trial in aadkit.load(user.out)] == ["003"]


def test_one_story_in_two_formats_is_refused(user, stories, tmp_path):
    soundfile.write(tmp_path / "a.mp3", *soundfile.read(stories[1]))
    user.opens("--simulate", "--speed", 100, "--channels", 4, "--block", 6)
    for n, path in enumerate([stories[1], tmp_path / "a.mp3"], 1):
        user.page.get_by_label(f"Story {n}").set_input_files(path)
        user.sees(path.name, f"#handed-story_{n}")
    expect(user.page.locator("#connect-now")).to_have_attribute("aria-disabled", "false")
    user.presses("Connect")
    user.sees("The two stories are the same sound", "#error")
