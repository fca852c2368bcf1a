"""Checking a trial against the others in its recording.

A row alone does not show that its streams are too long or too short. The next trial's start does,
and so does a trigger that ends every trial.
"""

from bisect import bisect, bisect_left
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from aadkit.core.attention import UNKNOWN, Attention
from aadkit.core.channels import fold_case
from aadkit.core.errors import InputError
from aadkit.core.lazy import Signal, lazy_slice
from aadkit.core.progress import quietly
from aadkit.io import end_triggers, placement, sound_copy
from aadkit.io.eeg.recording import Recording
from aadkit.io.envelopes import RATE, talker_envelopes
from aadkit.io.files import Series, as_mono, open_sound
from aadkit.io.lengths import SLACK, rate_errors, slack_for
from aadkit.io.placement import Row
from aadkit.io.row_streams import file_seconds, from_starts, open_streams

_AT_ONCE = 0.02  # seconds within which two things happen together
_COMPARED_SECONDS, _SAME_SOUND = 5.0, 0.9  # the correlation at which two envelopes are one
_COMPARED_COPIES = 4  # trials whose delays show whether those vary


class _Slot(NamedTuple):
    start: float
    row: Row

    @property
    def anchor(self) -> float:
        """The time of the trigger, or whatever else the row counts from."""
        return self.start - (self.row.start or 0)


@dataclass(frozen=True, eq=False)
class Schedule:
    """The ``rows`` of one listener in one recording."""

    rows: tuple[Row, ...]
    _lengths: dict[str, float] = field(default_factory=dict)

    def seconds(self, row: Row) -> float:
        """Return how long a row's trial is said to last, or 0 if nothing says."""
        if not row.duration and row.place not in self._lengths:
            pairs = zip(row.streams, row.starts, strict=True)
            left = (file_seconds(path, row.stream_rate) - start for (path, _), start in pairs)
            self._lengths[row.place] = max(0.0, min(left, default=0.0))
        return row.duration or self._lengths[row.place]

    def on(self, recording: Recording) -> "Timetable":
        """Place the rows in the opened recording."""
        return _timetable(self, recording)


@lru_cache(maxsize=1)  # a recording's rows are usually read one after the other
def _timetable(schedule: Schedule, recording: Recording) -> "Timetable":
    slots = []
    for row in schedule.rows:
        with suppress(InputError), quietly():  # such a row is refused when it is read
            slots += [_Slot(placement.start(row, recording, 0)[1], row)] if row.placed else []
    return Timetable(schedule, recording, sorted(slots, key=lambda slot: slot.start))


class Timetable:
    """The trials of a recording, as ``slots`` in the order of their stated starts."""

    def __init__(self, schedule: Schedule, recording: Recording, slots: list[_Slot]) -> None:
        self._recording, self._slots = recording, slots
        self._starts = [slot.start for slot in slots]
        self._seconds = schedule.seconds
        self._copies: dict[str, sound_copy.Copy | None] = {}

    def delay(self, row: Row, start: float) -> float:
        """Return the seconds after ``start`` at which the recorded copy of a row's sound begins.

        A row in which no copy is found goes with another that was cut from the same playback.
        """
        inputs = fold_case(sound_copy.inputs_of(self._recording))
        if not (row.streams and inputs) or inputs & fold_case(row.bads):
            return 0.0
        own = _Slot(start, row)
        alike = (slot for slot in self._slots if _is_one_playback(own, slot))
        copy = self._copy(own) or next(filter(None, map(self._copy_of_other, alike)), None)
        others = [self._copy_of_other(slot) for slot in self._slots[:_COMPARED_COPIES] if copy]
        return sound_copy.correction(copy, others)

    def _copy(self, slot: _Slot) -> sound_copy.Copy | None:
        start, row = slot
        if row.place not in self._copies:
            streams = _heard(row)
            count = round(self._seconds(row) * streams[0].rate)
            cut = [lazy_slice(stream.samples, 0, count) for stream in streams]
            found = sound_copy.find_copy(self._recording, start, cut, streams[0].rate, row.audio)
            self._copies[row.place] = found
        return self._copies[row.place]

    def _copy_of_other(self, slot: _Slot) -> sound_copy.Copy | None:
        with suppress(InputError), quietly():
            return self._copy(slot) if slot.row.streams else None
        return None

    def check(self, row: Row, start: float, seconds: float) -> None:
        """Refuse a trial of so many ``seconds`` from ``start`` that the recording contradicts."""
        if not (row.streams and row.placed):
            return
        if message := self._contradicted.get(row.place):
            raise InputError(message)
        first = bisect_left(self._starts, start - 1e-6)
        last = bisect(self._starts, start + seconds - slack_for(seconds))
        others = [slot for slot in self._slots[first:last] if slot.row.place != row.place]
        for begins, other in others[:2]:
            triggered, after = bool(row.trigger and other.trigger), begins - start
            apart = triggered and _trigger(row) != _trigger(other)
            # Rows that say where they lie in seconds may be meant to overlap.
            is_meant = (row.duration and not apart) or (after < _AT_ONCE and not triggered)
            if not is_meant and ((apart and after < SLACK) or not _plays_on(row, other, after)):
                raise InputError(
                    f"the trial lasts {seconds:.6g} s, and overlaps trial {other.info.trial}, "
                    f"which starts {max(after, 0):.6g} s after it. Check occurrence, eeg_start and "
                    "stream_rate. If the sound was stopped early, give that duration."
                )

    @cached_property
    def _contradicted(self) -> dict[str, str]:
        """What end triggers say against each row that has no duration, by the row's place."""
        slots = [slot for slot in self._slots if not slot.row.duration and self._seconds(slot.row)]
        if not (rows := [slot.row for slot in slots]):
            return {}
        messages = end_triggers.contradictions(
            self._recording,
            np.array([slot.start for slot in slots]),
            np.array(list(map(self._seconds, rows))),
            rate_errors(None if rows[0].audio else rows[0].stream_rate, rows[0].eeg_rate),
            triggers={row.trigger for row in rows if row.trigger},
            switching=any(row.attention.switches(np.inf) for row in rows),
        )
        return {row.place: message for row, message in zip(rows, messages, strict=True)}

    def without_earlier_labels(self, row: Row, attention: Attention, start: float) -> Attention:
        """Return a row's labels, which count from ``start``, without one from an earlier trial.

        A label ends with the trial in which it was given, if the next has a trigger of its own. A
        cue between trials holds, unless other trials are labelled at their very start.
        """
        in_force = bisect(attention.onsets, 0) - 1
        if in_force < 0 or not row.trigger:
            return attention
        given = start + attention.onsets[in_force]
        earlier = [slot for slot in self._slots if slot.anchor < given + _AT_ONCE][-1:]
        if not earlier or _trigger(earlier[0].row) == _trigger(row):
            return attention
        is_cue = given > earlier[0].start + self._seconds(earlier[0].row) + SLACK / 4
        if is_cue and not self._is_labelled_at_starts:
            return attention
        talkers = list(attention.talkers)
        talkers[in_force] = UNKNOWN
        return Attention(attention.onsets, tuple(talkers))

    @cached_property
    def _is_labelled_at_starts(self) -> bool:
        def has_own(slot: _Slot) -> bool:
            onsets = np.array(slot.row.attention.onsets)
            return bool((np.abs(onsets - slot.anchor * bool(slot.row.labels)) < _AT_ONCE).any())

        return any(map(has_own, self._slots))


def _trigger(row: Row) -> tuple[str, int]:
    return row.trigger, row.occurrence or 1


def _is_one_playback(one: _Slot, other: _Slot) -> bool:
    """Tell whether two rows have the same files, whose beginnings they put at the same time."""
    if one.row.streams != other.row.streams:
        return False
    return abs(one.start - one.row.starts[0] - other.start + other.row.starts[0]) < _AT_ONCE


def _heard(row: Row) -> Sequence[Series[Signal]]:
    """Open a row's streams from its start on, or its mixture without separating it."""
    if not row.mixed:
        return from_starts(row, open_streams(row))
    sound = open_sound(row.streams[0][0])
    return from_starts(row, [Series(as_mono(sound.samples), sound.rate)] * len(row.starts))[:1]


def _plays_on(row: Row, other: Row, seconds: float) -> bool:
    """Tell whether the ``other`` row may have the first one's sound from ``seconds`` on."""
    envelopes = []
    for own, skipped in ((row, max(seconds, 0)), (other, 0.0)):
        try:
            streams = _heard(own) if own.streams else []
        except InputError:  # that row is refused when it is read
            return True
        if not streams:
            return True
        rate = streams[0].rate
        first, count = round(skipped * rate), int(_COMPARED_SECONDS * rate)
        pieces = [stream.samples[first : first + count] for stream in streams]
        bins = max(2, int(min(map(len, pieces)) / rate * RATE))
        envelopes.append(talker_envelopes(pieces, rate, bins, own.audio))
    ours, theirs = (own[: min(map(len, envelopes))].T for own in envelopes)
    with np.errstate(all="ignore"):  # silence has no correlation, and settles nothing
        correlations = np.corrcoef(ours, theirs)[: len(ours), len(ours) :]
    return bool(np.isnan(correlations).all() or (correlations > _SAME_SOUND).any())
