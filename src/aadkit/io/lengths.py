"""Checks of the lengths of EEG and sound, which tell a wrong sampling rate from a longer tail.

A wrong rate would otherwise decode at chance without any warning.
"""

from collections.abc import Sequence

import numpy as np

from aadkit.core.attention import Array
from aadkit.core.errors import InputError

SLACK = 1.0  # seconds by which EEG may fall short of its streams; EDF pads to whole seconds
_COMMON_RATES = np.array(
    [*(base * 2**n for base in (16, 25, 125) for n in range(8)), 11025, 22050, 24000, 44100, 48000]
)
_TAIL_SECONDS, _TAIL_SHARE = 10.0, 0.25
_LEAST_STRETCH = 0.45  # what comes earlier in the streams than about halfway is no end
_LAG_SHARE = 0.03  # of the difference that a wrong rate makes, by which an end trigger may lag
_MIN_DIFFERENCE = 0.25  # seconds; a smaller difference may be padding


def slack_for(seconds: float) -> float:
    """Return the ``SLACK`` for a trial of so many seconds, which is less for a short one."""
    return min(SLACK, 0.1 * seconds)


def fits_another_rate(eeg: Sequence[float], sound: Sequence[float], *rates: float) -> bool:
    """Tell whether differing lengths would agree if one rate were another common one.

    They must agree to two samples in every trial. The arguments are as for ``check_lengths``.
    """
    eeg_seconds, sound_seconds = np.asarray(eeg), np.asarray(sound)
    factors = 1 / rate_errors(rates[1], rates[0])
    errors = np.abs(np.outer(factors, eeg_seconds) - sound_seconds).max(axis=1)
    return bool(
        np.abs(eeg_seconds - sound_seconds).max() > _MIN_DIFFERENCE
        and errors.min() <= 2 / min(rates)
    )


def rate_errors(stream_rate: float | None, eeg_rate: float | None) -> Array:
    """Return the factors by which a trial would outlast its streams, were a rate wrong.

    The rates are those that the user gave, in Hz. A sound file states its own, but may have been
    played at the other of the two usual ones.
    """
    streams = stream_rate / _COMMON_RATES if stream_rate else [48000 / 44100, 44100 / 48000]
    return np.concatenate([streams, _COMMON_RATES / eeg_rate if eeg_rate else []])


def stretch_of(
    ends: Array, seconds: Array, factors: Array, precision: float, may_lag: bool
) -> float:
    """Return the factor by which every trial outlasts its streams, or 0 if none fits.

    Parameters
    ----------
    ends, seconds : (trial,)
        The seconds from each trial's start to a trigger, and the length of its streams.
    factors
        Those that are likely, besides 1. If the trials differ in length, any other shows too.
    precision, may_lag
        The seconds by which an end may be off, and whether it may also be sent a little late.
    """
    if np.abs(ends - seconds).max() <= _MIN_DIFFERENCE:
        return 1.0
    measured = np.median(ends / seconds)  # near 1, a steady lag would pass for such a factor
    if len(ends) > 2 and np.ptp(seconds) > 0.1 * seconds.max() and abs(measured - 1) > 0.02:
        factors = np.r_[factors, measured]
    for factor in factors[factors > _LEAST_STRETCH].tolist():
        errors, gross = ends - factor * seconds, abs(np.log2(factor)) > 0.5
        # The nearer a factor is to 1, the more unrelated triggers would fit it if they might lag.
        lag = min(SLACK, _LAG_SHARE * abs(factor - 1) * seconds.min()) * (may_lag and len(ends) > 1)
        fits = -precision <= errors.min() and errors.max() <= max(precision, lag)
        if fits and (gross or len(ends) > 1):
            return float(factor)
    return 0.0


def usual_tail(seconds: Array | float) -> Array:
    """Return the seconds for which EEG or sound may run on after a trial of so many ``seconds``.

    That is the longer of 10 s and a quarter of the trial, but at most 90 % of the trial, and
    never under 2 s.
    """
    longest = np.maximum(_TAIL_SECONDS, _TAIL_SHARE * seconds)
    return np.asarray(np.clip(0.9 * seconds, 2.0, longest))


def check_lengths(
    eeg: Sequence[float],
    sound: Sequence[float],
    *rates: float,
    tail: float | None = None,
    remedy: str = "",
) -> None:
    """Refuse trials whose lengths show that the rate of their EEG or of their sound is wrong.

    Parameters
    ----------
    eeg, sound
        The seconds of each in every trial.
    *rates
        The rates of the EEG and of the sound, in Hz.
    tail
        The seconds for which either may run on after the other. The default is ``usual_tail``.
    remedy
        A sentence to end the error with.
    """
    shorter, extra = np.minimum(eeg, sound), np.abs(np.subtract(eeg, sound))
    if tail is None:
        wrong = np.median(extra - usual_tail(shorter)) > 0 or fits_another_rate(eeg, sound, *rates)
    else:
        wrong = np.median(extra) > tail
    if wrong:
        n = int(extra.argmax())
        raise InputError(
            f"The lengths disagree: a trial has {eeg[n]:g} s of EEG at {rates[0]:g} Hz, and "
            f"{sound[n]:g} s of streams at {rates[1]:g} Hz. Either rate could be wrong, so check "
            f"both. {remedy}".strip()
        )
