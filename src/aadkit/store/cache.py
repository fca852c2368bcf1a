"""A cache of results that can be computed again, by key. A damaged entry counts as absent."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.lib import format as npy

from aadkit.core.errors import InputError
from aadkit.core.lazy import LazyArray, Signal, fits_in_memory, read_all, read_blocks
from aadkit.core.version import __version__
from aadkit.store.arrays import Arrays, read_arrays, write_arrays
from aadkit.store.digests import HEX_DIGEST, digest, file_digest
from aadkit.store.files import atomic

CACHE_FILES = (f"{HEX_DIGEST}.safetensors", f"{HEX_DIGEST}-*.npy")  # as globs
_SMALL_BYTES, _HELD_BYTES = 4 * 2**20, 128 * 2**20  # of one value that ``hold`` keeps, and of all
_RECENT = 8  # objects that ``remember`` keeps
T = TypeVar("T")
_Entry = tuple[Mapping[str, Signal], dict[str, Any]]


@dataclass(frozen=True, eq=False)
class Cache:
    """A store of arrays with a header, in a ``folder`` or in ``memory``, or with neither nowhere.

    In a folder, an entry is one array file. An array that is too long to keep in memory is written
    beside it as a NumPy file, a block at a time.
    """

    folder: Path | None = None
    memory: dict[str, _Entry] | None = None
    _held: dict[str, tuple[Any, int]] = field(default_factory=dict)
    _recent: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def at(cls, folder: Path | None) -> "Cache":
        """Return a cache that remembers: in the folder if there is one, and otherwise in memory."""
        return cls(folder, None if folder else {})

    def _path(self, key: str) -> Path | None:
        return self.folder and self.folder / f"{digest(key, __version__)}.safetensors"

    def entry(self, key: str) -> _Entry | None:
        """Return the stored arrays and header, if any. Long signals stay on disk."""
        path = self._path(key)
        return _read_entry(path) if path else (self.memory or {}).get(key)

    def has(self, key: str) -> bool:
        """Tell whether an entry is there and whole."""
        return self.entry(key) is not None

    def get(self, key: str) -> tuple[Arrays, dict[str, Any]] | None:
        """Return the stored arrays and header, if any."""
        if found := self.entry(key):
            return {name: read_all(array) for name, array in found[0].items()}, found[1]
        return None

    def open(self, key: str) -> Mapping[str, Signal] | None:
        """Return the stored arrays, if any. Long signals stay on disk."""
        return found[0] if (found := self.entry(key)) else None

    def put(
        self, key: str, arrays: Mapping[str, Signal], header: Mapping[str, Any] | None = None
    ) -> None:
        """Store arrays, with a header of JSON values."""
        if path := self._path(key):
            _write_entry(path, arrays, header or {})
        elif self.memory is not None:
            self.memory[key] = arrays, dict(header or {})

    def drop(self, key: str) -> None:
        """Delete an entry."""
        (self.memory or {}).pop(key, None)
        if path := self._path(key):
            for part in [path, *path.parent.glob(f"{path.stem}-*.npy")]:
                part.unlink(missing_ok=True)

    def memo(self, key: str, compute: Callable[[], Arrays]) -> Arrays:
        """Return the stored arrays, computing them the first time. They must not be altered."""

        def stored() -> Arrays:
            if found := self.get(key):
                return found[0]
            self.put(key, arrays := compute())
            return arrays

        if not self.folder:
            return stored()
        return self.hold(key, stored, lambda arrays: sum(a.nbytes for a in arrays.values()))

    def hold(self, key: str, compute: Callable[[], T], nbytes: Callable[[T], int]) -> T:
        """Return a value that folds ask for again and again. The first few small ones stay here.

        Folds go round the same trials, so keeping the latest, as ``remember`` does, would drop each
        just before its turn.
        """
        if key not in self._held:
            value = compute()
            taken = sum(size for _, size in list(self._held.values()))
            if (size := nbytes(value)) > _SMALL_BYTES or taken + size > _HELD_BYTES:
                return value
            self._held[key] = value, size
        held: T = self._held[key][0]
        return held

    def remember(self, key: str, compute: Callable[[], T]) -> T:
        """Return any object that this instance has lately computed under a key, or compute it."""
        value: T = self._recent.pop(key) if key in self._recent else compute()
        self._recent[key] = value
        if len(self._recent) > _RECENT:
            del self._recent[next(iter(self._recent))]
        return value


def _long_path(entry: Path, number: int) -> Path:
    return entry.with_name(f"{entry.stem}-{number}.npy")


def _write_entry(path: Path, arrays: Mapping[str, Signal], header: Mapping[str, Any]) -> None:
    short, checksums = {}, dict[str, str]()
    for name, array in arrays.items():
        if fits_in_memory(array.nbytes):
            short[name] = read_all(array)
        else:
            _write_long(file := _long_path(path, len(checksums)), array)
            checksums[name] = file_digest(file)
    write_arrays(path, short, {"header": header, "long": checksums})


def _read_entry(path: Path) -> _Entry | None:
    if not path.exists():  # an error's traceback would keep the caller's arrays in memory
        return None
    try:
        short, stored = read_arrays(path)
        files = {name: _long_path(path, n) for n, name in enumerate(stored["long"])}
        if {name: file_digest(file) for name, file in files.items()} != stored["long"]:
            return None
    except (InputError, FileNotFoundError, KeyError):
        return None
    return {**short, **{name: _open_long(file) for name, file in files.items()}}, stored["header"]


def _write_long(path: Path, signal: Signal) -> None:
    layout = {"descr": signal.dtype.str, "fortran_order": False, "shape": signal.shape}
    with atomic(path) as temporary, temporary.open("wb") as file:
        npy.write_array_header_1_0(file, layout)
        file.writelines(block.tobytes() for block in read_blocks(signal))


def _open_long(path: Path) -> LazyArray:
    """Open a long array, and map it anew for each block, since mapped pages count as memory."""
    whole = npy.open_memmap(path, "r")
    return LazyArray(
        whole.shape, whole.dtype, lambda a, b: np.array(npy.open_memmap(path, "r")[a:b])
    )
