"""Two decoders that use no EEG. They are given the first label, so need not be at chance."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from aadkit.core.attention import UNKNOWN
from aadkit.evaluation.design import Design
from aadkit.evaluation.measures import metrics


def baselines(design: Design) -> pd.DataFrame:
    """Score both baselines under each protocol, on the windows of the first fit.

    One stays with the talker who is attended first. The other moves to the next talker at the
    median time of the training trials' first switches.
    """
    trials, settings = design.trials, design.fits[0].settings
    switches = [trial.attention.switches(trial.duration) for trial in trials]
    rows = []
    for protocol, folds in design.folds_by_protocol.items():
        tallies: dict[str, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
        for fold in folds:
            firsts = [switches[i][0] for i in fold.train if switches[i]]
            clock = np.median(firsts) if firsts else np.inf
            for trial in (trials[i] for i in fold.test):
                time = settings.times(trial.duration, trial.attention)
                truth = trial.attention.dominant(time, settings.window)
                first = next(iter(truth[truth != UNKNOWN]), 0)
                for name, when in [("never switches", np.inf), ("switches by the clock", clock)]:
                    decoded = (first + (time - settings.window / 2 >= when)) % trial.talkers
                    values = np.eye(trial.talkers)[decoded]
                    tallies[name][trial.subject] += [
                        metrics.tally(time, values, truth, settings.hop),
                        metrics.tally_in_time(time, values, trial.attention, settings.hop),
                    ]
        for name, listeners in tallies.items():
            means = pd.DataFrame(map(metrics.rates, listeners.values())).mean()
            rows.append({"baseline": f"first label, {name}", "protocol": protocol, **means})
    return pd.DataFrame(rows)
