"""Reading the events in a BIDS events.tsv, whose columns ``onset`` and ``sample`` must agree."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import numpy as np

from aadkit.core.attention import Array
from aadkit.core.errors import InputError, error_context
from aadkit.io.eeg.recording import Event, Recording, is_response
from aadkit.io.tables import Table, is_missing, read_table

EVENTS = "events.tsv"
_NAMING = ("trial_type", "value", "trigger", "event_type", "type")  # the columns that name events
_AGREE_SECONDS, _AGREE_SAMPLES = 0.02, 1.5  # samples count from 0 in some tables, and 1 in others
_ROUNDING = 0.05  # seconds, in onsets that are given to a tenth
_LATENCY = 0.5  # seconds for which a lab may have corrected its onsets
_DRIFT = 2e-4  # between a rate that timestamps show and the nominal one


def timed_rows(table: Table) -> dict[int, float]:
    """Return the onset of each row that has one, by row number, in order of time."""
    onsets = {}
    for number in table.rows:
        with error_context(f"row {number}"):
            if (onset := table.number(number, "onset")) is not None:
                onsets[number] = onset
    return dict(sorted(onsets.items(), key=lambda item: item[1]))


def row_events(table: Table, number: int, time: float, doubt: str = "") -> list[Event]:
    """Return a row as events at this ``time``: one for each column that gives it a name."""
    row, duration = table.rows[number], max(table.number(number, "duration") or 0, 0)
    names = {column: row[column] for column in _NAMING if not is_missing(row.get(column, ""))}
    if any(map(is_response, names.values())):
        names = {c: n if is_response(n) else f"Response/{n}" for c, n in names.items()}
    named = {f"{EVENTS}/{column}": name for column, name in names.items()} or {EVENTS: "event"}
    return [Event(time, (name,), source, duration, doubt) for source, name in named.items()]


def events(table: Table, recording: Recording) -> Iterator[Event]:
    """Yield the events of a recording's table, timed as its own events are."""
    with error_context(table.path):
        for number, (time, doubt) in _times(table, recording).items():
            yield from row_events(table, number, time, doubt)


def true_times(path: Path, recording: Recording, onsets: Array) -> Array:
    """Convert times that count as this table's column ``onset`` does to the recording's axis."""
    errors = np.interp(onsets, *_onset_errors(path, recording))
    return np.array([recording.event_time(time) for time in onsets + errors])


@lru_cache(maxsize=1)  # a recording is opened again when its table changes
def _onset_errors(path: Path, recording: Recording) -> tuple[Array, Array]:
    """Return the (row,) onsets, and the seconds by which each is to be corrected."""
    table = read_table(path, ["onset"])
    stated = np.array(list(timed_rows(table).values()))
    return stated, np.array([time for time, _ in _times(table, recording).values()]) - stated


def _times(table: Table, recording: Recording) -> dict[int, tuple[float, str]]:
    """Return each timed row's seconds, and any doubt about them.

    Where onset and sample disagree, the sample counts if the onset is only rounded to tenths.
    Otherwise the recording has to settle it.
    """
    onsets, rate = timed_rows(table), recording.rate
    samples = {n: sample / rate for n in onsets if (sample := _sample(table, n)) > 0}
    margin = max(_AGREE_SECONDS, _AGREE_SAMPLES / rate)
    for n, stored in samples.items() if recording.events_on_axis else ():
        counted = abs(stored - onsets[n]) <= margin + _DRIFT * stored  # the gaps count as samples
        samples[n] = onsets[n] if counted else recording.on_axis(stored)
    differing = {n: time for n, time in samples.items() if abs(time - onsets[n]) > margin}
    times = {n: (onset, "") for n, onset in onsets.items()}
    if not differing:
        return times
    errors = np.array([time - onsets[n] for n, time in differing.items()])
    largest = np.abs(errors).max()
    right: Mapping[int, float] | None
    if len(differing) == len(samples) > 1 and np.ptp(errors) < margin and largest < _LATENCY:
        # All onsets were moved alike, as for a known latency, so the triggers cannot settle it.
        right = onsets if largest <= _ROUNDING else None
    elif all(t == round(t, 1) for t in onsets.values()) and largest <= _ROUNDING + margin:
        right = differing
    else:
        right = _supported({n: onsets[n] for n in differing}, differing, recording, margin)
    for n, time in differing.items():
        doubt = (
            f"row {n} of {table.path.name} has the onset {onsets[n]:g} s, and its sample lies at "
            f"{time:g} s. Correct one of those columns, or remove the column sample"
        )
        times[n] = (right[n], "") if right else (onsets[n], doubt)
    return times


def _sample(table: Table, number: int) -> float:
    """Return a row's sample, or 0, which tables also write for none."""
    with suppress(InputError):  # a column of that name may hold something else
        return table.number(number, "sample") or 0
    return 0


def _supported(
    first: Mapping[int, float], second: Mapping[int, float], recording: Recording, margin: float
) -> Mapping[int, float] | None:
    """Return the one of two sets of times that the recording bears out, if only one is.

    Times must lie within the recording, and should be within ``margin`` seconds of its triggers.
    """
    own = np.array([e.time for e in recording.all_events if not e.source.startswith(EVENTS)])

    def support(times: Mapping[int, float]) -> int:
        placed = [recording.event_time(time) for time in times.values()]
        if max(placed) > recording.duration + 1 or min(placed) < -1:
            return 0
        return 1 + 4 * sum(bool((np.abs(own - time) <= margin).any()) for time in placed)

    ranked = sorted([first, second], key=support)
    return ranked[1] if support(ranked[1]) > 4 * support(ranked[0]) else None
