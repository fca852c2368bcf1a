"""The analyses that every study has: its summary, its controls and its listeners."""

import pandas as pd

from aadkit.evaluation.measures import summaries
from aadkit.evaluation.measures.baselines import baselines
from aadkit.evaluation.measures.controls import control_table
from aadkit.evaluation.measures.findings import findings
from aadkit.evaluation.results import Results
from aadkit.plots import accuracy, controls
from aadkit.plots.readings import has_switches, is_testable, listener_rows, method_rows
from aadkit.report.columns import METRICS, column_of
from aadkit.report.sections.base import Chart, Section, Table, Tables, Text, has, recorded, text
from aadkit.report.verdict import notes_on

LUCK = (
    "The grey band ends at the listeners' chance line, which luck alone passes one time in twenty."
)
_FAILURES = {  # what it means if a control fails
    "unrelated EEG": "a model reads the audio",
    "shifted speech": "a model reads something other than speech tracking",
    "permuted labels": "a model knows each recording by its fingerprint",
    "eye channels": "the eyes give the label away",
}


def is_labelled(results: Results) -> bool:
    """Tell whether any method has an accuracy."""
    return len(method_rows(results)) > 0


def _windows(tables: Tables) -> pd.DataFrame:
    names = list(tables.methods["method"])
    return summaries.join_windows(tables.scored.frames, names, tables.design.trials)


def _summary(tables: Tables) -> pd.DataFrame:
    summary = summaries.summarise(tables["listeners"], tables.methods)
    networks = tables["training"].reindex(columns=["fit", "training", "switch_rate"])
    return summary.join(networks.set_index("fit"), on="fit") if len(networks) else summary


def _baseline_rows(results: Results, table: pd.DataFrame) -> pd.DataFrame:
    if not has_switches(results):  # the first label, which they are given, is then the answer
        return table[:0]
    return table.drop(columns="protocol") if table["protocol"].nunique() == 1 else table


def _published_rows(results: Results, table: pd.DataFrame) -> pd.DataFrame:
    columns = [column_of(metric) for metric in table["metric"]]
    figures = table[["published", "ours", "ours_steady"]].astype(float)
    figures = figures.mul([column.factor or 1 for column in columns], axis=0)
    return table.assign(
        metric=[c.heading for c in columns], **{str(c): figures[c] for c in figures}
    )


def _on_controls(results: Results) -> list[str]:
    run = set(results.table("controls")["control"])
    said = [
        f"A failure with {name} means that {so}." for name, so in _FAILURES.items() if name in run
    ]
    return [" ".join(said)]


def _worst_first(results: Results, table: pd.DataFrame) -> pd.DataFrame:
    tested = table.assign(**{c: table[c].where(is_testable(table)) for c in ("p", "chance_high")})
    return pd.concat(own.sort_values("accuracy") for _, own in tested.groupby("method", sort=False))


SUMMARY_TABLE = Table(
    "summary",
    "Each method, as a mean over listeners",
    ["method", "accuracy", "interval", "significant", "window_accuracy", *METRICS[1:]],
)
SUMMARY = Section(
    "summary",
    "Summary",
    computes={
        "summary": _summary,
        "windows": _windows,
        "trial_scores": lambda t: summaries.by_trial(t["windows"]),
        "baselines": lambda t: baselines(t.design),
        "offsets": recorded("offsets"),
        "findings": lambda t: findings(t.design, t["summary"], t["controls"], t["windows"], t),
        "averages": lambda t: pd.DataFrame(),  # a recipe fills in these two
        "published": lambda t: pd.DataFrame(),
    },
    content=[
        Chart(
            "accuracy",
            accuracy.methods,
            is_labelled,
            "Accuracy over all labelled windows. A method is a model, which scores each window "
            f"of EEG, and a tracker, which smooths those scores over time. {LUCK}",
        ),
        SUMMARY_TABLE,
        text(
            "Attention never switches within a test trial, so there is no delay to measure, and "
            "every change of decision is false. The baselines without EEG are left out: they are "
            "given each trial's first label, which here is the whole answer.",
            lambda results: not has_switches(results),
        ),
        Text(notes_on),
        Table(
            "averages",
            "Means over the recipe's models, windows and protocols",
            ["method", *METRICS],
        ),
        Table(
            "baselines",
            "Baselines without EEG",
            ["baseline", "protocol", *METRICS],
            rows=_baseline_rows,
        ),
        text(
            "Both baselines are given each trial's first label, so need not be at chance. They "
            "show that each metric alone can be gamed: to never switch is always right in the "
            "steady state. A tracker that does not beat them shows little.",
            has_switches,
        ),
        Table(
            "published",
            "The paper's figures beside ours",
            ["method", "metric", "published", "ours", "ours_steady", "note"],
            rows=_published_rows,
        ),
    ],
)
CONTROLS = Section(
    "controls",
    "Controls",
    computes={"controls": lambda t: control_table(t.scored.folder, t.design)},
    content=[
        Chart(
            "controls",
            controls.against_bands,
            has("controls"),
            "The same models, with what they are meant to read taken away. A control fails above "
            "its band, and is inconclusive if the band is so wide that it could hide a leak.",
        ),
        Text(_on_controls),
        Table(
            "controls",
            "Controls, on single windows",
            ["fit", "control", "accuracy", "band", "verdict"],
        ),
    ],
)
LISTENERS = Section(
    "listeners",
    "Listeners",
    computes={"listeners": lambda t: summaries.with_chance(t["windows"], t.methods, t.design)},
    content=[
        Chart(
            "listeners",
            accuracy.listeners,
            lambda results: listener_rows(results)["subject"].nunique() > 1,
            "Each listener's accuracy, from the weakest listener to the strongest. A grey bar "
            "reaches that listener's own chance line, the 95th percentile of what luck gives them.",
        ),
        Table(
            "listeners",
            "Listeners, worst first",
            ["method", "subject", "accuracy", "chance_high", "p", *METRICS[1:]],
            rows=_worst_first,
            folded=True,
        ),
    ],
)
