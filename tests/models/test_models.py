"""What every model in the registry must do, and each network's published size."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from planted import accuracy, planted_trial, planted_trials, published, small_decoder

from aadkit import Decoder, InputError
from aadkit.models import MODELS
from aadkit.models.base import Shape
from aadkit.models.networks import aadnet, attn_gru, cnnt, escnet, lstm
from aadkit.models.selection import choose_model

NETWORKS = [name for name in MODELS if choose_model(name).family.takes_objective]
READERS = [name for name in MODELS if choose_model(name).family.reads_speech]


@cache
def fitted(name):
    return small_decoder(name, tracker="window", epochs=4).fit(planted_trials(5, gain=4, lag=0.03))


@pytest.mark.parametrize("name", READERS)
@pytest.mark.slow
def test_it_learns_a_planted_response(name):
    unseen = [planted_trial(seed, gain=4, lag=0.03) for seed in range(10, 15)]
    evidence = fitted(name).evidence(unseen[0])
    assert evidence.scores.shape == (20, 2) and evidence.time.tolist() == list(range(1, 21))
    assert name not in NETWORKS or len(evidence.embedding) == 20
    assert accuracy(fitted(name), unseen) > 0.75


@pytest.mark.parametrize("name", MODELS)
def test_it_is_saved_and_loaded_whole(name, tmp_path):
    fitted(name).save(tmp_path / "model.aad")
    trial, loaded = planted_trial(9), Decoder.load(tmp_path / "model.aad")
    np.testing.assert_allclose(
        loaded.decode(trial).probabilities, fitted(name).decode(trial).probabilities, atol=1e-9
    )


@pytest.mark.parametrize("name", sorted(set(READERS) - {"aadnet"}))
def test_reordering_the_talkers_reorders_the_scores(name):
    trial = planted_trial(9, talkers=3)
    rotated = replace(trial, streams=[*trial.streams[1:], trial.streams[0]])
    first, second = (fitted(name).evidence(t).scores for t in (trial, rotated))
    np.testing.assert_allclose(second, first[:, [1, 2, 0]], atol=1e-5)


@pytest.mark.parametrize("name", MODELS)
def test_it_takes_odd_channels_several_features_and_three_talkers(name):
    trials = [
        replace(t, streams=[np.hstack([s, s**2, -s]) for s in t.streams])
        for t in planted_trials(2, seconds=6, channels=5, talkers=3)
    ]
    decoder = small_decoder(name, "crf" if name in NETWORKS else None, epochs=1).fit(trials)
    chances = decoder.decode(trials[0]).probabilities
    assert chances.shape == (6, 3)
    np.testing.assert_allclose(chances.sum(axis=1), 1)


def test_aadnet_refuses_another_number_of_talkers():
    with pytest.raises(InputError, match="head for 2 talkers"):
        fitted("aadnet").decode(planted_trial(0, talkers=3))


PAPER = Shape(channels=64, samples=128)
SMALLEST_LSTM = {"units": 16, "eeg_filters": 8, "speech_filters": 16, "hidden": 20, "kernel": 9}


@pytest.mark.parametrize(
    ("build", "count"),
    [
        (lambda: escnet.Escnet(PAPER, published(escnet)), 78_305),
        (lambda: aadnet.Aadnet(PAPER, published(aadnet)), 19_846),
        (lambda: aadnet.Aadnet(PAPER, published(aadnet, kernels="short")), 13_798),
        (lambda: lstm.Lstm(PAPER, published(lstm)), 57_922),
        (lambda: lstm.Lstm(PAPER, published(lstm, units=64, stride=1)), 75_618),
        (lambda: lstm.Lstm(PAPER, published(lstm, **SMALLEST_LSTM)), 8_382),
        (lambda: attn_gru.AttnGru(PAPER, published(attn_gru)), 179_201),
        (
            lambda: attn_gru.AttnGru(PAPER, published(attn_gru, feed_forward=64, units=64)),
            83_521,
        ),
        (lambda: cnnt.EegEncoder(Shape(64, 192), published(cnnt, width=8)), 3_372_360),
        (lambda: cnnt.EegEncoder(PAPER, published(cnnt)), 3_294_080),
        (lambda: cnnt.RecurrentSpeech(Shape(64, 192), 8), 362_880),
        (lambda: cnnt.RecurrentSpeech(Shape(64, 192, features=1024), 8), 428_352),
    ],
)
def test_parameter_counts_are_the_published_ones(build, count):
    assert sum(parameter.numel() for parameter in build().parameters()) == count


class Power(torch.nn.Module):
    """Reads the EEG alone."""

    def __init__(self, channels=8):
        super().__init__()
        self.head = torch.nn.Linear(channels, 2)

    def forward(self, eeg):
        return self.head(eeg.std(1).log())


@pytest.mark.parametrize("network", [Power(), lambda shape: Power(shape.channels)])
def test_a_users_own_network_plugs_in(network, tmp_path):
    trials = planted_trials(8, gain=0, switch=False)
    for n, trial in enumerate(trials):
        trial.eeg[:, n % 2] *= 3
    config = {"training": {"learning_rate": 0.1, "swap": True}}
    Decoder(network, "crf", epochs=5, config=config).fit(trials[:6]).save(tmp_path / "own.aad")
    assert accuracy(Decoder.load(tmp_path / "own.aad", model=network), trials[6:]) > 0.95
    with pytest.raises(InputError, match="holds no code"):
        Decoder.load(tmp_path / "own.aad")
