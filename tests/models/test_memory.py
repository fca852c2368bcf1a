"""What the default model keeps for adapting."""

from dataclasses import replace

import numpy as np
from planted import planted_trials
from scipy import signal

from aadkit import Decoder
from aadkit.models.linear.forward import Tuning, solve, with_prior
from aadkit.models.linear.moments import Lags, condensed, covariances, expanded, span_moments

LAGS = Lags(9, 26, forward=True)


def listener(seed, samples, channels=6):
    """Coloured, mixed noise with a response in it."""
    rng = np.random.default_rng(seed)
    speech, noise = rng.standard_normal((samples, 1)), rng.standard_normal((samples, channels))
    eeg = signal.lfilter([1], [1, -0.9], noise + np.roll(noise, (1, 1), (0, 1)), axis=0)
    eeg += np.roll(speech, 8) * np.linspace(-1, 1, channels)
    return covariances(span_moments(eeg, speech, np.ones(samples, bool), LAGS))


def test_whole_covariances_of_older_files_stay_as_they_are():
    whole = listener(0, 500)
    np.testing.assert_array_equal(expanded(whole).eeg, whole.eeg)


def test_a_condensed_prior_adapts_as_the_whole_one_does():
    whole, own = listener(0, 64 * 120), listener(1, 64 * 20)
    exact, near = (
        solve(with_prior(own, prior), LAGS, [Tuning(64, 1, 0.5)])[0].eeg_filters
        for prior in (whole, condensed(whole, 6))
    )
    assert np.linalg.norm(near - exact) < 0.01 * np.linalg.norm(exact)


def test_a_model_file_holds_one_matrix_for_each_lag(tmp_path):
    rng = np.random.default_rng(0)
    trials = [
        replace(t, eeg=rng.standard_normal((len(t.eeg), 64)), channels=())
        for t in planted_trials(2, seconds=8)
    ]
    Decoder(tracker="window", config={"holdout": "none"}).fit(trials).save(tmp_path / "model.aad")
    assert (tmp_path / "model.aad").stat().st_size < 1e6  # the whole covariance has 2.7 MB
