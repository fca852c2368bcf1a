"""The STFT frames that the separator learns from."""

import numpy as np

from aadkit.audio.separation import doa, matrices, places
from aadkit.core.attention import Array

_LOUDEST = 4.0  # times the median power


class FrameMemory:
    """Holds up to ``size`` frames, as the outer products of their microphones in each bin.

    A new frame replaces the oldest of the place that has most. So a talker who falls silent keeps
    their share for any length of time. A frame counts as no louder than a few times the usual, so
    that a slammed door does not outweigh the rest.
    """

    def __init__(self, size: int, microphones: int, bands: int, bins: int) -> None:
        self._shape = (microphones, microphones, bands, bins // bands)
        self._products = np.zeros((bands, size, microphones**2 * bins // bands), np.float32)
        self._correlations = np.zeros((size, len(doa.ITD_GRID)))
        self._in_bands = np.zeros((size, bands, len(doa.ITD_GRID)), np.float32)
        self._times, self._levels = np.zeros(size, int), np.zeros(size)
        self.count = 0

    @property
    def correlations(self) -> Array:
        """The (frame, ITD) GCC-PHAT of each frame, summed over the bands."""
        return self._correlations[: self.count]

    def correlations_at(self, itds: Array) -> Array:
        """Return the (band, talker, frame) GCC-PHAT at these (talker, frame) indices of ITDs."""
        return np.asarray(self._in_bands[np.arange(self.count), :, itds]).transpose(2, 0, 1)

    @property
    def votes(self) -> Array:
        """The (frame,) index of the ITD at which each frame's GCC-PHAT peaks."""
        return np.asarray(self.correlations.argmax(axis=1))

    @property
    def times(self) -> Array:
        """The (frame,) number of each frame in the recording."""
        return self._times[: self.count]

    def add(self, time: int, spectrum: Array, correlation: Array, itds: Array) -> None:
        """Keep a (microphone, bin) frame with its (band, ITD) GCC-PHAT, given the known ITDs."""
        if self.count < len(self._times):
            slot, self.count = self.count, self.count + 1
        else:
            talkers = places.nearest_place(self.votes, itds)
            slot = int(
                np.where(talkers == np.bincount(talkers).argmax(), self.times, time).argmin()
            )
        self._products[:, slot] = self._by_band(spectrum[:, None] * spectrum.conj())
        self._in_bands[slot], self._correlations[slot] = correlation, correlation.sum(axis=0)
        self._times[slot], self._levels[slot] = time, np.square(np.abs(spectrum)).sum()

    def forget_before(self, time: int) -> None:
        """Drop the frames whose number is below ``time``."""
        kept = np.flatnonzero(self.times >= time)
        self.count = len(kept)
        self._products[:, : self.count] = self._products[:, kept]
        for array in (self._correlations, self._in_bands, self._times, self._levels):
            array[: self.count] = array[kept]

    def covariances(self, weights: Array) -> Array:
        """Return (n, microphone, microphone, bin) covariances for (band, n, frame) weights."""
        sums = (weights * self._scales).astype(np.float32) @ self._products[:, : self.count]
        size, _, bands, width = self._shape
        sums = sums.reshape(bands, -1, size, size, width).transpose(1, 2, 3, 0, 4)
        return matrices.unpack_hermitian(sums.reshape(*sums.shape[:3], -1))

    def powers(self, forms: Array) -> Array:
        """Return each frame's quadratic forms x* A x, summed in bands, as (band, n, frame).

        ``forms`` holds the Hermitian matrices A as (n, microphone, microphone, bin).
        """
        columns = np.stack([self._by_band(form) for form in forms], axis=2)
        sums = (self._products[:, : self.count] @ columns).swapaxes(1, 2)
        return np.asarray(np.maximum(sums * self._scales, 1e-12))

    @property
    def _scales(self) -> Array:
        levels = self._levels[: self.count]
        return np.asarray(np.minimum(1, _LOUDEST * np.median(levels) / levels))

    def _by_band(self, hermitian: Array) -> Array:
        parts = matrices.pack_hermitian(hermitian).reshape(self._shape).transpose(2, 0, 1, 3)
        return parts.reshape(len(parts), -1)
