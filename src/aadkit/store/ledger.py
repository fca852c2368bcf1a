"""The ledger, which lists the files in a folder that aadkit wrote."""

import json
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, TypeAdapter

from aadkit.core.errors import reading
from aadkit.store.files import write_text
from aadkit.store.stamps import Format, read_index

FORMAT = Format("list of files", 1, "Delete it, or choose another folder.")


def stays_inside(name: str) -> bool:
    """Tell whether a relative path stays inside its folder, on every system."""
    path = PureWindowsPath(name)  # these rules know both slashes, and drive letters
    return not path.anchor and ".." not in path.parts


def _inside(name: str) -> str:
    if not stays_inside(name):
        raise ValueError(f"{name} is outside the folder")
    return name


_Name = Annotated[str, AfterValidator(_inside)]


class LedgerEntry(BaseModel):
    """The files that one kind of output has in a folder.

    Attributes
    ----------
    files
        The checksum of each file, by its POSIX path.
    working
        Globs for its working files.
    """

    model_config = ConfigDict(frozen=True)

    files: dict[_Name, str] = {}
    working: tuple[_Name, ...] = ()

    def with_files(self, files: dict[str, str], without: Iterable[str] = ()) -> Self:
        """Return the entry with these files added or changed, and those in ``without`` dropped."""
        dropped = set(without)
        kept = {name: checksum for name, checksum in self.files.items() if name not in dropped}
        return self.model_copy(update={"files": kept | files})


Ledger = dict[str, LedgerEntry]  # by the kind of output
_LEDGER = TypeAdapter(Ledger)


def read_ledger(path: Path) -> Ledger:
    """Read a ledger. Where there is none, no file is known to be aadkit's."""
    if not path.exists():
        return {}
    with reading(path, f"an aadkit {FORMAT.kind}", FORMAT.remedy):
        return _LEDGER.validate_python(read_index(path, FORMAT)["outputs"])


def write_ledger(path: Path, ledger: Ledger) -> None:
    """Write a ledger atomically."""
    outputs = _LEDGER.dump_python(ledger, mode="json")
    write_text(path, json.dumps(FORMAT.stamp | {"outputs": outputs}, indent=1, sort_keys=True))
