"""Figures of repeats, of a search, of match against mismatch, and of held-out test sets."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from aadkit.evaluation.results import Results
from aadkit.plots import marks
from aadkit.plots.drawing import BLUE, jitter, split_shown, wrap_label
from aadkit.plots.layout import name_columns, panels

_MOST_PANELS, _MOST_PLACES = 9, 14


def repeats(results: Results, ax: Axes | None = None) -> Figure:
    """Plot each listener's accuracy in every repeat, in a panel for each method."""
    table, listeners = results.table("repeats"), results.table("listeners")
    shown, rest = split_shown(table["method"], _MOST_PANELS)
    sheet = panels(ax, list(map(results.names, shown)), 2.4, sharey=True)
    order = listeners.groupby("subject")["accuracy"].mean().sort_values(kind="stable").index
    for panel, method in zip(sheet.axes, shown, strict=True):
        own, means = table[table["method"] == method], listeners[listeners["method"] == method]
        x = order.get_indexer(own["subject"]) + jitter(own["repeat"].max(), 0.22)[own["repeat"] - 1]
        panel.plot(x, 100 * own["accuracy"], "o", color=BLUE, ms=3, alpha=0.7, label="a repeat")
        places = order.get_indexer(means["subject"])
        look = {"color": "black", "lw": 1, "label": "their mean"}
        panel.hlines(100 * means["accuracy"], places - 0.35, places + 0.35, **look)
        name_columns(panel, list(order))
    sheet.label_axes("Listener", marks.ACCURACY)
    sheet.leave_out(list(map(results.names, rest)))
    sheet.legend()
    return sheet.figure


def search(results: Results, ax: Axes | None = None) -> Figure:
    """Plot how often each value of each option was chosen, with its held-out accuracy above it."""
    groups = results.table("search_summary").groupby(["fit", "option"], sort=False)
    cells = {f"{results.names(fit)}: {option}": (fit, option, own) for (fit, option), own in groups}
    shown, rest = split_shown(cells, _MOST_PANELS)
    sheet = panels(ax, [results.names(cells[name][0]) for name in shown], 2.6, sharey=True)
    sheet.label_axes("", "Chosen in (% of folds)")
    for panel, name in zip(sheet.axes, shown, strict=True):
        _, option, own = cells[name]
        bars = panel.bar(np.arange(len(own)), 100 * own["share"], 0.6, color=BLUE)
        panel.bar_label(
            bars, [f"{100 * x:.1f} %\nright" for x in own["held_out"]], size=7.5, padding=2
        )
        name_columns(panel, list(own["value"]))
        panel.set(xlabel=wrap_label(option, 30), ylim=(0, 118), yticks=range(0, 101, 25))
    sheet.leave_out(rest)
    return sheet.figure


def match_scores(results: Results, ax: Axes | None = None) -> Figure:
    """Plot each listener's mean score for the mismatches and for the match, by model."""
    points, means = results.table("match_scores"), results.table("match_means")
    shown, rest = split_shown(points["fit"], _MOST_PANELS)
    sheet = panels(ax, list(map(results.names, shown)), 2.8)
    for panel, fit in zip(sheet.axes, shown, strict=True):
        own = means[means["fit"] == fit].set_index("level")
        wide = points[points["fit"] == fit].pivot(index="level", columns="subject", values="score")
        marks.levels(panel, wide.reindex(own.index), own["score"], (own["low"], own["high"]))
        marks.name_levels(panel, wide.reindex(own.index))
    sheet.label_axes("Speech", "Mean score of a window")
    sheet.leave_out(list(map(results.names, rest)))
    sheet.legend()
    return sheet.figure


def held_out(results: Results, ax: Axes | None = None) -> Figure:
    """Plot each listener's accuracy on each test set that was held out, by method."""
    points, means = results.table("held_out"), results.table("held_out_means")
    shown, rest = split_shown(points["method"], _MOST_PANELS)
    sets, unnamed = split_shown(means["level"], _MOST_PLACES)
    sheet, drawn = panels(ax, list(map(results.names, shown)), 2.8, sharey=True), []
    for panel, method in zip(sheet.axes, shown, strict=True):
        own = means[means["method"] == method].set_index("level")[["score", "low", "high"]]
        own = 100 * own.reindex(sets).clip(0, 1)
        rows = points[points["method"] == method]
        drawn.append(
            100 * rows.pivot(index="level", columns="subject", values="score").reindex(sets)
        )
        marks.levels(panel, drawn[-1], own["score"], (own["low"], own["high"]))
        panel.axhline(100 * results.design.chance, **marks.CHANCE)
    for panel, wide in zip(sheet.axes, drawn, strict=True):
        marks.name_levels(panel, wide)
    sheet.label_axes("Tested on", marks.ACCURACY)
    sheet.leave_out([*unnamed, *map(results.names, rest)])
    sheet.legend()
    return sheet.figure
