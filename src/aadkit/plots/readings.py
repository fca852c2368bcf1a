"""What figures and the page both read from the tables, so that they cannot disagree."""

import numpy as np
import pandas as pd

from aadkit.evaluation.results import Results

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


def most_accurate(methods: pd.DataFrame, most: int) -> tuple[pd.DataFrame, list[str]]:
    """Return the ``most`` most accurate methods in their own order, and the others' names."""
    kept = methods.index.isin(methods["accuracy"].nlargest(most).index)
    return methods[kept], list(methods.loc[~kept, "method"])


def clip_intervals(tests: pd.DataFrame) -> pd.DataFrame:
    """Clip the confidence intervals of paired tests to ±1, and drop those of too few listeners."""
    enough = tests["listeners"] >= FEWEST_FOR_INTERVAL
    return tests.assign(**{end: tests[end].clip(-1, 1).where(enough) for end in ("low", "high")})


def has_switches(results: Results) -> bool:
    """Return whether attention changes within any test trial."""
    return bool(results.summary["switch_delay"].notna().any())


def lookahead_mark(seconds: float) -> str:
    """Return the remark that follows the name of a method that is not causal."""
    if np.isinf(seconds):
        return " (looks ahead)"
    return f" (looks {seconds:g} s ahead)" if seconds else ""
