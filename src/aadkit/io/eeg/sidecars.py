"""Reading the BIDS sidecars of a recording: channel types and status, positions and events."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from aadkit.core.channels import Position
from aadkit.core.columns import folded
from aadkit.core.errors import InputError, reading
from aadkit.io.eeg import events_tsv, inheritance, unpacking
from aadkit.io.eeg.events_tsv import EVENTS
from aadkit.io.eeg.recording import Recording
from aadkit.io.tables import Table, is_blank, read_table

_CHANNELS, _ELECTRODES, _FRAME = "channels.tsv", "electrodes.tsv", "coordsystem.json"
_KINDS = {  # with the columns that each must have
    _CHANNELS: ["name"],
    EVENTS: ["onset"],
    _ELECTRODES: ["name", "x", "y", "z"],
    _FRAME: [],
}
_SYSTEMS = ("captrak", "eeglab", "eeglab-hj", "ctf")  # the coordinate systems whose axes are known


def find(path: Path) -> dict[str, Path]:
    """Return a recording's sidecars by kind. In BIDS they may be inherited from a folder above."""
    if not (path.name.startswith("sub-") and path.absolute().parent.name == "eeg"):
        stem = unpacking.stem(path).removesuffix("_eeg")
        own = {kind: path.with_name(f"{stem}_{kind}") for kind in _KINDS}
        return {
            kind: file for kind, file in own.items() if file.is_file() and _has_columns(file, kind)
        }
    found = {kind: inheritance.applicable(path, kind) for kind in (_CHANNELS, EVENTS)}
    for space in inheritance.spaces(path, _ELECTRODES):
        table, frame = (inheritance.applicable(path, kind, space) for kind in (_ELECTRODES, _FRAME))
        if table and frame and _frame(frame)[0] in _SYSTEMS:
            found = {_ELECTRODES: table, _FRAME: frame} | found
    return {kind: file for kind, file in found.items() if file}


def _has_columns(file: Path, kind: str) -> bool:
    """Tell whether a file has a sidecar's columns. A lab's own table may share only its name."""
    with file.open("rb") as content:
        header = content.readline().decode("utf-8-sig", "replace").casefold()
    return set(_KINDS[kind]) <= set(re.findall(r"\w+", header))


def apply(recording: Recording, files: Mapping[str, Path]) -> Recording:
    """Return the recording with what the sidecars from ``find`` say, which overrides its own."""
    if path := files.get(_CHANNELS):
        recording = _with_channels(recording, read_table(path, ["name"]))
    if (path := files.get(_ELECTRODES)) and (frame := files.get(_FRAME)):
        placed = dict(_positions(read_table(path, ["name", "x", "y", "z"]), frame))
        recording = replace(recording, positions=placed or recording.positions)
    if path := files.get(EVENTS):
        table = read_table(path, ["onset"], empty=True)
        recording = recording.with_events(events_tsv.events(table, recording))
    return recording


def _with_channels(recording: Recording, table: Table) -> Recording:
    rows = {folded(row["name"]): row for row in table.rows.values()}
    own = [rows.get(folded(name), {}) for name in recording.channels]
    unknown_names = set(rows) - set(map(folded, recording.channels))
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


def _frame(path: Path) -> tuple[str, float]:
    """Return the system's name in a coordsystem.json, in lower case, and its unit in metres."""
    with reading(path, "JSON", "Correct it, or remove it."):
        described = json.loads(path.read_text(encoding="utf-8-sig"))
        unit = {"mm": 1e-3, "cm": 1e-2}.get(described.get("EEGCoordinateUnits"), 1.0)
        return str(described.get("EEGCoordinateSystem")).casefold(), unit


def _positions(table: Table, frame: Path) -> Iterator[tuple[str, Position]]:
    """Yield the electrodes' positions in metres, if the axes of their coordinate system are known.

    CapTrak's x points to the right, and that of the other known systems points forward.
    """
    system, unit = _frame(frame)
    for row in table.rows.values() if system in _SYSTEMS else ():
        if not any(is_blank(row[axis]) for axis in "xyz"):
            with reading(table.path, "a table of positions", "Write x, y and z as numbers."):
                x, y, z = (unit * float(row[axis].replace(",", ".")) for axis in "xyz")
            yield row["name"], (x, y, z) if system == "captrak" else (-y, x, z)
