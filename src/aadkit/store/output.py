"""Locked, transactional writing to the folders that commands fill.

A command claims a folder before it does any work. It writes a new set of files into a staging
folder, and they take their places all at once or not at all. Only files that aadkit is known to
have written are replaced or deleted. The ledger ``.aadkit.json`` lists those. While a run is under
way, the folder ``.aadkit`` holds its lock and its unfinished work.
"""

import itertools
import os
import shutil
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from aadkit.core.display import first_few
from aadkit.core.errors import InputError
from aadkit.core.progress import log
from aadkit.store.digests import file_digest
from aadkit.store.files import atomic, clear_temporaries, make_folder, replacing
from aadkit.store.ledger import LedgerEntry, read_ledger, stays_inside, write_ledger

HIDDEN = ".aadkit"
_LEDGER, _NEXT_LEDGER, _LOCK = ".aadkit.json", "next.json", "lock"
_NEW, _OLD, _SCRATCH = "new", "old", "scratch"
_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class Layout:
    """The files of one kind of output. Paths are relative to its folder, with forward slashes.

    Attributes
    ----------
    kind
        The output's name. Several kinds can share a folder, if their files' names differ.
    names
        Every file that this run may write. One that was changed after aadkit wrote it is the user's
        from then on.
    internal
        Those of the names that only aadkit has a use for. A change in one is damage, so it is
        replaced whatever it holds.
    working
        Globs for files that are written in place as the work goes on, so that it can resume. They
        are internal too.
    recognise
        A function that tells from a folder's content which files are such an output. It stands in
        for the ledger where there is none, as in a folder of an earlier release. It is called in
        any case, and may refuse the folder. What it returns is read only without a ledger.
    """

    kind: str
    names: Collection[str] = ()
    internal: Collection[str] = ()
    working: Sequence[str] = ()
    recognise: Callable[[Path], Iterable[str]] = lambda folder: ()


@contextmanager
def claim(
    folder: Path, layout: Layout, *, inputs: Iterable[Path] = (), if_busy: str | None = None
) -> Iterator["Output"]:
    """Lock a folder, clear up what a killed run left in it, and yield it as an Output.

    If nothing is written, the folder is left as it was found.

    Parameters
    ----------
    folder, layout
        The folder, and the files to be written. A file that is in their way is refused at once.
    inputs
        The command's input files. One that would be replaced is refused at once.
    if_busy
        The error message if another run has the folder. Without one, that run is waited for.
    """
    read_ledger(folder / _LEDGER)  # nothing is touched where that cannot be read
    with _locked(folder, if_busy):
        _recover(folder)
        output = Output(folder, layout, inputs)
        try:
            yield output
        finally:
            output._release()


class Output:
    """A claimed ``folder``, through which one kind of output is written."""

    def __init__(self, folder: Path, layout: Layout, inputs: Iterable[Path]) -> None:
        self.folder, self._layout, self._hidden = folder, layout, folder / HIDDEN
        self._inputs = {path.resolve() for path in inputs}
        self._ledger = read_ledger(self.folder / _LEDGER)
        named = layout.recognise(folder)
        if layout.kind in self._ledger:
            self._entry, self._recognised = self._ledger[layout.kind], set[str]()
        else:  # nothing is listed until something is written
            found = {name for name in named if stays_inside(name) and (folder / name).is_file()}
            self._recognised = found & self._matching(layout.working)
            files = {name: file_digest(folder / name) for name in found - self._recognised}
            self._entry = LedgerEntry(files=files)
        self.reserve(layout.names, layout.working)

    @property
    def files(self) -> set[str]:
        """The files that this kind of output has in the folder, apart from working files."""
        return set(self._entry.files)

    @property
    def scratch(self) -> Path:
        """A folder for temporary files, which is deleted when the claim ends or after a kill."""
        make_folder(path := self._hidden / _SCRATCH)
        return path

    def reserve(self, names: Iterable[str] = (), working: Sequence[str] = ()) -> None:
        """Refuse now if these further ``names`` and ``working`` globs could not be written.

        Both are as in a Layout, and the globs are added to the ledger.
        """
        patterns = [pattern for pattern in working if pattern not in self._entry.working]
        self._check({*names, *patterns, *(self._matching(patterns) - self._recognised)})
        if patterns:
            listed = (*self._entry.working, *patterns)
            self._write_entry(self._entry.model_copy(update={"working": listed}))
        for pattern in working:
            clear_temporaries(self.folder, pattern)

    @contextmanager
    def staged(self, obsolete: Iterable[str] = ()) -> Iterator[Path]:
        """Yield an empty staging folder, and commit its files if the block finishes.

        They move to the same places in the claimed folder. Those of the ``obsolete`` files that are
        aadkit's are deleted.
        """
        make_folder(staging := self._hidden / _NEW)
        try:
            yield staging
            self._commit(staging, set(obsolete) & self.files)
        finally:
            _undo_commit(self.folder)

    def discard(self, name: str) -> None:
        """Delete one of this output's files, which the caller has found to be damaged."""
        if name in self._entry.files:
            (self.folder / name).unlink(missing_ok=True)

    def clear_working(self) -> None:
        """Delete the working files."""
        for name in self._matching(self._entry.working):
            (self.folder / name).unlink()

    def _matching(self, patterns: Iterable[str]) -> set[str]:
        found = (path for pattern in patterns for path in self.folder.glob(pattern))
        return {path.relative_to(self.folder).as_posix() for path in found}

    def _is_ours(self, name: str) -> bool:
        path, checksum = self.folder / name, self._entry.files.get(name)
        if checksum is None or not path.is_file():
            return False
        nothing_to_lose = name in self._layout.internal or not path.stat().st_size
        return nothing_to_lose or file_digest(path) == checksum

    def _check(self, names: Collection[str]) -> None:
        present = sorted(name for name in names if os.path.lexists(self.folder / name))
        for path in (self.folder / name for name in present):
            if path.resolve() in self._inputs:
                raise InputError(f"{path} is an input, and would be lost. Choose another folder.")
        parents = {parent for name in names for parent in Path(name).parents}
        blocking = [str(p) for p in sorted(parents) if (self.folder / p).is_file()]
        taken = [name for name in present if not self._is_ours(name)]
        if foreign := blocking + [name for name in taken if name not in self._entry.files]:
            raise InputError(
                f"{self.folder} holds {first_few(foreign)}, which this command did not write and "
                "would write over. Choose another folder."
            )
        if taken:
            raise InputError(
                f"{self.folder} holds {first_few(taken)}, changed after aadkit wrote it, and the "
                "change would be lost. Rename or delete what was changed, or choose another folder."
            )

    def _write_entry(self, entry: LedgerEntry) -> None:
        """Make this the output's entry in the folder's ledger."""
        if entry != self._ledger.get(self._layout.kind, LedgerEntry()):
            write_ledger(self.folder / _LEDGER, self._ledger | {self._layout.kind: entry})
            self._entry = self._ledger[self._layout.kind] = entry

    def _commit(self, staging: Path, obsolete: set[str]) -> None:
        """Move the staged files into place.

        The next ledger is written first and takes effect last. Until then, all can be undone.
        """
        new = {name: file_digest(staging / name) for name in _files_under(staging)}
        self._check(new)  # a file may have come since the claim
        self._write_entry(self._entry)
        entry = self._entry.with_files(new, without=obsolete)
        gone = [
            name
            for name in sorted(obsolete - set(new))
            if self._is_ours(name) and (self.folder / name).resolve() not in self._inputs
        ]
        write_ledger(self._hidden / _NEXT_LEDGER, self._ledger | {self._layout.kind: entry})
        for name in [*gone, *new]:
            with replacing(path := self.folder / name):
                if path.exists():
                    _move(path, self._hidden / _OLD / name)
                if name in new:
                    _move(staging / name, path)
        (self._hidden / _NEXT_LEDGER).replace(self.folder / _LEDGER)
        self._entry = self._ledger[self._layout.kind] = entry
        _prune(self.folder, gone)

    def _release(self) -> None:
        """Drop an output without files from the ledger, and delete a ledger that is then empty."""
        shutil.rmtree(self._hidden / _SCRATCH, ignore_errors=True)
        entry, path = self._entry, self.folder / _LEDGER
        if entry.working and not entry.files and not self._matching(entry.working):
            _prune(self.folder, entry.working)
            if others := {k: own for k, own in self._ledger.items() if k != self._layout.kind}:
                write_ledger(path, others)
            else:
                path.unlink()


@contextmanager
def _locked(folder: Path, if_busy: str | None) -> Iterator[None]:
    hidden = folder / HIDDEN
    made = [hidden, *(path for path in (folder, *folder.parents) if not path.exists())]
    lock = FileLock(hidden / _LOCK, thread_local=False)
    for waited in itertools.count():
        with suppress(Timeout, FileNotFoundError):  # the other run may remove the folder as it ends
            make_folder(hidden)
            lock.acquire(timeout=0)
            break
        if if_busy:
            raise InputError(if_busy)
        if not waited:
            log.warning("Another run is writing to %s. Waiting for it to finish.", folder)
        time.sleep(_POLL_SECONDS)
    try:
        yield
    finally:
        with suppress(OSError):  # Windows refuses, and deletes it on release
            (hidden / _LOCK).unlink()
        lock.release()
        with suppress(OSError):  # at the first that is not empty
            for path in made:
                path.rmdir()


def _recover(folder: Path) -> None:
    """Clear up after a run that was killed."""
    _undo_commit(folder)
    shutil.rmtree(folder / HIDDEN / _SCRATCH, ignore_errors=True)
    clear_temporaries(folder, _LEDGER)
    clear_temporaries(folder / HIDDEN, _NEXT_LEDGER)


def _undo_commit(folder: Path) -> None:
    """Roll back a commit that did not end, and delete what is left of any commit."""
    hidden = folder / HIDDEN
    if (hidden / _NEXT_LEDGER).exists():
        before, after = (
            {item for entry in read_ledger(path).values() for item in entry.files.items()}
            for path in (folder / _LEDGER, hidden / _NEXT_LEDGER)
        )
        for name, checksum in after - before:
            if (folder / name).is_file() and file_digest(folder / name) == checksum:
                (folder / name).unlink()
        for name in _files_under(hidden / _OLD):
            if not os.path.lexists(folder / name):
                _move(hidden / _OLD / name, folder / name)
        _prune(folder, [name for name, _ in after - before])
        (hidden / _NEXT_LEDGER).unlink()
    for name in (_NEW, _OLD):
        shutil.rmtree(hidden / name, ignore_errors=True)


def _files_under(folder: Path) -> list[str]:
    return sorted(p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file())


def _move(source: Path, target: Path) -> None:
    """Move a file, or copy it atomically where a subfolder is a link to another disk."""
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(source, target, _copy)


def _copy(source: str | Path, target: str | Path) -> None:
    with atomic(Path(target)) as temporary:
        shutil.copy2(source, temporary)


def _prune(folder: Path, names: Iterable[str]) -> None:
    """Remove the subfolders of these files that are now empty."""
    for parent in sorted({p for name in names for p in Path(name).parents[:-1]}, reverse=True):
        with suppress(OSError):
            (folder / parent).rmdir()
