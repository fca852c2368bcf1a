"""What each method's decisions would do to the sound, under each gain rule.

This needs no sound, only the table of windows and each trial's labels and pauses. The gains are
those that the renderer would apply with its default boost and ramp.
"""

from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import pandas as pd

from aadkit.audio.benefit import steering_metrics, tally_gains
from aadkit.audio.gain import GainControl, GainCurve, GainSettings
from aadkit.audio.gain_rules import GAIN_RULES
from aadkit.audio.renderer import available_at
from aadkit.core.attention import Array, written
from aadkit.core.evidence import Decisions
from aadkit.core.pauses import speaking_at
from aadkit.core.turns import has_turn, together
from aadkit.evaluation.measures.summaries import EXTRAS, repeat_numbers
from aadkit.evaluation.measures.tracking import Scored
from aadkit.evaluation.measures.window_table import by_talker, found_groups

DEFAULT = "default"
_STEP = 0.05  # seconds between the times at which the gains are judged


def by_listener(windows: pd.DataFrame, scored: Scored) -> pd.DataFrame:
    """Tabulate the metrics of steering for each method, ``gain_rule`` and listener.

    The rules are the built-in ones at each setting of their sweeps, and the study's own. A
    listener's trials and repeats are pooled. With one talker there is nothing to steer.
    """
    rules = [rule for name in GAIN_RULES.built_in for rule in GAIN_RULES[name]().sweep()]
    settings = {
        GAIN_RULES.label(r): GainSettings(gain_rule=r) for r in [*rules, *scored.gain_rules]
    }
    trials = {(trial.subject, trial.trial): trial for trial in scored.design.trials}
    hops = {row.method: row.hop for row in scored.methods}
    sums: dict[tuple[str, str, str], Counter[str]] = defaultdict(Counter)
    for method, own in windows.groupby("method", sort=False):
        every = _decisions(own)
        runs = own.groupby(["subject", "trial", repeat_numbers(own)], sort=False, observed=True)
        for (subject, name, _), rows in runs.indices.items():
            if (trial := trials[subject, name]).mismatched:
                continue
            decisions, times = (
                _of_trial(every, rows, trial.talkers),
                np.arange(_STEP / 2, trial.duration, _STEP),
            )
            members = trial.attention.members(times, 0, trial.talkers)
            speaking = speaking_at(trial.pauses, times, trial.talkers)
            for label, chosen in settings.items():
                targets = GainControl(chosen, trial.talkers, hops[method]).step(decisions)
                curve = GainCurve.through(targets, available_at(decisions), chosen, hops[method])
                found = tally_gains(curve.at(times), members, speaking, _STEP)
                sums[method, label, subject].update(found)
    table = pd.DataFrame(
        {"method": method, "gain_rule": label, "subject": subject, **steering_metrics(total)}
        for (method, label, subject), total in sums.items()
    )
    if kept := [earlier for earlier in scored.steered if len(earlier)]:
        return pd.concat([table, *kept]).drop_duplicates(["method", "gain_rule", "subject"])
    return table


def _decisions(windows: pd.DataFrame) -> Decisions:
    """Read one method's rows of the table of windows back into decisions."""
    return Decisions(
        time=windows["time"].to_numpy(),
        probabilities=by_talker(windows, "p", 0),
        valid=windows["valid"].to_numpy(bool),
        lookahead=float(windows["lookahead"].iloc[0]),
        extras={name: windows[name].to_numpy() for name in EXTRAS if name in windows},
        groups=found_groups(windows),
    )


def _of_trial(decisions: Decisions, rows: Array, talkers: int) -> Decisions:
    """Take one trial's rows, without the columns of talkers that it lacks."""
    own = decisions[rows]
    groups = None if own.groups is None else own.groups[:, :talkers]
    return replace(own, probabilities=own.probabilities[:, :talkers], groups=groups)


def with_default_rule(listeners: pd.DataFrame, steering: pd.DataFrame) -> pd.DataFrame:
    """Add the metrics of the default gain rule to the table of listeners."""
    if steering.empty:
        return listeners
    own = steering[steering["gain_rule"] == DEFAULT].drop(columns="gain_rule")
    return listeners.merge(own, how="left", on=["method", "subject"])


def means(steering: pd.DataFrame) -> pd.DataFrame:
    """Average the table of ``by_listener`` over the listeners who have any figure."""
    if steering.empty:
        return steering
    groups = steering.drop(columns="subject").groupby(["method", "gain_rule"], sort=False)
    return groups.mean().dropna().reset_index()


def conversations(windows: pd.DataFrame, methods: pd.DataFrame) -> pd.DataFrame:
    """Tabulate the conversations that each fit found, with the ``grouped`` share of its windows."""
    rows = []
    for method, fit in methods.drop_duplicates("fit")[["method", "fit"]].itertuples(index=False):
        if (groups := found_groups(windows[windows["method"] == method])) is not None:
            sets = together(groups)[has_turn(groups)]
            found, counts = np.unique(sets[sets.sum(axis=1) > 1], axis=0, return_counts=True)
            rows += [
                {"fit": fit, "conversation": written(np.flatnonzero(talkers)), "grouped": share}
                for talkers, share in zip(found, counts / len(groups), strict=True)
            ]
    return pd.DataFrame(rows)
