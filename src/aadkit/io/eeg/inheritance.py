"""Finding the sidecars that apply to a recording, by the inheritance principle of BIDS.

A sidecar applies if it lies in the recording's folder or in one above it, up to the dataset's root,
and has no entity that the recording lacks. Of several, the one in the lowest folder counts.
"""

import re
from collections.abc import Iterator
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


def applicable(recording: Path, kind: str, space: str = "") -> Path | None:
    """Return the sidecar of a ``kind``, such as "events.tsv", that counts for a recording.

    The recording counts as having the entity ``space``, if one is given.
    """
    own = entities(unpacking.stem(recording)) | {("space", space)}
    for level in _candidates(recording, kind):
        if fitting := [file for file in level if level[file] <= own]:
            best = max(fitting, key=lambda file: len(level[file]))
            if rivals := [f for f in fitting if f != best and not level[f] < level[best]]:
                raise InputError(
                    f"{best} and {rivals[0].name} both apply to {recording.name}. BIDS allows one "
                    "in each folder: remove or rename the other."
                )
            return best
    return None


def spaces(recording: Path, kind: str) -> list[str]:
    """List the values of ``space`` among the sidecars of a kind, with "" for those without one."""
    found = (own for level in _candidates(recording, kind) for own in level.values())
    return list(dict.fromkeys(dict(own).get("space", "") for own in found))


def _candidates(recording: Path, kind: str) -> Iterator[dict[Path, Entities]]:
    """Yield, for each folder from the recording's up to the root, its files of a kind."""
    recording, name = recording.absolute(), re.compile(rf"(?:([^.].*)_)?{re.escape(kind)}", re.I)
    for folder in recording.parents[: recording.parents.index(root_of(recording)) + 1]:
        stems = {f: match[1] or "" for f in folder.iterdir() if (match := name.fullmatch(f.name))}
        yield {file: entities(stems[file]) for file in sorted(stems)}
