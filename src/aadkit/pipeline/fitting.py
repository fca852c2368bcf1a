"""Fitting a front end and a model, for ``Decoder.fit`` and for every fold of a study alike."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TypeVar

from aadkit.core.errors import InputError, error_context, raise_all
from aadkit.core.evidence import Evidence
from aadkit.core.progress import log, with_progress
from aadkit.core.study import Entry, Fold, Study
from aadkit.core.threads import on_threads
from aadkit.core.trial import Trial
from aadkit.frontend.assembly import Frontend
from aadkit.frontend.data_warnings import left_out_warnings, separation_rows, separation_warnings
from aadkit.frontend.examination import examine
from aadkit.frontend.facts import TrialFacts
from aadkit.frontend.inputs import check_unnamed_widths
from aadkit.models.base import Fit, FitTask, FittedModel, NothingToLearn
from aadkit.models.settings import CLOSED_FORM, FitSettings
from aadkit.pipeline.config import Learner
from aadkit.pipeline.electrodes import choose_electrodes
from aadkit.pipeline.feature_store import FeatureStore
from aadkit.pipeline.protocols import PROTOCOLS, Protocol, inner_split
from aadkit.pipeline.scorer import Scorer, shape_of
from aadkit.pipeline.sharing import sharing_of
from aadkit.store.cache import Cache
from aadkit.store.digests import digest

T = TypeVar("T")


def survey(study: Study, cache: Cache | None = None) -> list[TrialFacts]:
    """Examine every trial, so that all that is wrong is reported before any training.

    With a ``cache``, ``prepare`` need not read and resample a long trial's EEG again.
    """

    def examined(trial: Trial | InputError) -> TrialFacts | InputError:
        return trial if isinstance(trial, InputError) else _or_error(partial(examine, trial, cache))

    calls = (partial(examined, _or_error(entry.read)) for entry in study.entries)
    found = list(with_progress(on_threads(calls), "Reading trials", len(study)))
    facts = [trial for trial in found if isinstance(trial, TrialFacts)]
    errors = (str(error) for error in found if isinstance(error, InputError))
    problems = [error.removeprefix(f"{study.source}, ") for error in errors]
    raise_all(study.source, problems)
    if not facts:
        raise InputError(f"{study.source}: there are no trials. Give at least one.")
    with error_context(study.source):
        for subject in study.subjects:
            check_unnamed_widths([trial for trial in facts if trial.info.subject == subject])
    for sentence in [*left_out_warnings(facts), *separation_warnings(separation_rows(facts))]:
        log.warning("%s", sentence)
    # Without streams, it takes all the trials' labels to tell how many talkers there are.
    talkers = max((trial.talkers for trial in facts if not trial.features), default=0)
    return [trial if trial.features else trial.without_streams(talkers) for trial in facts]


def _or_error(call: Callable[[], T]) -> T | InputError:
    try:
        return call()
    except InputError as error:
        return error.with_traceback(None)  # which would keep the trial in memory


def check_trainable(source: str, facts: Sequence[TrialFacts], window: float) -> None:
    """Refuse trials from which nothing can be learned."""
    if not (named := {k for trial in facts for k in trial.attention.named}):
        raise InputError(
            f"{source}: no trial says who is attended. Fill in the column 'attended' with a "
            "talker's number or the path of an events table."
        )
    skipped = set(range(max(named))) - named
    if skipped and max(named) > 1 and not any(trial.features for trial in facts):
        raise InputError(
            f"{source}: the labels count up to talker {max(named) + 1}, and none names talker "
            f"{min(skipped) + 1}. Without streams only they tell how many talkers there are, so "
            "number them 1, 2 and so on in the column 'attended' (in Python: from 0)."
        )
    longest = max(trial.duration for trial in facts)
    if longest < window and not math.isclose(longest, window):
        raise InputError(
            f"{source}: the longest trial lasts {longest:g} s, less than one window of "
            f"{window:g} s. Check the sampling rates, or give a shorter window."
        )


def prepare(store: FeatureStore, entries: Sequence[Entry], facts: Sequence[TrialFacts]) -> None:
    """Read and preprocess the trials that the feature store lacks."""
    absent = (pair for pair in zip(entries, facts, strict=True) if not store.is_prepared(pair[1]))
    calls = (partial(store.prepare, entry.read(), trial) for entry, trial in absent)
    # A user's feature need not be safe on threads, and a network has threads of its own.
    feature = store.frontend.used_feature
    done = (call() for call in calls) if feature.name or feature.uses_device else on_threads(calls)
    for _ in with_progress(done, "Computing features", len(facts)):
        pass


def inner_folds(
    settings: FitSettings, facts: Sequence[TrialFacts], rule: Protocol, *, judged: bool = False
) -> list[Fold]:
    """Split the training trials again, for held-out evidence.

    Trials that cannot teach are on neither side.

    Parameters
    ----------
    settings
        Their ``holdout`` says whether the protocol's groups or single trials are held out, or none.
    facts
        The training trials.
    rule
        The protocol.
    judged
        Whether the fit gets a verdict from this evidence. A network never trains on its validation
        trials, and with only two stories, say, would give up half of its data. It then holds out
        single trials, unless it is to be judged.
    """
    if settings.holdout == "none":
        return []
    usable = [
        i
        for i, trial in enumerate(facts)
        if trial.duration >= settings.window and trial.attention.named
    ]
    trials, by_trial = sharing_of([facts[i] for i in usable]), PROTOCOLS["loto"]
    folds = inner_split(trials, rule if settings.holdout == "protocol" else by_trial, settings.seed)
    most = 1.0 if judged or settings.objective == CLOSED_FORM else settings.training.most_held_out
    if folds and 1 - len(folds[0].train) / len(usable) > most:
        folds = inner_split(trials, by_trial, settings.seed)
    return [
        Fold(fold.name, tuple(usable[i] for i in fold.train), tuple(usable[i] for i in fold.test))
        for fold in folds
    ]


def choose_and_fit(
    learner: Learner,
    frontend: Frontend,
    facts: Sequence[TrialFacts],
    *,
    inner: Sequence[Fold],
    cache: Cache,
    prior: Callable[[Frontend], Scorer | None],
    peers: Sequence[Sequence[TrialFacts]] = (),
) -> tuple[Scorer, Fit]:
    """Choose any electrodes, and fit the front end and the model.

    No held-out trial has a say in the electrodes that it is scored on.

    Parameters
    ----------
    learner, frontend
        What is to be fitted, and its front end for all the candidate channels.
    facts
        The training trials, which the feature store has prepared.
    inner
        The inner folds, as indices into ``facts``.
    cache
        The cache of the feature store.
    prior
        Gives the prior, if any, for the front end that was chosen.
    peers
        Other listeners' trials, in groups that the electrodes are to suit too.
    """

    def fit(
        choosing: Sequence[int], training: Sequence[int], folds: Sequence[Fold]
    ) -> tuple[Scorer, Fit]:
        chosen = choose_electrodes(learner, frontend, [[facts[i] for i in choosing], *peers], cache)
        trials = [facts[i] for i in training]
        return fit_scorer(learner, chosen, trials, inner=folds, cache=cache, prior=prior(chosen))

    everything = range(len(facts))
    if not (inner and frontend.inputs.candidates):
        return fit(everything, everything, inner)
    if learner.model.family.takes_objective:  # a network is validated on the first inner fold
        return fit(inner[0].train, everything, inner)
    held_out: list[Evidence] = []
    for fold in inner:
        with suppress(NothingToLearn):
            without, _ = fit(fold.train, fold.train, ())
            tested = FeatureStore(without.frontend, cache).each([facts[i] for i in fold.test])
            held_out += map(without.evidence, tested)
    scorer, fitted = fit(everything, everything, inner)
    return scorer, replace(fitted, held_out=held_out)


def fit_scorer(
    learner: Learner,
    frontend: Frontend,
    facts: Sequence[TrialFacts],
    *,
    inner: Sequence[Fold],
    cache: Cache,
    prior: Scorer | None = None,
    tuned: FittedModel | None = None,
) -> tuple[Scorer, Fit]:
    """Fit the front end, or take the prior's, and then the model.

    The arguments are as for ``choose_and_fit``, and ``tuned`` is as in a ``FitTask``.
    """
    learned = prior.model.arrays() if prior else {}
    if prior:
        frontend = replace(frontend.with_nominal_amplitudes(facts), learned=prior.frontend.learned)
    else:
        frontend = FeatureStore(frontend, cache).fit(facts)
    again = not learner.model.family.takes_objective  # a network keeps its own copy
    trials = FeatureStore(frontend.for_training, cache).each(facts, again)
    splits = [(fold.train, fold.test) for fold in inner]
    task = FitTask(
        settings=learner.settings,
        shape=shape_of(learner.settings, frontend),
        trials=trials,
        inner=inner,
        cache=work_cache(learner, cache) if _shares_work(learner, frontend) else Cache(),
        key=digest(trials.keys, splits, *learned.values()),
        infos=[trial.info for trial in facts],
        prior=learned,
        tuned=tuned,
    )
    fit = learner.model.family.fit(task)
    return Scorer(learner, frontend, fit.model), fit


def _shares_work(learner: Learner, frontend: Frontend) -> bool:
    """Tell whether to cache work. A quick fit's on one fold's electrodes would fill the disk."""
    own = frontend.inputs.candidates not in ((), frontend.inputs.channels)
    return learner.model.family.takes_objective or not own


def work_cache(learner: Learner, cache: Cache) -> Cache:
    """Return the cache for a model's unfinished work: only on disk, and only for built-in code."""
    return Cache(None if learner.model.own else cache.folder)
