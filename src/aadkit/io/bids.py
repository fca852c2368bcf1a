"""Turning a BIDS folder into the rows of a manifest.

BIDS has no field for talkers or attention, so options say where they are.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from pydantic import ConfigDict, PositiveFloat

from aadkit.core.columns import column_name
from aadkit.core.errors import InputError, error_context
from aadkit.core.options import Joined, Options
from aadkit.core.progress import log
from aadkit.io.eeg import sidecars
from aadkit.io.events import names_talker
from aadkit.io.manifest import is_read
from aadkit.io.tables import Table, is_blank, lacks_value, read_table
from aadkit.io.triggers import likely_starts, matches_trigger

Cells = dict[str, str]
_RECORDING = re.compile(r"sub-.*_eeg\.(edf|bdf|vhdr|set|fif|xdf|cnt|cdt)", re.IGNORECASE)
_ENTITIES = ("session", "task", "acquisition", "run")
_PARTICIPANT = "participant_id"
_GROUPS = ("stimulus", "speakers", "condition")
_MIN_TRIAL_SECONDS = 5.0  # seconds; an event that lasts less marks a moment, and not a whole trial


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
    task: str = ""
    session: str = ""
    stimulus: str = "stimulus"
    speakers: str = "speakers"
    condition: str = "condition"


def recordings(files: Sequence[Path]) -> list[Path]:
    """Select the EEG files that are laid out as BIDS. Derived ones count only without others."""
    found = [f for f in files if _RECORDING.fullmatch(f.name) and f.parent.name == "eeg"]
    return [f for f in found if {"derivatives", "sourcedata"}.isdisjoint(f.parts[-5:])] or found


def root_of(recording: Path) -> Path:
    """Return the folder that holds the listeners' folders, given one recording in it."""
    return next(
        (p.parent for p in recording.parents if p.name.startswith("sub-")), recording.parent
    )


def subject_of(path: Path) -> str:
    """Return the listener's label in a file's name, without ``sub-``."""
    return path.name.partition("_")[0].removeprefix("sub-")


def _event_tables(paths: Sequence[Path]) -> list[Table]:
    files = filter(None, (sidecars.find(path).get(sidecars.EVENTS) for path in paths))
    return [read_table(file, ["onset"], empty=True) for file in files]


def _listed_events(tables: Sequence[Table]) -> str:
    """List the events' names for a message."""
    return ", ".join(dict.fromkeys(_event_names(t, n)[0] for t in tables for n in t.rows))[:300]


def columns(paths: Sequence[Path]) -> list[str]:
    """Return the columns that these recordings' events.tsv files have."""
    return list(dict.fromkeys(column for table in _event_tables(paths) for column in table.columns))


def rows(paths: Sequence[Path], options: BidsOptions, folder: Path) -> list[Cells]:
    """Return a manifest row for each trial of these recordings.

    A cell that neither the options nor the events' own columns give is left empty. Each row also
    has its recording's session, task and run, and its listener's columns of participants.tsv.

    Parameters
    ----------
    paths
        The recordings.
    options
        They say which events start a trial, and where its talkers and labels are.
    folder
        The folder that the rows' paths are relative to.
    """
    from mne_bids import get_entities_from_fname

    named = {path: get_entities_from_fname(path.name, on_error="ignore") for path in paths}
    for key, wanted in (("task", options.task), ("session", options.session)):
        present = sorted({entities[key] or "" for entities in named.values()})
        if wanted and wanted not in present:
            raise InputError(f"There is no {key} {wanted}. Choose among: {', '.join(present)}.")
        named = {path: e for path, e in named.items() if not wanted or e[key] == wanted}
    differing = [key for key in _ENTITIES if len({e[key] for e in named.values()}) > 1]
    found, without, participants = [], [], _participants(root_of(paths[0]))
    for path, entities in named.items():
        prefix = "".join(f"{entities[key]}-" for key in differing if entities[key])
        own = list(_trial_rows(path, {k: v for k, v in entities.items() if v}, options, folder))
        without += [] if own else [path]
        known = {key: entities[key] for key in _ENTITIES if entities[key]}
        known |= participants.get(subject_of(path), {})
        found += [
            row | {"trial": prefix + row["trial"]} | {k: row.get(k) or v for k, v in known.items()}
            for row in own
        ]
    if options.trigger and not found:
        raise InputError(
            f"{root_of(paths[0])}: no events.tsv has {' or '.join(options.trigger)}. Give trigger "
            f"one of: {_listed_events(_event_tables(without)) or 'none, for they have no events'}."
        )
    for path in without if found else ():
        log.warning("%s has none of the events that start a trial, and is left out.", path)
    return found


def _participants(root: Path) -> dict[str, Cells]:
    """Return each listener's cells in participants.tsv, by their label.

    A column that would mean something else in a manifest, such as the ``duration`` of an illness,
    is renamed to ``participant_duration``.
    """
    if not (path := root / "participants.tsv").is_file():
        return {}
    table = read_table(path, [_PARTICIPANT], empty=True)
    renamed = {
        column: f"participant_{column}" if is_read(column) and column != "condition" else column
        for column in table.columns
        if column != _PARTICIPANT
    }
    found: dict[str, Cells] = {}
    for number, row in table.rows.items():
        cells = {new: "" if lacks_value(row[old]) else row[old] for old, new in renamed.items()}
        if found.setdefault(row[_PARTICIPANT].removeprefix("sub-"), cells) != cells:
            raise InputError(f"{path}, row {number}: {row[_PARTICIPANT]} has two rows. Keep one.")
    return found


def _trial_rows(
    path: Path, entities: Mapping[str, str], options: BidsOptions, folder: Path
) -> Iterator[Cells]:
    if not (tables := _event_tables([path])):
        return
    table = tables[0]
    with error_context(table.path):
        events = sidecars.timed_rows(table)
        for place, (number, trigger) in enumerate(_trial_starts(table, events, options), 1):
            # pandas writes whole numbers as 1.0 in a column that has an n/a.
            row = {c: re.sub(r"^(\d+)\.0$", r"\1", cell) for c, cell in table.rows[number].items()}
            fields = {"trial": str(place), **row, **entities}
            alike = {events[n] for n in events if matches_trigger(_event_names(table, n), trigger)}
            streams = options.streams or table.numbered("stream") or ("", "")
            _check_streams(table, streams)
            sounds = [
                _sound_path(root_of(path), _fill_pattern(pattern, fields), folder)
                for pattern in streams
            ]
            lasts = table.number(number, "duration") or 0
            yield {
                "subject": subject_of(path),
                "trial": str(place),
                "eeg": relative(path, folder),
                "trigger": f"{sidecars.EVENTS}:{trigger}",
                "occurrence": str(sum(onset <= events[number] for onset in alike)),
                "eeg_start": _format_number(options.eeg_start),
                "duration": _format_number(lasts if lasts >= _MIN_TRIAL_SECONDS else None),
                **{f"stream_{k}": sound for k, sound in enumerate(sounds, 1)},
                "stream_rate": _format_number(options.stream_rate),
                **_label_cells(table, fields, options, folder),
                **{g: _fill_pattern(getattr(options, g), fields, optional=g) for g in _GROUPS},
            }


def _check_streams(table: Table, streams: Sequence[str]) -> None:
    plain = (name for name in streams if name and not re.search(r"[.{]", name))
    absent = [name for name in plain if column_name(name) not in table.columns]
    if absent:
        raise InputError(
            f"it has no column {absent[0]}. Give streams a column or a file's pattern for each "
            "talker, as in streams=left_file+right_{trial}.wav. Its columns are "
            f"{', '.join(table.columns)}."
        )


def _event_names(table: Table, number: int) -> tuple[str, ...]:
    return sidecars.event_names(table.rows[number])


def _trial_starts(
    table: Table, onsets: Mapping[int, float], options: BidsOptions
) -> list[tuple[int, str]]:
    """Return the number of each row that starts a trial, with the trigger that finds it."""
    names = {n: _event_names(table, n)[0] for n in onsets}
    if options.trigger:
        asked = (
            (n, t)
            for n in onsets
            for t in options.trigger
            if matches_trigger(_event_names(table, n), t)
        )
        return list(dict(asked).items())
    streams = map(column_name, options.streams or table.numbered("stream"))
    columns = [column for column in streams if column in table.columns]
    if columns:
        return [(n, names[n]) for n in onsets if not is_blank(table.rows[n][columns[0]])]
    if options.streams:
        raise InputError(
            "say which of its events start a trial, as in --reader trigger=A+B. It has: "
            f"{_listed_events([table])}."
        )
    likely = likely_starts([(onsets[n], names[n]) for n in onsets])
    return [(n, names[n]) for n in onsets if names[n] in likely]


def _fill_pattern(pattern: str, fields: Mapping[str, str], optional: str = "") -> str:
    """Return a column's cell, or a pattern with its fields filled in.

    The column named by ``optional`` may be absent.
    """
    if column_name(pattern) in fields or pattern == optional:
        cell = fields.get(column_name(pattern), "")
        return "" if is_blank(cell) else cell

    def field(match: re.Match[str]) -> str:
        if column_name(match[1]) not in fields:
            raise InputError(
                f"it has no column {match[1]} for {pattern!r}. Use: {', '.join(fields)}."
            )
        return fields[column_name(match[1])].zfill(int(match[2] or 0))

    return re.sub(r"\{([\w -]+)(?::0(\d))?\}", field, pattern)


def _sound_path(root: Path, name: str, folder: Path) -> str:
    """Return a sound's path from ``folder``. BIDS names it relative to the folder stimuli."""
    file = name.partition("#")[0]
    places = (place for place in (root / "stimuli", root, Path()) if (place / file).is_file())
    return name and relative(next(places, root / "stimuli") / name, folder)


def _label_cells(
    table: Table, fields: Mapping[str, str], options: BidsOptions, folder: Path
) -> Cells:
    """Return a trial's cells for attention.

    The events' own labels may switch within a trial. Any other column holds for all of it.
    """
    if (
        options.attended.casefold() in ("", "attended")
        and not options.codes
        and names_talker(table)
    ):
        return {"attended": relative(table.path, folder), "onsets_from": "recording"}
    label = _fill_pattern(options.attended or "attended", fields, optional="attended")
    if label and options.codes:
        fitting = [k for k, code in enumerate(options.codes, 1) if _is_code(label, code)]
        if len(fitting) != 1:
            raise InputError(
                f"the label {label!r} is not one of the codes {'+'.join(options.codes)}. Give the "
                "label of each stream, in their order."
            )
        return {"attended": str(fitting[0])}
    if label and not re.fullmatch(r"[1-9]\d?(\.0*)?|.+\.[a-zA-Z]\w*", label):
        raise InputError(
            f"attended gives {label!r}, which is no talker's number from 1. Name one of its "
            f"columns ({', '.join(table.columns)}), and say which label stands for each stream, "
            "as in --reader codes=left+right."
        )
    return {"attended": label}


def _is_code(label: str, code: str) -> bool:
    return matches_trigger([label, *label.split("/")], code)


def _format_number(number: float | None) -> str:
    return "" if number is None else f"{number:.6f}".rstrip("0").rstrip(".")


def relative(path: Path, folder: Path) -> str:
    """Return a path relative to ``folder``, or an absolute one if it is on another drive."""
    same_drive = path.absolute().anchor == folder.absolute().anchor
    return Path(os.path.relpath(path, folder) if same_drive else path.absolute()).as_posix()
