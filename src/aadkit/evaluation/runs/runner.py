"""Does a study's runs, and gathers what they gave."""

import math
import platform
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from aadkit.audio.gain_rules import GainRule
from aadkit.core import devices
from aadkit.core.errors import InputError, error_context, raise_all
from aadkit.core.mismatch import mismatched
from aadkit.core.progress import log
from aadkit.core.study import Fold, Study
from aadkit.core.version import __version__
from aadkit.evaluation.design import Design, FitEntry, TrialEntry
from aadkit.evaluation.measures.effects import check_effects
from aadkit.evaluation.measures.tracking import Scored, Tracked, tradeoff, with_remarks
from aadkit.evaluation.measures.variables import on_missing
from aadkit.evaluation.results import cache_of, last_saved
from aadkit.evaluation.runs.cautions import on_both_sets, on_minutes
from aadkit.evaluation.runs.job import run_job
from aadkit.evaluation.runs.plan import Experiment, check_plan, device_names
from aadkit.evaluation.runs.pools import Pools, gather
from aadkit.evaluation.runs.refitting import eye_entries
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
from aadkit.pipeline.config import Config
from aadkit.pipeline.feature_store import FeatureStore
from aadkit.pipeline.fitting import check_trainable, prepare, survey
from aadkit.pipeline.sharing import sharing_of

_LIBRARIES = ("numpy", "scipy", "pandas", "scikit-learn", "torch", "mne")
_FEWEST_TRIALS = 8  # that are worth a process of their own


def folds_of(study: Study, experiment: Experiment) -> list[Fold]:
    """Split a study as far as its table of trials tells, without reading any."""
    with error_context(study.source):
        return experiment.splitter.sides(gather(study, None, with_others=False)[1])


def run_study(
    study: Study,
    experiments: Sequence[Experiment],
    folder: Path,
    workers: Workers,
    test: Study | None = None,
    config: Config | None = None,
    gain_rules: Sequence[GainRule] = (),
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
    test
        A separate test set, if the experiments were planned for one.
    config
        The settings that hold for the whole study: ``mismatch``, ``compare`` and ``adjust``.
    gain_rules
        Any gain rules to judge besides the built-in ones.
    """
    check_plan(experiments)
    config = config or Config()
    study, pools = gather(study, test, any(e.splitter.needs_others for e in experiments))
    with error_context(study.source):  # what the table of trials rules out is refused unread
        folds = [fold for experiment in experiments for fold in experiment.splitter.sides(pools)]
        check_effects(study[: len(pools.tested)].table, config.compare, config.adjust)
    if not (workers.scheduler or last_saved(folder)):  # finished folds would need no device
        _check_devices(experiments)
    workers.prepare(len(folds), run_job)
    facts = survey(study := mismatched(study, config.mismatch))
    if facts[0].audio:
        experiments = [experiment.pinned() for experiment in experiments]
    if config.mismatch > 1 and not any(trial.mismatched for trial in facts):
        raise InputError(f"{study.source}: mismatch is for trials with one talker. Leave it out.")
    for pool in dict.fromkeys([pools.tested, pools.training]):
        window = max(experiment.settings.window for experiment in experiments)
        check_trainable(study.source, facts[pool.start : pool.stop], window)
    table = RunTable(facts, replace(pools, trials=sharing_of(facts)))
    with error_context(study.source):
        splits = {experiment: experiment.splitter(table.pools) for experiment in experiments}
    runs = table.runs(splits)
    if table.untested:
        with error_context(f"{study.source}, less the trials that the decoder was fitted on"):
            check_effects(table.tested, config.compare, config.adjust)
    pending = [run for run in runs if not run.is_done(folder)]
    log.info("%d fits, of which %d are already done.", len(runs), len(runs) - len(pending))
    if pending and not workers.scheduler:
        _check_devices(experiments)
    _compute_features(study, facts, pending, folder, workers)
    tracked, failures = _run_jobs(runs, folder, workers)
    design = _design(study, table, experiments, runs, failures, config)
    methods = [method.row(e.entry()) for e in experiments for method in e.methods]
    return Scored(
        folder,
        with_remarks(design, methods, tracked),
        methods=methods,
        frames=[part.windows for part in tracked],
        tradeoff=tradeoff([part.sweep for part in tracked]),
        gain_rules=gain_rules,
    )


def _check_devices(experiments: Sequence[Experiment]) -> None:
    for name in device_names(experiments):
        devices.check_device(name)


def _compute_features(
    study: Study,
    facts: Sequence[TrialFacts],
    runs: Sequence[Run],
    folder: Path,
    workers: Workers,
) -> None:
    """Fill the feature store with the trials that these runs need.

    There is one task for each listener and front end, since a listener's trials often share a file.
    Tasks are divided if that would leave cores idle. This runs locally, so a cluster's workers need
    only the result folder.
    """
    cache = cache_of(folder)
    entries = {trial.key: entry for trial, entry in zip(facts, study.entries, strict=True)}
    entries = eye_entries(study.entries, facts) | entries
    needs: dict[tuple[Frontend, str], dict[str, TrialFacts]] = {}
    for frontend, used in (need for run in runs for need in run.needs()):
        for trial in used:
            needs.setdefault((frontend, trial.info.subject), {})[trial.key] = trial
    # The device may be only on a cluster's workers.
    names = {frontend.device for frontend, _ in needs if frontend.used_feature.uses_device}
    cards = max((len(devices.cards(name)) for name in names), default=0)
    local, calls = workers.for_features(cards), []
    for (frontend, _), trials in needs.items():
        store = FeatureStore(frontend if cards else replace(frontend, device=devices.CPU), cache)
        absent = [trial for trial in trials.values() if not store.is_prepared(trial)]
        parts = max(1, local.at_once(len(absent) // _FEWEST_TRIALS) // len(needs))
        size = math.ceil(len(absent) / parts) or 1
        for own in (absent[n : n + size] for n in range(0, len(absent), size)):
            calls.append(partial(prepare, store, [entries[trial.key] for trial in own], own))
    outcomes = local.run(calls, "Computing features", partial(last_saved, folder))
    raise_all(study.source, list(dict.fromkeys(o.error for o in outcomes if o.error)))


def _run_jobs(
    runs: Sequence[Run], folder: Path, workers: Workers
) -> tuple[list[Tracked], list[str]]:
    jobs = defaultdict(list)
    for run in runs:
        jobs[run.job].append(run)
    calls = [partial(run_job, folder.resolve(), job) for job in jobs.values()]
    is_grouped = any(len({run.split.test for run in job}) > 1 for job in jobs.values())
    doing = "Groups of folds" if is_grouped else "Folds"
    outcomes = workers.run(calls, doing, partial(last_saved, folder))
    found: dict[Run, list[tuple[str, Outcome[Tracked]]]] = {}
    for job, outcome in zip(jobs.values(), outcomes, strict=True):
        lost = [[(run.fit.name, Outcome[Tracked](error=outcome.error))] for run in job]
        found |= dict(zip(job, outcome.value or lost, strict=True))
    parts = [(run, name, part) for run in runs for name, part in found[run]]
    tracked = [part.value for _, _, part in parts if part.value]
    causes = [f"{name}, {_place(run)}: {part.error}" for run, name, part in parts if part.error]
    if not any(len(part.windows) for part in tracked):
        cause = causes[0] if causes else "The test trials are shorter than a window."
        raise InputError(f"No fold gave a result. {cause}")
    return tracked, causes


def _place(run: Run) -> str:
    columns = run.fit.columns(run.split.name, run.split.repeat)
    return ", ".join(f"{name} {value}" for name, value in columns.items() if name != "minutes")


def _versions() -> dict[str, str]:
    found = {"aadkit": __version__, "python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(PackageNotFoundError):  # torch may be absent
            found[name] = version(name)
    return found


def _entry(experiment: Experiment, runs: Sequence[Run], pools: Pools) -> FitEntry:
    inputs = (run.sides.frontend.inputs for run in runs)
    references = {"average" if x.averaged else "+".join(x.reference) or "none" for x in inputs}
    entry = experiment.entry([run.entry(pools) for run in runs])
    return entry.model_copy(update={"references": tuple(sorted(references))})


def _design(
    study: Study,
    table: RunTable,
    experiments: Sequence[Experiment],
    runs: Sequence[Run],
    failures: Sequence[str],
    config: Config,
) -> Design:
    facts, pools = table.facts, table.pools
    once, firsts = set(pools.trials.without_overlaps(range(len(facts)))), pools.trials.stretches()
    asked = set.union(*(channels_asked_for(facts, e.settings.frontend) for e in experiments))
    fits = [_entry(e, [run for run in runs if run.fit.name == e.name], pools) for e in experiments]
    cautions = [
        *table.cautions,
        *on_both_sets(pools),
        *on_missing(table.tested, config.compare, config.adjust),
        *table.caps,
        *(sentence for fit in fits for sentence in on_minutes(fit)),
    ]
    return Design(
        source=study.source,
        dataset=study.dataset,
        versions=_versions(),
        failures=tuple(failures),
        notes=tuple(left_out_warnings(facts)),
        leaks=tuple(stimulus_artifact_warnings(facts, asked=asked)),
        cap=cap_of(facts),
        caps=tuple(sorted(set(table.caps.values()))),
        streams="audio" if facts[0].audio else "features" if facts[0].features > 1 else "feature",
        separation=tuple(separation_rows(facts)),
        usable=usable_shares(facts),
        protocols=experiments[-1].splitter.alternatives(pools),
        trials=tuple(
            TrialEntry.of(trial, facts[firsts[n]].info.trial, n not in once)
            for n, trial in enumerate(facts)
        ),
        fits=tuple(fits),
        cautions=tuple(dict.fromkeys(cautions)),
        compare=tuple(config.compare),
        adjust=tuple(config.adjust),
    )
