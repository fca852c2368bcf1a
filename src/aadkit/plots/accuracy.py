"""Figures of decoding accuracy, always with the listeners, a confidence interval and chance."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from aadkit.evaluation.measures.significance import ALPHA
from aadkit.evaluation.measures.summaries import across_windows
from aadkit.evaluation.results import Results
from aadkit.plots import marks
from aadkit.plots.drawing import BLUE, GREY, PALE, jitter, line_styles, split_shown
from aadkit.plots.layout import beside_row, name_columns, panels, rows
from aadkit.plots.readings import listener_rows, lookahead_mark, method_rows, most_accurate

_MOST_ROWS, _MOST_PANELS, _MOST_CONDITIONS = 48, 9, 14


def methods(results: Results, ax: Axes | None = None) -> Figure:
    """Plot each method's accuracy as a row of listeners, with their mean and its interval."""
    shown, rest = most_accurate(method_rows(results), _MOST_ROWS)
    labels = [row.method + lookahead_mark(row.lookahead) for row in shown.itertuples()]
    sheet, panel = rows(ax, labels, marks.ACCURACY, 0.34 if len(shown) <= 16 else 0.27)
    table, chance = listener_rows(results), 100 * results.design.chance
    for y, method in enumerate(shown.itertuples()):
        own = table[table["method"] == method.method].sort_values("accuracy")
        _dots(panel, 100 * own["accuracy"].to_numpy(), y + jitter(len(own), 0.26), own["p"])
        if len(own) > 1:
            low, high = marks.accuracy_interval(own["accuracy"])
            panel.plot([low, high], [y, y], color="black", lw=1.4)
            panel.plot(100 * method.accuracy, y, "D", color="black", ms=5, label=marks.MEAN)
        if pd.notna(method.chance_high):
            width = 100 * method.chance_high - chance
            panel.barh(y, width, 0.8, chance, color=PALE, label=marks.CHANCE_BAND)
        beside_row(panel, y, f"{100 * method.accuracy:.1f} %")
    panel.axvline(chance, **marks.CHANCE)
    sheet.leave_out(rest, "being less accurate")
    sheet.legend()
    return sheet.figure


def _dots(ax: Any, x: Any, y: Any, p: pd.Series) -> None:
    """Plot listeners as dots, which are hollow where they are not significantly above chance."""
    for chosen, face, label in [
        (p <= ALPHA, BLUE, "a listener above chance"),
        (p > ALPHA, "white", "not above chance"),
    ]:
        if (which := chosen.to_numpy()).any():
            ax.plot(x[which], y[which], "o", color=BLUE, mfc=face, ms=4.5, alpha=0.8, label=label)


def listeners(results: Results, ax: Axes | None = None) -> Figure:
    """Plot each listener's accuracy against their chance level, in a panel for each method."""
    shown, rest = most_accurate(method_rows(results), _MOST_PANELS)
    sheet = panels(ax, list(shown["method"]), 2.2, sharey=True)
    table = listener_rows(results)
    order = table.groupby("subject")["accuracy"].mean().sort_values(kind="stable").index
    for panel, method in zip(sheet.axes, shown["method"], strict=True):
        own = table[table["method"] == method]
        x = order.get_indexer(own["subject"])
        percent = 100 * own[["accuracy", "chance", "chance_high"]]
        _dots(panel, x, percent["accuracy"].to_numpy(), own["p"])
        if percent["chance_high"].notna().any():
            band = percent["chance_high"] - percent["chance"]
            panel.bar(x, band, 0.9, percent["chance"], color=PALE, label=marks.CHANCE_BAND)
            panel.hlines(percent["chance_high"], x - 0.45, x + 0.45, color=GREY, lw=1)
        panel.axhline(100 * results.design.chance, **marks.CHANCE)
        name_columns(panel, list(order))
    sheet.label_axes("Listener", marks.ACCURACY)
    sheet.leave_out(rest, "being less accurate")
    sheet.legend()
    return sheet.figure


def at_several_windows(results: Results) -> pd.DataFrame:
    """Return the summary of the methods that were run at several window lengths.

    The window length is removed from each fit's name, so that its rows can be grouped.
    """
    table = across_windows(method_rows(results))
    return table[table.groupby(["fit", "tracker"])["window"].transform("nunique") > 1]


def window_length(results: Results, ax: Axes | None = None) -> Figure:
    """Plot accuracy against decision window length, in a panel for each tracker."""
    table = at_several_windows(results)
    trackers, _ = split_shown(table["tracker"])
    table = table[table["tracker"].isin(trackers)]
    sheet = panels(ax, [f"Tracker {name}" for name in trackers], 3.2, sharey=True)
    points = listener_rows(results).merge(table[["method", "fit", "tracker", "window"]])
    styles = line_styles(table["fit"])
    for panel, tracker in zip(sheet.axes, trackers, strict=True):
        marks.curves(panel, points[points["tracker"] == tracker], "window", styles)
        band = table[table["tracker"] == tracker].groupby("window")["chance_high"].mean()
        chance = 100 * results.design.chance
        if band.notna().any():
            panel.fill_between(
                band.index, chance, 100 * band, color=PALE, lw=0, zorder=0, label=marks.CHANCE_BAND
            )
        panel.axhline(chance, **marks.CHANCE)
    names = results.summary["method"]
    sheet.leave_out(
        list(names[~names.isin(table["method"])]), "for lack of room or of other windows"
    )
    sheet.label_axes("Window (s)", marks.ACCURACY)
    sheet.legend()
    return sheet.figure


def conditions(results: Results, ax: Axes | None = None) -> Figure:
    """Plot accuracy by condition, with a line for each listener and a panel for each method."""
    means, singles = results.table("conditions"), results.table("condition_listeners")
    names, unnamed = split_shown(means["condition"], _MOST_CONDITIONS)
    shown, rest = most_accurate(method_rows(results), _MOST_PANELS)
    sheet = panels(ax, list(shown["method"]), 2.4, sharey=True)
    x = np.arange(len(names))
    for panel, method in zip(sheet.axes, shown["method"], strict=True):
        own = singles[singles["method"] == method]
        wide = own.pivot(index="condition", columns="subject", values="accuracy").reindex(names)
        panel.plot(x, 100 * wide, ".-", color=BLUE, lw=0.6, alpha=0.5, label="a listener")
        mean = means[means["method"] == method].set_index("condition").reindex(names)
        low, high = (100 * mean[f"accuracy_{end}"].clip(0, 1) for end in ("low", "high"))
        panel.vlines(x, low, high, color="black", lw=1.4)
        panel.plot(x, 100 * mean["accuracy"], "D", color="black", ms=5, label=marks.MEAN)
        panel.axhline(100 * results.design.chance, **marks.CHANCE)
        name_columns(panel, [name or "none" for name in names])
    sheet.label_axes("Condition", marks.ACCURACY)
    sheet.leave_out([*unnamed, *rest])
    sheet.legend()
    return sheet.figure
