"""How each result column is headed and written, in the terminal and on the page."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import pandas as pd

from aadkit.evaluation.measures.statistics import confidence_interval
from aadkit.evaluation.results import Results
from aadkit.plots.electrodes import choices, curve_points, overlap
from aadkit.plots.readings import clip_intervals, has_several_windows, has_switches, lookahead_mark

# column: (heading, factor, decimals)
_NUMBERS = {
    "accuracy": ("Accuracy %", 100, 1),
    "steady_accuracy": ("Steady %", 100, 1),
    "switch_delay": ("Delay s", 1, 1),
    "missed_switches": ("Missed %", 100, 0),
    "false_switches_per_minute": ("False /min", 1, 1),
    "switch_f1": ("F1 %", 100, 1),
    "detection_latency": ("Latency s", 1, 2),
}
SUMMARY = ["method", *_NUMBERS]
_NUMBERS |= {
    "window_accuracy": ("Single windows %", 100, 1),
    "accuracy_at_decision": ("At decision %", 100, 1),
    "delay_from_switch": ("True delay s", 1, 1),
    "chance_high": ("Chance line %", 100, 1),
    "electrodes": ("Electrodes", 1, 0),
    "within": ("Shared within a listener", 1, 1),
    "between": ("Shared between listeners", 1, 1),
    "log_loss": ("Log loss", 1, 3),
    "calibration_error": ("Calibration error", 1, 3),
    "mesd": ("MESD s", 1, 1),
    "difference": ("Difference", 100, 1),
    "dz": ("dz", 1, 2),
    "p": ("p", 1, 4),
    "p_holm": ("p (Holm)", 1, 4),
    "kept_epoch": ("Kept epoch", 1, 1),
    "updates": ("Updates", 1, 0),
    "training_accuracy": ("Training %", 100, 1),
    "test_accuracy": ("Test %", 100, 1),
    "switch_rate": ("Switches /1000 s", 1000, 2),
    "usable": ("Usable %", 100, 1),
    "direction": ("Direction °", 1, 0),
    "separated": ("Separated % of the time", 100, 0),
    "separation_db": ("Own estimate dB", 1, 1),
    "sir_gain_db": ("Gain in SIR dB", 1, 1),
    "published": ("Published", 1, 2),
    "ours": ("Ours", 1, 2),
    "ours_steady": ("Ours, steady state", 1, 2),
}
_HEADINGS = {
    "subject": "Listener",
    "fit": "Model",
    "interval": "95 % interval",
    "range": "95 % interval",
    "band": "Chance band",
    "significant": "Above chance",
    "frequent": "Most often chosen",
}
SEPARATION = ["talker", "direction", "separated", "separation_db", "sir_gain_db"]
_TEST = ["baseline", "difference", "range", "dz", "p", "p_holm"]
_TABLES = {  # name: (title, source table, columns)
    "summary": (
        "Summary",
        "summary",
        [*SUMMARY[:2], "interval", "significant", "window_accuracy", *SUMMARY[2:]],
    ),
    "baselines": ("Baselines without EEG", "baselines", ["baseline", "protocol", *SUMMARY[1:]]),
    "controls": (
        "Controls, on single windows",
        "controls",
        ["fit", "control", "accuracy", "band", "verdict"],
    ),
    "comparisons": (
        "Paired differences in accuracy, in points",
        "comparisons",
        ["method", *_TEST],
    ),
    "steady_comparisons": (
        "The same on steady-state accuracy",
        "comparisons",
        ["method", *_TEST],
    ),
    "averages": ("Means over the recipe's models, windows and protocols", "averages", SUMMARY),
    "training": (
        "Networks: single windows against one competitor, as a mean over folds",
        "training",
        [
            "fit",
            "training",
            "kept_epoch",
            "updates",
            "training_accuracy",
            "test_accuracy",
            "switch_rate",
        ],
    ),
    "mesd": ("Minimal expected switch duration (median)", "mesd", ["fit", "mesd"]),
    "published": (
        "The paper's figures beside ours",
        "published",
        ["method", "metric", "published", "ours", "ours_steady", "note"],
    ),
    "probabilities": ("Calibration", "summary", ["method", "log_loss", "calibration_error"]),
    "conditions": (
        "Conditions",
        "conditions",
        ["method", "condition", "accuracy", "interval", *SUMMARY[3:6]],
    ),
    "condition_tests": (
        "Paired differences between conditions, in points",
        "condition_tests",
        ["method", "condition", *_TEST],
    ),
    "condition_listeners": (
        "Each listener in each condition",
        "condition_listeners",
        ["method", "subject", "condition", *SUMMARY[1:6]],
    ),
    "electrodes": (
        "Chosen electrodes, and how many of them two folds share",
        "electrodes",
        ["fit", "electrodes", "within", "between", "frequent"],
    ),
    "electrode_curve": (
        "Accuracy of single windows by the number of electrodes",
        "electrode_curve",
        ["fit", "electrodes", "accuracy", "interval"],
    ),
    "separation": ("Separation, as a mean over trials", "separation", SEPARATION),
    "quality": ("The least usable electrodes", "quality", ["subject", "channel", "usable"]),
    "listeners": (
        "Listeners, worst first",
        "listeners",
        ["method", "subject", "accuracy", "chance_high", "p", *SUMMARY[2:]],
    ),
}
# Too long for a terminal.
_PAGE_ONLY = {"listeners", "conditions", "condition_listeners", "probabilities", "quality"}
_OF_SWITCHES = ["steady_accuracy", "switch_f1"]  # without a switch: accuracy again, and zero
# A window's own label changes half a window after a switch, which favours the longer ones.
_IN_TRUE_TIME = {"steady_accuracy": "accuracy_at_decision", "switch_delay": "delay_from_switch"}
_WORST, _FREQUENT = 40, 8  # electrodes that are listed
TABLE_NAMES = tuple(_TABLES)


def _between(table: pd.DataFrame, low: str, high: str) -> list[str | None]:
    pairs = zip(100 * table[low], 100 * table[high], strict=True)
    return [None if math.isnan(a) else f"{a:.1f} to {b:.1f}" for a, b in pairs]


def by_talker(separation: pd.DataFrame) -> pd.DataFrame:
    """Return the separation metrics, averaged for each talker."""
    return (
        separation.reindex(columns=SEPARATION).astype(float).groupby("talker").mean().reset_index()
    )


def _steady(results: Results, table: pd.DataFrame) -> pd.DataFrame:
    steady = table.filter(regex="^steady_").rename(columns=lambda c: c.removeprefix("steady_"))
    # Without switches the two accuracies are one.
    if "difference" not in steady or steady["difference"].equals(table["difference"]):
        return table[:0]
    return clip_intervals(table[["method", "baseline"]].join(steady))


def _baselines(results: Results, table: pd.DataFrame) -> pd.DataFrame:
    if not has_switches(results):  # the first label, which they are given, is then the answer
        return table[:0]
    return table.drop(columns="protocol") if table["protocol"].nunique() == 1 else table


def _published(results: Results, table: pd.DataFrame) -> pd.DataFrame:
    headings, factors, _ = zip(*(_NUMBERS.get(m, (m, 1, 0)) for m in table["metric"]), strict=True)
    figures = table[["published", "ours", "ours_steady"]].astype(float).mul(list(factors), axis=0)
    return table.assign(metric=headings, **{str(c): figures[c] for c in figures})


def _stability(results: Results, table: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for fit, chosen in choices(results).items():
        shared = overlap(chosen)
        frequent = chosen.mean().nlargest(min(_FREQUENT, round(shared["electrodes"]))).index
        rows.append({"fit": fit, **shared, "frequent": ", ".join(frequent)})
    return pd.DataFrame(rows)


def _curve(results: Results, table: pd.DataFrame) -> pd.DataFrame:
    points = curve_points(results).groupby(["fit", "electrodes"], sort=False)["accuracy"]
    means = points.mean().reset_index()
    means[["accuracy_low", "accuracy_high"]] = [
        confidence_interval(own.to_numpy()) for _, own in points
    ]
    return means


def _worst_first(results: Results, table: pd.DataFrame) -> pd.DataFrame:
    return pd.concat(own.sort_values("accuracy") for _, own in table.groupby("method", sort=False))


# The rows that a reader wants, where they are not simply those of the source table.
_ROWS: dict[str, Callable[[Results, pd.DataFrame], pd.DataFrame]] = {
    "baselines": _baselines,
    "comparisons": lambda _, table: clip_intervals(table),
    "steady_comparisons": _steady,
    "mesd": lambda _, table: table.groupby("fit", sort=False)["mesd"].median().reset_index(),
    "published": _published,
    "probabilities": lambda _, table: table.dropna(subset="log_loss"),
    "condition_tests": lambda _, table: clip_intervals(table),
    "electrodes": _stability,
    "electrode_curve": _curve,
    "separation": lambda _, table: by_talker(table),
    "quality": lambda _, table: table.nsmallest(_WORST, "usable"),
    "listeners": _worst_first,
}


def _derived(table: pd.DataFrame) -> pd.DataFrame:
    """Add the columns that join two numbers in one text, such as an interval."""
    if "accuracy_low" in table:
        possible = table[["accuracy_low", "accuracy_high"]].clip(0, 1)
        table = table.assign(interval=_between(possible, "accuracy_low", "accuracy_high"))
    if "low" in table:
        band = _between(table[["low", "high"]].clip(0, 1), "low", "high")
        table = table.assign(band=band, range=_between(table, "low", "high"))
    if "significant_listeners" in table:
        pairs = zip(table["significant_listeners"], table["listeners"], strict=True)
        table = table.assign(
            significant=[None if pd.isna(k) else f"{k:g} of {n}" for k, n in pairs]
        )
    return table


def shown_tables(
    results: Results, names: Iterable[str] = TABLE_NAMES
) -> dict[str, tuple[str, pd.DataFrame]]:
    """Return the title and formatted cells of each named table that the data support."""
    shown = {}
    for name in names:
        title, source, columns = _TABLES[name]
        if len(table := results.table(source)) and name in _ROWS:
            table = _ROWS[name](results, table)
        if "switch_delay" in table and not has_switches(results):
            columns = [column for column in columns if column not in _OF_SWITCHES]
        elif "delay_from_switch" in table and has_several_windows(results):
            columns = [_IN_TRUE_TIME.get(c, c) for c in columns if c != "detection_latency"]
        if len(table):
            shown[name] = (title, display(_derived(table), columns))
    return shown


def terminal_tables(results: Results) -> dict[str, tuple[str, pd.DataFrame]]:
    """Return the ``shown_tables``, without those that are for the page alone."""
    return shown_tables(results, [name for name in TABLE_NAMES if name not in _PAGE_ONLY])


def _cell(column: str, value: Any) -> str:
    if pd.isna(value):
        return "–"
    if column not in _NUMBERS:
        return f"{value:g}" if isinstance(value, float) else str(value)
    _, factor, decimals = _NUMBERS[column]
    if column in ("p", "p_holm") and value < 1e-4:
        return "<0.0001"
    return "∞" if math.isinf(value) else f"{value * factor:.{decimals}f}"


def display(table: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    """Format these columns as text under readable headings, and drop the empty ones."""
    if "lookahead" in table:
        marks = [lookahead_mark(seconds) for seconds in table["lookahead"]]
        table = table.assign(method=table["method"] + marks)
    shown = {}
    for column in columns:
        if column in table and table[column].notna().any():
            heading = (
                _NUMBERS[column][0]
                if column in _NUMBERS
                else _HEADINGS.get(column, column.capitalize())
            )
            shown[heading.replace("_", " ")] = [_cell(column, value) for value in table[column]]
    return pd.DataFrame(shown)


def is_numeric(shown: pd.DataFrame) -> list[bool]:
    """Return which columns of a displayed table hold numbers, and so align to the right."""
    headings = {heading for heading, _, _ in _NUMBERS.values()}
    headings |= {_HEADINGS[column] for column in ("interval", "band", "significant")}
    return [column in headings for column in shown.columns]
