"""Summarises the table of windows as metrics for each listener and each method.

Throughout, ``windows`` has a row for each method and window, ``listeners`` for each method and
listener, and ``methods`` a ``MethodRow`` for each method.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields
from functools import partial

import numpy as np
import pandas as pd

from aadkit.core.attention import UNKNOWN, Array, Attention
from aadkit.core.errors import InputError
from aadkit.core.evidence import Evidence
from aadkit.core.pauses import speaking_at
from aadkit.core.study import table_of
from aadkit.core.ties import hits
from aadkit.core.turns import as_one
from aadkit.evaluation.design import Design, MethodRow, TrialEntry
from aadkit.evaluation.measures import metrics
from aadkit.evaluation.measures.significance import ALPHA, circular_shift_test
from aadkit.evaluation.measures.statistics import confidence_interval
from aadkit.evaluation.measures.window_table import (
    by_talker,
    contending,
    labels,
    members,
    probabilities,
    with_labels,
)
from aadkit.io.manifest import is_read
from aadkit.io.tables import read_numbers
from aadkit.trackers.base import Tracker, decide

IDENTITY = ["method", "model", "objective", "window", "tracker"]
METHOD_COLUMNS = [column.name for column in fields(MethodRow)]
EXTRAS = ("nobody", "delay", "delay_error", "gate", "switch_probability")  # of built-in trackers
_RESERVED = re.compile(
    r"time|decoded|(p|score|group)_\d+|method|model|objective|window|tracker|fold|repeat|minutes|"
    f"valid|lookahead|{'|'.join(EXTRAS)}"
)
Truth = Mapping[tuple[str, str], Attention]  # by listener and trial


def decision_table(tracker: Tracker, evidence: Evidence) -> pd.DataFrame:
    """Run a tracker on one trial, and return its decisions with the column ``attended``."""
    return decide(tracker, evidence).to_frame().assign(attended=evidence.labels())


def correctness(windows: pd.DataFrame) -> pd.Series:
    """Return 1 for each correct window, 0 for a wrong one, a share in a tie and NaN unlabelled."""
    right = pd.Series(hits(probabilities(windows), labels(windows)), windows.index)
    return right.where(windows["attended"].notna())


def score(
    windows: pd.DataFrame, hop: float, probabilistic: bool, truth: Truth | None = None
) -> dict[str, float]:
    """Compute every metric of one method, pooled over these windows of one listener.

    Parameters
    ----------
    windows
        Their rows. ``window_accuracy`` needs the columns of scores.
    hop
        The seconds from one window to the next.
    probabilistic
        Whether the tracker gives real probabilities. If not, the metrics of calibration are NaN.
    truth
        Each trial's labels, for the metrics that count from the true times of switches.
    """
    time, values, attended = windows["time"].to_numpy(), probabilities(windows), labels(windows)
    tallies = []
    for name, rows in windows.groupby(["subject", "trial"], observed=True).indices.items():
        tallies.append(metrics.tally(time[rows], values[rows], attended[rows], hop))
        if truth:
            tallies.append(metrics.tally_in_time(time[rows], values[rows], truth[name], hop))
    scores = contending(windows)
    scored = (attended != UNKNOWN) & ~np.isnan(scores).all(axis=1)
    single = hits(scores[scored], attended[scored]).mean() if scored.any() else math.nan
    calibration = metrics.calibration(values, attended)
    calibration = {k: v if probabilistic else math.nan for k, v in calibration.items()}
    return metrics.rates(tallies) | {"window_accuracy": single} | calibration


def repeat_numbers(windows: pd.DataFrame) -> pd.Series:
    """Return which repeat each window belongs to, from 1."""
    return windows.reindex(columns=["repeat"])["repeat"].fillna(1).astype(int)


def first_repeat(windows: pd.DataFrame) -> pd.DataFrame:
    """Keep one decision for each method and window."""
    return windows[repeat_numbers(windows) == 1]


def by_listener(
    windows: pd.DataFrame, methods: pd.DataFrame, truth: Truth | None = None
) -> pd.DataFrame:
    """Return a row of metrics for each method and listener, as a mean over any repeats."""
    about = methods.set_index("method")[["hop", "probabilistic"]].to_dict("index")
    groups = windows.groupby(
        ["method", "subject", repeat_numbers(windows)], sort=False, observed=True
    )
    runs = pd.DataFrame(
        {"method": method, "subject": subject, **score(rows, **about[method], truth=truth)}
        for (method, subject, _), rows in groups
    )
    return runs.groupby(["method", "subject"], sort=False).mean().reset_index()


def by_repeat(windows: pd.DataFrame) -> pd.DataFrame:
    """Tabulate each listener's accuracy in each repeat, for the methods that were repeated."""
    if "repeat" not in windows:
        return pd.DataFrame()
    repeated = windows.dropna(subset="repeat").astype({"repeat": int})
    scored = repeated.assign(accuracy=correctness(repeated)).dropna(subset="accuracy")
    groups = scored.groupby(["method", "subject", "repeat"], sort=False)
    return groups["accuracy"].mean().reset_index()


def spread_of_repeats(repeats: pd.DataFrame) -> pd.DataFrame:
    """Tabulate how much each method's accuracy varies from one repeat to the next.

    ``lowest``, ``highest`` and ``repeat_sd`` are of the mean over listeners. ``listener_sd`` is a
    single listener's standard deviation, as a root mean square over them.
    """
    if repeats.empty:
        return repeats
    means = repeats.groupby(["method", "repeat"], sort=False)["accuracy"].mean()
    table = means.groupby("method", sort=False).agg(
        repeats="count", accuracy="mean", lowest="min", highest="max", repeat_sd="std"
    )
    variances = repeats.groupby(["method", "subject"])["accuracy"].var()
    return table.assign(listener_sd=np.sqrt(variances.groupby("method").mean())).reset_index()


def match_scores(windows: pd.DataFrame, methods: pd.DataFrame, design: Design) -> pd.DataFrame:
    """Tabulate each fit's mean ``score`` for the match and for the mismatches, by listener.

    The table is empty unless every trial has one talker.
    """
    if not design.one_talker:
        return pd.DataFrame()
    firsts = methods.drop_duplicates("fit").set_index("method")["fit"]
    rows = windows[windows["valid"] == 1].assign(fit=windows["method"].map(firsts))
    rows = rows.dropna(subset=["attended", "fit"])
    scores = by_talker(rows, "score")
    match = scores[np.arange(len(rows)), labels(rows)]
    others = (scores.sum(axis=1) - match) / (scores.shape[1] - 1)
    both = rows[["fit", "subject"]].assign(mismatch=others, match=match)
    means = both.groupby(["fit", "subject"], sort=False).mean().reset_index()
    return means.melt(["fit", "subject"], var_name="level", value_name="score")


def with_chance(windows: pd.DataFrame, methods: pd.DataFrame, design: Design) -> pd.DataFrame:
    """Return the table of ``by_listener``, with each row's permutation test against chance.

    Where talkers speak for unequal times, a tracker that allows for silence leans to one of them
    even on meaningless EEG. Single windows do not, so ``p`` is then no less than theirs.
    """
    trials = {(trial.subject, trial.trial): trial for trial in design.trials}
    fits, tests = {method: fit for fit in design.fits for method in fit.trackers}, []
    mutual = {fit.name: fit.mutual_listeners for fit in design.fits}
    for (method, subject), rows in windows.groupby(["method", "subject"], sort=False):
        fit = fits[method]
        units = partial(_independent_units, rows, trials, fit.reads_speech)
        test = circular_shift_test(units(probabilities(rows)), subject in mutual[fit.name])
        is_uneven = any(trials[subject, name].uneven for name in set(rows["trial"]))
        if fit.settings.conversations and is_uneven:
            single = circular_shift_test(units(contending(rows)), subject in mutual[fit.name])
            test["p"] = max(test["p"], single["p"])
        tests.append(test)
    truth = {name: trial.attention for name, trial in trials.items()}
    return by_listener(windows, methods, truth).join(pd.DataFrame(tests))


def _independent_units(
    windows: pd.DataFrame,
    trials: Mapping[tuple[str, str], TrialEntry],
    reads_speech: bool,
    values: Array,
) -> Iterator[list[tuple[Array, Array, Array]]]:
    """Yield each repeat's ``values``, labels and who speaks, for each trial of its own EEG.

    A model of the EEG alone leans one way through a whole stretch of a recording, so there the
    stretch is the unit.
    """
    attended = labels(windows)
    heard, middles = np.zeros(values.shape), windows["time"] - windows["window"] / 2
    units: dict[tuple[str, int], dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    groups = windows.groupby(["subject", "trial", repeat_numbers(windows)], observed=True)
    for (subject, name, repeat), rows in groups.indices.items():
        if not (trial := trials[subject, name]).overlaps:
            heard[rows, : trial.talkers] = speaking_at(
                trial.pauses, middles.to_numpy()[rows], trial.talkers
            )
            unit = trial.trial if reads_speech else trial.stretch or trial.trial
            units[unit, trial.talkers][repeat] += rows.tolist()
    speaking = as_one(heard, members(windows)) > 0
    for (_, talkers), repeats in units.items():
        whole = max(map(len, repeats.values()))  # a repeat in which a fold failed has less
        yield [
            (values[own, :talkers], attended[own], speaking[own, :talkers])
            for own in repeats.values()
            if len(own) == whole
        ]


def by_trial(windows: pd.DataFrame) -> pd.DataFrame:
    """Tabulate each method's ``accuracy`` on each trial, and its count of labelled ``windows``."""
    scored = windows.assign(accuracy=correctness(windows)).dropna(subset="accuracy")
    groups = scored.groupby(["method", "subject", "trial", "fold"], sort=False)
    return groups.agg(windows=("time", "nunique"), accuracy=("accuracy", "mean")).reset_index()


def pooled(trials: pd.DataFrame, by: Sequence[str], value: str = "accuracy") -> pd.Series:
    """Pool a value of the table of ``by_trial`` over each group's windows."""
    sums = trials.assign(total=trials[value] * trials["windows"]).groupby(list(by), sort=False)
    return (sums["total"].sum() / sums["windows"].sum()).rename(value)


def by_test_set(trials: pd.DataFrame, design: Design) -> pd.DataFrame:
    """Tabulate each listener's ``score`` on each named test set, from the table of ``by_trial``.

    The ``level`` is the set's value in the column that was split by, or says what else it is.
    """
    parts, known = [], table_of(trial.info for trial in design.tested)
    for fit in (fit for fit in design.fits if fit.held_out is not None):
        cells = known[fit.held_out or "subject"]
        spelt = cells.groupby(cells.str.casefold()).transform("first")
        sets = known[["subject", "trial"]].assign(
            level=spelt if fit.held_out else "the test trials"
        )
        own = trials[trials["method"].isin(fit.trackers)].merge(sets)
        parts.append(pooled(own, ["method", "level", "subject"]).rename("score").reset_index())
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()


def gains_by_fold(trials: pd.DataFrame, comparisons: pd.DataFrame) -> pd.DataFrame:
    """Tabulate each compared method's ``gain`` over its baseline, in each of its folds."""
    if comparisons.empty:
        return pd.DataFrame()
    theirs = trials[["method", "subject", "trial", "accuracy"]]
    theirs = theirs.rename(columns={"method": "baseline", "accuracy": "theirs"})
    both = comparisons[["method", "baseline"]].merge(trials).merge(theirs)
    gains = both.assign(gain=both["accuracy"] - both["theirs"])
    return pooled(gains, ["method", "baseline", "subject", "fold"], "gain").reset_index()


def summarise(listeners: pd.DataFrame, methods: pd.DataFrame) -> pd.DataFrame:
    """Average the table of ``with_chance`` over listeners, into one row for each method.

    Each row also has the 95 % confidence interval of accuracy, and the number of listeners who are
    significantly above chance.
    """
    groups = listeners.drop(columns=["subject", "chance", "p"]).groupby("method", sort=False)
    above = (listeners["p"] <= ALPHA).groupby(listeners["method"]).sum()
    counts = {"listeners": groups["accuracy"].count(), "significant_listeners": above}
    means = groups.mean().assign(**counts).reset_index()
    bounds = [confidence_interval(values.to_numpy()) for _, values in groups["accuracy"]]
    means[["accuracy_low", "accuracy_high"]] = bounds
    rest = methods.drop(columns=IDENTITY[1:])
    return methods[IDENTITY].merge(means, on="method").merge(rest, on="method")


def along(factor: str, methods: pd.DataFrame, design: Design) -> pd.DataFrame:
    """Rename each method's fit, so that fits that differ only in this factor share a name."""
    names = {fit.name: fit.name_without(factor) for fit in design.fits}
    return methods.assign(fit=methods["fit"].map(names))


def mesd_by_listener(
    listeners: pd.DataFrame, methods: pd.DataFrame, design: Design
) -> pd.DataFrame:
    """Return each listener's MESD, for models with the tracker ``window`` at several lengths.

    The metric is defined for two talkers, so the table is empty with more.
    """
    if any(trial.talkers != 2 for trial in design.tested):
        return pd.DataFrame()
    untracked = along("window", methods[methods["tracker"] == "window"], design)
    single = listeners.merge(untracked, on="method")
    return pd.DataFrame(
        {"fit": fit, "subject": subject, "mesd": metrics.mesd(rows["window"], rows["accuracy"])}
        for (fit, subject), rows in single.dropna(subset="accuracy").groupby(
            ["fit", "subject"], sort=False
        )
        if rows["window"].nunique() > 1
    )


def join_windows(
    frames: Sequence[pd.DataFrame], methods: Sequence[str], trials: Sequence[TrialEntry]
) -> pd.DataFrame:
    """Concatenate the pieces of the table of windows, in the order of the named ``methods``.

    The fixed columns come first, and the trials' own come last.
    """
    order = {name: place for place, name in enumerate(methods)}
    filled = sorted((f for f in frames if len(f)), key=lambda f: order[f["method"].iloc[0]])
    table = with_trial_columns(with_labels(pd.concat(filled, ignore_index=True)), trials)
    chances = list(table.filter(regex=r"^p_\d+$"))
    first = ["subject", "trial", "time", "decoded", *chances, *IDENTITY, "fold", "attended"]
    return table[first + [column for column in table if column not in first]]


def trial_columns(trials: Sequence[TrialEntry]) -> pd.DataFrame:
    """Tabulate the columns of the manifest that describe the trials, and that windows get too.

    One whose name the table of windows needs for itself gets ``manifest_`` in front.
    """
    table = table_of(trial.info for trial in trials)
    groups = [name for name in ("stimulus", "speakers") if table[name].any()]
    own = [name for name in table if not is_read(name)]
    taken = {name: f"manifest_{name}" for name in own if _RESERVED.fullmatch(name)}
    for name in own:
        with suppress(InputError):  # numbers get the decimal point of the other columns
            read_numbers(table[name].unique().tolist())
            table[name] = table[name].str.replace(",", ".").str.replace("−", "-")
    return table[["subject", "trial", "condition", *groups, *own]].rename(columns=taken)


def with_trial_columns(windows: pd.DataFrame, trials: Sequence[TrialEntry]) -> pd.DataFrame:
    """Add the ``trial_columns`` to the table of windows, in place of any that it has."""
    columns, keys = trial_columns(trials), ["subject", "trial"]
    bare = windows.drop(columns=columns.columns.drop(keys), errors="ignore")
    return bare.merge(columns, how="left", on=keys)


def reliability(windows: pd.DataFrame, methods: pd.DataFrame) -> pd.DataFrame:
    """Tabulate the reliability diagram of each method that gives real probabilities."""
    meant = windows[windows["method"].isin(methods.loc[methods["probabilistic"], "method"])]
    return pd.DataFrame(
        {"method": method, "windows": count, "confidence": confidence, "accuracy": accuracy}
        for method, rows in meant.groupby("method", sort=False)
        for count, confidence, accuracy in metrics.reliability(probabilities(rows), labels(rows))
    )
