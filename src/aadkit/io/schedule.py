"""Checking a trial against the others in its recording, and against the triggers at their ends.

A row alone does not show that its streams are too long or too short. The next trial's start does,
and so does a trigger that ends every trial.
"""

from bisect import bisect
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from aadkit.core.attention import UNKNOWN, Array, Attention
from aadkit.core.errors import InputError
from aadkit.core.progress import quietly
from aadkit.io import placement
from aadkit.io.eeg.recording import Recording
from aadkit.io.envelopes import RATE, talker_envelopes
from aadkit.io.lengths import SLACK, rate_errors, stretch_of, usual_tail
from aadkit.io.placement import Row
from aadkit.io.row_streams import file_seconds, from_starts, open_streams
from aadkit.io.triggers import display_name

_AT_START = 0.5  # seconds from a trial's start within which an event belongs to that
_COMPARED_SECONDS, _SAME_SOUND = 5.0, 0.9  # the correlation at which two envelopes are one
_MOST_ROWS = 0.8  # the share of the trials that an end trigger must follow


class _Slot(NamedTuple):
    start: float
    row: Row


@dataclass(frozen=True, eq=False)
class Schedule:
    """The ``rows`` of one listener in one recording."""

    rows: tuple[Row, ...]

    def on(self, recording: Recording) -> "Timetable":
        """Place the rows in the opened recording."""
        return _timetable(self, recording)


@lru_cache(maxsize=1)  # a recording's rows are usually read one after the other
def _timetable(schedule: Schedule, recording: Recording) -> "Timetable":
    slots = []
    for row in schedule.rows:
        with suppress(InputError), quietly():  # such a row is refused when it is read
            slots += [_Slot(placement.start(row, recording, 0)[1], row)] if row.placed else []
    return Timetable(recording, sorted(slots, key=lambda slot: slot.start))


class Timetable:
    """The trials of a recording, as ``slots`` in the order of their starts."""

    def __init__(self, recording: Recording, slots: list[_Slot]) -> None:
        self._recording, self._slots = recording, slots
        self._starts = [slot.start for slot in slots]
        self._file_seconds = cache(file_seconds)

    def _seconds(self, row: Row) -> float:
        """Return how long a row's trial is said to last."""
        pairs = zip(row.streams, row.starts, strict=True)
        left = (self._file_seconds(path, row.stream_rate) - start for (path, _), start in pairs)
        return row.duration or min(left, default=0.0)

    def check(self, row: Row, start: float, seconds: float) -> None:
        """Refuse a trial of so many ``seconds`` from ``start`` that the recording contradicts."""
        if not (row.streams and row.placed):
            return
        if not row.duration and self._wrong_rate:
            raise InputError(self._wrong_rate)
        following = self._slots[bisect(self._starts, start + 1e-6) :][:1]
        for begins, other in following:
            overlap = start + seconds - begins
            triggered = row.trigger and other.trigger and _anchor(row) != _anchor(other)
            if overlap <= min(SLACK, 0.1 * seconds) or (row.duration and not triggered):
                continue
            if (triggered and begins - start < SLACK) or not _plays_on(row, other, begins - start):
                raise InputError(
                    f"the trial lasts {seconds:.6g} s, and overlaps trial {other.info.trial}, "
                    f"which starts {begins - start:.6g} s after it. Check occurrence, eeg_start "
                    "and stream_rate. If the sound was stopped early, give that duration."
                )

    @cached_property
    def _wrong_rate(self) -> str:
        """A message if the trials' end triggers agree with the streams only at another rate."""
        slots = [s for s in self._slots if not s.row.duration and self._seconds(s.row) > 0]
        if not slots:
            return ""
        starts, row = np.array([slot.start for slot in slots]), slots[0].row
        seconds = np.array([self._seconds(slot.row) for slot in slots])
        errors = rate_errors(None if row.audio else row.stream_rate, row.eeg_rate)
        # A trigger halfway through the streams is a cue if the labels change, or if the next trial
        # follows soon after the streams' end.
        pauses = np.diff(starts) - seconds[:-1]
        cued = any(slot.row.attention.switches(np.inf) for slot in slots)
        cued |= bool(len(pauses) and -SLACK < np.median(pauses) < usual_tail(np.median(seconds)))
        early, late = max(2 / self._recording.rate, 0.02), min(SLACK, 0.05 * seconds.min())
        found: dict[float, tuple[str, float, float]] = {}
        for name, ends in self._marks(starts).items():
            if (known := ~np.isnan(ends)).mean() >= _MOST_ROWS:
                stretch = stretch_of(ends[known], seconds[known], errors, early, late)
                found.setdefault(stretch, (name, ends[known][0], seconds[known][0]))
        wrong = [stretch for stretch in found if stretch > (0.55 if cued else 0)]
        if not wrong or 1 in found:
            return ""
        name, end, length = found[wrong[0]]
        return (
            f"the streams last {length:.6g} s, and {name} ends the trial after {end:.6g} s, or "
            f"{wrong[0]:.4g} times as long. That suggests a wrong sampling rate: check stream_rate "
            "and eeg_rate. If they are right, give the trial's seconds in the column duration."
        )

    def _marks(self, starts: Array) -> dict[str, Array]:
        """Return, for each thing that may end a trial, its (trial,) seconds from the ``starts``."""
        times, lengths = defaultdict(list), np.full(len(starts), np.nan)
        for event in self._recording.all_events:
            if event.is_bad or event.doubt:
                continue
            if (near := np.abs(starts - event.time) < _AT_START).any():
                lengths[near] = event.duration if event.duration > SLACK else lengths[near]
            else:
                times[f"trigger {display_name(event)!r}"].append(event.time)
                times["the next trigger"].append(event.time)
        marks, nexts = {"its event's duration": lengths}, np.r_[starts[1:] + _AT_START, np.inf]
        for name, own in times.items():
            ordered = np.sort([*own, np.inf])
            first = ordered[np.searchsorted(ordered, starts)]
            marks[name] = np.where(first < nexts, first - starts, np.nan)
        return marks

    def without_earlier_labels(self, row: Row, attention: Attention, start: float) -> Attention:
        """Return a row's labels, which count from ``start``, without one from an earlier trial.

        A label that was given during a trial with another trigger ends with that trial. A cue
        between trials holds.
        """
        in_force = bisect(attention.onsets, 0) - 1
        if in_force < 0 or not row.trigger:
            return attention
        given = start + attention.onsets[in_force]
        latest = bisect(self._starts, given + max(0, row.start or 0) + _AT_START)
        for begins, other in self._slots[:latest][-1:]:
            if _anchor(other) != _anchor(row) and given < begins + self._seconds(other) - _AT_START:
                talkers = list(attention.talkers)
                talkers[in_force] = UNKNOWN
                return Attention(attention.onsets, tuple(talkers))
        return attention


def _anchor(row: Row) -> tuple[str, int]:
    return row.trigger, row.occurrence or 1


def _plays_on(row: Row, other: Row, seconds: float) -> bool:
    """Tell whether the ``other`` row's sound is that of the first from so many ``seconds`` on."""
    envelopes = []
    with suppress(InputError), quietly():
        for own, skipped in ((row, seconds), (other, 0.0)):
            streams = from_starts(own, open_streams(own)) if own.streams else []
            if not streams:
                return True
            rate = streams[0].rate
            first, count = round(skipped * rate), int(_COMPARED_SECONDS * rate)
            pieces = [stream.samples[first : first + count] for stream in streams]
            bins = max(2, int(min(map(len, pieces)) / rate * RATE))
            envelopes.append(talker_envelopes(pieces, rate, bins, own.audio))
        bins = min(map(len, envelopes))
        with np.errstate(all="ignore"):
            both = np.corrcoef(envelopes[0][:bins].T, envelopes[1][:bins].T)
        return bool((both[: envelopes[0].shape[1], envelopes[0].shape[1] :] > _SAME_SOUND).any())
    return True
