"""Planted talkers come back on their sides, causally, and nothing hostile gets through."""

import re

import numpy as np
import pandas as pd
import pytest
import soundfile
from scenes import gain, heard, in_room, measured, noisy, read_speech, voices
from scipy import signal

import aadkit
from aadkit.audio.separation.guarded import GuardedSeparator, choose_separator


@pytest.fixture(scope="module")
def room():
    images = in_room(voices(10), [-40, 25])
    mixture = noisy(images, -25)
    return images, mixture, aadkit.separate(mixture, 8000)


def test_talkers_come_out_from_left_to_right_and_add_up_to_the_microphones(room):
    images, mixture, found = room
    assert gain(found.talkers, mixture, images, 8000, 5) > 6
    last = found.scene.iloc[-1]
    assert last[["direction_1", "direction_2"]].tolist() == pytest.approx([-40, 25], abs=7)
    assert last["separated"] and not found.scene["separated"][0]
    np.testing.assert_allclose(found.talkers.sum(axis=1)[40:], mixture[:-40], atol=1e-4)


def sixteen_bit(sound):
    return np.round(sound * 32768) / 32768


def clicked(size):
    return np.where(np.arange(4037)[:, None] == 777, size, np.zeros(2))


BEGINNINGS = {
    "silence": lambda sound: np.zeros((4037, 2)),
    "last bit": lambda sound: (
        np.random.default_rng(0).choice([-1, 1, *[0] * 999], (4037, 2)) / 2**15
    ),
    "silent channel": lambda sound: sound[:8000] * [1, 0],
    "one channel twice": lambda sound: sound[:8000, [0, 0]],
    "click": lambda sound: clicked(1.0),
    "wild click": lambda sound: clicked(900.0),
    "offset": lambda sound: np.full((4037, 2), 0.3),
    "fade": lambda sound: sound[:16000] * np.linspace(0, 1, 16000)[:, None] ** 6,
    "long pause": lambda sound: np.vstack([sound, np.zeros((25 * 8000 + 37, 2))]),
    "minute of mono": lambda sound: np.tile(sound[:8000, [0, 0]], (61, 1)) / 1000,
}


@pytest.mark.slow
@pytest.mark.parametrize("beginning", BEGINNINGS)
def test_talkers_add_up_from_the_first_sample_whatever_comes_first(room, beginning):
    images, sound = room[0][:48000], room[1][:48000]
    mixture = sixteen_bit(np.vstack([BEGINNINGS[beginning](sound), sound]))
    talkers = aadkit.separate(mixture, 8000).talkers
    np.testing.assert_allclose(talkers.sum(axis=1)[40:], mixture[:-40], rtol=1e-6, atol=1e-6)
    assert gain(talkers[-len(sound) :], sound, images, 8000, 4) > 4


@pytest.mark.slow
def test_loud_files_and_chunks_add_up_and_the_time_separated_is_true(cli, room, tmp_path):
    loud = np.clip(3 * room[1] / np.abs(room[1]).max(), -1, 0.999)
    soundfile.write(tmp_path / "m.wav", np.vstack([np.zeros((4037, 2)), loud]), 8000, "PCM_16")
    said = cli("separate", tmp_path / "m.wav", "--out", tmp_path / "out")
    mixture = soundfile.read(tmp_path / "m.wav")[0]
    files = np.stack([soundfile.read(tmp_path / f"out/talker_{k}.wav")[0] for k in (1, 2)], axis=1)
    separation = GuardedSeparator(choose_separator(), 8000, 2, 2)
    cuts = np.sort(np.random.default_rng(0).integers(0, len(mixture), 300))
    chunked = np.concatenate([separation(chunk) for chunk in np.split(mixture, cuts)])
    for talkers in (files, chunked):
        np.testing.assert_allclose(talkers.sum(axis=1)[40:], mixture[:-40], atol=1e-6)
    assert np.abs(files).max() <= 0.98 < np.abs(chunked).max()
    differ = (files[:, 0] != files[:, 1]).any(axis=1) & (np.abs(files).max(axis=(1, 2)) > 1e-9)
    claimed = int(re.search(r"separated for (\d+)%", said)[1])
    assert claimed == pytest.approx(100 * differ.mean(), abs=3.5)  # a row is 4.5 % of the file


def test_no_sample_depends_on_later_input_and_chunks_do_not_matter(room):
    _, mixture, found = room
    other = np.concatenate([mixture[:40123], 1e9 * mixture[:8000, ::-1]])
    separation = GuardedSeparator(choose_separator(), 8000, 2, 2)
    cuts = np.sort(np.random.default_rng(0).integers(0, len(other), 300))
    chunked = [separation(chunk) for chunk in np.split(other, cuts)]
    gated = [separation.decoder_input(None, talkers) for talkers in chunked]
    for ours, whole in [(chunked, found.talkers), (gated, found.gated)]:
        np.testing.assert_allclose(np.concatenate(ours)[:40123], whole[:40123], atol=1e-7)


@pytest.mark.slow
def test_identity_lasts_through_a_pause_longer_than_the_memory():
    speech = np.tile(voices(10), (4, 1))
    speech[8 * 8000 : 37 * 8000, 0] = 0
    images = in_room(speech, [-40, 25])
    found = aadkit.separate(mixture := noisy(images, -25), 8000)
    assert found.scene.query("time > 4")["separated"].all()
    assert gain(found.talkers, mixture, images, 8000, 37, 38) > 6


@pytest.mark.slow
def test_three_talkers_from_three_microphones():
    speech, rng = voices(10, 3), np.random.default_rng(0)
    third = heard(speech, rng.standard_normal((40, 3, 1)) / 6)
    images = in_room(speech, [-50, 0, 50], 0.12)
    mixture = np.hstack([images.sum(axis=1), third.sum(axis=1)])
    assert gain(aadkit.separate(mixture, 8000, 3).talkers, mixture, images, 8000, 6) > 6


def test_talkers_in_one_place_are_passed_through(cli, tmp_path):
    soundfile.write(tmp_path / "m.wav", mixture := noisy(in_room(voices(10), [30, 30])), 8000)
    assert "equal share" in cli("separate", tmp_path / "m.wav", "--out", tmp_path)
    first = soundfile.read(tmp_path / "talker_1.wav")[0]
    np.testing.assert_allclose(first[40:], mixture[:-40] / 2, atol=1e-4)


@pytest.mark.parametrize(("turn", "least"), [(0, 6.5), (30, 4)])
def test_real_speech_in_the_measured_office(real, turn, least):
    images = measured(real, read_speech(real, (2, 0), 40, start=13), (-45, 45), turn=turn)
    found = aadkit.separate(mixture := noisy(images), 16000)
    assert gain(found.talkers, mixture, images, 16000, 10) > least
    assert found.scene["direction_2"].iloc[-1] == pytest.approx(45 - turn, abs=5)


@pytest.mark.slow
def test_the_command_keeps_rate_length_and_level_and_replaces_an_earlier_run(cli, room, tmp_path):
    images, mixture = (signal.resample_poly(x[:56001], 441, 80) for x in room[:2])
    soundfile.write(tmp_path / "m.flac", mixture, 44100)
    soundfile.write(tmp_path / "three.wav", np.random.default_rng(0).random((4000, 3)), 8000)
    cli("separate", tmp_path / "three.wav", "--out", tmp_path / "out", "--talkers", 3)
    assert "Talker 1 is at -" in cli("separate", tmp_path / "m.flac", "--out", tmp_path / "out")
    files = [soundfile.read(path) for path in sorted(tmp_path.glob("out/*.wav"))]
    assert [(x.shape, rate) for x, rate in files] == [(mixture.shape, 44100)] * 2
    talkers = np.stack([x for x, _ in files], axis=1)
    assert gain(talkers, mixture, images, 44100, 4) > 5
    assert talkers[-99999:].std() == pytest.approx(images[-99999:].std(), rel=0.15)
    assert pd.read_csv(tmp_path / "out/scene.csv")["time"].iloc[-1] == pytest.approx(7, abs=0.01)


@pytest.mark.parametrize(
    ("columns", "talkers", "cause"),
    [([1], 2, "mono"), ([1, -0.5], 2, "identical"), ([1, 0], 2, "silent"), ([1, 1], 3, "for 3")],
)
def test_what_cannot_be_separated_is_refused_and_leaves_no_file(
    cli, tmp_path, columns, talkers, cause
):
    soundfile.write(tmp_path / "m.wav", voices(10)[:8000, :1] * columns, 8000)
    said = cli(
        "separate", tmp_path / "m.wav", "--out", tmp_path / "o", "--talkers", talkers, status=1
    )
    assert cause in said and "m.wav" in said and not list(tmp_path.glob("o/*"))


@pytest.mark.slow
def test_hostile_sound_gives_no_burst_and_separation_recovers(cli, room, tmp_path):
    images, mixture, _ = room
    wild = np.random.default_rng(0).choice([np.nan, np.inf, -1e30, 1, 0, 1e-40], (4000, 2))
    silence = np.zeros((16000, 2))
    sound = np.concatenate([silence, mixture[:40000], wild, silence, mixture])
    soundfile.write(tmp_path / "m.wav", sound, 8000, "FLOAT")
    cli("separate", tmp_path / "m.wav", "--out", tmp_path)
    talkers = np.stack([soundfile.read(tmp_path / f"talker_{k}.wav")[0] for k in (1, 2)], axis=1)
    assert np.abs(talkers).max() <= 0.98 and np.abs(talkers[:16000]).max() < 1e-12
    assert np.abs(talkers[62000:76000]).max() < 1e-6
    assert gain(talkers[-len(mixture) :], mixture, images, 8000, 5) > 6


class Diverged(aadkit.Separator):
    def __init__(self, rate, microphones, talkers, by="1e6"):
        super().__init__(rate, microphones, talkers)
        self.by = float(by)

    def __call__(self, chunk):
        return np.stack([chunk * self.by + 1, chunk * np.nan], axis=1)


class Flat(aadkit.Separator):
    def __call__(self, chunk):
        return chunk


def test_a_users_separator_is_guarded(room):
    quiet = 0.01 * room[1][:8000]
    found = aadkit.separate(quiet, 8000, separator=Diverged).talkers
    assert 0 < np.abs(found).max() <= 2 * np.abs(quiet).max()
    with pytest.raises(aadkit.InputError, match=r"\(time, talker, ear\)"):
        aadkit.separate(quiet, 8000, separator=Flat)
    with pytest.raises(aadkit.InputError, match="not an instance"):
        aadkit.separate(quiet, 8000, separator=Flat(8000, 2, 2))
    with pytest.raises(aadkit.InputError, match="unexpected keyword argument 'size'"):
        aadkit.separate(quiet, 8000, separator="default:size=3")
