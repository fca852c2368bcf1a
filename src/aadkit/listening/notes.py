"""The schema of ``listening.json``, and the manifests that follow from it."""

import json
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import BaseModel, ConfigDict
from scipy import stats

from aadkit.core.errors import reading
from aadkit.io.eeg.channel_types import not_eeg
from aadkit.io.spreadsheet import as_text
from aadkit.store.digests import file_digest
from aadkit.store.files import write_text
from aadkit.store.stamps import Format, read_index

NOTES, CALIBRATION, LISTENED = "listening.json", "trials.csv", "listening.csv"
DECODER, HANDED, TAKES = "listener.aad", "handed", "takes"
FORMAT = Format("listener's folder", 2, "Restore it from a copy, or give another folder as --out.")


class Stored(BaseModel):
    """The base of the immutable values in ``listening.json``."""

    model_config = ConfigDict(frozen=True)


class Row(Stored):
    """A recording in a manifest.

    Attributes
    ----------
    name
        The name with which its files in ``takes/`` begin.
    condition, stimulus
        Its cells in the manifest.
    cued
        Whether a table of cues gives its labels.
    source
        What the listener heard, in words.
    """

    name: str
    condition: str
    stimulus: str = ""
    cued: bool = True
    source: str = ""


class Assessment(Stored):
    """The statement about the listener's decoder, by the rule of ``statement.py``.

    Attributes
    ----------
    blocks
        The names of the blocks that it was fitted on.
    accuracies
        Each block's held-out accuracy in single windows, or None if it could not be tested.
    accuracy, low, high
        The accuracy to expect of a blind test, and its 95 % interval. They take two tested blocks.
    test_seconds
        The length of that test. Where it is 0, the figures are of the blocks and predict none.
    grade, ended
        "usable", "weak" or "at chance", and whether calibration has come to its end.
    seen
        The number of blocks that the prior was trained on.
    heard, unchecked
        The fields of the decoder's verdict.
    checksum
        The checksum of its model file.
    """

    blocks: tuple[str, ...] = ()
    accuracies: tuple[float | None, ...] = ()
    accuracy: float | None = None
    low: float | None = None
    high: float | None = None
    test_seconds: float = 0.0
    grade: str = ""
    ended: bool = False
    seen: int = 0
    heard: bool = False
    unchecked: bool = False
    checksum: str = ""


class Score(Stored):
    """The outcome of one blind test.

    Attributes
    ----------
    take, time
        The name of its recording, and when it ended, in ISO 8601 with the local offset.
    decoder, checksum
        The decoder that was tested, in words, and the checksum of its file.
    source
        What the listener heard, in words.
    switches, followed
        The number of cued switches, and of those after which the decision moved to the cued side.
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
    time: str = ""
    decoder: str = "a decoder that was not noted"
    checksum: str = ""
    source: str = "the stories"
    switches: int
    followed: int | None = None
    accuracy: float
    chance: float
    chance_high: float
    p: float
    delay: float
    chance_delay: float

    @property
    def passed(self) -> bool:
        """Whether it is better than chance."""
        return self.p <= 0.05

    def __str__(self) -> str:
        when = f", at {datetime.fromisoformat(self.time):%H:%M on %Y-%m-%d}" if self.time else ""
        finding = "better" if self.passed else "not clearly better"
        right, chance, luck = (
            round(100 * x) for x in (self.accuracy, self.chance, self.chance_high)
        )
        words = (
            f"Blind test: {finding} than chance. Right {right} % of the time, where guessing gets "
            f"{chance} %, and up to {luck} % with luck (p = {self.p:.3f})."
        )
        if self.passed and self.followed is not None:
            words += (
                f" It followed {self.followed} of the {self.switches} switches, and was on the new "
                f"side {self.delay:.1f} s after a cue on average."
            )
        return f"{words} It tested {self.decoder}, with {self.source}{when}."


class Copy(Stored):
    """A file that the user gave, which is copied into ``handed/``.

    Attributes
    ----------
    name
        The user's name for it.
    checksum
        The checksum of the copy.
    """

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
    eeg, source_id, labels
        The last EEG stream's name, its LSL source_id, and the labels that it sent, if any.
    channels, electrodes
        The names under which its channels are recorded, and those of them that are EEG. Without
        ``electrodes``, the names tell.
    device
        The label of the last headphones.
    silent
        Whether the blocks are a dry run, in which a real listener heard nothing.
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
    source_id: str = ""
    labels: tuple[str, ...] = ()
    channels: tuple[str, ...] = ()
    electrodes: tuple[str, ...] = ()
    device: str = ""
    silent: bool = False
    handed: dict[str, Copy] = {}
    stories_key: str = ""
    blocks: tuple[Row, ...] = ()
    assessment: Assessment = Assessment()
    listened: tuple[Row, ...] = ()
    scores: tuple[Score, ...] = ()

    @property
    def eeg_by_name(self) -> tuple[str, ...]:
        """The channels that a reader of the recordings takes for EEG, by their names alone."""
        others = not_eeg(self.channels)
        return tuple(name for name in self.channels if name not in others)

    def blocks_beside(self, silent: bool) -> tuple[Row, ...]:
        """Return the blocks that a new one joins, since a dry run and real blocks never mix."""
        return self.blocks if silent == self.silent else ()

    @property
    def calibrated_seconds(self) -> float:
        """The second of the stories up to which the blocks have played them."""
        passages = (int(row.stimulus.rpartition("-")[2]) for row in self.blocks)
        return max(passages, default=0) * self.block_seconds

    def manifests(self) -> dict[str, bytes]:
        """Return the content of each manifest that has a row, by its file's name."""
        tables = {CALIBRATION: self.blocks, LISTENED: self.listened}
        return {name: self.manifest(rows) for name, rows in tables.items() if rows}

    def manifest(self, rows: Sequence[Row], takes: str = TAKES) -> bytes:
        """Return a manifest of these rows as CSV, with ``takes`` as the path to their files."""
        names_tell = self.electrodes in ((), self.eeg_by_name)
        picks = {} if names_tell else {"channels": ", ".join(self.electrodes)}
        scored, has_sources = {score.take for score in self.scores}, any(row.source for row in rows)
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
                **picks,
                **(
                    {"source": row.source, "scored": int(row.name in scored)} if has_sources else {}
                ),
                **({"origin": "simulated"} if self.simulated else {}),
            }
            for row in rows
        )
        return str(as_text(table).to_csv(index=False, lineterminator="\n")).encode()


def read_notes(folder: Path) -> Notes | None:
    """Read a folder's notes, if it has any."""
    if not (path := folder / NOTES).exists():
        return None
    with reading(path, "a listener's notes", FORMAT.remedy):
        return Notes.model_validate(upgrade(read_index(path, FORMAT), folder))


def write_notes(folder: Path, notes: Notes) -> None:
    """Write a folder's ``listening.json``."""
    write_text(folder / NOTES, json.dumps(FORMAT.stamp | notes.model_dump(mode="json"), indent=1))


def upgrade(stored: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Convert the notes of an earlier version to the present one.

    Version 1 kept no checksums, so the files count as they are. It derived the stories' key anew at
    each sitting, by another hash. It never checked what a prior was trained on, and tested on heard
    audio only where all the blocks had one passage. Its accuracy was the tracker's mean over the
    blocks, here with Wilson's interval for a decision every 10 s.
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
    if len(accuracies := assessment["accuracies"]) > 1:
        count = max(len(accuracies), round(len(accuracies) * stored["block_seconds"] / 10))
        mean = sum(accuracies) / len(accuracies)
        low, high = stats.binomtest(round(mean * count), count).proportion_ci(method="wilson")
        implied |= {"accuracy": mean, "low": min(low, mean), "high": max(high, mean)}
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
