"""Adaptive removal of blinks, by projecting out a spatial pattern that training did not hold."""

from typing import Any

import numpy as np

from aadkit.core.attention import Array
from aadkit.frontend.filters import RUNNING_MEAN_RULE, RunningMean, safe_divide
from aadkit.frontend.stage import Chunk, Stage

_MEMORY_SECONDS = 30.0
_OUTLIER = 2.0  # times the usual Mahalanobis distance
_EXCESS = 10.0  # times its power in training, at which a pattern is half taken out


class RemoveBlinks(Stage):
    """Projects out a pattern that keeps coming back far stronger than in training, as blinks do.

    The pattern is the running mean of the samples that are outliers by their Mahalanobis distance.
    What the training EEG held, the response included, stays.

    Parameters
    ----------
    rate
        The working rate in Hz.
    precision : (1, channel, channel) or None
        The inverse covariance of the training EEG. Without it, nothing is removed.
    """

    lookahead = 0.0

    def __init__(self, rate: float, precision: Array | None) -> None:
        super().__init__(rate)
        self._usual, self._pattern = (RunningMean(_MEMORY_SECONDS, rate) for _ in range(2))
        self._precision = precision

    def process(self, chunk: Chunk) -> Chunk:
        if self._precision is None or not len(chunk.samples):
            return chunk
        samples, valid = np.asarray(chunk.samples, float), chunk.valid
        precision = self._precision[0]
        distance = np.sqrt(np.maximum(_dots(samples.dot(precision), samples), 0))
        usual = self._usual(distance, valid)
        weights = distance * (distance > _OUTLIER * usual)
        if np.count_nonzero(weights):
            weights *= _polarity(samples)
        pattern = self._pattern(samples * weights, valid)
        spatial_filter = pattern.dot(precision)
        half = np.square(_EXCESS / samples.shape[1] * usual * usual)
        amount = safe_divide(_dots(spatial_filter, samples), _dots(spatial_filter, pattern) + half)
        return Chunk(samples - amount * pattern, valid)

    def describe(self) -> dict[str, Any]:
        return {
            "stage": "blinks",
            "rule": "With P the rebuilding's precision, a sample x has the distance d = "
            "sqrt(x P x), whose running mean is u. The pattern a is the running mean of x d, "
            "signed as x's first largest entry less their mean, where d > outlier u, and of 0 "
            "elsewhere. Subtract a (a P x) / (a P a + (excess u^2 / channels)^2). "
            f"{RUNNING_MEAN_RULE}",
            "seconds": _MEMORY_SECONDS,
            "outlier": _OUTLIER,
            "excess": _EXCESS,
        }


def _polarity(samples: Array) -> Array:
    """Return the (time, 1) sign of the channel that lies furthest from the mean of all."""
    centred = samples - samples.sum(axis=1, keepdims=True) / samples.shape[1]
    # Two channels lie equally far from their mean, and rounding must not choose between them.
    sizes = np.abs(centred) * (1 - 1e-9 * np.arange(samples.shape[1]))
    return np.asarray(np.sign(centred[np.arange(len(sizes)), sizes.argmax(axis=1)])[:, None])


def _dots(left: Array, right: Array) -> Array:
    dots: Array = np.vecdot(left, right)[:, None]
    return dots
