"""The name and the version of each format that users keep."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from aadkit.core.errors import InputError, reading
from aadkit.core.version import __version__


@dataclass(frozen=True)
class Format:
    """A stored format.

    Attributes
    ----------
    kind
        The name of the kind of file or folder.
    version
        The version in which this release writes it.
    remedy
        What a user should do about a damaged one.
    """

    kind: str
    version: int
    remedy: str = "Restore it from a copy."

    @property
    def stamp(self) -> dict[str, Any]:
        """The header fields that identify the format."""
        name = f"aadkit {self.kind}"
        return {"format": name, "format_version": self.version, "written_by": __version__}

    def stamped(self, header: Mapping[str, Any]) -> bool:
        """Tell whether a header is of this kind, in any version."""
        return bool(header.get("format") == self.stamp["format"])

    def check(self, path: Path, header: Mapping[str, Any]) -> None:
        """Refuse another kind of file, or one from a later release."""
        if not self.stamped(header):
            raise InputError(f"{path} is not an aadkit {self.kind}. Give one that aadkit wrote.")
        version = header.get("format_version")
        if not isinstance(version, int) or version < 1:
            raise InputError(f"{path} is damaged: its format version is {version!r}. {self.remedy}")
        if version > self.version:
            raise InputError(
                f"{path} has format version {version}, and this aadkit reads up to version "
                f"{self.version}. Upgrade aadkit."
            )


def read_index(path: Path, kind: Format) -> dict[str, Any]:
    """Read a JSON file of this kind."""
    with reading(path, f"an aadkit {kind.kind}", kind.remedy):
        index: dict[str, Any] = json.loads(path.read_bytes())
        kind.check(path, index)
    return index


def read_index_if_ours(path: Path, kind: Format) -> dict[str, Any] | None:
    """Read a JSON file if it is there and of this kind. One from a later release is refused."""
    try:
        index: dict[str, Any] = dict(json.loads(path.read_bytes()))
    except (OSError, TypeError, ValueError):
        return None
    if not kind.stamped(index):
        return None
    kind.check(path, index)
    return index
