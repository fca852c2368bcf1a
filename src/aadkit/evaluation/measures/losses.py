"""The course of the networks' training, summarised over folds."""

import pandas as pd


def loss_ranges(curves: pd.DataFrame) -> pd.DataFrame:
    """Tabulate the least, the median and the largest loss over folds, for each fit and epoch."""
    if curves.empty:
        return curves
    keys, kinds = (
        ["fit", "joint", "epoch"],
        curves.columns.intersection(["loss", "validation_loss"]),
    )
    losses = curves.melt(keys, list(kinds), "kind", "each").dropna(subset="each")
    groups = losses.groupby([*keys, "kind"], sort=False)["each"]
    return groups.agg(low="min", median="median", high="max").reset_index()
