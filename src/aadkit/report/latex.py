"""Tables for a paper. They need the package booktabs."""

import pandas as pd

# What pandas does not escape, and LaTeX would obey, drop or misprint.
_ESCAPES = str.maketrans(
    {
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
    """Return a table of text as a ``tabular``, in which no cell can act as a command."""
    style = table.style.hide().format(_escaped, escape="latex")
    style.format_index(_escaped, axis="columns", escape="latex")
    layout = "".join("r" if number else "l" for number in numeric)
    with pd.option_context("styler.render.max_elements", 2 * table.size + 1):  # pandas 2 cuts rows
        return str(style.to_latex(column_format=layout, hrules=True))


def _escaped(cell: str) -> str:
    return cell.translate(_ESCAPES)
