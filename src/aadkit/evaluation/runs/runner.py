"""Runs experiments over the folds of a study."""

import platform
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from aadkit.core.attention import UNKNOWN
from aadkit.core.errors import InputError, error_context, raise_all
from aadkit.core.progress import log
from aadkit.core.study import Fold, Study
from aadkit.core.version import __version__
from aadkit.evaluation.design import Design, FoldEntry, TrialEntry
from aadkit.evaluation.measures.recordings import permute_labels
from aadkit.evaluation.measures.tabulate import tabulate
from aadkit.evaluation.measures.tracking import Tracked, tradeoff, with_remarks
from aadkit.evaluation.results import Results, cache_of
from aadkit.evaluation.runs.job import FoldFit, run_job
from aadkit.evaluation.runs.plan import Experiment, check_plan
from aadkit.evaluation.runs.refitting import Refitting, eye_entries, eye_frontend
from aadkit.evaluation.runs.workers import Outcome, Workers
from aadkit.frontend.assembly import Frontend
from aadkit.frontend.data_warnings import (
    left_out_warnings,
    separation_rows,
    stimulus_artifact_warnings,
)
from aadkit.frontend.facts import TrialFacts, cap_of, usable_shares
from aadkit.frontend.inputs import channels_asked_for
from aadkit.pipeline.electrodes import inputs_for
from aadkit.pipeline.feature_store import FeatureStore
from aadkit.pipeline.fitting import check_trainable, inner_folds, prepare, survey
from aadkit.pipeline.protocols import alternatives, borrowable, of_others, split
from aadkit.pipeline.sharing import RECORDING, Origin, Sharing, sharing_of
from aadkit.trackers.selection import fit_tracker

_LIBRARIES = ("numpy", "scipy", "pandas", "scikit-learn", "torch", "mne")


def folds_of(study: Study, experiment: Experiment, trials: Sharing | None = None) -> list[Fold]:
    """Split a study into an experiment's folds.

    The split uses what the ``trials`` share, or only their metadata if that is not given.
    """
    trials = trials or Sharing([Origin(entry.info) for entry in study.entries])
    with error_context(study.source):
        return split(trials, experiment.rule, experiment.folds, experiment.settings.seed)


def run_study(
    study: Study, experiments: Sequence[Experiment], folder: Path, workers: Workers
) -> Results:
    """Fit every fold that has no record yet, run the trackers, and tabulate the results.

    Parameters
    ----------
    study, experiments
        The trials, and the fits to cross-validate on them.
    folder
        Where the features and the records are kept. The tables are only returned.
    workers
        Where the folds run.
    """
    check_plan(experiments)
    for experiment in experiments:
        folds_of(study, experiment)  # a protocol that does not suit is refused before the reading
    count = len(study)
    if any(experiment.borrow or experiment.has_peers for experiment in experiments):
        study = study.with_others()
    facts = survey(study)
    check_trainable(study.source, facts, max(e.settings.window for e in experiments))
    tested = sharing_of(facts[:count])
    everyone = tested if len(facts) == count else sharing_of(facts)
    splits = [folds_of(study, experiment, tested) for experiment in experiments]
    fits = _fold_fits(facts, everyone, experiments, splits)
    pending = [fit for fit in fits if not fit.is_done(folder)]
    log.info("%d fits, of which %d are already done.", len(fits), len(fits) - len(pending))
    _compute_features(study, facts, pending, folder, Workers(workers.jobs))
    tracked, failures = _run_jobs(fits, folder, workers)
    design = _design(study, facts, everyone, experiments, fits, failures)
    return tabulate(
        folder,
        with_remarks(design.model_copy(update={"protocols": alternatives(tested)}), tracked),
        methods=[e.row(method) for e in experiments for method in e.methods],
        frames=[part.windows for part in tracked],
        tradeoff=tradeoff([part.sweep for part in tracked]),
    )


def _fold_fits(
    facts: Sequence[TrialFacts],
    trials: Sharing,
    experiments: Sequence[Experiment],
    splits: Sequence[list[Fold]],
) -> list[FoldFit]:
    """Plan each fold of each experiment.

    Folds share one montage for each listener, or one for the study where they cross listeners.
    """
    frontends: dict[tuple[object, ...], tuple[Frontend, Frontend | None]] = {}
    fits = []
    for experiment, folds in zip(experiments, splits, strict=True):
        learner, rule = experiment.learner, experiment.rule
        refits = experiment.may_refit
        labels = permute_labels(facts, learner.settings.seed) if refits else {}
        reading = (learner.feature, learner.model.family.reads_speech, refits)
        for fold in folds:
            lent = borrowable(trials, fold, rule) if experiment.borrow else ()
            alike = of_others(trials, fold, rule) if experiment.has_peers else ()
            sides = [tuple(facts[i] for i in s) for s in (fold.train, fold.test, lent, alike)]
            train, test, borrowed, peers = sides
            inner = inner_folds(learner.settings, train, rule)
            _check_confounding(experiment, train, test)
            _check_held_out(experiment, fold, inner)
            across = rule.new_listener or lent or alike
            subject = None if across else test[0].info.subject
            kind = (learner.settings.frontend, learner.settings.electrodes, *reading, subject)
            if kind not in frontends:
                pool = [trial for trial in facts if subject in (None, trial.info.subject)]
                frontend = learner.frontend(inputs_for(learner, pool))
                frontends[kind] = frontend, eye_frontend(frontend, pool) if refits else None
            frontend, eyes = frontends[kind]
            refitting = Refitting.of(train, test, labels, eyes) if refits else None
            parts = (train, test, inner, borrowed, peers, refitting)
            fits.append(FoldFit(experiment, fold.name, frontend, *parts))
    return fits


def _check_confounding(
    experiment: Experiment, train: Sequence[TrialFacts], test: Sequence[TrialFacts]
) -> None:
    """Refuse a study in which the talker cannot be told from the recording."""
    talkers = {talker for trial in train for talker in trial.attention.talkers} - {UNKNOWN}
    if RECORDING in experiment.rule.where_possible and len(talkers) == 1:
        raise InputError(
            f"Model {experiment.label} reads the EEG alone, so it must be tested on recordings and "
            f"stimuli that it did not train on. Apart from those of {test[0].info}, every trial of "
            f"that listener attends talker {min(talkers) + 1}, so the talker cannot be told from "
            "the recording. Each talker must be attended in two separate recordings or more: add "
            "some, leave the listener out with --subject, or test new listeners with protocol loso."
        )


def _check_held_out(experiment: Experiment, fold: Fold, inner: Sequence[Fold]) -> None:
    """Refuse at once a tracker that needs fitting, if the fold holds out no evidence for it."""
    needy = [method.tracker for method in experiment.methods if method.tracker.needs_fit]
    if needy and not inner:
        with error_context(f"Fold {fold.name} of protocol {experiment.protocol}"):
            fit_tracker(needy[0], [])


def _compute_features(
    study: Study,
    facts: Sequence[TrialFacts],
    fits: Sequence[FoldFit],
    folder: Path,
    workers: Workers,
) -> None:
    """Fill the feature store with the trials that these fits need.

    There is one task for each listener and front end, since a listener's trials often share a file.
    This runs locally, so a cluster's workers need only the result folder.
    """
    cache = cache_of(folder)
    entries = {trial.key: entry for trial, entry in zip(facts, study.entries, strict=True)}
    entries = eye_entries(study.entries, facts) | entries
    needs: dict[tuple[Frontend, str], dict[str, TrialFacts]] = {}
    for frontend, used in (need for fit in fits for need in fit.needs()):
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
    fits: Sequence[FoldFit], folder: Path, workers: Workers
) -> tuple[list[Tracked], list[str]]:
    jobs: dict[tuple[object, ...], list[FoldFit]] = {}
    for fit in fits:
        e = fit.experiment
        jobs.setdefault((e.label, e.settings.window, e.protocol, e.folds, fit.fold), []).append(fit)
    outcomes = workers.run(
        [partial(run_job, folder.resolve(), job) for job in jobs.values()], "Folds"
    )
    tracked, causes = [], []
    for job, outcome in zip(jobs.values(), outcomes, strict=True):
        lost: Outcome[Tracked] = Outcome(error=outcome.error)
        for name, part in outcome.value or [(job[0].experiment.label, lost)]:
            tracked += [part.value] if part.value else []
            causes += [f"{name}, fold {job[0].fold}: {part.error}"] if part.error else []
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
    facts: Sequence[TrialFacts],
    trials: Sharing,
    experiments: Sequence[Experiment],
    fits: Sequence[FoldFit],
    failures: Sequence[str],
) -> Design:
    place = {trial.key: n for n, trial in enumerate(facts)}

    def fold(fit: FoldFit) -> FoldEntry:
        train, test, borrowed = (
            tuple(place[trial.key] for trial in side)
            for side in (fit.train, fit.test, fit.borrowed)
        )
        heard = trials.heard(test, train + borrowed)
        sides = {"train": train, "test": test, "borrowed": borrowed, "heard": heard}
        return FoldEntry(name=fit.fold, record=fit.key, **sides)

    once, firsts = set(trials.without_overlaps(range(len(facts)))), trials.stretches()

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
        trials=tuple(
            TrialEntry.of(trial, facts[firsts[n]].info.trial, n not in once)
            for n, trial in enumerate(facts)
        ),
        fits=tuple(
            e.entry([fold(fit) for fit in fits if fit.experiment is e]) for e in experiments
        ),
    )
