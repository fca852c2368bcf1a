"""The folder in which ``aadkit listen`` keeps one listener's recordings, decoder and notes.

The notes (``listening.json``) are the record of what was done. The manifests and the model file are
derived from them. Once the folder holds a recording it belongs to that listener, and a sitting with
another name or other electrodes is refused. Recordings are only ever added: a block that is
repeated leaves the manifest, and keeps its files.
"""

import re
import shutil
import time
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from aadkit.core.errors import InputError, explain, on_failure
from aadkit.core.progress import log
from aadkit.listening.notes import (
    CALIBRATION,
    DECODER,
    HANDED,
    NOTES,
    TAKES,
    Assessment,
    Notes,
    checksum_of,
    read_notes,
    write_notes,
)
from aadkit.store.arrays import read_arrays
from aadkit.store.files import make_folder
from aadkit.store.output import Layout, claim

STORIES = ("story_1", "story_2")
KINDS = (*STORIES, "decoder")  # of files that the user can hand in
_INTERNAL = (NOTES, *(f"{HANDED}/{kind}" for kind in KINDS))
_RETRY_SECONDS = 2.0


class Folder:
    """A listener's folder, which is locked against other runs until it is closed.

    The user may open or edit the derived files, such as a manifest in a spreadsheet. That never
    fails a recording: the notes are saved, the user's file stays as it is, and writing it is tried
    again later.

    Attributes
    ----------
    notes
        The content of ``listening.json``.
    calibration, decoder
        The paths of the blocks' manifest, and of the model file.
    takes, results
        The folders of the recordings, and of the report.
    stale_files
        For each derived file that could not be written, by name, a sentence that says why.
    """

    def __init__(self, path: Path) -> None:
        self.path, self._claim = path.absolute(), ExitStack()
        self.calibration, self.decoder = self.path / CALIBRATION, self.path / DECODER
        self.takes, self.results = self.path / TAKES, self.path / "results"
        layout = Layout("listener", _INTERNAL, _INTERNAL, recognise=_recognise)
        busy = f"Another `aadkit listen` is using {path}. Stop that one."
        self._output = self._claim.enter_context(claim(self.path, layout, if_busy=busy))
        with on_failure(self.close):
            self.notes = read_notes(self.path) or Notes()
        self.stale_files: dict[str, str] = {}
        self._fitted: dict[str, bytes] = {}
        self._due: float | None = 0.0  # the monotonic time of the next write_derived_files

    def close(self) -> None:
        """Release the folder."""
        self._claim.close()

    @property
    def scratch(self) -> Path:
        """A folder for temporary files, which a kill leaves to the next run to clear."""
        return self._output.scratch

    @property
    def is_taken(self) -> bool:
        """Whether anything was recorded here, even a part of a block."""
        return bool(self.notes.blocks or self.notes.listened or self._last_recording_number())

    def check(self, **traits: Any) -> None:
        """Refuse a sitting whose ``traits`` differ from the notes, once anything is recorded."""
        how = {"channels": " with other electrodes", "seed": " with another --seed"}
        for key, value in traits.items():
            if value != getattr(self.notes, key) and self.is_taken:
                raise self.refusal(how.get(key, ""))

    def refusal(self, how: str) -> InputError:
        """Make the error for a sitting that does not belong here. ``how`` says what differs."""
        whose = f"{'the simulated ' * self.notes.simulated}listener {self.notes.subject}"
        return InputError(
            f"{self.path} holds recordings of {whose}{how}, which are never overwritten or mixed "
            "with others. Begin a new listener on the page, or give another folder as --out."
        )

    def update_notes(self, copies: Mapping[str, Path] | None = None, **changes: Any) -> None:
        """Save these ``changes`` to the notes, and then write the derived files.

        ``copies`` are the stories or the decoder that the user uploaded, by kind. They are stored
        in the same atomic step as the notes.
        """
        notes = self.notes.model_copy(update=changes)
        dropped = [f"{HANDED}/{kind}" for kind in KINDS if kind not in notes.handed]
        with self._output.staged(dropped) as staging:
            for kind, source in (copies or {}).items():
                make_folder(staging / HANDED)
                shutil.copyfile(source, staging / HANDED / kind)
            write_notes(staging, notes)
        self.notes, self._due = notes, 0.0
        self.write_derived_files()

    def save_decoder(self, model: Path, assessment: Assessment) -> None:
        """Make this model file the listener's decoder."""
        self._fitted = {DECODER: model.read_bytes()}
        self.update_notes(assessment=assessment.model_copy(update={"checksum": checksum_of(model)}))

    def write_derived_files(self) -> None:
        """Write the manifests and the model file if the notes changed, or a retry is due."""
        if self._due is None or time.monotonic() < self._due:
            return
        before, self.stale_files = self.stale_files, {}
        for name, content in (self.notes.manifests() | self._fitted).items():
            if cause := self._write(name, content):
                self.stale_files[name] = f"{self.path / name} is not kept up to date. {cause}"
                if name not in before:
                    log.warning("%s", self.stale_files[name])
        self._due = time.monotonic() + _RETRY_SECONDS if self.stale_files else None

    def _write(self, name: str, content: bytes) -> str:
        """Write a file unless it has this content, and return why that failed, or else ""."""
        try:
            if not _holds(self.path / name, content):
                if name in _damaged(self.path):
                    self._output.discard(name)
                with self._output.staged() as staging:
                    (staging / name).write_bytes(content)
        except InputError:
            return (
                "It was changed, or is open in another program, so it is left as it is. Rename or "
                "close it, and it is written anew."
            )
        except OSError as error:
            return explain(error)
        return ""

    def _last_recording_number(self) -> int:
        numbers = (re.match(r"\d{3,}(?=[._])", path.name) for path in self.takes.glob("*"))
        return max((int(number[0]) for number in numbers if number), default=0)

    def next_recording(self) -> Path:
        """Return the path, without a suffix, of a recording that does not exist yet."""
        return self.takes / f"{self._last_recording_number() + 1:03}"


def listener_code(subject: str) -> str:
    """Check a listener's code, and return it as it is stored."""
    if not re.fullmatch(r"\w[\w .-]{0,39}", subject := str(subject).strip()):
        raise InputError(
            f"The listener's name {subject!r} must be 1 to 40 letters, digits, spaces, dots or "
            "dashes. A code such as S01 keeps them anonymous."
        )
    return subject


def _recognise(folder: Path) -> list[str]:
    """List the files that ``listen`` wrote, and refuse a folder that has files but no notes."""
    if notes := read_notes(folder):
        whole = {DECODER: checksum_of(folder / DECODER) == notes.assessment.checksum}
        whole |= {name: _holds(folder / name, text) for name, text in notes.manifests().items()}
        return [*_INTERNAL, *_damaged(folder), *filter(whole.get, whole)]
    if any(not path.name.startswith(".") for path in folder.iterdir()):
        raise InputError(
            f"{folder} holds files that `aadkit listen` did not write, and no {NOTES}. Give "
            "another folder as --out."
        )
    return []


def _damaged(folder: Path) -> list[str]:
    """List the decoder if its file is damaged, and so may be replaced.

    Such a file is of no use to the user, unlike another decoder that they put there.
    """
    try:
        if (folder / DECODER).is_file():
            read_arrays(folder / DECODER)
    except InputError:
        return [DECODER]
    return []


def _holds(path: Path, content: bytes) -> bool:
    return path.is_file() and path.read_bytes() == content
