"""Direction of arrival by GCC-PHAT, for each frame.

Speech is sparse, so one talker dominates most frames. The frame's interaural time difference (ITD)
then names that talker, whatever the filters are doing. This solves the permutation problem, and
keeps the outputs in their order. A mixing desk pans by level alone, so where frames have no ITD
they are placed by their level difference, on the same grid.
"""

from collections import deque

import numpy as np

from aadkit.core.attention import Array

_ITD_STEP = 2e-5
ITD_GRID = np.arange(-40, 41) * _ITD_STEP  # seconds by which the right ear may hear it first
_BAND = (200.0, 5000.0)  # Hz
_MIN_COHERENCE = 0.1  # of full agreement among the frequencies; noise gives half as much
_USUAL_COHERENCE = 0.35  # of a talker in a room
_FLOOR_FRAMES, _ABOVE_FLOOR = 40, 2.0
_STEPS = np.arange(len(ITD_GRID))
SMOOTHING = np.exp(-0.5 * np.square((_STEPS[:, None] - _STEPS) / 1.5))
_IN_PHASE = 0.2  # radians, about
_MIN_PANNED = 0.15  # of a frame's magnitude, that must be panned to one place
_HARD = 0.8  # of the way to one side
_ITD_FRAMES, _FEW = 240, 0.05  # a room shows in more than this share of so many frames


class GccPhat:
    """Generalised cross-correlation with phase transform, between the two ears.

    Parameters
    ----------
    frequencies : (bin,)
        The frequency of each bin of a frame in Hz.
    bands
        The number of bands, among which the bins are divided evenly.
    """

    def __init__(self, frequencies: Array, bands: int) -> None:
        used = (frequencies > _BAND[0]) & (frequencies < _BAND[1])
        steering = np.exp(2j * np.pi * ITD_GRID[:, None] * frequencies) * used / used.sum()
        parts = steering.astype(np.complex64).view(np.float32).reshape(len(ITD_GRID), bands, -1)
        self._steering, self._bands = parts.swapaxes(0, 1).copy(), bands
        self._used, self._had_itd = used, deque[bool](maxlen=_ITD_FRAMES)
        self._powers: deque[Array] = deque(maxlen=_FLOOR_FRAMES)

    def __call__(self, spectrum: Array) -> Array | None:
        """Return the (band, ITD) correlation of a (microphone, bin) frame on ``ITD_GRID``.

        It is None for silence, for diffuse sound, and for steady noise even from one place.
        """
        powers = np.square(np.abs(spectrum[:2])).reshape(2, self._bands, -1).sum(axis=(0, 2))
        self._powers.append(powers + 1e-6 * powers.mean() + 1e-20)
        above = self._powers[-1] > _ABOVE_FLOOR * np.min(self._powers, axis=0)
        heard = np.repeat(above, spectrum.shape[1] // self._bands)
        cross = spectrum[1] * spectrum[0].conj() * heard
        phases = (cross / (np.abs(cross) + 1e-30)).astype(np.complex64)
        correlation: Array = (self._steering @ phases.view(np.float32).reshape(self._bands, -1, 1))[
            ..., 0
        ]
        total, middle = correlation.sum(axis=0), len(ITD_GRID) // 2
        is_coherent = total.max() > _MIN_COHERENCE
        has_itd, found = abs(total.argmax() - middle) > 1, correlation if is_coherent else None
        if heard.any() and sum(self._had_itd) <= _FEW * len(self._had_itd):
            by_level = self._by_level(spectrum, np.flatnonzero(self._used & heard))
            place, share = by_level.sum(axis=0).argmax(), by_level.sum(axis=0).max()
            # Of a talker who is panned hard, the other channel has nothing to cohere with.
            is_hard = abs(place - middle) > _HARD * middle
            if share > _MIN_PANNED and (is_hard or (is_coherent and not has_itd)):
                # It counts as no clearer than a frame from a room, which may yet follow.
                has_itd, found = False, by_level * min(1, _USUAL_COHERENCE / share)
        if found is not None:
            self._had_itd.append(has_itd)
        return found

    def _by_level(self, spectrum: Array, bins: Array) -> Array:
        """Return the (band, ITD) share of these bins' magnitude that is panned to each place.

        The grid's ends stand for hard left and hard right. A bin counts as far as its two channels
        are in phase, or as one of them is empty.
        """
        left, right = spectrum[:2, bins]
        own = np.square(np.abs([left, right]))
        power, steps = own.sum(axis=0) + 1e-30, len(ITD_GRID)
        cross = 2 * right * left.conj() / power
        angle = np.arctan2((own[1] - own[0]) / power, np.maximum(cross.real, 0))
        error = np.square(cross.imag) + np.square(np.minimum(cross.real, 0))
        weights = np.exp(-0.5 * error / _IN_PHASE**2) * np.sqrt(power) / np.sqrt(power).sum()
        cells = bins // (spectrum.shape[1] // self._bands) * steps
        cells += np.rint((angle / np.pi + 0.5) * (steps - 1)).astype(int)
        counts = np.bincount(cells, weights, self._bands * steps).reshape(self._bands, steps)
        return np.asarray(counts @ SMOOTHING)
