"""A cluster-based permutation test of the attended TRF minus the ignored one."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, spatial, stats

from aadkit.analysis.responses.shifts import max_statistic_p
from aadkit.core.attention import Array
from aadkit.core.channels import Position
from aadkit.frontend.filters import safe_divide
from aadkit.io.eeg.montages import named_ear

COLUMNS = ["cluster", "feature", "sign", "first_lag", "last_lag", "channels", "mass", "p"]
ALPHA = 0.05
PERMUTATIONS = 1024
_MIN_POSITIONS = 8
_FARTHEST = 0.1  # metres; the 10-20 system's neighbours are nearer, and the two ears are not
_BATCH_POINTS = 2**18  # of the draws whose clusters are found together


def channel_adjacency(channels: Sequence[str], places: Mapping[str, Position]) -> Any:
    """Return the sparse (channel, channel) adjacency matrix, by MNE's Delaunay triangulation.

    Electrodes that lie far apart are no neighbours, so that no cluster joins the two ears. Those
    without a position in ``places``, or all if too few are placed, have only the others in their
    ear.
    """
    import mne

    placed = list({places[name]: n for n, name in enumerate(channels) if name in places}.values())
    triangulated = set(placed) if len(placed) >= _MIN_POSITIONS else set()
    ears = np.array(["" if n in triangulated else named_ear(c) for n, c in enumerate(channels)])
    adjacency = np.eye(len(channels), dtype=bool) | ((ears[:, None] == ears) & (ears != ""))
    if triangulated:
        positions = {str(n): np.array(places[channels[n]]) for n in placed}
        montage = mne.channels.make_dig_montage(positions, coord_frame="head")
        with mne.use_log_level("error"):
            info = mne.create_info(list(positions), 1.0, "eeg").set_montage(montage)
            try:
                found = mne.channels.find_ch_adjacency(info, "eeg")[0]
            except (spatial.QhullError, ValueError):  # they lie on a line, or on top of each other
                return sparse.coo_array(adjacency)
        near = spatial.distance_matrix(*[list(positions.values())] * 2) <= _FARTHEST
        adjacency[np.ix_(placed, placed)] |= found.toarray().astype(bool) & near
    return sparse.coo_array(adjacency)


def cluster_permutation_test(
    differences: Array, noise: Iterable[Array], adjacency: Any, seed: int
) -> tuple[Array, Array, Array]:
    """Run a two-sided cluster-mass permutation test against 0, with two null distributions.

    MNE's test flips listeners' signs. That takes listeners for independent, which they are not if
    they heard the same audio. So a cluster must also outweigh the clusters that shifted speech
    gives. No cluster spans two features, but all share each null distribution, so p is corrected
    for features too.

    Parameters
    ----------
    differences : (listener, feature, channel, lag)
        The attended TRF minus the ignored one.
    noise
        Draws of the (feature, channel, lag) mean difference under the null of shifted speech.
    adjacency : (channel, channel)
        The sparse matrix of neighbours.
    seed
        The seed of the sign flips.

    Returns
    -------
    t : (feature, channel, lag)
        The one-sample t statistic.
    labels : (feature, channel, lag)
        Each point's cluster. Clusters count from 1 by falling mass, and 0 is none.
    p : (cluster,)
        The larger of each cluster's two p-values, or NaN if ``noise`` has no draws.
    """
    import mne

    listeners, features, _, lags = differences.shape
    flat, threshold = differences.reshape(listeners, -1), stats.t.isf(ALPHA / 2, listeners - 1)
    combined = mne.stats.combine_adjacency(sparse.eye_array(features), adjacency, lags)
    t, clusters, p, _ = mne.stats.permutation_cluster_1samp_test(
        flat,
        threshold=threshold,
        n_permutations=PERMUTATIONS,
        stat_fun=lambda flipped: safe_divide(flipped.mean(axis=0), _standard_error(flipped)),
        adjacency=combined,
        rng=seed,
        out_type="indices",
        buffer_size=None,
        verbose="error",
    )
    masses = np.array([abs(t[points].sum()) for points in clusters])
    scale, links = safe_divide(np.ones(1), _standard_error(flat)), sparse.csr_array(combined)
    null_t, null_masses = (draw.ravel() * scale for draw in noise), np.zeros(0)
    while batch := list(islice(null_t, _BATCH_POINTS // len(t) + 1)):
        null_masses = np.append(null_masses, _max_cluster_masses(np.array(batch), threshold, links))
    p = np.maximum(p, max_statistic_p(masses, null_masses) if len(null_masses) else np.nan)
    order, labels = np.argsort(-masses), np.zeros(len(t), int)
    for number, n in enumerate(order, 1):
        labels[clusters[n]] = number
    shape = differences.shape[1:]
    return t.reshape(shape), labels.reshape(shape), p[order]


def _standard_error(differences: Array) -> Array:
    """Return the standard error over listeners. Where it is 0, as in the reference, so is t."""
    return np.asarray(differences.std(axis=0, ddof=1) / np.sqrt(len(differences)))


def _max_cluster_masses(t: Array, threshold: float, links: Any) -> Array:
    """Return the (draw,) largest mass of a cluster of either sign in (draw, point) t values.

    The points beyond the threshold are the nodes of one graph. It joins those of the same draw and
    sign that are neighbours in the sparse (point, point) ``links``.
    """
    signs = (t > threshold).astype(np.int8) - (t < -threshold)
    draws, points = np.nonzero(signs)
    nodes = np.zeros(t.shape, np.int32)
    nodes[draws, points] = np.arange(len(points))
    node, neighbour = links[points].nonzero()
    joined = signs[draws[node], neighbour] == signs[draws, points][node]
    edges = node[joined], nodes[draws[node[joined]], neighbour[joined]]
    graph = sparse.coo_array((np.ones(len(edges[0]), bool), edges), shape=(len(points),) * 2)
    labels = sparse.csgraph.connected_components(graph, directed=False)[1]
    largest = np.zeros(len(t))
    np.maximum.at(largest, draws, np.abs(np.bincount(labels, t[draws, points]))[labels])
    return largest


def cluster_table(difference: pd.DataFrame, p: Array) -> pd.DataFrame:
    """Tabulate each cluster in the table of differences, with its (cluster,) p-value.

    Noise has clusters too, so only those in the column ``significant`` are differences.
    """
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
    table = pd.DataFrame(rows, columns=COLUMNS)
    return table.assign(significant=table["p"] < ALPHA)
