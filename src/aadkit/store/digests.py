"""Keys and checksums that stand for content, by the 128-bit hash XXH3.

Files store them, so any change to what is hashed is a change of format.
"""

import hashlib
import json
from pathlib import Path

import numpy as np
from xxhash import xxh3_128

from aadkit.core.lazy import LazyArray, read_blocks

HEX_DIGEST = "[0-9a-f]" * 32  # as a glob


def digest(*parts: object) -> str:
    """Return a key for arrays and JSON values that changes whenever their content does."""
    state = xxh3_128()
    for part in parts:
        if isinstance(part, np.ndarray | LazyArray):
            state.update(f"{part.dtype}{part.shape}".encode())
            for piece in read_blocks(part) if part.shape else [np.asarray(part)]:
                state.update(np.ascontiguousarray(piece).reshape(-1).view(np.uint8).data)
        else:
            state.update(json.dumps(part, sort_keys=True).encode())
        state.update(b"\0")
    return state.hexdigest()


def file_digest(path: Path) -> str:
    """Return the checksum of a file's bytes."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxh3_128).hexdigest()
