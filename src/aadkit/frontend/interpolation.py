"""Bad-channel interpolation, by regression on the other channels as they covaried in training."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np

from aadkit.core.attention import Array
from aadkit.frontend.filters import safe_divide
from aadkit.frontend.stage import Chunk, Stage

_SHRINKAGE = 0.01


def spatial_sums(chunks: Iterable[Chunk], groups: Array) -> Array:
    """Sum the products of the EEG's channels in each band. Trials' sums add up.

    Every sample is scaled to unit length first, so that artifacts count no more than the rest.

    Parameters
    ----------
    chunks
        The band-passed training EEG, with its mask of bad channels.
    groups : (channel,)
        A number for each channel of a band, which is the same for those that share a reference.

    Returns
    -------
    (band, channel, channel)
        The sums.
    """
    channels, shared = len(groups), groups[:, None] == groups
    total = np.zeros((1, channels, channels))
    for chunk in chunks:
        bands = _by_band(_interpolate(chunk, None), channels)
        bands = bands - bands @ (shared / shared.sum(axis=0))
        bands = safe_divide(bands, np.linalg.norm(bands, axis=2, keepdims=True))
        total = total + bands.transpose(1, 2, 0) @ bands.transpose(1, 0, 2)
    return total


def fit_precision(sums: Iterable[Array], groups: Array) -> Array:
    """Estimate the (band, channel, channel) inverse covariance from trials' ``spatial_sums``."""
    channels, shared = len(groups), groups[:, None] == groups
    total = sum(sums, np.zeros((1, channels, channels)))
    scale = np.trace(total, axis1=1, axis2=2)[:, None, None] / channels
    # A large variance in common makes the prediction the same under any reference.
    return np.linalg.inv(safe_divide(total, scale) + _SHRINKAGE * np.eye(channels) + 1e4 * shared)


def _by_band(samples: Array, channels: int) -> Array:
    return samples.reshape(len(samples), samples.shape[1] // channels, channels)


def _interpolate(chunk: Chunk, precision: Array | None) -> Array:
    """Replace each bad sample by its conditional mean, given the good channels."""
    if (bad := chunk.bad) is None or not np.count_nonzero(bad):
        return chunk.samples
    channels = bad.shape[1]
    bands = np.where(bad[:, None], 0, _by_band(chunk.samples, channels)).astype(float)
    precision = np.eye(channels)[None] - 1 / channels if precision is None else precision
    changes = np.flatnonzero(np.diff(bad, axis=0).any(axis=1)) + 1
    for first, stop in pairwise([0, *changes, len(bad)]):
        if 0 < len(lost := np.flatnonzero(bad[first])) < channels:
            weights = np.linalg.solve(precision[:, lost[:, None], lost], -precision[:, lost])
            bands[first:stop, :, lost] = np.einsum("tbc,blc->tbl", bands[first:stop], weights)
    return bands.reshape(chunk.samples.shape)


class InterpolateBads(Stage):
    """Replaces each bad channel by what the other channels predict for it in the same band.

    Parameters
    ----------
    rate
        The working rate in Hz.
    precision : (band, channel, channel) or None
        What ``fit_precision`` gave. Without it, the prediction is the good channels' mean.
    """

    lookahead = 0.0

    def __init__(self, rate: float, precision: Array | None) -> None:
        super().__init__(rate)
        self._precision = precision

    def process(self, chunk: Chunk) -> Chunk:
        return Chunk(_interpolate(chunk, self._precision), chunk.valid)

    def describe(self) -> dict[str, Any]:
        return {
            "stage": "rebuild",
            "rule": "In each band, with P its precision, set the channels f that fail or are bad "
            "to -inverse(P[f, f]) P[f, g] times the good ones g, or to 0 if there are none. "
            "Without a precision, set them to the mean of the good ones.",
            **({} if self._precision is None else {"precision": self._precision}),
        }
