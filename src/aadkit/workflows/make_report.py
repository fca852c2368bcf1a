"""Makes new results from stored ones, by joining runs or by trying other trackers.

No model is trained again.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from aadkit.core.arguments import as_path
from aadkit.core.errors import InputError, error_context
from aadkit.core.progress import with_progress
from aadkit.evaluation.design import Design, FitEntry, MethodRow, TrialEntry
from aadkit.evaluation.measures.summaries import METHOD_COLUMNS
from aadkit.evaluation.measures.tracking import Scored, Tracked, track_fold, tradeoff, with_remarks
from aadkit.evaluation.record import Record
from aadkit.evaluation.results import (
    INDEX,
    Results,
    copy_records,
    folder_of,
    read_run_index,
    record_path,
)
from aadkit.evaluation.runs.plan import make_methods
from aadkit.pipeline.config import Config, ConfigSource, listed
from aadkit.report.folder import claim_results, publish
from aadkit.report.page import REPORT_FILES, write_report
from aadkit.report.sections import analyse
from aadkit.store.output import Output
from aadkit.trackers.selection import fit_tracker

_UNCHECKED = (
    "These runs come from releases that fingerprint EEG in different ways. Their trials were "
    "paired by name, length and labels, and whether their EEG is the same is unchecked."
)


@dataclass
class _TableParts:
    """What the tables are made from, gathered run by run and tracker by tracker."""

    methods: list[MethodRow] = field(default_factory=list)
    frames: list[pd.DataFrame] = field(default_factory=list)
    curves: list[pd.DataFrame] = field(default_factory=list)
    steering: list[pd.DataFrame] = field(default_factory=list)
    tracked: list[Tracked] = field(default_factory=list)


def make_report(
    folders: str | PathLike[str] | Sequence[str | PathLike[str]],
    out: str | PathLike[str] | None = None,
    *,
    tracker: Any = None,
    config: ConfigSource = None,
) -> Results:
    """Write a report again: of one run, of several together, or with further trackers.

    Parameters
    ----------
    folders
        One result folder, or several that have the same test trials.
    out
        The folder to write, which must hold no other run. By default it is the only one of
        ``folders``, or ./comparison for several.
    tracker
        One or more further trackers to run on the stored evidence.
    config
        The settings of those trackers.
    """
    paths = [as_path("folders", folder) for folder in listed(folders)]
    usual = paths[0] if len(paths) == 1 else "comparison"
    trackers = [] if tracker is None else listed(tracker)
    return _rebuild(
        paths, as_path("out", usual if out is None else out), trackers, Config.read(config)
    )


def _rebuild(
    folders: Sequence[Path], out: Path, trackers: Sequence[Any], config: Config
) -> Results:
    for folder in folders:
        read_run_index(folder)
    in_place = len(folders) == 1 and out.exists() and out.samefile(folders[0])
    if in_place and not trackers:
        with claim_results(out, REPORT_FILES) as output, output.staged(REPORT_FILES) as staging:
            write_report(results := Results.load(out), staging)
        return results
    with claim_results(out) as output:
        if not in_place and (out / INDEX).exists() and not Results.load(out).design.joined:
            raise InputError(f"{out} holds a run, whose tables would be lost. Choose another.")
        return join([Results.load(folder) for folder in folders], output, trackers, config)


def join(
    runs: Sequence[Results], output: Output, trackers: Sequence[str], config: Config
) -> Results:
    """Write the runs as one result folder, with any further trackers.

    The runs must have the same test trials. ``output`` is the claimed folder, and the other
    arguments are as for ``make_report``.
    """
    out, pieces = output.folder, _TableParts()
    design = _merge_designs(runs, out, pieces)
    fits = tuple(
        _with_trackers(fit, design.trials, out, trackers, config, pieces) for fit in design.fits
    )
    in_place = len(runs) == 1 and out.samefile(folder_of(runs[0]))
    joined = design.joined if in_place else tuple(str(results.folder) for results in runs)
    design = design.model_copy(update={"fits": fits, "joined": joined})
    scored = Scored(
        out,
        with_remarks(design, pieces.methods, pieces.tracked),
        methods=pieces.methods,
        frames=[*pieces.frames, *(part.windows for part in pieces.tracked)],
        tradeoff=pd.concat([*pieces.curves, tradeoff([part.sweep for part in pieces.tracked])]),
        steered=pieces.steering,
    )
    results = analyse(scored)
    if len(runs) == 1 and design.recipe:  # its own family of tests and its published figures stand
        kept = ["published", "comparisons", "fold_gains", "averages"]
        results.tables.update({name: runs[0].table(name) for name in kept})
    publish(results, output)
    return results


def _merge_designs(runs: Sequence[Results], folder: Path, pieces: _TableParts) -> Design:
    """Merge the runs' designs, copy their records to ``folder``, and gather their ``pieces``.

    If any fits share a name, every fit gets its run's name in front.
    """
    designs = [_match_trials(runs[0].design, results.design) for results in runs]
    names = [fit.name for design in designs for fit in design.fits]
    labels = [folder_of(results).resolve().name for results in runs]
    if len(set(labels)) < len(labels):
        labels = [f"run {number}" for number in range(1, len(runs) + 1)]
    trials = _merge_trials(designs)
    fits, failures = [], []
    for results, design, label in zip(runs, designs, labels, strict=True):
        if {t.key for t in design.tested} != {t.key for t in designs[0].tested}:
            raise InputError(
                f"{runs[0].folder} and {results.folder} were tested on different trials, so they "
                "cannot be paired. Run both with the same data and listeners."
            )
        prefix = f"{label}: " if len(set(names)) < len(names) else ""
        failures += [prefix + failure for failure in results.failures]
        for fit in results.design.fits:
            fits.append(_reindexed(fit, prefix, design.trials, list(trials)))
            copy_records(folder_of(results), folder, fit)
        summary, windows, curves, steering = (
            table.assign(**{c: prefix + table[c] for c in ("method", "fit") if c in table})
            for table in map(
                results.table, ("summary", "windows", "tradeoff", "steering_listeners")
            )
        )
        rows = summary[METHOD_COLUMNS].to_dict("records")
        pieces.methods += [MethodRow(**row) for row in rows]
        pieces.frames += [rows for _, rows in windows.groupby("method", sort=False)]
        pieces.curves.append(curves)
        pieces.steering.append(steering)
    merged: dict[str, Any] = {
        "trials": tuple(trials.values()),
        "fits": tuple(fits),
        "failures": tuple(failures),
        "pairs": designs[0].pairs if len(designs) == 1 else (),
        "separation": next((design.separation for design in designs if design.separation), ()),
        "command": "\n".join(dict.fromkeys(design.command for design in designs)),
    }
    sentences = ("notes", "sitting", "remarks", "advice", "leaks", "cautions")
    for lines in (*sentences, "caps", "compare", "adjust"):
        merged[lines] = tuple(
            dict.fromkeys(x for design in designs for x in getattr(design, lines))
        )
    if len({design.hashing for design in designs}) > 1:
        merged["notes"] = tuple(dict.fromkeys([*merged["notes"], _UNCHECKED]))
    return designs[0].model_copy(update=merged)


def _merge_trials(designs: Sequence[Design]) -> dict[str, TrialEntry]:
    """Return every trial by its key, with the columns that it has in any run's manifest."""
    held_out = (fit.held_out for design in designs for fit in design.fits)
    used = {*held_out, *(name for design in designs for name in design.compare + design.adjust)}
    trials: dict[str, TrialEntry] = {}
    for design in designs:
        earlier = dict(trials)  # one run may hold a trial twice, in its training and its test set
        for trial in design.trials:
            before = earlier.get(trial.key, trial).columns
            columns = before | trial.columns
            if changed := [
                name for name in before if name in used and before[name] != columns[name]
            ]:
                raise InputError(
                    f"These runs give {trial.info} different values of {changed[0]}, which they "
                    "analyse. Run both with the same manifest."
                )
            trials[trial.key] = trial.model_copy(update={"columns": columns})
    return trials


def _reindexed(
    fit: FitEntry, prefix: str, own: Sequence[TrialEntry], keys: Sequence[str]
) -> FitEntry:
    """Prefix a fit's names, and point its folds into the list of trials that have these keys."""
    place = {key: n for n, key in enumerate(keys)}
    folds = tuple(
        fold.model_copy(
            update={
                side: tuple(place[own[i].key] for i in getattr(fold, side))
                for side in ("train", "test", "borrowed", "heard")
            }
        )
        for fold in fit.folds
    )
    trackers = {prefix + name: values for name, values in fit.trackers.items()}
    parts = dict(fit.parts)
    if prefix:
        parts = {"run": (prefix + parts.pop("run", "")).strip(), **parts}
    changed = {"name": prefix + fit.name, "parts": parts, "trackers": trackers, "folds": folds}
    return fit.model_copy(update=changed)


def _with_trackers(
    fit: FitEntry,
    trials: Sequence[TrialEntry],
    folder: Path,
    trackers: Sequence[Any],
    config: Config,
    pieces: _TableParts,
) -> FitEntry:
    """Run the trackers that the fit lacks on its records."""
    known = [row for row in pieces.methods if row.fit == fit.name]
    wanted = make_methods(fit.name, trackers, config)
    for method in wanted:
        given = method.tracker.as_data()
        if method.tracker.parse(fit.trackers.get(method.name, given)).as_data() != given:
            raise InputError(
                f"{method.name} is already there, with other settings. Put the new ones in its "
                "name, as in ema:alpha=0.9, so that both can be shown."
            )
    new = [method for method in wanted if method.spec not in {row.tracker for row in known}]
    if not new:
        return fit
    done = [fold for fold in fit.folds if record_path(folder, fold.record).exists()]
    if not done:
        raise InputError(f"The records of {fit.name} are gone. Run the evaluation again.")
    rows = [method.row(fit) for method in new]
    for fold in with_progress(done, f"Tracking the folds of {fit.name}"):
        record = Record.load(record_path(folder, fold.record))
        truth = [trials[i].attention for i in fold.test]
        for method, row in zip(new, rows, strict=True):
            with error_context(fit.name):
                fitted = fit_tracker(method.tracker, record.held_out, record.settings.seed)
                pieces.tracked.append(
                    track_fold(fitted, row, fit.columns(fold.name, fold.repeat), record, truth)
                )
    pieces.methods += rows
    added = {method.name: method.tracker.as_data() for method in new}
    return fit.model_copy(update={"trackers": fit.trackers | added})


def _match_trials(first: Design, design: Design) -> Design:
    """Replace each trial of ``design`` by the same trial of ``first``, but for its own columns.

    A trial with the same EEG and labels is the same trial, though its sound was taken from the
    microphones in one run and from the clean talkers in the other. Where the runs' hashes cannot be
    compared, a trial's length stands for its EEG.
    """

    def identity(trial: TrialEntry) -> object:
        content = trial.eeg_marks or trial.key
        eeg = content if first.hashing == design.hashing else round(trial.duration, 1)
        return trial.subject, trial.trial, eeg, trial.onsets, trial.attended

    known = {identity(trial): trial for trial in first.trials}
    trials = tuple(
        known.get(identity(trial), trial).model_copy(update={"columns": trial.columns})
        for trial in design.trials
    )
    return design.model_copy(update={"trials": trials})
