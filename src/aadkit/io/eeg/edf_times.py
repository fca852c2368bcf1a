r"""Comparing the start times of an EDF+ file's data records with their places in the file.

Each record's annotation signal holds lists of the form ``+onset[\x15duration]\x14text\x14\0``.
The first has no text, and gives the record's own start.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from aadkit.core.attention import Array
from aadkit.core.errors import InputError
from aadkit.io.eeg.raw import ANNOTATIONS
from aadkit.io.eeg.recording import Discontinuity, Event, Recording, dropped_samples_from
from aadkit.io.plain_text import decoded

_TIMING = re.compile(rb"([+-]\d+\.?\d*)(?:\x15(\d*\.?\d+|\d+\.)?)?")
_TIME_KEEPING = re.compile(_TIMING.pattern + rb"\x14\x14")
_ROUNDING = 0.02  # seconds by which a continuous file's times may step without a break


def with_times(recording: Recording, records: Iterable[bytes], discontinuous: bool) -> Recording:
    """Return the recording with its annotations, and with the jumps between its records.

    Parameters
    ----------
    recording
        The records' samples, end to end.
    records
        The annotation bytes of each record.
    discontinuous
        Whether the header says that there may be gaps. If it denies that, a jump in the records'
        times is a break of unknown length.
    """
    times, notes = [], list[tuple[int, Event]]()
    for number, content in enumerate(records):
        times.append(float(own[1]) if (own := _TIME_KEEPING.match(content)) else np.nan)
        notes += [(number, event) for event in dict.fromkeys(_annotations(content))]
    if not times:
        return recording
    origin, size = np.nan_to_num(times[0]), recording.length // len(times)
    starts, length = np.array(times) - origin, size / recording.rate
    places, steps = length * np.arange(len(starts)), np.diff(starts)
    holders = np.array([number for number, _ in notes], int)
    events = [event._replace(time=float(event.time - origin)) for _, event in notes]
    if not discontinuous and not (steps > 0).all():  # these times say nothing
        return _with_inner(recording, events)
    moved = np.abs(starts - places)[holders] > _ROUNDING
    by_times, by_places = (
        _hold_most(events, own[holders], length, moved) for own in (starts, places)
    )
    if discontinuous:
        recording = replace(
            recording, dropped_samples=_gaps(recording, starts, size), events_on_axis=True
        )
        if by_places and not by_times:
            doubt = "the annotations seem to count the stored samples, and not the records' times"
            events = _doubted(events, recording.gaps[0][0] if recording.gaps else np.inf, doubt)
        return _with_inner(recording, events)
    if len(steps) and abs(np.median(steps) - length) > 0.01 * length:
        raise InputError(
            f"its header says that a record lasts {length:g} s, and their own times lie "
            f"{np.median(steps):g} s apart, so its rate is unknown. Export it again."
        )
    cause = "its header says that it is continuous, and the records' times jump by {:g} s"
    jumps = np.flatnonzero(np.abs(steps - length) > _ROUNDING)
    breaks = tuple(Discontinuity(places[n + 1], cause.format(steps[n] - length)) for n in jumps)
    if by_times and not by_places:
        own_records = np.searchsorted(starts[1:], [event.time for event in events], "right")
        pairs = zip(events, (starts - places)[own_records].tolist(), strict=True)
        events = [event._replace(time=event.time - ahead) for event, ahead in pairs]
    elif breaks and by_times == by_places:
        events = _doubted(events, *breaks[0])
    return _with_inner(replace(recording, discontinuities=breaks), events)


def _doubted(events: list[Event], first: float, doubt: str) -> list[Event]:
    return [event._replace(doubt=doubt) if event.time >= first else event for event in events]


def _with_inner(recording: Recording, events: list[Event]) -> Recording:
    """Add the events, without those that lie wholly before or after the recording."""
    inner = (e for e in events if e.doubt or -e.duration <= e.time <= recording.duration)
    return recording.with_events(inner)


def _annotations(content: bytes) -> Iterator[Event]:
    """Yield the annotations in one record's bytes.

    Some writers do not close the record's own list. In that, a time that a text follows starts
    another.
    """
    for listed in content.split(b"\0"):
        fields, timing = listed.split(b"\x14"), None
        is_first = bool(_TIME_KEEPING.match(listed))
        for field, following in zip(fields, [*fields[1:], b""], strict=True):
            if (own := _TIMING.fullmatch(field)) and (not timing or (is_first and following)):
                timing = own
            elif field and timing:
                text = decoded(field).partition("@@")[0]  # MNE adds a channel's name so
                yield Event(float(timing[1]), (text,), ANNOTATIONS, float(timing[2] or 0))


def _hold_most(events: list[Event], starts: Array, length: float, among: Array) -> bool:
    """Tell whether most events lie within their own records, if those have these (event,) starts.

    That shows whether annotations count by the records' times or by the stored samples. Only the
    events ``among`` this mask count.
    """
    into = (np.array([event.time for event in events]) - starts)[among]
    return bool(2 * np.count_nonzero((into >= 0) & (into < length)) > len(into))


def _gaps(recording: Recording, starts: Array, size: int) -> dict[int, int]:
    """Return the dropped samples between records of this ``size`` with these (record,) starts."""
    if np.isnan(starts).any():
        raise InputError("it is discontinuous, and a record lacks its start time. Export it again.")
    firsts = range(0, size * len(starts), size)
    dropped = dropped_samples_from(firsts, starts.tolist(), recording.rate)
    if overlaps := [first for first, count in dropped.items() if count < 0]:
        raise InputError(
            f"it has a record, {overlaps[0] / recording.rate:g} s into its samples, that starts "
            "before the last has ended. Export it again."
        )
    return {first: count for first, count in dropped.items() if count}
