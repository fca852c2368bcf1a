"""The decoders of one listener: one that they brought, and the one from their blocks."""

from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from aadkit.core.errors import InputError
from aadkit.listening.calibration import assess, summary
from aadkit.listening.folder import Assessment, Folder
from aadkit.pipeline.decoder import Decoder
from aadkit.pipeline.steered import check_hears


def opened(path: Path) -> Decoder:
    """A saved decoder that can steer sound as it plays."""
    decoder = Decoder.load(path)
    check_hears(decoder.inputs)
    decoder.stream(talkers=2)  # refuses one that looks ahead
    return decoder


class Decoders:
    """Keeps the folder's decoder up to date with its blocks. Fits run in a thread, since the EEG
    goes on. ``brought`` serves as it is, and as the prior of every fit if its model takes one."""

    def __init__(self, folder: Folder) -> None:
        self._folder, self._pool = folder, ThreadPoolExecutor(1)
        self._fit: Future[tuple[Decoder, Assessment]] | None = None
        path = folder.handed("decoder")
        self.brought = opened(path) if path else None
        self._own = Decoder.load(folder.decoder) if folder.decoder.exists() else None
        self._asked = folder.notes.assessment.blocks if self._own else ()
        self._begun = 0
        self._cache = TemporaryDirectory(prefix="aadkit-")  # each block is prepared once

    def bring(self, decoder: Decoder) -> None:
        self.brought, self._asked = decoder, ()

    @property
    def _prior(self) -> Decoder | None:
        takes = self.brought and self.brought.parts.scorer.setup.model.family.takes_prior
        return self.brought if takes else None

    @property
    def _names(self) -> tuple[str, ...]:
        return tuple(row.name for row in self._folder.notes.blocks)

    @property
    def is_fitting(self) -> bool:
        return bool(self._fit) or self._asked != self._names

    def step(self) -> None:
        """Begin a fit that is due, or take one that has ended."""
        folder = self._folder
        if self._fit and self._fit.done():
            fit, self._fit = self._fit, None
            with suppress(CancelledError):
                self._own, assessment = fit.result()
                with folder.noting(assessment=assessment) as staging:
                    self._own.save(staging / folder.decoder.name)
        elif not self._fit and self._asked != self._names:
            self._asked = self._names
            given = (folder.calibration, folder.notes.blocks, self._prior, self._cache.name)
            self._begun = 0
            self._fit = self._pool.submit(assess, *given, self._is_wanted)

    def _is_wanted(self) -> bool:
        """Asked before each fold."""
        self._begun += 1
        return self._asked == self._names

    def _uses_own(self) -> bool:
        works = self._folder.notes.assessment.grade in ("usable", "weak")
        return bool(self._own) and (works or not self.brought)

    def best(self) -> Decoder:
        """The listener's own, unless that is at chance and they brought one."""
        if not (decoder := self._own if self._uses_own() else self.brought):
            raise InputError("There is no decoder yet. Calibrate, or hand in a saved one.")
        return decoder

    def state(self) -> dict[str, Any]:
        notes = self._folder.notes
        return summary(notes, bool(self._prior)) | {
            "blocks": len(notes.blocks),
            "fitting": self.is_fitting,
            "progress": max(0, self._begun - 1) / (len(notes.blocks) + 1),
            "fitted": len(notes.assessment.blocks),
            "grade": notes.assessment.grade,
            "prior": bool(self._prior),
            "uses": "own" if self._uses_own() else "brought" if self.brought else None,
        }

    def close(self) -> None:
        self._asked = ()  # so that a fit gives up
        self._pool.shutdown()
        self._cache.cleanup()
