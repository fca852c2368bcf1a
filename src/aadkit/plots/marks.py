"""How accuracy, its interval and chance are drawn, alike in every figure."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import NullLocator

from aadkit.evaluation.measures.statistics import confidence_interval
from aadkit.plots.drawing import GREY

ACCURACY = "Accuracy (%)"
MEAN = "mean, 95 % interval"
CHANCE_BAND = "within chance for a listener"
CHANCE: dict[str, Any] = {"color": GREY, "linestyle": ":", "label": "chance"}
_DODGE = 0.14  # octaves over which the curves are set apart, so that no interval hides another


def accuracy_interval(accuracies: pd.Series) -> tuple[float, float]:
    """Return the 95 % confidence interval of the mean accuracy, in percent, within 0 to 100."""
    low, high = 100 * np.clip(confidence_interval(accuracies.to_numpy(float)), 0, 1)
    return low, high


def curves(ax: Any, points: pd.DataFrame, x: str, styles: Mapping[str, dict[str, Any]]) -> None:
    """Plot accuracy against the column ``x``, on a logarithmic axis.

    ``points`` has a row for each fit, listener and value of ``x``. Each fit gets its mean and
    confidence interval, over a thin line for each listener.
    """
    fits = points.groupby("fit", sort=False)
    shifts = 2 ** (_DODGE * (np.arange(len(fits)) - (len(fits) - 1) / 2) / len(fits))
    for shift, (fit, own) in zip(shifts, fits, strict=True):
        wide = own.pivot(index=x, columns="subject", values="accuracy")
        places, colour = shift * wide.index.to_numpy(float), styles[fit]["color"]
        if wide.shape[1] > 1:
            ax.plot(places, 100 * wide.to_numpy(), color=colour, lw=0.5, alpha=0.3)
            lows, highs = zip(*(accuracy_interval(row) for _, row in wide.iterrows()), strict=True)
            ax.vlines(places, lows, highs, color=colour, lw=1.4, zorder=3)
        # The space is there because Matplotlib hides a label that starts with _.
        mean = 100 * wide.mean(axis=1).to_numpy()
        ax.plot(places, mean, lw=1.8, ms=5, zorder=3, label=f" {fit}", **styles[fit])
    ticks = sorted(set(points[x]))
    ax.set_xscale("log")
    ax.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    ax.xaxis.set_minor_locator(NullLocator())
