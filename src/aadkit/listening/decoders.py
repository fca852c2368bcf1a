"""The decoders of one listener: one that they brought, and the one from their blocks."""

import os
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from aadkit.core.display import counted
from aadkit.core.errors import InputError, explain
from aadkit.core.progress import log
from aadkit.listening.calibration import assess
from aadkit.listening.folder import Folder
from aadkit.listening.notes import CALIBRATION, DECODER, Assessment, checksum_of
from aadkit.listening.statement import MOST_SECONDS, advice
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


class InUse(NamedTuple):
    """The decoder that listening takes, with its ``name`` in words and its file's ``checksum``.

    Its ``grade`` is that of a verdict, or empty if it was never tested.
    """

    decoder: Decoder
    name: str
    checksum: str
    grade: str


class Decoders:
    """Keeps the folder's decoder up to date with its blocks.

    Fits run in a thread, since the EEG goes on.

    Parameters
    ----------
    folder
        The listener's folder.
    brought
        A saved decoder. It serves as it is, and as the prior of every fit if its model takes one.
    test
        The seconds of a blind test.

    Attributes
    ----------
    failure
        Why the last fit failed, until another begins.
    """

    def __init__(self, folder: Folder, brought: Decoder | None, test: float) -> None:
        self._folder, self._pool, self.brought = folder, ThreadPoolExecutor(1), brought
        self._fit: Future[tuple[Decoder, Assessment]] | None = None
        self._own = _last_fit(folder)
        self._asked = folder.notes.assessment.blocks if self._own else ()
        self._test, self._begun, self.failure = test, 0, ""

    def bring(self, decoder: Decoder | None) -> None:
        """Take another saved decoder, or none, and give up any fit with the one before."""
        self.brought, self._own = decoder, None
        self.refit()

    def refit(self) -> None:
        """Fit the blocks again."""
        self._asked, self._fit, self.failure = (), None, ""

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

    @property
    def is_behind(self) -> bool:
        """Whether the folder lacks a decoder from all its blocks."""
        return not self._own or self._folder.notes.assessment.blocks != self._names

    def step(self) -> None:
        """Begin a fit that is due, or take one that has ended. One that failed raises its error."""
        try:
            if self._fit and self._fit.done():
                self._take(self._fit)
            elif not self._fit and self._asked != self._names:
                self._begin()
        except Exception as error:
            blocks = counted(len(self._asked), "block")
            self.failure = f"The decoder could not be fitted on {blocks}. {explain(error)}"
            raise

    def _take(self, fit: Future[tuple[Decoder, Assessment]]) -> None:
        self._fit = None
        with suppress(CancelledError):
            decoder, assessment = fit.result()
            decoder.save(model := self._folder.scratch / DECODER)
            self._folder.save_decoder(model, assessment)
            self._own = decoder

    def _begin(self) -> None:
        folder, notes = self._folder, self._folder.notes
        self._asked, self._begun, self.failure = self._names, 0, ""
        manifest = folder.scratch / CALIBRATION  # the folder's own may be the user's by now
        with atomic(manifest) as temporary:
            takes = os.path.relpath(folder.takes, manifest.parent)
            temporary.write_bytes(notes.manifest(notes.blocks, takes))
        cache = folder.scratch / "cache"  # each block is prepared once
        wanted = partial(self._is_wanted, self._asked)
        given = manifest, notes, self._prior, self._test, cache, wanted
        self._fit = self._pool.submit(assess, *given)

    def _is_wanted(self, asked: tuple[str, ...]) -> bool:
        """Count a fold as begun, and tell whether the fit for this very request should go on."""
        self._begun += 1
        return asked is self._asked and asked == self._names

    @property
    def in_use(self) -> InUse | None:
        """The listener's own decoder, unless that shows no response and they brought one."""
        notes, brought = self._folder.notes, self.brought
        own = notes.assessment
        if self._own and own.blocks and (own.grade in ("usable", "weak") or not brought):
            name = f"the decoder from {counted(len(own.blocks), 'block')}"
            return InUse(self._own, name, own.checksum, own.grade)
        if not brought or not (copy := notes.handed.get("decoder")):
            return None
        grade = brought.verdict.grade if brought.verdict else ""
        return InUse(brought, f"the saved decoder {copy.name}", copy.checksum, grade)

    def describe(self, used: InUse) -> dict[str, Any]:
        """Describe a decoder for the page, by its grade and its last blind test.

        It has a ``name``, any ``caution`` in words, whether it only ``guesses``, and whether a
        newer one has made it ``outdated``.
        """
        tests = [score for score in self._folder.notes.scores if score.checksum == used.checksum]
        passed = bool(tests and tests[-1].passed)
        doubt, is_grave = self._doubt(used)
        guesses, caution = is_grave and not passed, ""
        if doubt:
            beside = "Its last blind test passed." if passed else "Expect guesses." * guesses
            caution = f"This decoder has not been shown to work {doubt}. {beside}".strip()
        elif tests and not passed:
            caution = "This decoder was not clearly better than chance in its last blind test."
        elif used.grade == "weak":
            caution = "This decoder is weak, so it will often be unsure or wrong."
        outdated = (newest := self.in_use) is not None and newest.checksum != used.checksum
        return {"name": used.name, "caution": caution, "guesses": guesses, "outdated": outdated}

    def _doubt(self, used: InUse) -> tuple[str, bool]:
        """Say where a decoder has not been shown to work, if so, and whether it then guesses."""
        own, is_brought = self._folder.notes.assessment, used.decoder is self.brought
        if used.grade == "at chance" or not (used.grade or is_brought):
            return "in calibration", True
        if is_brought and own.grade == "at chance":
            return "for this listener, whose blocks show no response", own.ended
        return "in calibration" * (not used.grade), False

    def state(self) -> dict[str, Any]:
        """Return the statement about the listener and the progress of any fit, for the page."""
        notes, used = self._folder.notes, self.in_use
        assessment = Assessment() if self.failure else notes.assessment
        given, words = advice(assessment, len(assessment.blocks) * notes.block_seconds)
        return assessment.model_dump(include={"accuracy", "low", "high", "grade"}) | {
            "each": list(assessment.accuracies) if assessment.accuracy is not None else [],
            "predicts": bool(assessment.test_seconds),
            "advice": given,
            "words": self.failure or words,
            "failure": self.failure,
            "blocks": len(notes.blocks),
            "seconds": len(notes.blocks) * notes.block_seconds,
            "most_seconds": MOST_SECONDS,
            "fitting": self.is_fitting,
            "progress": max(0, self._begun - 1) / (len(notes.blocks) + 1),
            "fitted": len(notes.assessment.blocks) if self._own else 0,
            "prior": bool(self._prior),
            "uses": used and ("own" if used.decoder is self._own else "brought"),
        }

    def close(self) -> None:
        """Cancel any fit, and wait for its thread."""
        self._asked = ()  # so that a fit gives up
        self._pool.shutdown()
