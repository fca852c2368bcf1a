"""Reading the BIDS sidecars of a recording: channel types and status, positions and events."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from aadkit.core.channels import Position
from aadkit.core.errors import InputError, error_context, reading
from aadkit.io.eeg.recording import Event, Recording
from aadkit.io.tables import Table, is_blank, read_table

EVENTS = "events.tsv"
_EVENT_NAMES = ("trial_type", "value", "trigger", "event_type", "type")
_KINDS = {  # with the columns that each must have
    "channels.tsv": ["name"],
    EVENTS: ["onset"],
    "electrodes.tsv": ["name", "x", "y", "z"],
    "coordsystem.json": [],
}


def find(path: Path) -> dict[str, Path]:
    """Return a recording's sidecars by kind. They may be inherited from a folder above it."""
    stem = path.stem.removesuffix("_eeg")
    own = {kind: path.with_name(f"{stem}_{kind}") for kind in _KINDS}
    found = {kind: file if file.is_file() else _inherited(path, kind) for kind, file in own.items()}
    in_bids = path.name.startswith("sub-")
    return {kind: f for kind, f in found.items() if f and (in_bids or _has_columns(f, kind))}


def _has_columns(file: Path, kind: str) -> bool:
    """Tell whether a file has a sidecar's columns. A lab's own table may share only its name."""
    with file.open("rb") as content:
        header = content.readline().decode("utf-8-sig", "replace").casefold()
    return set(_KINDS[kind]) <= set(re.findall(r"\w+", header))


def _inherited(path: Path, kind: str) -> Path | None:
    if not (path.name.startswith("sub-") and path.absolute().parent.name == "eeg"):
        return None
    from mne_bids import get_bids_path_from_fname

    try:
        named = get_bids_path_from_fname(path.absolute(), check=False, verbose="error")
    except (KeyError, ValueError):  # its name only resembles BIDS's
        return None
    suffix, extension = kind.split(".")
    file: Path | None = named.find_matching_sidecar(suffix, f".{extension}", on_error="ignore")
    return file


def apply(recording: Recording, files: Mapping[str, Path]) -> Recording:
    """Return the recording with what the sidecars from ``find`` say, which overrides its own."""
    if path := files.get("channels.tsv"):
        recording = _with_channels(recording, read_table(path, ["name"]))
    if (path := files.get("electrodes.tsv")) and (frame := files.get("coordsystem.json")):
        placed = dict(_positions(read_table(path, ["name", "x", "y", "z"]), frame))
        recording = replace(recording, positions=placed or recording.positions)
    if path := files.get(EVENTS):
        recording = recording.with_events(_events(read_table(path, ["onset"], empty=True)))
    return recording


def _with_channels(recording: Recording, table: Table) -> Recording:
    rows = {row["name"].casefold(): row for row in table.rows.values()}
    own = [rows.get(name.casefold(), {}) for name in recording.channels]
    unknown_names = set(rows) - {name.casefold() for name in recording.channels}
    if unknown_names and not all(own):
        absent = next(name for name, row in zip(recording.channels, own, strict=True) if not row)
        raise InputError(
            f"{table.path} lists {rows[min(unknown_names)]['name']}, which the recording lacks, "
            f"and not its {absent}. Give the channels the same names in both."
        )
    before = zip(own, recording.types or [""] * len(own), strict=True)
    types = (kind if is_blank(row.get("type", "")) else row["type"] for row, kind in before)
    pairs = zip(recording.channels, own, strict=True)
    bads = (name for name, row in pairs if row.get("status", "").casefold() == "bad")
    return replace(recording, types=tuple(types), bads=(*recording.bads, *bads))


def _positions(table: Table, frame: Path) -> Iterator[tuple[str, Position]]:
    """Yield the electrodes' positions in metres, if the axes of their coordinate system are known.

    CapTrak's x points to the right, and that of the other known systems points forward.
    """
    with reading(frame, "JSON", "Correct it, or remove it."):
        described = json.loads(frame.read_text(encoding="utf-8-sig"))
        system = str(described.get("EEGCoordinateSystem")).casefold()
        unit = {"mm": 1e-3, "cm": 1e-2}.get(described.get("EEGCoordinateUnits"), 1.0)
    for row in table.rows.values() if system in ("captrak", "eeglab", "eeglab-hj", "ctf") else ():
        if not any(is_blank(row[axis]) for axis in "xyz"):
            with reading(table.path, "a table of positions", "Write x, y and z as numbers."):
                x, y, z = (unit * float(row[axis].replace(",", ".")) for axis in "xyz")
            yield row["name"], (x, y, z) if system == "captrak" else (-y, x, z)


def event_names(row: Mapping[str, str]) -> tuple[str, ...]:
    """Return the names by which a row of events.tsv can be found."""
    cells = (row.get(column, "") for column in _EVENT_NAMES)
    return tuple(cell for cell in cells if not is_blank(cell)) or ("event",)


def timed_rows(table: Table) -> dict[int, float]:
    """Return the onset of each row of events.tsv that has one, by row number, in order of time."""
    onsets = {}
    for number in table.rows:
        with error_context(f"row {number}"):
            if (onset := table.number(number, "onset")) is not None:
                onsets[number] = onset
    return dict(sorted(onsets.items(), key=lambda item: item[1]))


def _events(table: Table) -> Iterator[Event]:
    with error_context(table.path):
        for number, onset in timed_rows(table).items():
            duration = max(table.number(number, "duration") or 0, 0)
            yield Event(onset, event_names(table.rows[number]), EVENTS, duration)
