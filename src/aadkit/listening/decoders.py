"""The decoders of one listener: one that they brought, and the one from their blocks."""

import os
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from aadkit.core.errors import InputError
from aadkit.core.progress import log
from aadkit.listening.calibration import assess, summary
from aadkit.listening.folder import Folder
from aadkit.listening.notes import CALIBRATION, DECODER, Assessment, checksum_of
from aadkit.pipeline.decoder import Decoder
from aadkit.pipeline.stream import check_takes_sound
from aadkit.store.files import atomic


def load_streaming_decoder(path: Path) -> Decoder:
    """Load a saved decoder, and refuse one that cannot steer sound as it plays."""
    decoder = Decoder.load(path)
    check_takes_sound(decoder.inputs)
    decoder.stream(talkers=2)  # refuses one that looks ahead
    return decoder


def _last_fit(folder: Folder) -> Decoder | None:
    """Load the decoder that the folder's assessment is of, if its file is unchanged."""
    if not (assessment := folder.notes.assessment).blocks:
        return None
    if checksum_of(folder.decoder) == assessment.checksum:
        with suppress(InputError):
            return Decoder.load(folder.decoder)
    log.info("%s is missing, damaged or changed, so the decoder is fitted again.", folder.decoder)
    return None


class Decoders:
    """Keeps the folder's decoder up to date with its blocks.

    Fits run in a thread, since the EEG goes on.

    Parameters
    ----------
    folder
        The listener's folder.
    brought
        A saved decoder. It serves as it is, and as the prior of every fit if its model takes one.
    """

    def __init__(self, folder: Folder, brought: Decoder | None) -> None:
        self._folder, self._pool, self.brought = folder, ThreadPoolExecutor(1), brought
        self._fit: Future[tuple[Decoder, Assessment]] | None = None
        self._own = _last_fit(folder)
        self._asked = folder.notes.assessment.blocks if self._own else ()
        self._begun = 0

    def bring(self, decoder: Decoder | None) -> None:
        """Take another saved decoder, or none, and give up any fit with the one before."""
        self.brought, self._asked, self._fit = decoder, (), None

    @property
    def _prior(self) -> Decoder | None:
        takes = self.brought and self.brought.parts.scorer.learner.model.family.takes_prior
        return self.brought if takes else None

    @property
    def _names(self) -> tuple[str, ...]:
        return tuple(row.name for row in self._folder.notes.blocks)

    @property
    def is_fitting(self) -> bool:
        """Whether a fit is running or due."""
        return bool(self._fit) or self._asked != self._names

    def step(self) -> None:
        """Begin a fit that is due, or take one that has ended."""
        folder = self._folder
        if self._fit and self._fit.done():
            fit, self._fit = self._fit, None
            with suppress(CancelledError):
                self._own, assessment = fit.result()
                self._own.save(model := folder.scratch / DECODER)
                folder.save_decoder(model, assessment)
        elif not self._fit and self._asked != self._names:
            self._asked, self._begun = self._names, 0
            # The folder's own manifest may be the user's by now.
            manifest, blocks = folder.scratch / CALIBRATION, folder.notes.blocks
            takes = os.path.relpath(folder.takes, manifest.parent)
            with atomic(manifest) as temporary:
                temporary.write_bytes(folder.notes.manifest(blocks, takes))
            cache = folder.scratch / "cache"  # each block is prepared once
            wanted = partial(self._is_wanted, self._asked)
            self._fit = self._pool.submit(assess, manifest, blocks, self._prior, cache, wanted)

    def _is_wanted(self, asked: tuple[str, ...]) -> bool:
        """Count a fold as begun, and tell whether the fit for this very request should go on."""
        self._begun += 1
        return asked is self._asked and asked == self._names

    def _uses_own(self) -> bool:
        works = self._folder.notes.assessment.grade in ("usable", "weak")
        return bool(self._own) and (works or not self.brought)

    def best(self) -> Decoder:
        """Return the listener's own decoder, unless that is at chance and they brought one."""
        if not (decoder := self._own if self._uses_own() else self.brought):
            raise InputError("There is no decoder yet. Calibrate, or hand in a saved one.")
        return decoder

    def state(self) -> dict[str, Any]:
        """Return the calibration's accuracy, advice and progress, for the page."""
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
        """Cancel any fit, and wait for its thread."""
        self._asked = ()  # so that a fit gives up
        self._pool.shutdown()
