"""Scores within each condition, and tests between conditions."""

from itertools import combinations

import pandas as pd

from aadkit.evaluation.design import Design
from aadkit.evaluation.measures import summaries
from aadkit.evaluation.measures.statistics import holm, paired_test


def by_condition(windows: pd.DataFrame, methods: pd.DataFrame, design: Design) -> pd.DataFrame:
    """Tabulate each method and listener in each condition; empty unless there are several."""
    if windows["condition"].nunique() < 2:
        return pd.DataFrame()
    listeners = pd.concat(
        summaries.with_chance(rows, methods, design).assign(condition=name)
        for name, rows in windows.groupby("condition")
    )
    keys = ["method", "subject", "condition"]
    return listeners[[*keys, *listeners.columns.drop(keys)]]


def summarise_conditions(listeners: pd.DataFrame, methods: pd.DataFrame) -> pd.DataFrame:
    """Average the table of ``by_condition`` over listeners."""
    if listeners.empty:
        return listeners
    return pd.concat(
        summaries.summarise(rows.drop(columns="condition"), methods).assign(condition=name)
        for name, rows in listeners.groupby("condition")
    )


def compare_conditions(listeners: pd.DataFrame) -> pd.DataFrame:
    """Run a Wilcoxon signed-rank test of accuracy between every two named conditions.

    A pair is tested if two listeners or more have both. The tests of one method are a family for
    Holm's correction.
    """
    if listeners.empty:
        return listeners
    rows = []
    for method, table in listeners[listeners["condition"] != ""].groupby("method", sort=False):
        accuracy = table.pivot(index="subject", columns="condition", values="accuracy")
        for baseline, condition in combinations(accuracy, 2):
            differences = (accuracy[condition] - accuracy[baseline]).dropna().to_numpy()
            if len(differences) > 1:
                names = {"method": method, "condition": condition, "baseline": baseline}
                rows.append(names | paired_test(differences))
    tests = pd.DataFrame(rows)
    if rows:
        tests["p_holm"] = tests.groupby("method")["p"].transform(lambda p: holm(p.to_numpy()))
    return tests
