"""Estimates the time and disk space of a study's runs, from short rehearsals on its device.

A few trials are read for their size, and the study's own table of runs is laid out on such trials.
Each model is fitted and scored on noise, and its pace is scaled to the windows of every run.
"""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from aadkit.core import devices
from aadkit.core.attention import Attention, window_times
from aadkit.core.errors import InputError
from aadkit.core.progress import quietly, with_progress
from aadkit.core.study import Entry, Study
from aadkit.evaluation.measures.controls import DRAWS
from aadkit.evaluation.record import CONTROLS
from aadkit.evaluation.runs.job import CONTROL_SHARE
from aadkit.evaluation.runs.plan import Experiment
from aadkit.evaluation.runs.pools import gather
from aadkit.evaluation.runs.table import Run, RunTable
from aadkit.evaluation.runs.workers import Workers
from aadkit.frontend.assembly import Frontend
from aadkit.frontend.examination import examine
from aadkit.frontend.facts import TrialFacts
from aadkit.frontend.signals import LazyList, Signals
from aadkit.models.base import FitTask, FittedModel, Shape
from aadkit.models.settings import FitSettings
from aadkit.models.windows import score_trial
from aadkit.pipeline.config import Learner
from aadkit.pipeline.feature_store import FeatureStore
from aadkit.pipeline.scorer import shape_of
from aadkit.pipeline.sharing import sharing_of
from aadkit.store.cache import Cache
from aadkit.store.digests import digest

T = TypeVar("T")
_SAMPLED = 3  # trials that are read
_FIRST_WINDOWS, _ENOUGH_SECONDS = 4, 0.3  # a rehearsal grows from those until it takes this long
_ROW_BYTES = 170  # of windows.csv
_CHECKPOINT_COPIES = 3  # the weights, and AdamW's two moments


class Cost(NamedTuple):
    """The seconds that some work takes as one job, and its bytes in the result folder."""

    seconds: float
    size: float


# The cost of each piece of work, by a key that all the experiments which share it agree on.
Work = dict[str, Cost]


def total(parts: Iterable[Work]) -> Cost:
    """Add up the work of some experiments, with what they share counted once."""
    pieces = {key: cost for work in parts for key, cost in work.items()}.values()
    return Cost(sum(cost.seconds for cost in pieces), sum(cost.size for cost in pieces))


class _Pace(NamedTuple):
    """What a model costs, as a rehearsal measured it.

    Attributes
    ----------
    training, scoring
        The seconds to train on one window once, and to score it.
    evidence, weights
        The bytes of one window's evidence, and of the model.
    """

    training: float
    scoring: float
    evidence: float
    weights: float


def estimate(study: Study, experiments: Sequence[Experiment]) -> list[Work]:
    """Estimate the work of each experiment.

    Early stopping is taken to spare no epoch. Fitting trackers, and all the work on features that a
    user's studies share (wav2vec), are left out.
    """
    (outcome,) = Workers().run([partial(_estimate, study, experiments)], "Estimating")
    if outcome.value is None:
        raise InputError(outcome.error)
    return outcome.value


def _estimate(study: Study, experiments: Sequence[Experiment]) -> list[Work]:
    study, pools = gather(study, None, any(e.splitter.needs_others for e in experiments))
    places = np.unique(np.linspace(0, len(study) - 1, _SAMPLED).round().astype(int))
    sampled = [study.entries[place] for place in places]
    seconds, facts = _timed(lambda: [examine(entry.read()) for entry in sampled])
    reading = {digest(study.source): Cost(seconds / len(sampled) * len(study), 0)}

    duration = float(np.mean([trial.duration for trial in facts]))
    unrelated = replace(facts[0], recording="", eeg_hashes=(), audio_hashes=(), sounds=())
    like = replace(unrelated, duration=duration, attention=Attention((0.0, duration / 2), (0, 1)))
    trials = [replace(like, info=entry.info, key=str(n)) for n, entry in enumerate(study.entries)]
    table = RunTable(trials, replace(pools, trials=sharing_of(trials)))
    estimator, found = _Estimator(study, sampled[0], facts[0], like), []
    for experiment in with_progress(experiments, "Rehearsing the fits"):
        with quietly():
            runs = table.runs({experiment: experiment.splitter(table.pools)})
            found.append(reading | {k: v for run in runs for k, v in estimator.work(run).items()})
    return found


@dataclass
class _Estimator:
    """Tells what each run of one study has to do.

    Attributes
    ----------
    example, facts
        One trial, on which the features are timed, and its facts.
    like
        The facts that every trial is taken to have.
    """

    study: Study
    example: Entry
    facts: TrialFacts
    like: TrialFacts
    _paces: dict[str, _Pace] = field(default_factory=dict)
    _features: Work = field(default_factory=dict)

    def work(self, run: Run) -> Work:
        """Estimate a run's features, its fit, and its scoring of the test trials."""
        learner, frontend, split = run.learning.learner, run.sides.frontend, run.split
        settings, shape = learner.settings, shape_of(learner.settings, frontend)
        kind = digest(settings.model_dump(include={"model", "options", "hop"}), repr(shape))
        if kind not in self._paces:
            self._paces[kind] = _rehearse(learner, shape, self.like)
        features = digest(self.study.source, settings.frontend.model_dump(), shape.features)
        if features not in self._features:
            self._features[features] = self._features_cost(frontend, shape)

        pace, inner = self._paces[kind], [(f.train, f.test) for f in run.sides.tuning.inner]
        data = digest(self.study.source, split.train, split.cut, split.borrowed, inner)
        fitting = (self._training if learner.model.family.takes_objective else self._solving)(
            run, pace, data
        )
        candidates = math.prod(map(len, run.fit.search.values()))
        fitting = {
            key: Cost(candidates * seconds, size) for key, (seconds, size) in fitting.items()
        }
        testing = self._testing(run, pace, total([fitting]).seconds)
        own = digest(data, split.test, settings.key, run.fit.name)
        return {features: self._features[features], own: testing} | fitting

    def _features_cost(self, frontend: Frontend, shape: Shape) -> Cost:
        columns = shape.columns + shape.talkers * shape.features
        if frontend.feature.cache_folder:
            frontend = replace(frontend, inputs=frontend.inputs.model_copy(update={"features": 0}))
        store = FeatureStore(frontend, Cache.at(None))
        seconds, _ = _timed(lambda: store.prepare(self.example.read(), self.facts))
        duration = len(self.study) * self.like.duration
        return Cost(seconds * duration / self.facts.duration, 4 * columns * shape.rate * duration)

    def _training(self, run: Run, pace: _Pace, data: str) -> Work:
        """Estimate a network's warm-up, which other objectives share, and its further epochs."""
        settings, train, inner = run.learning.learner.settings, run.sides.train, run.sides.inner
        trained = [train[i] for i in inner[0].train] if inner else train
        epoch = pace.training * _epoch_windows(settings, [trial.duration for trial in trained])
        epoch += pace.scoring * _held_out_windows(run)
        epochs, warm_up = settings.training.epochs, settings.training.warmup_epochs
        checkpoint = _CHECKPOINT_COPIES * pace.weights * bool(warm_up)
        return {
            digest(data, *settings.warmup_key()): Cost(warm_up * epoch, checkpoint),
            digest(data, settings.key): Cost((epochs - warm_up) * epoch, pace.weights),
        }

    def _solving(self, run: Run, pace: _Pace, data: str) -> Work:
        """Estimate a fit in closed form, which a group of folds does in full only once."""
        settings, sides = run.learning.learner.settings, run.sides.tuning
        seconds = pace.training * _windows(settings, sides.train + sides.borrowed)
        seconds += pace.scoring * _held_out_windows(run)
        shared = digest(self.study.source, run.split.common) if run.split.common else data
        return {digest(shared, settings.key): Cost(seconds, 0)}

    def _testing(self, run: Run, pace: _Pace, fitting: float) -> Cost:
        settings, controls = run.learning.learner.settings, 0.0
        tested = _windows(settings, run.sides.test)
        if run.controls and run.learning.learner.model.family.takes_objective:
            scored = len(CONTROLS) * DRAWS * tested * min(1, settings.hop / settings.window)
            controls = min(pace.scoring * scored, CONTROL_SHARE * fitting)
        stored = pace.weights + pace.evidence * (_held_out_windows(run) + tested)
        return Cost(
            pace.scoring * tested + controls, stored + _ROW_BYTES * tested * len(run.methods)
        )


def _windows(settings: FitSettings, trials: Iterable[TrialFacts]) -> int:
    return sum(len(window_times(t.duration, settings.window, settings.hop)) for t in trials)


def _held_out_windows(run: Run) -> int:
    """Count the windows of a fit's held-out evidence. A network has only its first inner fold's."""
    learner, sides = run.learning.learner, run.sides.tuning
    folds = sides.inner[:1] if learner.model.family.takes_objective else sides.inner
    return _windows(learner.settings, (sides.train[i] for fold in folds for i in fold.test))


def _epoch_windows(settings: FitSettings, durations: Sequence[float]) -> float:
    training = settings.training
    if training.updates:
        return max(training.updates * training.batch, sum(durations) / settings.window)
    return sum(len(window_times(seconds, settings.window, settings.hop)) for seconds in durations)


def _rehearse(learner: Learner, shape: Shape, like: TrialFacts) -> _Pace:
    """Time fits on one trial of noise, which grows until the time can be measured.

    A network's pace is what further epochs add, since a fit also pays for what happens only once.
    """
    settings, is_trained = learner.settings, learner.model.family.takes_objective
    timed = partial(_timed, on_cpu=not (is_trained and devices.cards(settings.device)))

    def fit(signals: Signals, epochs: int = 1) -> tuple[float, FittedModel]:
        training = settings.training.model_copy(update={"epochs": epochs, "warmup": 0})
        own = settings.model_copy(update={"training": training})
        task = FitTask(own, shape, LazyList([lambda: signals]), infos=[like.info])
        return timed(lambda: learner.model.family.fit(task).model)

    def trial_of(windows: int) -> Signals:
        duration = min(like.duration, settings.window + (windows - 1) * settings.hop)
        return _noise(shape, duration, like)

    fit(signals := trial_of(windows := _FIRST_WINDOWS))  # this also loads the libraries
    while True:
        seconds, model = fit(signals := trial_of(windows := 4 * windows))
        if seconds >= _ENOUGH_SECONDS or signals.duration >= like.duration:
            break
    if is_trained:
        more = math.ceil(_ENOUGH_SECONDS / seconds)
        added = (fit(signals, 1 + more)[0] - seconds) / more
        seconds = max(added, seconds / 10)  # the clock's noise must not bring it to nothing
    scoring, evidence = timed(partial(score_trial, model, settings, signals))
    series = [value for value in vars(evidence).values() if isinstance(value, np.ndarray)]
    batch = settings.training.batch or _windows(settings, [like])
    twice = model.recomputes(batch, shape.samples) > model.recomputes(len(evidence), shape.samples)
    rehearsed = _epoch_windows(settings, [signals.duration]) if is_trained else len(evidence)
    return _Pace(
        training=(seconds + twice * scoring) / rehearsed,
        scoring=scoring / len(evidence),
        evidence=sum(array.nbytes for array in series) / len(evidence),
        weights=sum(array.nbytes for array in model.arrays().values()),
    )


def _noise(shape: Shape, duration: float, like: TrialFacts) -> Signals:
    """Make a trial of white noise, with one switch in the middle."""
    rng, count = np.random.default_rng(0), math.ceil(duration * shape.rate)
    return Signals(
        eeg=rng.standard_normal((count, shape.columns), np.float32),
        speech=rng.standard_normal((count, shape.talkers, shape.features), np.float32),
        valid=np.ones(count, bool),
        rate=shape.rate,
        duration=duration,
        attention=Attention((0.0, duration / 2), (0, 1)),
        info=like.info,
    )


def _timed(call: Callable[[], T], on_cpu: bool = True) -> tuple[float, T]:
    """Return the seconds that a call takes, and its value.

    Work ``on_cpu`` is timed by the process's CPU clock, which other programs do not advance.
    """
    clock = time.process_time if on_cpu else time.perf_counter
    start, value = clock(), call()
    return clock() - start, value
