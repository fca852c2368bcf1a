"""Figures of channel selection: which electrodes were chosen, and accuracy by their number."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from aadkit.core.channels import Position
from aadkit.evaluation.measures.electrodes import with_full_caps_joined
from aadkit.evaluation.results import Results
from aadkit.io.eeg.montages import locate, seen_from_above
from aadkit.plots import marks
from aadkit.plots.drawing import BLUE, GREY, WIDTH, split_shown, wrap_label
from aadkit.plots.layout import cells, name_columns
from aadkit.plots.readings import fit_styles

_MOST_FITS, _MOST_BARS, _MOST_NAMED = 6, 20, 10


def chosen(results: Results, ax: Axes | None = None) -> Figure:
    """Plot how often each electrode was selected, as bars and, given positions, on a head."""
    groups = results.table("electrode_shares").set_index("channel").groupby("fit", sort=False)
    tables = {results.names(fit): own["share"] for fit, own in groups}
    fits, rest = split_shown(tables, _MOST_FITS)
    places = locate(results.design.cap)
    mapped = all(name in places for fit in fits for name in tables[fit].index)
    ratios = [1.7, 1] if mapped else [1]
    sheet = cells(ax, (WIDTH, 0.1 + 2.9 * len(fits)), len(fits), len(ratios), width_ratios=ratios)
    for n, fit in enumerate(fits):
        shares = tables[fit]
        _bars(sheet.axes[n * sheet.across], fit, shares)
        if mapped:
            _head(sheet.axes[n * sheet.across + 1], shares, places)
    sheet.leave_out(rest)
    return sheet.figure


def _bars(ax: Any, fit: str, shares: pd.Series) -> None:
    shown = shares.iloc[:_MOST_BARS]
    ax.bar(range(len(shown)), 100 * shown, color=BLUE)
    name_columns(ax, list(shown.index))
    some = f": the {len(shown)} most frequent of {len(shares)}" if len(shown) < len(shares) else ""
    ax.set(xlabel=f"Electrode{some}", ylabel="Chosen in (% of folds)", ylim=(0, 100))
    ax.set_title(wrap_label(fit, 60), loc="left")


def _head(ax: Any, shares: pd.Series, places: Mapping[str, Position]) -> None:
    """Draw a head with a dot for each electrode, whose area is its share of the folds."""
    spots = pd.DataFrame(
        {name: seen_from_above(place) for name, place in places.items()}, ["x", "y"]
    ).T
    ax.add_patch(Circle((0, 0), 1, fill=False, color=GREY, lw=0.8))
    ax.plot([-0.12, 0, 0.12], [0.993, 1.12, 0.993], color=GREY, lw=0.8)
    ax.scatter(spots["x"], spots["y"], 3, GREY, lw=0)
    own = spots.loc[shares.index]
    ax.scatter(own["x"], own["y"], 220 * shares, BLUE, alpha=0.75, lw=0)
    for name, spot in own[:_MOST_NAMED].iterrows():
        above = {"xytext": (0, 1 + 7.5 * np.sqrt(shares[name])), "textcoords": "offset points"}
        ax.annotate(wrap_label(name, 10), tuple(spot), ha="center", va="bottom", size=7, **above)
    ax.set_aspect("equal")
    ax.set_axis_off()


def curve(results: Results, ax: Axes | None = None) -> Figure:
    """Plot the accuracy of single windows against the number of electrodes."""
    means = results.table("electrode_means")
    points = with_full_caps_joined(results.table("electrode_curve"))
    sheet = cells(ax, (6.5, 3.6))
    (panel,) = sheet.axes
    marks.curves(panel, means, points, "electrodes", fit_styles(results, means["fit"]))
    panel.axhline(100 * results.design.chance, **marks.CHANCE)
    marks.name_curves(panel, points, "electrodes")
    sheet.label_axes("Electrodes (the last point has all)", "Accuracy of single windows (%)")
    sheet.legend()
    return sheet.figure
