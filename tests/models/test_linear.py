from dataclasses import replace

import numpy as np
import pytest
from mtrf.model import TRF
from planted import accuracy, planted_trial, planted_trials
from scipy import signal
from sklearn.cross_decomposition import CCA

from aadkit import Decoder
from aadkit.core.attention import Attention
from aadkit.core.trial import TrialInfo
from aadkit.frontend.signals import Signals
from aadkit.models.linear import cca, forward, moments, ridge
from aadkit.models.linear.moments import Lags
from aadkit.store.cache import Cache


def raw_signals(seed, count, attended=0):
    rng = np.random.default_rng(seed)
    eeg = rng.standard_normal((count, 5)) + 0.3
    speech = rng.standard_normal((count, 2, 1)) + np.roll(eeg[:, :1, None], -3, axis=0)
    return Signals(
        eeg, speech, np.ones(count, bool), 64, count / 64, Attention.of(attended), TrialInfo("", "")
    )


def moments_of(signals, lags):
    return moments.trial_moments(lambda: signals, None, lags, Cache())


def test_ridge_equals_mtrfpy():
    trials = [raw_signals(seed, count) for seed, count in enumerate([300, 5000, 411])]
    pooled = moments.covariances(moments.add(moments_of(t, Lags(9, 1)) for t in trials))
    # mTRFpy averages its sums over trials, and multiplies both penalty and weights by the rate.
    penalty = 0.1 * pooled.eeg.diagonal().mean() * pooled.rows / len(trials) / 64
    peer = TRF(direction=-1)
    peer.train([t.speech[:, 0] for t in trials], [t.eeg for t in trials], 64, 0, 8 / 64, penalty)
    ours = ridge.solve(pooled, 9, 0.1, 1.0).eeg_filters[:, :, 0]
    np.testing.assert_allclose(ours, peer.weights[:, ::-1, 0].T / 64, atol=1e-7)


@pytest.mark.parametrize("lags", [Lags(4, 6, True), Lags(5, 3), Lags(1, 4, True), Lags(3, 1)])
@pytest.mark.parametrize("count", [5, 50, 9000])
def test_moments_equal_the_products_of_lagged_matrices(lags, count):
    eeg, speech = np.split(np.random.default_rng(0).standard_normal((count, 5)) + 0.3, [3], axis=1)
    lead = (lags.eeg - 1) * lags.forward

    def moved(series, steps):
        return np.pad(series, ((9, 9), (0, 0)))[9 + steps :][:count]

    x = np.hstack([moved(eeg, lag) for lag in range(lags.eeg)])
    y = np.hstack([moved(speech, lead - lag) for lag in range(lags.speech)])
    y[count - lead :] = 0
    sums = moments.span_moments(eeg, speech, np.ones(count, bool), lags)
    found, expected = moments.covariances(sums), np.cov(x.T, y.T, bias=True)
    blocks = np.block([[found.eeg, found.cross], [found.cross.T, found.speech]])
    np.testing.assert_allclose(blocks, expected, atol=1e-6)


def test_lags_never_cross_a_span_of_unknown_attention():
    whole = raw_signals(0, 640, [(0, 0), (3, None), (5, 0)])
    parts = [
        replace(whole, eeg=whole.eeg[s], speech=whole.speech[s], valid=whole.valid[s])
        for s in (slice(0, 192), slice(320, 640))
    ]
    parts = [replace(part, attention=Attention.of(0)) for part in parts]
    found = moments_of(whole, Lags(9, 2))
    expected = moments.add(moments_of(part, Lags(9, 2)) for part in parts)
    for name, value in expected.items():
        np.testing.assert_allclose(found[name], value)


@pytest.mark.parametrize("lag", [0.0625, 0.25])
def test_a_planted_lag_is_recovered(lag):
    decoder = Decoder("ridge").fit(planted_trials(4, lag=lag))
    strength = np.linalg.norm(decoder.parts.scorer.model.pattern, axis=1)
    assert strength.argmax() / 64 == lag


def test_unrelated_eeg_gives_chance():
    decoder = Decoder("ridge", tracker="window").fit(planted_trials(4))
    unrelated = [planted_trial(seed, seconds=200, gain=0) for seed in range(10, 20)]
    assert accuracy(decoder, unrelated) == pytest.approx(0.5, abs=0.035)


def test_cca_finds_the_components_that_scikit_learn_finds():
    rng = np.random.default_rng(0)
    speech = rng.standard_normal((4000, 3))
    eeg = rng.standard_normal((4000, 5)) + speech * [1.5, 0.6, 0.2] @ rng.standard_normal((3, 5))
    sums = moments.span_moments(eeg, speech, np.ones(4000, bool), Lags(1, 1))
    options = cca.CcaOptions(shrinkage=1e-4, components=2)
    model = cca.solve(moments.covariances(moments.add([sums])), 1, 1, options, 1.0)
    response, sound = model.components(eeg, speech[:, None])
    x, y = CCA(2, tol=1e-10).fit_transform(eeg, speech)
    for ours, theirs in [(response, x), (sound[:, 0], y)]:
        np.testing.assert_allclose(np.abs(np.corrcoef(ours.T, theirs.T).diagonal(2)), 1, atol=1e-4)
    squares = np.corrcoef(x.T, y.T).diagonal(2) ** 2
    np.testing.assert_allclose(model.weights, squares / squares.sum(), atol=2e-3)


def test_the_default_model_comes_close_to_the_detector_that_knows_the_truth():
    """In autoregressive noise the best detector is a matched filter on the innovation."""
    rng, count, background = np.random.default_rng(0), 64 * 1500, [1, -0.8]
    kernel, topography = 0.2 * np.r_[np.zeros(5), 1, 2, -2, -1], rng.standard_normal(6)
    mixing = np.eye(6) + 0.2 * rng.standard_normal((6, 6))
    speech = rng.standard_normal((count, 2, 1))
    responses = signal.lfilter(kernel, 1, speech, axis=0) * topography / 4
    eeg = responses[:, 0] + signal.lfilter(
        [1], background, rng.standard_normal((count, 6)) @ mixing, 0
    )

    seen, expected = (
        signal.lfilter(background, 1, x, 0) @ np.linalg.inv(mixing) for x in (eeg, responses)
    )
    misfit = np.square(seen[:, None] - expected).reshape(-1, 64, 2, 6).sum(axis=(1, 3))
    best = (misfit[500:].argmin(axis=1) == 0).mean()

    lags, train = Lags(9, 26, forward=True), slice(64 * 500)
    sums = moments.span_moments(eeg[train], speech[train, 0], np.ones(64 * 500, bool), lags)
    (model,) = forward.solve(
        moments.covariances(moments.add([sums])), lags, [forward.Tuning(64, 12, 0.1)]
    )
    found = model.score(eeg, speech, 64 * np.arange(501, 1501), 64)[0].argmax(axis=1) == 0
    assert 0.7 < best < 0.95 and best - 0.04 < found.mean() <= best + 0.01
    assert (
        abs(np.corrcoef(model.pattern[:9].ravel(), np.outer(kernel, topography).ravel())[0, 1])
        > 0.9
    )
