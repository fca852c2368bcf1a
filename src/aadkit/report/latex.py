"""Tables for a paper. They need the package booktabs."""

import re
from collections.abc import Iterable

import pandas as pd

# What LaTeX would obey, drop or misprint.
_ESCAPES = str.maketrans(
    {
        **{sign: f"\\{sign}" for sign in "&%$#_{}"},
        "\\": r"\textbackslash ",
        "~": r"\textasciitilde ",
        "^": r"\textasciicircum ",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "[": "{[}",  # at the start of a row, it and * would belong to the line break before
        "*": "{*}",
        "∞": r"$\infty$",
        "–": "--",
        "\n": " ",
        "\r": " ",
    }
)


def to_latex(table: pd.DataFrame, numeric: list[bool]) -> str:
    """A ``tabular`` of text, in which no cell can act as a command."""
    layout = "".join("r" if number else "l" for number in numeric)
    lines = [rf"\begin{{tabular}}{{{layout}}}", r"\toprule", _row(table.columns), r"\midrule"]
    lines += [*map(_row, table.to_numpy()), r"\bottomrule", r"\end{tabular}"]
    return "\n".join(lines) + "\n"


def _row(cells: Iterable[str]) -> str:
    # A command swallows every space after it.
    escaped = (re.sub(r"(\\text\w+)  ", r"\1 \\space ", c.translate(_ESCAPES)) for c in cells)
    return " & ".join(escaped) + r" \\"
