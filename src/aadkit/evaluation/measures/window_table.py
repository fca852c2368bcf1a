"""Reading labels, probabilities, scores and groups from the table of windows, as arrays."""

import math

import numpy as np
import pandas as pd

from aadkit.core import turns
from aadkit.core.attention import UNKNOWN, Array, membership
from aadkit.io.tables import attended_label


def with_labels(windows: pd.DataFrame) -> pd.DataFrame:
    """Give the column ``attended`` one type: numbers, or text if any label is such as ``1+3``."""
    codes, names = pd.factorize(windows["attended"])
    texts = pd.Series([str(name) or None for name in names], dtype=object)
    typed = texts if texts.str.contains("+", regex=False).any() else texts.astype("Int64")
    return windows.assign(attended=typed.reindex(codes).array)


def members(windows: pd.DataFrame) -> Array:
    """Return the column ``attended`` as (window, talker), true for each talker that it names."""
    codes, names = pd.factorize(windows["attended"])
    talkers = windows.filter(regex=r"^p_\d+$").shape[1]
    named = [attended_label(str(name), talkers) for name in names]
    return np.asarray(membership([*named, UNKNOWN], talkers)[codes])


def labels(windows: pd.DataFrame) -> Array:
    """Return the column ``attended`` as (window,) indices from 0, with −1 where it is empty.

    A conversation has the index of its first talker, as in ``probabilities``.
    """
    named = members(windows)
    return np.where(named.any(axis=1), named.argmax(axis=1), UNKNOWN)


def probabilities(windows: pd.DataFrame) -> Array:
    """Return the (window, talker) probabilities, to be compared with the ``labels``.

    They are 0 for talkers that a trial lacks. A labelled conversation counts as its first talker.
    """
    return turns.as_one(by_talker(windows, "p", 0), members(windows))


def by_talker(windows: pd.DataFrame, name: str, lacking: float = math.nan) -> Array:
    """Return the columns ``name_1``, ``name_2`` and so on as (window, talker)."""
    return np.asarray(windows.filter(regex=rf"^{name}_\d+$").fillna(lacking), dtype=float)


def found_groups(windows: pd.DataFrame) -> Array | None:
    """Return the groups as ``Decisions`` holds them, or None if no conversations were sought."""
    if "group_1" not in windows or windows["group_1"].isna().all():
        return None
    return np.asarray(by_talker(windows, "group", 0).astype(int) - 1)


def contending(windows: pd.DataFrame) -> Array:
    """Return the scores as ``Evidence.contending`` does, to be compared with the ``labels``."""
    scores = by_talker(windows, "score")
    if not scores.size:
        return scores
    return turns.as_one(turns.contending(scores, found_groups(windows)), members(windows), np.nan)
