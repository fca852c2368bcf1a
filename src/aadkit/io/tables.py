"""Reading tables as people save them, for manifests, events and scores alike."""

import io
import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from aadkit.core import limits
from aadkit.core.attention import UNKNOWN, Label
from aadkit.core.columns import IDENTITY, column_name, composed
from aadkit.core.errors import InputError, error_context, raise_all, reading
from aadkit.io.plain_text import split_cells, unescaped

_MAX_HEADER_ROW = 100  # rows
_BLANKS = {"", "n/a", "na", "nan", "none", "null", "#n/a", "unknown"}
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
_AMBIGUOUS_NUMBER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")  # 1,024 is a thousand, or about one


@dataclass(frozen=True)
class Table:
    """A table of text cells.

    Attributes
    ----------
    path
        Its file, for messages and for relative paths.
    columns
        The names of its columns, as ``column_name`` normalises them.
    rows
        Each row's cells by column, keyed by the row number that an editor shows.
    separator
        The delimiter of a text file, and otherwise empty.
    """

    path: Path
    columns: tuple[str, ...]
    rows: dict[int, dict[str, str]]
    separator: str

    @cached_property
    def _decimal_marks(self) -> set[tuple[str, str]]:
        """Each column with each decimal mark that it has in a number that reads only one way."""
        return {
            (column, mark)
            for row in self.rows.values()
            for column, cell in row.items()
            for mark in ".,"
            if mark in cell and column not in IDENTITY
            if _NUMBER.fullmatch(cell) and not _AMBIGUOUS_NUMBER.fullmatch(cell)
        }

    def number(self, row: int, column: str) -> float | None:
        """Return a cell's number, or None if the cell is blank or the column is absent.

        A cell such as 1,024 is refused unless its column, or else the table, shows that its mark is
        a decimal one. In a .tsv file, as in BIDS, other columns do not count against the dot.
        """
        cell = self.rows[row].get(column, "").replace("−", "-")
        if is_blank(cell):
            return None
        if not _NUMBER.fullmatch(cell) or math.isinf(value := float(cell.replace(",", "."))):
            raise InputError(f"{cell!r} is not a number. Write digits alone, as in 1024 or 0.5.")
        if _AMBIGUOUS_NUMBER.fullmatch(cell):
            mark = "," if "," in cell else "."
            own = {used for name, used in self._decimal_marks if name == column}
            others = {used for _, used in self._decimal_marks}
            if mark == "." and self.path.suffix.lower() == ".tsv":
                others = {mark}
            usual = own or others or ({"."} if self.separator != ";" else set())
            if usual != {mark}:
                raise InputError(
                    f"{cell!r} could be {value:g} or {value * 1000:g}. Write it without a "
                    f"thousands separator, or with one more decimal, as {cell}0."
                )
        return value

    def numbered(self, stem: str) -> list[str]:
        """Return the columns stem_1, stem_2 and so on, which must leave no number out."""
        found = {c for c in self.columns if re.fullmatch(rf"{stem}_\d+", c)}
        expected = [f"{stem}_{k}" for k in range(1, len(found) + 1)]
        if found != set(expected):
            raise InputError(
                f"{self.path} has the columns {', '.join(sorted(found))}. "
                f"Number them from {stem}_1 on, with none left out."
            )
        with error_context(self.path):
            limits.check("talkers", len(found), limits.TALKERS, "Remove columns.")
        return expected


def is_blank(cell: str) -> bool:
    """Tell whether a cell is empty or says that there is no value, as n/a does."""
    return cell.casefold() in _BLANKS


def is_missing(cell: str) -> bool:
    """Tell whether a cell of free text is empty, or n/a as in BIDS, or NaN as pandas writes."""
    return cell.casefold() in ("", "n/a", "nan")


def lacks_value(cell: str) -> bool:
    """Tell whether a cell that describes a trial is blank. "None" is a value, as of a device."""
    return is_blank(cell) and cell.casefold() != "none"


def read_numbers(cells: Sequence[str]) -> list[float | None]:
    """Read the cells of one column, as ``Table.number`` does."""
    table = Table(Path(), ("x",), {n: {"x": cell} for n, cell in enumerate(cells)}, "")
    return [table.number(n, "x") for n in table.rows]


def is_number(cell: str) -> bool:
    """Tell whether a cell holds a number, with either decimal mark."""
    return bool(_NUMBER.fullmatch(cell.replace("−", "-")))


def attended_label(cell: str, talkers: int) -> Label:
    """Read a cell that names a talker from 1 to ``talkers``, or a conversation such as ``1+3``.

    The label counts from 0, and is ``UNKNOWN`` if the cell is blank.
    """
    if is_blank(cell):
        return UNKNOWN
    numbers = re.split(r"(?<=\d)\s*\+\s*", cell)
    named = sorted({_talker_index(number, talkers) for number in numbers})
    if len(named) < len(numbers):
        raise InputError(f"{cell!r} names a talker twice. Name each of a conversation once.")
    return tuple(named) if named[1:] else named[0]


def _talker_index(cell: str, talkers: int) -> int:
    match = re.fullmatch(r"\+?(\d{1,9})([.,]0*)?", cell)
    if not match or not 1 <= int(match[1]) <= talkers:
        if talkers == 1:
            raise InputError(
                f"{cell!r} is not a talker: there is only stream_1. Give the other talkers' "
                "streams, or write 1 or nothing."
            )
        raise InputError(
            f"{cell!r} is not a talker. In files, talkers count from 1 to {talkers}, not from 0; "
            "write a conversation as 1+2, and leave the cell empty where attention is unknown."
        )
    return int(match[1]) - 1


def _candidate_splits(path: Path) -> Iterator[tuple[str, Iterator[Sequence[str]]]]:
    """Yield each way to split the file into rows: by each delimiter, or by a workbook's sheets."""
    if path.suffix.lower() in {".xlsx", ".xlsm"}:
        import openpyxl

        workbook = openpyxl.load_workbook(
            io.BytesIO(path.read_bytes()), read_only=True, data_only=True
        )
        for sheet in workbook.worksheets:
            yield "", ([_cell_text(cell) for cell in row] for row in sheet.iter_rows())
    else:
        text = path.read_text(encoding="utf-8-sig")
        for separator in ",;\t|":
            yield separator, split_cells(text, separator)


def _cell_text(cell: object) -> str:
    value, layout = getattr(cell, "value", None), getattr(cell, "number_format", None) or ""
    if isinstance(value, int) and re.fullmatch("0+", layout):
        return str(value).zfill(len(layout))  # shown as 01, stored as 1
    return "" if value is None else str(value)


def read_table(path: Path, required: Collection[str], empty: bool = False) -> Table:
    """Read a CSV, TSV or xlsx file, and find its delimiter and its header row.

    Parameters
    ----------
    path
        The file.
    required
        The columns that the header row must have.
    empty
        Whether a table without rows is accepted.
    """
    if path.suffix.lower() in (".xls", ".ods"):
        raise InputError(f"{path} is in a format that is not read. Save it as xlsx or CSV.")
    with reading(path, "a table", "Save it as CSV in UTF-8, or as xlsx."):
        with error_context(path):
            limits.check("bytes", path.stat().st_size, limits.TABLE_BYTES, "Split the table.")
        closest: list[str] = []
        found = []
        for separator, rows in _candidate_splits(path):
            for number, cells in enumerate(islice(rows, _MAX_HEADER_ROW), 1):
                names = [column_name(unescaped(cell)) for cell in cells]
                if set(required) <= set(names):
                    found.append(_build_table(path, names, enumerate(rows, number + 1), separator))
                    break
                closest = max(closest, names, key=partial(_header_likeness, required))
    if len(found) > 1:
        raise InputError(f"{path} has such a table on {len(found)} sheets. Keep one of them.")
    if found and not (found[0].rows or empty):
        raise InputError(f"{path} has a header and no rows. Add them.")
    if found:
        return found[0]
    if not any(closest):
        raise InputError(f"{path} is empty. It needs the columns {', '.join(required)}.")
    raise InputError(
        f"{path} has no column {', '.join(c for c in required if c not in closest)}. Its header "
        f"row needs {', '.join(required)}; the closest row has {', '.join(closest)[:200]!r}."
    )


def as_table(path: Path, rows: Sequence[Mapping[Any, Any]], required: Collection[str]) -> Table:
    """Make a Table of rows in memory, numbered from 0, as if they had been saved at ``path``."""
    columns = list(dict.fromkeys(column for row in rows for column in row))
    names = [column_name(str(column)) for column in columns]
    if absent := [column for column in required if column not in names]:
        raise InputError(
            f"{path} has no column {', '.join(absent)}. It needs {', '.join(required)}, and rows."
        )
    cells = ([_value_text(row.get(column)) for column in columns] for row in rows)
    return _build_table(path, names, enumerate(cells), "")


def _value_text(value: object) -> str:
    if isinstance(value, list | tuple):
        return ";".join(map(_value_text, value))
    if isinstance(value, float):  # a column of whole numbers with a gap is stored as floats
        return "" if math.isnan(value) else repr(float(value)).removesuffix(".0")
    return "" if value is None else str(value)


def _header_likeness(required: Collection[str], names: list[str]) -> tuple[int, int]:
    """Return a sort key for how much a row looks like the header."""
    return len(set(names) & set(required)), sum(name[:1].isalpha() for name in names)


def _build_table(
    path: Path, names: list[str], rows: Iterable[tuple[int, Sequence[str]]], separator: str
) -> Table:
    if twice := {name for name in names if name and names.count(name) > 1}:
        raise InputError(f"{path} has the column {', '.join(sorted(twice))} twice. Remove one.")
    width = max(i for i, name in enumerate(names, 1) if name)
    kept, problems = {}, []
    for number, raw in rows:
        cells = [unescaped(composed(cell.strip())) for cell in raw]
        if not any(cells) or (cells[0][:1].isalpha() and list(map(column_name, cells)) == names):
            continue
        # An unquoted decimal comma shifts the later cells, even if only an empty one falls off.
        if (separator and any(cells[width:])) or (separator == "," and len(cells) > len(names)):
            problems.append(
                f"row {number} has {len(cells)} cells under a header of {width}. Put quotes "
                f"around any value that contains {separator!r}, or remove the extra cells."
            )
        kept[number] = dict(zip(names, chain(cells, [""] * len(names)), strict=False))
    raise_all(path, problems)
    return Table(path, tuple(filter(None, names)), kept, separator)
