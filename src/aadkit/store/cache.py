"""Results that can be computed again, kept by a key."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from aadkit.core.stored import Samples
from aadkit.core.version import __version__
from aadkit.store.arrays import Arrays, _open_arrays, read_arrays, write_arrays
from aadkit.store.digests import digest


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
