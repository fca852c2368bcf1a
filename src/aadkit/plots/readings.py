"""What figures and the page both read from the tables, so that they cannot disagree."""

import numpy as np
import pandas as pd

from aadkit.evaluation.results import Results

LEVEL = 0.05
FEWEST_FOR_INTERVAL = 3  # listeners; with two, a t interval is 25 standard errors wide


def method_rows(results: Results) -> pd.DataFrame:
    """The summary of the methods that have an accuracy."""
    return results.summary.dropna(subset="accuracy")


def listener_rows(results: Results) -> pd.DataFrame:
    """Each method and listener that has an accuracy."""
    return results.table("listeners").dropna(subset="accuracy")


def in_true_time(table: pd.DataFrame) -> pd.DataFrame:
    """Metrics for comparing window lengths: ``accuracy`` and ``switch_delay`` count from the true
    time of each switch."""
    return table.assign(
        accuracy=table["accuracy_at_decision"], switch_delay=table["delay_from_switch"]
    )


def has_several_windows(results: Results) -> bool:
    """Whether its methods differ in the length of their windows."""
    return bool(results.summary["window"].nunique() > 1)


def most_accurate(methods: pd.DataFrame, most: int) -> tuple[pd.DataFrame, list[str]]:
    """So many methods in their own order, and the names of the rest."""
    kept = methods.index.isin(methods["accuracy"].nlargest(most).index)
    return methods[kept], list(methods.loc[~kept, "method"])


def bounded(tests: pd.DataFrame) -> pd.DataFrame:
    """Paired tests, with each interval within what is possible, and none from two listeners."""
    enough = tests["listeners"] >= FEWEST_FOR_INTERVAL
    return tests.assign(**{end: tests[end].clip(-1, 1).where(enough) for end in ("low", "high")})


def has_switches(results: Results) -> bool:
    """Whether attention changes within any test trial."""
    return bool(results.summary["switch_delay"].notna().any())


def lookahead_mark(seconds: float) -> str:
    """What follows the name of a method that is not causal."""
    if np.isinf(seconds):
        return " (looks ahead)"
    return f" (looks {seconds:g} s ahead)" if seconds else ""
