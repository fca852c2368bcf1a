"""Reading a manifest, the table that lists a user's own recordings with one row for each trial.

This module checks the table as a whole, and the rows against each other.
"""

import difflib
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, partial
from itertools import pairwise
from pathlib import Path

from aadkit.core import limits
from aadkit.core.errors import InputError, choose, error_context, raise_all
from aadkit.core.progress import log
from aadkit.core.study import Entry, Study
from aadkit.io.events import read_events
from aadkit.io.files import names_stream
from aadkit.io.lengths import slack_for
from aadkit.io.manifest_cells import GROUPS, RowParser
from aadkit.io.manifest_row import Separating, read_row
from aadkit.io.placement import Row
from aadkit.io.row_streams import file_seconds
from aadkit.io.schedule import Schedule
from aadkit.io.tables import Table, is_blank

REQUIRED = ("subject", "trial", "eeg")
STREAMS = ("stream_1", "stream_2")
_OPTIONAL = (
    "attended",
    "eeg_rate",
    "stream_rate",
    "eeg_start",
    "duration",
    "trigger",
    "occurrence",
    "epoch",
    "channels",
    "bad_channels",
    "eeg_stream",
    "stream_start",
    "onsets_from",
    "mixture",
    "talkers",
    *GROUPS,
)
_Length = Callable[[Path, float | None], float]


def read_manifest(
    table: Table, separating: Separating | None = None, sound: str | None = None
) -> Study:
    """Check every cell of a manifest, and return its trials without reading their signals.

    Parameters
    ----------
    table
        A table with the ``REQUIRED`` columns.
    separating
        The function that separates a mixture. Without one, no row uses its mixture.
    sound
        It is "mixture" or "streams". By default a row's talkers come from its mixture if it has
        one.
    """
    path = table.path
    with error_context(path):
        limits.check("trials", len(table.rows), limits.TRIALS, "Split the study.")
    streams = _stream_columns(table)
    mixed = separating is not None and _takes_mixtures(table, sound, bool(streams))
    _log_own_columns(table)
    table.numbered("place")
    _check_own_starts(table, len(streams))
    problems, events = list[str](), cache(read_events)
    rows = [RowParser(table, number, problems, events).row(streams, mixed) for number in table.rows]
    numbered = dict(zip(table.rows, rows, strict=True))
    raise_all(path, problems + _duplicate_names(numbered) + _missing_eeg_starts(table, numbered))
    raise_all(path, _missing_stream_starts(numbered))
    uses = Counter(row.eeg for row in rows)
    talkers = 1 + max(k for row in rows for k in (1, *row.attention.named))
    rows = [replace(row, alone=uses[row.eeg] == 1, talkers=talkers) for row in rows]
    rows = [
        replace(row, streams=row.streams * talkers, starts=row.starts * talkers)
        if _lacks_talker_count(row)
        else row
        for row in rows
    ]
    sessions = defaultdict(list)
    for row in rows:
        sessions[_session(row)].append(row)
    schedules = {session: Schedule(tuple(own)) for session, own in sessions.items()}
    simulated = all(row.get("origin") == "simulated" for row in table.rows.values())
    entries = tuple(
        Entry(row.info, partial(read_row, row, schedules[_session(row)], separating))
        for row in rows
    )
    return Study(entries, str(path), "simulated" if simulated else "")


def _session(row: Row) -> object:
    return row.info.subject, row.eeg, row.eeg_stream


def _takes_mixtures(table: Table, sound: str | None, has_streams: bool) -> bool:
    has_mixtures = any(not is_blank(row.get("mixture", "")) for row in table.rows.values())
    if sound is None:
        if has_mixtures and has_streams:
            message = "%s: separating the mixtures. For the clean talkers, add --sound streams."
            log.info(message, table.path)
        return has_mixtures
    if not choose("sound", sound, {"mixture": has_mixtures, "streams": has_streams}):
        raise InputError(f"{table.path} has no {sound.lower()}. Add that, or leave out --sound.")
    return sound.lower() == "mixture"


def _lacks_talker_count(row: Row) -> bool:
    """Tell whether a row has a mixture whose number of talkers only the labels give."""
    return row.mixed and len(row.streams) == 1


def _stream_columns(table: Table) -> list[str]:
    """Return the stream columns, of which there are none for EEG alone.

    A misspelt column is refused, so that it cannot pass for a manifest of one talker or none.
    """

    def cells(*columns: str) -> list[str]:
        given = (row.get(column, "") for row in table.rows.values() for column in columns)
        return [cell for cell in given if not is_blank(cell)]

    def looks_like_stream(column: str) -> bool:
        alike = difflib.get_close_matches(column, STREAMS, 1, 0.75)
        return bool(alike) or any(map(names_stream, cells(column)))

    columns = table.numbered("stream")
    if len(columns) >= len(STREAMS):
        # A draft's empty columns may stay, once its labels or its one talker are filled in.
        if cells(*columns):
            return columns if cells(*columns[1:], "mixture") else columns[:1]
        return [] if cells("attended", "mixture") else columns
    meant = (
        [] if "mixture" in table.columns else list(filter(looks_like_stream, _own_columns(table)))
    )
    if meant or (columns and "mixture" in table.columns):
        found = f", but has {', '.join(meant)}" if meant else ""
        raise InputError(
            f"{table.path} has no column {', '.join(STREAMS[len(columns) :])}{found}. Name the "
            "talkers' columns stream_1, stream_2 and so on, or that of the microphones mixture; to "
            "decode from the EEG alone, remove them all."
        )
    return columns


def _check_own_starts(table: Table, talkers: int) -> None:
    allowed = {f"stream_start_{k}" for k in range(1, talkers + 1)}
    for column in table.columns:
        if column.startswith("stream_start_") and is_read(column) and column not in allowed:
            raise InputError(
                f"{table.path} has the column {column}, and no such stream. Talkers count from 1."
            )


def is_read(column: str) -> bool:
    """Tell whether a column tells the reader something. Any other is the user's own."""
    numbered = re.fullmatch(r"(stream|stream_start|place)_\d+", column)
    return bool(numbered) or column in (*REQUIRED, *_OPTIONAL, "origin")


def _own_columns(table: Table) -> list[str]:
    return [column for column in table.columns if not is_read(column)]


def _log_own_columns(table: Table) -> None:
    if own := ", ".join(_own_columns(table)):
        log.info(
            "%s: these columns describe the trials: %s. --compare can use them.", table.path, own
        )
    for column in _own_columns(table):
        if meant := difflib.get_close_matches(column, set(_OPTIONAL) - set(table.columns), 1, 0.8):
            log.warning("%s: for the column %r, did you mean %r?", table.path, column, meant[0])


def _duplicate_names(rows: dict[int, Row]) -> list[str]:
    problems = []
    first: dict[tuple[str, str], int] = {}
    spelling: dict[str, str] = {}
    for number, row in rows.items():
        subject = row.info.subject
        if (earlier := first.setdefault((subject, row.info.trial), number)) != number:
            problems.append(
                f"row {number}, column trial: {row.info} is also in row {earlier}. Rename one."
            )
        if (other := spelling.setdefault(subject.casefold(), subject)) != subject:
            problems.append(
                f"row {number}, column subject: {subject!r} and {other!r} differ only in letter "
                "case. Write one listener one way."
            )
    return problems


def _missing_eeg_starts(table: Table, rows: dict[int, Row]) -> list[str]:
    """Return a problem for each empty eeg_start among filled ones of the same recording.

    Such a cell was probably forgotten, and as 0 it would decode at chance.
    """
    timed = {(row.eeg, row.anchored) for row in rows.values() if row.start is not None}
    return [
        f"row {number}, column eeg_start: it is empty, and other rows of {row.eeg.name} have one. "
        "Give it in seconds; 0 if that is right."
        for number, row in rows.items()
        if is_blank(table.rows[number].get("eeg_start", "")) and row.eeg != Path()
        if not timed.isdisjoint({(row.eeg, True), (row.eeg, row.anchored)})
    ]


def _missing_stream_starts(rows: Mapping[int, Row]) -> list[str]:
    """Return a problem for each row that seems to continue a sound, and has no ``stream_start``.

    Its EEG would be compared with the wrong passage. Such a row counts from the same point of one
    recording as the row before it, and names the same sound files, which are long enough for both.
    """
    groups: dict[object, list[int]] = defaultdict(list)
    for number, row in sorted(rows.items(), key=lambda item: item[1].start or 0):
        anchor = (row.eeg, row.eeg_stream, row.trigger, row.occurrence or 1, row.epoch)
        groups[row.info.subject, anchor, frozenset(row.streams)].append(number)
    length = cache(file_seconds)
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
    if (
        later.stream_start is not None
        or any(later.starts)
        or not (later.streams and later.duration and step)
    ):
        return False
    stream_seconds = min(length(path, later.stream_rate) for path, _ in later.streams)
    slack = slack_for(later.duration)
    # The sound may have been paused in a gap between the rows.
    end = min(step, earlier.duration or stream_seconds) + later.duration
    return later.duration + slack < stream_seconds and end <= stream_seconds + slack
