"""The work of a worker. It finds its features, and leaves its records, in the result folder."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from aadkit.core.errors import InputError
from aadkit.evaluation.measures.controls import DRAWS, draw_controls
from aadkit.evaluation.measures.tracking import Tracked, track_fold
from aadkit.evaluation.record import CONTROLS, ControlDraws, Record, is_intact
from aadkit.evaluation.results import cache_of, controls_path, record_path
from aadkit.evaluation.runs.plan import Method
from aadkit.evaluation.runs.splits import Split
from aadkit.evaluation.runs.table import Run
from aadkit.evaluation.runs.workers import Outcome, attempt
from aadkit.pipeline.feature_store import FeatureStore
from aadkit.pipeline.scorer import Scorer
from aadkit.store.cache import Cache
from aadkit.store.digests import digest

CONTROL_SHARE = 0.08  # of the time of a network's training
_LINEAR_WINDOWS = 120


def run_job(folder: Path, runs: Sequence[Run]) -> list[list[tuple[str, Outcome[Tracked]]]]:
    """Do the runs that have no record yet, and run every method's tracker.

    Runs that can share a fit, its tuning, a warm-up or a switch rate come in one job. Each run gets
    its outcomes, with the name of their fit or method. A failure costs only what depends on it.
    """
    cache, outcomes = cache_of(folder), []
    attempts = {run: attempt(partial(_ensure_record, folder, run, cache)) for run in runs}
    records = {
        (run.fit.name, run.split): done.value for run, done in attempts.items() if done.value
    }
    for run, done in attempts.items():
        track = partial(_track, run, records, cache)
        outcomes.append(
            [(method.name, attempt(partial(track, method))) for method in run.methods]
            if done.value
            else [(run.fit.name, Outcome[Tracked](error=done.error))]
        )
    return outcomes


def _track(
    run: Run, records: dict[tuple[str, Split], Record], cache: Cache, method: Method
) -> Tracked:
    record = records[run.fit.name, run.split]
    if method.rate_from:
        if not (source := records.get((method.rate_from, run.split))):
            raise InputError(f"It takes its switch rate from {method.rate_from}, which has none.")
        rate = source.test[0].switch_rate
        record = replace(record, test=[replace(e, switch_rate=rate) for e in record.test])
    fit = partial(run.learning.tracker, method.spec, method.tracker, record.held_out)
    if record.held_out:  # runs that share their evidence share the tracker
        learned = run.sides.tuning.key, *(e.scores for e in record.held_out)
        key = digest(method.spec, method.tracker.as_data(), run.learning.key, *learned)
        fit = partial(cache.remember, key, fit)
    truth = [trial.attention for trial in run.sides.test]
    columns = run.fit.columns(run.split.name, run.split.repeat)
    return track_fold(fit(), method.row(run.fit), columns, record, truth)


def _ensure_record(folder: Path, run: Run, cache: Cache) -> Record:
    path, scorer = record_path(folder, run.key), None
    if not is_intact(path):
        scorer, record = run.learning.learn(run.sides, cache)
        record.save(path)
    record = Record.load(path)
    if not run.has_controls(folder):
        scorer = scorer or run.learning.restore(record)
        _run_controls(run, scorer, record, cache).save(controls_path(folder, run.key))
    return record


def _run_controls(run: Run, scorer: Scorer, record: Record, cache: Cache) -> ControlDraws:
    if run.refitting and not scorer.model.reads_speech:
        return run.refitting.draws(scorer.learner, scorer.frontend, cache)
    test, train = run.sides.test, run.sides.train
    trials = FeatureStore(scorer.frontend, cache).each(test + train)
    return draw_controls(scorer, trials, len(test), _control_budget(run, record), run.seed)


def _control_budget(run: Run, record: Record) -> int:
    """Return how many windows of a trial each draw of a control may score.

    A network's controls should cost a fraction of its training, in which a window costs about three
    times as much as in scoring.
    """
    if not record.curve:
        return _LINEAR_WINDOWS
    train, test = run.sides.train, run.sides.test
    trained = len(record.curve) * sum(trial.duration for trial in train) / record.settings.hop
    return max(2, round(CONTROL_SHARE * 3 * trained / (len(CONTROLS) * DRAWS * len(test))))
