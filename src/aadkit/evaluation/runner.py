"""Runs experiments over the folds of a study."""

import platform
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from aadkit.datasets.study import Study
from aadkit.errors import InputError, about, raise_all
from aadkit.evaluation import tables
from aadkit.evaluation.execute import Workers
from aadkit.evaluation.jobs import FoldFit, cache_of, record_path, run_job
from aadkit.evaluation.plan import Experiment, check_plan
from aadkit.evaluation.results import Results
from aadkit.evaluation.statistics import compare, usual_pairs
from aadkit.fitting import check_trainable, prepare, survey
from aadkit.frontend.settings import FrontendSettings, Inputs, TrialFacts, resolve_inputs
from aadkit.frontend.signals import signals_key
from aadkit.progress import log
from aadkit.protocols import PROTOCOLS, Fold, borrowable, split
from aadkit.version import __version__


def folds_of(study: Study, experiment: Experiment) -> list[Fold]:
    """An experiment's folds, from metadata alone."""
    with about(study.source):
        infos = [entry.info for entry in study.entries]
        return split(infos, experiment.protocol, experiment.folds, experiment.settings.seed)


def run_study(
    study: Study, experiments: Sequence[Experiment], folder: Path, workers: Workers
) -> Results:
    """Fit every fold that has no record in ``folder`` yet, track, and tabulate."""
    check_plan(experiments)
    splits = [folds_of(study, experiment) for experiment in experiments]
    if any(experiment.borrow for experiment in experiments):
        study = replace(study, entries=study.entries + study.others)
    facts = survey(study)
    check_trainable(study.source, facts, max(e.settings.window for e in experiments))
    fits = _fold_fits(facts, experiments, splits)
    pending = [fit for fit in fits if not record_path(folder, fit.key).exists()]
    log.info("%d fits, of which %d are already done.", len(fits), len(fits) - len(pending))
    _compute_features(study, facts, pending, folder, Workers(workers.jobs))
    frames, failures = _run_jobs(fits, folder, workers)

    methods = pd.DataFrame(e.describe(method) for e in experiments for method in e.methods)
    windows = join_windows(frames, list(methods["method"]))
    listeners = tables.by_listener(windows, methods)
    found = {
        "summary": tables.summarise(listeners, methods),
        "listeners": listeners,
        "windows": windows,
        "comparisons": compare(listeners, usual_pairs(methods)),
    }
    if all(len(trial.stream_keys) == 2 for trial in facts):  # MESD is defined for two talkers
        found["mesd"] = tables.mesd_by_listener(listeners, methods)
    return Results(folder, _describe_run(study, facts, experiments, fits, failures), found)


def _fold_fits(
    facts: Sequence[TrialFacts], experiments: Sequence[Experiment], splits: Sequence[list[Fold]]
) -> list[FoldFit]:
    """Folds share one montage for each listener, or for the study where they cross listeners."""
    montages: dict[tuple[FrontendSettings, str | None], Inputs] = {}
    fits, infos = [], [trial.info for trial in facts]
    for experiment, folds in zip(experiments, splits, strict=True):
        frontend = experiment.settings.frontend
        for fold in folds:
            train, test = ([facts[i] for i in side] for side in (fold.train, fold.test))
            rule, borrowed = PROTOCOLS[experiment.protocol], []
            if experiment.borrow:
                borrowed = [facts[i] for i in borrowable(infos, fold, experiment.protocol)]
            subject = None if rule.new_listener or borrowed else test[0].info.subject
            if (frontend, subject) not in montages:
                pool = [trial for trial in facts if subject in (None, trial.info.subject)]
                montages[frontend, subject] = resolve_inputs(pool, frontend)
            inputs = montages[frontend, subject]
            fits.append(FoldFit.of(experiment, fold.name, inputs, train, test, borrowed))
    return fits


def _compute_features(
    study: Study,
    facts: Sequence[TrialFacts],
    fits: Sequence[FoldFit],
    folder: Path,
    workers: Workers,
) -> None:
    """One task for each listener and front end, since a listener's trials often share a file.

    This runs locally, so a cluster's workers need only the result folder.
    """
    cache = cache_of(folder)
    entries = {trial.key: entry for trial, entry in zip(facts, study.entries, strict=True)}
    needs: dict[tuple[FrontendSettings, Inputs, str], dict[str, TrialFacts]] = {}
    for fit in fits:
        for trial in fit.train + fit.test + fit.borrowed:
            group = (fit.experiment.settings.frontend, fit.inputs, trial.info.subject)
            needs.setdefault(group, {})[trial.key] = trial
    calls = []
    for (frontend, inputs, _), trials in needs.items():
        absent = [t for t in trials.values() if not cache.has(signals_key(t, frontend, inputs))]
        if absent:
            sources = [entries[trial.key] for trial in absent]
            calls.append(partial(prepare, sources, absent, frontend, inputs, cache))
    outcomes = workers.run(calls, "Computing listeners' features")
    raise_all(study.source, list(dict.fromkeys(o.error for o in outcomes if o.error)))


def _run_jobs(
    fits: Sequence[FoldFit], folder: Path, workers: Workers
) -> tuple[list[pd.DataFrame], list[str]]:
    jobs: dict[tuple[object, ...], list[FoldFit]] = {}
    for fit in fits:
        e = fit.experiment
        jobs.setdefault((e.label, e.settings.window, e.protocol, e.folds, fit.fold), []).append(fit)
    outcomes = workers.run(
        [partial(run_job, folder.resolve(), job) for job in jobs.values()], "Folds"
    )
    frames, causes = [], []
    for job, outcome in zip(jobs.values(), outcomes, strict=True):
        frames += outcome.value or []
        if outcome.error:
            causes.append((f"{job[0].experiment.label}, fold {job[0].fold}", outcome.error))
    if not any(len(frame) for frame in frames):
        place, cause = causes[0] if causes else ("The test trials", "shorter than a window.")
        raise InputError(f"No fold gave a result. {place}: {cause}")
    return frames, [f"{place}: {cause}" for place, cause in causes]


def join_windows(frames: Sequence[pd.DataFrame], methods: Sequence[str]) -> pd.DataFrame:
    """One table, in the order of the methods, with the fixed columns first."""
    order = {name: place for place, name in enumerate(methods)}
    filled = sorted((f for f in frames if len(f)), key=lambda f: order[f["method"].iloc[0]])
    table = pd.concat(filled, ignore_index=True)
    chances = list(table.filter(regex=r"^p_\d+$"))
    first = ["subject", "trial", "time", "decoded", *chances, *tables.IDENTITY, "fold", "attended"]
    return table[first + [column for column in table if column not in first]]


def _describe_run(
    study: Study,
    facts: Sequence[TrialFacts],
    experiments: Sequence[Experiment],
    fits: Sequence[FoldFit],
    failures: list[str],
) -> dict[str, Any]:
    place = {trial.key: n for n, trial in enumerate(facts)}
    libraries = {name: version(name) for name in ("numpy", "scipy", "pandas", "torch", "mne")}
    return {
        "source": study.source,
        "dataset": study.dataset,
        "versions": {"aadkit": __version__, "python": platform.python_version(), **libraries},
        "notes": [],
        "failures": failures,
        "trials": [
            {
                **asdict(t.info),
                "key": t.key,
                "duration": t.duration,
                "talkers": len(t.stream_keys),
                "onsets": t.attention.onsets,
                "attended": [k + 1 for k in t.attention.talkers],
            }
            for t in facts
        ],
        "fits": [
            {
                "name": e.name,
                "model": e.label,
                "protocol": e.protocol,
                "settings": e.settings.model_dump(mode="json"),
                "trackers": {m.name: m.tracker.model_dump(mode="json") for m in e.methods},
                "folds": [
                    {
                        "name": fit.fold,
                        "record": fit.key,
                        "train": [place[trial.key] for trial in fit.train],
                        "test": [place[trial.key] for trial in fit.test],
                        "borrowed": [place[trial.key] for trial in fit.borrowed],
                    }
                    for fit in fits
                    if fit.experiment is e
                ],
            }
            for e in experiments
        ],
    }
