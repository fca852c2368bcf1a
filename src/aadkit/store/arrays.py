"""Files of named arrays: safetensors, with a JSON header that holds a checksum of everything."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from aadkit.core.errors import InputError, reading
from aadkit.store.digests import digest
from aadkit.store.files import atomic
from aadkit.store.stamps import Format

Arrays = dict[str, NDArray[Any]]


def write_arrays(path: Path, arrays: Mapping[str, NDArray[Any]], header: Mapping[str, Any]) -> None:
    """Write one file atomically. The ``header`` holds JSON values."""
    plain = {
        name: np.asarray(array, np.asarray(array).dtype.newbyteorder("="), order="C")
        for name, array in arrays.items()
    }
    stored = json.loads(json.dumps(header))
    stored["checksum"] = _checksum(plain, stored)
    # The library's `save_file` would leave a file that only its owner can read.
    with atomic(path) as temporary:
        temporary.write_bytes(save(plain, {"aadkit": json.dumps(stored)}))


def _checksum(arrays: Arrays, header: Mapping[str, Any]) -> str:
    names = sorted(arrays)
    return digest(header, names, *map(arrays.get, names))


def read_header(path: Path) -> dict[str, Any] | None:
    """Return the unchecked header of a file that aadkit wrote, and None for any other file."""
    try:
        with safe_open(path, framework="numpy") as file:
            return dict(json.loads((file.metadata() or {})["aadkit"]))
    except (SafetensorError, KeyError, ValueError, TypeError):
        return None


def read_arrays(path: Path, kind: Format | None = None) -> tuple[Arrays, dict[str, Any]]:
    """Read the arrays and the header of a file, which must be whole and of any given ``kind``."""
    name, remedy = (kind.kind, kind.remedy) if kind else ("file", "Delete it.")
    with reading(path, f"an aadkit {name}", remedy):
        with safe_open(path, framework="numpy") as file:
            header = json.loads((file.metadata() or {}).get("aadkit", "{}"))
            if kind:
                kind.check(path, header)
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        stated = header.pop("checksum", None)
    if stated is not None and stated != _checksum(arrays, header):
        raise InputError(f"{path} is damaged: its content does not match its checksum. {remedy}")
    return arrays, header


def nest(prefix: str, arrays: Arrays) -> Arrays:
    """Put a prefix before the arrays' names, so that they can share a file with others."""
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def unnest(prefix: str, arrays: Arrays) -> Arrays:
    """Select the arrays whose names have a prefix, and remove it."""
    start = f"{prefix}/"
    return {name.removeprefix(start): a for name, a in arrays.items() if name.startswith(start)}


def by_prefix(arrays: Arrays) -> dict[str, Arrays]:
    """Do as ``unnest`` does for every prefix at once, which is all before the last slash."""
    groups: dict[str, Arrays] = {}
    for key, array in arrays.items():
        prefix, _, name = key.rpartition("/")
        groups.setdefault(prefix, {})[name] = array
    return groups
