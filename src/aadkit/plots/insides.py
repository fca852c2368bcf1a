"""Figures of what the models learned."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from aadkit.core.caps import locate
from aadkit.core.recording import Position
from aadkit.evaluation.results import Results
from aadkit.plots.drawing import (
    GREY,
    WIDTH,
    axis_labels,
    first_of,
    legend,
    panels,
    say_left_out,
    wrapped,
)
from aadkit.plots.scalp import can_map, topomap

_MOST_PATTERNS = 6
_MAP_LAGS = (0.05, 0.11, 0.19)  # seconds: about where the three usual peaks lie


def training(results: Results) -> Figure | None:
    """Each network's loss by epoch: the median over folds, and their range."""
    table = results.table("curves")
    if table.empty:
        return None
    fits, rest = first_of(table["fit"])
    figure, axes = panels(fits, 2.3)
    say_left_out(figure, rest)
    for ax, fit in zip(axes, fits, strict=True):
        own = table[table["fit"] == fit]
        # The joint loss is on another scale than the warm-up's, so the line breaks there.
        for _, phase in own.groupby("joint"):
            for column, label, colour in [
                ("loss", "training", "#0072b2"),
                ("validation_loss", "validation", "#d55e00"),
            ]:
                if column in phase and phase[column].notna().any():
                    losses = phase.groupby("epoch")[column].agg(["min", "median", "max"])
                    ax.fill_between(
                        losses.index, losses["min"], losses["max"], color=colour, alpha=0.15, lw=0
                    )
                    ax.plot(losses["median"], ".-", color=colour, label=label)
        if own["joint"].nunique() > 1:
            start = own.loc[own["joint"] == 1, "epoch"].min() - 0.5
            ax.axvline(start, color=GREY, linestyle=":", label="CRF loss begins")
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axis_labels(axes, "Epoch", "Loss")
    legend(figure)
    return figure


def patterns(results: Results) -> Figure | None:
    """How the EEG covaries with the attended envelope: over lags, and on the scalp where the
    channels' places are known. Unlike a decoder's weights, this can be read as a response."""
    table = results.table("patterns")
    if table.empty:
        return None
    wide = {
        fit: own.pivot(index="lag", columns="channel", values="value")
        for fit, own in table.groupby("fit", sort=False)
    }
    # Ridge and CCA share one covariance, and so one pattern.
    distinct: dict[bytes, str] = {}
    for fit, values in wide.items():
        distinct.setdefault(values.round(4).to_numpy().tobytes(), fit)
    fits = list(distinct.values())[:_MOST_PATTERNS]
    figure = Figure((WIDTH, 0.2 + 1.9 * len(fits)), layout="constrained")
    say_left_out(
        figure, [fit for fit in wide if fit not in fits], "being alike or for lack of room"
    )
    places = locate(results.design.cap or dict.fromkeys(table["channel"]))
    grid = figure.subplots(len(fits), 4, squeeze=False, width_ratios=[2.2, 1, 1, 1])
    for (ax, *maps), fit in zip(grid, fits, strict=True):
        values = wide[fit]
        ax.plot(
            1000 * values.index.to_numpy(), values.to_numpy(), color="#0072b2", lw=0.5, alpha=0.6
        )
        ax.set(xlabel="EEG after the sound (ms)", ylabel="Covariance (a.u.)")
        ax.set_title(wrapped(fit), loc="left")
        _scalp_maps(maps, values, places)
    return figure


def _scalp_maps(axes: list[Any], values: pd.DataFrame, places: Mapping[str, Position]) -> None:
    if not can_map(values.columns, places):
        for ax in axes:
            ax.set_axis_off()
        return
    most = np.abs(values.to_numpy()).max()
    for ax, lag in zip(axes, _MAP_LAGS, strict=True):
        row = values.iloc[np.abs(values.index - lag).argmin()]
        topomap(ax, row, places, most)
        ax.set_title(f"{1000 * row.name:.0f} ms")
