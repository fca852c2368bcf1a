"""Finding files by the paths that users write, and writing such paths."""

import os
from pathlib import Path, PureWindowsPath

from aadkit.core.columns import folded
from aadkit.core.errors import InputError

_PLACEHOLDERS = (b"version https://git-lfs", b"/annex/objects/")
_GET_CONTENT = "is only a placeholder. Fetch its content, with `datalad get` or `git lfs pull`."


def spelt_path(folder: Path, name: str) -> Path:
    """Return the path that a name gives within a folder, as the disk spells it.

    The name may have either slash, any letter case and either Unicode form. The file may not exist.
    """
    path = folder / name.replace("\\", "/")
    if os.path.lexists(path):
        return path
    found = folder
    for part in PureWindowsPath(name).parts:
        siblings = found.iterdir() if found.is_dir() and not (found / part).exists() else ()
        alike = [p for p in siblings if folded(p.name) == folded(part)]
        found = alike[0] if len(alike) == 1 else found / part.replace("\\", "/")
    return found if os.path.lexists(found) else path


def find_file(folder: Path, cell: str) -> Path:
    """Find the file that a manifest's cell names within a folder, as ``spelt_path`` does."""
    if not cell:
        raise InputError("it is empty. Give a file's path, relative to the manifest.")
    path = spelt_path(folder, cell)
    if path.exists():
        return path
    if path.is_symlink() and "annex" in path.readlink().parts:
        raise InputError(f"{path} {_GET_CONTENT}")
    raise InputError(f"{path} does not exist. Give its path relative to the manifest.")


def check_content(path: Path) -> None:
    """Refuse a file that is empty, or that stands in for one that has not been downloaded."""
    if path.is_dir():
        return
    with path.open("rb") as file:
        head = file.read(max(map(len, _PLACEHOLDERS)))
    if not head:
        raise InputError(f"{path} is empty. Export or copy it again.")
    if head.startswith(_PLACEHOLDERS):
        raise InputError(f"{path} {_GET_CONTENT}")


def relative(path: Path, folder: Path) -> str:
    """Return a path relative to ``folder``, or an absolute one if it is on another drive."""
    same_drive = path.absolute().anchor == folder.absolute().anchor
    return Path(os.path.relpath(path, folder) if same_drive else path.absolute()).as_posix()
