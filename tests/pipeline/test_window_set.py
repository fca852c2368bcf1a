from dataclasses import replace

import numpy as np
import pytest
from planted import planted_trial, planted_trials

import aadkit
from aadkit.pipeline.feature_store import preprocess


def test_windows_are_what_the_default_decoder_reads():
    trials = planted_trials(3, columns={"visit": 1})
    trials[1] = replace(trials[1], attended=[(5, 1), (15, None)])
    windows = aadkit.windows(trials, window=5)
    assert len(windows) == 4 + 2 + 4 and windows.table["visit"].tolist() == ["1"] * 10
    signals = preprocess(aadkit.Decoder().fit(trials).parts.scorer.frontend, trials[1])
    window = windows[5]
    assert (window["trial"], window["time"], window["attended"]) == ("1", 15, 1)
    assert windows.table["attended"][5] == 2
    np.testing.assert_allclose(window["eeg"], signals.eeg[640:960], atol=1e-4)
    np.testing.assert_allclose(window["speech"], signals.speech[640:960].swapaxes(0, 1), atol=1e-4)
    assert len(aadkit.windows(trials[:1], window=5, hop=1)) == 16 and windows[-1]["time"] == 20


def test_test_windows_take_the_training_windows_channels():
    names = list("abcdefgh")
    train = aadkit.windows(planted_trials(2, channels=8)[:1], config={"frontend": {"rate": 128}})
    assert train[0]["eeg"].shape == (128, 8)
    published = aadkit.windows(planted_trials(1), config={"model": "escnet", "published": True})
    assert published[0]["speech"].shape == (2, 128, 1)
    train = aadkit.windows([replace(planted_trial(0), channels=names)], window=2)
    trial = replace(planted_trial(5), channels=names)
    backwards = replace(trial, eeg=trial.eeg[:, ::-1], channels=names[::-1])
    one, other = (aadkit.windows([own], like=train)[3]["eeg"] for own in (trial, backwards))
    np.testing.assert_array_equal(one, other)
    assert one.shape == train[0]["eeg"].shape


@pytest.mark.slow
def test_a_data_loader_batches_them_and_a_response_can_be_read():
    import torch

    windows = aadkit.windows(planted_trials(4, gain=3, lag=0.125), window=2)
    (batch,) = torch.utils.data.DataLoader(windows, batch_size=len(windows), shuffle=True)
    assert batch["eeg"].shape == (40, 128, 8) and batch["speech"].shape[:3] == (40, 2, 128)
    assert (batch["eeg"].dtype, batch["attended"].dtype) == (torch.float32, torch.int64)
    scores = torch.einsum("bt,bkt->bk", batch["eeg"][:, 8:, 0], batch["speech"][:, :, :-8, 0])
    assert (scores.argmax(1) == batch["attended"]).float().mean() > 0.9
