"""How accuracy, its interval, listeners and chance are drawn, alike in every figure."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import NullLocator
from matplotlib.transforms import offset_copy
from scipy.optimize import isotonic_regression

from aadkit.plots.drawing import BLUE, GREY, wrap_label
from aadkit.plots.layout import name_columns

ACCURACY = "Accuracy (%)"
MEAN = "mean, 95 % interval"
CHANCE_BAND = "within chance for a listener"
CHANCE: dict[str, Any] = {"color": GREY, "linestyle": ":", "label": "chance"}
_NAME: dict[str, Any] = {"size": 6.5, "color": "#444a53", "va": "center"}
MOST_NAMED = 12  # listeners; of more, only the lowest and the highest are named
_DODGE = 0.14  # octaves over which the curves are set apart, so that no interval hides another
_LINE = 0.055  # of a panel's height, for one name


def interval(means: Any) -> Any:
    """Return the (2, ...) confidence interval of rows of a summary, in percent within 0 to 100."""
    return 100 * np.clip([means["accuracy_low"], means["accuracy_high"]], 0, 1)


def to_name(values: pd.Series) -> pd.Series:
    """Return, in rising order, the listeners' values that there is room to name."""
    ranked = values.dropna().sort_values(kind="stable")
    return ranked if len(ranked) <= MOST_NAMED else ranked.iloc[[0, 1, -2, -1]]


def name_point(ax: Any, name: str, x: float, y: float) -> None:
    """Write a listener's name just right of their point."""
    ax.annotate(wrap_label(name, 12), (x, y), (4, 0), textcoords="offset points", **_NAME)


def name_listeners(ax: Any, x: float, heights: pd.Series) -> None:
    """Write the listeners' names right of their points at ``x``, spread so that none overlap.

    Call it once all panels that share the axis are drawn.
    """
    named, (low, high) = to_name(heights), ax.get_ylim()
    steps = _LINE * (high - low) * np.arange(len(named))
    margin = _LINE * (high - low) / 2
    places = isotonic_regression(named.to_numpy(float) - steps).x + steps if len(named) else steps
    places = np.clip(places, low + margin + steps, high - margin - steps[::-1])
    beside = {"textcoords": offset_copy(ax.transData, ax.get_figure(root=True), 14, 0, "points")}
    line = {"arrowstyle": "-", "color": GREY, "lw": 0.4, "shrinkA": 1, "relpos": (0, 0.5)}
    for (name, y), place in zip(named.items(), places, strict=True):
        ax.annotate(wrap_label(name, 12), (x, y), (x, place), arrowprops=line, **beside, **_NAME)


def curves(
    ax: Any, means: pd.DataFrame, points: pd.DataFrame, x: str, styles: Mapping[str, dict[str, Any]]
) -> None:
    """Plot accuracy against the column ``x``, on a logarithmic axis.

    Parameters
    ----------
    ax
        The panel.
    means
        A row for each fit and value of ``x``, with the mean accuracy and its confidence interval.
    points
        A row for each fit, value and listener. Each listener gets a thin line.
    x
        The factor.
    styles
        The colour, the marker and the label of each fit.
    """
    fits = means.groupby("fit", sort=False)
    shifts = 2 ** (_DODGE * (np.arange(len(fits)) - (len(fits) - 1) / 2) / len(fits))
    for shift, (fit, rows) in zip(shifts, fits, strict=True):
        own, colour = rows.sort_values(x), styles[fit]["color"]
        wide = points[points["fit"] == fit].pivot(index=x, columns="subject", values="accuracy")
        places = shift * own[x].to_numpy(float)
        if wide.shape[1] > 1:
            ax.plot(places, 100 * wide.to_numpy(), color=colour, lw=0.5, alpha=0.3)
            ax.vlines(places, *interval(own), color=colour, lw=1.4, zorder=3)
        ax.plot(places, 100 * own["accuracy"].to_numpy(), lw=1.8, ms=5, zorder=3, **styles[fit])
    ticks = sorted(set(means[x]))
    ax.set_xscale("log")
    ax.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    ax.xaxis.set_minor_locator(NullLocator())


def name_curves(ax: Any, points: pd.DataFrame, x: str) -> None:
    """Name the listeners' lines that ``curves`` drew, if they are those of a single fit."""
    if points["fit"].nunique() == 1 < points["subject"].nunique():
        last = points[points[x] == points[x].max()]
        name_listeners(ax, points[x].max(), 100 * last.set_index("subject")["accuracy"])


def levels(ax: Any, listeners: pd.DataFrame, means: pd.Series, bounds: Any) -> None:
    """Plot (level, listener) values with a line for each listener, beside each level's mean.

    ``bounds`` is the (2, level) confidence interval of the means.
    """
    x = np.arange(len(listeners))
    ax.plot(x, listeners, ".-", color=BLUE, lw=0.6, alpha=0.5, label="a listener")
    ax.vlines(x - 0.12, *bounds, color="black", lw=1.4)
    ax.plot(x - 0.12, means, "D", color="black", ms=5, label=MEAN)
    name_columns(ax, [name or "none" for name in listeners.index])


def name_levels(ax: Any, listeners: pd.DataFrame) -> None:
    """Name each listener that ``levels`` drew, at the last level that they have."""
    last = listeners.reset_index(drop=True).apply(pd.Series.last_valid_index).dropna()
    for place, names in last.groupby(last):
        name_listeners(ax, place, listeners.iloc[int(place)][names.index])
