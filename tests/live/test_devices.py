"""Sound devices, against a model of PortAudio on Windows."""

import threading
import time
from functools import cache

import numpy as np
import pytest
from loopback import wait_for
from windows_sound import RATE, Desk, Library

from aadkit.audio.panning import BinauralPanner
from aadkit.core.errors import InputError
from aadkit.live import devices, portaudio
from aadkit.live.audio_path import AudioPath, PlaybackBuffer
from aadkit.live.clock import SampleClock
from aadkit.live.player import Player


@pytest.fixture
def desk(tmp_path, monkeypatch):
    desk = Desk(tmp_path / "desk", "Headphones", "Loudspeakers", "Ear Mic", "Studio Mic")
    monkeypatch.setattr(portaudio, "_library", cache(lambda: Library(desk)))
    yield desk
    assert "used from another thread" not in desk.log


def player_on(label):
    silence = PlaybackBuffer(np.zeros((0, 2), np.float32))
    path = AudioPath(BinauralPanner((-60, 60), RATE, 2), RATE, 1, playback=silence)
    return path, Player(path, devices.find(label, "output", 2), None, time.monotonic)


def test_only_pairs_that_open_together_are_found(desk):
    with pytest.raises(InputError, match=r"Several .* Headphones \(MME\); 4: Headphones \(Windows"):
        devices.find("Headphones", "output", 2)
    headphones = devices.find("headphones (windows wasapi)", "output", 2)
    (microphones,) = devices.microphones_for(headphones)
    assert microphones.label == "Ear Mic (Windows WASAPI)"
    for wanted in ("ear", None):
        assert devices.find(wanted, "input", 2, beside=headphones) == microphones
    with pytest.raises(InputError, match="host APIs differ"):
        devices.find("2", "input", 2, beside=headphones)


def test_any_thread_may_ask(desk):
    threads = [threading.Thread(target=devices.listed, args=[True]) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(devices.listed()) == 12


def test_one_of_two_that_are_alike_never_stands_in_for_the_other(desk):
    desk.plug("Headphones", "Headphones")
    _, player = player_on("Headphones (MME, 1 of 2)")
    desk.plug("Headphones")
    devices.listed(look_again=True)
    with pytest.raises(InputError, match="is not there"), player:
        pass


@pytest.mark.slow
def test_a_lost_device_is_waited_for_under_whatever_number_it_gets(desk):
    with player_on("Headphones (MME)")[1] as player:
        desk.plug("Loudspeakers")
        wait_for(lambda: player.problem and len(devices.listed()) == 3)
        desk.plug("Loudspeakers", "Headphones")
        wait_for(lambda: not player.problem)
    assert desk.log == ["opened Headphones on MME"] * 2


@pytest.mark.slow
@pytest.mark.parametrize("system", ["Windows DirectSound", "Windows WASAPI"])
def test_stamps_are_even_and_show_a_dropout_that_no_flag_does(desk, system):
    path, player = player_on(f"Headphones ({system})")
    with player:
        began = time.monotonic()
        time.sleep(3)
        _, times = SampleClock(RATE).push(*path.pull())
        assert np.median(times - np.arange(len(times)) / RATE) - began == pytest.approx(
            0.1, abs=0.04
        )
        before = player.dropouts
        (desk.folder / "next-stall").write_text("0.1")
        (desk.folder / "next-stall").replace(desk.folder / "stall")
        wait_for(lambda: player.dropouts > before)
