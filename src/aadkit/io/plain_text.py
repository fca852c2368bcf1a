"""Splitting users' text into cells, and decoding the names inside recordings."""

import csv
import io
import re
from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import chain

import chardet

_ENCODINGS = ("utf-8", "cp1252")  # among more, a detector mistakes a short text for another
# A spreadsheet runs a cell that starts with one of these. An apostrophe in front stops that.
# Text that already starts with apostrophes before one gets another, so reading can undo it.
FORMULA = r"'*[=+\-@\t\r]"


def unescaped(cell: str) -> str:
    """Remove the apostrophe that keeps a spreadsheet from running a cell."""
    return cell[1:] if cell.startswith("'") and re.match(FORMULA, cell[1:]) else cell


@lru_cache  # a recording has the same few annotations thousands of times
def decoded(name: bytes) -> str:
    """Decode a name out of a recording, whose encoding its user can neither see nor change."""
    # Without the line's end, a last letter such as ì could be UTF-8 that was cut short.
    found = chardet.detect(name + b"\n", include_encodings=_ENCODINGS, compat_names=False)
    return name.decode(found["encoding"] or "utf-8", "replace")


def split_cells(text: str, separator: str) -> Iterator[list[str]]:
    """Yield each row's cells, without the spaces around them.

    A space as the ``separator`` stands for any run of white space. Between tabs, a quotation mark
    may be part of a word, and then does not swallow the next rows.
    """
    if separator == " ":
        return map(str.split, io.StringIO(text))
    split = partial(csv.reader, delimiter=separator, skipinitialspace=True)
    if separator == "\t" and "\t" in text and '"' in text:
        cells = chain.from_iterable(split(io.StringIO(text)))
        if any("\n" in cell and "\t" in cell for cell in cells):
            split = partial(split, quoting=csv.QUOTE_NONE)
    return ([cell.strip() for cell in row] for row in split(io.StringIO(text)))
