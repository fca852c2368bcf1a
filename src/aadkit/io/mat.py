"""Reading MATLAB files, v5 and v7.3, and undoing the loader's squeezing of length-1 axes."""

import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from aadkit.core.attention import Array
from aadkit.core.display import natural_order
from aadkit.core.errors import WRITE_A_MANIFEST, InputError, error_context, reading


def _opening(path: Path) -> AbstractContextManager[None]:
    return reading(path, "a MATLAB file", "Download or copy it again.")


def read_mat(path: Path, variables: Iterable[str] | None = None) -> dict[str, Any]:
    """Read all the variables of a file, or those of ``variables`` that exist.

    Structs become dicts, struct arrays dicts of lists, and cells lists. Axes of length 1 are
    dropped, so a cell of one item is that item: see ``cells`` and ``structs``.
    """
    import pymatreader

    with _opening(path), warnings.catch_warnings():
        # The datasets hold MATLAB objects, such as filters, that no reader needs.
        warnings.filterwarnings("ignore", "Complex objects|pymatreader cannot import")
        found = pymatreader.read_mat(path, None if variables is None else list(variables))
        return {
            k: _resolve_references(v, path)
            for k, v in found.items()
            if not k.startswith(("__", "#"))
        }


def _resolve_references(value: Any, path: Path) -> Any:
    """Resolve the HDF5 references that pymatreader leaves for a v7.3 cell alone in another."""
    if isinstance(value, dict):
        return {name: _resolve_references(item, path) for name, item in value.items()}
    if isinstance(value, list) or (isinstance(value, np.ndarray) and value.dtype == object):
        items = value if isinstance(value, list) else value.ravel("F")
        return [_resolve_references(item, path) for item in items]
    if not isinstance(value, h5py.Reference):
        return value
    with h5py.File(path, "r") as file:
        return _from_hdf5(file[value])


def _from_hdf5(node: Any) -> Any:
    """Convert one HDF5 object of a v7.3 file to the form that ``read_mat`` describes."""
    if isinstance(node, h5py.Group):
        return {name: _from_hdf5(item) for name, item in node.items()}
    if "MATLAB_empty" in node.attrs:
        return np.empty(0)
    values = node[()]
    if values.dtype == object:
        items = [_from_hdf5(node.file[reference]) for reference in values.flat]
        return items[0] if len(items) == 1 else items
    if node.attrs.get("MATLAB_class") == b"char":
        return values.astype("<u2").tobytes().decode("utf-16-le")
    return values.item() if values.size == 1 else values.T.squeeze()


def variable_names(path: Path) -> set[str]:
    """Return the names of a file's variables, without reading their values."""
    import pymatreader
    from scipy.io.matlab import varmats_from_mat

    with _opening(path):
        try:
            listed = pymatreader.whosmat(path)
        except TypeError:  # SciPy cannot list a MATLAB table, such as raw DTU files hold
            with path.open("rb") as file:
                listed = varmats_from_mat(file)
    return {name for name, *_ in listed if not name.startswith(("__", "#"))}


def read_cached(path: Path, *variables: str, stimuli: bool = False) -> dict[str, Any]:
    """Read as ``read_mat`` does, and keep the last file for the listener's next trial.

    Do not alter the result. Files of ``stimuli`` have their own cache, so that they do not evict
    the listener's EEG.
    """
    with _opening(path):
        status = path.stat()
    cached = _stimulus_cache if stimuli else _listener_cache
    return cached(path.absolute(), variables, status.st_size, status.st_mtime_ns)


def _read_version(path: Path, variables: tuple[str, ...], *_stamp: int) -> dict[str, Any]:
    return read_mat(path, variables or None)


_listener_cache = lru_cache(maxsize=1)(_read_version)
_stimulus_cache = lru_cache(maxsize=2)(_read_version)


def any_holds(files: Sequence[Path], pattern: str, test: Callable[[set[str]], bool]) -> bool:
    """Tell whether any file whose name matches ``pattern`` has variable names that pass ``test``.

    A damaged file is an error only if none is whole, for then nothing tells which dataset it is.
    """
    paths, damaged = named(files, pattern), []
    for path in paths:
        try:
            if test(variable_names(path)):
                return True
        except InputError as error:
            damaged.append(error)
    if paths and len(damaged) == len(paths):
        raise damaged[0]
    return False


def named(files: Sequence[Path], pattern: str) -> list[Path]:
    """Select the files whose whole name matches in any letter case, sorted with S2 before S10."""
    found = [path for path in files if re.fullmatch(pattern, path.name, re.IGNORECASE)]
    return sorted(found, key=lambda path: natural_order(path.name))


def by_listener(paths: Iterable[Path], listener: Callable[[Path], str]) -> dict[str, Path]:
    """Map each listener to their one file, given a function from a file to its ``listener``.

    A second file is refused, since it could put a trial on both sides of a split.
    """
    found: dict[str, Path] = {}
    for path in paths:
        if (first := found.setdefault(listener(path), path)) != path:
            raise InputError(
                f"{first} and {path} are of the same listener. Give a folder with only one of them."
            )
    return found


@contextmanager
def layout_errors(source: object, dataset: str) -> Iterator[None]:
    """Name ``source`` in any error, and explain one from fields that ``dataset`` does not have."""
    with error_context(source):
        try:
            yield
        except InputError:
            raise
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)[:200]
            raise InputError(
                f"This is not laid out as a file of {dataset} ({cause}). Use the file as it was "
                f"published, or {WRITE_A_MANIFEST}"
            ) from error


def cells(value: Any) -> list[Any]:
    """Return the items of a cell array, which may have been squeezed to its one item."""
    return value if isinstance(value, list) else [value]


def structs(value: Any, key: str) -> list[Mapping[str, Any]]:
    """Return the items of a struct array or a cell of structs.

    ``key`` names a field that never holds a cell, by which one struct is told from several.
    """
    if isinstance(value, list):
        return [item for item in value if isinstance(item, dict)]
    if not isinstance(value[key], list):
        return [value]
    return [{name: value[name][k] for name in value} for k in range(len(value[key]))]


def text(value: Any) -> str:
    """Return a char array or a number, perhaps inside a cell, as text. Anything else gives ""."""
    if isinstance(value, list):
        return text(value[0]) if len(value) == 1 else ""
    if value is None or np.size(value) != 1:
        return ""
    item = np.asarray(value).item()
    if isinstance(item, int | float):
        return f"{item:.0f}" if float(item).is_integer() else f"{item:g}"
    return str(item).strip()


def texts(value: Any) -> list[str]:
    """Return the items of a cell, a char matrix or a vector of numbers as text."""
    return [text(item) for item in (value if isinstance(value, list) else np.ravel(value))]


def number(value: Any) -> float:
    """Return a scalar, perhaps inside a cell, as a float."""
    return float(np.asarray(value, dtype=float).item())


def columns(value: Any) -> Array:
    """Return numbers as a new (time, column) array of floats."""
    array = np.array(value, dtype=float)
    return array.reshape(-1, 1) if array.ndim < 2 else array
