"""Finding the sidecars that apply to a recording, by the inheritance principle of BIDS.

A sidecar applies if it lies in the recording's folder or in one above it, up to the dataset's root,
and has no entity that the recording lacks. Of several, the one in the lowest folder counts.
"""

import re
from pathlib import Path

from aadkit.core.columns import folded
from aadkit.core.errors import InputError
from aadkit.io.eeg import unpacking

Entities = frozenset[tuple[str, str]]


def root_of(recording: Path) -> Path:
    """Return the folder that holds the listeners' folders, given one recording in it."""
    listeners = (p.parent for p in recording.parents[:3] if p.name.startswith("sub-"))
    return next(listeners, recording.parent)


def entities(stem: str) -> Entities:
    """Return the key-value pairs in a name such as ``sub-01_task-aad``. Run 01 is run 1."""
    pairs = (part.partition("-") for part in folded(stem).split("_") if part)
    return frozenset((k, v.lstrip("0") if k == "run" else v) for k, _, v in pairs)


def applicable(recording: Path, kind: str, space: str = "") -> list[Path]:
    """List the sidecars of a ``kind``, such as "events.tsv", with the one that counts first.

    The recording counts as having the entity ``space``, if one is given.
    """
    own = entities(unpacking.stem(recording)) | {("space", space)}
    found: list[Path] = []
    for level in _candidates(recording, kind):
        fitting = sorted((f for f in level if level[f] <= own), key=lambda f: -len(level[f]))
        if not found and (rivals := [f for f in fitting[1:] if not level[f] < level[fitting[0]]]):
            raise InputError(
                f"{fitting[0]} and {rivals[0].name} both apply to {recording.name}. BIDS allows "
                "one in each folder: remove or rename the other."
            )
        found += fitting
    return found


def spaces(recording: Path, kind: str) -> list[str]:
    """List the values of ``space`` among the sidecars of a kind, with "" for those without one."""
    levels = _candidates(recording, kind)
    return list(
        dict.fromkeys(dict(own).get("space", "") for level in levels for own in level.values())
    )


def _candidates(recording: Path, kind: str) -> list[dict[Path, Entities]]:
    """Return, for each folder from the recording's up to the root, its files of a kind."""
    recording, name = recording.absolute(), re.compile(rf"(?:([^.].*)_)?{re.escape(kind)}", re.I)
    folders = recording.parents[: recording.parents.index(root_of(recording)) + 1]
    matches = {folder: filter(None, map(name.fullmatch, _names(folder))) for folder in folders}
    return [
        {folder / match[0]: entities(match[1] or "") for match in sorted(own, key=lambda m: m[0])}
        for folder, own in matches.items()
    ]


def _names(folder: Path) -> list[str]:
    return [file.name for file in folder.iterdir()]
