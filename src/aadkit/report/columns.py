"""How each result column is headed and written, in the terminal and on the page."""

import math
from collections.abc import Sequence
from typing import Any

import pandas as pd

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
    "low": ("95 % from", 100, 1),
    "high": ("to", 100, 1),
    "dz": ("dz", 1, 2),
    "p": ("p", 1, 4),
    "p_holm": ("p (Holm)", 1, 4),
    "published": ("Published", 1, 3),
    "ours": ("Ours", 1, 3),
    "ours_steady": ("Ours, steady state", 1, 3),
}
COMPARISONS = ["method", "baseline", "difference", "low", "high", "dz", "p", "p_holm"]
PUBLISHED = ["method", "metric", "published", "ours", "ours_steady", "note"]


def _cell(column: str, value: Any) -> str:
    if pd.isna(value):
        return "–"
    if column not in _NUMBERS:
        return f"{value:g}" if isinstance(value, float) else str(value)
    _, factor, decimals = _NUMBERS[column]
    return "∞" if math.isinf(value) else f"{value * factor:.{decimals}f}"


def display(table: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    """These columns as text under readable headings, without any that are empty."""
    if "lookahead" in table:
        marks = [_lookahead_mark(seconds) for seconds in table["lookahead"]]
        table = table.assign(method=table["method"] + marks)
    shown = {}
    for column in columns:
        if column in table and table[column].notna().any():
            heading = _NUMBERS[column][0] if column in _NUMBERS else column.capitalize()
            shown[heading.replace("_", " ")] = [_cell(column, value) for value in table[column]]
    return pd.DataFrame(shown)


def _lookahead_mark(seconds: float) -> str:
    if math.isinf(seconds):
        return " (looks ahead)"
    return f" (looks {seconds:g} s ahead)" if seconds else ""
