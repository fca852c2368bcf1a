"""Telling rows that cut one recording into pieces from rows that repeat a sound."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cache
from itertools import pairwise
from pathlib import Path

from aadkit.core.errors import InputError
from aadkit.io.files import open_array, open_sound
from aadkit.io.lengths import SLACK
from aadkit.io.placement import Row

_Length = Callable[[Path, float | None], float]


def _missing_stream_starts(rows: Mapping[int, Row]) -> list[str]:
    """A problem for each numbered row that seems to go on in the sound of the row before it, and
    has no ``stream_start``. Its EEG would be compared with the wrong passage.

    Such rows count from the same point of one recording and name the same sound files, which are
    long enough for both.
    """
    groups: dict[object, list[int]] = defaultdict(list)
    for number, row in sorted(rows.items(), key=lambda item: item[1].start or 0):
        anchor = (row.eeg, row.eeg_stream, row.trigger, row.occurrence or 1, row.epoch)
        groups[row.info.subject, anchor, frozenset(row.streams)].append(number)
    length = cache(_stream_seconds)
    pairs = (pair for numbers in groups.values() for pair in pairwise(numbers))
    return [
        f"row {later}, column stream_start: it is empty, and this row and row {earlier} look like "
        f"pieces of one recording, since both take a part of {rows[later].eeg.name} and of "
        f"{rows[later].streams[0][0].name}. Give the seconds into the sound at which each row "
        "starts; 0 if the sound was played from its beginning again."
        for later, earlier in sorted(pair[::-1] for pair in pairs)
        if _continues(rows[earlier], rows[later], length)
    ]


def _continues(earlier: Row, later: Row, length: _Length) -> bool:
    step = (later.start or 0) - (earlier.start or 0)
    if later.stream_start is not None or not (later.streams and later.duration and step):
        return False
    stream_seconds = min(length(path, later.stream_rate) for path, _ in later.streams)
    slack = min(SLACK, 0.1 * later.duration)
    # The sound may have been paused in a gap between the rows.
    end = min(step, earlier.duration or stream_seconds) + later.duration
    return later.duration + slack < stream_seconds and end <= stream_seconds + slack


def _stream_seconds(path: Path, rate: float | None) -> float:
    """The seconds in a stream's file, or 0 if it is damaged, which reading its row will report."""
    try:
        if path.suffix.lower() == ".npy":
            return open_array(path, rate or 0, "feature").duration
        return open_sound(path).duration
    except InputError:
        return 0.0
