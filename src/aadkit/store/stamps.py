"""The name and the version of a stored format."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from aadkit.core.errors import InputError
from aadkit.core.version import __version__


def stamp(kind: str, version: int) -> dict[str, Any]:
    """The header fields that identify something that users keep."""
    return {"format": f"aadkit {kind}", "format_version": version, "written_by": __version__}


def check_stamp(path: Path, header: Mapping[str, Any], kind: str, newest: int) -> None:
    """Refuse another kind of file, or one from a later release."""
    if header.get("format") != f"aadkit {kind}":
        raise InputError(f"{path} is not an aadkit {kind}. Give one that aadkit wrote.")
    if header.get("format_version") not in range(1, newest + 1):
        raise InputError(
            f"{path} has format version {header.get('format_version')}, and this aadkit reads "
            f"up to version {newest}. Upgrade aadkit."
        )
