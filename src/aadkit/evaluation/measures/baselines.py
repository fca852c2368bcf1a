"""Two decoders that use no EEG. They are given the first label, so need not be at chance."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from aadkit.core.attention import UNKNOWN, Array
from aadkit.core.pauses import speaking_at
from aadkit.core.turns import as_one
from aadkit.evaluation.design import Design, TrialEntry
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
                members = trial.attention.members(time, settings.window, trial.talkers)
                second = _next_talker(trial, members[truth == first][:1].any(axis=0), first, time)
                for name, when in [("never switches", np.inf), ("switches by the clock", clock)]:
                    decoded = np.where(time - settings.window / 2 >= when, second, first)
                    values = as_one(np.eye(trial.talkers)[decoded], members)
                    tallies[name][trial.subject] += [
                        metrics.tally(time, values, truth, settings.hop),
                        metrics.tally_in_time(time, values, trial.attention, settings.hop),
                    ]
        for name, listeners in tallies.items():
            means = pd.DataFrame(map(metrics.rates, listeners.values())).mean()
            rows.append({"baseline": f"first label, {name}", "protocol": protocol, **means})
    return pd.DataFrame(rows)


def _next_talker(trial: TrialEntry, attended: Array, first: int, time: Array) -> int:
    """Return the talker after ``first`` who ever speaks, and is not among the ``attended``."""
    others = speaking_at(trial.pauses, time, trial.talkers).any(axis=0) & ~attended
    return int(first + 1 + np.roll(others, -first - 1).argmax()) % trial.talkers
