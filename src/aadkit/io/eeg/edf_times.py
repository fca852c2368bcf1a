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
        times.append(float(own[1]) if (own := _TIMING.match(content)) else np.nan)
        notes += [(number, event) for event in dict.fromkeys(_annotations(content))]
    if not times:
        return recording
    origin, size = np.nan_to_num(times[0]), recording.length // len(times)
    starts, length = np.array(times) - origin, size / recording.rate
    places, steps = length * np.arange(len(starts)), np.diff(starts)
    holders = np.array([number for number, _ in notes], int)
    events = [event._replace(time=float(event.time - origin)) for _, event in notes]
    if not discontinuous and not (steps > 0).all():  # these times say nothing
        return recording.with_events(events)
    votes = _votes(events, starts[holders], length) - _votes(events, places[holders], length)
    if discontinuous:
        gaps = _gaps(recording, starts, size)
        return replace(recording, dropped_samples=gaps, events_on_axis=votes >= 0).with_events(
            events
        )
    if len(steps) and abs(np.median(steps) - length) > 0.01 * length:
        raise InputError(
            f"its header says that a record lasts {length:g} s, and their own times lie "
            f"{np.median(steps):g} s apart, so its rate is unknown. Export it again."
        )
    cause = "its header says that it is continuous, and the records' times jump by {:g} s"
    jumps = np.flatnonzero(np.abs(steps - length) > _ROUNDING)
    breaks = tuple(Discontinuity(places[n + 1], cause.format(steps[n] - length)) for n in jumps)
    if votes > 0:
        own_records = np.searchsorted(starts[1:], [event.time for event in events], "right")
        pairs = zip(events, (starts - places)[own_records].tolist(), strict=True)
        events = [event._replace(time=event.time - ahead) for event, ahead in pairs]
    elif breaks and not votes:
        first, doubt = breaks[0]
        events = [event._replace(doubt=doubt * (event.time >= first)) for event in events]
    return replace(recording, discontinuities=breaks).with_events(events)


def _annotations(content: bytes) -> Iterator[Event]:
    """Yield the annotations in one record's bytes.

    Some writers do not close a list before the next. So a time that a text follows starts a new
    one, wherever it stands.
    """
    for listed in content.split(b"\0"):
        fields, timing = listed.split(b"\x14"), None
        for field, following in zip(fields, [*fields[1:], b""], strict=True):
            if (own := _TIMING.fullmatch(field)) and (following or not timing):
                timing = own
            elif field and timing:
                text = decoded(field).partition("@@")[0]  # MNE adds a channel's name so
                yield Event(float(timing[1]), (text,), ANNOTATIONS, float(timing[2] or 0))


def _votes(events: list[Event], starts: Array, length: float) -> int:
    """Count the events that lie within their own records, if those have these (event,) starts.

    That shows whether annotations count by the records' times or by the stored samples.
    """
    into = np.array([event.time for event in events]) - starts
    return int(np.count_nonzero((into >= 0) & (into < length)))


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
