"""EEG as plain numbers: an array, or a text table with a row for each sample, as OpenBCI's."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from aadkit.core import limits
from aadkit.core.attention import Array
from aadkit.core.channels import TRIGGER, named_kind, numbers
from aadkit.core.errors import InputError, about
from aadkit.core.recording import Event, Recording, Seam, epoched
from aadkit.core.trial import check_rate
from aadkit.io.eeg.source import Source, distinct
from aadkit.io.eeg.stamps import holes_in, regularise
from aadkit.io.files import open_array

SUFFIXES = (".csv", ".tsv", ".txt", ".tab")
_HEAD = 200  # lines, within which the samples begin
_FEWEST = 16  # rows
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d+|\.)?|\.\d+)(e[+-]?\d+)?|nan", re.IGNORECASE)
_RATE = re.compile(r"sampl\w*[ _]*(?:rate|freq\w*)\D{0,8}?(\d+(?:[.,]\d+)?)", re.IGNORECASE)
_TIME = re.compile(r"(?<![a-z])(time|timestamps?|latency)(?![a-z])|^t$", re.IGNORECASE)
_SLOWEST = 16.0  # Hz; a time column that gives less is not in seconds


@dataclass(frozen=True)
class _Layout:
    """The samples begin after ``skipped`` lines. ``preamble`` is all that stands above them."""

    separator: str
    decimal: str
    skipped: int
    names: list[str]
    preamble: str


def read_array(source: Source) -> Recording:
    """A ``.npy`` file of (time, channel)."""
    if not source.rate:
        raise InputError(f"{source.path} is an array and has no rate. Give eeg_rate in a manifest.")
    samples = open_array(source.path, source.rate, "channel").samples
    return Recording.of(samples, source.rate, numbers(samples.shape[1]))


def holds_samples(path: Path) -> bool:
    """Whether a text file looks like EEG, and not like a manifest."""
    try:
        names = {name.casefold() for name in _layout(path).names}
    except (InputError, UnicodeDecodeError, csv.Error):
        return False
    return names.isdisjoint({"subject", "trial", "eeg", "onset", "stream_1"})


def read(source: Source) -> Recording:
    """A table whose rate is in a line above it, follows from a column of times, or is given."""
    with about(source.path):
        layout = _layout(source.path)
        limits.check("columns", len(layout.names), 2 * limits.CHANNELS, "Give a row a sample.")
        table = _cells(source.path, layout)
        words = [name for name in table if _is_text(table[name], layout)]
        values = table.drop(columns=words)
        stated = _RATE.search(layout.preamble)
        rate = check_rate("its rate", float(stated[1].replace(",", "."))) if stated else source.rate
        recording = _timed(values, rate)
    events = [
        Event(row / recording.rate, (str(text).strip(),), name)
        for name in words
        if named_kind(name) == TRIGGER
        for row, text in enumerate(table[name])
        if pd.notna(text)
    ]
    return recording.with_events(events)


def _split(line: str, separator: str) -> list[str]:
    if separator == " ":
        return line.split()
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator), [])]


def _numeric(cells: Sequence[str]) -> tuple[float, int]:
    """The share of the filled cells that are numbers, and how many."""
    count = sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)
    return count / max(1, sum(map(bool, cells))), count


def _layout(path: Path) -> _Layout:
    with path.open(encoding="utf-8-sig") as file:
        lines = [line.rstrip("\n") for line in islice(file, _HEAD)]
    filled = [n for n, line in enumerate(lines) if re.search(r"\w", line)]
    last = lines[filled[-2]] if len(filled) > _FEWEST else ""  # the very last may be cut short
    # A comma comes last, since it may be the decimal mark.
    separator = next((s for s in ";\t" if s in last), None) or max(
        ", ", key=lambda s: _numeric(_split(last, s))
    )
    rows = {n: _split(lines[n], separator) for n in filled if not lines[n].startswith(("%", "#"))}
    share, count = _numeric(_split(last, separator))
    if share < 0.5:
        raise InputError("it is not a table of numbers. Give a row a sample, a column a channel.")
    first = next(n for n, row in rows.items() if _is_sample(row, count))
    preamble, width = "\n".join(lines[:first]), len(_split(last, separator))
    above = [_split(lines[n].lstrip("%# "), separator) for n in filled if n < first]
    names = _header(above, width) or _openbci_names(preamble, width)
    if not names and 2 * len(rows.get(first - 1, [])) >= max(width, 4):
        raise InputError(
            f"its header has {len(rows[first - 1])} cells, and its rows {width}. Name every "
            "column, and with decimal commas, separate the cells with semicolons or tabs."
        )
    commas = any("," in cell for n, row in rows.items() if n >= first for cell in row[:count])
    names = [*names, *[""] * width][: max(width, len(names))]
    return _Layout(separator, "," if commas else ".", first, distinct(names), preamble)


def _is_sample(cells: list[str], usual: int) -> bool:
    """Whether a row is mostly numbers, unless those only count the columns."""
    (share, count), filled = _numeric(cells), tuple(filter(None, cells))
    counting = len(filled) > 2 and filled in (numbers(count), ("0", *numbers(count - 1)))
    return share >= 0.5 and 2 * count > usual and not counting


def _header(rows: list[list[str]], width: int) -> list[str]:
    """The last row that has a name for each column. One of units repeats itself."""
    for row in reversed(rows):
        names = list(filter(None, row))
        fits = abs(len(row) - width) <= 1 and len(names) <= width and 2 * len(set(names)) > width
        if fits and not _RATE.search(" ".join(row)):
            return [""] * width if _numeric(row)[0] == 1 else row
    return []


def _openbci_names(preamble: str, width: int) -> list[str]:
    """Before its version 5, OpenBCI's program wrote no header row."""
    stated = re.search(r"%OpenBCI.*?channels = (\d+)", preamble, re.DOTALL)
    if not stated:
        return []
    names = ["Sample Index", *(f"EXG Channel {n}" for n in range(int(stated[1])))]
    return names + [f"Other {n}" for n in range(len(names), width)]


def _cells(path: Path, layout: _Layout) -> pd.DataFrame:
    try:
        table = pd.read_csv(
            path,
            sep=r"\s+" if layout.separator == " " else layout.separator,
            decimal=layout.decimal,
            skiprows=layout.skipped,
            names=layout.names,
            skipinitialspace=True,
            encoding="utf-8-sig",
            low_memory=False,
        )
    except pd.errors.ParserError as error:
        line = re.search(r"line \d+", str(error))
        raise InputError(
            f"{line[0] if line else 'a line'} has more cells than the others. Correct it."
        ) from error
    # A row of bare separators is a spreadsheet's empty row. One that says NaN is a lost sample.
    if table.isna().all(axis=1).any():
        lines = path.read_text(encoding="utf-8-sig").split("\n")[layout.skipped :]
        table = table[[bool(re.search(r"\w", line)) for line in lines if line.strip()]]
    return table.dropna(axis=1, how="all").reset_index(drop=True)


def _is_text(column: pd.Series, layout: _Layout) -> bool:
    """Whether a column holds words or dates. A stray word among numbers is refused."""
    if pd.api.types.is_numeric_dtype(column):
        return False
    cells = column.dropna().astype(str).str.strip()
    odd = cells[pd.to_numeric(cells.str.replace(layout.decimal, "."), errors="coerce").isna()]
    if 2 * len(odd) < len(cells) and not named_kind(str(column.name)):
        found = odd.iloc[0] if len(odd) else cells[cells.str.contains(".", regex=False)].iloc[0]
        raise InputError(
            f"the column {column.name} has {found!r} among its numbers. Write every sample "
            "alike, and leave a missing one empty."
        )
    return True


def _timed(values: pd.DataFrame, rate: float | None) -> Recording:
    """The samples, with holes where a counter or a column of times shows them."""
    counts = {name: _counted(values[name].to_numpy()) for name in values}
    counters = {name: count for name, count in counts.items() if count is not None}
    clocks = (name for name in values if _TIME.search(name) and values[name].nunique() > 2)
    # A column of times that only counts the samples says nothing of the rate.
    clock = next((n for n in clocks if values[n].diff().median() != 1 or "ms" in n.lower()), None)
    counted, turn = next((c for name, c in counters.items() if name != clock), (None, 1))
    start, resets = 0.0, list[int]()
    if clock:
        stamps = _seconds(values[clock].ffill().bfill(), rate)
        axis = regularise(stamps, rate or 0, counted, turn)
        if rate and abs(axis.rate - rate) > 0.01 * rate:
            raise InputError(
                f"its rate is given as {rate:g} Hz, and its column {clock} shows {axis.rate:g} Hz. "
                "Either could be wrong: correct one."
            )
        rate, holes, start, resets = axis.rate, axis.holes, min(stamps[0], 0.0), axis.resets
    else:
        holes = {} if counted is None else holes_in(counted)
    if not rate or rate < _SLOWEST:
        raise InputError(
            "it states no sampling rate, and has no column of seconds. List it in a manifest, with "
            "its rate in the column eeg_rate."
        )
    recording = replace(
        Recording.of(values.to_numpy(float), rate, list(values)),
        types=tuple("counter" if name in counters else "" for name in values),
        holes=holes,
        seams=tuple(Seam(n / rate, f"its column {clock} steps back") for n in resets),
    )
    return epoched(recording, [0], [start])


def _counted(column: Array) -> tuple[Array, int] | None:
    """If the column counts the samples: each one's number, and after how many it starts over."""
    steps = np.diff(column)
    step = np.median(steps)
    if not step > 0 or not np.isfinite(steps).all() or np.isclose(steps, step).mean() < 0.9:
        return None
    turn = np.ptp(column) + step
    counts = np.r_[0, np.cumsum(np.maximum(np.rint(steps % turn / step), 1))]
    return counts.astype(int), round(turn / step) if (steps < 0).any() else 1


def _seconds(column: pd.Series, rate: float | None) -> Array:
    """A column of times, in the unit that its name gives, or else that suits the rate."""
    times = column.to_numpy(float)
    if re.search(r"(?<![a-z])(ms|msec|milliseconds)(?![a-z])", str(column.name), re.IGNORECASE):
        return np.asarray(times / 1000)
    samples = np.ptp(times) * rate / len(times) if rate else 1
    return np.asarray(times / 1000 ** max(0, round(np.log10(samples) / 3)))
