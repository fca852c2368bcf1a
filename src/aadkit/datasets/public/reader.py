"""The interface of a public dataset's reader."""

import inspect
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ConfigDict

from aadkit.core.errors import InputError
from aadkit.core.options import Options
from aadkit.core.study import Entry, Study


def _stem(path: Path) -> str:
    return path.stem.upper()


@dataclass(frozen=True)
class Reader:
    """Recognises a dataset and lists its trials.

    Attributes
    ----------
    options
        The class of its options.
    recognise
        A function that tells from a folder's files, hidden ones too, whether they are this dataset.
    entries
        A function that lists its trials, given the same files and the validated options.
    own_files
        A regular expression for the names of files that hold one listener's data, such as
        ``S1.mat``. Listing such a file can take seconds, so it stays unread if only other listeners
        are asked for.
    subject
        A function that returns the listener's name, given the path of such a file.
    """

    options: type[Options]
    recognise: Callable[[Sequence[Path]], bool]
    entries: Callable[[Sequence[Path], Any], list[Entry]]
    own_files: str = ""
    subject: Callable[[Path], str] = _stem

    def owner(self, path: Path) -> str:
        """Return the listener whose file this is, or "" for a file that all share."""
        return self.subject(path) if re.fullmatch(self.own_files, path.name, re.IGNORECASE) else ""


class _AnyOptions(Options):
    model_config = ConfigDict(extra="allow")


def plugin_reader(name: str, part: Any, root: Path) -> Reader:
    """Wrap an installed package's reader for the folder ``root``.

    ``part`` is anything with ``recognise(folder)``, which returns a bool, and ``read(folder,
    **options)``, which returns trials. Errors call it ``name``.
    """
    if not (hasattr(part, "recognise") and hasattr(part, "read")):
        raise InputError(
            f"The reader {name} lacks recognise or read. Give it recognise(folder), which tells "
            "whether a folder is its dataset, and read(folder, **options), which returns trials."
        )

    def entries(files: Sequence[Path], options: Options) -> list[Entry]:
        try:
            call = inspect.signature(part.read).bind(root, **options.model_dump())
        except TypeError as error:
            raise InputError(f"Reader {name}: {error}. Check --reader.") from None
        return list(Study.of(part.read(*call.args, **call.kwargs)).entries)

    return Reader(_AnyOptions, lambda files: bool(part.recognise(root)), entries)
