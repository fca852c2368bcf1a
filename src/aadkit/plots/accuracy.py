"""Figures of decoding accuracy, always with the listeners, a confidence interval and chance."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from aadkit.core.display import capitalised
from aadkit.evaluation.measures.significance import ALPHA
from aadkit.evaluation.results import Results
from aadkit.plots import marks
from aadkit.plots.drawing import BLUE, GREY, PALE, split_shown
from aadkit.plots.layout import beside_row, name_columns, panels, rows
from aadkit.plots.readings import (
    along,
    fit_styles,
    is_testable,
    listener_rows,
    lookahead_mark,
    most_accurate,
)

_MOST_ROWS, _MOST_PANELS, _MOST_CONDITIONS = 48, 9, 14
# In the leading figure: the rows whose listeners are named, and the lanes in one row and in all.
_MOST_NAMED_ROWS, _LANES, _ALL_LANES = 16, 4, 24


def methods(results: Results, ax: Axes | None = None) -> Figure:
    """Plot each method's accuracy as a row of named listeners, with their mean and its interval."""
    shown, rest = most_accurate(results, _MOST_ROWS)
    labels = [results.names(m.method) + lookahead_mark(m.lookahead) for m in shown.itertuples()]
    table, chance = listener_rows(results), 100 * results.design.chance
    lanes = min(max(_LANES, _ALL_LANES // len(shown)), marks.MOST_NAMED, table["subject"].nunique())
    height = 0.16 + 0.17 * lanes if len(shown) <= _MOST_NAMED_ROWS else 0.27
    sheet, panel = rows(ax, labels, marks.ACCURACY, height)
    for y, (_, method) in enumerate(shown.iterrows()):
        own = (
            table[table["method"] == method["method"]].sort_values("accuracy").set_index("subject")
        )
        # Neighbours in accuracy lie in different lanes, under the mean, so that their names fit.
        x = 100 * own["accuracy"]
        lane = pd.Series(y + 0.36 - 0.66 * (np.arange(len(own)) % lanes) / lanes, own.index)
        _dots(panel, x.to_numpy(), lane.to_numpy(), own)
        for name in marks.to_name(x).index if len(shown) <= _MOST_NAMED_ROWS else ():
            marks.name_point(panel, name, x[name], lane[name])
        if len(own) > 1:
            panel.plot(marks.interval(method), [y - 0.3] * 2, color="black", lw=1.4)
            panel.plot(
                100 * method["accuracy"], y - 0.3, "D", color="black", ms=5, label=marks.MEAN
            )
        if pd.notna(method["chance_high"]):
            width = 100 * method["chance_high"] - chance
            panel.barh(y, width, 0.9, chance, color=PALE, label=marks.CHANCE_BAND)
        beside_row(panel, y, f"{100 * method['accuracy']:.1f} %")
    panel.axvline(chance, **marks.CHANCE)
    panel.margins(x=0.08)
    panel.grid(False)
    panel.hlines(np.arange(1, len(shown)) - 0.5, 0, 1, PALE, transform=panel.get_yaxis_transform())
    sheet.leave_out(rest, "being less accurate")
    sheet.legend()
    return sheet.figure


def _dots(ax: Any, x: Any, y: Any, listeners: pd.DataFrame) -> None:
    """Plot listeners as dots, which are hollow where they are not significantly above chance."""
    tested, above = is_testable(listeners), listeners["p"] <= ALPHA
    for chosen, face, label in [
        (above, BLUE, "a listener above chance"),
        (tested & ~above, "white", "not above chance"),
        (~tested & ~above, GREY, "a listener with too few trials to test"),
    ]:
        if (which := chosen.to_numpy()).any():
            ax.plot(x[which], y[which], "o", color=BLUE, mfc=face, ms=4.5, alpha=0.8, label=label)


def listeners(results: Results, ax: Axes | None = None) -> Figure:
    """Plot each listener's accuracy against their chance level, in a panel for each method."""
    shown, rest = most_accurate(results, _MOST_PANELS)
    sheet = panels(ax, list(shown["method"].map(results.names)), 2.4, sharey=True)
    table = listener_rows(results)
    order = table.groupby("subject")["accuracy"].mean().sort_values(kind="stable").index
    for panel, method in zip(sheet.axes, shown["method"], strict=True):
        own = table[table["method"] == method]
        x = order.get_indexer(own["subject"])
        percent = 100 * own[["accuracy", "chance", "chance_high"]]
        _dots(panel, x, percent["accuracy"].to_numpy(), own)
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


def curve(results: Results, ax: Axes | None, factor: str, label: str) -> Figure:
    """Plot accuracy against a factor of the fits, in a panel for each tracker.

    ``factor`` is a column of the summary, and ``label`` its name on the axis.
    """
    table, names = along(results, factor), results.names
    table = table.assign(panel=table["method"].map(names.tracker))
    trackers, _ = split_shown(table["panel"])
    table = table[table["panel"].isin(trackers)]
    sheet = panels(ax, [capitalised(name) for name in trackers], 3.2, sharey=True)
    points = listener_rows(results).merge(table[["method", "fit", "panel", factor]])
    styles, chance = fit_styles(results, table["fit"]), 100 * results.design.chance
    for panel, tracker in zip(sheet.axes, trackers, strict=True):
        means = table[table["panel"] == tracker]
        marks.curves(panel, means, points[points["panel"] == tracker], factor, styles)
        if (band := 100 * means.groupby(factor)["chance_high"].mean()).notna().any():
            look = {"color": PALE, "lw": 0, "zorder": 0, "label": marks.CHANCE_BAND}
            panel.fill_between(band.index, chance, band, **look)
        panel.axhline(chance, **marks.CHANCE)
    for panel, tracker in zip(sheet.axes, trackers, strict=True):
        marks.name_curves(panel, points[points["panel"] == tracker], factor)
    others = results.summary["method"][~results.summary["method"].isin(table["method"])]
    sheet.leave_out(list(others.map(names)), "for lack of room or of other points")
    sheet.label_axes(label, marks.ACCURACY)
    sheet.legend()
    return sheet.figure


def conditions(results: Results, ax: Axes | None = None) -> Figure:
    """Plot accuracy by condition, with a line for each listener and a panel for each method."""
    means, singles = results.table("conditions"), results.table("condition_listeners")
    names, unnamed = split_shown(means["condition"], _MOST_CONDITIONS)
    shown, rest = most_accurate(results, _MOST_PANELS)
    sheet = panels(ax, list(shown["method"].map(results.names)), 2.6, sharey=True)
    drawn = []
    for panel, method in zip(sheet.axes, shown["method"], strict=True):
        own = singles[singles["method"] == method]
        wide = own.pivot(index="condition", columns="subject", values="accuracy").reindex(names)
        mean = means[means["method"] == method].set_index("condition").reindex(names)
        marks.levels(panel, 100 * wide, 100 * mean["accuracy"], marks.interval(mean))
        panel.axhline(100 * results.design.chance, **marks.CHANCE)
        drawn.append(100 * wide)
    for panel, wide in zip(sheet.axes, drawn, strict=True):
        marks.name_levels(panel, wide)
    sheet.label_axes("Condition", marks.ACCURACY)
    sheet.leave_out([*unnamed, *rest])
    sheet.legend()
    return sheet.figure
