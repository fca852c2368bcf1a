"""The long tables of the TRFs, of their global field power and peaks, and of their difference.

The text columns of the TRFs are categorical, since their rows run to millions.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from scipy import signal

from aadkit.analysis.responses import clusters, remarks
from aadkit.analysis.responses.curves import EVERYONE, global_field_power, waveforms
from aadkit.analysis.responses.listeners import ROLES
from aadkit.analysis.responses.noise import ShiftNull, Weights
from aadkit.core.attention import Array
from aadkit.core.channels import Position
from aadkit.core.series import parabolic_peak

_CURVE = ["subject", "role", "feature"]
_PEAK = {"lag": float, "gfp": float, "baseline": float, "channel": str, "weight": float, "p": float}
_MAX_PEAKS = 3
_PROMINENCE = 0.1  # of the largest field power


def trf_table(weights: Mapping[str, Weights], features: Sequence[str], lags: Array) -> pd.DataFrame:
    """Tabulate a weight for each listener, role, feature, channel and lag in seconds."""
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


def peak_tables(trf: pd.DataFrame, p: Mapping[str, Array]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Tabulate the global field power and its significant peaks, by listener and for the mean.

    ``p`` has the (role, feature, lag) p-values of each listener and of EVERYONE.
    """
    features = list(trf["feature"].cat.categories)
    powers, peaks = [], []
    for keys in (_CURVE, _CURVE[1:]):
        for names, rows in trf.groupby(keys, sort=False, observed=True):
            subject, role, feature = curve = (EVERYONE, *names)[-3:]
            waves, own = waveforms(rows), p[subject][ROLES.index(role), features.index(feature)]
            points = zip(waves.index, global_field_power(waves), own, strict=True)
            powers += [(*curve, *point) for point in points]
            peaks += [(*curve, *peak) for peak in _peaks(waves, own)]
    return (
        pd.DataFrame(powers, columns=[*_CURVE, "lag", "gfp", "p"]),
        pd.DataFrame(peaks, columns=[*_CURVE, *_PEAK]).astype(_PEAK),
    )


def _peaks(waves: pd.DataFrame, p: Array) -> Iterator[tuple[object, ...]]:
    curve = global_field_power(waves)
    lags, power = curve.index.to_numpy(), curve.to_numpy()
    found = signal.find_peaks(power, prominence=_PROMINENCE * power.max())[0]
    found = found[p[found] < clusters.ALPHA]
    for n in np.sort(found[np.argsort(-power[found])[:_MAX_PEAKS]]):
        lag = lags[n] + (lags[1] - lags[0]) * parabolic_peak(power, n)  # finer than the rate
        channel = waves.iloc[n].abs().idxmax()
        yield lag, power[n], curve[lags < 0].mean(), channel, waves.iloc[n][channel], p[n]


def difference_tables(
    weights: Mapping[str, Weights],
    noise: ShiftNull,
    features: Sequence[str],
    lags: Array,
    places: Mapping[str, Position],
    seed: int,
    said: remarks.Remarks,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Tabulate attended minus ignored on the channels that all have, and test its clusters.

    Parameters
    ----------
    weights
        Each listener's TRFs, by channel. Without any, the tables are empty.
    noise
        Their null distribution from shifted speech.
    features, lags
        The names of the speech features, and the lags in seconds.
    places
        The positions of the channels that have one.
    seed
        The seed of the permutation test.
    said
        It is given notes on what limits the test.
    """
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
    if weights:
        said.notes += remarks.on_group(len(weights), len(shared), len(channels), joined)
    return table, clusters.cluster_table(table, p)


def _channels(weights: Mapping[str, Weights]) -> list[str]:
    return list(dict.fromkeys(chain.from_iterable(weights.values())))


def _grid(**levels: Any) -> pd.DataFrame:
    """Make a row for each combination of the levels, with the last column changing fastest."""
    return pd.MultiIndex.from_product(levels.values(), names=list(levels)).to_frame(index=False)
