"""Markov inference and the CRF loss against a sum over every path."""

import itertools

import numpy as np
import pytest
import torch
import torchcrf
from peer_hmm import peer_hmm

from aadkit.models.networks.objectives import crf_loss, cross_entropy
from aadkit.trackers import markov


def transitions(switch, talkers):
    same = torch.eye(talkers, dtype=torch.float64)
    return same * (1 - switch) + (1 - same) * switch / (talkers - 1)


def every_path(logits, switch):
    """(path, window) states, and each path's log probability."""
    logits = torch.as_tensor(logits)
    count, talkers = logits.shape
    paths = torch.tensor(list(itertools.product(range(talkers), repeat=count)))
    moves = transitions(switch, talkers).log()[paths[:, :-1], paths[:, 1:]].sum(1)
    return paths, (logits[torch.arange(count), paths].sum(1) + moves).log_softmax(0)


def marginal(logits, switch, window):
    paths, scores = every_path(logits, switch)
    return np.bincount(paths[:, window], scores.exp())


@pytest.mark.parametrize("talkers", [2, 3])
@pytest.mark.parametrize("switch", [0.001, 0.2])
def test_posteriors_equal_enumeration(talkers, switch):
    logits = 2 * np.random.default_rng(talkers).standard_normal((7, talkers))
    for lag, found in [
        (0, markov.forward(logits, switch)),
        (2, markov.fixed_lag(logits, switch, 2)),
        (7, markov.smooth(logits, switch)),
    ]:
        expected = [marginal(logits[: n + lag + 1], switch, n) for n in range(7)]
        np.testing.assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("talkers", [2, 3])
def test_best_path_equals_enumeration(talkers, seed):
    logits = 2 * np.random.default_rng(seed).standard_normal((7, talkers))
    paths, scores = every_path(logits, 0.1)
    assert markov.best_path(logits, 0.1).tolist() == paths[scores.argmax()].tolist()


@pytest.mark.parametrize(("count", "talkers"), [(49, 2), (1000, 3), (20_011, 5)])
def test_long_runs_equal_hmmlearn(count, talkers):
    logits = 3 * np.random.default_rng(0).standard_normal((count, talkers))
    peer, filtered = peer_hmm(transitions(0.01, talkers)), markov.forward(logits, 0.01)
    np.testing.assert_allclose(markov.smooth(logits, 0.01), peer.predict_proba(logits), atol=1e-8)
    for end in np.linspace(1, count, 23).astype(int):  # the last of a smoothed run is filtered
        np.testing.assert_allclose(
            filtered[end - 1], peer.predict_proba(logits[:end])[-1], atol=1e-8
        )


def test_a_day_of_extreme_windows_stays_stable():
    truth = np.random.default_rng(0).integers(2, size=86_400)
    logits = 5000.0 * np.eye(2)[truth]
    for posterior in (
        markov.forward(logits, 1e-12),
        markov.smooth(logits, 1e-12),
        markov.fixed_lag(logits, 1e-12, 3),
    ):
        np.testing.assert_allclose(posterior, np.eye(2)[truth], atol=1e-9)
    assert (markov.best_path(logits, 1e-12) == truth).all()


@pytest.mark.parametrize("talkers", [2, 3])
@pytest.mark.parametrize("labels", [[0, 0, 1, 1, 1, 0, 0], [-1, 0, -1, -1, 1, 1], [1]])
def test_crf_loss_and_gradients_equal_enumeration(talkers, labels):
    torch.manual_seed(0)
    labels = torch.tensor(labels)
    logits = torch.randn(len(labels), talkers, dtype=torch.float64, requires_grad=True)
    switch = torch.tensor(0.07, dtype=torch.float64, requires_grad=True)
    paths, scores = every_path(logits, switch)
    expected = -scores[((paths == labels) | (labels < 0)).all(1)].logsumexp(0) / len(labels)
    found = crf_loss(logits, labels, switch)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(x, [logits, switch]) for x in (found, expected))
    )


@pytest.mark.parametrize("talkers", [2, 4])
def test_crf_loss_equals_pytorch_crf(talkers):
    torch.manual_seed(0)
    logits, labels = torch.randn(301, talkers).double(), torch.randint(talkers, (301,))
    peer = torchcrf.CRF(talkers).double()
    peer.transitions.data = transitions(0.001, talkers).log()
    peer.start_transitions.data.zero_()
    peer.end_transitions.data.zero_()
    expected = -peer(logits[:, None], labels[:, None]) / 301
    found = crf_loss(logits, labels, torch.tensor(0.001, dtype=torch.float64))
    torch.testing.assert_close(found, expected)


def test_cross_entropy_skips_unknown_windows():
    logits = torch.tensor([[0.0, 0.0], [9.0, -9.0]])
    assert cross_entropy(logits, torch.tensor([1, -1])).item() == pytest.approx(np.log(2))
    assert cross_entropy(logits, torch.tensor([-1, -1])).item() == 0
