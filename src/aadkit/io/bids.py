"""A BIDS folder as the rows of a manifest. BIDS has no field for talkers or attention, so options
say where they are."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, PositiveFloat, field_validator

from aadkit.core.errors import InputError, about
from aadkit.core.options import Options
from aadkit.core.progress import log
from aadkit.io.eeg import sidecars
from aadkit.io.events import names_talker
from aadkit.io.tables import Table, is_blank, read_table
from aadkit.io.triggers import answers_to, likely_starts

Cells = dict[str, str]
_RECORDING = re.compile(r"sub-.*_eeg\.(edf|bdf|vhdr|set|fif|xdf|cnt|cdt)", re.IGNORECASE)
_ENTITIES = ("session", "task", "acquisition", "run")
_GROUPS = ("stimulus", "speakers", "condition")
_SHORTEST = 5.0  # seconds; an event that lasts less marks a moment, and not a whole trial


class BidsOptions(Options):
    """docs/data.md describes each option. Most take a column of events.tsv, or a pattern in which
    ``{column}`` stands for one."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    trigger: tuple[str, ...] = ()
    streams: tuple[str, ...] = ()
    attended: str = ""
    codes: tuple[str, ...] = ()
    stream_rate: PositiveFloat | None = None
    eeg_start: float | None = None
    task: str = ""
    session: str = ""
    stimulus: str = "stimulus"
    speakers: str = "speakers"
    condition: str = "condition"

    @field_validator("trigger", "streams", "codes", mode="before")
    @classmethod
    def _split(cls, value: Any) -> Any:
        return re.split(r"\s*[+,]\s*", str(value)) if isinstance(value, str | int) else value


def recordings(files: Sequence[Path]) -> list[Path]:
    """The EEG files that are laid out as BIDS. Derived ones count where there are no others."""
    found = [f for f in files if _RECORDING.fullmatch(f.name) and f.parent.name == "eeg"]
    return [f for f in found if {"derivatives", "sourcedata"}.isdisjoint(f.parts[-5:])] or found


def root_of(recording: Path) -> Path:
    """The folder that holds the listeners' folders."""
    return next(
        (p.parent for p in recording.parents if p.name.startswith("sub-")), recording.parent
    )


def subject_of(path: Path) -> str:
    """A listener goes by their label, without ``sub-``."""
    return path.name.partition("_")[0].removeprefix("sub-")


def columns(paths: Sequence[Path]) -> list[str]:
    """The columns of these recordings' events."""
    files = filter(None, (sidecars.find(path).get(sidecars.EVENTS) for path in paths))
    tables = (read_table(file, ["onset"], empty=True) for file in files)
    return list(dict.fromkeys(column for table in tables for column in table.columns))


def rows(paths: Sequence[Path], options: BidsOptions, folder: Path) -> list[Cells]:
    """A row for each trial of these recordings, with paths relative to ``folder``. What neither
    the options nor the events' own columns give is left empty."""
    from mne_bids import get_entities_from_fname

    named = {path: get_entities_from_fname(path.name, on_error="ignore") for path in paths}
    for key, wanted in (("task", options.task), ("session", options.session)):
        present = sorted({entities[key] or "" for entities in named.values()})
        if wanted and wanted not in present:
            raise InputError(f"There is no {key} {wanted}. Choose among: {', '.join(present)}.")
        named = {path: e for path, e in named.items() if not wanted or e[key] == wanted}
    differing = [key for key in _ENTITIES if len({e[key] for e in named.values()}) > 1]
    found = []
    for path, entities in named.items():
        prefix = "".join(f"{entities[key]}-" for key in differing if entities[key])
        own = list(_trials(path, {k: v for k, v in entities.items() if v}, options, folder))
        if not own:
            log.warning("%s has none of the events that start a trial, and is left out.", path)
        found += [row | {"trial": prefix + row["trial"]} for row in own]
    return found


def _trials(
    path: Path, entities: Mapping[str, str], options: BidsOptions, folder: Path
) -> Iterator[Cells]:
    file = sidecars.find(path).get(sidecars.EVENTS)
    if file is None:
        return
    table = read_table(file, ["onset"], empty=True)
    with about(file):
        events = sidecars.timed_rows(table)
        for place, (number, trigger) in enumerate(_starts(table, events, options), 1):
            row = table.rows[number]
            fields = {**row, **entities, "trial": str(place)}
            alike = {events[n] for n in events if answers_to(_names(table, n), trigger)}
            streams = options.streams or table.numbered("stream") or ("", "")
            sounds = [_sound(root_of(path), _fill(pattern, fields), folder) for pattern in streams]
            lasts = table.number(number, "duration") or 0
            yield {
                "subject": subject_of(path),
                "trial": str(place),
                "eeg": relative(path, folder),
                "trigger": f"{sidecars.EVENTS}:{trigger}",
                "occurrence": str(sum(onset <= events[number] for onset in alike)),
                "eeg_start": _text(options.eeg_start),
                "duration": _text(lasts if lasts >= _SHORTEST else None),
                **{f"stream_{k}": sound for k, sound in enumerate(sounds, 1)},
                "stream_rate": _text(options.stream_rate),
                **_labels(table, fields, options, folder),
                **{g: _fill(getattr(options, g), fields, optional=g) for g in _GROUPS},
            }


def _names(table: Table, number: int) -> tuple[str, ...]:
    return sidecars.event_names(table.rows[number])


def _starts(
    table: Table, onsets: Mapping[int, float], options: BidsOptions
) -> list[tuple[int, str]]:
    """The rows that start a trial, each with the name by which it is found."""
    names = {n: _names(table, n)[0] for n in onsets}
    if options.trigger:
        asked = ((n, t) for n in onsets for t in options.trigger if answers_to(_names(table, n), t))
        return list(dict(asked).items())
    columns = [c for c in options.streams or table.numbered("stream") if c in table.columns]
    if columns:
        return [(n, names[n]) for n in onsets if not is_blank(table.rows[n][columns[0]])]
    if options.streams:
        raise InputError(
            "say which of its events start a trial, as in --reader trigger=A+B. It has: "
            f"{', '.join(dict.fromkeys(names.values()))[:300]}."
        )
    likely = likely_starts([(onsets[n], names[n]) for n in onsets])
    return [(n, names[n]) for n in onsets if names[n] in likely]


def _fill(pattern: str, fields: Mapping[str, str], optional: str = "") -> str:
    """A column's cell, or a pattern with its fields filled in. The column ``optional`` may lack."""
    if pattern.casefold() in fields or pattern == optional:
        cell = fields.get(pattern.casefold(), "")
        return "" if is_blank(cell) else cell

    def field(match: re.Match[str]) -> str:
        if match[1].casefold() not in fields:
            raise InputError(
                f"it has no column {match[1]} for {pattern!r}. Use: {', '.join(fields)}."
            )
        return fields[match[1].casefold()].zfill(int(match[2] or 0))

    return re.sub(r"\{(\w+)(?::0(\d))?\}", field, pattern)


def _sound(root: Path, name: str, folder: Path) -> str:
    """BIDS keeps sound in the folder stimuli, and names it from there."""
    file = name.partition("#")[0]
    places = (place for place in (root / "stimuli", root, Path()) if (place / file).is_file())
    return name and relative(next(places, root / "stimuli") / name, folder)


def _labels(table: Table, fields: Mapping[str, str], options: BidsOptions, folder: Path) -> Cells:
    """The events' own labels may switch within a trial. Any other column holds for all of it."""
    if (
        options.attended.casefold() in ("", "attended")
        and not options.codes
        and names_talker(table)
    ):
        return {"attended": relative(table.path, folder), "onsets_from": "recording"}
    label = _fill(options.attended or "attended", fields, optional="attended")
    if label and options.codes:
        fitting = [k for k, code in enumerate(options.codes, 1) if _is_code(label, code)]
        if len(fitting) != 1:
            raise InputError(
                f"the label {label!r} is not one of the codes {'+'.join(options.codes)}. Give the "
                "label of each stream, in their order."
            )
        return {"attended": str(fitting[0])}
    if label and not re.fullmatch(r"[1-9]\d?(\.0*)?|.+\.\w+", label):
        raise InputError(
            f"attended gives {label!r}, which is no talker's number from 1. Name one of its "
            f"columns ({', '.join(table.columns)}), and say which label stands for each stream, "
            "as in --reader codes=left+right."
        )
    return {"attended": label}


def _is_code(label: str, code: str) -> bool:
    return answers_to([label, *label.split("/")], code)


def _text(number: float | None) -> str:
    return "" if number is None else f"{number:.6f}".rstrip("0").rstrip(".")


def relative(path: Path, folder: Path) -> str:
    """A path as a manifest in ``folder`` gives it."""
    same_drive = path.absolute().anchor == folder.absolute().anchor
    return Path(os.path.relpath(path, folder) if same_drive else path.absolute()).as_posix()
