"""Measuring each electrode's amplitude, and telling which are too large to be working.

Two measures are taken, at the front end's usual rate. The line length is the mean magnitude of the
change from one sample to the next. The amplitude is the mean magnitude after a high-pass at 0.5 Hz.
Arrays of both are (measure, channel), with NaN for an electrode of which nothing is known. The
export and the manual call them the step and the swing.
"""

import math
from collections import deque
from collections.abc import Callable, Sequence

import numpy as np

from aadkit.audio.iir import IirFilter
from aadkit.core.attention import Array
from aadkit.core.channels import microvolts_in
from aadkit.frontend.filters import butterworth
from aadkit.frontend.stage import Chunk, Stage

TYPICAL_QUANTILE = 2 / 3  # the quantile over channels that stands for a working electrode
HIGH_PASS = 0.5  # Hz; slower drifts do no harm
_SPAN = 0.5  # seconds over which the measures are averaged
_SPAN_QUANTILE = 0.25  # of the spans, since faults only add to an amplitude
_MAX_RATIO = 11.0  # to the typical; a scalp electrode has up to about 7 times an ear's amplitude
_MIN_RATIO = 1 / 32  # to the typical
_LEAST_EEG, _MOST_EEG = 0.5, np.array([30.0, 60.0])[:, None]  # µV
_FAR = 2.5  # times the most, which no place on the head explains
_OTHER_UNIT = 100.0  # times the most, beyond which the numbers are taken not to be µV at all


class InstantAmplitudes:
    """Computes both measures for every single sample of EEG at ``rate`` Hz, before averaging."""

    def __init__(self, rate: float) -> None:
        self._high_pass = IirFilter(butterworth((HIGH_PASS, np.inf), 1, rate))
        self._last: Array | None = None

    def __call__(self, samples: Array) -> Array:
        """Take the next (time, channel) samples, at least one. Return (time, measure, channel)."""
        before = np.concatenate([samples[:1] if self._last is None else self._last, samples[:-1]])
        step, self._last = np.abs(samples - before), samples[-1:].copy()
        step[step <= 1e-11 * np.abs(samples)] = 0  # resampling a constant leaves its rounding
        swing = np.abs(self._high_pass(samples))
        return np.concatenate([step, swing], axis=1).reshape(len(samples), 2, -1)


class AmplitudeMeter(Stage):
    """Measures the amplitudes of the valid samples that pass it, and changes none of them.

    Parameters
    ----------
    rate
        The working rate in Hz.
    channels
        The number of channels.
    seconds
        For how long it remembers. By default it forgets nothing.
    """

    lookahead = 0.0

    def __init__(self, rate: float, channels: int, seconds: float | None = None) -> None:
        super().__init__(rate)
        self._measure = InstantAmplitudes(rate)
        self._length, self._rest = round(_SPAN * rate), np.zeros((0, 2, channels))
        self._spans: deque[Array] = deque(maxlen=round(seconds / _SPAN) if seconds else None)

    def process(self, chunk: Chunk) -> Chunk:
        if len(chunk.samples):
            waiting = np.concatenate([self._rest, self._measure(chunk.samples)[chunk.valid]])
            count = len(waiting) // self._length
            whole, self._rest = np.split(waiting, [count * self._length])
            spans = whole.reshape(count, self._length, *waiting.shape[1:])
            moving = 2 * np.count_nonzero(spans[:, :, :1], axis=1) > self._length
            self._spans.extend(np.where(moving, spans.mean(axis=1), np.nan))
        return chunk

    def amplitudes(self, seconds: float | None = None) -> Array:
        """Return the (measure, channel) amplitudes of the last ``seconds``, or of all it remembers.

        They are a low quantile over half-second spans, in which flat spans do not count.
        """
        spans = list(self._spans)[-round(seconds / _SPAN) if seconds else 0 :]
        if not spans:
            return np.full(self._rest.shape[1:], np.nan)
        return _quantile(np.stack(spans, axis=-1), _SPAN_QUANTILE)[..., 0]


def _quantile(values: Array, share: float) -> Array:
    """Take a quantile along the last axis, which is kept. It rounds down, and ignores NaN."""
    known = np.count_nonzero(~np.isnan(values), axis=-1, keepdims=True)
    index = (share * np.maximum(known - 1, 0) + 1e-9).astype(int)
    return np.take_along_axis(np.sort(values, axis=-1), index, axis=-1)


def typical_amplitude(
    amplitudes: Array, alive: Array, apart: float, is_plausible: Callable[[Array], Array]
) -> Array:
    """Estimate the amplitude of a working electrode, even where most of the electrodes fail.

    It is the amplitude that two thirds of the channels do not exceed, unless some are ``apart``
    times smaller. Then either those are faint or the others are noisy. The side whose amplitude is
    plausible is believed, and where that does not tell, the majority is.

    Parameters
    ----------
    amplitudes : (..., channel)
        Each channel's amplitude.
    alive : (..., channel)
        False for a channel that is flat.
    apart
        The ratio at which two amplitudes cannot both be right.
    is_plausible
        Tells for (..., 1) amplitudes whether a working electrode could have them.

    Returns
    -------
    (..., 1)
        The typical amplitude.
    """
    ordered = np.sort(amplitudes)
    loud = ordered[..., math.ceil(TYPICAL_QUANTILE * (ordered.shape[-1] - 1) - 1e-9), None]
    if not np.count_nonzero(apart * ordered[..., :1] < loud):
        return loud
    smaller = alive & (apart * amplitudes < loud)
    quiet = _quantile(np.where(smaller, amplitudes, np.nan), TYPICAL_QUANTILE)
    count, total = (np.sum(which, axis=-1, keepdims=True) for which in (smaller, alive))
    expected = is_plausible(quiet)
    most = np.where(expected, 2 * count > total, 2 * count >= total)
    believed = np.where(expected == is_plausible(loud), most, expected)
    return np.where(believed & (count > 0), quiet, loud)


def _is_eeg(microvolts: Array) -> Array:
    return np.asarray((microvolts >= _LEAST_EEG) & (microvolts <= _MOST_EEG))


def _typical_in_recording(amplitudes: Array, unit: str, noisy: float) -> Array:
    """Return the (measure, 1) typical amplitudes of electrodes that no training has shown."""
    known = amplitudes[:, ~np.isnan(amplitudes).any(axis=0)]
    if not known.size:
        return np.full((len(amplitudes), 1), np.nan)
    return typical_amplitude(
        known, known > 0, noisy, lambda amplitude: _is_eeg(amplitude * microvolts_in(unit))
    )


def too_large(amplitudes: Array, unit: str, noisy: float) -> Array:
    """Find the channels that are too large to be working, throughout a recording.

    Those are larger than their place on the head could explain, or else both ``noisy`` times the
    typical amplitude and far beyond EEG in µV.

    Parameters
    ----------
    amplitudes : (measure, channel)
        The recording's amplitudes.
    unit
        Their unit, such as "µV", or empty if it is unknown.
    noisy
        The ratio to the typical amplitude at which an electrode fails. If it is 0, none does.

    Returns
    -------
    (channel,)
        True for each channel that is too large.
    """
    if not noisy:
        return np.zeros(amplitudes.shape[1], bool)
    typical, scale = _typical_in_recording(amplitudes, unit, noisy), microvolts_in(unit)
    beyond = _is_eeg(typical * scale) & (amplitudes * scale > _FAR * _MOST_EEG)
    return np.asarray(
        (amplitudes > typical * np.where(beyond, noisy, max(noisy, _MAX_RATIO))).any(axis=0)
    )


def too_large_for_eeg(amplitudes: Array, unit: str, noisy: float) -> Array:
    """Find, as ``too_large`` does, the channels beyond EEG in µV where even the typical one is.

    A wrong gain looks the same, so this is for telling the user, and takes no electrode out of use.
    """
    typical, scale = _typical_in_recording(amplitudes, unit, noisy), microvolts_in(unit)
    excess = np.max(typical * scale / _MOST_EEG)
    return np.asarray((amplitudes * scale > _MOST_EEG).any(axis=0) & (1 < excess < _OTHER_UNIT))


def nominal_amplitudes(recordings: Sequence[tuple[Array, str]], noisy: float) -> Array:
    """Work out the nominal amplitudes against which each electrode is judged.

    An electrode that is too large or too faint throughout gets the typical amplitude, and so does
    one within a factor of 2 of that. All are rounded to powers of 2, so that a study's folds mostly
    arrive at the same values and can share their work.

    Parameters
    ----------
    recordings
        The (measure, channel) amplitudes of each recording, with their unit.
    noisy
        As for ``too_large``.

    Returns
    -------
    (measure, channel)
        The nominal amplitudes.
    """
    working = [np.where(too_large(own, unit, noisy), np.nan, own) for own, unit in recordings]
    amplitudes = _quantile(np.stack(working, axis=-1), 0.5)[..., 0]
    typical = np.nan_to_num(_quantile(amplitudes, TYPICAL_QUANTILE), nan=1.0)
    ratio = amplitudes / typical
    differs = (ratio > 2) | ((ratio < 0.5) & (ratio > _MIN_RATIO))
    octaves = np.rint(np.log2(typical)) + np.rint(np.log2(np.where(differs, ratio, 1)))
    return np.asarray(2**octaves)
