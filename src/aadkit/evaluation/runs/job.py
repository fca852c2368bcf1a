"""The work of one fold. A job finds its features, and leaves its records, in the result folder."""

import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from aadkit.core.errors import InputError
from aadkit.core.evidence import Evidence
from aadkit.core.study import Fold
from aadkit.core.version import __version__
from aadkit.evaluation.measures.controls import DRAWS, draw_controls
from aadkit.evaluation.measures.metrics import count_correct_windows
from aadkit.evaluation.measures.tracking import Tracked, track_fold
from aadkit.evaluation.record import CONTROLS, ControlDraws, Record, is_intact
from aadkit.evaluation.results import cache_of, controls_path, record_path
from aadkit.evaluation.runs.plan import Experiment, Method
from aadkit.evaluation.runs.refitting import Refitting, eyes_of
from aadkit.evaluation.runs.workers import Outcome, attempt
from aadkit.frontend.assembly import Frontend
from aadkit.frontend.facts import TrialFacts
from aadkit.models.base import Unsavable
from aadkit.pipeline.electrodes import fewest, narrowed
from aadkit.pipeline.feature_store import FeatureStore
from aadkit.pipeline.fitting import choose_and_fit, fit_scorer, work_cache
from aadkit.pipeline.scorer import Scorer
from aadkit.store.arrays import Arrays
from aadkit.store.cache import Cache
from aadkit.store.digests import digest

CONTROL_SHARE = 0.08  # of the time of a network's training
_LINEAR_WINDOWS = 120


@dataclass(frozen=True, eq=False)
class FoldFit:
    """The plan of one experiment on one fold.

    Attributes
    ----------
    experiment, fold
        The experiment, and the fold's name.
    frontend
        The front end before it is fitted.
    train, test
        The training trials and the test trials.
    inner
        The folds of a nested split of the training trials.
    borrowed
        The other listeners' trials, for a prior.
    peers
        The other listeners' trials that the chosen electrodes must suit too.
    refitting
        The controls of a model that may read no speech.
    """

    experiment: Experiment
    fold: str
    frontend: Frontend
    train: tuple[TrialFacts, ...]
    test: tuple[TrialFacts, ...]
    inner: Sequence[Fold]
    borrowed: tuple[TrialFacts, ...]
    peers: tuple[TrialFacts, ...]
    refitting: Refitting | None = None

    @cached_property
    def key(self) -> str:
        """A hash of the data, the settings and the code, which names the record.

        It is random for a user's own model, whose record is therefore never reused.
        """
        experiment, store = self.experiment, FeatureStore(self.frontend)
        sides = [
            [store.key(trial) for trial in side]
            for side in (self.train, self.test, self.borrowed, self.peers)
        ]
        inner = [(fold.train, fold.test) for fold in self.inner]
        code = uuid.uuid4().hex if experiment.learner.model.own else __version__
        more = [self.refitting.key] if self.refitting else []
        return digest(sides, inner, experiment.settings.as_data(), experiment.protocol, code, *more)

    def needs(self) -> list[tuple[Frontend, Sequence[TrialFacts]]]:
        """Return each front end with the trials that must be prepared for it."""
        own = (self.frontend, self.train + self.test + self.borrowed + self.peers)
        if self.experiment.controls and self.refitting and self.refitting.eyes:
            return [own, (self.refitting.eyes, eyes_of(self.train + self.test))]
        return [own]

    def is_done(self, folder: Path) -> bool:
        """Tell whether only the tracking remains, which needs no features."""
        return self.has_controls(folder) and is_intact(record_path(folder, self.key))

    def has_controls(self, folder: Path) -> bool:
        """Tell whether the controls are stored in ``folder``, or are not wanted."""
        return not self.experiment.controls or is_intact(controls_path(folder, self.key))


def run_job(folder: Path, fits: Sequence[FoldFit]) -> list[tuple[str, Outcome[Tracked]]]:
    """Fit what has no record yet, and run every method's tracker.

    Fits that can share a warm-up or a switch rate come in one job. Each outcome comes with the
    name of its fit or method, and a failure costs only what depends on it.
    """
    attempts = {fit.experiment.name: attempt(partial(_ensure_record, folder, fit)) for fit in fits}
    records = {name: done.value for name, done in attempts.items() if done.value}
    outcomes: list[tuple[str, Outcome[Tracked]]] = [
        (name, Outcome(error=done.error)) for name, done in attempts.items() if done.error
    ]
    for fit in (fit for fit in fits if fit.experiment.name in records):
        for method in fit.experiment.methods:
            outcomes.append((method.name, attempt(partial(_track, fit, method, records))))
    return outcomes


def _track(fit: FoldFit, method: Method, records: dict[str, Record]) -> Tracked:
    record = records[fit.experiment.name]
    if method.rate_from:
        if method.rate_from not in records:
            raise InputError(f"It takes its switch rate from {method.rate_from}, which has none.")
        rate = records[method.rate_from].test[0].switch_rate
        record = replace(record, test=[replace(e, switch_rate=rate) for e in record.test])
    truth = [trial.attention for trial in fit.test]
    return track_fold(method.tracker, fit.experiment.row(method), fit.fold, record, truth)


def _ensure_record(folder: Path, fit: FoldFit) -> Record:
    path, cache, scorer = record_path(folder, fit.key), cache_of(folder), None
    if not is_intact(path):
        scorer, record = _fit(fit, cache)
        record.save(path)
    record = Record.load(path)
    if not fit.has_controls(folder):
        scorer = scorer or Scorer.restore(fit.experiment.learner, record.inputs, record.arrays)
        _run_controls(fit, scorer, record, cache).save(controls_path(folder, fit.key))
    return record


def _run_controls(fit: FoldFit, scorer: Scorer, record: Record, cache: Cache) -> ControlDraws:
    if fit.refitting and not scorer.model.reads_speech:
        return fit.refitting.draws(scorer.learner, scorer.frontend, cache)
    trials = FeatureStore(scorer.frontend, cache).each(fit.test + fit.train)
    return draw_controls(scorer, trials, len(fit.test), _control_budget(fit, record), fit.key)


def _fit(fit: FoldFit, cache: Cache) -> tuple[Scorer, Record]:
    listeners = dict.fromkeys(trial.info.subject for trial in fit.peers)
    scorer, fitted = choose_and_fit(
        fit.experiment.learner,
        fit.frontend,
        fit.train,
        inner=fit.inner,
        cache=cache,
        prior=partial(_population_prior, fit, cache),
        peers=[[t for t in fit.peers if t.info.subject == subject] for subject in listeners],
    )
    test, chosen = _test_evidence(fit, scorer, cache), replace(fit.frontend, inputs=scorer.inputs)
    arrays: Arrays = {}
    with suppress(Unsavable):  # the evidence is all that the results need
        arrays = scorer.arrays()
    return scorer, Record(
        settings=scorer.settings,
        inputs=scorer.inputs,
        arrays=arrays,
        curve=fitted.curve,
        held_out=fitted.held_out,
        offsets=fitted.offsets,
        test=test,
        by_electrodes=_by_electrodes(fit, chosen, test, cache) if chosen.inputs.candidates else (),
    )


def _test_evidence(fit: FoldFit, scorer: Scorer, cache: Cache) -> list[Evidence]:
    return list(map(scorer.evidence, FeatureStore(scorer.frontend, cache).each(fit.test)))


def _by_electrodes(
    fit: FoldFit, chosen: Frontend, test: Sequence[Evidence], cache: Cache
) -> list[tuple[int, float, int]]:
    """Count the correct and the labelled test windows for each number of electrodes.

    A model that is quick to fit is also tried on the best 2, 4, 8 … electrodes, and on all.
    """
    channels, tried = chosen.inputs.channels, {len(chosen.inputs.channels): test}
    if not fit.experiment.learner.model.family.takes_objective:
        counts = [2**n for n in range(len(channels).bit_length()) if 2**n >= fewest(chosen.inputs)]
        for frontend in [*(narrowed(chosen, channels[:n]) for n in counts), fit.frontend]:
            if (count := len(frontend.inputs.channels)) not in tried:
                learner, prior = fit.experiment.learner, _population_prior(fit, cache, frontend)
                scorer, _ = fit_scorer(
                    learner, frontend, fit.train, inner=fit.inner, cache=cache, prior=prior
                )
                tried[count] = _test_evidence(fit, scorer, cache)
    return [(count, *count_correct_windows(own)) for count, own in sorted(tried.items())]


def _control_budget(fit: FoldFit, record: Record) -> int:
    """Return how many windows of a trial each draw of a control may score.

    A network's controls should cost a fraction of its training, in which a window costs about three
    times as much as in scoring.
    """
    if not record.curve:
        return _LINEAR_WINDOWS
    trained = len(record.curve) * sum(t.duration for t in fit.train) / fit.experiment.settings.hop
    return max(2, round(CONTROL_SHARE * 3 * trained / (len(CONTROLS) * DRAWS * len(fit.test))))


def _population_prior(fit: FoldFit, cache: Cache, frontend: Frontend) -> Scorer | None:
    """Fit the prior on the borrowed trials, if any. Folds that borrow the same ones share it."""
    if not fit.borrowed:
        return None
    learner = fit.experiment.learner
    learner = replace(learner, settings=learner.settings.model_copy(update={"holdout": "none"}))
    kept = work_cache(learner, cache)
    key = digest(
        "population",
        list(map(FeatureStore(frontend).key, fit.borrowed)),
        learner.settings.as_data(),
    )
    if found := kept.get(key):
        return Scorer.restore(learner, frontend.inputs, found[0])
    scorer, _ = fit_scorer(learner, frontend, fit.borrowed, inner=(), cache=cache)
    kept.put(key, scorer.arrays())
    return scorer
