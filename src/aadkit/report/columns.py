"""How each result column is headed, written and defined, in the terminal and on the page."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import pandas as pd

from aadkit.plots.readings import is_testable, lookahead_mark


class Column(NamedTuple):
    """A column's heading and what it means. Numbers are multiplied by ``factor``; text has none."""

    heading: str
    meaning: str = ""
    factor: float | None = None
    decimals: int = 1


class Shown(NamedTuple):
    """A table as a reader gets it.

    Attributes
    ----------
    title, cells
        Its title, and its text under the headings.
    numeric
        Whether each column holds numbers, and so aligns to the right.
    terms
        The (heading, meaning) of each column that needs explaining.
    """

    title: str
    cells: pd.DataFrame
    numeric: list[bool]
    terms: Sequence[tuple[str, str]] = ()


_INTERVAL = "the range in which the mean over all such listeners plausibly lies"
_COLUMNS = {
    "subject": Column("Listener"),
    "fit": Column("Model"),
    "accuracy": Column("Accuracy %", "the share of labelled windows that are decided rightly", 100),
    "interval": Column("95 % interval", _INTERVAL, 1),
    "range": Column("95 % interval", _INTERVAL, 1),
    "significant": Column("Above chance", "the listeners whose own test gives p ≤ 0.05", 1),
    "window_accuracy": Column("Single windows %", "the accuracy without the tracker", 100),
    "steady_accuracy": Column(
        "Steady %", "the accuracy without the time from each switch until it is detected", 100
    ),
    "accuracy_at_decision": Column(
        "At decision %",
        "the accuracy against who is attended as each window ends, which does not favour long ones",
        100,
    ),
    "switch_delay": Column(
        "Delay s",
        "the time to the first right decision after a switch; a missed one counts with all the "
        "time available",
        1,
    ),
    "delay_from_switch": Column(
        "True delay s",
        "the time from the true moment of a switch to the first right decision; a missed one "
        "counts with all the time available",
        1,
    ),
    "missed_switches": Column("Missed %", "the switches that were never followed", 100, 0),
    "false_switches_per_minute": Column("False /min", "changes of decision without a switch", 1),
    "switch_f1": Column(
        "F1 %", "how well changes of decision match switches within 5 s; 100 is one for one", 100
    ),
    "detection_latency": Column("Latency s", "the delay of those matched switches alone", 1, 2),
    "mean_gain_db": Column("Gain dB", "the attended talker's mean gain over the others", 1),
    "time_at_3_db": Column("≥ 3 dB %", "the time for which they lead all others by that", 100, 0),
    "time_at_6_db": Column("≥ 6 dB %", "the same for 6 dB", 100, 0),
    "time_wrong": Column("Wrong %", "the time for which another leads by over 1 dB", 100, 0),
    "db_moved_per_minute": Column("Moved dB/min", "how far all the gains travel", 1, 0),
    "grouped": Column("Windows %", "of all the test windows", 100, 0),
    "chance_high": Column("Chance line %", "what luck alone passes one time in twenty", 100),
    "band": Column("Chance band", "where the control falls if nothing leaks", 1),
    "electrodes": Column("Electrodes", "", 1, 0),
    "within": Column("Shared within a listener", "electrodes that two of their folds share", 1),
    "between": Column("Shared between listeners", "the same for two listeners' folds", 1),
    "frequent": Column("Most often chosen"),
    "log_loss": Column(
        "Log loss", "the mean of −ln of the probability given to the attended talker", 1, 3
    ),
    "calibration_error": Column(
        "Calibration error", "the mean gap between stated probability and accuracy", 1, 3
    ),
    "mesd": Column(
        "MESD s", "the minimal expected switch duration of a steady gain control; less is better", 1
    ),
    "difference": Column("Difference", "in points of accuracy, as a mean over listeners", 100),
    "dz": Column("dz", "that mean, divided by its standard deviation over listeners", 1, 2),
    "p": Column("p", "how often luck alone would give as much", 1, 4),
    "p_holm": Column("p (Holm)", "the same, corrected for the number of tests", 1, 4),
    "kept_epoch": Column("Kept epoch", "the pass over the data whose weights were used", 1),
    "updates": Column("Updates", "the optimiser's steps until then", 1, 0),
    "training_accuracy": Column("Training %", "single windows against one competitor", 100),
    "test_accuracy": Column("Test %", "the same on the test trials", 100),
    "switch_rate": Column("Switches /1000 s", "the rate that CRF training learned", 1000, 2),
    "usable": Column("Usable %", "the time in which it was neither flat nor noisy", 100),
    "direction": Column("Direction °", "negative to the left", 1, 0),
    "separated": Column("Separated % of the time", "otherwise each is a share of the mix", 100, 0),
    "separation_db": Column("Own estimate dB", "what the separator makes of its own work", 1),
    "sir_gain_db": Column(
        "Gain in SIR dB",
        "how much more a talker stands out from the others than in the microphones; it needs the "
        "clean streams",
        1,
    ),
    "minutes": Column("Minutes", "of labelled trials that each model was trained on", 1),
    "repeats": Column("Repeats", "", 1, 0),
    "lowest": Column("Lowest %", "the mean over listeners in the worst repeat", 100),
    "highest": Column("Highest %", "the same in the best", 100),
    "repeat_sd": Column("SD", "that mean's standard deviation over repeats, in points", 100, 2),
    "listener_sd": Column("SD of a listener", "the same for one listener, typically", 100, 2),
    "share": Column("Chosen in %", "of the folds", 100, 0),
    "held_out": Column(
        "Held-out %", "single windows of the training trials that were set aside to choose by", 100
    ),
    "level": Column("Of"),
    "effect": Column(
        "Effect", "for levels, the difference between them; for a number, the change per unit", 1
    ),
    "effect_range": Column("95 % interval", "the range in which the true effect plausibly lies", 1),
    "listeners": Column("Listeners", "", 1, 0),
    "published": Column("Published", "", 1, 2),
    "ours": Column("Ours", "", 1, 2),
    "ours_steady": Column(
        "Ours, steady state", "without the time until a switch is detected", 1, 2
    ),
}
METRICS = [
    *("accuracy", "steady_accuracy", "switch_delay", "missed_switches"),
    *("false_switches_per_minute", "switch_f1", "detection_latency"),
]
STEERING_METRICS = [
    *("mean_gain_db", "time_at_3_db", "time_at_6_db", "time_wrong", "db_moved_per_minute")
]
EFFECTS = [
    "method",
    "column",
    "level",
    "effect",
    "effect_range",
    "p",
    "p_holm",
    "test",
    "adjusted_for",
    "listeners",
]
_NAMED = ("method", "fit", "baseline")


def column_of(name: str) -> Column:
    """Return how a column is shown. One that is not listed is text under its own name."""
    return _COLUMNS.get(name, Column(name.capitalize().replace("_", " ")))


def show(
    table: pd.DataFrame,
    columns: Sequence[str],
    title: str = "",
    words: Callable[[str], str] = str,
) -> Shown:
    """Format these columns as text, and drop the empty ones. ``words`` names methods and fits."""
    table = _derived(table.assign(**{c: table[c].map(words) for c in _NAMED if c in table}))
    kept = {c: column_of(c) for c in columns if c in table and table[c].notna().any()}
    return Shown(
        title=title,
        cells=pd.DataFrame({c.heading: [_cell(n, x) for x in table[n]] for n, c in kept.items()}),
        numeric=[column.factor is not None for column in kept.values()],
        terms=[(column.heading, column.meaning) for column in kept.values() if column.meaning],
    )


def effect_rows(tests: pd.DataFrame, factor: float) -> pd.DataFrame:
    """Add the text of each effect and of its interval, multiplied by ``factor``, and its name."""
    texts = [_effect(*row) for row in factor * tests[["estimate", "low", "high"]].to_numpy(float)]
    return tests.assign(
        adjusted_for=tests["adjusted_for"].mask(tests["adjusted_for"] == ""),
        level=(tests["level"] + " − " + tests["baseline"]).where(
            tests["level"] != "", "one unit more"
        ),
        effect=[estimate for estimate, _ in texts],
        effect_range=[interval for _, interval in texts],
    )


def _effect(estimate: float, low: float, high: float) -> tuple[str | None, str | None]:
    """Write an estimate and its interval, with as many decimals as the interval's width needs."""
    if math.isnan(low):
        return None if math.isnan(estimate) else f"{estimate:+z.2g}", None
    decimals = max(1, 1 - math.floor(math.log10((high - low) / 2)))
    return f"{estimate:+z.{decimals}f}", f"{low:z.{decimals}f} to {high:z.{decimals}f}"


def _between(ends: pd.DataFrame) -> list[str | None]:
    pairs = 100 * ends.to_numpy(float)
    return [None if math.isnan(a) else f"{a:.1f} to {b:.1f}" for a, b in pairs]


def _derived(table: pd.DataFrame) -> pd.DataFrame:
    """Add the columns that join two values in one text, such as an interval."""
    if "lookahead" in table:
        table = table.assign(method=table["method"] + table["lookahead"].map(lookahead_mark))
    if "accuracy_low" in table:
        table = table.assign(interval=_between(table[["accuracy_low", "accuracy_high"]].clip(0, 1)))
    if "low" in table:
        ends = table[["low", "high"]]
        table = table.assign(band=_between(ends.clip(0, 1)), range=_between(ends))
    if "significant_listeners" in table:
        rows = zip(
            table["significant_listeners"], table["listeners"], is_testable(table), strict=True
        )
        table = table.assign(significant=[f"{k:g} of {n}" if can else None for k, n, can in rows])
    return table


def _cell(name: str, value: Any) -> str:
    column = column_of(name)
    if pd.isna(value):
        return "–"
    if isinstance(value, str) or column.factor is None:
        return f"{value:g}" if isinstance(value, float) else str(value)
    if name in ("p", "p_holm") and value < 1e-4:
        return "<0.0001"
    return "∞" if math.isinf(value) else f"{value * column.factor:.{column.decimals}f}"
