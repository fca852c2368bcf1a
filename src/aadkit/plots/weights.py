"""Figures of what the models learned."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from aadkit.core.channels import Position
from aadkit.evaluation.results import Results
from aadkit.io.eeg.montages import locate
from aadkit.plots.drawing import BLUE, GREY, ORANGE, WIDTH, split_shown, wrap_label
from aadkit.plots.layout import cells, panels
from aadkit.plots.scalp import can_map, topomap

_MOST_PATTERNS = 6
_LOSSES = {"loss": ("training", BLUE), "validation_loss": ("validation", ORANGE)}
_MAP_LAGS = (0.05, 0.11, 0.19)  # seconds: about where the three usual peaks lie


def training(results: Results, ax: Axes | None = None) -> Figure:
    """Plot each network's learning curve: the median loss over folds, and its range."""
    table = results.table("losses")
    fits, rest = split_shown(table["fit"])
    sheet = panels(ax, list(map(results.names, fits)), 2.3)
    for panel, fit in zip(sheet.axes, fits, strict=True):
        _losses(panel, table[table["fit"] == fit])
    sheet.label_axes("Epoch", "Loss")
    sheet.leave_out(list(map(results.names, rest)))
    sheet.legend()
    return sheet.figure


def _losses(ax: Any, curves: pd.DataFrame) -> None:
    # The joint loss is on another scale than the warm-up's, so the line breaks there.
    for (_, kind), own in curves.sort_values("epoch").groupby(["joint", "kind"]):
        label, colour = _LOSSES[kind]
        ax.fill_between(own["epoch"], own["low"], own["high"], color=colour, alpha=0.15, lw=0)
        ax.plot(own["epoch"], own["median"], ".-", color=colour, label=label)
    if curves["joint"].nunique() > 1:
        start = curves.loc[curves["joint"] == 1, "epoch"].min() - 0.5
        ax.axvline(start, color=GREY, linestyle=":", label="CRF loss begins")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def patterns(results: Results, ax: Axes | None = None) -> Figure:
    """Plot the activation patterns: the covariance of the EEG with the attended envelope.

    They are drawn over lags, and as topographic maps where the channels' positions are known.
    Unlike a decoder's weights, a pattern can be read as a response.
    """
    table = results.table("patterns")
    wide = {
        fit: own.pivot(index="lag", columns="channel", values="value").dropna(axis=1, how="all")
        for fit, own in table.groupby("fit", sort=False)
    }
    # Ridge and CCA share one covariance, and so one pattern.
    distinct: dict[bytes, str] = {}
    for fit, values in wide.items():
        distinct.setdefault(values.round(4).to_numpy().tobytes(), fit)
    fits = list(distinct.values())[:_MOST_PATTERNS]
    places = locate(results.design.cap)
    # A map of chosen electrodes would mostly show the gaps between them.
    sparse = set(results.table("electrode_shares").get("fit", ()))
    mapped = [fit for fit in fits if fit not in sparse and can_map(wide[fit].columns, places)]
    ratios = [2.2, *(1 for _ in _MAP_LAGS)] if mapped else [1]
    size = (WIDTH if mapped else 6.5, 0.2 + 1.9 * len(fits))
    sheet = cells(ax, size, len(fits), len(ratios), width_ratios=ratios)
    for n, fit in enumerate(fits):
        panel, *maps = sheet.axes[n * sheet.across : (n + 1) * sheet.across]
        values = wide[fit]
        panel.plot(1000 * values.index.to_numpy(), values.to_numpy(), color=BLUE, lw=0.5, alpha=0.6)
        panel.set(xlabel="EEG after the sound (ms)", ylabel="Covariance (a.u.)")
        panel.set_title(wrap_label(results.names(fit)), loc="left")
        for head in maps:
            head.set_axis_off()
        if fit in mapped:
            _scalp_maps(maps, values, places)
    others = [results.names(fit) for fit in wide if fit not in fits]
    sheet.leave_out(others, "being alike or for lack of room")
    return sheet.figure


def _scalp_maps(axes: list[Any], values: pd.DataFrame, places: Mapping[str, Position]) -> None:
    most = np.abs(values.to_numpy()).max()
    for ax, lag in zip(axes, _MAP_LAGS, strict=True):
        row = values.iloc[np.abs(values.index - lag).argmin()]
        topomap(ax, row, places, most)
        ax.set_title(f"{1000 * row.name:.0f} ms")
