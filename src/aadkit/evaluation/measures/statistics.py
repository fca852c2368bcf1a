"""Paired comparisons of methods, with the listener as the unit."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from aadkit.core.attention import Array
from aadkit.models.settings import CLOSED_FORM

Pair = tuple[str, str]


def confidence_interval(values: Array) -> tuple[float, float]:
    """Return the 95 % t confidence interval of the finite values' mean; NaN for fewer than two."""
    values = values[np.isfinite(values)]
    if len(values) < 2:
        return math.nan, math.nan
    # The interval is scaled here, since SciPy gives NaN for values that are all alike.
    error = values.std(ddof=1) / math.sqrt(len(values))
    low, high = values.mean() + error * np.array(stats.t.interval(0.95, len(values) - 1))
    return float(low), float(high)


def mean_scores(points: pd.DataFrame, by: Sequence[str], score: str = "score") -> pd.DataFrame:
    """Average a score and any ``x`` in each group, with the score's 95 % confidence interval."""
    if points.empty:
        return points
    groups = points.groupby(list(by), sort=False)
    means = groups[list(points.columns.intersection(["x", score]))].mean().reset_index()
    means[["low", "high"]] = [confidence_interval(x.to_numpy()) for _, x in groups[score]]
    return means


def least_p(listeners: int, family: int = 1) -> float:
    """Return the smallest Holm-corrected p-value that the signed-rank test can give."""
    return family * 2.0 ** (1 - listeners)


def paired_test(differences: Array) -> dict[str, float]:
    """Summarise and test the (listener,) paired differences in accuracy.

    Returns
    -------
    dict
        The number of ``listeners``, the mean ``difference``, its 95 % confidence interval from
        ``low`` to ``high`` clipped to ±1, Cohen's ``dz``, and the ``p`` of ``signed_rank_p``.
    """
    # Accuracies are ratios of counts: without rounding, float error would break true ties.
    differences = np.round(differences, 12)
    low, high = np.clip(confidence_interval(differences), -1, 1).tolist()
    spread = differences.std(ddof=1)
    return {
        "listeners": len(differences),
        "difference": float(differences.mean()),
        "low": low,
        "high": high,
        "dz": float(differences.mean() / spread) if spread > 1e-12 else math.nan,
        "p": signed_rank_p(differences),
    }


def signed_rank_p(differences: Array) -> float:
    """Return the exact two-sided p-value of Wilcoxon's signed-rank test.

    Zeros are left out, and ties get mid-ranks. With either, SciPy's test takes a normal
    approximation, however few differences remain.
    """
    differences = differences[differences != 0]
    ranks = np.rint(2 * stats.rankdata(np.abs(differences))).astype(int)  # mid-ranks are halves
    smaller = min(ranks[differences > 0].sum(), ranks[differences < 0].sum())
    null = np.zeros(smaller + 1)  # of each sum of ranks, up to the one that was found
    null[0] = 1
    for rank in ranks:
        null[rank:] += null[: max(0, len(null) - rank)].copy()
        null /= 2
    return min(1.0, 2 * float(null.sum()))


def holm(p_values: Array, family: int = 0) -> Array:
    """Return Holm-corrected p-values. Tests of a larger ``family`` that were not run count as 1."""
    order = np.argsort(p_values)
    factors = max(family, len(order)) - np.arange(len(order))
    found = np.empty(len(order))
    found[order] = np.minimum(1, np.maximum.accumulate(p_values[order] * factors))
    return found


def default_pairs(methods: pd.DataFrame, tested: Mapping[str, Sequence[int]]) -> list[Pair]:
    """Return the (method, baseline) pairs that are compared by default.

    Each method is paired with the first that differs from it only in tracker, only in fit, only in
    model, only in how the same model was trained, and only in its split. Two networks with
    different objectives are no pair. Both must have the same test trials, which ``tested`` gives by
    the name of each fit.
    """
    pairs, table = [], methods.assign(tested=[hash(tuple(tested[fit])) for fit in methods["fit"]])
    alike = ["tested", "tracker", "window", "minutes"]
    for shared in (
        ["fit"],
        [*alike, "protocol"],
        [*alike, "protocol", "objective"],
        [*alike, "protocol", "model"],
        [*alike, "model", "objective"],
    ):
        for _, group in table.groupby(shared, sort=False, dropna=False):
            first, *rest = group.itertuples()
            pairs += [(row.method, first.method) for row in rest if not _confounded(row, first)]
    return list(dict.fromkeys(pairs))


def _confounded(a: Any, b: Any) -> bool:
    """Tell whether two rows of methods are different networks with different objectives."""
    objectives = {a.objective, b.objective}
    return bool(a.model != b.model and len(objectives) > 1 and CLOSED_FORM not in objectives)


def differences(listeners: pd.DataFrame, pair: Pair, metric: str = "accuracy") -> pd.Series:
    """Return a method's metric minus its baseline's, for each listener who has both."""
    values = listeners.pivot(index="subject", columns="method", values=metric)
    both = values.reindex(columns=list(pair)).to_numpy(float)
    return pd.Series(both[:, 0] - both[:, 1], values.index).dropna()


def compare(listeners: pd.DataFrame, pairs: Sequence[Pair], family: int = 0) -> pd.DataFrame:
    """Run a Holm-corrected Wilcoxon signed-rank test of accuracy on each pair of methods.

    The table has a row for each pair whose accuracy is known for two listeners or more. The columns
    that start with ``steady_`` hold the same test on steady-state accuracy.

    Parameters
    ----------
    listeners
        The table with a row for each method and listener.
    pairs
        The (method, baseline) names.
    family
        The number of tests that the correction counts, if that is more than were run.
    """
    rows = []
    for pair in pairs:
        full, steady = (differences(listeners, pair, m) for m in ("accuracy", "steady_accuracy"))
        if len(full) > 1:
            tested = paired_test(steady.to_numpy()) if len(steady) > 1 else {"p": math.nan}
            rest = {f"steady_{name}": value for name, value in tested.items()}
            rows.append(
                {"method": pair[0], "baseline": pair[1], **paired_test(full.to_numpy()), **rest}
            )
    return holm_corrected(pd.DataFrame(rows), family)


def holm_corrected(tests: pd.DataFrame, family: int = 0) -> pd.DataFrame:
    """Add Holm-corrected p-values, with accuracy and steady-state accuracy as two families."""
    if tests.empty:
        return tests
    table = tests.assign(
        **{f"{p}_holm": holm(tests[p].to_numpy(), family) for p in ("p", "steady_p")}
    )
    return table[sorted(table, key=lambda column: column.startswith("steady_"))]
