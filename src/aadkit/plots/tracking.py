"""Figures of the trackers: accuracy against switch delay, and reliability diagrams."""

from collections.abc import Iterable
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from aadkit.core.display import capitalised
from aadkit.evaluation.naming import model_words
from aadkit.evaluation.results import Results
from aadkit.plots.drawing import GREY, line_styles, split_shown
from aadkit.plots.layout import Sheet, panels
from aadkit.plots.marks import ACCURACY
from aadkit.plots.readings import has_several_windows, in_true_time

_BY_WINDOW = "Switch delay (s)", ACCURACY
_IN_TRUE_TIME = "Delay from the true switch (s)", "Accuracy at the decision (%)"


def _by_fit(
    results: Results, ax: Axes | None, methods: pd.DataFrame, lacking: str
) -> tuple[Sheet, list[tuple[Any, Any]]]:
    """Return a sheet with a panel for each fit, and each method's row with its panel.

    ``lacking`` says why the other methods of the results are not among ``methods``.
    """
    fits, _ = split_shown(methods["fit"])
    sheet = panels(ax, list(map(results.names, fits)), sharex=True, sharey=True)
    shown, names = methods[methods["fit"].isin(fits)], results.summary["method"]
    why = lacking if len(shown) == len(methods) else f"{lacking} or for lack of room"
    sheet.leave_out(list(names[~names.isin(shown["method"])].map(results.names)), why)
    return sheet, [(row, sheet.axes[fits.index(row.fit)]) for row in shown.itertuples()]


def _tracker_styles(results: Results) -> dict[str, dict[str, Any]]:
    """Return each method's colour, marker and label, which are those of its tracker."""
    words = {name: results.names.tracker(name) for name in results.summary["method"]}
    styles = line_styles(words.values())
    return {name: styles[label] | {"label": label} for name, label in words.items()}


def delay(results: Results, ax: Axes | None = None) -> Figure:
    """Plot accuracy against switch delay, as each tracker's smoothing is swept."""
    methods, sweeps = results.summary.dropna(subset="switch_delay"), results.table("tradeoff")
    sweeps = sweeps if len(sweeps) else methods[:0]
    # Dots and lines share their axes, so true time is used only if every line has it.
    timed = sweeps["accuracy_at_decision"].notna() | sweeps["accuracy"].isna()
    if true_time := has_several_windows(results) and timed.all():
        methods, sweeps = in_true_time(methods), in_true_time(sweeps)
    sheet, placed = _by_fit(results, ax, methods, "for lack of switches")
    styles = _tracker_styles(results)
    for row, panel in placed:
        style, point = styles[row.method], (row.switch_delay, 100 * row.accuracy)
        if len(own := sweeps[sweeps["method"] == row.method]):
            panel.plot(own["switch_delay"], 100 * own["accuracy"], color=style["color"], lw=1.2)
        panel.plot(*point, ls="", ms=7, mec="white", **style)
    sheet.label_axes(*(_IN_TRUE_TIME if true_time else _BY_WINDOW))
    sheet.legend()
    return sheet.figure


def _by_kind(results: Results) -> pd.DataFrame:
    """Return the methods that met a switch, with ``kind``: the name less model and window."""
    methods = results.summary.dropna(subset="switch_delay")
    kinds = [results.names.method(name, "model", "window") for name in methods["method"]]
    return methods.assign(kind=list(map(capitalised, kinds)))


def has_delay_by_window(results: Results) -> bool:
    """Return whether any model met switches at several window lengths."""
    return bool((_by_kind(results).groupby(["kind", "model"])["window"].nunique() > 1).any())


def delay_by_window(results: Results, ax: Axes | None = None) -> Figure:
    """Plot accuracy against switch delay, with the window length as the size of a dot.

    This is figure 3 of Yashengjiang et al. (2026), for every way of training and tracking.
    """
    methods = in_true_time(_by_kind(results))
    shown, rest = split_shown(methods["kind"])
    sheet = panels(ax, shown, sharey=True)
    styles, lengths = line_styles(methods["model"]), sorted(set(methods["window"]))
    for panel, kind in zip(sheet.axes, shown, strict=True):
        for model, own in methods[methods["kind"] == kind].groupby("model", sort=False):
            own, colour = own.sort_values("window"), styles[model]["color"]
            points = own["switch_delay"], 100 * own["accuracy"]
            panel.plot(*points, color=colour, lw=1, label=model_words(model))
            panel.scatter(*points, _bubbles(own["window"], lengths), colour, alpha=0.7, lw=0)
        panel.margins(0.12)
    for length, size in zip(lengths, _bubbles(lengths, lengths), strict=True):
        sheet.axes[-1].scatter([], [], size, GREY, lw=0, label=f"{length:g} s")
    sheet.label_axes(*_IN_TRUE_TIME)
    sheet.leave_out(rest)
    sheet.legend()
    return sheet.figure


def _bubbles(windows: Iterable[float], lengths: list[float]) -> list[float]:
    return [130 * (window / lengths[-1]) ** 0.9 + 8 for window in windows]


def calibration(results: Results, ax: Axes | None = None) -> Figure:
    """Draw reliability diagrams: accuracy against the probability that a method states."""
    table, summary = results.table("calibration"), results.summary
    methods = summary[summary["probabilistic"]]
    sheet, placed = _by_fit(results, ax, methods, "for lack of real probabilities")
    styles, ends = _tracker_styles(results), [100 * results.design.chance, 100]
    for panel in sheet.axes:
        panel.plot(ends, ends, color=GREY, linestyle=":")
    for row, panel in placed:
        own = table[(table["method"] == row.method) & (table["windows"] >= 10)]
        points = 100 * own["confidence"], 100 * own["accuracy"]
        panel.plot(*points, **styles[row.method])
    sheet.label_axes("Stated probability (%)", "Right (%)")
    sheet.legend()
    return sheet.figure
