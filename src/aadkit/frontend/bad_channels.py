"""Causal detection of bad channels: electrodes that are flat, at a rail, or noisy."""

from typing import Any

import numpy as np

from aadkit.core.attention import Array
from aadkit.frontend.amplitudes import (
    HIGH_PASS,
    TYPICAL_QUANTILE,
    InstantAmplitudes,
    typical_amplitude,
)
from aadkit.frontend.filters import RUNNING_MEAN_RULE, RunningMean
from aadkit.frontend.stage import Chunk, Stage

_FLAT_SECONDS = 0.125  # without change, after which an electrode is flat or at a rail
_MEMORY_SECONDS = 1.0
_FAINT = 0.02  # of the typical line length
_JUMP = 3.0  # times the limits, for a single sample
_SAME_GAIN = 4.0  # the factor within which an amplitude is as it was in training
_UNITS = np.array([1e-6, 1, 1e6])  # volts for microvolts, and the reverse, are the same gain
_SETTLED = 3.0  # seconds from when the signal comes on, after which amplitudes can tell its gain
_USUAL_RULE = (
    "They are divided by the channel's sizes, whose rows are step and swing. For each of the two, "
    "loud is this quantile, rounded up, of the running means. The smaller channels are the moving "
    "ones (whose step is not 0) with a running mean under loud / noisy, and quiet is the quantile, "
    "rounded down, of theirs. A value is familiar if it is within a factor of same_gain of one of "
    "the units, once there have been settled seconds of valid samples in which some channel moves, "
    "on end. The usual is quiet if only that is familiar; if both are, and over half of the moving "
    "channels are smaller; or if neither is, and at least half are. Otherwise, or with no smaller "
    "channel, it is loud."
)


class BadChannelDetector(Stage):
    """Marks, sample by sample, the electrodes that are flat, at a rail or noisy.

    It changes no sample, and sets the chunk's mask ``bad``. A sample is not valid unless half of
    the electrodes work, not counting those that are known to be bad. ``describe`` has the rule.

    Parameters
    ----------
    rate
        The working rate in Hz.
    known_bad : (channel,)
        True for the channels that are bad from the start.
    noisy
        The ratio to the typical amplitude at which an electrode fails. If it is 0, only flat
        electrodes do.

    Attributes
    ----------
    nominal : (measure, channel) or None
        Each channel's own amplitudes, by which its measures are divided. It may be set at any time.
        With None, the channels are judged against each other alone.
    faulty : (channel,)
        True for the electrodes that are out of use now.
    seen, lost
        The number of samples so far, and how many of them were not valid.
    flat : (channel,)
        The number of samples in which each electrode was flat or missing.
    """

    lookahead = 0.0

    def __init__(self, rate: float, known_bad: Array, noisy: float) -> None:
        super().__init__(rate)
        self.known_bad, self._noisy = known_bad, noisy
        self.nominal: Array | None = None
        self._judged = ~known_bad if known_bad.any() else slice(None)  # a slice copies nothing
        self._flat_after = max(8, round(_FLAT_SECONDS * rate))
        self._measure, self._means = InstantAmplitudes(rate), RunningMean(_MEMORY_SECONDS, rate)
        self._was_still = np.zeros((self._flat_after - 1, np.count_nonzero(~known_bad)), bool)
        self._moving_for = 0  # valid samples since every channel last stood still
        self.faulty = known_bad.copy()
        self.seen = self.lost = 0
        self.flat, self._failed = np.zeros((2, len(known_bad)), int)
        self._usable = 0  # samples in which some electrode worked

    @property
    def working_share(self) -> Array:
        """The (channel,) share of the time so far for which each electrode worked."""
        return np.where(self.known_bad, 0, self._usable - self._failed) / max(1, self.seen)

    @property
    def interpolated_share(self) -> Array:
        """The (channel,) share of the time so far for which each was bad while others worked."""
        return np.where(self.known_bad, self._usable, self._failed) / max(1, self.seen)

    def process(self, chunk: Chunk) -> Chunk:
        samples, valid, _ = chunk
        bad = self.known_bad[None].repeat(len(samples), axis=0)
        if not len(samples):
            return Chunk(samples, valid, bad)
        flat, failed, bad[:, self._judged] = self._judge(samples[:, self._judged], valid)
        return Chunk(samples, self._count(flat, failed, valid), bad)

    def _judge(self, samples: Array, valid: Array) -> tuple[Array, Array, Array]:
        """Return (time, channel) masks: flat; flat or noisy; and either of those or jumping."""
        instant = self._measure(samples)
        if not self._noisy:
            flat = self._lasting(instant[:, 0] == 0)
            return flat, flat, flat
        mean = self._means(instant.reshape(len(instant), -1), valid).reshape(instant.shape)
        if self.nominal is None:
            rank = int(TYPICAL_QUANTILE * (samples.shape[1] - 1))
            typical = np.sort(mean, axis=2)[:, :, rank, None]
        else:
            moving, nominal = instant[:, :1] != 0, self.nominal[:, self._judged]
            instant, mean = instant / nominal, mean / nominal
            typical = self._gain(mean, moving, valid)
        flat = self._lasting(instant[:, 0] <= _FAINT * typical[:, 0])
        limit = np.where(typical > 0, self._noisy * typical, np.inf)
        noisy, jumping = mean > limit, instant > _JUMP * limit
        failed = flat | noisy[:, 0] | noisy[:, 1] if np.count_nonzero(noisy) else flat
        if not np.count_nonzero(jumping):
            return flat, failed, failed
        jumps = jumping[:, 0] | jumping[:, 1]
        jumps &= jumps.sum(axis=1, keepdims=True) / samples.shape[1] <= 1 - TYPICAL_QUANTILE
        return flat, failed, failed | jumps

    def _lasting(self, still: Array) -> Array:
        """Return (time, channel) where a channel has been ``still`` for long enough to be flat."""
        lasting, span = np.concatenate([self._was_still, still]), 1
        self._was_still = lasting[len(still) :]
        if not np.count_nonzero(still):
            return still
        while span < self._flat_after:  # each round doubles the span that a row stands for
            more = min(span, self._flat_after - span)
            lasting, span = lasting[more:] & lasting[:-more], span + more
        return lasting

    def _gain(self, ratios: Array, moving: Array, valid: Array) -> Array:
        """Return the (time, measure, 1) ratio of a working electrode to its nominal amplitude.

        That is the gain of this recording against the training recordings.
        """
        moving_for = self._moving_for + valid.cumsum()
        if np.count_nonzero(moving) < moving.size:
            moving_for -= np.maximum.accumulate(moving_for * (valid & ~moving.any(axis=(1, 2))))
        self._moving_for = int(moving_for[-1])

        def as_in_training(ratio: Array) -> Array:
            gains = ratio * _UNITS
            same = ((gains * _SAME_GAIN > 1) & (gains < _SAME_GAIN)).any(axis=2, keepdims=True)
            return np.asarray(same & (moving_for >= _SETTLED * self.rate)[:, None, None])

        return typical_amplitude(ratios, moving, self._noisy, as_in_training)

    def _count(self, flat: Array, failed: Array, valid: Array) -> Array:
        """Add samples to the statistics, and return (time,) where enough electrodes work."""
        self.seen += len(valid)
        if np.count_nonzero(valid) == len(valid) and not np.count_nonzero(failed):
            self.faulty = self.known_bad
            self._usable += len(valid)
            return valid
        failing = failed.sum(axis=1)
        enough: Array = valid & (failing <= failed.shape[1] // 2)
        # Where all of the electrodes fail at once, none of them is to blame.
        if len(blamed := failed[valid & (failing < failed.shape[1])]):
            self.faulty = self.known_bad.copy()
            self.faulty[self._judged] = blamed[-1]
        self._usable += len(blamed)
        self._failed[self._judged] += blamed.sum(axis=0)
        self.flat[self._judged] += (flat | ~valid[:, None]).sum(axis=0)
        self.lost += len(valid) - int(enough.sum())
        return enough

    def describe(self) -> dict[str, Any]:
        usual = "The usual step and swing are this quantile, rounded down, of the running means."
        own: dict[str, Any] = {}
        if self.nominal is not None:
            usual = _USUAL_RULE
            own = {
                "sizes": self.nominal,
                "same_gain": _SAME_GAIN,
                "units": _UNITS,
                "settled": _SETTLED,
            }
        return {
            "stage": "electrodes",
            "rule": "Samples pass unchanged. A channel's step is the magnitude of its change since "
            "the last sample, and its swing its magnitude after a first-order Butterworth "
            f"high-pass at swing_above Hz. {usual} A channel fails once its step has been at most "
            "faint times the usual for still_samples, and while either running mean is over noisy "
            "times the usual. A sample is not valid where over half of the channels fail so. A "
            "channel also fails in a sample whose step or swing is over at_once times those "
            "limits, unless more than 1 - quantile of the channels do. If noisy is 0, only steps "
            "of 0 count. A channel that is bad always fails, and counts in none of this. "
            f"{RUNNING_MEAN_RULE}",
            "bad": self.known_bad,
            "seconds": _MEMORY_SECONDS,
            "swing_above": HIGH_PASS,
            "quantile": TYPICAL_QUANTILE,
            "faint": _FAINT,
            "still_samples": self._flat_after,
            "noisy": self._noisy,
            "at_once": _JUMP,
            **own,
        }
