"""What is read off the table of responses: waveforms and their field power."""

import numpy as np
import pandas as pd

from aadkit.core.attention import Array

EVERYONE = ""  # in place of a subject: the mean over listeners


def waveforms(rows: pd.DataFrame, column: str = "weight") -> pd.DataFrame:
    """(lag, channel) from one role's and feature's rows: the mean of those who have a channel."""
    means = rows.groupby(["lag", "channel"], observed=True)[column].mean().unstack()
    return means[list(rows["channel"].unique())]


def average_reference(weights: Array) -> Array:
    """(..., channel) weights less their mean over channels, which no reference changes. One or two
    channels span no field, and stay as they are."""
    return weights - weights.mean(axis=-1, keepdims=True) if weights.shape[-1] > 2 else weights


def field_power(waves: pd.DataFrame) -> pd.Series:
    """(lag,) the root mean square of the field: its standard deviation over channels."""
    return pd.Series(
        np.sqrt(np.square(average_reference(waves.to_numpy())).mean(axis=1)), waves.index
    )
