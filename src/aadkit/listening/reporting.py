"""A listener's report. Another process makes it, so that the sound is not disturbed."""

import subprocess
import sys
from datetime import datetime
from pathlib import Path

from aadkit.core.errors import InputError
from aadkit.core.shell import command
from aadkit.listening.folder import Folder
from aadkit.listening.notes import CALIBRATION, read_notes
from aadkit.listening.statement import prediction

_LAST_LINES = 5  # of what a failed run printed


def sitting_of(manifest: Path) -> tuple[str, ...]:
    """Return the paragraphs that lead the report, if this is the manifest of a listener's blocks.

    They tell of the blind tests, newest first, and then of what the calibration predicted.
    """
    try:
        notes = read_notes(manifest.parent) if manifest.name == CALIBRATION else None
    except InputError as error:  # which must not cost the evaluation that it is told in
        return (f"The blind tests are not known. {error}",)
    if not notes:
        return ()
    other = " That is not the decoder from all the blocks."
    tests = [
        f"{'Earlier: ' * bool(n)}{score}{other * (score.checksum != notes.assessment.checksum)}"
        for n, score in enumerate(reversed(notes.scores))
    ]
    return (*(tests or ["No blind test has been taken yet."]), *prediction(notes.assessment))


class Reporter:
    """Runs ``aadkit evaluate`` on the folder's blocks."""

    def __init__(self, folder: Folder) -> None:
        self._folder, self.page = folder, folder.results / "report.html"
        self._process: subprocess.Popen[bytes] | None = None

    def _words(self) -> list[str]:
        folder = self._folder
        return ["aadkit", "evaluate", str(folder.calibration), "--out", str(folder.results)]

    @property
    def _log(self) -> Path:
        return self._folder.scratch / "evaluate.log"

    @property
    def is_running(self) -> bool:
        """Whether the report is being made."""
        return bool(self._process and self._process.poll() is None)

    def start(self) -> None:
        """Begin the report, unless one is being made. It takes two blocks or more."""
        if len(self._folder.notes.blocks) < 2:
            raise InputError("A report needs two blocks or more. Calibrate first.")
        if not self.is_running:
            with self._log.open("wb") as log:
                words = [sys.executable, "-m", *self._words(), "--jobs", "1"]
                self._process = subprocess.Popen(words, stdout=log, stderr=log)

    def state(self) -> dict[str, str]:
        """Return the report's ``status``, any failure's ``cause``, and the ``command`` for it.

        The status is "none", "running", "ready" or "failed".
        """
        status, cause, blocks = "none", "", self._folder.calibration
        if self.is_running:
            status = "running"
        elif self._process and self._process.returncode:
            lines = self._log.read_text("utf-8", "replace").splitlines()
            status, cause = "failed", " ".join(lines[-_LAST_LINES:])
        elif self.page.exists() and blocks.exists():
            tests = (score.time for score in self._folder.notes.scores if score.time)
            times = [
                blocks.stat().st_mtime,
                *(datetime.fromisoformat(t).timestamp() for t in tests),
            ]
            status = "ready" if self.page.stat().st_mtime >= max(times) else "none"
        return {"status": status, "command": command(self._words()), "cause": cause}

    def close(self) -> None:
        """End the process, if it is running."""
        if self._process:
            self._process.terminate()
            self._process.wait()
