"""Atomic files of named arrays with a JSON header, and a cache keyed by content."""

import hashlib
import itertools
import json
import math
import re
import shutil
import time
import uuid
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from aadkit.core.errors import InputError, reading
from aadkit.core.progress import log
from aadkit.core.stored import Samples, Stored, blocks, is_small
from aadkit.core.version import __version__

Arrays = dict[str, NDArray[Any]]
_Changes = dict[Path, Path | None]  # each file's new content, or None to delete it
_TYPES = {"B8": "BOOL", "C64": "C64"} | {
    f"{k}{n}": f"{k}{n}" for k in "FIU" for n in (8, 16, 32, 64)
}
_CHECKED, _CHECKSUMS = 2**16, 16  # bytes for each checksum; the fewest that stand for a piece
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


def write_arrays(path: Path, arrays: Mapping[str, Samples], header: Mapping[str, Any]) -> None:
    """Write one safetensors file. The library's own writer needs all of it in memory, twice."""
    given = {n: a if isinstance(a, Stored) else np.asarray(a) for n, a in arrays.items()}
    # The widest types come first, which keeps every array aligned.
    names = sorted(given, key=lambda name: (-given[name].dtype.itemsize, name))
    layout: dict[str, object] = {"__metadata__": {"aadkit": json.dumps(header)}}
    end = 0
    for name in names:
        array = given[name]
        kind = array.dtype.kind.upper() + str(8 * array.dtype.itemsize)
        span = [end, end := end + array.nbytes]
        layout[name] = {"dtype": _TYPES[kind], "shape": array.shape, "data_offsets": span}
    text = json.dumps(layout, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    with atomic(path) as temporary, temporary.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for piece in (piece for name in names for piece in _pieces(given[name])):
            file.write(piece.astype(piece.dtype.newbyteorder("<"), copy=False).data)


def _pieces(array: Samples) -> Iterator[NDArray[Any]]:
    return map(np.ascontiguousarray, blocks(array) if array.shape else [array])


def _open_arrays(path: Path) -> dict[str, Samples]:
    def fetch(name: str, first: int, stop: int) -> NDArray[Any]:
        # The pages of the library's map count as memory for as long as the file is open.
        with safe_open(path, framework="numpy") as file:
            return np.asarray(file.get_slice(name)[first:stop])

    found: dict[str, Samples] = {}
    with safe_open(path, framework="numpy") as file:
        for name in file.keys():  # noqa: SIM118
            shape = tuple(file.get_slice(name).get_shape())
            if is_small(4 * math.prod(shape)):
                found[name] = file.get_tensor(name)
            else:
                found[name] = Stored(shape, fetch(name, 0, 1).dtype, partial(fetch, name))
    return found


def read_arrays(path: Path) -> tuple[Arrays, dict[str, Any]]:
    """Read what ``write_arrays`` wrote."""
    with safe_open(path, framework="numpy") as file:
        header = json.loads((file.metadata() or {}).get("aadkit", "{}"))
        return {name: file.get_tensor(name) for name in file.keys()}, header  # noqa: SIM118


def stamp(kind: str, version: int) -> dict[str, Any]:
    """The header fields that identify something that users keep."""
    return {"format": f"aadkit {kind}", "format_version": version, "written_by": __version__}


def check_stamp(path: Path, header: Mapping[str, Any], kind: str, newest: int) -> None:
    """Refuse another kind of file, or one from a later release."""
    if header.get("format") != f"aadkit {kind}":
        raise InputError(f"{path} is not an aadkit {kind}. Give one that aadkit wrote.")
    if header.get("format_version") not in range(1, newest + 1):
        raise InputError(
            f"{path} has format version {header.get('format_version')}, and this aadkit reads "
            f"up to version {newest}. Upgrade aadkit."
        )


def read_stamped(path: Path, kind: str, newest: int) -> tuple[Arrays, dict[str, Any]]:
    """Read a versioned safetensors file."""
    with reading(path, f"an aadkit {kind}", "Give a whole file that aadkit wrote."):
        arrays, header = read_arrays(path)
        check_stamp(path, header, kind, newest)
    return arrays, header


def nest(prefix: str, arrays: Arrays) -> Arrays:
    """Put arrays under a prefix, to share a file with others."""
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def unnest(prefix: str, arrays: Arrays) -> Arrays:
    """Take back the arrays under a prefix."""
    start = f"{prefix}/"
    return {name.removeprefix(start): a for name, a in arrays.items() if name.startswith(start)}


def digest(*parts: object) -> str:
    """A key for arrays and JSON values that changes whenever their content does."""
    state = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray | Stored):
            state.update(f"{part.dtype}{part.shape}".encode())
            for piece in _pieces(part):
                state.update(_condensed(piece).data)
        else:
            state.update(json.dumps(part, sort_keys=True).encode())
        state.update(b"\0")
    return state.hexdigest()[:32]


def _condensed(piece: NDArray[Any]) -> NDArray[Any]:
    """What is hashed of some samples. Hours of them would take a quarter of a fit on a processor
    without SHA instructions, so a large piece is stood for by the checksums of its parts."""
    content = piece.reshape(-1).view(np.uint8)
    if len(content) < _CHECKSUMS * _CHECKED:
        return content
    parts = (content[first : first + _CHECKED].data for first in range(0, len(content), _CHECKED))
    return np.array(list(map(zlib.crc32, parts)), "<u4")


@dataclass(frozen=True, eq=False)
class Cache:
    """Results that can be computed again, in a ``folder`` or in ``memory``. With neither it
    remembers nothing."""

    folder: Path | None = None
    memory: dict[str, tuple[Mapping[str, Samples], dict[str, Any]]] | None = None

    @classmethod
    def at(cls, folder: Path | None) -> "Cache":
        """A cache that remembers: in the folder if there is one, and otherwise in memory."""
        return cls(folder, None if folder else {})

    def _path(self, key: str) -> Path | None:
        return self.folder and self.folder / f"{digest(key, __version__)}.safetensors"

    def has(self, key: str) -> bool:
        """Whether ``get`` would succeed, without reading the arrays."""
        path = self._path(key)
        if path is None:
            return key in (self.memory or ())
        try:
            with safe_open(path, framework="numpy"):
                return True
        except (FileNotFoundError, SafetensorError):
            return False

    def get(self, key: str) -> tuple[Arrays, dict[str, Any]] | None:
        """The stored arrays and header, or None where they are absent or damaged."""
        if path := self._path(key):
            return read_arrays(path) if self.has(key) else None
        if found := (self.memory or {}).get(key):
            return {name: np.asarray(array) for name, array in found[0].items()}, found[1]
        return None

    def open(self, key: str) -> Mapping[str, Samples] | None:
        """As ``get``, for arrays with time first, of which long ones stay on disk."""
        if path := self._path(key):
            return _open_arrays(path) if self.has(key) else None
        return found[0] if (found := (self.memory or {}).get(key)) else None

    def put(
        self, key: str, arrays: Mapping[str, Samples], header: Mapping[str, Any] | None = None
    ) -> None:
        """Store arrays."""
        if path := self._path(key):
            write_arrays(path, arrays, header or {})
        elif self.memory is not None:
            self.memory[key] = arrays, dict(header or {})

    def drop(self, key: str) -> None:
        """Delete an entry from the folder."""
        if path := self._path(key):
            path.unlink(missing_ok=True)

    def memo(self, key: str, compute: Callable[[], Arrays]) -> Arrays:
        """Return the stored arrays, computing them the first time."""
        if found := self.get(key):
            return found[0]
        arrays = compute()
        self.put(key, arrays)
        return arrays
