"""A third voice, pairs who take turns, a mixing desk, and a microphone that dies."""

import numpy as np
import pytest
from scenes import during, in_room, measured, noisy, on_wrong_output, panned, read_speech, voices
from talking import turns_of

import aadkit
from aadkit.audio.separation.guarded import GuardedSeparator, choose_separator
from aadkit.live.notices import Notices


@pytest.mark.parametrize("readers", [(0, 1, 2), (2, 0, 1)])
def test_a_third_voice_in_a_pause_leaves_the_talkers_their_outputs(real, readers):
    speech = read_speech(real, readers, 36, start=11)
    speech[:, 0] *= 1 - during(36, 14, 28)
    speech[:, 2] *= during(36, 19, 27)
    images = measured(real, speech, (-30, 30, 70))
    found = aadkit.separate(noisy(images), 16000)
    assert not any(on_wrong_output(found.talkers, images[:, :2], 16000, 19, 35))
    later = found.scene.query("time > 10")
    assert later["separated"].all() and later["direction_1"].between(-36, -24).all()


def test_a_pair_that_takes_turns_is_separated_as_one_side():
    gates = np.vstack(
        [turns_of(2, np.arange(320000) / 8000, np.random.default_rng(0)), np.ones(320000)]
    )
    images = in_room(voices(40, 3) * gates.T, [-65, -25, 40])
    scene = aadkit.separate(noisy(images, -25), 8000).scene.query("time > 25")
    assert scene["separated"].all() and scene["direction_1"].between(-55, -35).all()


@pytest.mark.parametrize("angles", [(25, 65), (45, 80), (0, 90), (2, 88)], ids=str)
def test_a_mixture_that_is_panned_by_level_is_separated(angles, caplog):
    images = panned(voices(10), angles)
    talkers = aadkit.separate(images.sum(axis=1), 8000).talkers
    error = talkers[40040:] - images[40000:-40]
    assert 10 * np.log10(images[40000:].var() / error.var()) > 15
    assert "silent" not in caplog.text


@pytest.mark.parametrize("left_over", [0.0, 0.3, "hiss"])
def test_a_dead_microphone_is_told_and_the_sound_passes_through_until_it_is_back(left_over, caplog):
    mixture = noisy(in_room(voices(14), [-40, 25]), -25)
    hiss = 0.01 * mixture.std() * np.random.default_rng(0).normal(size=32000)
    mixture[48000:80000, 1] = hiss if left_over == "hiss" else left_over
    found = aadkit.separate(mixture, 8000)
    assert "Microphone 2 is silent" in caplog.text
    separated = found.scene.set_index("time")["separated"]
    assert separated[[5.5, 7.5, 10, 10.5, 14]].tolist() == [1, 0, 0, 1, 1]
    for talker in found.talkers[56040:80000].swapaxes(0, 1):
        np.testing.assert_allclose(2 * talker, mixture[56000:79960], atol=1e-3)


def test_live_a_dead_microphone_is_told_once_and_rumble_on_the_other_is_no_death():
    mixture, notices, told = noisy(in_room(voices(9), [-40, 25])), Notices(()), []
    mixture[8000:24000, 0] += 40 * mixture.std() * np.sin(np.arange(16000) / 20)
    mixture[40000:56000, 1] = 0
    separator = GuardedSeparator(choose_separator(), 8000, 2, 2)
    for n, block in enumerate(np.split(mixture, 90)):
        separator(block)
        told += [(n // 10, line[:16]) for line in notices.on_scene(separator.scene, n / 10)]
    about = [line for line in told if "icrophone" in line[1]]
    assert about == [(5, "Microphone 2 is "), (7, "All microphones ")]
