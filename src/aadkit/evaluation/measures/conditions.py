"""Scores within each condition, and tests between conditions."""

from itertools import combinations

import pandas as pd

from aadkit.evaluation.design import Design
from aadkit.evaluation.measures import summaries
from aadkit.evaluation.measures.statistics import holm, paired_test


def condition_tables(
    windows: pd.DataFrame, methods: pd.DataFrame, design: Design
) -> dict[str, pd.DataFrame]:
    """Tabulate the methods and the listeners for each condition, and test between conditions.

    The three tables are returned by name. All are empty unless there are several conditions.
    """
    by_condition = {
        condition: summaries.with_chance(rows, methods, design)
        for condition, rows in windows.groupby("condition")
        if len(rows) < len(windows)  # a condition that has all windows is the only one
    }
    if not by_condition:
        return dict.fromkeys(
            ("conditions", "condition_listeners", "condition_tests"), pd.DataFrame()
        )
    listeners = pd.concat(table.assign(condition=name) for name, table in by_condition.items())
    keys = ["method", "subject", "condition"]
    return {
        "conditions": pd.concat(
            summaries.summarise(table, methods).assign(condition=name)
            for name, table in by_condition.items()
        ),
        "condition_listeners": listeners[[*keys, *listeners.columns.drop(keys)]],
        "condition_tests": compare_conditions(listeners),
    }


def compare_conditions(listeners: pd.DataFrame) -> pd.DataFrame:
    """Run a Wilcoxon signed-rank test of accuracy between every two named conditions.

    A pair is tested if two listeners or more have both. The tests of one method are a family for
    Holm's correction.
    """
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
