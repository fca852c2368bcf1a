"""Finding who is attended in a trial of a BIDS events.tsv."""

import re
from collections.abc import Collection, Mapping, Sequence

from aadkit.core.errors import InputError
from aadkit.io.tables import Table, is_blank
from aadkit.io.triggers import matches_trigger

# Where each talker has a row, its label may say whether that one is attended.
_YES = re.compile(r"1(\.0*)?|true|yes|attend(ed)?|target", re.IGNORECASE)
_NO = re.compile(r"0(\.0*)?|false|no|unattended|ignored?|masker|distract[eo]r", re.IGNORECASE)


def from_events(
    table: Table,
    cells: Mapping[int, str],
    onsets: Mapping[int, float],
    rows: Sequence[int],
    end: float,
    sounding: Collection[int],
) -> str | None:
    """Return a trial's one label from the events' own, or None if it takes the table over time.

    Parameters
    ----------
    table, cells, onsets
        The events, the label in each row that is about attention, and the seconds of each row in
        order of time.
    rows, end
        The trial's own rows, and the seconds at which the next trial starts.
    sounding
        The rows that name a sound. Their labels are theirs alone, while a cue's holds on.
    """
    others = [n for n in onsets if n in cells and n not in rows and onsets[n] < end]
    is_flagged = any(_NO.fullmatch(cells.get(n, "")) for n in rows)  # flags cannot switch
    if (
        not is_flagged
        and others
        and onsets[others[-1]] >= onsets[rows[0]]
        and others[-1] not in sounding
    ):
        return None
    label = from_cells(table, [cells.get(n, "") for n in rows], ())
    earlier = [n for n in others if onsets[n] < onsets[rows[0]]]
    return None if not (label or is_flagged) and earlier and earlier[-1] not in sounding else label


def from_cells(table: Table, labels: Sequence[str], codes: Sequence[str]) -> str:
    """Return the cell ``attended`` for a trial whose rows in the table have these labels.

    The ``codes`` are the label of each stream, if the labels are not talkers' numbers.
    """
    known = [label for label in labels if not is_blank(label) or _fitting(label, codes)]
    yes = [k for k, label in enumerate(labels, 1) if _YES.fullmatch(label)]
    if len(labels) > 1 and not codes and all(map(_NO.fullmatch, known)):
        return ""
    if len(labels) > 1 and len(yes) == 1 and not codes:
        # Beside blanks, a 1 may also be a talker's number. That is the same only in the first row.
        is_flag = len(known) > 1 or yes == [1] or not known[0].startswith("1")
        if is_flag and sum(map(bool, map(_NO.fullmatch, known))) == len(known) - 1:
            return str(yes[0])
        known = list(labels)
    if len(set(known)) > 1:
        raise InputError(
            f"the rows of one trial have the labels {', '.join(labels)}. Give all of them the "
            "attended talker's number, or 1 for that talker's row and 0 for the others."
        )
    if not known:
        return ""
    if codes and len(fitting := _fitting(known[0], codes)) != 1:
        raise InputError(
            f"the label {known[0]!r} is not one of the codes {'+'.join(codes)}. Give the label of "
            "each stream, in their order."
        )
    if not codes and not re.fullmatch(r"[1-9]\d?(\.0*|(\s*\+\s*\d+)+)?|.+\.[a-zA-Z]\w*", known[0]):
        raise InputError(
            f"attended gives {known[0]!r}, which is no talker's number from 1. Name one of its "
            f"columns ({', '.join(table.columns)}), and say which label stands for each stream, "
            "as in --reader codes=left+right."
        )
    return str(fitting[0]) if codes else known[0]


def _fitting(label: str, codes: Sequence[str]) -> list[int]:
    """Return the number, from 1, of each code that a label stands for."""
    return [
        k for k, code in enumerate(codes, 1) if matches_trigger([label, *label.split("/")], code)
    ]
