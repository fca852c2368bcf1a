"""Files of named arrays with a JSON header."""

import json
import math
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

from aadkit.core.errors import reading
from aadkit.core.stored import Samples, Stored, blocks, is_small
from aadkit.store.files import atomic
from aadkit.store.stamps import check_stamp

Arrays = dict[str, NDArray[Any]]
_TYPES = {"B8": "BOOL", "C64": "C64"} | {
    f"{k}{n}": f"{k}{n}" for k in "FIU" for n in (8, 16, 32, 64)
}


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
