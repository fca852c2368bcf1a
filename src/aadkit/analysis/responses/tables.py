"""Listeners' weights as long tables. Text columns are categorical, since rows run to millions."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from aadkit.analysis.responses import clusters, remarks
from aadkit.analysis.responses.listeners import ROLES
from aadkit.analysis.responses.noise import ShiftNull, Weights
from aadkit.core.attention import Array
from aadkit.core.channels import Position


def trf_table(weights: Mapping[str, Weights], features: Sequence[str], lags: Array) -> pd.DataFrame:
    """A row for each listener, role, feature, channel and lag."""
    parts = []
    for subject, own in weights.items():
        names = {
            "subject": pd.Categorical([subject], list(weights)),
            "role": pd.Categorical(ROLES, ROLES),
            "feature": pd.Categorical(features, features),
            "channel": pd.Categorical(list(own), _channels(weights)),
        }
        values = np.stack(list(own.values()), axis=2)
        parts.append(_grid(**names, lag=lags).assign(weight=values.ravel()))
    return pd.concat(parts, ignore_index=True)


def difference_tables(
    weights: Mapping[str, Weights],
    noise: ShiftNull,
    features: Sequence[str],
    lags: Array,
    places: Mapping[str, Position],
    seed: int,
    said: remarks.Remarks,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Attended less ignored on the channels that everyone has, and the clusters in that."""
    channels = _channels(weights)
    shared = [name for name in channels if all(name in own for own in weights.values())]
    table = _grid(feature=features, channel=shared, lag=lags)
    table = table.assign(difference=np.nan, t=np.nan, cluster=0)
    p, joined = np.zeros(0), False
    if shared:
        both = (np.stack([own[name] for name in shared], axis=2) for own in weights.values())
        each = np.array([attended - ignored for attended, ignored in both])
        table["difference"] = each.mean(axis=0).ravel()
        if len(each) > 1:
            adjacency = clusters.channel_adjacency(shared, places)
            t, labels, p = clusters.cluster_permutation_test(
                each, noise.differences(shared), adjacency, seed
            )
            table = table.assign(t=t.ravel(), cluster=labels.ravel())
            joined = adjacency.nnz > len(shared)
    said.notes += remarks.on_group(len(weights), len(shared), len(channels), joined)
    return table, clusters.cluster_table(table, p)


def _channels(weights: Mapping[str, Weights]) -> list[str]:
    return list(dict.fromkeys(chain.from_iterable(weights.values())))


def _grid(**levels: Any) -> pd.DataFrame:
    """A row for each combination, with the last column changing fastest."""
    return pd.MultiIndex.from_product(levels.values(), names=list(levels)).to_frame(index=False)
