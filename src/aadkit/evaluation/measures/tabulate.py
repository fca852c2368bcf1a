"""Builds all the result tables of a run from its windows and records."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from aadkit.evaluation.design import Design, FitEntry, MethodRow
from aadkit.evaluation.measures import summaries
from aadkit.evaluation.measures.baselines import baselines
from aadkit.evaluation.measures.conditions import condition_tables
from aadkit.evaluation.measures.controls import control_table
from aadkit.evaluation.measures.findings import findings
from aadkit.evaluation.measures.statistics import compare, default_pairs
from aadkit.evaluation.record import Record
from aadkit.evaluation.results import Results, record_path
from aadkit.models.diagnosis import kept_epoch, pairwise_accuracy
from aadkit.store.arrays import unnest


def tabulate(
    folder: Path,
    design: Design,
    *,
    methods: Sequence[MethodRow],
    frames: Sequence[pd.DataFrame],
    tradeoff: pd.DataFrame,
) -> Results:
    """Compute every table of a run, without writing any.

    Parameters
    ----------
    folder
        The result folder, which holds the folds' records.
    design
        The trials, fits and folds.
    methods
        The description of each method, in the order of the tables.
    frames
        The pieces of the table of windows.
    tradeoff
        The table of accuracy against delay, which is taken as it is.
    """
    described = pd.DataFrame(methods)
    windows = summaries.join_windows(frames, [row.method for row in methods], design.trials)
    listeners = summaries.with_chance(windows, described, design)
    controls = control_table(folder, design)
    two_talkers = all(trial.talkers == 2 for trial in design.trials)
    recorded = _from_records(folder, design)
    networks = recorded["training"].reindex(columns=["fit", "training", "switch_rate"])
    summary = summaries.summarise(listeners, described)
    summary = summary.join(networks.set_index("fit"), on="fit") if len(networks) else summary
    found = {
        "summary": summary,
        "listeners": listeners,
        "windows": windows,
        "comparisons": compare(listeners, default_pairs(_alike_by_folds(described, design))),
        "mesd": summaries.mesd_by_listener(listeners, described) if two_talkers else pd.DataFrame(),
        **condition_tables(windows, described, design),
        "calibration": summaries.reliability(windows, described),
        "tradeoff": tradeoff,
        "controls": controls,
        "baselines": baselines(design),
        "quality": pd.DataFrame(
            {"subject": subject, "channel": channel, "usable": share}
            for subject, shares in design.usable.items()
            for channel, share in shares.items()
        ),
        "separation": pd.DataFrame(list(design.separation)),
        "findings": findings(design, summary, controls, windows, recorded),
        **recorded,
    }
    return Results(folder, design, found)


def _alike_by_folds(methods: pd.DataFrame, design: Design) -> pd.DataFrame:
    """Give one name to protocols that made the same folds, so that their methods are paired."""
    firsts: dict[object, str] = {}
    names = {
        name: firsts.setdefault(frozenset((fold.train, fold.test) for fold in folds), name)
        for name, folds in design.folds_by_protocol.items()
    }
    return methods.assign(protocol=methods["protocol"].map(names))


def _from_records(folder: Path, design: Design) -> dict[str, pd.DataFrame]:
    """Tabulate the training, the linear patterns, the corrected timing and the electrodes."""
    curves, outcomes, patterns, offsets, chosen, tried = [], [], [], [], [], []
    for fit in design.fits:
        own = []
        for fold in fit.folds:
            if (path := record_path(folder, fold.record)).exists():
                record = Record.load(path)
                curves += [{"fit": fit.name, "fold": fold.name, **row} for row in record.curve]
                outcomes += [{"fit": fit.name, **_training_outcome(record)}] if record.curve else []
                own += _pattern(record)
                offsets += [
                    {"fit": fit.name, "fold": fold.name, **o._asdict()} for o in record.offsets
                ]
                if record.inputs.candidates:
                    chosen += _electrode_rows(fit, fold.name, record)
                    tried.append(_electrode_counts(fit, record))
        if own:
            mean = pd.concat(own).groupby("lag").mean().reset_index()
            patterns.append(mean.melt("lag", var_name="channel").assign(fit=fit.name))
    training = pd.DataFrame(outcomes)
    if outcomes:
        training = training.groupby(["fit", "training"], sort=False).mean().reset_index()
    return {
        "curves": pd.DataFrame(curves),
        "training": training,
        "offsets": pd.DataFrame(offsets),
        "patterns": pd.concat(patterns or [pd.DataFrame()]),
        "electrodes": pd.DataFrame(chosen),
        "electrode_curve": _electrode_curve(tried),
    }


def _electrode_rows(fit: FitEntry, fold: str, record: Record) -> list[dict[str, Any]]:
    subject = record.test[0].subject
    return [
        {"method": method, "fold": fold, "rank": rank, "channel": channel, "subject": subject}
        for method in fit.trackers
        for rank, channel in enumerate(record.inputs.channels, 1)
    ]


def _electrode_counts(fit: FitEntry, record: Record) -> pd.DataFrame:
    """Tabulate a fold's counts, under a name shared by fits that differ only in electrodes."""
    counts = pd.DataFrame(list(record.by_electrodes), columns=["electrodes", "right", "all"])
    name = fit.name.replace(f" {fit.settings.electrodes} electrodes", "")
    return counts.assign(fit=name, subject=record.test[0].subject)


def _electrode_curve(tried: Sequence[pd.DataFrame]) -> pd.DataFrame:
    if not tried:
        return pd.DataFrame()
    totals = pd.concat(tried).groupby(["fit", "subject", "electrodes"], sort=False).sum()
    return (totals["right"] / totals["all"]).rename("accuracy").reset_index()


def _training_outcome(record: Record) -> dict[str, Any]:
    kept = kept_epoch(record.curve)
    return {
        "training": record.settings.training.scheme,
        "kept_epoch": kept.get("epoch", math.nan),
        "updates": kept.get("updates", math.nan),
        "training_accuracy": kept.get("accuracy", math.nan),
        "test_accuracy": pairwise_accuracy(record.test),
        "switch_rate": record.test[0].switch_rate or math.nan,
    }


def _pattern(record: Record) -> list[pd.DataFrame]:
    """Return a list of the model's (lag, channel) pattern, which is empty if it has none."""
    pattern, channels = unnest("model", record.arrays).get("pattern"), list(record.inputs.channels)
    if pattern is None or pattern.shape[1] != len(channels) or not pattern.any():
        return []
    lags = pd.Index(np.arange(len(pattern)) / record.settings.frontend.rate, name="lag")
    return [pd.DataFrame(pattern / pattern.std(), lags, channels)]
