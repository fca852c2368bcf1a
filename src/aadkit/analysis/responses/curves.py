"""Waveforms and global field power, from the table of TRFs."""

import numpy as np
import pandas as pd

from aadkit.core.attention import Array

EVERYONE = ""  # in place of a subject: the mean over listeners


def waveforms(rows: pd.DataFrame, column: str = "weight") -> pd.DataFrame:
    """Pivot one role's and feature's rows to (lag, channel), averaging those who have a channel."""
    means = rows.groupby(["lag", "channel"], observed=True)[column].mean().unstack()
    return means[list(rows["channel"].unique())]


def average_reference(weights: Array) -> Array:
    """Subtract the mean over channels from (..., channel) weights, which undoes any reference.

    One or two channels span no field, and stay as they are.
    """
    return weights - weights.mean(axis=-1, keepdims=True) if weights.shape[-1] > 2 else weights


def global_field_power(waves: pd.DataFrame) -> pd.Series:
    """Return the global field power of (lag, channel) waveforms: their deviation over channels.

    For one or two channels it is their root mean square.
    """
    return pd.Series(
        np.sqrt(np.square(average_reference(waves.to_numpy())).mean(axis=1)), waves.index
    )
