"""What figures and the page both read from the tables, so that they cannot disagree."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from aadkit.evaluation.measures import summaries
from aadkit.evaluation.measures.significance import ALPHA
from aadkit.evaluation.measures.statistics import least_p
from aadkit.evaluation.results import Results
from aadkit.plots.drawing import line_styles

FEWEST_FOR_INTERVAL = 3  # listeners; with two, a t interval is 25 standard errors wide


def method_rows(results: Results) -> pd.DataFrame:
    """Return the summary's rows for the methods that have an accuracy."""
    return results.summary.dropna(subset="accuracy")


def listener_rows(results: Results) -> pd.DataFrame:
    """Return a row for each method and listener that has an accuracy."""
    return results.table("listeners").dropna(subset="accuracy")


def in_true_time(table: pd.DataFrame) -> pd.DataFrame:
    """Replace ``accuracy`` and ``switch_delay`` by those from the true time of each switch.

    A window's own label favours long windows, so these are the fair metrics across lengths.
    """
    return table.assign(
        accuracy=table["accuracy_at_decision"], switch_delay=table["delay_from_switch"]
    )


def has_several_windows(results: Results) -> bool:
    """Return whether the methods differ in the length of their decision windows."""
    return bool(results.summary["window"].nunique() > 1)


def most_accurate(results: Results, most: int) -> tuple[pd.DataFrame, list[str]]:
    """Return the ``most`` most accurate methods in their own order, and the others in words."""
    methods = method_rows(results)
    kept = methods.index.isin(methods["accuracy"].nlargest(most).index)
    return methods[kept], list(methods.loc[~kept, "method"].map(results.names))


def clip_intervals(tests: pd.DataFrame) -> pd.DataFrame:
    """Clip the confidence intervals of paired tests to ±1, and drop those of too few listeners."""
    enough = tests["listeners"] >= FEWEST_FOR_INTERVAL
    return tests.assign(**{end: tests[end].clip(-1, 1).where(enough) for end in ("low", "high")})


def can_be_significant(tests: pd.DataFrame, family: int) -> bool:
    """Tell whether these signed-rank tests have listeners enough, in a family of so many tests."""
    return bool(len(tests)) and least_p(tests["listeners"].max(), family) < ALPHA


def is_testable(rows: pd.DataFrame) -> pd.Series:
    """Tell for each listener or method whether any accuracy could be significantly above chance."""
    return rows["chance_high"] < 1


def condition_family(tests: pd.DataFrame) -> int:
    """Return the number of tests between conditions that are corrected together."""
    return int(tests["method"].value_counts().min()) if len(tests) else 0


def along(results: Results, factor: str) -> pd.DataFrame:
    """Return the summary of the methods that were run at several values of a factor.

    Fits that differ only in that factor share a name here, so that their rows can be joined.
    """
    table = summaries.along(factor, method_rows(results), results.design)
    return table[table.groupby(["fit", "label"])[factor].transform("nunique") > 1]


def fit_styles(results: Results, fits: Iterable[str]) -> dict[str, dict[str, Any]]:
    """Return a colour, a marker and a label in words for each distinct fit."""
    # The space is there because Matplotlib hides a label that starts with _.
    return {f: s | {"label": f" {results.names(f)}"} for f, s in line_styles(fits).items()}


def has_switches(results: Results) -> bool:
    """Return whether attention changes within any test trial."""
    return bool(results.summary["switch_delay"].notna().any())


def lookahead_mark(seconds: float) -> str:
    """Return the remark that follows the name of a method that is not causal."""
    if np.isinf(seconds):
        return " (looks ahead)"
    return f" (looks {seconds:g} s ahead)" if seconds else ""
