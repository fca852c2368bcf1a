"""Sniffing the layout of EEG in a text file: its delimiter, header, rate and kinds of column."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from aadkit.core.arguments import check_rate
from aadkit.core.attention import Array
from aadkit.core.channels import numbered_names
from aadkit.core.errors import InputError
from aadkit.io.eeg.channel_types import TRIGGER, named_kind, unique_names
from aadkit.io.plain_text import split_cells

_HEAD_LINES = 200  # lines, within which the samples begin
_MIN_ROWS = 16  # rows
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d+|\.)?|\.\d+)(e[+-]?\d+)?|nan", re.IGNORECASE)
_RATE = re.compile(
    r"(?:sampl\w*[ _]*(?:rate|freq\w*)\D{0,8}?|\b(?:fs|srate|sfreq) *[=:] *)"
    r"(\d+(?:[.,]\d+)?)( ?khz)?",
    re.IGNORECASE,
)
_BOARDS = {15: 4, 24: 8, 32: 16}  # EEG channels, by the columns that BrainFlow saves for OpenBCI


@dataclass(frozen=True)
class Layout:
    """The layout of a text file of samples.

    Attributes
    ----------
    path, separator, decimal
        The file, its delimiter and its decimal mark.
    skipped
        The number of lines before the first sample.
    names
        A unique name for each column.
    preamble
        All the text above the samples.
    """

    path: Path
    separator: str
    decimal: str
    skipped: int
    names: list[str]
    preamble: str

    @property
    def rate(self) -> float | None:
        """The sampling rate in Hz, if a line above the samples states it."""
        if not (stated := _RATE.search(self.preamble)):
            return None
        return check_rate(
            "its rate", float(stated[1].replace(",", ".")) * (1e3 if stated[2] else 1)
        )

    def cells(self) -> tuple[pd.DataFrame, Array]:
        """Read the columns that hold anything, and a (row,) mask of rows with only delimiters."""
        try:
            table = pd.read_csv(
                self.path,
                sep=r"\s+" if self.separator == " " else self.separator,
                decimal=self.decimal,
                skiprows=self.skipped,
                names=self.names,
                skipinitialspace=True,
                encoding="utf-8-sig",
                low_memory=False,
            )
        except pd.errors.ParserError as error:
            line = re.search(r"line \d+", str(error))
            raise InputError(
                f"{line[0] if line else 'a line'} has more cells than the others. Correct it."
            ) from error
        bare = table.isna().all(axis=1).to_numpy()
        if bare.any():  # a row that says NaN is not bare
            lines = self.path.read_text(encoding="utf-8-sig").split("\n")[self.skipped :]
            rows = (line for line in lines if self.separator in line.strip(" ") or line.strip())
            bare = np.array([not re.search(r"\w", line) for line in rows])
        return table.dropna(axis=1, how="all"), bare

    def is_text(self, column: pd.Series) -> bool:
        """Tell whether a column holds words or dates. A stray word among numbers is refused."""
        if pd.api.types.is_numeric_dtype(column):
            return False
        cells = column.dropna().astype(str).str.strip()
        odd = cells[pd.to_numeric(cells.str.replace(self.decimal, "."), errors="coerce").isna()]
        if 2 * len(odd) < len(cells) and not named_kind(str(column.name)):
            found = odd.iloc[0] if len(odd) else cells[cells.str.contains(".", regex=False)].iloc[0]
            raise InputError(
                f"the column {column.name} has {found!r} among its numbers. Write every sample "
                "alike, and leave a missing one empty."
            )
        return True


def holds_samples(path: Path) -> bool:
    """Tell whether a text file looks like EEG, and not like a manifest, events or scores."""
    try:
        names = {name.casefold() for name in find_layout(path).names}
    except (InputError, UnicodeDecodeError, csv.Error):
        return False
    return names.isdisjoint({"eeg", "onset", "stream_1", "score_1"})


def find_layout(path: Path) -> Layout:
    """Work out a file's layout from its first lines."""
    with path.open(encoding="utf-8-sig") as file:
        lines = [line.rstrip("\n") for line in islice(file, _HEAD_LINES)]
    filled = [n for n, line in enumerate(lines) if re.search(r"\w", line)]
    # The very last may be cut short, and another may hold only an event.
    ends = filled[-5:-1] if len(filled) > _MIN_ROWS else []
    last = max((lines[n] for n in ends), key=lambda line: len(_NUMBER.findall(line)), default="")
    # A comma comes last, since it may be the decimal mark.
    separator = next((s for s in ";\t" if s in last), None) or max(
        ", ", key=lambda s: _numeric_share(_split(last, s))
    )
    rows = {n: _split(lines[n], separator) for n in filled if not lines[n].startswith(("%", "#"))}
    sample = _split(last, separator)
    (share, count), width = _numeric_share(sample), len(sample)
    if share < 0.5:
        raise InputError("it is not a table of numbers. Give a row a sample, a column a channel.")
    first = next(n for n, row in rows.items() if _is_data_row(row, count))
    preamble = "\n".join(lines[:first])
    above = [_split(lines[n].lstrip("%# "), separator) for n in filled if n < first]
    names = _header(above, width) or _board_names(preamble, sample)
    if not names and 2 * len(rows.get(first - 1, [])) >= max(width, 4):
        raise InputError(
            f"its header has {len(rows[first - 1])} cells, and its rows {width}. Name every "
            "column, and with decimal commas, separate the cells with semicolons or tabs."
        )
    commas = any("," in cell for n, row in rows.items() if n >= first for cell in row[:count])
    names = [*names, *[""] * width][: max(width, len(names))]
    return Layout(path, separator, "," if commas else ".", first, unique_names(names), preamble)


def _split(line: str, separator: str) -> list[str]:
    return next(split_cells(line, separator), [])


def _numeric_share(cells: Sequence[str]) -> tuple[float, int]:
    """Return the share of the filled cells that are numbers, and their count."""
    count = sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)
    return count / max(1, sum(map(bool, cells))), count


def _is_data_row(cells: list[str], usual: int) -> bool:
    """Tell whether a row is mostly numbers that do more than count the columns."""
    (share, count), filled = _numeric_share(cells), tuple(filter(None, cells))
    counting = len(filled) > 2 and filled in (
        numbered_names(count),
        ("0", *numbered_names(count - 1)),
    )
    return share >= 0.5 and 2 * count > usual and not counting


def _header(rows: list[list[str]], width: int) -> list[str]:
    """Return the last row that has a name for each column, or [] if there is none.

    A row of units is told by its repeats. A last column for events may be absent from the rows of
    samples.
    """
    for row in reversed(rows):
        names = list(filter(None, row))
        spare = len(names) > width and named_kind(names[-1]) == TRIGGER
        fits = abs(len(row) - width) <= 1 and len(names) - spare <= width < 2 * len(set(names))
        if fits and not _RATE.search(" ".join(row)):
            return [""] * width if _numeric_share(row)[0] == 1 else row
    return []


def _board_names(preamble: str, sample: list[str]) -> list[str]:
    """Name the columns of BrainFlow, or of OpenBCI before version 5, which write no header row."""
    if "%OpenBCI" in preamble:
        stated = re.search(r"channels = (\d+)", preamble)
        room = len(sample) - (4 if "Accel" in preamble else 1)
        count = int(stated[1]) if stated else next((n for n in (16, 8, 4) if n <= room), room)
        ends = []
    elif len(sample) in _BOARDS and re.fullmatch(r"[12]\d{9}\.\d{6}", sample[-2]):
        count, ends = _BOARDS[len(sample)], ["Timestamp", "Marker"]
    else:
        return []
    names = ["Sample Index", *(f"EXG Channel {n}" for n in range(count))]
    return [*names, *(f"Other {n}" for n in range(len(names), len(sample) - len(ends))), *ends]
