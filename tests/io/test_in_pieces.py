"""Files that are read a piece at a time give what other libraries read whole."""

import os
from dataclasses import replace

import labs
import mne
import numpy as np
import pytest
import soundfile
from edfio import Bdf, BdfSignal, Edf, EdfSignal
from scipy import signal

import aadkit
from aadkit.core.lazy import LazyArray
from aadkit.io.eeg.formats import open_eeg
from aadkit.io.files import open_array, open_talkers

RNG = np.random.default_rng(0)


def in_pieces(samples, size):
    return np.concatenate([samples[n : n + size] for n in range(0, len(samples), size)])


@pytest.mark.parametrize("slow", [False, True])
@pytest.mark.parametrize(
    ("name", "file", "kind"), [("a.edf", Edf, EdfSignal), ("a.bdf", Bdf, BdfSignal)]
)
def test_records_are_read_as_mne_reads_them(tmp_path, name, file, kind, slow):
    ranges = {"uV": (-300, 700), "mV": (-2, 1), "V": (0, 0.01), "": (-1, 1)}
    signals = []
    for n, (unit, limits) in enumerate(ranges.items()):
        rate = 50 if slow and unit == "mV" else 100
        values = np.r_[limits, RNG.uniform(*limits, 9 * rate - 2)]
        signals.append(
            kind(values, rate, label=f"E{n}", physical_dimension=unit, physical_range=limits)
        )
    file(signals).write(tmp_path / name)
    expected = 1e6 * mne.io.read_raw(tmp_path / name, preload=True, verbose="error").get_data().T
    for columns in ([0], [2, 0], [0, 1, 2], [3, 0]):
        found = open_eeg(tmp_path / name).lazy_read([f"E{n}" for n in columns], 0, 9)
        np.testing.assert_allclose(in_pieces(found, 137), expected[:, columns], atol=1e-8)


def test_triggers_are_found_across_the_pieces_of_a_search(tmp_path, monkeypatch):
    monkeypatch.setattr("aadkit.io.eeg.recording._TRIGGER_BLOCK", 100)
    pulses = [(95, 10, 7), (200, 5, 7), (395, 5, 3), (700, 450, 9)]
    session = labs.Session(markers=()).adding("Status", labs.levels(*pulses))
    labs.edf(tmp_path / "a.bdf", session)
    found = [
        (round(e.time * labs.RATE), e.names[0]) for e in open_eeg(tmp_path / "a.bdf").all_events
    ]
    assert found == [(first, str(code)) for first, _, code in pulses]


@pytest.mark.parametrize(("rate", "up", "down"), [(44100, 160, 441), (8000, 2, 1), (16000, 1, 1)])
@pytest.mark.parametrize("name", ["PCM_16.wav", "PCM_24.flac", "FLOAT.wav", "VORBIS.ogg"])
def test_sound_is_read_and_resampled_as_a_whole_is(tmp_path, name, rate, up, down):
    soundfile.write(tmp_path / name, RNG.uniform(-0.5, 0.5, (9001, 2)), rate, name.split(".")[0])
    expected = signal.resample_poly(soundfile.read(tmp_path / name)[0], up, down)
    talkers = open_talkers([(tmp_path / name, 2), (tmp_path / name, 1)], 16000)
    found = np.hstack([in_pieces(talker.samples, 1013) for talker in talkers])
    np.testing.assert_allclose(found, expected[:, ::-1], atol=1e-6)


@pytest.mark.parametrize("order", "CF")
def test_an_array_is_read_in_either_order(tmp_path, order):
    np.save(tmp_path / "a.npy", whole := np.array(RNG.random((500, 3)), np.float32, order=order))
    found = open_array(tmp_path / "a.npy", 64, "channel").samples
    np.testing.assert_array_equal(in_pieces(found, 77), whole, strict=True)


def long_trial(folder, session):
    labs.edf(folder / "a.bdf", session)
    trial = aadkit.load(labs.manifest(folder, "a.bdf"))[0]
    assert isinstance(trial.eeg_source, LazyArray)
    return trial


def test_a_long_trial_gives_arrays_and_stays_as_it_was(small_blocks, tmp_path):
    session = labs.Session(cuts=((512, 640),))
    trial = long_trial(tmp_path, session)
    before = dict(vars(trial))
    assert type(trial.eeg) is type(trial.streams[1]) is np.ndarray and trial.eeg is trial.eeg
    np.testing.assert_allclose(trial.eeg, session.expected(labs.STARTS[0]))
    np.testing.assert_array_equal(trial.streams, labs.TRIAL.streams)
    assert vars(trial) == before
    with pytest.raises(ValueError, match="read-only"):
        trial.eeg[0] = 0


def test_replacing_a_field_reads_nothing_and_a_new_signal_takes_the_old_ones_place(
    small_blocks, tmp_path
):
    trial = long_trial(tmp_path, labs.Session())
    eeg = 2 * trial.eeg
    (tmp_path / "a.bdf").unlink()
    renamed = replace(trial, subject="other")
    assert (renamed.subject, renamed.duration) == ("other", trial.duration)
    assert replace(renamed, eeg=eeg).eeg is eeg and not replace(trial, streams=None).has_streams


@pytest.mark.parametrize(
    ("spoil", "message"), [(os.remove, "a.bdf"), (lambda path: os.truncate(path, 9000), "changed")]
)
def test_a_file_that_changes_under_a_long_trial_is_named(small_blocks, tmp_path, spoil, message):
    trial = long_trial(tmp_path, labs.Session())
    spoil(tmp_path / "a.bdf")
    with pytest.raises(aadkit.InputError, match=message):
        aadkit.Decoder().fit([trial])
