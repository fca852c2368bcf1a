"""Keys and checksums that stand for content, by the 128-bit hash XXH3.

Files store them, so any change to what is hashed is a change of format.
"""

import hashlib
import json
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import numpy as np
from xxhash import xxh3_128

from aadkit.core.attention import Array
from aadkit.core.lazy import Signal

HEX_DIGEST = "[0-9a-f]" * 32  # as a glob
_name_of = cache(str)  # naming a dtype takes longer than hashing a small array


def digest(*parts: object) -> str:
    """Return a key for arrays and JSON values that changes whenever their content does."""
    return _finish(xxh3_128(), parts)


class SignalDigest:
    """Computes ``digest(array, ...)`` for a signal that is read a block at a time."""

    def __init__(self, signal: Signal, state: xxh3_128 | None = None) -> None:
        self._state = state or xxh3_128()
        self._state.update(f"{_name_of(signal.dtype)}{signal.shape}".encode())

    def add(self, block: Array) -> None:
        """Hash the next rows."""
        self._state.update(np.ascontiguousarray(block).reshape(-1).view(np.uint8).data)

    def finish(self, *parts: object) -> str:
        """Return the key for the signal, followed by these further parts."""
        self._state.update(b"\0")
        return _finish(self._state, parts)


def _finish(state: xxh3_128, parts: Iterable[object]) -> str:
    for part in parts:
        if isinstance(part, np.ndarray):
            SignalDigest(part, state).add(part)
        else:
            state.update(json.dumps(part, sort_keys=True).encode())
        state.update(b"\0")
    return state.hexdigest()


def file_digest(path: Path) -> str:
    """Return the checksum of a file's bytes."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxh3_128).hexdigest()
