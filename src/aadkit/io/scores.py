"""Reading a score table, in which a user's own decoder scores each talker in each window."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from aadkit.core.attention import UNKNOWN, Array, members_of
from aadkit.core.errors import InputError, error_context, raise_all
from aadkit.core.evidence import Evidence
from aadkit.io.tables import Table, attended_label, read_table

_MAX_WINDOWS = 20_000_000  # in one trial, once its gaps are filled


@dataclass(frozen=True)
class ScoredTrial:
    """One trial of a score table.

    Attributes
    ----------
    evidence
        Its scores on a regular grid. Windows that the file skips are not valid.
    rows, slots : (row,)
        The number of each of its rows in the file, and the index of that row's window.
    """

    evidence: Evidence
    rows: Array
    slots: Array


def read_scores(path: Path, window: float | None = None) -> list[ScoredTrial]:
    """Read the trials of a score table, whose rows may come in any order.

    Parameters
    ----------
    path
        A table of ``subject, trial, time, score_1 … score_K`` and any ``attended``. The hop is the
        usual step of ``time``.
    window
        The length of a window in seconds. By default it is the hop.
    """
    table = read_table(path, ["subject", "trial", "time", "score_1", "score_2"])
    columns = table.numbered("score")
    trials: dict[tuple[str, str], list[list[float]]] = {}
    problems = []
    for number, cells in table.rows.items():
        try:
            row = [number, *_parse(table, number, columns)]
            trials.setdefault((cells["subject"], cells["trial"]), []).append(row)
        except InputError as error:
            problems.append(f"row {number}, {error}")
    raise_all(path, problems + _two_spellings(trials))
    ordered = {name: np.array(sorted(rows, key=lambda r: r[1])) for name, rows in trials.items()}
    overall_hop = _usual_step(
        np.concatenate([np.diff(rows[:, 1]) for rows in ordered.values()]), 1.0
    )
    with error_context(path):
        return [_on_grid(*name, rows, overall_hop, window) for name, rows in ordered.items()]


def _two_spellings(trials: Mapping[tuple[str, str], list[list[float]]]) -> list[str]:
    """Return a problem for each listener or trial whose name is written in two letter cases."""
    problems, spelling = {}, dict[tuple[str, ...], str]()
    for (subject, trial), rows in trials.items():
        for column, *names in (("subject", subject), ("trial", subject, trial)):
            other = spelling.setdefault(tuple(map(str.casefold, names)), names[-1])
            if other != names[-1] and tuple(names) not in problems:
                problems[tuple(names)] = (
                    f"row {rows[0][0]}, column {column}: {names[-1]!r} and {other!r} differ only "
                    "in letter case. Write one name one way."
                )
    return list(problems.values())


def _parse(table: Table, number: int, columns: list[str]) -> list[float]:
    """Return a row's time, its label with a bit for each talker, and its scores or NaN."""
    cells, column, values = table.rows[number], "", []
    try:
        for column in ("subject", "trial"):
            if not cells[column]:
                raise InputError("it is empty. Fill it in on every row.")
        for column in ("time", *columns):
            value = table.number(number, column)
            if value is None and column == "time":
                raise InputError("it is empty. Give the window's end in seconds.")
            values.append(np.nan if value is None else value)
        column = "attended"
        label = attended_label(cells.get(column, ""), len(columns))
    except InputError as error:
        raise InputError(f"column {column}: {error}") from None
    return [values[0], sum(2**k for k in members_of(label)), *values[1:]]


def _usual_step(steps: Array, fallback: float) -> float:
    """Return the mean of the steps near the median, which undoes the rounding of printed times."""
    if not len(steps):
        return fallback
    middle = np.quantile(steps, 0.5, method="lower")
    return round(float(steps[np.abs(steps - middle) <= 0.25 * middle].mean()), 9)


def _on_grid(
    subject: str, trial: str, rows: Array, overall_hop: float, window: float | None
) -> ScoredTrial:
    while rows.shape[1] > 5 and np.isnan(rows[:, -1]).all():
        rows = rows[:, :-1]  # this trial has fewer talkers than others
    numbers, time, steps = rows[:, 0].astype(int), rows[:, 1], np.diff(rows[:, 1])
    if (steps < 1e-6).any():
        at = int(steps.argmin())
        raise InputError(
            f"rows {numbers[at]} and {numbers[at + 1]} both have time {time[at]:g} for subject "
            f"{subject}, trial {trial}. Give each window once, and each trial its own name."
        )
    hop = _usual_step(steps, overall_hop)
    if (time[-1] - time[0]) / hop > _MAX_WINDOWS:
        raise InputError(f"trial {trial} has a huge gap in the column 'time'. Correct or split it.")
    slots = np.concatenate([[0], np.cumsum(np.maximum(1, np.rint(steps / hop)))]).astype(int)
    grid = np.full((slots[-1] + 1, rows.shape[1] - 2), np.nan)
    grid[slots] = rows[:, 2:]
    valid = ~np.isnan(grid[:, 1:].sum(axis=1))
    bits = np.nan_to_num(grid[:, :1]).astype(int) >> np.arange(grid.shape[1] - 1)
    members = bits % 2 == 1
    evidence = Evidence(
        time=np.interp(np.arange(len(grid)), slots, time),
        scores=np.where(valid[:, None], grid[:, 1:], 0),
        valid=valid,
        attended=np.where(members.any(axis=1), members.argmax(axis=1), UNKNOWN),
        members=members if (members.sum(axis=1) > 1).any() else None,
        window=window or hop,
        hop=hop,
        subject=subject,
        trial=trial,
    )
    return ScoredTrial(evidence, numbers, slots)
