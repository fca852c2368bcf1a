"""The names of a table's columns, which are the same in any letter case and spacing."""

import re

IDENTITY = ("subject", "trial", "stimulus", "speakers", "condition")  # that every trial has


def column_name(cell: str) -> str:
    """Normalise a header cell, or a name as it was typed, to lower case with underscores."""
    name = re.sub(r"[\s_-]+", "_", cell.strip().casefold())
    return re.sub(r"^(stream|score)(\d+)$", r"\1_\2", name)
