"""The peak limiter that all sound passes on its way to a file or an ear."""

import numpy as np

from aadkit.core.attention import Array

CEILING = 0.98  # of full scale
_RELEASE, _QUICK_RELEASE = 40.0, 400.0  # dB a second
_SLOW_RELEASE_RANGE = 4.0  # the factor of turning down, beyond which the release is quick
_ROUNDING = 1 + 1e-6  # float32 rounds up
_MAX_AMPLITUDE = 1e3  # no microphone gives more, and sums of such samples keep their precision
_SILENT = 1e-30


def sanitise(sound: Array) -> Array:
    """Return sound as float64, with silence for NaN and infinity, and absurd values clipped."""
    sound = np.asarray(sound, float)
    if np.abs(sound).max(initial=0) <= _MAX_AMPLITUDE:
        return sound
    return np.asarray(
        np.clip(np.nan_to_num(sound, posinf=0, neginf=0), -_MAX_AMPLITUDE, _MAX_AMPLITUDE)
    )


class PeakFollower:
    """An envelope follower that rises at once, and falls by ``release`` dB a second."""

    def __init__(self, rate: float, release: float = _RELEASE) -> None:
        self._fall, self._last = np.log(10) * release / 20 / rate, np.log(_SILENT)

    def __call__(self, levels: Array) -> Array:
        """Take the next (time,) levels, at least one, and return their envelope."""
        fallen = self._fall * np.arange(1, len(levels) + 1)
        peaks = np.maximum.accumulate(np.log(levels + _SILENT) + fallen)
        peaks = np.maximum(peaks, self._last) - fallen
        self._last = peaks[-1]
        return np.asarray(np.exp(peaks))


def peak_level(sound: Array) -> Array:
    """Return the (time,) largest magnitude among the channels of (time, ...) sound."""
    return np.asarray(np.maximum.reduce(np.abs(sound.reshape(len(sound), -1).T.copy())))


class Limiter:
    """A peak limiter without look-ahead: no sample leaves above the ceiling, and none is NaN.

    It leaves quieter sound as it is, and turns all channels down alike, so that the talkers keep
    their places. Only the last 12 dB are released slowly, so that no click, however loud, mutes
    what follows.

    Parameters
    ----------
    rate
        The sampling rate in Hz.
    soft_start
        The seconds over which the sound fades in.

    Attributes
    ----------
    seen, limited
        The number of samples so far, and how many of them were turned down.
    """

    def __init__(self, rate: float, soft_start: float = 0.0) -> None:
        self._slow, self._quick = PeakFollower(rate), PeakFollower(rate, _QUICK_RELEASE)
        self._fade = round(soft_start * rate)
        self.seen = self.limited = 0  # samples

    def __call__(self, sound: Array, ceiling: Array | float = CEILING) -> Array:
        """Limit the next (time, ...) sound to a positive ``ceiling`` that broadcasts to it."""
        if not len(sound := sanitise(sound)):
            return sound
        over = peak_level(sound / ceiling) * _ROUNDING
        excess = np.maximum(self._slow(np.minimum(over, _SLOW_RELEASE_RANGE)), self._quick(over))
        gain = 1 / np.maximum(excess, 1)
        self.limited += int(np.count_nonzero(excess > 1.01))
        if self.seen < self._fade:
            gain *= np.minimum(1, (self.seen + np.arange(len(sound))) / self._fade) ** 2
        self.seen += len(sound)
        return np.asarray((sound.T * gain).T)


class TalkerLimiter:
    """Keeps separated talkers below a ceiling by moving them toward an equal share of their sum.

    That costs separation for a moment, and leaves the sum as it is. The sum is turned down only
    where even an equal share of it is too loud, which ``shares`` counts.
    """

    def __init__(self, rate: float) -> None:
        self.shares, self._rest = Limiter(rate), Limiter(rate)

    def __call__(self, talkers: Array, ceiling: Array | float = CEILING) -> Array:
        """Limit the next (time, talker, ear) sound to a (time, 1, 1) or fixed ceiling."""
        talkers, ceiling = sanitise(talkers), ceiling / _ROUNDING
        mean = talkers.sum(axis=1, keepdims=True) / talkers.shape[1]
        share, rest = self.shares(mean, ceiling), talkers - mean
        return np.asarray(share + self._rest(rest, ceiling - np.sign(rest) * share))
