"""Direction of arrival by GCC-PHAT, for each frame and from that for each talker.

Speech is sparse, so one talker dominates most frames. The frame's interaural time difference (ITD)
then names that talker, whatever the filters are doing. This solves the permutation problem, and
keeps the outputs in their order.
"""

from collections import deque

import numpy as np
from scipy import signal

from aadkit.core.attention import Array

_ITD_STEP = 2e-5
ITD_GRID = np.arange(-40, 41) * _ITD_STEP  # seconds by which the right ear may hear it first
_BAND = (200.0, 5000.0)  # Hz
_MIN_COHERENCE = 0.1  # of full agreement among the frequencies; noise gives half as much
_FLOOR_FRAMES, _ABOVE_FLOOR = 40, 2.0
_MIN_MOVE, _MIN_SPACING = 3, 4  # steps of LEADS, each about 2.3° straight ahead
_MIN_FRAMES_PER_SOURCE = 2  # frames that make a talker
_MIN_MOVED_FRAMES = 4  # frames that make a turn of the head
_SMOOTHING = np.exp(
    -0.5 * np.square((np.arange(len(ITD_GRID))[:, None] - np.arange(len(ITD_GRID))) / 1.5)
)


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
        return correlation if correlation.sum(axis=0).max() > _MIN_COHERENCE else None


def source_itds(votes: Array, talkers: int) -> Array:
    """Find the peaks in the histogram of (frame,) ``votes``, as indices into ``ITD_GRID``.

    They run from left to right. There are fewer than ``talkers`` until each has been heard.
    """
    support = np.pad(_SMOOTHING[votes].sum(axis=0), 1)
    peaks, _ = signal.find_peaks(
        support, height=0.8 * _MIN_FRAMES_PER_SOURCE, distance=_MIN_SPACING
    )
    return np.sort(peaks[np.argsort(-support[peaks], kind="stable")[:talkers]] - 1)


def nearest_source(votes: Array, found: Array) -> Array:
    """Return, for each of the (frame,) ``votes``, which of the ``found`` ITDs is nearest."""
    if not len(found):
        return np.zeros(len(votes), int)
    return np.asarray(np.abs(votes[:, None] - found).argmin(axis=1))


def moved_at(correlations: Array, times: Array, found: Array) -> int | None:
    """Detect that the head has turned or a talker has moved, and return the frame's number.

    That is so once several frames agree on a new ITD while one of the known ITDs has gone silent.

    Parameters
    ----------
    correlations : (frame, ITD)
        What ``GccPhat`` gave, summed over the bands.
    times : (frame,)
        Each frame's number in the recording.
    found : (talker,)
        The known ITDs, as indices into ``ITD_GRID``.
    """
    votes, strengths = correlations.argmax(axis=1), correlations.max(axis=1)
    distances = np.abs(votes[:, None] - found)
    last_heard = np.where(distances <= 1, times[:, None], 0).max(axis=0).min()
    outliers = (times > last_heard) & (distances.min(axis=1) >= _MIN_MOVE)
    outliers &= strengths > 0.7 * np.median(strengths)
    neighbours = np.count_nonzero(np.abs(votes[outliers, None] - votes[outliers]) <= 1, axis=1)
    if np.count_nonzero(neighbours > 1) < _MIN_MOVED_FRAMES:
        return None
    return int(times[outliers][neighbours > 1].min())
