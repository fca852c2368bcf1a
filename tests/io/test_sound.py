"""Sound as it was played: its recorded copy, each talker's start, its channels and length."""

import labs
import numpy as np
import pytest
import soundfile
from labs import EEG, RATE, STARTS, TRIAL, Session, manifest, saved
from planted import envelope
from scipy import signal

import aadkit
from aadkit import InputError, Trial
from aadkit.io.eeg.recording import Recording
from aadkit.io.files import read_audio, read_talkers
from aadkit.io.sound_copy import correction, find_copy

AUDIO = 8000


def sound_delay(*arguments):
    return correction(find_copy(*arguments))


def voice(rng, seconds, rate=AUDIO):
    """Noise with the rhythm of speech."""
    slow = envelope(rng, round(seconds * 64)) ** 2
    times = np.arange(round(seconds * rate)) / rate
    return (
        0.02 * np.interp(times, np.arange(len(slow)) / 64, slow) * rng.standard_normal(len(times))
    )


def recorded(sound, start, rate, name="StimTrak"):
    """A recording of 40 s whose one channel has the sound, after an anti-aliasing filter."""
    played = np.zeros(40 * AUDIO)
    played[round(start * AUDIO) :][: len(sound)] = sound
    channel = signal.resample_poly(played, rate, AUDIO)
    return Recording.of(channel[:, None] + 500, rate, [name])


@pytest.mark.parametrize("rate", [250, 512, 1000])
@pytest.mark.parametrize("delay", [-0.9, -0.05, 0.031, 0.45])
@pytest.mark.parametrize("heard", [(0,), (0, 1)])
def test_a_copy_of_the_waveform_gives_the_start(rate, delay, heard):
    talkers = [voice(np.random.default_rng(k), 30) for k in range(2)]
    recording = recorded(sum(talkers[k] for k in heard), 5 + delay, rate)
    found = sound_delay(recording, 5, [talker[:, None] for talker in talkers], AUDIO, True)
    assert found == pytest.approx(delay, abs=0.006)


def test_a_channel_with_anything_else_moves_nothing():
    rng, moved = np.random.default_rng(0), 0
    for n in range(300):
        seconds = rng.choice([5, 6, 10, 30])
        talkers = [envelope(rng, 64 * seconds)[:, None] ** 2 for _ in range(2)]
        noise = rng.standard_normal(64 * 40)
        others = [envelope(rng, len(noise)) ** 2, noise, noise.cumsum(), 0 * noise, noise > 3]
        recording = Recording.of(others[n % 5][:, None] * 1.0, 64, ["Audio"])
        moved += sound_delay(recording, 5, talkers, 64, False) != 0
    assert moved == 0


def test_an_electrode_on_a_spare_input_moves_nothing():
    talker = envelope(np.random.default_rng(0), 64 * 30)[:, None]
    recording = Recording.of(np.roll(talker, 8), 64, ["EXG1"])
    assert sound_delay(recording, 0, [talker], 64, False) == 0


def test_talkers_whom_the_copy_shows_apart_are_refused():
    first, second = (voice(np.random.default_rng(k), 30) for k in range(2))
    recording = recorded(first + np.r_[np.zeros(2 * AUDIO), second[: -2 * AUDIO]], 5, 1000)
    with pytest.raises(InputError, match=r"talker 2 at \+(1\.99|2\.0).*stream_start_2"):
        sound_delay(recording, 5, [first[:, None], second[:, None]], AUDIO, True)


def test_a_copy_that_leaves_the_start_open_or_slips_is_refused():
    talkers = [voice(np.random.default_rng(k), 30)[:, None] for k in range(2)]
    both = sum(talkers)[:, 0]
    assert sound_delay(recorded(both, 9, 500), 5, talkers, AUDIO, True) == pytest.approx(
        4, abs=0.01
    )
    stalled = np.insert(both, 12 * AUDIO, np.zeros(AUDIO // 2))
    for sound, start, message in [(talkers[1][:, 0], 9, "shows no other"), (stalled, 5, "stalled")]:
        with pytest.raises(InputError, match=message):
            sound_delay(recorded(sound, start, 500), 5, talkers, AUDIO, True)


@pytest.mark.parametrize(
    ("late", "cells", "moved"),
    [((5, 5), {}, (0, 0)), ((5, 40), {}, (5, 40)), ((40, 40), {"bad_channels": "audio"}, (0, 0))],
)
def test_an_envelopes_own_delay_moves_no_trial(late, cells, moved, tmp_path):
    copy = np.zeros(len(EEG))
    for start in np.add(STARTS, late):
        copy[start:][: 10 * RATE] = np.rint(100 * sum(TRIAL.streams)[:, 0])
    name = saved(tmp_path, "s.vhdr", Session().adding("Audio", copy))
    starts = [trial.eeg_start * RATE for trial in aadkit.load(manifest(tmp_path, name, **cells))]
    np.testing.assert_allclose(starts, np.add(STARTS, moved), atol=0.5)


def test_the_copy_places_a_trial_in_its_own_file_or_in_a_raw(tmp_path):
    copy = np.pad(np.rint(100 * sum(TRIAL.streams)[:, 0]), (2 * RATE, RATE))
    session = Session(EEG[: len(copy)], markers=()).adding("Erg1", copy)
    listed = aadkit.load(manifest(tmp_path, saved(tmp_path, "s.vhdr", session), {}))[0]
    for trial in (listed, Trial.from_raw(session.raw(), TRIAL.streams, RATE, start=1.5)):
        np.testing.assert_allclose(trial.eeg, Session().expected(2 * RATE), atol=1e-3)


@pytest.mark.parametrize(
    ("cells", "first", "second"),
    [
        ({"stream_start_2": -3}, 0, -3),
        ({"stream_start": 1, "Stream Start 1": 2}, 2, 1),
        ({"stream_start_1": -1, "stream_start_2": 2.5}, -1, 2.5),
    ],
)
def test_each_talker_has_their_own_start(cells, first, second, tmp_path):
    trial = aadkit.load(manifest(tmp_path, saved(tmp_path, "s.vhdr", Session()), **cells))[0]
    assert trial.duration == 10 - max(first, second)
    np.testing.assert_allclose(trial.eeg[:99], EEG[STARTS[0] :][:99], atol=1e-3)
    for stream, whole, start in zip(trial.streams, TRIAL.streams, (first, second), strict=True):
        expected = np.pad(whole[:, 0], (9 * RATE, 0))[round((9 + start) * RATE) :]
        np.testing.assert_array_equal(stream[:, 0], expected[: len(stream)])


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"stream_start_3": 1}, "no such stream"),
        ({"stream_start_2": -500}, "Give seconds"),
        ({"stream_start_2": 9.999}, "Give seconds"),
    ],
)
def test_a_start_that_cannot_be_is_refused(cells, message, tmp_path):
    with pytest.raises(InputError, match=message):
        aadkit.load(manifest(tmp_path, labs.saved(tmp_path, "s.vhdr", Session()), **cells))[0]


@pytest.mark.parametrize(("other", "kept"), [(-1, 1), (-0.7, 1), (1, 1), (0, 0.5), (0.5, 0.75)])
def test_channels_are_averaged_unless_they_cancel(other, kept, tmp_path):
    wave = voice(np.random.default_rng(0), 4)
    soundfile.write(tmp_path / "a.wav", np.c_[wave, other * wave], AUDIO, "FLOAT")
    (talker,) = read_talkers([(tmp_path / "a.wav", None)])
    np.testing.assert_allclose(talker.samples[:, 0], kept * wave, atol=1e-6)


def test_a_talker_who_cancels_and_then_changes_ear_is_kept_throughout(tmp_path):
    wave, part = voice(np.random.default_rng(0), 30), np.arange(30 * AUDIO) // (10 * AUDIO)
    sound = wave[:, None] * np.array([[1, -1], [1, 0], [0, 1]])[part]
    soundfile.write(tmp_path / "a.wav", sound, AUDIO, "FLOAT")
    (talker,) = read_talkers([(tmp_path / "a.wav", None)])
    assert (np.abs(talker.samples[:, 0]) >= 0.49 * np.abs(wave)).all()


@pytest.mark.parametrize(("rate", "channels"), [(44100, 1), (48000, 2), (16000, 1), (22050, 2)])
@pytest.mark.parametrize("fault", ["no tag", "an ID3 tag instead", "two files joined"])
def test_an_mp3_is_read_to_its_end(rate, channels, fault, tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "a.mp3"
    # The loud start has the largest frames, from which a length is guessed.
    wave = np.r_[0.2 * rng.standard_normal(rate), np.zeros(4 * rate), voice(rng, 1, rate)]
    soundfile.write(path, np.tile(wave[:, None], channels), rate, bitrate_mode="VARIABLE")
    content, whole = path.read_bytes(), read_audio(path).samples
    bare = content[content.index(content[:2], content.index(b"Xing")) :]
    forms = {"no tag": bare, "an ID3 tag instead": b"ID3\3\0\0\0\0\1\0" + bytes(128) + bare}
    path.write_bytes(forms.get(fault, content + bare))
    sound = read_audio(path)
    assert len(whole) == len(wave)
    assert sound.duration == pytest.approx(6 if fault in forms else 12, abs=0.2)
    lags = signal.correlate(sound.samples[5 * rate :][: 2 * rate, 0], whole[5 * rate :, 0], "full")
    assert lags.max() > 0.9 * np.square(whole[5 * rate :, 0]).sum()


def test_events_count_from_the_streams_only_if_those_start_together(tmp_path):
    (tmp_path / "labels.csv").write_text("onset,attended\n0,1\n5,2\n")
    cells = {"attended": "labels.csv", "onsets_from": "streams", "stream_start_1": 3}
    name = saved(tmp_path, "s.vhdr", Session())
    trial = aadkit.load(manifest(tmp_path, name, stream_start_2=3, **cells))[0]
    assert trial.attention.switches(7) == [2]
    with pytest.raises(InputError, match="different starts"):
        aadkit.load(manifest(tmp_path, name, **cells))[0]
