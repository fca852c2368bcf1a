"""The one judge of whether an electrode works, moment by moment."""

from typing import Any

import numpy as np

from aadkit.core.attention import Array
from aadkit.frontend.filters import RUNNING_MEAN_RULE, Filter, RunningMean, butterworth
from aadkit.frontend.stage import Chain, Stage

STILL_SECONDS = 0.125  # without change, after which an electrode is flat or at a rail
_MEMORY_SECONDS = 1.0
_SWING_ABOVE = 0.5  # Hz; slower swings do no harm
_USUAL = 2 / 3  # the quantile that stands for a working electrode, so a third may be noisy
_FAINT = 0.02  # of the usual step
_AT_ONCE = 3.0  # times the limits, for a single sample


class Electrodes(Stage):
    """Finds the electrodes that are flat, at a rail, or ``noisy`` times as restless as the others.
    It changes no sample: ``Blank`` takes them out once they are filtered. A sample is not valid
    unless half of the electrodes work, not counting those that are known to be ``bad``.

    Attributes:
        failing: (time, channel) for the last chunk, with sudden jumps.
        faulty: (channel,) which are out of use now.
        seen, lost: how many samples came, and how many of them were not valid.
        flat, rebuilt: (channel,) in how many each was flat or missing, and in how many valid ones
            it was out of use.
    """

    lookahead = 0.0

    def __init__(self, rate: float, bad: Array, noisy: float) -> None:
        super().__init__(rate)
        self._bad, self._noisy = bad, noisy
        self._good = ~bad if bad.any() else slice(None)  # a slice copies nothing
        self._still_after = max(8, round(STILL_SECONDS * rate))
        self._high_pass = Filter(butterworth((_SWING_ABOVE, np.inf), 1, rate))
        self._sizes = RunningMean(_MEMORY_SECONDS, rate)
        self._last: Array | None = None
        self._still = np.zeros(np.count_nonzero(~bad), np.int32)
        self.failing, self.faulty = np.zeros((0, len(bad)), bool), bad.copy()
        self.seen = self.lost = 0
        self.flat, self.rebuilt = np.zeros((2, len(bad)), int)

    @property
    def rebuilt_share(self) -> Array:
        """(channel,) the share of the time so far for which each was rebuilt."""
        return np.asarray(self.rebuilt / max(1, self.seen))

    def process(self, chunk: Array, valid: Array) -> tuple[Array, Array]:
        self.failing = self._bad[None].repeat(len(chunk), axis=0)
        if not len(chunk):
            return chunk, valid
        flat, noisy, sudden = self._judge(chunk[:, self._good], valid)
        faulty, out = self.failing.copy(), flat | noisy
        faulty[:, self._good], self.failing[:, self._good] = out, out | sudden
        enough = valid & (out.sum(axis=1) <= out.shape[1] // 2)
        if len(judged := faulty[enough]):  # otherwise it is no one electrode's fault
            self.faulty = judged[-1]
        self.seen += len(chunk)
        self.flat[self._good] += (flat | ~valid[:, None]).sum(axis=0)
        self.rebuilt += judged.sum(axis=0)
        self.lost += len(chunk) - len(judged)
        return chunk, enough

    def _judge(self, samples: Array, valid: Array) -> tuple[Array, Array, Array]:
        """(time, channel) which are flat, which are noisy, and which jump."""
        before = np.concatenate([samples[:1] if self._last is None else self._last, samples[:-1]])
        step, self._last = np.abs(samples - before), samples[-1:].copy()
        still = step <= 1e-11 * np.abs(samples)  # resampling a constant leaves its rounding
        noisy = sudden = np.zeros(step.shape, bool)
        if self._noisy:
            count, channels = samples.shape
            both = np.concatenate([step, np.abs(self._high_pass(samples))], axis=1)
            now, lately = (
                sizes.reshape(count, 2, -1) for sizes in (both, self._sizes(both, valid))
            )
            usual = np.sort(lately, axis=2)[:, :, int(_USUAL * (channels - 1)), None]
            most = np.where(usual > 0, self._noisy * usual, np.inf)
            still |= step <= _FAINT * usual[:, 0]
            noisy, sudden = _either(lately > most), _either(now > _AT_ONCE * most)
            sudden &= sudden.sum(axis=1, keepdims=True) / channels <= 1 - _USUAL
        index = np.arange(1, len(samples) + 1, dtype=np.int32)[:, None]
        run = index - np.maximum.accumulate(np.where(still, -self._still, index), axis=0)
        self._still = np.minimum(run[-1], self._still_after)
        return run >= self._still_after, noisy, sudden

    def describe(self) -> dict[str, Any]:
        return {
            "stage": "electrodes",
            "rule": "Samples pass unchanged. A channel's step is the magnitude of its change since "
            "the last sample, and its swing its magnitude after a first-order Butterworth "
            "high-pass at swing_above Hz. The usual step and swing are this quantile, rounded "
            "down, of the channels' running means. A channel fails once its step has been at most "
            "faint times the usual for still_samples, and while either running mean is over noisy "
            "times the usual. A sample is not valid where over half of the channels fail so. A "
            "channel also fails in a sample whose step or swing is over at_once times those "
            "limits, unless more than 1 - quantile of the channels do. If noisy is 0, only steps "
            f"of 0 count. {RUNNING_MEAN_RULE}",
            "seconds": _MEMORY_SECONDS,
            "swing_above": _SWING_ABOVE,
            "quantile": _USUAL,
            "faint": _FAINT,
            "still_samples": self._still_after,
            "noisy": self._noisy,
            "at_once": _AT_ONCE,
        }


def _either(over: Array) -> Array:
    """(time, channel) of (time, step or swing, channel)."""
    return np.asarray(over[:, 0] | over[:, 1])


def judge_in(chain: Chain) -> Electrodes:
    """The stage that knows the state of an EEG chain's electrodes."""
    return next(stage for stage in chain.stages if isinstance(stage, Electrodes))


class Blank(Stage):
    """Puts NaN, in every band, where an earlier stage found an electrode failing."""

    lookahead = 0.0

    def __init__(self, electrodes: Electrodes) -> None:
        super().__init__(electrodes.rate)
        self._electrodes = electrodes

    def __call__(self, chunk: Array) -> Array:
        if not (failing := self._electrodes.failing).any():
            return chunk
        return np.where(np.tile(failing, chunk.shape[1] // failing.shape[1]), np.nan, chunk)

    def describe(self) -> None:
        """It is part of rebuilding."""
