"""Figures of one fitted decoder."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from aadkit.io.eeg.montages import locate
from aadkit.plots.drawing import BLUE, WIDTH, grid
from aadkit.plots.scalp import can_map, topomap


def lags(table: pd.DataFrame, unit: str, cap: Sequence[str], ax: Axes | None = None) -> Figure:
    """Draw a butterfly plot of a (lag in seconds, channel) table of values in ``unit``.

    Without ``ax``, a topographic map is added for the lag at which the channels differ most, if the
    names in ``cap`` give enough of them a position.
    """
    places = locate(dict.fromkeys(cap))
    mapped = ax is None and can_map(table.columns, places)
    ratios = [2.5, 1] if mapped else [1]
    figure, ((curves, *heads),) = grid(ax, (0.8 * WIDTH, 2.6), 1, len(ratios), width_ratios=ratios)
    curves.plot(1000 * table.index.to_numpy(), table.to_numpy(), color=BLUE, lw=0.6, alpha=0.6)
    curves.set(xlabel="Lag of the EEG (ms)", ylabel=unit)
    for head in heads:
        row = table.loc[table.std(axis=1).idxmax()]
        figure.colorbar(topomap(head, row, places, np.abs(row).max()), ax=head, shrink=0.7)
        head.set_title(f"{1000 * row.name:.0f} ms")
    return figure
