"""Does a study's runs, and gathers what they gave."""

import platform
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from aadkit.core.errors import InputError, error_context, raise_all
from aadkit.core.progress import log
from aadkit.core.study import Fold, Study
from aadkit.core.version import __version__
from aadkit.evaluation.design import Design, TrialEntry
from aadkit.evaluation.measures.tracking import Scored, Tracked, tradeoff, with_remarks
from aadkit.evaluation.results import cache_of
from aadkit.evaluation.runs.job import run_job
from aadkit.evaluation.runs.plan import Experiment, check_plan
from aadkit.evaluation.runs.refitting import eye_entries
from aadkit.evaluation.runs.splits import Pools
from aadkit.evaluation.runs.table import Run, RunTable
from aadkit.evaluation.runs.workers import Outcome, Workers
from aadkit.frontend.assembly import Frontend
from aadkit.frontend.data_warnings import (
    left_out_warnings,
    separation_rows,
    stimulus_artifact_warnings,
)
from aadkit.frontend.facts import TrialFacts, cap_of, usable_shares
from aadkit.frontend.inputs import channels_asked_for
from aadkit.pipeline.feature_store import FeatureStore
from aadkit.pipeline.fitting import check_trainable, prepare, survey
from aadkit.pipeline.sharing import Origin, Sharing, sharing_of

_LIBRARIES = ("numpy", "scipy", "pandas", "scikit-learn", "torch", "mne")


def folds_of(study: Study, experiment: Experiment) -> list[Fold]:
    """Split a study as far as its table of trials tells, without reading any."""
    trials = Sharing([Origin(entry.info) for entry in study.entries])
    with error_context(study.source):
        return experiment.splitter.sides(Pools(trials, range(len(study))))


def run_study(
    study: Study, experiments: Sequence[Experiment], folder: Path, workers: Workers
) -> Scored:
    """Do every run that has no record yet, and run the trackers.

    Parameters
    ----------
    study, experiments
        The trials, and the fits to run on them.
    folder
        Where the features and the records are kept.
    workers
        Where the runs are done.
    """
    check_plan(experiments)
    for experiment in experiments:
        folds_of(study, experiment)  # a protocol that does not suit is refused before the reading
    tested = range(len(study))
    if any(experiment.splitter.needs_others for experiment in experiments):
        study = study.with_others()
    facts = survey(study)
    check_trainable(study.source, facts, max(e.settings.window for e in experiments))
    table = RunTable(facts, Pools(sharing_of(facts), tested))
    with error_context(study.source):
        splits = [experiment.splitter(table.pools) for experiment in experiments]
    runs = [run for pair in zip(experiments, splits, strict=True) for run in table.runs(*pair)]
    pending = [run for run in runs if not run.is_done(folder)]
    log.info("%d fits, of which %d are already done.", len(runs), len(runs) - len(pending))
    _compute_features(study, facts, pending, folder, Workers(workers.jobs))
    tracked, failures = _run_jobs(runs, folder, workers)
    return Scored(
        folder,
        with_remarks(_design(study, table, experiments, runs, failures), tracked),
        methods=[method.row(e.entry()) for e in experiments for method in e.methods],
        frames=[part.windows for part in tracked],
        tradeoff=tradeoff([part.sweep for part in tracked]),
    )


def _compute_features(
    study: Study,
    facts: Sequence[TrialFacts],
    runs: Sequence[Run],
    folder: Path,
    workers: Workers,
) -> None:
    """Fill the feature store with the trials that these runs need.

    There is one task for each listener and front end, since a listener's trials often share a file.
    This runs locally, so a cluster's workers need only the result folder.
    """
    cache = cache_of(folder)
    entries = {trial.key: entry for trial, entry in zip(facts, study.entries, strict=True)}
    entries = eye_entries(study.entries, facts) | entries
    needs: dict[tuple[Frontend, str], dict[str, TrialFacts]] = {}
    for frontend, used in (need for run in runs for need in run.needs()):
        for trial in used:
            needs.setdefault((frontend, trial.info.subject), {})[trial.key] = trial
    calls = []
    for (frontend, _), trials in needs.items():
        store = FeatureStore(frontend, cache)
        if absent := [trial for trial in trials.values() if not store.is_prepared(trial)]:
            sources = [entries[trial.key] for trial in absent]
            calls.append(partial(prepare, store, sources, absent))
    outcomes = workers.run(calls, "Computing listeners' features")
    raise_all(study.source, list(dict.fromkeys(o.error for o in outcomes if o.error)))


def _run_jobs(
    runs: Sequence[Run], folder: Path, workers: Workers
) -> tuple[list[Tracked], list[str]]:
    jobs: dict[object, list[Run]] = {}
    for run in runs:
        jobs.setdefault((run.fit.model, run.fit.settings.window, run.split), []).append(run)
    calls = [partial(run_job, folder.resolve(), job) for job in jobs.values()]
    tracked, causes = [], []
    for job, outcome in zip(jobs.values(), workers.run(calls, "Folds"), strict=True):
        lost: Outcome[Tracked] = Outcome(error=outcome.error)
        for name, part in outcome.value or [(job[0].fit.model, lost)]:
            tracked += [part.value] if part.value else []
            causes += [f"{name}, fold {job[0].split.name}: {part.error}"] if part.error else []
    if not any(len(part.windows) for part in tracked):
        cause = causes[0] if causes else "The test trials are shorter than a window."
        raise InputError(f"No fold gave a result. {cause}")
    return tracked, causes


def _versions() -> dict[str, str]:
    found = {"aadkit": __version__, "python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(PackageNotFoundError):  # torch may be absent
            found[name] = version(name)
    return found


def _design(
    study: Study,
    table: RunTable,
    experiments: Sequence[Experiment],
    runs: Sequence[Run],
    failures: Sequence[str],
) -> Design:
    facts, pools = table.facts, table.pools
    once, firsts = set(pools.trials.without_overlaps(range(len(facts)))), pools.trials.stretches()
    asked = set.union(*(channels_asked_for(facts, e.settings.frontend) for e in experiments))
    return Design(
        source=study.source,
        dataset=study.dataset,
        versions=_versions(),
        failures=tuple(failures),
        notes=tuple(left_out_warnings(facts)),
        leaks=tuple(stimulus_artifact_warnings(facts, asked=asked)),
        cap=cap_of(facts),
        separation=tuple(separation_rows(facts)),
        usable=usable_shares(facts),
        protocols=experiments[-1].splitter.alternatives(pools),
        trials=tuple(
            TrialEntry.of(trial, facts[firsts[n]].info.trial, n not in once)
            for n, trial in enumerate(facts)
        ),
        fits=tuple(
            e.entry([run.entry(pools) for run in runs if run.fit.name == e.name])
            for e in experiments
        ),
    )
