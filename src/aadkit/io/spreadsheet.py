"""Writing and reading CSV files that are safe from formula injection in a spreadsheet."""

import re
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from aadkit.io.plain_text import FORMULA, unescaped
from aadkit.store.files import atomic

_NEGATIVE = r"^'(-\d+\.?\d*)$"  # a plain number needs none, and would be text to other programs
TEXT_COLUMNS = (
    "subject",
    "trial",
    "stimulus",
    "speakers",
    "condition",
    "fold",
    "channel",
    "method",
    "fit",
    "baseline",
    "feature",
    "role",
    "label",
    "column",
    "level",
    "option",
    "adjusted_for",
)


def _replace_text(table: pd.DataFrame, pattern: str, replacement: str) -> pd.DataFrame:
    table = table.copy()
    for column in table.select_dtypes(exclude=["number", "bool"]):
        if pd.Series(table[column].dropna().unique(), dtype=str).str.match(pattern).any():
            table[column] = table[column].astype(str).str.replace(pattern, replacement, regex=True)
    return table


def as_text(table: pd.DataFrame) -> pd.DataFrame:
    """Return a copy with an apostrophe before text that a spreadsheet would run as a formula."""
    escaped = _replace_text(table, f"^({FORMULA})", r"'\1")
    escaped = _replace_text(escaped, _NEGATIVE, r"\1")
    return escaped.rename(columns=lambda name: re.sub(f"^({FORMULA})", r"'\1", str(name)))


def write_csv(path: Path, table: pd.DataFrame) -> None:
    """Write a table atomically, with its text escaped by ``as_text``."""
    with atomic(path) as temporary:
        as_text(table).to_csv(temporary, index=False, float_format="%.12g", lineterminator="\n")


def read_csv(path: Path, text: Iterable[str] = ()) -> pd.DataFrame:
    """Read back what ``write_csv`` wrote. The ``text`` columns are not taken for numbers."""
    text = [*TEXT_COLUMNS, *text]
    table = pd.read_csv(path, dtype=dict.fromkeys(text, str), keep_default_na=False, na_values=[""])
    table = table.rename(columns=unescaped)
    for column in table.columns.intersection(text):
        table[column] = table[column].fillna("")
    return _replace_text(table, f"^'({FORMULA})", r"\1")
