"""Names and a table's columns, which are the same in any letter case and Unicode form."""

import re
import unicodedata
from collections.abc import Iterable

from aadkit.core.errors import InputError

IDENTITY = ("subject", "trial", "stimulus", "speakers", "condition")  # that every trial has


def composed(text: str) -> str:
    """Give accented letters one form. macOS stores "é" as two characters, and others as one."""
    return unicodedata.normalize("NFC", text)


def folded(name: str) -> str:
    """Return the form in which two names are compared: composed, and in lower case."""
    return composed(name).casefold()


def column_name(cell: str) -> str:
    """Normalise a header cell, or a name as it was typed, to lower case with underscores."""
    name = re.sub(r"[\s_-]+", "_", folded(cell.strip()))
    return re.sub(r"^(stream|stream_start|score)(\d+)$", r"\1_\2", name)


def check_column(name: str, known: Iterable[str]) -> None:
    """Refuse a column that the trials do not have."""
    if name not in (columns := dict.fromkeys(known)):
        raise InputError(
            f"The trials have no column {name!r}. Add it to the manifest, or choose one of: "
            f"{', '.join(columns)}."
        )
