"""The field power with its p at each lag, and its peaks that are clear of the noise."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from scipy import signal

from aadkit.analysis.responses.clusters import ALPHA
from aadkit.analysis.responses.curves import EVERYONE, field_power, waveforms
from aadkit.analysis.responses.listeners import ROLES
from aadkit.core.attention import Array

_CURVE = ["subject", "role", "feature"]
_PEAK = {"lag": float, "gfp": float, "baseline": float, "channel": str, "weight": float, "p": float}
_MAX_PEAKS = 3
_PROMINENCE = 0.1  # of the largest field power


def peak_tables(trf: pd.DataFrame, p: Mapping[str, Array]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The field power and its clear peaks, for each listener and then for their mean. ``p`` has
    each one's (role, feature, lag) p-values."""
    features = list(trf["feature"].cat.categories)
    powers, peaks = [], []
    for keys in (_CURVE, _CURVE[1:]):
        for names, rows in trf.groupby(keys, sort=False, observed=True):
            subject, role, feature = curve = (EVERYONE, *names)[-3:]
            waves, own = waveforms(rows), p[subject][ROLES.index(role), features.index(feature)]
            points = zip(waves.index, field_power(waves), own, strict=True)
            powers += [(*curve, *point) for point in points]
            peaks += [(*curve, *peak) for peak in _peaks(waves, own)]
    return (
        pd.DataFrame(powers, columns=[*_CURVE, "lag", "gfp", "p"]),
        pd.DataFrame(peaks, columns=[*_CURVE, *_PEAK]).astype(_PEAK),
    )


def _peaks(waves: pd.DataFrame, p: Array) -> Iterator[tuple[object, ...]]:
    curve = field_power(waves)
    lags, power = curve.index.to_numpy(), curve.to_numpy()
    found = signal.find_peaks(power, prominence=_PROMINENCE * power.max())[0]
    found = found[p[found] < ALPHA]
    for n in np.sort(found[np.argsort(-power[found])[:_MAX_PEAKS]]):
        # The top of a parabola through three samples gives a latency finer than the rate.
        before, top, after = power[n - 1 : n + 2]
        curvature = before - 2 * top + after
        lag = lags[n] + (lags[1] - lags[0]) * (
            0.5 * (before - after) / curvature if curvature else 0
        )
        channel = waves.iloc[n].abs().idxmax()
        yield lag, top, curve[lags < 0].mean(), channel, waves.iloc[n][channel], p[n]
