"""Turning the events.tsv of one BIDS recording into trials, as the cells of a manifest.

BIDS has no field for talkers or attention, so options say where they are.
"""

import re
from bisect import bisect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import ConfigDict, PositiveFloat

from aadkit.core.columns import column_name
from aadkit.core.errors import InputError
from aadkit.core.options import Joined, Options
from aadkit.io import bids_labels
from aadkit.io.bids_durations import MIN_TRIAL_SECONDS, PRECISION, durations
from aadkit.io.eeg.events_tsv import EVENTS, row_events, timed_rows
from aadkit.io.eeg.inheritance import root_of
from aadkit.io.eeg.recording import Event
from aadkit.io.events import attention_cells, names_talker
from aadkit.io.files import names_stream
from aadkit.io.lengths import SLACK
from aadkit.io.manifest_cells import GROUPS
from aadkit.io.paths import relative, spelt_path
from aadkit.io.row_streams import file_seconds
from aadkit.io.tables import Table, is_blank, is_missing
from aadkit.io.triggers import likely_starts, matches_trigger, matching, occurrences, unambiguous

Cells = dict[str, str]
_STIM_FILE = "stim_file"
_LATEST_TALKER = 10.0  # seconds after the first, at which a talker's row still joins that trial


class BidsOptions(Options):
    """The options of the BIDS reader, which docs/data.md describes.

    Most take a column of events.tsv, or a pattern in which ``{column}`` stands for one.
    """

    model_config = ConfigDict(coerce_numbers_to_str=True)

    trigger: Joined[str] = ()
    streams: Joined[str] = ()
    attended: str = ""
    codes: Joined[str] = ()
    stream_rate: PositiveFloat | None = None
    eeg_start: float | None = None
    duration: Literal["events", "streams"] | None = None
    task: str = ""
    session: str = ""
    stimulus: str = "stimulus"
    speakers: str = "speakers"
    condition: str = "condition"


@dataclass(frozen=True)
class _Trial:
    """The ``rows`` of one trial with their ``onsets``, and the trigger that finds the first.

    There are several rows if each names one talker.
    """

    rows: list[int]
    onsets: list[float]
    trigger: str
    occurrence: int


def listed_events(tables: Sequence[Table]) -> str:
    """List the events' names for a message."""
    names = (row_events(table, n, 0)[0].names[0] for table in tables for n in table.rows)
    return ", ".join(dict.fromkeys(names))[:300]


def trial_cells(
    path: Path, table: Table, entities: Mapping[str, str], options: BidsOptions, folder: Path
) -> list[Cells]:
    """Return the cells of each trial in a recording.

    Parameters
    ----------
    path, table, entities
        The recording, its events, and the entities in its name.
    options
        They say which events start a trial, and where its talkers and labels are.
    folder
        The folder that the cells' paths are relative to.
    """
    onsets = timed_rows(table)
    heard = cache(lambda name: file_seconds(folder / name.partition("#")[0], options.stream_rate))

    def sound(pattern: str, fields: Cells) -> str:
        name = _fill(pattern, fields)
        return "" if is_blank(name) else _sound_path(root_of(path), name, folder)

    named = options.streams or table.numbered("stream")
    patterns = named or [_STIM_FILE] * (_STIM_FILE in table.columns)
    _check_streams(table, patterns)
    talking = {}  # where each row may be one talker: the seconds of its sound
    if len(patterns) == 1 and column_name(patterns[0]) in table.columns:
        talking = {n: heard(sound(patterns[0], table.rows[n])) for n in onsets}
    trials = _trials(table, onsets, patterns, talking, options)
    if not named and all(len(trial.rows) == 1 for trial in trials):  # it may be the mixture
        patterns, trials = [], _trials(table, onsets, [], {}, options)
    ends = [*(trial.onsets[0] for trial in trials[1:]), np.inf]
    sounding = {n for n in onsets if _names_sound(table, n, patterns)}
    attended = attention_cells(table) if names_talker(table) else {}
    found = []
    for place, (trial, end) in enumerate(zip(trials, ends, strict=False), 1):
        rows = [_fields(table, n, place, entities) for n in trial.rows]
        sounds = [sound(pattern, row) for row in rows for pattern in patterns or ("", "")]
        late = (_number(trial.onsets[0] - onset or None) for onset in trial.onsets[1:])
        if options.attended.casefold() in ("", "attended") and not options.codes:
            label = bids_labels.from_events(table, attended, onsets, trial.rows, end, sounding)
        else:
            labels = [_fill(options.attended or "attended", row, "attended") for row in rows]
            label = bids_labels.from_cells(table, labels, options.codes)
        events = {"attended": relative(table.path, folder), "onsets_from": "recording"}
        found.append(
            {
                "trial": str(place),
                "trigger": trial.trigger,
                "occurrence": str(trial.occurrence),
                "eeg_start": _number(options.eeg_start),
                "duration": "",
                **{f"stream_{k}": name for k, name in enumerate(sounds, 1)},
                **{f"stream_start_{k}": start for k, start in enumerate(late, 2) if start},
                "stream_rate": _number(options.stream_rate),
                **(events if label is None else {"attended": label}),
                **{group: _group(getattr(options, group), rows, group) for group in GROUPS},
            }
        )
    lengths = [heard(cells["stream_1"]) for cells in found]
    if not options.trigger:
        _check_no_ends(trials, found, lengths)
    firsts = [trial.rows[0] for trial in trials]
    seconds = durations(
        path, table, firsts, np.array(lengths), options.duration, options.stream_rate
    )
    return [own | {"duration": _number(d or None)} for own, d in zip(found, seconds, strict=True)]


def _fields(table: Table, number: int, place: int, entities: Mapping[str, str]) -> Cells:
    """Return what a pattern may name in one row of the trial at this ``place``."""
    # pandas writes whole numbers as 1.0 in a column that has an n/a.
    row = {c: re.sub(r"^(\d+)\.0$", r"\1", cell) for c, cell in table.rows[number].items()}
    return {"trial": str(place), **row, **entities}


def _group(pattern: str, rows: Sequence[Cells], name: str) -> str:
    return "+".join(dict.fromkeys(filter(None, (_fill(pattern, row, name) for row in rows))))


def _check_no_ends(trials: Sequence[_Trial], found: Sequence[Cells], lengths: list[float]) -> None:
    """Refuse rows of which every second one lies at the end of the last, and names its sound."""
    pairs = range(0, len(trials) - 1, 2)
    if pairs and all(
        trials[n].trigger != trials[n + 1].trigger
        and found[n]["stream_1"] == found[n + 1]["stream_1"]
        and abs(trials[n + 1].onsets[0] - trials[n].onsets[0] - lengths[n]) < SLACK
        for n in pairs
    ):
        raise InputError(
            f"row {trials[1].rows[0]} names the sound of row {trials[0].rows[0]} where that ends. "
            "Say which events start a trial, as in --reader trigger=A+B."
        )


def _names_sound(table: Table, number: int, patterns: Sequence[str]) -> bool:
    """Tell whether a row has a cell in a column of streams. A stim_file may also be a picture."""
    cells = {name: table.rows[number].get(column_name(name), "") for name in patterns}
    return any(
        names_stream(c) if name == _STIM_FILE else not is_blank(c) for name, c in cells.items()
    )


def _check_streams(table: Table, streams: Sequence[str]) -> None:
    plain = (name for name in streams if name and not re.search(r"[.{]", name))
    absent = [name for name in plain if column_name(name) not in table.columns]
    if absent:
        raise InputError(
            f"it has no column {absent[0]}. Give streams a column or a file's pattern for each "
            "talker, as in streams=left_file+right_{trial}.wav. Its columns are "
            f"{', '.join(table.columns)}."
        )


def _trials(
    table: Table,
    onsets: Mapping[int, float],
    patterns: Sequence[str],
    talking: Mapping[int, float],
    options: BidsOptions,
) -> list[_Trial]:
    """Find the rows that start trials.

    Where each row names one talker, ``talking`` has the seconds of their sound, or 0 if that is
    unknown. Rows that sound together are then one trial, and a beep is none.
    """
    named = {n: row_events(table, n, onset) for n, onset in onsets.items()}
    events = [event for own in named.values() for event in own]
    times = cache(lambda trigger: [event.time for event in occurrences(events, trigger)])
    trials, longest = list[_Trial](), max(talking.values(), default=0)
    for number, name in _starts(table, named, events, patterns, options).items():
        onset = onsets[number]
        if 0 < talking.get(number, 0) < MIN_TRIAL_SECONDS <= longest:
            continue
        lasts = talking.get(trials[-1].rows[0], 0) if trials else 0
        reach = min(_LATEST_TALKER, lasts / 2) + PRECISION
        if trials and len(patterns) == 1 and onset - trials[-1].onsets[0] <= reach:
            trials[-1].rows.append(number)
            trials[-1].onsets.append(onset)
        else:
            is_plain = any(matches_trigger(event.names, name) for event in named[number])
            trigger = f"{EVENTS}:{name}" if is_plain else name
            trials.append(_Trial([number], [onset], trigger, bisect(times(trigger), onset)))
    return trials


def _starts(
    table: Table,
    named: Mapping[int, list[Event]],
    events: Sequence[Event],
    patterns: Sequence[str],
    options: BidsOptions,
) -> dict[int, str]:
    """Return the number of each row that starts a trial, with the trigger that finds it.

    ``named`` has each row's events, and ``events`` all of them.
    """
    if options.trigger:
        asked = {
            event: trigger
            for trigger in options.trigger
            for own in matching(events, trigger).values()
            for event in own
        }
        return {n: asked[event] for n, own in named.items() for event in own if event in asked}
    if any(column_name(pattern) in table.columns for pattern in patterns):
        rows = [n for n in named if _names_sound(table, n, patterns)]
    elif options.streams:
        raise InputError(
            "say which of its events start a trial, as in --reader trigger=A+B. It has: "
            f"{listed_events([table])}."
        )
    else:
        likely = likely_starts([(own[0].time, own[0].names[0]) for own in named.values()])
        rows = [n for n in named if named[n][0].names[0] in likely]
    trigger = cache(lambda source, name: unambiguous(events, source, name))
    return {n: trigger(named[n][0].source, named[n][0].names[0]) for n in rows}


def _fill(pattern: str, fields: Mapping[str, str], optional: str = "") -> str:
    """Return a column's cell, or a pattern with its fields filled in.

    The column named by ``optional`` may be absent. A pattern with a field of n/a gives nothing.
    """
    if column_name(pattern) in fields or pattern == optional:
        cell = fields.get(column_name(pattern), "")
        return "" if is_missing(cell) else cell
    used = []

    def field(match: re.Match[str]) -> str:
        if column_name(match[1]) not in fields:
            raise InputError(
                f"it has no column {match[1]} for {pattern!r}. Use: {', '.join(fields)}."
            )
        used.append(fields[column_name(match[1])])
        return used[-1].zfill(int(match[2] or 0))

    filled = re.sub(r"\{([\w -]+)(?::0(\d))?\}", field, pattern)
    return "" if any(map(is_missing, used)) else filled


def _sound_path(root: Path, name: str, folder: Path) -> str:
    """Return a sound's path from ``folder``. BIDS names it relative to the folder stimuli."""
    file, mark, channel = name.partition("#")
    places = [spelt_path(place, file) for place in (root / "stimuli", root, Path())]
    return relative(next(filter(Path.is_file, places), places[0]), folder) + mark + channel


def _number(number: float | None) -> str:
    """Write a number for a manifest, never with three decimals, which might be thousands."""
    digits = "" if number is None else f"{number:.6f}".rstrip("0").rstrip(".")
    return re.sub(r"(\.\d{3})$", r"\g<1>0", digits)
