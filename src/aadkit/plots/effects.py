"""Figures of a score against a column of the manifest, with a dot for each listener."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from aadkit.evaluation.measures.effects import Effects
from aadkit.plots import marks
from aadkit.plots.drawing import BLUE, split_shown, wrap_label
from aadkit.plots.layout import panels

_MOST_PANELS = 12


def by_column(
    found: Effects, ax: Axes | None, label: str, factor: float, words: Callable[[str], str] = str
) -> Figure:
    """Plot the scores at each level of each column, or against each number with its slope.

    Parameters
    ----------
    found
        The effects.
    ax
        Where to draw, if not in a new figure.
    label, factor
        The name of the score on its axis, and what it is multiplied by there.
    words
        It gives a method's name in words.
    """
    pairs = [(m, c) for m, own in found.tests.groupby("method", sort=False) for c in own["column"]]
    cells = {f"{words(method)}: {column}": (method, column) for method, column in pairs}
    shown, rest = split_shown(cells, _MOST_PANELS)
    sheet, names = panels(ax, [words(cells[name][0]) for name in shown], 3.0, sharey=True), []
    for panel, (method, column) in zip(sheet.axes, cells.values(), strict=False):
        tests, points, means = (t[(t["method"] == method) & (t["column"] == column)] for t in found)
        if points["x"].notna().any():
            _scatter(panel, points, tests["estimate"].item(), means.iloc[0], factor)
        else:
            wide = factor * points.pivot(index="level", columns="subject", values="score")
            own = factor * means.set_index("level")[["score", "low", "high"]]
            marks.levels(panel, wide.reindex(own.index), own["score"], (own["low"], own["high"]))
            names.append((panel, wide.reindex(own.index)))
    sheet.label_axes("", label)
    for panel, name in zip(sheet.axes, shown, strict=True):
        panel.set_xlabel(wrap_label(cells[name][1], 30))
    for panel, wide in names:
        marks.name_levels(panel, wide)
    sheet.leave_out(rest)
    sheet.legend()
    return sheet.figure


def _scatter(ax: Any, points: pd.DataFrame, slope: float, centre: pd.Series, factor: float) -> None:
    """Plot each listener's points, joined if they have several, under the line of the slope."""
    for _, own in points.groupby("subject"):
        look = {"color": BLUE, "lw": 0.6, "alpha": 0.5, "label": "a listener"}
        ax.plot(own["x"].to_numpy(), factor * own["score"].to_numpy(), ".-", **look)
    last = points.sort_values("x").groupby("subject").last()
    for name, score in marks.to_name(last["score"]).items():
        marks.name_point(ax, name, last.loc[name, "x"], factor * score)
    ends = np.array([points["x"].min(), points["x"].max()])
    line = factor * (centre["score"] + slope * (ends - centre["x"]))
    ax.plot(ends, line, color="black", lw=1.4, label="the slope")
    ax.margins(x=0.15)
