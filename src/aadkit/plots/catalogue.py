"""Every figure of a study, by the name of its file. The report and ``Results.plot`` draw these."""

from collections.abc import Callable
from dataclasses import dataclass

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from aadkit.core.arguments import expect
from aadkit.core.errors import InputError
from aadkit.evaluation.results import Results
from aadkit.plots import (
    accuracy,
    controls,
    electrodes,
    gains,
    quality,
    timelines,
    tracking,
    weights,
)
from aadkit.plots.readings import has_switches, listener_rows, method_rows


@dataclass(frozen=True)
class Chart:
    """A figure's drawing function, and a test of whether some results have the data for it."""

    draw: Callable[[Results, Axes | None], Figure]
    supported: Callable[[Results], bool]


def _has(table: str) -> Callable[[Results], bool]:
    return lambda results: len(results.table(table)) > 0


def _labelled(results: Results) -> bool:
    return len(method_rows(results)) > 0


def _several_listeners(results: Results) -> bool:
    return bool(listener_rows(results)["subject"].nunique() > 1)


def _several_windows(results: Results) -> bool:
    return len(accuracy.at_several_windows(results)) > 0


CHARTS = {
    "accuracy": Chart(accuracy.methods, _labelled),
    "controls": Chart(controls.against_bands, _has("controls")),
    "listeners": Chart(accuracy.listeners, _several_listeners),
    "differences": Chart(gains.between_methods, _has("comparisons")),
    "gain_boxes": Chart(gains.boxes, _has("comparisons")),
    "gain_by_listener": Chart(gains.by_listener, _has("comparisons")),
    "delay": Chart(tracking.delay, has_switches),
    "delay_by_window": Chart(tracking.delay_by_window, tracking.has_delay_by_window),
    "window_length": Chart(accuracy.window_length, _several_windows),
    "conditions": Chart(accuracy.conditions, _has("conditions")),
    "condition_differences": Chart(gains.between_conditions, _has("condition_tests")),
    "electrodes": Chart(electrodes.chosen, _has("electrodes")),
    "electrode_curve": Chart(electrodes.curve, _has("electrode_curve")),
    "calibration": Chart(tracking.calibration, _has("calibration")),
    "timelines": Chart(timelines.examples, _labelled),
    "overview": Chart(timelines.overview, _labelled),
    "training": Chart(weights.training, _has("curves")),
    "patterns": Chart(weights.patterns, _has("patterns")),
    "quality": Chart(quality.usable, quality.has_faults),
}


def supported(results: Results) -> list[str]:
    """Return the names of the figures that these results have the data for."""
    return [name for name, chart in CHARTS.items() if chart.supported(results)]


def by_name(results: Results, name: str, ax: Axes | None = None) -> Figure:
    """Draw one figure, or raise an InputError that lists the available ones."""
    expect("name", name, str, "a figure's name, and any axes as ax=")
    chart = CHARTS.get(name.lower())
    if chart and chart.supported(results):
        return chart.draw(results, ax)
    why = "These results do not support the" if chart else "There is no"
    raise InputError(f"{why} figure {name!r}. Choose one of: {', '.join(supported(results))}.")
