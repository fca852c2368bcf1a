"""Tables for a paper. They need the package booktabs."""

import pandas as pd

_ESCAPES = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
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


def to_latex(table: pd.DataFrame, numeric: list[bool]) -> str:
    """A ``tabular`` of text, in which no cell can act as a command."""

    def line(cells: list[str]) -> str:
        return " & ".join(cell.translate(str.maketrans(_ESCAPES)) for cell in cells) + r" \\"

    layout = "".join("r" if number else "l" for number in numeric)
    head = [rf"\begin{{tabular}}{{{layout}}}", r"\toprule", line(list(table.columns)), r"\midrule"]
    return "\n".join(
        [*head, *map(line, table.to_numpy().tolist()), r"\bottomrule", r"\end{tabular}", ""]
    )
