"""Synchronising live streams by their timestamps, with dejittering and drift compensation.

The EEG sets the pace. Speech follows it by slipping single samples, and NaN stands for what was
lost. When a source falls silent or its clock jumps, the alignment starts afresh. Nothing here
touches LSL.
"""

import math
from collections import deque
from collections.abc import Sequence

import numpy as np

from aadkit.core.attention import Array
from aadkit.live.sources import StreamDescription

# All in seconds.
_BLOCK = 0.1  # samples that are judged together
_CLOCK_MEMORY, _JITTER_MEMORY = 3.0, 30.0
_FIRST_JITTER, _MOST_JITTER = 0.01, 0.08
_SHORTEST_GAP = 0.025  # a smaller step may be jitter, and is followed as drift
_IN_STEP = 0.002  # streams this close are left alone
_JUMP_BACK, _JUMP_AHEAD = 1.0, 10.0
_SEAM = 0.25  # of NaN between two alignments, so that no window spans both
_MOST_HELD = 60.0


class JitterBuffer:
    """Puts one source's timestamped samples on a regular grid at its nominal rate.

    Attributes
    ----------
    count, lost
        The number of samples on the grid, and how many of them stand for lost ones.
    origin
        The timestamp of the grid's start, which follows the drift of the source's clock.
    heard, last
        The time at which samples last came, and the newest timestamp.
    held
        The samples and timestamps that wait until every source delivers.
    """

    def __init__(self, name: str, rate: float, width: int) -> None:
        self.name, self.rate, self.width = name, rate, width
        self.count = self.lost = 0
        self.origin = 0.0
        self.heard = -math.inf
        self.last = math.nan  # the newest timestamp
        self.held: deque[tuple[Array, Array]] = deque()
        self._held_count = self._blocks = 0
        self._jitter = _FIRST_JITTER
        self._ready: list[Array] = []

    @property
    def seconds(self) -> float:
        """The length of the grid so far."""
        return self.count / self.rate

    def hold(self, samples: Array, stamps: Array) -> None:
        """Keep the newest samples until the other sources have some too."""
        self.held.append((samples, stamps))
        self._held_count += len(stamps)
        while self._held_count > _MOST_HELD * self.rate and len(self.held) > 1:
            self._held_count -= len(self.held.popleft()[1])

    def forget(self) -> None:
        """Drop the samples that are held."""
        self.held.clear()
        self._held_count = 0

    def begin(self, start: float) -> tuple[Array, Array]:
        """Put the timestamp ``start`` at the grid's end, and return what is held from there on."""
        samples, stamps = (np.concatenate(part) for part in zip(*self.held, strict=True))
        self.forget()
        self.origin, self._blocks = start - self.seconds, 0
        first = int(np.argmax(stamps >= start - max(_IN_STEP, 0.5 / self.rate)))
        return samples[first:], stamps[first:]

    def place(self, samples: Array, stamps: Array, leader: "JitterBuffer") -> None:
        """Put samples where their timestamps say, in step with ``leader``."""
        block = math.ceil(_BLOCK * self.rate)
        while len(stamps):
            head = stamps[:block]
            error = head - self.origin - (self.count + np.arange(len(head))) / self.rate
            far = np.abs(error) > max(_SHORTEST_GAP, 6 * self._jitter, 0.75 / self.rate)
            if not far[0]:
                used = int(far.argmax()) if far.any() else len(head)
                self._follow(error[:used])
                self._emit(self._slip(samples[:used], leader))
            elif error[0] > 0:
                used = 0
                self.fill(self.seconds + error[0])
            else:
                # Samples cannot come early, so the timestamps are rougher than was thought.
                used = round(-error[0] * self.rate)
                self._jitter = max(self._jitter, min(-error[0] / 3, _MOST_JITTER))
            samples, stamps = samples[used:], stamps[used:]

    def _follow(self, error: Array) -> None:
        span = len(error) / self.rate
        self._blocks += 1
        self.origin += max(span / _CLOCK_MEMORY, 1 / self._blocks) * float(error.mean())
        self._jitter += span / _JITTER_MEMORY * (float(np.abs(error).mean()) - self._jitter)

    def _slip(self, samples: Array, leader: "JitterBuffer") -> Array:
        late = self.origin - leader.origin
        if abs(late) <= max(_IN_STEP, 0.75 / self.rate):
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
        After so many seconds without progress it gives NaN at real speed, until every source
        delivers again. The attribute ``problem`` then says why.
    now
        The present time in seconds, on any clock that runs at real speed.
    """

    def __init__(self, sources: Sequence[StreamDescription], patience: float, now: float) -> None:
        self.buffers = [JitterBuffer(source.name, source.rate, source.width) for source in sources]
        self._patience = patience
        self.problem = ""
        self._aligned = self._started = False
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
        """
        for buffer, (samples, stamps) in zip(self.buffers, pulled, strict=True):
            self._add(buffer, samples, stamps, now)
        return self._take_all(now)

    def _add(self, buffer: JitterBuffer, samples: Array, stamps: Array, now: float) -> None:
        """Take (time, width) samples and their (time,) timestamps."""
        known = np.isfinite(stamps)
        samples, stamps = samples[known], stamps[known]
        if not len(stamps):
            return
        steps = np.diff(stamps, prepend=buffer.last)
        jumps = np.flatnonzero((steps < -_JUMP_BACK) | (steps > _JUMP_AHEAD))
        buffer.heard, buffer.last = now, float(stamps[-1])
        if len(jumps):
            # What precedes the jump in this chunk has no partner in the other sources.
            samples, stamps = samples[jumps[-1] :], stamps[jumps[-1] :]
            buffer.forget()
            self._let_go(now)
        if self._aligned:
            buffer.place(samples, stamps, self.buffers[0])
        else:
            buffer.hold(samples, stamps)

    def _take_all(self, now: float) -> list[Array]:
        """Return each source's new (time, width) samples, and handle any that is silent."""
        if self._aligned:
            if self.seconds > self._reached:
                self._since, self._reached = now, self.seconds
            lead = max(buffer.seconds for buffer in self.buffers) - self.seconds
            if now - self._since > self._patience or lead > _MOST_HELD:
                self._let_go(now)
                self.problem = self._explain(now)
        if not self._aligned and not self._restart(now):
            if self._started:
                self._since = max(self._since, now - _MOST_HELD)  # as after a suspension
                self._fill(self._pass(now))
            if self._started or now - self._since > self._patience:
                self.problem = self._explain(now)
        return [buffer.take() for buffer in self.buffers]

    def _pass(self, now: float) -> float:
        """Move the signal's end on by the real time that has passed."""
        self._since, self._reached = now, self._reached + now - self._since
        return self._reached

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
        if any(buffer.last < start for buffer in self.buffers):
            return False
        eeg = self.buffers[0]
        end = max(buffer.seconds for buffer in self.buffers)
        if self._started and end < start - eeg.origin < end + _JUMP_AHEAD:
            end = start - eeg.origin
        self._fill(end)
        held = [buffer.begin(start + buffer.seconds - end) for buffer in self.buffers]
        for buffer, (samples, stamps) in zip(self.buffers, held, strict=True):
            buffer.place(samples, stamps, eeg)
        self._aligned = self._started = True
        self._since, self._reached, self.problem = now, self.seconds, ""
        return True

    def _explain(self, now: float) -> str:
        quiet = [
            buffer.name
            for buffer in self.buffers
            if not buffer.held and now - buffer.heard > self._patience / 2
        ]
        if quiet:
            return f"No samples from {', '.join(quiet)}."
        stamps = [buffer.last for buffer in self.buffers]
        if all(buffer.held for buffer in self.buffers) and max(stamps) - min(stamps) > _JUMP_BACK:
            return "The streams' timestamps do not overlap. Stamp each with LSL's own clock."
        return self.problem or "The streams fell out of step."
