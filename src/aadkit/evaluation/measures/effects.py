"""The effect of a column of the manifest on a score, with the listener as the unit.

The test follows from the column. One that varies within listeners gives each listener a difference
or a slope, and those are tested against zero. One that varies between them is a regressor for the
listeners' scores.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from aadkit.core.display import first_few
from aadkit.core.errors import InputError, error_context
from aadkit.evaluation.measures.statistics import holm, mean_scores
from aadkit.evaluation.measures.variables import read_column, regressors

COLUMNS = [
    *("method", "column", "estimate", "low", "high", "p", "test"),
    *("level", "baseline", "listeners", "adjusted_for", "p_holm"),
]
UNTESTED = "none: too few listeners"
_NO_TEXT = dict.fromkeys(["level", "baseline", "adjusted_for"], "")
_KEYS = ["subject", "trial"]


class Effects(NamedTuple):
    """The effects of some columns.

    Attributes
    ----------
    tests
        A row of ``COLUMNS`` for each method and each slope or pair of levels.
    points
        Each listener's ``score`` at each ``level``, or at each value ``x`` of a number.
    means
        Their mean at each level with its 95 % interval, or the centre of a number's points.
    """

    tests: pd.DataFrame
    points: pd.DataFrame
    means: pd.DataFrame


def effects(
    scores: pd.DataFrame, trials: pd.DataFrame, compare: Sequence[str], adjust: Sequence[str]
) -> Effects:
    """Test each column alone.

    Parameters
    ----------
    scores
        A row for each ``method``, ``subject`` and ``trial``, with its ``score`` and its ``weight``
        among that listener's trials.
    trials
        The table of trials, as text.
    compare, adjust
        The columns to test, and the covariates. Trials that lack a value are left out.
    """
    tests, points = [], []
    for column in compare if len(scores) else ():
        others = [name for name in adjust if name != column]
        values = read_column(trials, column)
        known = pd.concat([values.rename("x"), *(regressors(trials, n) for n in others)], axis=1)
        known = pd.concat([trials[_KEYS], known], axis=1).dropna()
        for method, own in scores.merge(known, on=_KEYS).groupby("method", sort=False):
            about = {"method": method, "column": column}
            with error_context(f"Column {column}"):
                cells, rows = _test(own.drop(columns=["method", "trial"]))
            tests += [about | _NO_TEXT | row for row in rows]
            place = "level" if isinstance(values.dtype, pd.CategoricalDtype) else "x"
            shown = cells[["subject", "x", "score"]].rename(columns={"x": place})
            points.append(shown.assign(method=method, column=column))
    if not tests:
        return Effects(pd.DataFrame(), pd.DataFrame(), pd.DataFrame())
    table = pd.DataFrame(tests).reindex(columns=COLUMNS)
    tested = table.dropna(subset="p").groupby("method")["p"]
    table["p_holm"] = tested.transform(lambda p: holm(p.to_numpy()))
    each = pd.concat(points).reindex(columns=["method", "column", "subject", "level", "x", "score"])
    each = each.assign(level=each["level"].astype(object).fillna("")).reset_index(drop=True)
    return Effects(table, each, mean_scores(each, ["method", "column", "level"]))


def check_effects(trials: pd.DataFrame, compare: Sequence[str], adjust: Sequence[str]) -> None:
    """Refuse, before any work, columns whose effects these trials cannot give."""
    if adjust and not compare:
        raise InputError(
            "A covariate adjusts a comparison. Name the column to test with --compare."
        )
    if compare:
        noise = np.random.default_rng(0).random(len(trials))
        scores = trials[_KEYS].assign(method="", score=noise, weight=1.0)
        tested = set(effects(scores, trials, compare, adjust).tests.get("column", ()))
        for name in (name for name in compare if name not in tested):
            raise InputError(f"No trial has both its {name} and every covariate. Fill them in.")


def _pooled(trials: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """Take the weighted mean of every other column in each group."""
    values = trials.drop(columns=[*by, "weight"]).mul(trials["weight"], axis=0)
    sums = (
        values.assign(weight=trials["weight"]).groupby([trials[k] for k in by], observed=True).sum()
    )
    return sums.drop(columns="weight").div(sums["weight"], axis=0).reset_index()


def _test(trials: pd.DataFrame) -> tuple[pd.DataFrame, list[dict[str, Any]]]:
    """Return one method's cells by listener, and a row for the slope or each two levels."""
    cells = _pooled(trials, ["subject", "x"]).sort_values("x", kind="stable")
    if isinstance(cells["x"].dtype, pd.CategoricalDtype):
        return cells, list(_between_levels(cells))
    own = cells.groupby("subject")["x"]
    within = (cells["x"] - own.transform("mean")).var()
    # An age that passes a birthday between two visits still describes the listener.
    if within > 0 and not within < own.transform("mean").var():
        return cells, [_within_listeners(cells, "t-test of the listeners' slopes")]
    cells = _pooled(trials, ["subject"])
    return cells, [_regression(cells, "linear regression", "nonrobust")]


def _between_levels(cells: pd.DataFrame) -> Iterator[dict[str, Any]]:
    for baseline, level in combinations(cells["x"].cat.categories, 2):
        both = cells[cells["x"].isin([baseline, level])]
        both = both.assign(x=(both["x"] == level).astype(float))
        sides = both.groupby("subject")["x"].mean()
        paired = sides.index[sides == 0.5]
        if 0 < len(paired) < min((sides == 0).sum(), (sides == 1).sum()):
            raise InputError(
                f"most listeners have only {baseline!r} or only {level!r}, but "
                f"{first_few(paired)} has both, so it is unclear whether to pair them. Correct "
                "those rows, or choose the listeners with --subject."
            )
        if len(paired):
            row = _within_listeners(both, "paired t-test")
        elif _covariates(both):
            row = _regression(_with_other_groups(both, cells), "ANCOVA with HC3 errors", "HC3")
        else:
            row = _welch(both)
        yield row | {"level": level, "baseline": baseline}


def _with_other_groups(both: pd.DataFrame, cells: pd.DataFrame) -> pd.DataFrame:
    """Add the listeners of each other level, with an indicator whose name begins with "=".

    Every pair is then a contrast in one model. A group of one would tell that model nothing.
    """
    others = cells.drop(both.index)[lambda rows: ~rows["subject"].isin(both["subject"])]
    others = others.drop_duplicates("subject", keep=False)
    others = others[others.duplicated("x", keep=False)]
    indicators = pd.get_dummies(others["x"].astype(str), "=", dtype=float)
    return pd.concat([both, others.assign(x=0.0).join(indicators)]).fillna(0.0)


def _covariates(cells: pd.DataFrame) -> list[str]:
    return [name for name in cells if name.startswith("+") and cells[name].nunique() > 1]


def _within_listeners(cells: pd.DataFrame, test: str) -> dict[str, Any]:
    """Test the mean of the listeners' slopes on ``x``, less what the covariates' slopes explain.

    For two levels, a slope is the difference. A covariate that is the same throughout a listener
    has no slope, and drops out.
    """
    values = cells.set_index("subject")[["x", "score", *_covariates(cells)]]
    centred = values - values.groupby("subject").transform("mean")
    sums = centred.mul(centred["x"], axis=0).groupby("subject").sum()
    slopes = sums[sums["x"] > 0].div(sums["x"], axis=0).dropna().round(12)
    moving = [name for name in slopes if name.startswith("+") and slopes[name].any()]
    return _coefficient(slopes["score"], slopes[["x", *moving]], test, "nonrobust")


def _regression(cells: pd.DataFrame, test: str, errors: str) -> dict[str, Any]:
    groups = [name for name in cells if name.startswith("=")]
    terms = cells[["x", *groups, *_covariates(cells)]].assign(constant=1.0)
    pair = cells.loc[~cells[groups].any(axis=1), "x"]
    if errors != "nonrobust" and pair.value_counts().reindex([0, 1], fill_value=0).min() < 2:
        return {"test": UNTESTED, "listeners": len(pair)}
    return _coefficient(cells["score"], terms, test, errors)


def _coefficient(scores: pd.Series, terms: pd.DataFrame, test: str, errors: str) -> dict[str, Any]:
    """Fit ordinary least squares, and return the coefficient of ``x`` with its t test."""
    from statsmodels.regression.linear_model import OLS

    rank, others = (
        np.linalg.matrix_rank(t) if t.size else 0 for t in (terms, terms.drop(columns="x"))
    )
    used = dict.fromkeys(name[1:].partition("\0")[0] for name in terms if name.startswith("+"))
    row = {"test": UNTESTED, "listeners": len(scores), "adjusted_for": ", ".join(used)}
    if len(scores) <= rank:
        return row | ({"estimate": scores.mean()} if terms.shape[1] == 1 else {})
    if rank == others:
        raise InputError(
            f"it cannot be told from the covariates ({row['adjusted_for']}), or does not vary "
            "among the listeners who have them. Leave a covariate out, or give one such as age "
            "the same value on all of a listener's rows."
        )
    with np.errstate(divide="ignore", invalid="ignore"):
        fitted = OLS(scores, terms).fit(cov_type=errors, use_t=True)
        low, high = fitted.conf_int().loc["x"]
        return row | _result(test, fitted.params["x"], low, high, fitted.pvalues["x"])


def _welch(cells: pd.DataFrame) -> dict[str, Any]:
    from statsmodels.stats.weightstats import CompareMeans

    level, baseline = (cells.loc[cells["x"] == side, "score"] for side in (1, 0))
    row = {"test": UNTESTED, "listeners": len(cells), "estimate": level.mean() - baseline.mean()}
    if min(len(level), len(baseline)) < 2:
        return row
    groups = CompareMeans.from_data(level.to_numpy(), baseline.to_numpy())
    with np.errstate(divide="ignore", invalid="ignore"):
        (low, high), p = (
            groups.tconfint_diff(usevar="unequal"),
            groups.ttest_ind(usevar="unequal")[1],
        )
    return row | _result("Welch's t-test", row["estimate"], low, high, p)


def _result(test: str, estimate: Any, low: float, high: float, p: float) -> dict[str, Any]:
    """Give no interval and no p where the scores have no spread, as when all are at 100 %."""
    if not (math.isfinite(high - low) and high - low > 1e-12):
        return {"test": "none: the scores do not vary", "estimate": estimate}
    return {"test": test, "estimate": estimate, "low": low, "high": high, "p": p}
