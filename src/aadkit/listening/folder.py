"""One listener's folder. ``listening.json`` says what it holds, and the manifests follow from that.

Recordings are only ever added: a block that is repeated leaves the manifest, and keeps its files.
"""

import json
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import BaseModel, ConfigDict

from aadkit.core.errors import InputError, reading, undone
from aadkit.io.spreadsheet import write_csv
from aadkit.store.files import make_folder, write_text
from aadkit.store.output import Layout, claim
from aadkit.store.stamps import Format, own_index, read_index

_ANOTHER = "Give another folder as --out."
_FORMAT = Format("listener's folder", 1, f"Restore it from a copy. Or: {_ANOTHER}")
_NOTES = "listening.json"
_HANDED = ("handed/story_1", "handed/story_2", "handed/decoder")
_FILES = (_NOTES, "trials.csv", "listening.csv", "listener.aad", *_HANDED)


def _recognise(folder: Path) -> Sequence[str]:
    return _FILES if own_index(folder / _NOTES, _FORMAT) else ()


class Stored(BaseModel):
    model_config = ConfigDict(frozen=True)


class Row(Stored):
    """A take in a manifest. In ``takes/``, its files begin with its ``name``."""

    name: str
    condition: str
    stimulus: str = ""
    cued: bool = True


class Assessment(Stored):
    """Of the ``blocks`` with these names: each one's held-out accuracy, which is None if the prior
    was trained on it, and the fit's ``grade``. ``heard`` and ``unchecked`` are its verdict's."""

    blocks: tuple[str, ...] = ()
    accuracies: tuple[float | None, ...] = ()
    grade: str = ""
    heard: bool = False
    unchecked: bool = False


class Score(Stored):
    """Of one blind test. Delays are seconds; ``chance_high`` is passed by luck one time in 20."""

    take: str
    switches: int
    accuracy: float
    chance: float
    chance_high: float
    p: float
    delay: float
    chance_delay: float


class Notes(Stored):
    """``handed`` has the user's name for each file that was copied in."""

    subject: str = "S01"
    simulated: bool = False
    seed: int = 0
    block_seconds: float = 0.0
    eeg: str = ""
    device: str = ""
    channels: tuple[str, ...] = ()
    handed: dict[str, str] = {}
    blocks: tuple[Row, ...] = ()
    assessment: Assessment = Assessment()
    listened: tuple[Row, ...] = ()
    scores: tuple[Score, ...] = ()


class Folder:
    """Holds ``path`` until it is closed, unless that is someone else's."""

    def __init__(self, path: Path, subject: str | None, simulated: bool, seed: int) -> None:
        self.path = path.absolute()
        self.calibration, self.listened = self.path / "trials.csv", self.path / "listening.csv"
        self.decoder, self.results = self.path / "listener.aad", self.path / "results"
        self._claim = ExitStack()
        layout = Layout("listener", _FILES, _FILES, recognise=_recognise)
        busy = f"Another `aadkit listen` is using {path}. Stop that one."
        self.output = self._claim.enter_context(claim(self.path, layout, if_busy=busy))
        with undone(self.close):
            if not (path / _NOTES).exists() and any(p.name[0] != "." for p in path.iterdir()):
                raise InputError(
                    f"{path} holds files that `aadkit listen` did not write. {_ANOTHER}"
                )
            self.notes = self._read()
            self.claim(subject, simulated=simulated, seed=seed)

    def _read(self) -> Notes:
        if not (path := self.path / _NOTES).exists():
            return Notes()
        with reading(path, "a listener's notes", _FORMAT.remedy):
            return Notes.model_validate(read_index(path, _FORMAT))

    def close(self) -> None:
        self._claim.close()

    @property
    def has_data(self) -> bool:
        return bool(self.notes.blocks or self.notes.listened)

    def claim(self, subject: str | None, **traits: Any) -> None:
        """Note who listens. Once there are recordings, that must stay the same."""
        traits["subject"] = self.notes.subject if subject is None else _name(subject)
        other = [key for key, value in traits.items() if value != getattr(self.notes, key)]
        if other and self.has_data:
            whose = f"{'the simulated ' * self.notes.simulated}listener {self.notes.subject}"
            how = {"channels": " with other electrodes", "seed": " with another --seed"}
            raise InputError(
                f"{self.path} holds recordings of {whose}{how.get(other[0], '')}, which are never "
                f"overwritten or mixed with others. {_ANOTHER}"
            )
        self.note(**traits)

    def note(self, **changes: Any) -> None:
        """Change the notes, and with them any manifest."""
        with self.noting(**changes):
            pass

    @contextmanager
    def noting(self, **changes: Any) -> Iterator[Path]:
        """Do so together with the files that the block writes into the folder that it is given."""
        notes = self.notes.model_copy(update=changes)
        with self.output.staged() as staging:
            yield staging
            for key, path in [("blocks", self.calibration), ("listened", self.listened)]:
                if key in changes:
                    write_csv(staging / path.name, _manifest(notes, changes[key]))
            stored = _FORMAT.stamp | notes.model_dump(mode="json")
            write_text(staging / _NOTES, json.dumps(stored, indent=1))
        self.notes = notes

    def handed(self, kind: str) -> Path | None:
        """The copy of a file that the user gave."""
        return self.path / "handed" / kind if kind in self.notes.handed else None

    def keep(self, kind: str, source: Path, name: str) -> None:
        """Copy a file in, so that the next sitting has it too."""
        with self.noting(handed=self.notes.handed | {kind: name}) as staging:
            make_folder(staging / "handed")
            shutil.copyfile(source, staging / "handed" / kind)

    def next_take(self) -> Path:
        """The stem of files that do not exist yet."""
        make_folder(takes := self.path / "takes")
        taken = [int(n[0]) for path in takes.iterdir() if (n := re.match(r"\d+", path.name))]
        return takes / f"{max(taken, default=0) + 1:03}"


def _name(subject: str) -> str:
    if not re.fullmatch(r"\w[\w .-]{0,39}", subject := str(subject).strip()):
        raise InputError(
            f"The listener's name {subject!r} must be 1 to 40 letters, digits, spaces, dots or "
            "dashes. A code such as S01 keeps them anonymous."
        )
    return subject


def _manifest(notes: Notes, rows: Sequence[Row]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "subject": notes.subject,
            "trial": row.name,
            "eeg": f"takes/{row.name}.vhdr",
            "stream_1": f"takes/{row.name}.wav#1",
            "stream_2": f"takes/{row.name}.wav#2",
            "attended": f"takes/{row.name}_cues.csv" * row.cued,
            "stimulus": row.stimulus,
            "condition": row.condition,
            **({"origin": "simulated"} if notes.simulated else {}),
        }
        for row in rows
    )
