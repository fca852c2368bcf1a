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
        (precision,), samples, valid = self._precision, chunk.samples.astype(float), chunk.valid
        distance = np.sqrt(np.maximum(_dots(samples @ precision, samples), 0))
        usual = self._usual(distance, valid)
        centred = samples - samples.sum(axis=1, keepdims=True) / samples.shape[1]
        # Two channels lie equally far from their mean, and rounding must not choose between them.
        sizes = np.abs(centred) * (1 - 1e-9 * np.arange(samples.shape[1]))
        sign = np.sign(centred[np.arange(len(sizes)), sizes.argmax(axis=1)])[:, None]
        pattern = self._pattern(samples * (sign * distance * (distance > _OUTLIER * usual)), valid)
        weights = pattern @ precision
        half = (_EXCESS * usual**2 / samples.shape[1]) ** 2
        amount = safe_divide(_dots(weights, samples), _dots(weights, pattern) + half)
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


def _dots(left: Array, right: Array) -> Array:
    return np.asarray(np.vecdot(left, right)[:, None])
