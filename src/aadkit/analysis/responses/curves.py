"""What is read off the table of responses: waveforms, their field power and its peaks."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import signal

PEAK_COLUMNS = ["subject", "role", "feature", "lag", "gfp", "baseline", "channel", "weight"]
EVERYONE = ""  # in place of a subject: the mean over listeners
_MOST_PEAKS = 3
_PROMINENCE = 0.1  # of the largest field power
CLEAR = 2  # times the field power before the sound


def waveforms(rows: pd.DataFrame, column: str = "weight") -> pd.DataFrame:
    """(lag, channel) from one role's and feature's rows: the mean of those who have a channel."""
    means = rows.groupby(["lag", "channel"], observed=True)[column].mean().unstack()
    return means[list(rows["channel"].unique())]


def field_power(waves: pd.DataFrame) -> pd.Series:
    """(lag,) the standard deviation over channels, which no reference changes. One or two
    channels span no field, and give their root mean square."""
    return waves.std(axis=1, ddof=0) if waves.shape[1] > 2 else (waves**2).mean(axis=1) ** 0.5


def peaks(trf: pd.DataFrame) -> pd.DataFrame:
    """The field power's largest peaks from lag 0 on, for each listener and then for their mean."""
    rows = []
    for keys in (["subject", "role", "feature"], ["role", "feature"]):
        for names, own in trf.groupby(keys, sort=False, observed=True):
            rows += [(*(EVERYONE, *names)[-3:], *peak) for peak in _peaks(waveforms(own))]
    return pd.DataFrame(rows, columns=PEAK_COLUMNS)


def clear(peaks: pd.DataFrame) -> pd.DataFrame:
    """Those that stand out of the noise, which has peaks too. Without negative lags, all do."""
    return peaks[~(peaks["gfp"] < CLEAR * peaks["baseline"])]


def _peaks(waves: pd.DataFrame) -> Iterator[tuple[float, float, float, str, float]]:
    curve = field_power(waves)
    lags, power = curve.index.to_numpy(), curve.to_numpy()
    found = signal.find_peaks(power, prominence=_PROMINENCE * power.max())[0]
    found = found[lags[found] >= 0]
    for n in np.sort(found[np.argsort(-power[found])[:_MOST_PEAKS]]):
        # The top of a parabola through three samples gives a latency finer than the rate.
        before, top, after = power[n - 1 : n + 2]
        bend = before - 2 * top + after
        lag = lags[n] + (lags[1] - lags[0]) * (0.5 * (before - after) / bend if bend else 0)
        channel = waves.iloc[n].abs().idxmax()
        yield lag, top, curve[lags < 0].mean(), channel, waves.iloc[n][channel]
