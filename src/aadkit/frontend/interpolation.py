"""Mending the EEG from how its electrodes covaried in training."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np

from aadkit.core.attention import Array
from aadkit.frontend.filters import RUNNING_MEAN_RULE, RunningMean, safe_divide
from aadkit.frontend.stage import FittedStage
from aadkit.store.arrays import Arrays

_SHRINKAGE = 0.01
_MEMORY_SECONDS = 30.0
_OUTLIER = 2.0  # times the usual distance from zero
_EXCESS = 10.0  # times its power in training, at which a pattern is half taken out


class InterpolateBads(FittedStage):
    """Fills in each NaN with what the other electrodes predict for it in the same band. Without a
    fit, that is their mean."""

    lookahead = 0.0
    stored_as = "rebuild"

    def __init__(self, rate: float, channels: int) -> None:
        super().__init__(rate)
        self._channels, self.learned = channels, {}

    def learn(self, inputs: Iterable[Array]) -> Arrays:
        """The inverse of each band's covariance. Every sample counts alike, however large."""
        total = np.zeros((1, self._channels, self._channels))
        for samples in inputs:
            bands = self._bands(InterpolateBads(self.rate, self._channels)(samples))
            bands = bands - bands.mean(axis=2, keepdims=True)
            bands = safe_divide(bands, np.linalg.norm(bands, axis=2, keepdims=True))
            total = total + bands.transpose(1, 2, 0) @ bands.transpose(1, 0, 2)
        scale = np.trace(total, axis1=1, axis2=2)[:, None, None] / self._channels
        # A large variance in common makes the prediction the same under any reference.
        shrunk = safe_divide(total, scale) + _SHRINKAGE * np.eye(self._channels) + 1e4
        return {"precision": np.linalg.inv(shrunk)}

    def _bands(self, samples: Array) -> Array:
        return samples.reshape(len(samples), samples.shape[1] // self._channels, self._channels)

    def __call__(self, chunk: Array) -> Array:
        missing = np.isnan(chunk[:, : self._channels])
        if not missing.any():
            return chunk
        bands = self._bands(np.nan_to_num(chunk).astype(float))
        precision = self.learned.get("precision", np.eye(self._channels)[None] - 1 / self._channels)
        changes = np.flatnonzero(np.diff(missing, axis=0).any(axis=1)) + 1
        for first, stop in pairwise([0, *changes, len(chunk)]):
            if 0 < len(lost := np.flatnonzero(missing[first])) < self._channels:
                weights = np.linalg.solve(precision[:, lost[:, None], lost], -precision[:, lost])
                bands[first:stop, :, lost] = np.einsum("tbc,blc->tbl", bands[first:stop], weights)
        return bands.reshape(chunk.shape)

    def describe(self) -> dict[str, Any]:
        return {
            "stage": "rebuild",
            "rule": "In each band, with P its precision, set the channels f that fail or are bad "
            "to -inverse(P[f, f]) P[f, g] times the good ones g, or to 0 if there are none. "
            "Without a precision, set them to the mean of the good ones.",
            **self.learned,
        }


class RemoveBlinks(FittedStage):
    """Takes out a pattern that keeps coming back far stronger than in training, as blinks do. It
    shares ``InterpolateBads``'s fit, and what the training held, a response included, stays."""

    lookahead = 0.0
    stored_as = InterpolateBads.stored_as

    def __init__(self, rate: float) -> None:
        super().__init__(rate)
        self._usual, self._pattern = (RunningMean(_MEMORY_SECONDS, rate) for _ in range(2))
        self.learned = {}

    def process(self, chunk: Array, valid: Array) -> tuple[Array, Array]:
        if not (self.learned and len(chunk)):
            return chunk, valid
        (precision,), samples = self.learned["precision"], chunk.astype(float)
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
        return samples - amount * pattern, valid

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
