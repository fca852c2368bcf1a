"""The registry of readers for public datasets, and the choice of one for a folder."""

import os
from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from aadkit.core import limits
from aadkit.core.errors import WRITE_A_MANIFEST, InputError, choose, error_context
from aadkit.core.progress import log
from aadkit.core.registry import Registry
from aadkit.core.study import Entry, Study
from aadkit.datasets.public.reader import Reader, plugin_reader
from aadkit.store.output import HIDDEN

READERS = Registry("dataset", "aadkit.readers")
_MAX_DEPTH = 4  # folders below the one given


@READERS.register("avgc")
def _avgc() -> object:
    from aadkit.datasets.public.avgc import READER

    return READER


@READERS.register("kul")
def _kul() -> object:
    from aadkit.datasets.public.kul import READER

    return READER


@READERS.register("dtu")
def _dtu() -> object:
    from aadkit.datasets.public.dtu import READER

    return READER


@READERS.register("ustc")
def _ustc() -> object:
    from aadkit.datasets.public.ustc import READER

    return READER


@READERS.register("ms-aasd")
def _ms_aasd() -> object:
    from aadkit.datasets.public.ms_aasd import READER

    return READER


@READERS.register("aasd")
def _aasd() -> object:
    from aadkit.datasets.public.aasd import READER

    return READER


@READERS.register("cnd")
def _cnd() -> object:
    from aadkit.datasets.public.cnd import READER

    return READER


@READERS.register("bids")
def _bids() -> object:
    from aadkit.datasets.public.bids import READER

    return READER


def _reader(name: str, root: Path) -> Reader:
    found = choose("dataset", name, READERS)
    return found if isinstance(found, Reader) else plugin_reader(name, found, root)


def _recognises(name: str, root: Path, files: list[Path], among_others: bool) -> bool:
    try:
        reader = _reader(name, root)
    except InputError as error:
        if not among_others:
            raise
        log.warning("%s", error)  # one broken package must not keep every dataset from opening
        return False
    return reader.recognise(files)


def list_files(root: Path) -> list[Path]:
    """List a folder's files, down to four folders deep and without macOS's shadow files.

    Hidden folders count, since MS-AASD keeps its EEG in one.
    """
    found: list[Path] = []
    for folder, folders, names in os.walk(root, followlinks=True):
        deep = len(Path(folder).relative_to(root).parts) >= _MAX_DEPTH
        folders[:] = [] if deep else [f for f in folders if f not in ("__MACOSX", ".git", HIDDEN)]
        found += [Path(folder, name) for name in names if not name.startswith("._")]
        with error_context(root):
            limits.check("files", len(found), limits.FILES, "Give the dataset's own folder.")
    return sorted(found)


def recognised(root: Path, files: list[Path], options: Mapping[str, Any]) -> str:
    """Return the name of the one reader that recognises the ``files`` of the folder ``root``.

    The option ``dataset`` restricts the choice to that reader.
    """
    candidates = [str(options["dataset"]).lower()] if "dataset" in options else list(READERS)
    names = [name for name in candidates if _recognises(name, root, files, len(candidates) > 1)]
    if not names:
        if root / "trials.csv" in files:
            raise InputError(f"{root} holds a manifest, and reader options are for other folders.")
        archives = " Unpack its archives first." if any(f.suffix == ".zip" for f in files) else ""
        raise InputError(
            f"{root} holds neither a trials.csv nor one of the datasets {', '.join(candidates)}."
            f"{archives} For other recordings, {WRITE_A_MANIFEST}"
        )
    if len(names) > 1:  # a dataset may ship its raw recordings as BIDS beside its own form
        names = [name for name in names if name != "bids"]
    if len(names) > 1:
        raise InputError(
            f"{root} holds files of {' and '.join(names)}. Give one dataset's own folder, or "
            f"choose with --reader dataset={names[0]}."
        )
    return names[0]


def read_public(root: Path, options: Mapping[str, Any], subjects: Collection[str]) -> Study:
    """Open the dataset in a folder.

    Parameters
    ----------
    root
        The folder.
    options
        The reader's options. ``dataset`` names the reader where several would fit.
    subjects
        The study has at least these listeners, or all if none is named.
    """
    files, options = list_files(root), dict(options)
    name = recognised(root, files, options)
    options.pop("dataset", None)
    reader = _reader(name, root)
    chosen = reader.options.parse(options, f"Reader {name}")
    owners = {path: reader.owner(path) for path in files}
    if not subjects or not set(subjects) <= set(owners.values()):
        return Study(tuple(reader.entries(files, chosen)), str(root), name)
    needed = [path for path in files if owners[path] in ("", *subjects)]
    others = partial(_remaining_entries, reader, files, chosen, subjects)
    return Study(tuple(reader.entries(needed, chosen)), str(root), name, (others,))


def _remaining_entries(
    reader: Reader, files: list[Path], options: Any, subjects: Collection[str]
) -> list[Entry]:
    return [entry for entry in reader.entries(files, options) if entry.info.subject not in subjects]
