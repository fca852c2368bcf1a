"""How each result column is headed and written, in the terminal and on the page."""

import math
from collections.abc import Sequence
from typing import Any

import pandas as pd

from aadkit.evaluation.results import Results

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
}
_TABLES = {  # name: (title, source table, columns)
    "summary": ("Summary", "summary", [*SUMMARY[:2], "interval", *SUMMARY[2:]]),
    "baselines": ("Baselines without EEG", "baselines", ["baseline", "protocol", *SUMMARY[1:]]),
    "controls": ("Controls, on single windows", "controls", ["fit", "control", "accuracy", "band"]),
    "comparisons": (
        "Paired differences in accuracy, in points",
        "comparisons",
        ["method", "baseline", "difference", "range", "dz", "p", "p_holm"],
    ),
    "steady_comparisons": (
        "The same on steady-state accuracy",
        "comparisons",
        ["method", "baseline", "difference", "range", "dz", "p", "p_holm"],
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
    "quality": ("The least usable electrodes", "quality", ["subject", "channel", "usable"]),
    "listeners": ("Listeners, worst first", "listeners", ["method", "subject", *SUMMARY[1:]]),
}
_WORST = 40  # electrodes that are listed
TABLE_NAMES = tuple(_TABLES)


def _between(table: pd.DataFrame, low: str, high: str) -> list[str | None]:
    pairs = zip(100 * table[low], 100 * table[high], strict=True)
    return [None if math.isnan(a) else f"{a:.1f} to {b:.1f}" for a, b in pairs]


def _readable(name: str, table: pd.DataFrame) -> pd.DataFrame:
    """Choose the rows, and derive the columns, that a reader wants."""
    if name == "steady_comparisons":
        steady = table.filter(regex="^steady_").rename(columns=lambda c: c.removeprefix("steady_"))
        # Without switches the two accuracies are one.
        if "difference" not in steady or steady["difference"].equals(table["difference"]):
            return table[:0]
        table = table[["method", "baseline"]].join(steady)
    if "accuracy_low" in table:
        possible = table[["accuracy_low", "accuracy_high"]].clip(0, 1)
        table = table.assign(interval=_between(possible, "accuracy_low", "accuracy_high"))
    if "low" in table:
        table = table.assign(**dict.fromkeys(["band", "range"], _between(table, "low", "high")))
    if name == "probabilities":
        return table.dropna(subset="log_loss")
    if name == "quality":
        return table.nsmallest(_WORST, "usable")
    if name == "mesd":
        return table.groupby("fit", sort=False)["mesd"].median().reset_index()
    if name == "published":
        headings, factors, _ = zip(
            *(_NUMBERS.get(m, (m, 1, 0)) for m in table["metric"]), strict=True
        )
        figures = (
            table[["published", "ours", "ours_steady"]].astype(float).mul(list(factors), axis=0)
        )
        return table.assign(metric=headings, **{str(c): figures[c] for c in figures})
    if name == "listeners":
        return pd.concat(
            own.sort_values("accuracy") for _, own in table.groupby("method", sort=False)
        )
    if name == "baselines" and table["protocol"].nunique() == 1:
        return table.drop(columns="protocol")
    return table


def shown_tables(results: Results) -> dict[str, tuple[str, pd.DataFrame]]:
    """The title and text of each table that the data support."""
    shown = {}
    for name, (title, source, columns) in _TABLES.items():
        if len(table := results.table(source)) and len(table := _readable(name, table)):
            shown[name] = (title, display(table, columns))
    return shown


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
    """These columns as text under readable headings, without any that are empty."""
    if "lookahead" in table:
        marks = [_lookahead_mark(seconds) for seconds in table["lookahead"]]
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


def _lookahead_mark(seconds: float) -> str:
    if math.isinf(seconds):
        return " (looks ahead)"
    return f" (looks {seconds:g} s ahead)" if seconds else ""


def is_numeric(shown: pd.DataFrame) -> list[bool]:
    """Which columns of a displayed table hold numbers, and so align to the right."""
    headings = {heading for heading, _, _ in _NUMBERS.values()} | {"95 % interval", "Chance band"}
    return [column in headings for column in shown.columns]
