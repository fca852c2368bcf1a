"""Dejittering timestamps into an even time axis, with its true rate and its dropped samples.

The model is that of ``latency.py``. A file shows both sides of each step, and the rate from end to
end, so the answers are finer than a live stream's can be.
"""

from bisect import bisect
from dataclasses import dataclass

import numpy as np

from aadkit.core.attention import Array
from aadkit.io.eeg.latency import Level, prompt

_RESET_SECONDS = 0.5  # a step back that is larger than any jitter
_LEAP_SECONDS = 0.1  # by which a step may differ from what a counter allows
_RATE_SPAN_SECONDS = 0.5  # over which the first guess of the rate is taken
_STEP_SECONDS = 2.0  # on each side of a step, from which its size is measured
_STEP_CHUNKS = 60  # or as many chunks as this, up to ten times as long
_DRIFT_SECONDS = 30.0  # over which a clock's drift counts as constant


@dataclass(frozen=True)
class TimeAxis:
    """An even time axis for timestamped samples.

    Attributes
    ----------
    rate
        The true sampling rate in Hz.
    dropped_samples
        How many samples are missing before each of these stored ones.
    resets
        The samples at which the clock stepped back, or leapt as no counter allows.
    knots, times : (knot,)
        Timestamps, and the seconds on the axis that they belong to. They follow the clock's drift.
    """

    rate: float
    dropped_samples: dict[int, int]
    resets: list[int]
    knots: Array
    times: Array

    def to_axis(self, stamps: Array) -> Array:
        """Convert other timestamps from the same clock to seconds on the axis."""
        return np.asarray(stamps + np.interp(stamps, self.knots, self.times - self.knots))

    def dejitter(self, stamps: Array) -> Array:
        """Return the timestamps that this axis was found from, without their jitter."""
        steps = np.ones(len(stamps))
        steps[list(self.dropped_samples)] += list(self.dropped_samples.values())
        return np.asarray(stamps + (np.cumsum(steps) - 1) / self.rate - self.to_axis(stamps))


def regularise(
    stamps: Array, nominal: float, counted: Array | None = None, modulus: int = 1
) -> TimeAxis:
    """Estimate the true sampling rate and the dropped samples from timestamps.

    Parameters
    ----------
    stamps : (sample,)
        The timestamps in seconds.
    nominal
        The stated rate in Hz, or 0. It is kept unless the timestamps clearly drift from it.
    counted : (sample,)
        Each sample's number by the device's counter, if it has one.
    modulus
        The number of samples after which that counter wraps. It can miss only whole multiples.
    """
    numbers = np.arange(len(stamps)) if counted is None else counted - counted[0]
    stamps = without_outliers(stamps)
    steps = np.diff(stamps)
    resets = (np.flatnonzero(steps < -_RESET_SECONDS) + 1).tolist()
    # A clock that was set back is continued from where it was, so that only this step is disturbed.
    times = stamps - stamps[0] - np.r_[0, np.cumsum(np.where(steps < -_RESET_SECONDS, steps, 0))]
    if len(times) < 3 or times[-1] <= 0:
        return TimeAxis(nominal, {}, resets, stamps[:1], np.zeros(1))
    period, lost = _initial_period(times, numbers, nominal), np.zeros(len(times), int)
    for _ in range(2):
        latency = _Latency.of(times - numbers * period, period)
        steps = latency.steps()
        lost = modulus * np.rint(steps / period / modulus).astype(int)
        leaps = np.abs(steps - lost * period) > max(_LEAP_SECONDS, period, 8 * latency.jitter)
        runs = np.cumsum((lost > 0) | leaps)
        period = _regress_period(times, numbers, runs, latency.unstalled) or period
    # Where the counter contradicts the clock, it counts, unless it may have wrapped unseen.
    resets = sorted({*resets, *np.flatnonzero(leaps & (lost > 0)).tolist()})
    times, lost = times - np.cumsum(steps * leaps), lost * ~leaps
    numbers, runs = numbers + np.cumsum(lost), np.searchsorted(resets, range(len(times)), "right")
    period = _regress_period(times, numbers, runs, latency.unstalled) or period
    drift = abs(period * nominal - 1) * times[-1]
    rate = nominal if drift < max(period / 2, latency.jitter / 4) else round(1 / period, 4)
    blocks = [
        block
        for run in np.split(np.arange(len(times)), resets)
        # Times that the clock shows twice belong to the first run, which a later must not bend.
        if not run[0] or stamps[run].max() < stamps[: run[0]].min()
        for block in np.array_split(run, max(1, round(len(run) * period / _DRIFT_SECONDS)))
    ]
    knots = np.array([np.median(stamps[block]) for block in blocks])
    timely = (block[prompt(stamps[block], period)] for block in blocks)
    errors = np.array([-Level.of(stamps[own] - numbers[own] / rate).usual for own in timely])
    order = np.argsort(knots)
    return TimeAxis(
        rate, dropped_from_counts(numbers), resets, knots[order], (knots + errors)[order]
    )


def without_outliers(stamps: Array) -> Array:
    """Mend each (sample,) timestamp that lies far from both of its neighbours, which agree."""
    inner, middle = stamps[1:-1], (stamps[:-2] + stamps[2:]) / 2
    odd = np.abs(inner - middle) > np.abs(stamps[2:] - stamps[:-2]) + _RESET_SECONDS
    return np.r_[stamps[:1], np.where(odd, middle, inner), stamps[-1:]] if odd.any() else stamps


def dropped_from_counts(numbers: Array) -> dict[int, int]:
    """Return a Recording's ``dropped_samples``, given the true number of each stored sample."""
    missing = np.diff(numbers) - 1
    return {int(n) + 1: int(missing[n]) for n in np.flatnonzero(missing > 0)}


def _initial_period(times: Array, numbers: Array, nominal: float) -> float:
    """Guess the sampling period: the stated one if stretches without loss agree, or their mean."""
    burst = len(times) / np.count_nonzero(np.diff(times, prepend=-1))
    lag = int(
        np.clip(max(_RATE_SPAN_SECONDS * len(times) / times[-1], 8 * burst), 1, len(times) // 3)
    )
    periods = (times[lag:] - times[:-lag]) / (numbers[lag:] - numbers[:-lag])
    low, median = np.quantile(periods, [0.1, 0.5], method="lower")
    if low * nominal <= 1.005 and median * nominal >= 0.995:
        return 1 / nominal
    return float(
        periods[np.abs(periods - median) <= 0.15 * median].mean() or times[-1] / numbers[-1]
    )


def _regress_period(times: Array, numbers: Array, runs: Array, kept: Array) -> float:
    """Regress the ``kept`` times on the sample numbers, with an intercept for each run."""
    _, run = np.unique(runs[kept], return_inverse=True)
    centred = numbers[kept] - (np.bincount(run, numbers[kept]) / np.bincount(run))[run]
    return float(centred @ times[kept]) / max(float(centred @ centred), 1e-30)


@dataclass(frozen=True)
class _Latency:
    """How late each sample's timestamp is against an even clock. Times are in seconds.

    Attributes
    ----------
    delay : (sample,)
        The latency of each sample.
    floor : (sample,)
        The lower envelope of the latencies from each sample on.
    period, jitter
        The sampling period, and the usual size of the latency above the floor.
    chunk
        The number of samples that share one timestamp's error.
    """

    delay: Array
    floor: Array
    period: float
    jitter: float
    chunk: float

    @classmethod
    def of(cls, delay: Array, period: float) -> "_Latency":
        tilt = 0.03 * period * np.arange(len(delay))  # so that an error in the rate hides no step
        floor = np.minimum.accumulate((delay + tilt)[::-1])[::-1] - tilt
        jitter, chunk = float(np.quantile(delay - floor, 0.8) / 2), 1.0
        jumps = np.diff(delay) - np.median(np.diff(delay))
        jumps = jumps[np.abs(jumps) > period / 1000]
        # No loss makes a chunk earlier than the last, so those jumps show the jitter alone.
        if 2 * len(jumps) < len(delay) and np.count_nonzero(jumps < 0) > max(8, len(jumps) / 4):
            jitter, chunk = max(jitter, -1.5 * np.median(jumps[jumps < 0])), len(delay) / len(jumps)
        return cls(delay, floor, period, float(jitter), chunk)

    @property
    def unstalled(self) -> Array:
        """A (sample,) mask of the samples that are not held up by a stall."""
        return np.asarray(self.delay - self.floor <= 8 * self.jitter + self.period / 2)

    def steps(self) -> Array:
        """Return the (sample,) seconds that are lost before each sample.

        The floor's largest rises are tried first, so that a small one is measured between the steps
        beside it.
        """
        kept = np.flatnonzero(self.unstalled)
        delay, rises = self.delay[kept], np.diff(self.floor[kept], prepend=np.inf)
        suspects, edges = np.flatnonzero(rises > max(self.period / 4, self.jitter)), [0, len(kept)]
        for at in suspects[np.argsort(-rises[suspects])].tolist():
            index = bisect(edges, at)
            if self._step(delay[edges[index - 1] : at], delay[at : edges[index]]):
                edges.insert(index, at)
        steps = np.zeros(len(self.delay))
        for start, at, stop in zip(edges, edges[1:], edges[2:], strict=False):
            steps[kept[at - 1] + 1] = self._step(delay[start:at], delay[at:stop])
        return steps

    def _step(self, earlier: Array, later: Array) -> float:
        """Return the rise in latency between two stretches, or 0 if jitter could explain it."""
        least = _STEP_SECONDS / self.period
        reach = max(1, round(np.clip(_STEP_CHUNKS * self.chunk, least, 10 * least)))
        sides = earlier[-reach:], later[:reach]
        before, after = (np.partition(side, len(side) // 10)[len(side) // 10] for side in sides)
        count = min(map(len, sides))
        widening = np.clip(np.sqrt(2 * _STEP_CHUNKS * self.chunk / count), 1, 6)
        uncertainty = self.jitter * (widening if 4 * count > least else 6)
        return float(after - before) if after - before > max(self.period / 2, uncertainty) else 0.0
