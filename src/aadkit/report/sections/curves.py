"""The analyses of accuracy against something that can be chosen: delay, window and electrodes."""

from functools import partial

from aadkit.evaluation.measures import electrodes, summaries
from aadkit.evaluation.results import Results
from aadkit.plots import accuracy, tracking
from aadkit.plots import electrodes as electrode_plots
from aadkit.plots.readings import along, has_switches
from aadkit.report.prose import joined
from aadkit.report.sections.base import Chart, Section, Table, has, recorded, text
from aadkit.report.sections.overview import LUCK

_MEANS = "Each model's mean and its 95 % interval, over a thin line for each listener."


def _on_electrodes(results: Results) -> list[str]:
    settings = [
        fit.settings for fit in results.design.fits if fit.settings.electrodes and not fit.saved
    ]
    whose = (
        "and those of the other listeners" if any(s.same_electrodes for s in settings) else "alone"
    )
    said = (
        f"In each fold, {joined(str(s.electrodes) for s in settings)} electrodes were chosen by "
        f"greedy forward selection, from the training trials {whose}."
    )
    return [said] if settings else []


DELAY = Section(
    "delay",
    "Accuracy against switch delay",
    computes={"tradeoff": lambda t: t.scored.tradeoff},
    content=[
        Chart(
            "delay",
            tracking.delay,
            has_switches,
            "The delay is the time to the first right decision after a switch of attention, and a "
            "missed switch counts with all the time available. Up and left is better. A dot is a "
            "method as it was run. Its line shows the same tracker from quick to steady, on the "
            "test trials; do not choose a setting from it.",
        ),
        Chart(
            "delay_by_window",
            tracking.delay_by_window,
            tracking.has_delay_by_window,
            "Each model with its window lengths joined. A larger dot is a longer window.",
        ),
    ],
)
WINDOW_LENGTH = Section(
    "window_length",
    "Accuracy against window length",
    computes={"mesd": lambda t: summaries.mesd_by_listener(t["listeners"], t.methods, t.design)},
    content=[
        Chart(
            "window_length",
            partial(accuracy.curve, factor="window", label="Window (s)"),
            lambda results: len(along(results, "window")) > 0,
            f"{_MEANS} Longer windows give stronger evidence, and blur switches. {LUCK}",
        ),
        Table(
            "mesd",
            "Minimal expected switch duration, as a median over listeners",
            ["fit", "mesd"],
            rows=lambda _, table: table.groupby("fit", sort=False)["mesd"].median().reset_index(),
        ),
    ],
    method=lambda results: [
        "The minimal expected switch duration [@geirnaert2020] was computed from the accuracy of "
        "single windows at each length."
    ],
)
ELECTRODES = Section(
    "electrodes",
    "Chosen electrodes",
    computes={
        "electrodes": recorded("electrodes"),
        "electrode_curve": recorded("electrode_curve"),
        "electrode_shares": lambda t: electrodes.shares(t["electrodes"], t.methods),
        "electrode_stability": lambda t: electrodes.stability(t["electrodes"], t.methods),
        "electrode_means": lambda t: electrodes.means(t["electrode_curve"]),
    },
    content=[
        Chart(
            "electrodes",
            electrode_plots.chosen,
            has("electrodes"),
            "Each fold chose from its own training trials. On the head, which faces up, a larger "
            "dot was chosen more often.",
        ),
        Table(
            "electrodes",
            "Chosen electrodes, and how many of them two folds share",
            ["fit", "electrodes", "within", "between", "frequent"],
            source="electrode_stability",
        ),
        text(
            "A choice is stable if two folds share most of their electrodes. Neighbours carry much "
            "the same signal, so they can take each other's place at little cost."
        ),
        Chart(
            "electrode_curve",
            electrode_plots.curve,
            has("electrode_curve"),
            f"{_MEANS} These are test trials: a number of electrodes that is picked from this "
            "curve needs new data to confirm it.",
        ),
        Table(
            "electrode_curve",
            "Accuracy of single windows by the number of electrodes",
            ["fit", "electrodes", "accuracy", "interval"],
            source="electrode_means",
        ),
    ],
    method=_on_electrodes,
)
