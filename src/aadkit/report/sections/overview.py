"""The analyses that every study has: its summary, its controls and its listeners."""

import pandas as pd

from aadkit.evaluation.measures import steering, summaries
from aadkit.evaluation.measures.baselines import baselines
from aadkit.evaluation.measures.controls import control_table
from aadkit.evaluation.measures.findings import findings
from aadkit.evaluation.results import Results
from aadkit.plots import accuracy, controls
from aadkit.plots.readings import has_switches, is_testable, listener_rows, method_rows
from aadkit.report.columns import METRICS, column_of
from aadkit.report.prose import joined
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
_CONTROLS = {
    "unrelated EEG": "with the EEG of another trial",
    "shifted speech": "with the speech shifted in time",
    "permuted labels": "after training on labels that were permuted between recordings",
    "eye channels": "from the eye channels alone",
}


def is_labelled(results: Results) -> bool:
    """Tell whether any method has an accuracy."""
    return len(method_rows(results)) > 0


def _windows(tables: Tables) -> pd.DataFrame:
    names = list(tables.methods["method"])
    return summaries.join_windows(tables.scored.frames, names, tables.design.trials)


def _listeners(tables: Tables) -> pd.DataFrame:
    tested = summaries.with_chance(tables["windows"], tables.methods, tables.design)
    return steering.with_default_rule(tested, tables["steering_listeners"])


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


def _on_accuracy(results: Results) -> list[str]:
    task = "matched speech" if results.design.one_talker else "attended talker"
    said = [
        f"Accuracy is the share of labelled windows in which the {task} was chosen, with a tie "
        "counted as a guess. It was pooled within each listener, and then averaged over listeners."
    ]
    if any(trial.attention.has_conversations for trial in results.design.tested):
        said.append("Where a conversation was attended, choosing any of its talkers was right.")
    if any(trial.pauses for trial in results.design.tested):
        said.append("Chance is the accuracy of guessing among the talkers who spoke.")
    if has_switches(results):
        said.append(
            "A window was labelled by the talker who was attended for most of it. The switch delay "
            "is the time until the first correct decision after a switch, and a missed switch "
            "counted with all the time that was available."
        )
    return said


def _on_control_method(results: Results) -> list[str]:
    run = results.table("controls").dropna(subset="accuracy")["control"]
    ways = joined(map(_CONTROLS.__getitem__, run))
    return [f"As negative controls, accuracy was measured again {ways}."] if ways else []


def _on_chance(results: Results) -> list[str]:
    said = (
        "Each listener's accuracy was tested against a null distribution in which each trial's "
        "decisions were shifted circularly in time and over the talkers who spoke (one-sided, "
        "p ≤ 0.05, not corrected for the number of listeners)."
    )
    return [said] if is_testable(listener_rows(results)).any() else []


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
            lambda results: not (has_switches(results) or results.design.one_talker),
        ),
        text(
            "Each trial has one talker, so the task is to tell the speech that was heard from "
            "other passages of the same trial. A tracker gathers evidence through the whole trial, "
            "so compare with other studies by the accuracy of single windows.",
            lambda results: results.design.one_talker,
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
    method=_on_accuracy,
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
    method=_on_control_method,
)
LISTENERS = Section(
    "listeners",
    "Listeners",
    computes={"listeners": _listeners},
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
    method=_on_chance,
)
