"""Unpacking a zip archive that someone else made."""

import shutil
import stat
import tempfile
from collections.abc import Callable
from pathlib import Path, PureWindowsPath
from zipfile import ZipFile, ZipInfo

from aadkit.core.errors import InputError, reading
from aadkit.core.progress import steps

_KIND, _REMEDY = "a zip archive", "Check the disk, and run the command again."
_STAGING = ".unpacking-"


def in_units(size: int) -> str:
    """A number of bytes as people read it."""
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size} B"


def check_space(folder: Path, size: int, work: str) -> None:
    """Refuse work that writes more bytes than the folder's disk has free."""
    free = shutil.disk_usage(folder).free
    if size > free:
        raise InputError(
            f"{work} needs {in_units(size)}, and the disk of {folder} has {in_units(free)} free. "
            "Make room, or choose another folder with --out."
        )


def _members(archive: ZipFile) -> list[ZipInfo]:
    """The archive's files. One unsafe member condemns it, whether or not that one is wanted."""
    for member in archive.infolist():
        # Windows's rules know both slashes and drive letters, so they cover every system.
        path = PureWindowsPath(member.filename)
        if path.anchor or ".." in path.parts or ":" in member.filename:
            fault = "points outside the folder"
        elif stat.S_IFMT(member.external_attr >> 16) not in (0, stat.S_IFREG, stat.S_IFDIR):
            fault = "is a link or a device"
        else:
            continue
        raise InputError(
            f"{archive.filename} was not unpacked: its member {member.filename!r} {fault}. "
            "Delete the archive and tell the dataset's authors."
        )
    return [m for m in archive.infolist() if not m.is_dir() and "__MACOSX/" not in m.filename]


def member_names(path: Path) -> list[str]:
    """The paths of the files in an archive."""
    with reading(path, _KIND, _REMEDY), ZipFile(path) as archive:
        return [member.filename for member in _members(archive)]


def _is_there(member: ZipInfo, folder: Path) -> bool:
    target = folder / member.filename
    return target.is_file() and target.stat().st_size == member.file_size


def clear_staging(folder: Path) -> None:
    """Delete what a killed ``unpack`` left. No other may be at work in the folder."""
    for staging in folder.glob(f"{_STAGING}*"):
        shutil.rmtree(staging, ignore_errors=True)


def unpack(path: Path, folder: Path, wanted: Callable[[str], bool]) -> None:
    """Unpack the wanted members that ``folder`` lacks. None appears until all are intact."""
    with reading(path, _KIND, _REMEDY), ZipFile(path) as archive:
        members = [m for m in _members(archive) if wanted(m.filename) and not _is_there(m, folder)]
        # zipfile never yields more than a member's stated size, so the sum is a true bound.
        check_space(folder, sum(m.file_size for m in members), f"Unpacking {path.name}")
        with tempfile.TemporaryDirectory(prefix=_STAGING, dir=folder) as staging:
            # Readers search hidden folders too, so what a killed run leaves has no telling name.
            staged = [(m, Path(staging, f"{n}.part")) for n, m in enumerate(members)]
            for member, part in steps(staged, f"Unpacking {path.name}"):
                with archive.open(member) as source, part.open("wb") as sink:
                    shutil.copyfileobj(source, sink)
            for member, part in staged:
                target = folder / member.filename
                target.parent.mkdir(parents=True, exist_ok=True)
                part.replace(target)
