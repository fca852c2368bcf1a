"""Making the EEG's background and the speech white, which the default model's fit rests on."""

import numpy as np
from scipy import linalg

from aadkit.core.attention import Array
from aadkit.frontend.filters import safe_divide
from aadkit.models.linear.model import solve_shrunk
from aadkit.models.linear.moments import Covariances, Lags

_PREDICTOR_SHRINKAGE, _SPEECH_SHRINKAGE = 0.1, 0.5
_LATENCY, _LATENCY_SPREAD = 0.13, 0.12  # seconds; where responses are expected


def whitener(covariance: Array, shrinkage: float) -> tuple[Array, Array]:
    """A shrunk whitening matrix, and the variance that it leaves in each direction."""
    variances, eigenvectors = linalg.eigh(covariance, check_finite=False)
    shrunk = variances + max(shrinkage * variances.mean(), 1e-30)
    return eigenvectors / np.sqrt(shrunk), np.maximum(variances, 0) / shrunk


def innovation(moments: Covariances, lags: Lags) -> Array:
    """(lag × channel, channel): the newest EEG sample, less its prediction from the past."""
    channels = len(moments.eeg) // lags.eeg
    past, now = slice(None, -channels), slice(-channels, None)
    predictor = solve_shrunk(
        moments.eeg[past, past].copy(), moments.eeg[past, now], _PREDICTOR_SHRINKAGE
    )
    return np.vstack([-predictor, np.eye(channels)])


def speech_whitener(moments: Covariances, lags: Lags, rate: float) -> tuple[Array, Array]:
    """Scaling a lag down before shrinking is a prior that its response is small."""
    spread = np.sqrt(moments.speech.diagonal()[: len(moments.speech) // lags.speech])
    taper = np.exp(-0.5 * ((np.arange(lags.speech) / rate - _LATENCY) / _LATENCY_SPREAD) ** 2)
    scale = np.outer(taper, safe_divide(np.ones(()), spread)).ravel()
    matrix, variances = whitener(moments.speech * np.outer(scale, scale), _SPEECH_SHRINKAGE)
    return scale[:, None] * matrix, variances


def noise_edge(eeg_variances: Array, speech_variances: Array, rows: float) -> float:
    """The singular value up to which noise alone reaches in a whitened cross-covariance, given the
    variances that whitening left. It falls as the data grow, and lets weaker components in."""
    sizes = [
        eeg_variances.sum() * speech_variances.max(),
        speech_variances.sum() * eeg_variances.max(),
    ]
    return float(np.sqrt(np.divide(sizes, rows)).sum())


def shrink_singular_values(values: Array, edge: float) -> Array:
    """Singular values, shrunk the more, the nearer they are to the noise's edge."""
    return safe_divide(values**5, values**4 + edge**4)
