"""Finding the files of a recording, and giving them the form that the formats' readers take.

Those readers take no compressed file, and most want the extension in lower case. Such a recording
is laid out again in a temporary folder.
"""

import bz2
import gzip
import lzma
import os
import shutil
from collections.abc import Callable, Mapping
from itertools import product
from pathlib import Path
from typing import Any

from aadkit.core import limits
from aadkit.core.errors import InputError
from aadkit.core.lazy import BLOCK_BYTES

_OPENERS: dict[str, Callable[[Path], Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
COMPANIONS = {  # of the formats that have several files, by the extension of the main one
    ".vhdr": (".eeg", ".dat", ".vmrk"),
    ".set": (".fdt",),
    ".cdt": (".cdt.dpa", ".cdt.dpo", ".cdt.cef", ".cdt.ceo"),
}


def _uncompressed(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() in _OPENERS else path


def stem(path: Path) -> str:
    """Return a file's name without its extension and that of any compression."""
    return _uncompressed(path).stem


def extension(path: Path) -> str:
    """Return a file's extension in lower case, without that of any compression."""
    return _uncompressed(path).suffix.lower()


def beside(path: Path, wanted: str) -> Path | None:
    """Find the file of the same name with the ``wanted`` extension, in any case or compression."""
    cases, packings = (
        (wanted, wanted.upper(), wanted.title()),
        ("", *_OPENERS, *map(str.upper, _OPENERS)),
    )
    names = (stem(path) + case + packing for packing, case in product(packings, cases))
    return next(filter(Path.is_file, map(path.with_name, names)), None)


def files_of(path: Path) -> dict[str, Path]:
    """Return a recording's files by their extensions, with the main one first.

    ``path`` may be any of them.
    """
    mains = (beside(path, main) for main, own in COMPANIONS.items() if extension(path) in own)
    path = next(filter(None, mains), path)
    others = {wanted: beside(path, wanted) for wanted in COMPANIONS.get(extension(path), ())}
    return {extension(path): path} | {wanted: file for wanted, file in others.items() if file}


def are_plain(files: Mapping[str, Path]) -> bool:
    """Tell whether the files from ``files_of`` can be read where they are."""
    return all(file.name.endswith(wanted) for wanted, file in files.items())


def unpack(files: Mapping[str, Path], folder: Path) -> Path:
    """Lay the files from ``files_of`` out in a folder, and return the main one there."""
    targets = {folder / (stem(next(iter(files.values()))) + e): file for e, file in files.items()}
    for target, file in targets.items():
        if opener := _OPENERS.get(file.suffix.lower()):
            _decompress(opener, file, target)
        elif os.name == "nt":  # there a link needs special rights
            shutil.copyfile(file, target)
        else:
            target.symlink_to(file.absolute())
    return next(iter(targets))


def _decompress(opener: Callable[[Path], Any], file: Path, target: Path) -> None:
    most = max(limits.TABLE_BYTES, limits.COMPRESSION * file.stat().st_size)
    with opener(file) as packed, target.open("wb") as plain:
        while block := packed.read(BLOCK_BYTES):
            plain.write(block)
            if plain.tell() > most:
                raise InputError(
                    f"{file} unpacks to over {limits.COMPRESSION} times its size, which is the "
                    "limit. Unpack it yourself if it is a recording."
                )
