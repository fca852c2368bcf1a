"""The stories and the saved decoder that the user hands in.

They wait outside the folder's files until a connection has shown whose folder it is.
"""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from aadkit.core.channels import fold_case
from aadkit.core.display import first_few
from aadkit.core.errors import InputError
from aadkit.core.progress import log
from aadkit.listening import stories
from aadkit.listening.decoders import load_streaming_decoder
from aadkit.listening.folder import STORIES, Folder
from aadkit.listening.notes import HANDED, Assessment, Copy, checksum_of
from aadkit.pipeline.decoder import Decoder
from aadkit.store.files import atomic


class HandedFiles:
    """The files for the next connection: those that wait, and otherwise the folder's copies.

    A copy that cannot be used counts as absent, and ``faults`` says why. A story must last for a
    few blocks of ``block`` seconds.
    """

    def __init__(self, folder: Folder, block: float) -> None:
        self._folder, self._block = folder, block
        self._waiting: dict[str, Copy | None] = {}  # None removes one
        self._decoders: dict[Path, Decoder] = {}
        self._faults = {kind: why for kind in folder.notes.handed if (why := self._fault(kind))}
        for fault in self._faults.values():
            log.warning("%s", fault)

    def _fault(self, kind: str) -> str:
        path, copy = self._kept(kind), self._folder.notes.handed[kind]
        remedy = (
            "Choose it again." if kind in STORIES else "Until it is chosen again, it is unused."
        )
        if not path.is_file() or checksum_of(path) != copy.checksum:
            return f"The folder's copy of {copy.name} is missing or damaged. {remedy}"
        try:
            if decoder := self._read(kind, path, copy.name, self._recorded):
                self._decoders[path] = decoder
        except InputError as error:
            return f"The folder's copy of {copy.name} is not used. {error}"
        return ""

    def _read(self, kind: str, path: Path, name: str, channels: Sequence[str]) -> Decoder | None:
        with _errors_naming(path, name):
            if kind in STORIES:
                stories.read(path, self._block)
                return None
            return _check_cap(load_streaming_decoder(path), name, channels)

    @property
    def _recorded(self) -> Sequence[str]:
        notes = self._folder.notes
        return (notes.electrodes or notes.channels) if self._folder.is_taken else ()

    def _kept(self, kind: str) -> Path:
        return self._folder.path / HANDED / kind

    def _path(self, kind: str) -> Path:
        return self._folder.scratch / kind if kind in self._waiting else self._kept(kind)

    @property
    def copies(self) -> dict[str, Copy]:
        """The name and checksum of each file, by its kind."""
        chosen = {**self._folder.notes.handed, **self._waiting}
        return {kind: copy for kind, copy in chosen.items() if copy}

    @property
    def faults(self) -> dict[str, str]:
        """Why each of the folder's unusable copies is so, by its kind, unless it is replaced."""
        return {kind: why for kind, why in self._faults.items() if kind not in self._waiting}

    @property
    def stories(self) -> list[Path | None]:
        """Each story's file, or None where there is none to use."""
        usable = self.copies.keys() - self.faults.keys()
        return [self._path(kind) if kind in usable else None for kind in STORIES]

    @property
    def decoder(self) -> Decoder | None:
        """The saved decoder, if there is one to use."""
        return self._decoders.get(self._path("decoder")) if "decoder" in self.copies else None

    def add(self, kind: str, source: Path, name: str, channels: Sequence[str]) -> None:
        """Check a file, and let a copy of it wait for the next connection.

        Parameters
        ----------
        kind
            "story_1", "story_2" or "decoder".
        source, name
            The file, and the user's name for it.
        channels
            The connected channels, which a decoder must suit. Without any, it must suit the
            recordings.
        """
        decoder = self._read(kind, source, name, channels or self._recorded)
        copy, old = (
            Copy(name=name, checksum=checksum_of(source)),
            self._folder.notes.handed.get(kind),
        )
        if kind not in self._faults:
            if old and old.checksum == copy.checksum:
                self._waiting.pop(kind, None)
                return
            if kind in STORIES and self._folder.is_taken:
                raise self._folder.refusal(f" with another {kind.replace('_', ' ')} than {name}")
        with atomic(path := self._folder.scratch / kind) as temporary:
            shutil.copyfile(source, temporary)
        self._waiting[kind] = copy
        if decoder:
            self._decoders[path] = decoder

    def remove_decoder(self) -> None:
        """Do without a saved decoder. The folder's copy stays until ``keep`` is called."""
        self._waiting["decoder"] = None

    def forget(self) -> bool:
        """Drop the files that wait, and tell whether there were any."""
        waiting, self._waiting = self._waiting, {}
        for kind in waiting:
            (self._folder.scratch / kind).unlink(missing_ok=True)
        return bool(waiting)

    def keep(self, cap: Sequence[str], /, **changes: Any) -> bool:
        """Move the waiting files into the folder, and note these changes.

        A decoder must suit the electrodes in ``cap``, if any are known. It returns whether the
        saved decoder changed, which outdates the fit that started from it.
        """
        decoder, copies = self.decoder, self.copies
        if decoder:
            _check_cap(decoder, copies["decoder"].name, cap)
        had = self._folder.notes.handed.get("decoder")
        if other := "decoder" in self._waiting and bool(decoder or had):
            changes["assessment"] = Assessment()
        new = {kind: self._path(kind) for kind, copy in self._waiting.items() if copy}
        self._folder.update_notes(new, handed=copies, **changes)
        self._faults, self._waiting = self.faults, {}
        self._decoders = {self._kept("decoder"): decoder} if decoder else {}
        for path in new.values():
            path.unlink()
        return other


def _check_cap(decoder: Decoder, name: str, channels: Sequence[str]) -> Decoder:
    """Refuse a decoder from another cap, if the channels are known."""
    cap = fold_case(channels)
    if cap and (absent := [own for own in decoder.channels if own.casefold() not in cap]):
        raise InputError(
            f"{name} is from another cap: it reads {first_few(absent)}, which this listener's EEG "
            "lacks. Choose a decoder with the same electrodes, or do without one."
        )
    return decoder


@contextmanager
def _errors_naming(path: Path, name: str) -> Iterator[None]:
    """Put the user's ``name`` for a file in the place of its path, in any error's message."""
    try:
        yield
    except InputError as error:
        raise InputError(str(error).replace(str(path), name)) from error
