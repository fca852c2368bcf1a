"""Manifests and trials that have labels and no streams."""

from dataclasses import replace

import mne
import numpy as np
import pandas as pd
import pytest
from planted import planted_trials
from sided import sided_trials, write_manifest

import aadkit
from aadkit import InputError, Trial
from aadkit.frontend.examination import eyes_alone
from aadkit.live.session import LiveSettings, Session
from aadkit.live.sources import StreamDescription


@pytest.fixture
def rows(tmp_path):
    found = []
    for n, trial in enumerate(sided_trials(0, [0, 1] * 2, side=2)):
        np.save(tmp_path / f"{n}.npy", trial.eeg)
        cells = {"subject": "S", "trial": n, "eeg": f"{n}.npy", "eeg_rate": 64}
        found.append(cells | {"attended": n % 2 + 1})
    return found


def session(seconds=12):
    info = mne.create_info(["O1", "O2", "left", "ECG"], 64, ["eeg", "eeg", "eog", "ecg"])
    samples = 1e-6 * np.random.default_rng(0).standard_normal((4, 64 * seconds))
    return mne.io.RawArray(samples, info, verbose="error")


def test_the_commands_take_them(rows, tmp_path, cli):
    data, model = write_manifest(tmp_path, rows), tmp_path / "m.aad"
    shown = cli("inspect", data)
    assert "no streams" in shown and "Warning" not in shown
    assert "Warning" not in cli("fit", data, "--model", "csp", "--out", model)
    for refused in (
        ["inspect", data, "--alignment"],
        ["fit", data, "--out", tmp_path / "other.aad"],
        ["evaluate", data, "--model", "ridge", "--out", tmp_path / "results"],
    ):
        assert "stream_1" in cli(*refused, status=1)
    write_manifest(tmp_path, pd.DataFrame(rows).drop(columns="attended"))
    cli("decode", model, data, "--out", tmp_path / "decoded.csv")
    decoded = pd.read_csv(tmp_path / "decoded.csv")
    assert len(decoded) == 40 and (decoded["decoded"] == decoded["trial"] % 2 + 1).mean() > 0.9


def test_what_needs_sound_refuses_them(rows, tmp_path):
    study = aadkit.load(write_manifest(tmp_path, rows))
    decoder = aadkit.Decoder("ridge").fit(planted_trials(2, seconds=5))
    with pytest.raises(InputError, match=r"no streams.*stream_1"):
        decoder.decode(study[0])
    with pytest.raises(InputError, match="no streams to steer"):
        aadkit.steer(decoder, study, tmp_path / "steered")


def test_a_live_run_takes_the_eeg_alone(rows, tmp_path):
    study = aadkit.load(write_manifest(tmp_path, rows))
    decoder, trial = aadkit.Decoder("csp").fit(study), study[0]
    eeg = StreamDescription("eeg", 64, 8, tuple(trial.channels))
    live = Session(decoder, [eeg], LiveSettings(), print, 0.0)
    chunks = zip(np.split(trial.eeg, 20), np.split(np.arange(640) / 64, 20), strict=True)
    found = pd.concat([live.step([chunk], chunk[1][-1]).to_frame() for chunk in chunks])
    expected = decoder.decode(trial).probabilities[: len(found), 0]
    assert len(found) >= 9 and np.allclose(found["p_1"], expected, atol=1e-4)


def test_the_whole_manifest_says_how_many_talkers_there_are(rows, tmp_path):
    rows[3] |= {"subject": "T", "attended": 3}
    trial = aadkit.load(write_manifest(tmp_path, rows), subjects="S")[0]
    assert (trial.talkers, trial.duration, trial.streams[0].shape) == (3, 10, (640, 0))
    assert Trial(trial.eeg, 64, attended=0).talkers == 2 and not trial.has_streams


@pytest.mark.parametrize(
    ("cells", "said"),
    [
        ({"steam_1": "a", "steam_2": "b"}, "no column stream_1, stream_2, but has steam_1"),
        ({"left": "a.wav", "right": "b.wav"}, "no column stream_1, stream_2, but has left, right"),
        ({"stream_1": "0.npy"}, "there is only stream_1"),
        ({"duration": 30}, "only 10 s of EEG"),
        ({"eeg": "0.npy", "eeg_start": 2}, "column duration"),
    ],
)
def test_slips_are_named(rows, cells, said, tmp_path):
    with pytest.raises(InputError, match=said):
        aadkit.load(write_manifest(tmp_path, [row | cells for row in rows]))[0]


def test_eye_channels_are_cut_as_the_eeg_is(tmp_path):
    (raw := session()).save(tmp_path / "s_raw.fif", verbose="error")
    row = {"subject": "S", "trial": 1, "eeg": "s_raw.fif", "eeg_start": 2, "attended": 2}
    read = aadkit.load(write_manifest(tmp_path, [row]))[0]
    for trial in (read, Trial.from_raw(raw, attended=1, start=2)):
        alone = eyes_alone(trial)
        assert (trial.channels, alone.channels, trial.duration) == (("O1", "O2"), ("left",), 10)
        np.testing.assert_allclose(alone.eeg, 1e6 * raw.get_data("eog")[:, 128:].T, rtol=1e-5)
    assert eyes_alone(replace(read, eeg=read.eeg[64:])) is None
    assert eyes_alone(replace(read, channels=["O1", "VEOG"], eyes={})).channels == ("VEOG",)


def test_epochs_need_no_streams():
    epochs = mne.make_fixed_length_epochs(session(), 4, verbose="error")
    trials = Trial.from_epochs(epochs, attended=[0, 1, 0])
    assert [(t.duration, t.attention.talkers) for t in trials] == [(4, (0,)), (4, (1,)), (4, (0,))]
