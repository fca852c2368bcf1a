"""Whitening of the EEG's background and of the speech, on which the default model's fit rests."""

import numpy as np
from scipy import linalg

from aadkit.core.attention import Array
from aadkit.frontend.filters import safe_divide
from aadkit.models.linear.model import solve_shrunk
from aadkit.models.linear.moments import Covariances, Lags

_PREDICTOR_SHRINKAGE, _SPEECH_SHRINKAGE = 0.1, 0.5
_LATENCY, _LATENCY_SPREAD = 0.13, 0.12  # seconds; where responses are expected


def whitener(covariance: Array, shrinkage: float) -> tuple[Array, Array]:
    """Compute a PCA whitening, with ``shrinkage`` times the mean variance added to each variance.

    Returns
    -------
    matrix : (column, direction)
        The whitening matrix.
    variances : (direction,)
        The variance that it leaves in each direction.
    """
    variances, eigenvectors = linalg.eigh(covariance, check_finite=False, driver="evd")
    shrunk = variances + max(shrinkage * variances.mean(), 1e-30)
    return eigenvectors / np.sqrt(shrunk), np.maximum(variances, 0) / shrunk


def innovation(moments: Covariances, lags: Lags) -> Array:
    """Return the (lag × channel, channel) prediction-error filter of a vector autoregression.

    It gives the newest EEG sample less its prediction from the earlier lags.
    """
    channels = len(moments.eeg) // lags.eeg
    past, now = slice(None, -channels), slice(-channels, None)
    predictor = solve_shrunk(
        moments.eeg[past, past].copy(), moments.eeg[past, now], _PREDICTOR_SHRINKAGE
    )
    return np.vstack([-predictor, np.eye(channels)])


def speech_whitener(moments: Covariances, lags: Lags, rate: float) -> tuple[Array, Array]:
    """Compute the whitening of the lagged speech, as ``whitener`` returns it.

    Each lag is first scaled by a Gaussian taper around the usual latency, at ``rate`` Hz. Scaling a
    lag down before the shrinkage is a prior that its response is small.
    """
    spread = np.sqrt(moments.speech.diagonal()[: len(moments.speech) // lags.speech])
    taper = np.exp(-0.5 * ((np.arange(lags.speech) / rate - _LATENCY) / _LATENCY_SPREAD) ** 2)
    scale = np.outer(taper, safe_divide(np.ones(()), spread)).ravel()
    matrix, variances = whitener(moments.speech * np.outer(scale, scale), _SPEECH_SHRINKAGE)
    return scale[:, None] * matrix, variances


def noise_edge(eeg_variances: Array, speech_variances: Array, rows: float) -> float:
    """Return the largest singular value that noise alone gives a whitened cross-covariance.

    This is the edge of the noise's bulk in random matrix theory. It falls as the data grow, and so
    lets weaker components in.

    Parameters
    ----------
    eeg_variances, speech_variances : (direction,)
        The variances that whitening left on each side.
    rows
        The number of samples.
    """
    sizes = [
        eeg_variances.sum() * speech_variances.max(),
        speech_variances.sum() * eeg_variances.max(),
    ]
    return float(np.sqrt(np.divide(sizes, rows)).sum())


def shrink_singular_values(values: Array, edge: float) -> Array:
    """Shrink singular values smoothly: by half at the noise's ``edge``, and hardly far above it."""
    return safe_divide(values**5, values**4 + edge**4)
