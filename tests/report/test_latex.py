"""A table for a paper has every row, and its cells stay text."""

import pandas as pd

from aadkit.report.latex import to_latex


def test_no_cell_or_heading_acts_as_a_command():
    rows = [["[3pt]", "<0.001"], ["*a\n\nb", "∞"], [r"\input{x} ~", "1–2|3"]]
    assert to_latex(pd.DataFrame(rows, columns=["a_b", "% > $"]), [False, True]).splitlines() == [
        r"\begin{tabular}{lr}",
        r"\toprule",
        r"a\_b & \% \textgreater{} \$ \\",
        r"\midrule",
        r"{[}3pt] & \textless{}0.001 \\",
        r"{*}a  b & $\infty$ \\",
        r"\textbackslash input\{x\} \textasciitilde  & 1--2\textbar{}3 \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]


def test_no_row_is_cut_as_it_would_be_on_a_screen():
    with pd.option_context("styler.render.max_elements", 10):
        assert to_latex(pd.DataFrame({"name": ["x"] * 50}), [False]).count("x \\\\") == 50
