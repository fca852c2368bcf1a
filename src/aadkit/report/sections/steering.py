"""The analysis of what each method would do to the sound, under each gain rule."""

import pandas as pd

from aadkit.audio.gain import GainSettings
from aadkit.evaluation.measures import steering
from aadkit.evaluation.results import Results
from aadkit.plots import steering as steering_plots
from aadkit.report.columns import STEERING_METRICS
from aadkit.report.sections.base import Chart, Section, Table, has

_USUAL = GainSettings()
_LISTED = 0.01  # of the windows


def _default_rows(results: Results, table: pd.DataFrame) -> pd.DataFrame:
    return table[table["gain_rule"] == steering.DEFAULT]


STEERING = Section(
    "steering",
    "Steering",
    computes={
        "steering_listeners": lambda t: steering.by_listener(t["windows"], t.scored),
        "steering": lambda t: steering.means(t["steering_listeners"]),
        "conversations": lambda t: steering.conversations(t["windows"], t.methods),
    },
    content=[
        Table(
            "steering",
            f"What the default gain rule would do with a boost of {_USUAL.boost:g} dB",
            ["method", *STEERING_METRICS],
            rows=_default_rows,
        ),
        Chart(
            "steering",
            steering_plots.choice,
            has("steering"),
            "Each line is a gain rule, from a cautious setting to an eager one. The larger dot is "
            "its default, and the others have their settings beside them. "
            "Up and left is better. People notice about 3 dB, and prefer a device "
            "from about 6 dB. These are the gains that are asked for, which a separator's leakage "
            "would lessen. A setting that is picked here needs new data to confirm it.",
        ),
        Table(
            "gain_rules",
            "Every gain rule, as it is typed after --gain-rule",
            ["method", "gain_rule", *STEERING_METRICS],
            source="steering",
            folded=True,
        ),
        Table(
            "conversations",
            "Talkers who were found to take turns, and were decoded and raised as one",
            ["fit", "conversation", "grouped"],
            rows=lambda _, table: table[table["grouped"] >= _LISTED],
        ),
    ],
    method=lambda results: [
        *["Talkers who took turns were grouped without labels, and decoded as one conversation."]
        * has("conversations")(results),
        f"Decisions were turned into gains of up to {_USUAL.boost:g} dB, which took "
        f"{_USUAL.ramp:g} s to reach. The attended talker's gain over the other talkers was "
        "measured over the time in which they and a competitor spoke.",
    ],
)
