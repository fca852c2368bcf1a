"""From each sample's timestamp to an even time axis with holes.

Stamps jitter, and come late in bursts. A sample is never stamped before it was taken, so lateness
that is caught up again loses nothing, and only a lasting step is a hole.
"""

from bisect import bisect
from dataclasses import dataclass

import numpy as np

from aadkit.core.attention import Array

_RESET_SECONDS = 0.5  # seconds; a step back that is larger than any jitter
_RATE_SPAN_SECONDS = 0.5  # seconds over which the first guess of the rate is taken
_STEP_SECONDS = 2.0  # seconds on each side from which a step's size is measured
_STEP_CHUNKS = 60  # or as many chunks as this, up to ten times as long
_DRIFT_SECONDS = 30.0  # seconds over which a clock's error counts as constant


@dataclass(frozen=True)
class TimeAxis:
    """``dropped_samples`` are as a Recording's. At the ``resets`` the clock stepped back. Stamps at the
    ``knots`` belong to the ``times``, in seconds on the axis."""

    rate: float
    dropped_samples: dict[int, int]
    resets: list[int]
    knots: Array
    times: Array

    def to_axis(self, stamps: Array) -> Array:
        """The times on the axis of other stamps from the same clock."""
        return np.asarray(stamps + np.interp(stamps, self.knots, self.times - self.knots))

    def dejitter(self, stamps: Array) -> Array:
        """The stamps that this axis was found from, without their jitter."""
        steps = np.ones(len(stamps))
        steps[list(self.dropped_samples)] += list(self.dropped_samples.values())
        return np.asarray(stamps + (np.cumsum(steps) - 1) / self.rate - self.to_axis(stamps))


def regularise(
    stamps: Array, nominal: float, counted: Array | None = None, modulus: int = 1
) -> TimeAxis:
    """Find the true rate and the losses. ``nominal`` is the stated rate in Hz, or 0. ``counted``
    is each sample's number by any counter of the device, which misses whole ``modulus``s only."""
    numbers = np.arange(len(stamps)) if counted is None else counted - counted[0]
    steps = np.diff(stamps)
    resets = (np.flatnonzero(steps < -_RESET_SECONDS) + 1).tolist()
    # Going on from where it was, a clock that was set back disturbs nothing but that one seam.
    times = stamps - stamps[0] - np.r_[0, np.cumsum(np.where(steps < -_RESET_SECONDS, steps, 0))]
    if len(times) < 3 or times[-1] <= 0:
        return TimeAxis(nominal, {}, resets, stamps[:1], np.zeros(1))
    period, lost = _initial_period(times, numbers, nominal), np.zeros(len(times), int)
    for _ in range(2):
        latency = _Latency.of(times - numbers * period, period)
        lost = modulus * np.rint(latency.steps() / period / modulus).astype(int)
        period = _regress_period(times, numbers, np.cumsum(lost), latency.unstalled) or period
    numbers, runs = numbers + np.cumsum(lost), np.searchsorted(resets, range(len(times)), "right")
    period = _regress_period(times, numbers, runs, latency.unstalled) or period
    drift = abs(period * nominal - 1) * times[-1]
    rate = nominal if drift < max(period / 2, latency.jitter / 4) else round(1 / period, 4)
    blocks = [
        block
        for run in np.split(np.arange(len(times)), resets)
        for block in np.array_split(run, max(1, round(len(run) * period / _DRIFT_SECONDS)))
    ]
    knots = np.array([np.median(stamps[block]) for block in blocks])
    errors = np.array([np.median(numbers[block] / rate - stamps[block]) for block in blocks])
    order = np.argsort(knots)
    return TimeAxis(
        rate, dropped_from_counts(numbers), resets, knots[order], (knots + errors)[order]
    )


def dropped_from_counts(numbers: Array) -> dict[int, int]:
    """A Recording's ``dropped_samples``, from each stored sample's true number."""
    missing = np.diff(numbers) - 1
    return {int(n) + 1: int(missing[n]) for n in np.flatnonzero(missing > 0)}


def _initial_period(times: Array, numbers: Array, nominal: float) -> float:
    """The stated period if some stretches without a loss bear it out, or else their mean."""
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
    """The slope that the ``kept`` samples of all runs have in common."""
    _, run = np.unique(runs[kept], return_inverse=True)
    centred = numbers[kept] - (np.bincount(run, numbers[kept]) / np.bincount(run))[run]
    return float(centred @ times[kept]) / max(float(centred @ centred), 1e-30)


@dataclass(frozen=True)
class _Latency:
    """How ``delay`` each sample is against an even clock, and the ``floor`` under all that follow.
    Both are seconds, as are the ``period`` and the ``jitter`` above that floor. The samples of a
    ``chunk`` share one stamp's error."""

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
        """(sample,) which are not held up by a stall."""
        return np.asarray(self.delay - self.floor <= 8 * self.jitter + self.period / 2)

    def steps(self) -> Array:
        """(sample,) the seconds that are lost before each. The floor's largest rises are tried
        first, so that a small one is measured between the steps beside it."""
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
        """By how much lateness rises between two stretches; 0 if noise could explain it."""
        least = _STEP_SECONDS / self.period
        reach = max(1, round(np.clip(_STEP_CHUNKS * self.chunk, least, 10 * least)))
        sides = earlier[-reach:], later[:reach]
        before, after = (np.partition(side, len(side) // 10)[len(side) // 10] for side in sides)
        count = min(map(len, sides))
        widening = np.clip(np.sqrt(2 * _STEP_CHUNKS * self.chunk / count), 1, 6)
        uncertainty = self.jitter * (widening if 4 * count > least else 6)
        return float(after - before) if after - before > max(self.period / 2, uncertainty) else 0.0
