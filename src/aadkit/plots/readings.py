"""What figures and the page both read from the tables, so that they cannot disagree. A folder from
an earlier release lacks some columns, which are then empty."""

import numpy as np
import pandas as pd

from aadkit.evaluation.results import Results

LEVEL = 0.05
_ADDED = ("window_accuracy", "accuracy_at_decision", "delay_from_switch")
FEWEST_FOR_INTERVAL = 3  # listeners; with two, a t interval is 25 standard errors wide


def _with(table: pd.DataFrame, *columns: str) -> pd.DataFrame:
    return table.assign(**{column: np.nan for column in columns if column not in table})


def method_rows(results: Results) -> pd.DataFrame:
    """The summary of the methods that have an accuracy."""
    table = _with(results.summary, "chance_high", "significant_listeners", *_ADDED)
    return table.dropna(subset="accuracy")


def listener_rows(results: Results) -> pd.DataFrame:
    """Each method and listener that has an accuracy."""
    table = _with(results.table("listeners"), "subject", "accuracy", "chance", "chance_high", "p")
    return table.dropna(subset="accuracy").fillna({"chance": results.design.chance})


def in_true_time(table: pd.DataFrame) -> pd.DataFrame:
    """Metrics for comparing window lengths: ``accuracy`` and ``switch_delay`` count from the true
    time of each switch, where the table has that."""
    true = {"accuracy": "accuracy_at_decision", "switch_delay": "delay_from_switch"}
    known = {name: table[column] for name, column in true.items() if column in table}
    return table.assign(**{name: values.fillna(table[name]) for name, values in known.items()})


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


def judged(controls: pd.DataFrame) -> pd.DataFrame:
    """The controls, each with its ``verdict``: passed, failed or inconclusive."""
    if controls.empty or "verdict" in controls:
        return controls
    above = controls["accuracy"] > controls["high"]
    return controls.assign(verdict=np.where(above, "failed", "passed"))


def has_switches(results: Results) -> bool:
    """Whether attention changes within any test trial."""
    return bool(results.summary["switch_delay"].notna().any())


def lookahead_mark(seconds: float) -> str:
    """What follows the name of a method that is not causal."""
    if np.isinf(seconds):
        return " (looks ahead)"
    return f" (looks {seconds:g} s ahead)" if seconds else ""
