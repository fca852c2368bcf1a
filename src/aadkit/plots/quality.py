"""The figure of the electrodes' signal quality."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from aadkit.evaluation.results import Results
from aadkit.plots.drawing import WIDTH, grid

_MOST_LABELS = 64


def has_faults(results: Results) -> bool:
    """Return whether any electrode was unusable for 1 % of the time or more."""
    table = results.table("quality")
    return bool(len(table) and table["usable"].min() <= 0.99)


def usable(results: Results, ax: Axes | None = None) -> Figure:
    """Draw a heat map of the share of usable time, by listener and electrode."""
    wide = results.table("quality").pivot_table("usable", "subject", "channel", sort=False)
    figure, ((panel,),) = grid(ax, (WIDTH, 1.2 + 0.18 * min(len(wide), _MOST_LABELS)))
    panel.set_facecolor("0.85")
    mesh = panel.pcolormesh(
        100 * wide.to_numpy(), cmap="Oranges_r", vmin=0, vmax=100, rasterized=True
    )
    for axis, names, shares in [
        (panel.xaxis, wide.columns, wide.min()),
        (panel.yaxis, wide.index, wide.min(axis=1)),
    ]:
        worst = np.sort(np.argsort(shares.to_numpy(), kind="stable")[:_MOST_LABELS])
        axis.set_ticks(worst + 0.5, names[worst])
    panel.tick_params(axis="x", labelrotation=90, labelsize=6)
    panel.invert_yaxis()
    panel.grid(False)
    figure.colorbar(mesh, ax=panel, label="Usable (% of time)")
    return figure
