"""Attention over time, from a table of events."""

from pathlib import Path

from aadkit.attention import Attention
from aadkit.datasets.tables import read_table, talker_index
from aadkit.errors import InputError, about


def read_events(path: Path, talkers: int) -> Attention:
    """Read ``onset`` (seconds from the trial's start) and ``attended`` (a talker, from 1)."""
    table = read_table(path, ["onset", "attended"])
    events: dict[float, int | None] = {}
    for number, row in table.rows.items():
        with about(f"{path}, row {number}"):
            onset = table.number(number, "onset")
            if onset is None:
                raise InputError("onset is empty. Give seconds from the trial's start.")
            talker = talker_index(row["attended"], talkers)
            if events.setdefault(onset, talker) != talker:
                raise InputError(f"two talkers are attended at {onset:g} s. Remove one row.")
    return Attention.of(events.items())
