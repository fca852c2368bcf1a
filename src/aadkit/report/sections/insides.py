"""The analyses that look inside: at probabilities, training, weights and the signals themselves."""

import pandas as pd

from aadkit.evaluation.measures import summaries
from aadkit.evaluation.measures.losses import loss_ranges
from aadkit.frontend.data_warnings import SEPARATION_COLUMNS, by_talker
from aadkit.plots import quality, timelines, tracking, weights
from aadkit.report.sections.base import Chart, Section, Table, Tables, has, recorded, text
from aadkit.report.sections.overview import is_labelled

_WORST = 40  # electrodes that are listed


def _quality(tables: Tables) -> pd.DataFrame:
    return pd.DataFrame(
        {"subject": subject, "channel": channel, "usable": share}
        for subject, shares in tables.design.usable.items()
        for channel, share in shares.items()
    )


CALIBRATION = Section(
    "calibration",
    "Reliability of the probabilities",
    computes={"calibration": lambda t: summaries.reliability(t["windows"], t.methods)},
    content=[
        Chart(
            "calibration",
            tracking.calibration,
            has("calibration"),
            "On the dotted line, a probability means what it says. Below it a tracker is "
            "overconfident.",
        ),
        Table(
            "probabilities",
            "How far the probabilities can be trusted",
            ["method", "log_loss", "calibration_error"],
            source="summary",
            rows=lambda _, table: table.dropna(subset="log_loss"),
        ),
    ],
)
TIMELINES = Section(
    "timelines",
    "Timelines",
    content=[
        Chart(
            "timelines",
            timelines.examples,
            is_labelled,
            "The worst, median and best trials of the method in the first row, among those with a "
            "switch if there are any.",
        ),
        Chart(
            "overview",
            timelines.overview,
            is_labelled,
            "One method, with one row for each trial. Blue is right, red is wrong and white is "
            "unsure. Grey has no decision or no label, as before the first window ends.",
        ),
    ],
)
TRAINING = Section(
    "training",
    "Training",
    computes={
        "curves": recorded("curves"),
        "training": recorded("training"),
        "losses": lambda t: loss_ranges(t["curves"]),
    },
    content=[
        Chart(
            "training",
            weights.training,
            has("curves"),
            "The loss that training lowers, as a median over folds with their range. Validation "
            "trials are training trials that were set aside.",
        ),
        Table(
            "training",
            "Networks, as a mean over folds",
            [
                *("fit", "training", "kept_epoch", "updates"),
                *("training_accuracy", "test_accuracy", "switch_rate"),
            ],
        ),
    ],
)
PATTERNS = Section(
    "patterns",
    "Patterns of the linear models",
    computes={"patterns": recorded("patterns")},
    content=[
        Chart(
            "patterns",
            weights.patterns,
            has("patterns"),
            "How each channel covaries with the attended envelope in training, as a mean over "
            "folds. Red is positive. A response peaks within about 250 ms.",
        )
    ],
)
SEPARATION = Section(
    "separation",
    "Separation",
    computes={"separation": lambda t: pd.DataFrame(list(t.design.separation))},
    content=[
        Table(
            "separation",
            "Separation, as a mean over trials, with talkers counted from the left",
            SEPARATION_COLUMNS,
            rows=lambda _, table: by_talker(table),
        )
    ],
)
QUALITY = Section(
    "quality",
    "Signal quality",
    computes={"quality": _quality},
    content=[
        text(
            "Every electrode was usable for over 99 % of the time.",
            lambda results: not quality.has_faults(results),
        ),
        Chart(
            "quality",
            quality.usable,
            quality.has_faults,
            "The share of the time in which each electrode was there, and neither flat nor noisy. "
            "A grey one was not recorded.",
        ),
        Table(
            "quality",
            "The least usable electrodes",
            ["subject", "channel", "usable"],
            rows=lambda _, table: table.nsmallest(_WORST, "usable"),
            folded=True,
        ),
    ],
)
