"""Reading attention over time from a table of events."""

import re
from pathlib import Path

from aadkit.core.attention import UNKNOWN, Attention, Label
from aadkit.core.errors import InputError, error_context
from aadkit.io.tables import Table, attended_label, is_blank, read_table

_TALKER_IN_TRIAL_TYPE = re.compile(
    r"(?:attend(?:ed)?|talker|speaker|stream|[\s_/-])+(\d+(?:\s*\+\s*\d+)*)", re.IGNORECASE
)
_MOMENT = 0.1  # seconds


def read_events(path: Path, talkers: int) -> Attention:
    """Read the attention in a table of events, for a trial with so many ``talkers``.

    The columns are ``onset`` in seconds, ``attended`` (a talker from 1, or several as ``1+3``) and
    any ``duration``. A BIDS table may name the talker in ``trial_type``, as in ``attend_2``, and
    may hold events of other types, which are skipped. A duration as brief as a trigger's pulse ends
    nothing.
    """
    table = read_table(path, ["onset"])
    starts: dict[float, Label] = {}
    ends: dict[float, float] = {}
    for number, cell in attention_cells(table).items():
        with error_context(f"{path}, row {number}"):
            onset, duration = table.number(number, "onset"), table.number(number, "duration")
            if onset is None or (duration or 0) < 0:
                raise InputError("give onset, and any duration, in seconds.")
            talker = attended_label(cell, talkers)
            if starts.setdefault(onset, talker) != talker:
                raise InputError(
                    f"two talkers are attended at {onset:g} s. Remove one row, or name a "
                    "conversation in one, as in 1+2."
                )
            if duration and duration > _MOMENT:
                ends[onset] = onset + duration
    onsets = sorted(starts)
    for onset, following in zip(onsets, [*onsets[1:], float("inf")], strict=True):
        if ends.get(onset, following) < following - 0.01:
            starts[ends[onset]] = UNKNOWN
    return Attention.of(starts.items())


def names_talker(table: Table) -> bool:
    """Tell whether a table of events says who is attended, so that ``read_events`` can read it."""
    kinds = (row.get("trial_type", "") for row in table.rows.values())
    return "attended" in table.columns or any(map(_TALKER_IN_TRIAL_TYPE.fullmatch, kinds))


def attention_cells(table: Table) -> dict[int, str]:
    """Return the talker's cell in each row that is about attention, by the row's number."""
    kinds = {number: row.get("trial_type", "") for number, row in table.rows.items()}
    if "attended" in table.columns:
        cells = {number: row["attended"] for number, row in table.rows.items()}
        labelled = {kinds[number] for number, cell in cells.items() if not is_blank(cell)}
        about_attention = labelled | {kind for kind in kinds.values() if is_blank(kind)}
        return {n: cell for n, cell in cells.items() if not labelled or kinds[n] in about_attention}
    named = {
        n: match[1] for n, kind in kinds.items() if (match := _TALKER_IN_TRIAL_TYPE.fullmatch(kind))
    }
    if not named:
        raise InputError(
            f"{table.path} has no column attended. Add it, with the talker's number from 1, or "
            "write trial_type as attend_1, attend_2 and so on."
        )
    return named
