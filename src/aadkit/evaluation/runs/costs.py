"""Estimates the time and disk space of a study's fits, from short rehearsals on this machine.

A few trials are read for their size. Each model is then fitted and scored on noise of that shape,
and its pace is scaled to the windows of every fold.
"""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from aadkit.core.attention import Attention, window_times
from aadkit.core.errors import InputError
from aadkit.core.progress import quietly, with_progress
from aadkit.core.study import Entry, Fold, Study
from aadkit.evaluation.measures.controls import DRAWS
from aadkit.evaluation.record import CONTROLS
from aadkit.evaluation.runs.job import CONTROL_SHARE
from aadkit.evaluation.runs.plan import Experiment
from aadkit.evaluation.runs.runner import folds_of
from aadkit.evaluation.runs.workers import Workers
from aadkit.frontend.assembly import Frontend
from aadkit.frontend.examination import examine
from aadkit.frontend.facts import TrialFacts
from aadkit.frontend.signals import LazyList, Signals
from aadkit.models.base import FitTask, FittedModel, Shape
from aadkit.models.settings import FitSettings
from aadkit.models.windows import score_trial
from aadkit.pipeline.config import Learner
from aadkit.pipeline.electrodes import inputs_for
from aadkit.pipeline.feature_store import FeatureStore
from aadkit.pipeline.fitting import inner_folds
from aadkit.pipeline.scorer import shape_of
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


def estimate(study: Study, experiments: Sequence[Experiment]) -> list[Cost]:
    """Estimate the cost of each experiment.

    Work that several share counts for the first, and early stopping is taken to spare no epoch,
    nor a limit on minutes any trial. Features that all studies share (wav2vec) are left out.
    """
    (outcome,) = Workers().run([partial(_estimate, study, experiments)], "Estimating")
    if outcome.value is None:
        raise InputError(outcome.error)
    return outcome.value


def _estimate(study: Study, experiments: Sequence[Experiment]) -> list[Cost]:
    places = np.unique(np.linspace(0, len(study) - 1, _SAMPLED).round().astype(int))
    sampled = [study.entries[place] for place in places]
    seconds, facts = _timed(lambda: [examine(entry.read()) for entry in sampled])
    like = replace(facts[0], duration=float(np.mean([trial.duration for trial in facts])))
    estimator = _Estimator(study, sampled[0], facts[0], like)
    first, *rest = (estimator.cost(e) for e in with_progress(experiments, "Rehearsing the fits"))
    return [_total(first, Cost(seconds / len(sampled) * len(study), 0)), *rest]


@dataclass
class _Estimator:
    """Adds up the costs of experiments, and counts shared work once.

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
    _counted: set[str] = field(default_factory=set)

    def cost(self, experiment: Experiment) -> Cost:
        """Estimate the cost of an experiment's features and folds."""
        learner, settings = experiment.learner, experiment.settings
        frontend = learner.frontend(inputs_for(learner, [self.facts]))
        shape = shape_of(settings, frontend)
        work = digest(settings.model_dump(include={"model", "options", "hop"}), repr(shape))
        if work not in self._paces:
            with quietly():
                self._paces[work] = _rehearse(learner, shape, self.like)
        features = self._features(frontend, shape)
        folds = folds_of(self.study, experiment)
        fit, each = (
            experiment.entry(),
            [self._fold(experiment, f, self._paces[work]) for f in folds],
        )
        seconds, size = _total(*each)
        candidates = math.prod(map(len, fit.search.values()))
        return _total(features, Cost(seconds * fit.repeats * candidates, size * fit.repeats))

    def _is_new(self, *work: object) -> bool:
        new = (key := digest(*work)) not in self._counted
        self._counted.add(key)
        return new

    def _features(self, frontend: Frontend, shape: Shape) -> Cost:
        if not self._is_new(FeatureStore(frontend).key(self.facts)):
            return Cost(0, 0)
        if frontend.feature.cache_folder:
            frontend = replace(frontend, inputs=frontend.inputs.model_copy(update={"features": 0}))
        store = FeatureStore(frontend, Cache.at(None))
        seconds, _ = _timed(lambda: store.prepare(self.example.read(), self.facts))
        columns = shape.columns + shape.talkers * frontend.features
        duration = len(self.study) * self.like.duration
        return Cost(seconds * duration / self.facts.duration, 4 * columns * shape.rate * duration)

    def _fold(self, experiment: Experiment, fold: Fold, pace: _Pace) -> Cost:
        settings, duration = experiment.settings, self.like.duration
        apart = replace(self.like, recording="", eeg_hashes=(), audio_hashes=(), sounds=())
        trials = [replace(apart, info=self.study.entries[n].info) for n in fold.train]
        inner = inner_folds(settings, trials, experiment.splitter.rule)
        windows = len(window_times(duration, settings.window, settings.hop))
        tested = windows * len(fold.test)
        controls = len(CONTROLS) * DRAWS * tested * min(1, settings.hop / settings.window)
        controls *= pace.scoring * experiment.controls
        stored = pace.weights
        if experiment.learner.model.family.takes_objective:
            trained, held = (inner[0].train, windows * len(inner[0].test)) if inner else (trials, 0)
            epoch = pace.training * _epoch_windows(settings, len(trained), duration)
            epochs, warm_up = settings.training.epochs, settings.training.warmup_epochs
            controls = min(controls, CONTROL_SHARE * epochs * epoch)
            if warm_up and self._is_new(
                *settings.warmup_key(), experiment.splitter.name, fold.name
            ):
                stored += _CHECKPOINT_COPIES * pace.weights
            else:
                epochs -= warm_up
            fitting = epochs * (epoch + pace.scoring * held)
        else:
            held = windows * sum(len(part.test) for part in inner)
            fitting, controls = pace.training * windows * len(trials), 0
        return Cost(
            fitting + pace.scoring * (held + tested) + controls,
            stored
            + pace.evidence * (held + tested)
            + _ROW_BYTES * tested * len(experiment.methods),
        )


def _epoch_windows(settings: FitSettings, trials: int, duration: float) -> float:
    training = settings.training
    if training.updates:
        return max(training.updates * training.batch, trials * duration / settings.window)
    return trials * len(window_times(duration, settings.window, settings.hop))


def _rehearse(learner: Learner, shape: Shape, like: TrialFacts) -> _Pace:
    """Time one epoch on one trial of noise, which grows until the time can be measured.

    The first rounds also pay for what happens only once, so only the last one counts.
    """
    settings = learner.settings
    training = settings.training.model_copy(update={"epochs": 1, "warmup": 0})
    settings = settings.model_copy(update={"training": training})
    timed = partial(_timed, on_cpu=settings.device == "cpu")

    def round_of(windows: int) -> tuple[float, FittedModel, Signals]:
        duration = min(like.duration, settings.window + (windows - 1) * settings.hop)
        signals = _noise(shape, duration, like)
        task = FitTask(settings, shape, LazyList([lambda: signals]), infos=[like.info])
        seconds, fit = timed(partial(learner.model.family.fit, task))
        return seconds, fit.model, signals

    windows, (seconds, model, signals) = _FIRST_WINDOWS, round_of(_FIRST_WINDOWS)
    while windows == _FIRST_WINDOWS or (
        seconds < _ENOUGH_SECONDS and signals.duration < like.duration
    ):
        windows *= 4
        seconds, model, signals = round_of(windows)
    scoring, evidence = timed(partial(score_trial, model, settings, signals))
    series = [value for value in vars(evidence).values() if isinstance(value, np.ndarray)]
    batch = settings.training.batch or len(
        window_times(like.duration, settings.window, settings.hop)
    )
    twice = model.recomputes(batch, shape.samples) > model.recomputes(len(evidence), shape.samples)
    return _Pace(
        training=(seconds + twice * scoring) / _epoch_windows(settings, 1, signals.duration),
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


def _total(*costs: Cost) -> Cost:
    return Cost(*map(sum, zip(*costs, strict=True)))
