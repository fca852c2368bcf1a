"""How large each electrode's signal is when it works, and which are too large to be working.

A size has two measures, at the front end's usual rate: the mean step from one sample to the next,
and the mean swing about the slow level. Arrays of sizes are (measure, channel), with NaN for an
electrode of which nothing is known.
"""

from collections import deque
from collections.abc import Callable, Sequence

import numpy as np

from aadkit.core.attention import Array
from aadkit.core.channels import microvolts_in

TYPICAL_QUANTILE = 2 / 3  # the quantile that stands for a working electrode
_SPAN = 0.5  # seconds for which a size is averaged
_CALM = 0.25  # the quantile of the spans that gives the size, since faults only add to it
_RIGHTLY = 11.0  # times the usual; a scalp electrode has up to about 7 times the size of an ear's
_FAINTEST = 1 / 32  # of the usual
_LEAST_EEG, _MOST_EEG = 0.5, np.array([30.0, 60.0])[:, None]  # µV
_FAR = 2.5  # times the most, which no place on the head explains
_OTHER_UNIT = 100.0  # times the most, beyond which the numbers are taken not to be µV at all

Familiar = Callable[[Array], Array]


class AmplitudeMeter:
    """Averages steps and swings over short spans, and remembers those of the last ``seconds``."""

    def __init__(self, rate: float, channels: int, seconds: float | None = None) -> None:
        self._length, self._rest = round(_SPAN * rate), np.zeros((0, 2, channels))
        self._spans: deque[Array] = deque(maxlen=round(seconds / _SPAN) if seconds else None)

    def add(self, measures: Array) -> None:
        """Take the (time, measure, channel) values of the next valid samples."""
        waiting = np.concatenate([self._rest, measures])
        count = len(waiting) // self._length
        whole, self._rest = np.split(waiting, [count * self._length])
        spans = whole.reshape(count, self._length, *waiting.shape[1:])
        moving = 2 * np.count_nonzero(spans[:, :, :1], axis=1) > self._length
        self._spans.extend(np.where(moving, spans.mean(axis=1), np.nan))

    def sizes(self, seconds: float | None = None) -> Array:
        """Those of all that it remembers, or of the last ``seconds``. Flat spans do not count."""
        spans = list(self._spans)[-round(seconds / _SPAN) if seconds else 0 :]
        if not spans:
            return np.full(self._rest.shape[1:], np.nan)
        return _quantile(np.stack(spans, axis=-1), _CALM)[..., 0]


def _quantile(values: Array, share: float) -> Array:
    """Along the last axis, which is kept. It is rounded down to a value, and leaves out NaN."""
    known = np.count_nonzero(~np.isnan(values), axis=-1, keepdims=True)
    index = (share * np.maximum(known - 1, 0) + 1e-9).astype(int)
    return np.take_along_axis(np.sort(values, axis=-1), index, axis=-1)


def typical_amplitude(sizes: Array, alive: Array, apart: float, familiar: Familiar) -> Array:
    """(..., 1) the size of a working electrode, given (..., channel) ``sizes``.

    It is the size that two thirds do not exceed, unless those that are ``alive`` include some that
    are ``apart`` times smaller. Then either those are faint or the others are noisy. The side
    whose size is ``familiar`` is believed. Where that does not tell, the majority is.
    """
    loud = np.sort(sizes, axis=-1)[
        ..., int(np.ceil(TYPICAL_QUANTILE * (sizes.shape[-1] - 1) - 1e-9)), None
    ]
    smaller = alive & (apart * sizes < loud)
    if not smaller.any():
        return loud
    quiet = _quantile(np.where(smaller, sizes, np.nan), TYPICAL_QUANTILE)
    count, total = (np.sum(which, axis=-1, keepdims=True) for which in (smaller, alive))
    expected = familiar(quiet)
    most = np.where(expected, 2 * count > total, 2 * count >= total)
    believed = np.where(expected == familiar(loud), most, expected)
    return np.where(believed & (count > 0), quiet, loud)


def _is_eeg(microvolts: Array) -> Array:
    return np.asarray((microvolts >= _LEAST_EEG) & (microvolts <= _MOST_EEG))


def _usual(sizes: Array, unit: str, noisy: float) -> Array:
    """(measure, 1) for a recording whose electrodes are not known from any training."""
    known = sizes[:, ~np.isnan(sizes).any(axis=0)]
    if not known.size:
        return np.full((len(sizes), 1), np.nan)
    return typical_amplitude(
        known, known > 0, noisy, lambda size: _is_eeg(size * microvolts_in(unit))
    )


def too_large(sizes: Array, unit: str, noisy: float) -> Array:
    """(channel,) which are larger than their place on the head could explain, or else both
    ``noisy`` times the usual and far beyond EEG in µV. If ``noisy`` is 0, none is."""
    if not noisy:
        return np.zeros(sizes.shape[1], bool)
    usual, scale = _usual(sizes, unit, noisy), microvolts_in(unit)
    beyond = _is_eeg(usual * scale) & (sizes * scale > _FAR * _MOST_EEG)
    return np.asarray((sizes > usual * np.where(beyond, noisy, max(noisy, _RIGHTLY))).any(axis=0))


def too_large_for_eeg(sizes: Array, unit: str, noisy: float) -> Array:
    """(channel,) which are too large for EEG in µV, if even the usual one is. A wrong gain looks
    the same, so this is for telling the user, and takes no electrode out of use."""
    usual, scale = _usual(sizes, unit, noisy), microvolts_in(unit)
    excess = np.max(usual * scale / _MOST_EEG)
    return np.asarray((sizes * scale > _MOST_EEG).any(axis=0) & (1 < excess < _OTHER_UNIT))


def baseline_amplitudes(recordings: Sequence[tuple[Array, str]], noisy: float) -> Array:
    """What each electrode is judged against, from the sizes and the unit of some recordings.

    One that is too large or faint throughout gets the usual size, and so does one that is within
    a factor of 2 of that. All are powers of 2, so that a study's folds mostly arrive at the same
    ones, and can share their work.
    """
    working = [np.where(too_large(own, unit, noisy), np.nan, own) for own, unit in recordings]
    sizes = _quantile(np.stack(working, axis=-1), 0.5)[..., 0]
    usual = np.nan_to_num(_quantile(sizes, TYPICAL_QUANTILE), nan=1.0)
    ratio = sizes / usual
    differs = (ratio > 2) | ((ratio < 0.5) & (ratio > _FAINTEST))
    octaves = np.rint(np.log2(usual)) + np.rint(np.log2(np.where(differs, ratio, 1)))
    return np.asarray(2**octaves)
