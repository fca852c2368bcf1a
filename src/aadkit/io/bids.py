"""Turning a BIDS folder into the rows of a manifest.

``bids_events.py`` finds the trials in each recording.
"""

import re
from collections.abc import Sequence
from pathlib import Path

from aadkit.core.errors import InputError, error_context
from aadkit.core.progress import log
from aadkit.io.bids_events import BidsOptions, Cells, listed_events, trial_cells
from aadkit.io.eeg import sidecars
from aadkit.io.eeg.events_tsv import EVENTS
from aadkit.io.eeg.inheritance import root_of
from aadkit.io.manifest import is_read
from aadkit.io.paths import relative
from aadkit.io.tables import Table, is_missing, read_table

_RECORDING = re.compile(r"sub-.*_eeg\.(edf|bdf|vhdr|set|fif|xdf|cnt|cdt)(\.gz)?", re.IGNORECASE)
_ENTITIES = ("session", "task", "acquisition", "run")
_PARTICIPANT = "participant_id"


def recordings(files: Sequence[Path]) -> list[Path]:
    """Select the EEG files that are laid out as BIDS. Derived ones count only without others."""
    found = [f for f in files if _RECORDING.fullmatch(f.name) and f.parent.name == "eeg"]
    return [f for f in found if {"derivatives", "sourcedata"}.isdisjoint(f.parts[-5:])] or found


def subject_of(path: Path) -> str:
    """Return the listener's label in a file's name, without ``sub-``."""
    return path.name.partition("_")[0].removeprefix("sub-")


def _event_tables(paths: Sequence[Path]) -> list[Table]:
    files = filter(None, (sidecars.find(path).get(EVENTS) for path in paths))
    return [read_table(file, ["onset"], empty=True) for file in files]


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
        own, fields = [], {key: value for key, value in entities.items() if value}
        for table in _event_tables([path]):
            eeg = {"subject": subject_of(path), "trial": "", "eeg": relative(path, folder)}
            with error_context(table.path):
                own = [eeg | cells for cells in trial_cells(path, table, fields, options, folder)]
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
            f"one of: {listed_events(_event_tables(without)) or 'none, for they have no events'}."
        )
    for path in without if found else ():
        log.warning("%s has none of the events that start a trial, and is left out.", path)
    return _with_competing_talkers(found)


def _with_competing_talkers(found: list[Cells]) -> list[Cells]:
    """Leave out the trials in which no talkers compete, if they do in others."""
    counts = [sum(bool(re.fullmatch(r"stream_\d+", c) and row[c]) for c in row) for row in found]
    fewest = min(2, max(counts, default=0))
    if lone := [row for row, count in zip(found, counts, strict=True) if count < fewest]:
        log.warning(
            "%d trial(s) have fewer than %d streams, and are left out, as trial %s of %s is.",
            *(len(lone), fewest, lone[0]["trial"], lone[0]["eeg"]),
        )
    return [row for row, count in zip(found, counts, strict=True) if count >= fewest]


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
        cells = {new: "" if is_missing(row[old]) else row[old] for old, new in renamed.items()}
        if found.setdefault(row[_PARTICIPANT].removeprefix("sub-"), cells) != cells:
            raise InputError(f"{path}, row {number}: {row[_PARTICIPANT]} has two rows. Keep one.")
    return found
