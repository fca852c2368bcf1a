"""The analyses that compare: methods with each other, and conditions with each other."""

import pandas as pd

from aadkit.core.display import counted
from aadkit.evaluation.measures import conditions, statistics, summaries
from aadkit.evaluation.results import Results
from aadkit.plots import accuracy, gains
from aadkit.plots.readings import can_be_significant, clip_intervals, condition_family
from aadkit.report.columns import METRICS
from aadkit.report.sections.base import Chart, Section, Table, Tables, Text, has

_TEST = ["baseline", "difference", "range", "dz", "p", "p_holm"]


def _comparisons(tables: Tables) -> pd.DataFrame:
    tested = {fit.name: fit.tested for fit in tables.design.fits}
    pairs = tables.design.pairs or statistics.default_pairs(tables.methods, tested)
    return statistics.compare(tables["listeners"], pairs)


def _possible(tests: pd.DataFrame, family: int) -> pd.DataFrame:
    """Leave out the p-values if none of them could be significant."""
    tests = clip_intervals(tests)
    return tests if can_be_significant(tests, family) else tests.drop(columns=["dz", "p", "p_holm"])


def _steady_rows(results: Results, table: pd.DataFrame) -> pd.DataFrame:
    steady = table.filter(regex="^steady_").rename(columns=lambda c: c.removeprefix("steady_"))
    # Without switches the two accuracies are one.
    if "difference" not in steady or steady["difference"].equals(table["difference"]):
        return table[:0]
    return _possible(table[["method", "baseline"]].join(steady), len(table))


def _on_tests(tests: pd.DataFrame, family: int) -> list[str]:
    if tests.empty:
        return []
    if can_be_significant(tests, family):
        return [
            "The p-values are from Wilcoxon's signed-rank test, with the listener as the unit. The "
            "intervals are not corrected for the number of tests."
        ]
    return [
        f"No test is shown: with {counted(tests['listeners'].max(), 'listener')} and "
        f"{counted(family, 'comparison')}, Wilcoxon's signed-rank test cannot reach a corrected "
        "p < 0.05, however large a difference is."
    ]


def _method(what: str, tests: pd.DataFrame, family: int) -> list[str]:
    said = (
        f"{what} were compared by the exact Wilcoxon signed-rank test over listeners "
        "[@wilcoxon1945], two-sided, with Holm's correction [@holm1979]."
    )
    return [said] if can_be_significant(tests, family) else []


DIFFERENCES = Section(
    "differences",
    "Differences between methods",
    computes={
        "comparisons": _comparisons,
        "fold_gains": lambda t: summaries.gains_by_fold(t["trial_scores"], t["comparisons"]),
    },
    content=[
        Chart(
            "differences",
            gains.between_methods,
            has("comparisons"),
            "One method's accuracy minus another's, on the same trials of each listener.",
        ),
        Table(
            "comparisons",
            "Paired differences in accuracy",
            ["method", *_TEST],
            rows=lambda _, table: _possible(table, len(table)),
        ),
        Text(lambda r: _on_tests(r.table("comparisons"), len(r.table("comparisons")))),
        Table(
            "steady_comparisons",
            "The same on steady-state accuracy, without the time until a switch is detected",
            ["method", *_TEST],
            source="comparisons",
            rows=_steady_rows,
            folded=True,
        ),
        Chart(
            "gain_boxes",
            gains.boxes,
            has("comparisons"),
            "The same differences, with every listener. A box spans the middle half of them.",
        ),
        Chart(
            "gain_by_listener",
            gains.by_listener,
            has("comparisons"),
            "Whether a gain holds for each listener, and in each of their folds. A fold is one "
            "set of test trials, with the model that was trained without them.",
        ),
    ],
    method=lambda r: _method("Methods", t := r.table("comparisons"), len(t)),
)
CONDITIONS = Section(
    "conditions",
    "Conditions",
    computes={
        "condition_listeners": lambda t: conditions.by_condition(t["windows"], t.methods, t.design),
        "conditions": lambda t: conditions.summarise_conditions(
            t["condition_listeners"], t.methods
        ),
        "condition_tests": lambda t: conditions.compare_conditions(t["condition_listeners"]),
    },
    content=[
        Chart(
            "conditions",
            accuracy.conditions,
            has("conditions"),
            "Accuracy in each condition. A thin line joins one listener's.",
        ),
        Chart(
            "condition_differences",
            gains.between_conditions,
            has("condition_tests"),
            "Paired over the listeners who have both conditions.",
        ),
        Table(
            "condition_tests",
            "Paired differences between conditions",
            ["method", "condition", *_TEST],
            rows=lambda _, table: _possible(table, condition_family(table)),
        ),
        Text(lambda r: _on_tests(t := r.table("condition_tests"), condition_family(t))),
        Table(
            "conditions",
            "Each condition",
            ["method", "condition", "accuracy", "interval", *METRICS[2:5]],
            folded=True,
        ),
        Table(
            "condition_listeners",
            "Each listener in each condition",
            ["method", "subject", "condition", *METRICS[:5]],
            folded=True,
        ),
    ],
    method=lambda r: _method("Conditions", t := r.table("condition_tests"), condition_family(t)),
)
