"""The schema of ``listening.json``, and the manifests that follow from it."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import BaseModel, ConfigDict

from aadkit.core.errors import reading
from aadkit.io.spreadsheet import as_text
from aadkit.store.digests import file_digest
from aadkit.store.files import write_text
from aadkit.store.stamps import Format, read_index

NOTES, CALIBRATION, LISTENED = "listening.json", "trials.csv", "listening.csv"
DECODER, HANDED, TAKES = "listener.aad", "handed", "takes"
_FORMAT = Format("listener's folder", 2, "Restore it from a copy, or give another folder as --out.")


class Stored(BaseModel):
    """The base of the immutable values in ``listening.json``."""

    model_config = ConfigDict(frozen=True)


class Row(Stored):
    """A recording in a manifest. Its files in ``takes/`` begin with its ``name``.

    If it is ``cued``, a table of cues gives its labels.
    """

    name: str
    condition: str
    stimulus: str = ""
    cued: bool = True


class Assessment(Stored):
    """The cross-validation of the listener's decoder.

    Attributes
    ----------
    blocks
        The names of the blocks that it was fitted on.
    accuracies
        Each block's held-out accuracy, which is None if the prior was trained on it.
    grade, heard, unchecked
        The fields of the decoder's verdict.
    checksum
        The checksum of its model file.
    """

    blocks: tuple[str, ...] = ()
    accuracies: tuple[float | None, ...] = ()
    grade: str = ""
    heard: bool = False
    unchecked: bool = False
    checksum: str = ""


class Score(Stored):
    """The outcome of one blind test.

    Attributes
    ----------
    take
        The name of its recording.
    switches
        The number of cued switches.
    accuracy, delay
        The share of correct windows, and the mean switch delay in seconds.
    chance, chance_delay
        The means of those two against random cues.
    chance_high
        The accuracy that random cues pass one time in 20.
    p
        The one-sided p-value of the accuracy.
    """

    take: str
    switches: int
    accuracy: float
    chance: float
    chance_high: float
    p: float
    delay: float
    chance_delay: float


class Copy(Stored):
    """A file that the user gave, with their ``name`` for it."""

    name: str
    checksum: str


class Notes(Stored):
    """The content of ``listening.json``.

    Attributes
    ----------
    subject, simulated, seed
        The listener's code, whether they are simulated, and the seed.
    block_seconds
        The length of a calibration block.
    eeg, device, channels
        The names of the last EEG stream, of the headphones, and of the channels.
    handed
        The files that the user gave, by their kind.
    stories_key
        A part of each passage's name. It never changes once there is a block, so a passage that
        comes round again gets the same name.
    blocks, listened
        The recordings of the calibration, and those of the listening and the blind tests.
    assessment, scores
        The cross-validation of the decoder, and the outcome of each blind test.
    """

    subject: str = "S01"
    simulated: bool = False
    seed: int = 0
    block_seconds: float = 0.0
    eeg: str = ""
    device: str = ""
    channels: tuple[str, ...] = ()
    handed: dict[str, Copy] = {}
    stories_key: str = ""
    blocks: tuple[Row, ...] = ()
    assessment: Assessment = Assessment()
    listened: tuple[Row, ...] = ()
    scores: tuple[Score, ...] = ()

    def manifests(self) -> dict[str, bytes]:
        """Return the content of each manifest that has a row, by its file's name."""
        tables = {CALIBRATION: self.blocks, LISTENED: self.listened}
        return {name: self.manifest(rows) for name, rows in tables.items() if rows}

    def manifest(self, rows: Sequence[Row], takes: str = TAKES) -> bytes:
        """Return a manifest of these rows as CSV, with ``takes`` as the path to their files."""
        table = pd.DataFrame(
            {
                "subject": self.subject,
                "trial": row.name,
                "eeg": f"{takes}/{row.name}.vhdr",
                "stream_1": f"{takes}/{row.name}.wav#1",
                "stream_2": f"{takes}/{row.name}.wav#2",
                "attended": f"{takes}/{row.name}_cues.csv" * row.cued,
                "stimulus": row.stimulus,
                "condition": row.condition,
                **({"origin": "simulated"} if self.simulated else {}),
            }
            for row in rows
        )
        return str(as_text(table).to_csv(index=False, lineterminator="\n")).encode()


def read_notes(folder: Path) -> Notes | None:
    """Read a folder's notes, if it has any."""
    if not (path := folder / NOTES).exists():
        return None
    with reading(path, "a listener's notes", _FORMAT.remedy):
        return Notes.model_validate(upgrade(read_index(path, _FORMAT), folder))


def write_notes(folder: Path, notes: Notes) -> None:
    """Write a folder's ``listening.json``."""
    write_text(folder / NOTES, json.dumps(_FORMAT.stamp | notes.model_dump(mode="json"), indent=1))


def upgrade(stored: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Convert the notes of an earlier version to the present one.

    Version 1 kept no checksums, so the files count as they are. It derived the stories' key anew at
    each sitting, by another hash. It never checked what a prior was trained on, and tested on heard
    audio only where all the blocks had one passage.
    """
    if stored["format_version"] > 1:
        return stored
    passages, assessment = [row["stimulus"] for row in stored["blocks"]], stored["assessment"]
    tested = bool(assessment["accuracies"])
    implied = {
        "heard": tested and len(set(passages)) == 1,
        "unchecked": tested and "decoder" in stored["handed"],
        "checksum": checksum_of(folder / DECODER),
    }
    return stored | {
        "handed": {
            kind: {"name": name, "checksum": checksum_of(folder / HANDED / kind)}
            for kind, name in stored["handed"].items()
        },
        "stories_key": passages[-1].split("-")[1] if passages else "",
        "assessment": implied | assessment,
    }


def checksum_of(path: Path) -> str:
    """Return a file's checksum, which is empty if there is no such file."""
    return file_digest(path) if path.is_file() else ""
