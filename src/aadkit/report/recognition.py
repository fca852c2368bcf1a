"""Telling which files of a report are aadkit's, in a folder that has no list of them."""

import html
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from aadkit.plots.drawing import data_url

PAGE = "report.html"


def report_files(folder: Path, names: Iterable[str]) -> Iterator[str]:
    """Yield the page if it is aadkit's, and those of the ``names`` that it shows.

    A page holds each of its figures and texts byte for byte, and the numbers of each of its tables.
    """
    page = _content(folder / PAGE).decode("utf-8", "replace")
    if "<title>aadkit " not in page:
        return
    yield PAGE
    for name in names:
        if (path := folder / name).suffix == ".tex":
            table = _content(path).decode("utf-8", "replace")
            numbers = set(re.findall(r"\d+\.\d+", table))
            shown = table.startswith(r"\begin{tabular}") and all(n in page for n in numbers)
        elif path.suffix in (".md", ".bib"):
            text = _content(path).decode("utf-8", "replace")
            shown = f"<pre>{text}</pre>" in html.unescape(page)
        else:
            picture = _content(path.with_suffix(".svg"))
            shown = bool(picture) and data_url(picture) in page
        if shown:
            yield name


def _content(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else b""
