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
    each = {
        condition: summaries.with_chance(rows, methods, design)
        for condition, rows in windows.groupby("condition")
        if len(rows) < len(windows)
    }
    if not each:
        return dict.fromkeys(
            ("conditions", "condition_listeners", "condition_tests"), pd.DataFrame()
        )
    listeners = pd.concat(own.assign(condition=name) for name, own in each.items())
    first = ["method", "subject", "condition"]
    return {
        "conditions": pd.concat(
            summaries.summarise(own, methods).assign(condition=name) for name, own in each.items()
        ),
        "condition_listeners": listeners[[*first, *listeners.columns.drop(first)]],
        "condition_tests": compare_conditions(listeners),
    }


def compare_conditions(listeners: pd.DataFrame) -> pd.DataFrame:
    """Run a Wilcoxon signed-rank test of accuracy between every two named conditions.

    A pair is tested if two listeners or more have both. The tests of one method are a family for
    Holm's correction.
    """
    rows = []
    for method, own in listeners[listeners["condition"] != ""].groupby("method", sort=False):
        accuracy = own.pivot(index="subject", columns="condition", values="accuracy")
        for baseline, condition in combinations(accuracy, 2):
            differences = (accuracy[condition] - accuracy[baseline]).dropna().to_numpy()
            if len(differences) > 1:
                names = {"method": method, "condition": condition, "baseline": baseline}
                rows.append(names | paired_test(differences))
    tests = pd.DataFrame(rows)
    if rows:
        tests["p_holm"] = tests.groupby("method")["p"].transform(lambda p: holm(p.to_numpy()))
    return tests
