"""Runs trackers on a fold's record, and measures their trade-off of accuracy against delay."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from aadkit.audio.gain_rules import GainRule
from aadkit.core.attention import UNKNOWN, Array, Attention
from aadkit.core.evidence import Evidence
from aadkit.evaluation.design import Design, MethodRow
from aadkit.evaluation.measures import metrics
from aadkit.evaluation.measures.summaries import IDENTITY, decision_table
from aadkit.evaluation.naming import Names
from aadkit.evaluation.record import Record
from aadkit.trackers.base import Tracker, decide
from aadkit.trackers.selection import advice, broken_promises


class Tracked(NamedTuple):
    """The outcome of one method on one fold.

    Attributes
    ----------
    method
        The method's name.
    windows
        Its rows of the table of windows.
    sweep
        Each test trial's counts at each setting of the tracker's sweep.
    remarks, advice
        What is wrong with the tracker on this fold, and what would suit it better.
    """

    method: str
    windows: pd.DataFrame
    sweep: pd.DataFrame
    remarks: list[str]
    advice: list[str]


class Scored(NamedTuple):
    """All that a study's runs gave, from which its tables are computed.

    Attributes
    ----------
    folder
        The result folder, which holds the records.
    design
        The trials, fits and runs.
    methods
        The description of each method, in the order of the tables.
    frames
        The pieces of the table of windows.
    tradeoff
        The table of accuracy against delay.
    gain_rules
        Any gain rules to judge besides the built-in ones.
    steered
        Earlier runs' tables of steering, whose further rules are not at hand to be run again.
    """

    folder: Path
    design: Design
    methods: Sequence[MethodRow]
    frames: Sequence[pd.DataFrame]
    tradeoff: pd.DataFrame
    gain_rules: Sequence[GainRule] = ()
    steered: Sequence[pd.DataFrame] = ()


def track_fold(
    fitted: Tracker,
    method: MethodRow,
    run: Mapping[str, object],
    record: Record,
    truth: Sequence[Attention],
) -> Tracked:
    """Decide a record's test trials.

    Parameters
    ----------
    fitted
        The tracker, as it was fitted on the record's held-out evidence.
    method, run
        The method's description, and the columns that tell this run from its others.
    record
        The fold's record.
    truth
        The labels of each test trial.
    """
    columns = {name: getattr(method, name) for name in (*IDENTITY, "lookahead")}
    windows = pd.concat(decision_table(fitted, e).assign(**_scores(e)) for e in record.test)
    sweep = []
    if any(len(set(e.attended.tolist()) - {UNKNOWN}) > 1 for e in record.test + record.held_out):
        sweep = [
            {"method": method.method, "setting": setting, "subject": e.subject}
            | _counts(decide(variant, e).probabilities, e, attention)
            for setting, variant in fitted.sweep().items()
            for e, attention in zip(record.test, truth, strict=True)
        ]
    return Tracked(
        method=method.method,
        windows=windows.assign(**columns, **run),
        sweep=pd.DataFrame(sweep),
        remarks=broken_promises(fitted, record.test[0]),
        advice=advice(fitted, record.held_out),
    )


def _counts(values: Array, evidence: Evidence, truth: Attention) -> dict[str, float]:
    values = evidence.as_one(values)
    counts = metrics.tally(evidence.time, values, evidence.attended, evidence.hop)
    return counts | metrics.tally_in_time(evidence.time, values, truth, evidence.hop)


def _scores(evidence: Evidence) -> dict[str, Array]:
    return {f"score_{k}": column for k, column in enumerate(evidence.scores.T, 1)}


def with_remarks(
    design: Design, methods: Sequence[MethodRow], tracked: Sequence[Tracked]
) -> Design:
    """Add each distinct remark to the design, and the advice that most of a method's folds gave."""
    remarks = [*design.remarks, *(remark for part in tracked for remark in part.remarks)]
    folds = Counter(part.method for part in tracked)
    given = Counter((part.method, sentence) for part in tracked for sentence in part.advice)
    words = Names(design, pd.DataFrame(methods))
    usual = [
        f'In "{words(name)}", {said}'
        for (name, said), count in given.items()
        if 2 * count > folds[name]
    ]
    found = {"remarks": tuple(dict.fromkeys(remarks)), "advice": (*design.advice, *usual)}
    return design.model_copy(update=found)


def tradeoff(sweeps: list[pd.DataFrame]) -> pd.DataFrame:
    """Tabulate the metrics at each setting of each sweep, as means over listeners."""
    filled = [sweep for sweep in sweeps if len(sweep)]
    if not filled:
        return pd.DataFrame()
    totals = pd.concat(filled).groupby(["method", "setting", "subject"], sort=False).sum()
    rates = pd.DataFrame([metrics.rates([row]) for row in totals.to_dict("records")], totals.index)
    return rates.groupby(["method", "setting"], sort=False).mean().reset_index()
