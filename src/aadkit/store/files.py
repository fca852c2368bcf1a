"""Writing a file so that it is whole or absent."""

import itertools
import re
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from filelock import FileLock, Timeout

from aadkit.core.errors import InputError
from aadkit.core.progress import log

_Changes = dict[Path, Path | None]  # each file's new content, or None to delete it
_LOCK = ".lock"
_staged: ContextVar[_Changes | None] = ContextVar("staged", default=None)


def make_folder(folder: Path) -> None:
    """Create a folder to write to, unless it is there."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give a folder to write to.")
    folder.mkdir(parents=True, exist_ok=True)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path that becomes ``path`` only if the block finishes."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is a folder or a device. Give the name of a file to write.")
    make_folder(path.parent)
    temporary = _beside(path)
    try:
        yield temporary
    except BaseException:
        _discard(temporary)
        raise
    _stage(path, temporary)


def remove(path: Path) -> None:
    """Delete a file if it is there."""
    _stage(path, None)


@contextmanager
def together() -> Iterator[None]:
    """What ``atomic`` and ``remove`` do inside happens at the end: all of it, or none of it.

    Until then, reading a file gives its old content. An inner block joins the outer one.
    """
    if _staged.get() is not None:
        yield
        return
    changes: _Changes = {}
    token = _staged.set(changes)
    try:
        yield
        _commit(changes)
    finally:
        _staged.reset(token)
        for temporary in changes.values():
            _discard(temporary)


def _beside(path: Path) -> Path:
    return path.with_name(f".{uuid.uuid4().hex[:12]}-{path.name}")


def _discard(temporary: Path | None) -> None:
    if temporary:
        with suppress(OSError):
            temporary.unlink()


def _stage(path: Path, content: Path | None) -> None:
    with together():
        changes = _staged.get()
        assert changes is not None
        _discard(changes.pop(path, None))
        changes[path] = content


def _put(path: Path, content: Path | None, copy: Path | None = None) -> None:
    try:
        if copy:
            shutil.copy2(path, copy)
        if content:
            content.replace(path)
        elif path.exists():
            path.unlink()
    except PermissionError as error:
        raise InputError(
            f"{path} cannot be replaced: it is open in another program, such as Excel, or it is "
            "read-only. Close it, and run the command again."
        ) from error


def _commit(changes: _Changes) -> None:
    """Each file but the last is copied first, so that it can be put back if a later one fails."""
    steps = list(changes.items())
    with ExitStack() as copies, ExitStack() as undo:
        for path, content in steps[:-1]:
            old = _beside(path) if path.exists() else None
            copies.callback(_discard, old)
            _put(path, content, copy=old)
            undo.callback(_put, path, old)
        if steps:
            _put(*steps[-1])
        undo.pop_all()


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Have a folder to oneself, waiting for any other run that is writing to it."""
    lock = FileLock(folder / _LOCK)
    for waited in itertools.count():
        make_folder(folder)
        with suppress(Timeout, FileNotFoundError):  # the other run may remove the folder as it ends
            lock.acquire(timeout=0)
            break
        if not waited:
            log.warning("Another run is writing to %s. Waiting for it to finish.", folder)
        time.sleep(0.1)
    try:
        yield
    finally:
        lock.release()


@contextmanager
def scratch(folder: Path) -> Iterator[Path]:
    """A cache folder of one's own. It goes, unless the block is cut off with work to resume."""
    with exclusive(folder):
        try:
            yield folder
            for path in folder.glob("*.safetensors"):
                path.unlink()
        finally:
            with suppress(OSError):  # last, because a run that is waiting starts once this is gone
                (folder / _LOCK).unlink()
                folder.rmdir()


def file_stem(name: str) -> str:
    """A user's name for something, made safe as part of a file's name. It need not be unique."""
    return re.sub(r"[^A-Za-z0-9-]+", "-", name).strip("-")[:40] or "x"


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 atomically."""
    with atomic(path) as temporary:
        temporary.write_text(text, encoding="utf-8")
