"""Dejittering a live source's timestamps, causally, by the model of ``io/eeg/latency.py``."""

import math

import numpy as np

from aadkit.core.attention import Array
from aadkit.io.eeg.latency import Level, prompt

# All in seconds.
SHORTEST_GAP = 0.025  # a smaller step may be jitter, and is followed as drift
_LASTING = 1.0  # for which a step in the latency must last to be one
_LONGEST_WAIT = 10.0  # of samples whose stamps stand still
_MEMORY, _REFIT, _POINT = 20.0, 0.5, 0.1  # of latencies: how many, how often, and how far apart
_ROUNDING = 2e-4  # which even exact stamps may have
_FIRST_JITTER, _FIRST_WEIGHT = 0.025, 5  # the jitter that is assumed, as so many measurements
_MOST_DRIFT = 0.05  # seconds a second; beyond it, the nominal rate is simply wrong


class SampleClock:
    """Recovers the time at which each sample of one source was taken.

    A sample whose stamp is as expected passes at once, with all before it. Others wait until the
    source catches up, or until a second has shown that the latency has stepped. The first second
    waits too.

    Parameters
    ----------
    rate
        The source's nominal sampling rate in Hz.
    shortest_gap
        The seconds of the smallest step that is taken for lost samples.

    Attributes
    ----------
    gaps
        How often samples were lost.
    """

    def __init__(self, rate: float, shortest_gap: float = SHORTEST_GAP) -> None:
        self._rate, self._least = rate, max(shortest_gap, 0.75 / rate)
        self._next, self._period = math.nan, 1 / rate  # the time of the next sample, and the pace
        self._samples: list[Array] = []
        self._stamps = np.zeros(0)  # of the samples that wait
        self._passed: list[tuple[Array, Array]] = []  # stamps and times since the last refit
        self._points = np.zeros((2, 0))  # the time and the latency of recent prompt samples
        self._tolerance, self._owed, self.gaps = max(self._least, 4 * _FIRST_JITTER), 0.0, 0

    def push(self, samples: Array, stamps: Array) -> tuple[Array, Array]:
        """Take the next (time, channel) samples with their (time,) stamps.

        It returns the samples whose times are now known, and those (time,) times. They are evenly
        spaced but for the source's drift, and step where samples were lost or its clock was set.
        """
        if not len(stamps):
            return samples, stamps
        self._samples.append(samples)
        self._stamps, times = np.concatenate([self._stamps, stamps]), [np.zeros(0)]
        while len(self._stamps) and (count := self._settle()):
            times.append(self._pass(count))
        if not (count := sum(map(len, times))):
            return samples[:0], times[0]
        waiting = np.concatenate(self._samples) if self._samples[1:] else samples
        self._samples = [waiting[count:]] if count < len(waiting) else []
        return waiting[:count], np.concatenate(times)

    def _settle(self) -> int:
        """Return how many of the waiting samples follow on without a gap, after any step."""
        stamps = self._stamps
        has_begun = not math.isnan(self._next)
        first = self._next if has_begun else stamps[0]
        index = np.flatnonzero(prompt(stamps, self._period))
        latency = stamps[index] - first - index * self._period
        if has_begun and len(expected := index[np.abs(latency) <= self._tolerance]):
            return int(expected[-1]) + 1
        span = np.ptp(stamps) + self._period
        if span < _LASTING - 1e-6 and len(stamps) < _LONGEST_WAIT * self._rate:
            return 0
        if has_begun and self._is_catching_up(latency):
            return len(stamps)
        lowest = latency <= latency.min() + self._tolerance
        step = Level.of(latency[lowest]).usual
        self.gaps += has_begun and step > 0
        self._refit()
        self._next, self._points[0] = first + step, self._points[0] + step
        return int(index[lowest][-1]) + 1

    def _is_catching_up(self, latency: Array) -> bool:
        """Tell whether late samples are still coming faster than they are taken."""
        if len(latency) < 3 or latency.min() < 0:
            return False
        before, last = (part.min() for part in np.array_split(latency, 3)[1:])
        return bool(before - last > self._tolerance / 2)

    def _pass(self, count: int) -> Array:
        """Give the first ``count`` waiting samples their times."""
        most = self._least / 4  # so that a correction is never taken for a gap
        correction = min(max(self._owed, -most), most)
        self._owed, self._points[1] = self._owed - correction, self._points[1] - correction
        times = self._next + correction + np.arange(count) * self._period
        self._passed = [(stamps, old + correction) for stamps, old in self._passed]
        self._passed.append((self._stamps[:count], times))
        self._next, self._stamps = float(times[-1]) + self._period, self._stamps[count:]
        if self._next - self._passed[0][1][0] >= _REFIT:
            self._refit()
        return times

    def _refit(self) -> None:
        """Fit a line to the recent latencies, which gives the source's drift and the jitter."""
        if not self._passed:
            return
        stamps, times = map(np.concatenate, zip(*self._passed, strict=True))
        kept, self._passed = np.flatnonzero(prompt(stamps, self._period)), []
        kept = kept[np.diff(times[kept] // _POINT, append=np.inf) > 0]
        points = np.hstack([self._points, [times[kept], stamps[kept] - times[kept]]])
        self._points = points = points[:, points[0] > self._next - _MEMORY]
        if not (count := points.shape[1]):
            return
        ages = points[0] - self._next
        if count > 3:
            drift = self._period * self._rate - 1
            change = _drift(ages, points[1] + drift * ages) - drift
            points[1] -= change * ages
            self._period += change / self._rate
        self._owed, jitter = Level.of(points[1])
        jitter += (_FIRST_JITTER - jitter) * _FIRST_WEIGHT / (_FIRST_WEIGHT + count)
        self._tolerance = max(self._least, 4 * jitter)


def _drift(times: Array, latencies: Array) -> float:
    """Return the seconds a second by which latencies grow, or nearly 0 where that is not clear."""
    half = len(times) // 2
    slopes = (latencies[-half:] - latencies[:half]) / (times[-half:] - times[:half])
    slope, span = float(np.median(slopes)), float(times[-1] - times[0])
    error = 4 * float(np.median(np.abs(slopes - slope))) / math.sqrt(half) + _ROUNDING / span
    return min(max(slope**3 / (slope**2 + error**2), -_MOST_DRIFT), _MOST_DRIFT)
