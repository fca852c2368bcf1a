"""The one judge of whether an electrode works, moment by moment."""

from typing import Any

import numpy as np

from aadkit.core.attention import Array
from aadkit.frontend.amplitudes import TYPICAL_QUANTILE, AmplitudeMeter, typical_amplitude
from aadkit.frontend.filters import RUNNING_MEAN_RULE, IirFilter, RunningMean, butterworth
from aadkit.frontend.stage import Chain, Stage

STILL_SECONDS = 0.125  # without change, after which an electrode is flat or at a rail
_MEMORY_SECONDS = 1.0
_SWING_ABOVE = 0.5  # Hz; slower swings do no harm
_FAINT = 0.02  # of the usual step
_AT_ONCE = 3.0  # times the limits, for a single sample
_SAME_GAIN = 4.0  # the factor within which a size is as it was in training
_UNITS = np.array([1e-6, 1, 1e6])  # volts for microvolts, and the reverse, are the same gain
_SETTLED = 3.0  # seconds from when the signal comes on, after which sizes can tell its gain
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


class _Measures:
    """The magnitudes of each channel's step and swing."""

    def __init__(self, rate: float) -> None:
        self._high_pass = IirFilter(butterworth((_SWING_ABOVE, np.inf), 1, rate))
        self._last: Array | None = None

    def __call__(self, samples: Array) -> Array:
        """(time, measure, channel) for the next samples, of which there is at least one."""
        before = np.concatenate([samples[:1] if self._last is None else self._last, samples[:-1]])
        step, self._last = np.abs(samples - before), samples[-1:].copy()
        step[step <= 1e-11 * np.abs(samples)] = 0  # resampling a constant leaves its rounding
        return np.stack([step, np.abs(self._high_pass(samples))], axis=1)


class Measuring(Stage):
    """Shows the valid samples to a ``meter``, and changes none."""

    lookahead = 0.0

    def __init__(self, rate: float, meter: AmplitudeMeter) -> None:
        super().__init__(rate)
        self._meter, self._measures = meter, _Measures(rate)

    def process(self, chunk: Array, valid: Array) -> tuple[Array, Array]:
        if len(chunk):
            self._meter.add(self._measures(chunk)[valid])
        return chunk, valid


class BadChannelDetector(Stage):
    """Finds the electrodes that are flat, at a rail, or ``noisy`` times as restless as is usual.
    It changes no sample: ``Blank`` takes them out once they are filtered. A sample is not valid
    unless half of the electrodes work, not counting those that are known to be ``bad``.

    Attributes:
        sizes: (measure, channel) each one's own step and swing, against which it is judged. With
            None, they are judged against each other alone.
        failing: (time, channel) for the last chunk, with sudden jumps.
        faulty: (channel,) which are out of use now.
        seen, lost: how many samples came, and how many of them were not valid.
        flat, working: (channel,) in how many each was flat or missing, and in how many it worked.
        rebuilt: (channel,) in how many it was out of use while others worked.
    """

    lookahead = 0.0

    def __init__(
        self,
        rate: float,
        bad: Array,
        noisy: float,
        sizes: Array | None = None,
        why_not_streamable: str = "",
    ) -> None:
        super().__init__(rate)
        self.bad, self._noisy, self.sizes, self._why_not_streamable = (
            bad,
            noisy,
            sizes,
            why_not_streamable,
        )
        self._good = ~bad if bad.any() else slice(None)  # a slice copies nothing
        self._still_after = max(8, round(STILL_SECONDS * rate))
        self._measures, self._means = _Measures(rate), RunningMean(_MEMORY_SECONDS, rate)
        self._still, self._measured = np.zeros(np.count_nonzero(~bad), np.int32), 0
        self.failing, self.faulty = np.zeros((0, len(bad)), bool), bad.copy()
        self.seen = self.lost = 0
        self.flat, self.working, self.rebuilt = np.zeros((3, len(bad)), int)

    @property
    def why_not_streamable(self) -> str:
        """That of the stages between it and ``Blank``, which must get the chunks that it gets."""
        return self._why_not_streamable

    @property
    def rebuilt_share(self) -> Array:
        """(channel,) the share of the time so far for which each was rebuilt."""
        return np.asarray(self.rebuilt / max(1, self.seen))

    def process(self, chunk: Array, valid: Array) -> tuple[Array, Array]:
        self.failing = self.bad[None].repeat(len(chunk), axis=0)
        if not len(chunk):
            return chunk, valid
        flat, noisy, sudden = self._judge(chunk[:, self._good], valid)
        faulty, out = self.failing.copy(), flat | noisy
        faulty[:, self._good], self.failing[:, self._good] = out, out | sudden
        count = out.sum(axis=1)
        enough = valid & (count <= out.shape[1] // 2)
        if len(judged := faulty[valid & (count < out.shape[1])]):  # or it is no electrode's fault
            self.faulty = judged[-1]
        rebuilt = judged.sum(axis=0)
        self.seen += len(chunk)
        self.flat[self._good] += (flat | ~valid[:, None]).sum(axis=0)
        self.rebuilt += rebuilt
        self.working += len(judged) - rebuilt
        self.lost += len(chunk) - int(enough.sum())
        return chunk, enough

    def _judge(self, samples: Array, valid: Array) -> tuple[Array, Array, Array]:
        """(time, channel) which are flat, which are noisy, and which jump."""
        now = self._measures(samples)
        still = now[:, 0] == 0
        noisy = sudden = np.zeros(still.shape, bool)
        if self._noisy:
            lately = self._means(now.reshape(len(now), -1), valid).reshape(now.shape)
            if self.sizes is None:
                usual = np.sort(lately, axis=2)[
                    :, :, int(TYPICAL_QUANTILE * (still.shape[1] - 1)), None
                ]
            else:
                now, lately = (part / self.sizes[:, self._good] for part in (now, lately))
                usual = self._usual(lately, still, valid)
            most = np.where(usual > 0, self._noisy * usual, np.inf)
            still |= now[:, 0] <= _FAINT * usual[:, 0]
            noisy, sudden = _either(lately > most), _either(now > _AT_ONCE * most)
            sudden &= sudden.sum(axis=1, keepdims=True) / still.shape[1] <= 1 - TYPICAL_QUANTILE
        index = np.arange(1, len(samples) + 1, dtype=np.int32)[:, None]
        run = index - np.maximum.accumulate(np.where(still, -self._still, index), axis=0)
        self._still = np.minimum(run[-1], self._still_after)
        return run >= self._still_after, noisy, sudden

    def _usual(self, ratios: Array, still: Array, valid: Array) -> Array:
        """(time, measure, 1) how many times its own size a working electrode has, which is the
        recording's gain."""
        measured = self._measured + np.cumsum(valid)
        measured -= np.maximum.accumulate(measured * (valid & still.all(axis=1)))
        self._measured = int(measured[-1])

        def as_in_training(ratio: Array) -> Array:
            gains = ratio * _UNITS
            same = ((gains * _SAME_GAIN > 1) & (gains < _SAME_GAIN)).any(axis=2, keepdims=True)
            return np.asarray(same & (measured >= _SETTLED * self.rate)[:, None, None])

        return typical_amplitude(ratios, ~still[:, None], self._noisy, as_in_training)

    def describe(self) -> dict[str, Any]:
        usual = "The usual step and swing are this quantile, rounded down, of the running means."
        own: dict[str, Any] = {}
        if self.sizes is not None:
            usual = _USUAL_RULE
            own = {
                "sizes": self.sizes,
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
            "bad": self.bad,
            "seconds": _MEMORY_SECONDS,
            "swing_above": _SWING_ABOVE,
            "quantile": TYPICAL_QUANTILE,
            "faint": _FAINT,
            "still_samples": self._still_after,
            "noisy": self._noisy,
            "at_once": _AT_ONCE,
            **own,
        }


def _either(over: Array) -> Array:
    """(time, channel) of (time, step or swing, channel)."""
    return np.asarray(over[:, 0] | over[:, 1])


def judge_in(chain: Chain) -> BadChannelDetector:
    """The stage that knows the state of an EEG chain's electrodes."""
    return next(stage for stage in chain.stages if isinstance(stage, BadChannelDetector))


class Blank(Stage):
    """Puts NaN, in every band, where an earlier stage found an electrode failing."""

    lookahead = 0.0

    def __init__(self, electrodes: BadChannelDetector) -> None:
        super().__init__(electrodes.rate)
        self._electrodes = electrodes

    def __call__(self, chunk: Array) -> Array:
        if not (failing := self._electrodes.failing).any():
            return chunk
        return np.where(np.tile(failing, chunk.shape[1] // failing.shape[1]), np.nan, chunk)

    def describe(self) -> None:
        """It is part of rebuilding."""
