"""The attended response less the ignored one, with MNE's cluster permutation test."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, spatial, stats

from aadkit.core.attention import Array
from aadkit.core.recording import Position

COLUMNS = ["cluster", "feature", "sign", "first_lag", "last_lag", "channels", "mass", "p"]
ALPHA = 0.05
PERMUTATIONS = 1024
_FEWEST_PLACED = 8


def neighbours(channels: Sequence[str], places: Mapping[str, Position]) -> Any:
    """Sparse (channel, channel) by MNE's triangulation. One without a place has no neighbour."""
    import mne

    spots = list({places[name]: n for n, name in enumerate(channels) if name in places}.values())
    joined = np.eye(len(channels), dtype=bool)
    if len(spots) >= _FEWEST_PLACED:
        positions = {str(n): np.array(places[channels[n]]) for n in spots}
        montage = mne.channels.make_dig_montage(positions, coord_frame="head")
        with mne.use_log_level("error"):
            info = mne.create_info(list(positions), 1.0, "eeg").set_montage(montage)
            try:
                found = mne.channels.find_ch_adjacency(info, "eeg")[0]
            except (spatial.QhullError, ValueError):  # they lie on a line, or on top of each other
                return sparse.coo_array(joined)
        joined[np.ix_(spots, spots)] |= found.toarray().astype(bool)
    return sparse.coo_array(joined)


def cluster_test(differences: Array, adjacency: Any, seed: int) -> tuple[Array, Array, Array]:
    """Test (listener, feature, channel, lag) against 0, both ways, by flipping listeners' signs.

    Returns t and each point's cluster, both (feature, channel, lag), and the clusters' p-values.
    Clusters count from 1 by falling mass, and 0 is none. None spans two features, but all share
    one null distribution, so p is corrected for features too.
    """
    import mne

    listeners, features, _, lags = differences.shape
    t, found, p, _ = mne.stats.permutation_cluster_1samp_test(
        differences.reshape(listeners, -1),
        threshold=stats.t.isf(ALPHA / 2, listeners - 1),
        n_permutations=PERMUTATIONS,
        stat_fun=_t_values,
        adjacency=mne.stats.combine_adjacency(sparse.eye_array(features), adjacency, lags),
        rng=seed,
        out_type="indices",
        buffer_size=None,
        verbose="error",
    )
    order = np.argsort([-abs(t[points].sum()) for points in found])
    labels = np.zeros(len(t), int)
    for number, n in enumerate(order, 1):
        labels[found[n]] = number
    shape = differences.shape[1:]
    return t.reshape(shape), labels.reshape(shape), np.asarray(p)[order]


def _t_values(differences: Array) -> Array:
    """0 where listeners do not vary, as in a channel that is the reference."""
    error = differences.std(axis=0, ddof=1) / np.sqrt(len(differences))
    return np.asarray(differences.mean(axis=0) / np.where(error > 0, error, np.inf))


def cluster_table(difference: pd.DataFrame, p: Array) -> pd.DataFrame:
    """One row of COLUMNS for each cluster in the table of differences."""
    rows = [
        (
            number,
            points["feature"].iloc[0],
            int(np.sign(points["t"].sum())),
            points["lag"].min(),
            points["lag"].max(),
            points["channel"].nunique(),
            points["t"].sum(),
            p[number - 1],
        )
        for number, points in difference[difference["cluster"] > 0].groupby("cluster")
    ]
    return pd.DataFrame(rows, columns=COLUMNS)
