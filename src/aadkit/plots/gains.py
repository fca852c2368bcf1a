"""Figures of paired differences in accuracy, between methods and between conditions.

Those by listener are figures 4 and 5 of Yashengjiang et al. (2026), for every comparison that was
tested.
"""

from collections.abc import Sequence
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from aadkit.evaluation.measures.significance import ALPHA
from aadkit.evaluation.measures.statistics import differences
from aadkit.evaluation.results import Results, folder_of
from aadkit.plots.drawing import BLUE, GREY, ORANGE, jitter, split_shown
from aadkit.plots.layout import beside_row, name_columns, panels, rows
from aadkit.plots.marks import MEAN
from aadkit.plots.readings import can_be_significant, clip_intervals, condition_family

_GAIN = "Gain in accuracy (points)"
MOST_GAINS, _MOST_ROWS = 24, 48
_STARS = {0.001: "***", 0.01: "**", 0.05: "*"}


def between_methods(results: Results, ax: Axes | None = None) -> Figure:
    """Plot each method's mean difference from its baseline, with its 95 % interval."""
    tests = results.table("comparisons")
    labels = [results.names.difference(row.method, row.baseline) for row in tests.itertuples()]
    return _intervals(ax, tests, labels, can_be_significant(tests, len(tests)))


def between_conditions(results: Results, ax: Axes | None = None) -> Figure:
    """Plot each method's mean differences between conditions, with 95 % intervals."""
    tests = results.table("condition_tests")
    labels = [
        f"{results.names(row.method)}: {row.condition or 'none'} − {row.baseline or 'none'}"
        for row in tests.itertuples()
    ]
    return _intervals(ax, tests, labels, can_be_significant(tests, condition_family(tests)))


def _intervals(ax: Axes | None, tests: pd.DataFrame, labels: Sequence[str], tested: bool) -> Figure:
    tests, labels, rest = (
        clip_intervals(tests[:_MOST_ROWS]),
        labels[:_MOST_ROWS],
        labels[_MOST_ROWS:],
    )
    ranges = ", with its 95 % interval" if tests["low"].notna().any() else ""
    sheet, panel = rows(ax, labels, f"Difference in accuracy (points){ranges}")
    panel.axvline(0, color=GREY, linestyle=":")
    for y, row in enumerate(tests.itertuples()):
        clear = row.p_holm < ALPHA
        face, label = (BLUE, "corrected p < 0.05") if clear else ("white", "not significant")
        face, label = (face, label) if tested else (GREY, "mean over listeners")
        panel.plot([100 * row.low, 100 * row.high], [y, y], color=BLUE)
        panel.plot(100 * row.difference, y, "o", color=BLUE, mfc=face, ms=6, label=label)
    sheet.leave_out(rest)
    sheet.legend()
    return sheet.figure


def by_listener(results: Results, ax: Axes | None = None) -> Figure:
    """Plot the gain over the baseline as a bar for each listener and a dot for each fold."""
    pairs = {
        results.names.difference(row.method, row.baseline): (row.method, row.baseline)
        for row in results.table("comparisons").itertuples()
    }
    titles, rest = split_shown(pairs, MOST_GAINS)
    sheet = panels(ax, titles, 2.6)
    folds = results.table("fold_gains")
    for panel, (method, baseline) in zip(sheet.axes, pairs.values(), strict=False):
        gains = 100 * differences(results.table("listeners"), (method, baseline))
        own = folds[(folds["method"] == method) & (folds["baseline"] == baseline)]
        own = own.sort_values(["subject", "fold"])
        dots, places = 100 * own["gain"].to_numpy(), gains.index.get_indexer(own["subject"])
        panel.bar(range(len(gains)), gains, color="#a9cce3", label="a listener")
        panel.plot(places + jitter(len(dots), 0.25), dots, ".", color=BLUE, ms=3, label="a fold")
        panel.axhline(0, color=GREY, lw=0.8)
        panel.axhline(gains.mean(), color=ORANGE, ls="--", lw=1, label="mean")
        name_columns(panel, list(gains.index))
    sheet.label_axes("Listener", _GAIN)
    sheet.leave_out(rest)
    sheet.legend()
    return sheet.figure


def boxes(results: Results, ax: Axes | None = None) -> Figure:
    """Draw a box plot of the listeners' gains for each paired test."""
    return boxes_of([results], ax)


def boxes_of(runs: Sequence[Results], ax: Axes | None = None) -> Figure:
    """Draw box plots of the listeners' gains for the paired tests of several studies.

    Each has its listeners as points, a diamond for the mean with its 95 % confidence interval, and
    stars for the Holm-corrected p-value.
    """
    tested = [run for run in runs if len(run.table("comparisons"))]
    tests = [
        (run, test)
        for run in tested
        for test in clip_intervals(run.table("comparisons")).itertuples()
    ]
    labels = [
        (f"{folder_of(run).name}, " if len(runs) > 1 else "")
        + run.names.difference(test.method, test.baseline)
        for run, test in tests
    ]
    starred = any(test.p_holm < ALPHA for _, test in tests)
    key = ". Corrected p: * < 0.05, ** < 0.01, *** < 0.001" if starred else ""
    sheet, panel = rows(ax, labels, _GAIN + key)
    panel.axvline(0, color=GREY, linestyle=":")
    for y, (run, test) in enumerate(tests):
        gains = differences(run.table("listeners"), (test.method, test.baseline))
        _box(panel, y, 100 * gains, test)
    sheet.legend()
    return sheet.figure


def _box(ax: Any, y: int, gains: pd.Series, test: Any) -> None:
    grey = {f"{part}props": {"color": GREY} for part in ("box", "whisker", "cap", "median")}
    ax.boxplot(
        gains,
        positions=[y],
        widths=0.6,
        orientation="horizontal",
        showfliers=False,
        manage_ticks=False,
        **grey,
    )
    ax.plot(
        gains, y + jitter(len(gains), 0.2), "o", color=BLUE, ms=3, alpha=0.6, label="a listener"
    )
    ax.plot([100 * test.low, 100 * test.high], [y, y], color=ORANGE, lw=1.5)
    label = MEAN if pd.notna(test.low) else "mean"
    ax.plot(100 * test.difference, y, "D", color=ORANGE, ms=5, label=label)
    beside_row(ax, y, next((stars for level, stars in _STARS.items() if test.p_holm < level), ""))
