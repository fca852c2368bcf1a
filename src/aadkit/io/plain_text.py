"""Users' text files: the one place where text becomes cells."""

import csv
import io
from collections.abc import Iterator
from functools import partial
from itertools import chain


def split_cells(text: str, separator: str) -> Iterator[list[str]]:
    """Each row's cells, without the spaces around them. A space stands for any run of them.

    Between tabs, a quotation mark may be part of a word, and must not swallow the next rows.
    """
    if separator == " ":
        return map(str.split, io.StringIO(text))
    split = partial(csv.reader, delimiter=separator, skipinitialspace=True)
    if separator == "\t" and "\t" in text and '"' in text:
        cells = chain.from_iterable(split(io.StringIO(text)))
        if any("\n" in cell and "\t" in cell for cell in cells):
            split = partial(split, quoting=csv.QUOTE_NONE)
    return ([cell.strip() for cell in row] for row in split(io.StringIO(text)))
