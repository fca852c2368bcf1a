"""Keys that stand for content."""

import hashlib
import json
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aadkit.core.stored import Stored
from aadkit.store.arrays import _pieces

_CHECKED, _CHECKSUMS = 2**16, 16  # bytes for each checksum; the fewest that stand for a piece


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
