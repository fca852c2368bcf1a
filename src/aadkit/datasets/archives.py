"""Unpacking an untrusted zip archive safely."""

import shutil
import stat
from collections.abc import Callable
from pathlib import Path
from zipfile import ZipFile, ZipInfo

from rich import filesize

from aadkit.core.errors import InputError, reading
from aadkit.core.progress import with_progress
from aadkit.store.ledger import stays_inside
from aadkit.store.output import Output

_KIND, _REMEDY = "a zip archive", "Check the disk, and run the command again."


def check_space(folder: Path, size: int, work: str) -> None:
    """Refuse ``work`` that would write ``size`` bytes, if the folder's disk has less free."""
    free = shutil.disk_usage(folder).free
    if size > free:
        raise InputError(
            f"{work} needs {filesize.decimal(size)}, and the disk of {folder} has "
            f"{filesize.decimal(free)} free. Make room, or choose another folder with --out."
        )


def _safe_members(archive: ZipFile) -> list[ZipInfo]:
    """Return the archive's files, or refuse it for a link or a path that leads outside.

    ``extractall`` would silently rename such a member, or make it a plain file. The archive is
    refused whether or not that member is wanted.
    """
    for member in archive.infolist():
        is_link = stat.S_ISLNK(member.external_attr >> 16)
        if is_link or not stays_inside(member.filename):
            fault = "is a link" if is_link else "points outside the folder"
            raise InputError(
                f"{archive.filename} was not unpacked: its member {member.filename!r} {fault}. "
                "Delete the archive and tell the dataset's authors."
            )
    return [m for m in archive.infolist() if not m.is_dir() and "__MACOSX/" not in m.filename]


def member_names(path: Path) -> list[str]:
    """Return the paths of the files in an archive."""
    with reading(path, _KIND, _REMEDY), ZipFile(path) as archive:
        return [member.filename for member in _safe_members(archive)]


def _is_unpacked(member: ZipInfo, folder: Path) -> bool:
    target = folder / member.filename
    return target.is_file() and target.stat().st_size == member.file_size


def unpack(path: Path, output: Output, wanted: Callable[[str], bool]) -> None:
    """Unpack the members that are ``wanted`` and that the claimed folder lacks.

    None appears until all are intact.
    """
    folder = output.folder
    with reading(path, _KIND, _REMEDY), ZipFile(path) as archive:
        members = [
            m for m in _safe_members(archive) if wanted(m.filename) and not _is_unpacked(m, folder)
        ]
        output.reserve(member.filename for member in members)
        # zipfile never yields more than a member's stated size, so the sum is a true bound.
        check_space(folder, sum(m.file_size for m in members), f"Unpacking {path.name}")
        with output.staged() as staging:
            archive.extractall(staging, with_progress(members, f"Unpacking {path.name}"))
