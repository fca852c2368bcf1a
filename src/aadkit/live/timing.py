"""Synchronising live streams by the times of their samples, with drift compensation.

The EEG sets the pace. Speech follows it by slipping single samples, and NaN stands for what was
lost. When a source falls silent or its clock jumps, the alignment starts afresh. Nothing here
touches LSL.
"""

import math
from collections import deque
from collections.abc import Sequence

import numpy as np

from aadkit.core.attention import Array
from aadkit.core.errors import InputError
from aadkit.live.clock import SHORTEST_GAP, SampleClock
from aadkit.live.sources import StreamDescription

# All in seconds.
_IN_STEP = 0.002  # streams this close are left alone
_JUMP_BACK, _JUMP_AHEAD = 1.0, 10.0
_SEAM = 0.25  # of NaN between two alignments, so that no window spans both
_MOST_HELD = 60.0
_MOST_LATE = 3.0  # of samples that are dropped after a silence, so that the grid keeps its time
OTHER_CLOCK = 5.0  # by which stamps must differ to be on different clocks


class JitterBuffer:
    """Puts one source's samples on a regular grid at its nominal rate.

    Attributes
    ----------
    clock
        It turns the source's timestamps into the times that the other methods take.
    count, lost
        The number of samples on the grid, and how many of them stand for lost ones.
    origin
        The time of the grid's start, which follows the drift of the source's clock.
    heard, last
        The moment at which samples last came, and the time of the newest that has one.
    held
        The samples and their times that wait until every source delivers.
    """

    def __init__(self, name: str, rate: float, width: int) -> None:
        self.name, self.rate, self.width = name, rate, width
        self.clock = SampleClock(rate)
        self.count = self.lost = 0
        self.origin = 0.0
        self.heard, self.last = -math.inf, math.nan
        self.held: deque[tuple[Array, Array]] = deque()
        self._held_count = 0
        self._ready: list[Array] = []

    @property
    def seconds(self) -> float:
        """The length of the grid so far."""
        return self.count / self.rate

    def hold(self, samples: Array, times: Array) -> None:
        """Keep the newest samples until the other sources have some too."""
        self.held.append((samples, times))
        self._held_count += len(times)
        while self._held_count > _MOST_HELD * self.rate and len(self.held) > 1:
            self._held_count -= len(self.held.popleft()[1])

    def forget(self) -> None:
        """Drop the samples that are held."""
        self.held.clear()
        self._held_count = 0

    def begin(self, start: float) -> tuple[Array, Array]:
        """Put the time ``start`` at the grid's end, and return what is held from there on."""
        samples, times = (np.concatenate(part) for part in zip(*self.held, strict=True))
        self.forget()
        self.origin = start - self.seconds
        first = int(np.argmax(times >= start - max(_IN_STEP, 0.5 / self.rate)))
        return samples[first:], times[first:]

    def place(self, samples: Array, times: Array, leader: "JitterBuffer") -> None:
        """Put samples where their times say, in step with ``leader``."""
        least = max(SHORTEST_GAP / 2, 0.7 / self.rate)
        while len(times):
            error = times - self.origin - (self.count + np.arange(len(times))) / self.rate
            if error[0] > least:
                used = 0
                self.fill(self.seconds + error[0])
            elif error[0] < -least:  # the grid already has something in their place
                used = round(-error[0] * self.rate)
            else:
                steps = np.abs(np.diff(error)) > least
                used = int(steps.argmax()) + 1 if steps.any() else len(times)
                self.origin += float(error[used - 1])
                self._emit(self._slip(samples[:used], leader))
            samples, times = samples[used:], times[used:]

    def _slip(self, samples: Array, leader: "JitterBuffer") -> Array:
        late = self.origin - leader.origin
        if abs(late) <= max(_IN_STEP, 0.6 / self.rate):
            return samples
        most = max(1, len(samples) // 100)
        extra = int(np.clip(round(late * self.rate), -most, most))
        self.origin -= extra / self.rate
        picks = np.linspace(0, len(samples) - 1, len(samples) + extra).round().astype(int)
        return np.asarray(samples[picks])

    def fill(self, until: float) -> None:
        """Mark everything up to ``until`` seconds as lost."""
        if (missing := round(until * self.rate) - self.count) > 0:
            self.lost += missing
            self._emit(np.full((missing, self.width), np.nan, np.float32))

    def _emit(self, samples: Array) -> None:
        self._ready.append(samples)
        self.count += len(samples)

    def take(self) -> Array:
        """Return the (time, width) samples that were placed since the last call."""
        ready, self._ready = self._ready, []
        return np.concatenate(ready) if ready else np.zeros((0, self.width), np.float32)


class Aligner:
    """Keeps several live sources in step with the first, which is the EEG.

    Parameters
    ----------
    sources
        The name, rate and width of each.
    patience
        Once a source has been silent for so many seconds, it gives NaN at real speed until every
        source delivers again. The attribute ``problem`` then says why.
    now
        The present time in seconds, on any clock that runs at real speed.
    """

    def __init__(self, sources: Sequence[StreamDescription], patience: float, now: float) -> None:
        self.buffers = [JitterBuffer(source.name, source.rate, source.width) for source in sources]
        self._patience = patience
        self.problem = ""
        self._aligned = self._started = False
        self._apart_since = now  # from when every source has delivered, but none of the same time
        self._since, self._reached = now, 0.0  # when the signal last advanced, and how far

    @property
    def seconds(self) -> float:
        """The seconds of signal that every source has given."""
        return min(buffer.seconds for buffer in self.buffers)

    def timestamps(self, times: Array) -> Array:
        """Convert recent times in the signal to the clock of the timestamps."""
        return self.buffers[0].origin + times

    def align(self, pulled: Sequence[tuple[Array, Array]], now: float) -> list[Array]:
        """Take each source's new samples, and return those that are now in step.

        Parameters
        ----------
        pulled
            For each source, its new (time, width) samples and their (time,) timestamps.
        now
            The present time in seconds.

        Returns
        -------
        list of (time, width)
            Each source's next samples on the common grid, with NaN for any that were lost.

        Raises
        ------
        InputError
            If the sources are on different clocks from the start.
        """
        for buffer, (samples, stamps) in zip(self.buffers, pulled, strict=True):
            self._add(buffer, samples, stamps, now)
        return self._take_all(now)

    def _add(self, buffer: JitterBuffer, samples: Array, stamps: Array, now: float) -> None:
        """Take (time, width) samples and their (time,) timestamps."""
        known = np.isfinite(stamps)
        if not known.any():
            return
        buffer.heard = now
        samples, times = buffer.clock.push(samples[known], stamps[known])
        if not len(times):
            return
        steps = np.diff(times, prepend=buffer.last)
        jumps = np.flatnonzero((steps < -_JUMP_BACK) | (steps > _JUMP_AHEAD))
        buffer.last = float(times[-1])
        if len(jumps):
            # What precedes the jump in this chunk has no partner in the other sources.
            samples, times = samples[jumps[-1] :], times[jumps[-1] :]
            buffer.forget()
            self._let_go(now)
        if self._aligned:
            buffer.place(samples, times, self.buffers[0])
        else:
            buffer.hold(samples, times)

    def _take_all(self, now: float) -> list[Array]:
        """Return each source's new (time, width) samples, and handle any that is silent."""
        if self._aligned:
            if self.seconds > self._reached:
                self._since, self._reached = now, self.seconds
            lead = max(buffer.seconds for buffer in self.buffers) - self.seconds
            silence = now - min(buffer.heard for buffer in self.buffers)
            if min(silence, now - self._since) > self._patience or lead > _MOST_HELD:
                self._let_go(now)
        if not self._aligned and not self._restart(now):
            self._wait(now)
        return [buffer.take() for buffer in self.buffers]

    def _wait(self, now: float) -> None:
        """Explain why there is no alignment, and once there was one, give NaN at real speed."""
        quiet = [buffer.name for buffer in self.buffers if now - buffer.heard > self._patience]
        cause = f"No samples from {', '.join(quiet)}." if quiet else self._other_clocks()
        if quiet or not cause:
            self._apart_since = now
        if self._started and cause:
            self._reached += min(now - self._since, _MOST_HELD)  # as after a suspension
            self._since, self.problem = now, cause
            self._fill(self._reached)
        elif now - self._apart_since > OTHER_CLOCK:
            raise InputError(cause)
        elif cause and now - self._since > self._patience:
            self.problem = cause

    def _fill(self, until: float) -> None:
        for buffer in self.buffers:
            buffer.fill(until)

    def _let_go(self, now: float) -> None:
        if self._aligned:
            self._aligned = False
            furthest = max(buffer.seconds for buffer in self.buffers) + _SEAM
            waited = min(now - self._since, _MOST_HELD)
            self._since, self._reached = now, max(furthest, self._reached + waited)
            self._fill(self._reached)

    def _restart(self, now: float) -> bool:
        if not all(buffer.held for buffer in self.buffers):
            return False
        start = max(float(buffer.held[0][1][0]) for buffer in self.buffers)
        eeg, end = self.buffers[0], max(buffer.seconds for buffer in self.buffers)
        if self._started and -_MOST_LATE < start - eeg.origin - end < _JUMP_AHEAD:
            start, end = max(start, eeg.origin + end), max(end, start - eeg.origin)
        if any(buffer.last < start for buffer in self.buffers):
            return False
        self._fill(end)
        held = [buffer.begin(start + buffer.seconds - end) for buffer in self.buffers]
        for buffer, (samples, times) in zip(self.buffers, held, strict=True):
            buffer.place(samples, times, eeg)
        self._aligned = self._started = True
        self._since, self._reached, self.problem = now, self.seconds, ""
        return True

    def _other_clocks(self) -> str:
        """Name two sources that deliver, and whose times are far apart."""
        if not all(buffer.held for buffer in self.buffers):
            return ""
        behind, ahead = (end(self.buffers, key=lambda buffer: buffer.last) for end in (min, max))
        if ahead.last - behind.last < OTHER_CLOCK:
            return ""
        return (
            f"The timestamps of {ahead.name} and {behind.name} do not overlap: those of "
            f"{ahead.name} are far ahead, so the two are on different clocks. Have each program "
            "stamp its samples with LSL's own clock."
        )
