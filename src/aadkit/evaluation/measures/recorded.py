"""Tables of what the runs' records hold: training, patterns, timing and chosen electrodes."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from aadkit.evaluation.design import Design, FitEntry
from aadkit.evaluation.record import Record
from aadkit.evaluation.results import record_path
from aadkit.models.diagnosis import kept_epoch, pairwise_accuracy
from aadkit.store.arrays import unnest


def from_records(folder: Path, design: Design) -> dict[str, pd.DataFrame]:
    """Read each record once, and return the tables by name."""
    curves, outcomes, patterns, offsets, chosen, tried, searched = [], [], [], [], [], [], []
    for fit in design.fits:
        own = []
        for fold in fit.folds:
            if (path := record_path(folder, fold.record)).exists():
                record, run = Record.load(path), fit.columns(fold.name, fold.repeat)
                curves += [{"fit": fit.name, **run, **row} for row in record.curve]
                searched += _search_rows(fit, run, record)
                outcomes += [{"fit": fit.name, **_training_outcome(record)}] if record.curve else []
                own += _pattern(record)
                offsets += [{"fit": fit.name, **run, **o._asdict()} for o in record.offsets]
                if record.inputs.candidates:
                    chosen += _electrode_rows(fit, run, record)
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
        "search": pd.DataFrame(searched),
        "electrode_curve": _electrode_curve(tried),
    }


def _search_rows(fit: FitEntry, run: Mapping[str, object], record: Record) -> list[dict[str, Any]]:
    """List each value of each option, with the best held-out figures of a candidate that had it."""
    rows = []
    for option, values in fit.search.items():
        for value in values:
            own = [row for row in record.searched if row["options"][option] == value]
            best = max(own, key=lambda row: (row["chosen"], row["d_prime"]))
            found = {name: best[name] for name in ("chosen", "d_prime", "accuracy")}
            rows.append({**run, "option": option, "value": value, **found})
    subject = record.test[0].subject
    return [
        {"method": method, **row, "subject": subject} for method in fit.trackers for row in rows
    ]


def search_summary(search: pd.DataFrame, methods: pd.DataFrame) -> pd.DataFrame:
    """Tabulate the ``share`` of runs that chose each value, and its mean held-out accuracy."""
    if search.empty:
        return search
    rows = search.merge(methods.drop_duplicates("fit")[["method", "fit"]])
    groups = rows.groupby(["fit", "option", "value"], sort=False)
    return groups.agg(share=("chosen", "mean"), held_out=("accuracy", "mean")).reset_index()


def _electrode_rows(
    fit: FitEntry, run: Mapping[str, object], record: Record
) -> list[dict[str, Any]]:
    subject = record.test[0].subject
    return [
        {"method": method, **run, "rank": rank, "channel": channel, "subject": subject}
        for method in fit.trackers
        for rank, channel in enumerate(record.inputs.channels, 1)
    ]


def _electrode_counts(fit: FitEntry, record: Record) -> pd.DataFrame:
    """Tabulate a fold's counts, under a name shared by fits that differ only in electrodes."""
    counts = pd.DataFrame(list(record.by_electrodes), columns=["electrodes", "right", "all"])
    return counts.assign(fit=fit.name_without("electrodes"), subject=record.test[0].subject)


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
