"""A figure of the recordings themselves."""

import numpy as np
from matplotlib.figure import Figure

from aadkit.evaluation.results import Results
from aadkit.plots.drawing import WIDTH

_MOST_LABELS = 64


def usable(results: Results) -> Figure | None:
    """For each listener and electrode, the share of the time in which it worked."""
    table = results.table("quality")
    if table.empty or table["usable"].min() > 0.99:
        return None
    wide = table.pivot_table("usable", "subject", "channel", sort=False)
    figure = Figure((WIDTH, 1.2 + 0.18 * min(len(wide), _MOST_LABELS)), layout="constrained")
    ax = figure.subplots()
    ax.set_facecolor("0.85")
    mesh = ax.pcolormesh(100 * wide.to_numpy(), cmap="Oranges_r", vmin=0, vmax=100, rasterized=True)
    for axis, names, shares in [
        (ax.xaxis, wide.columns, wide.min()),
        (ax.yaxis, wide.index, wide.min(axis=1)),
    ]:
        worst = np.sort(np.argsort(shares.to_numpy(), kind="stable")[:_MOST_LABELS])
        axis.set_ticks(worst + 0.5, names[worst], parse_math=False)
    ax.tick_params(axis="x", labelrotation=90, labelsize=6)
    ax.invert_yaxis()
    ax.grid(False)
    figure.colorbar(mesh, label="Usable (% of time)")
    return figure
