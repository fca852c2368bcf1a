"""Learners, which turn the training side of a split into a scorer and its record."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

from aadkit.core.evidence import Evidence
from aadkit.core.study import Fold
from aadkit.evaluation.measures.metrics import count_correct_windows
from aadkit.evaluation.record import Record
from aadkit.frontend.assembly import Frontend
from aadkit.frontend.facts import TrialFacts
from aadkit.models.base import Fit, Unsavable
from aadkit.pipeline.config import Learner
from aadkit.pipeline.electrodes import fewest, inputs_for, narrowed
from aadkit.pipeline.feature_store import FeatureStore
from aadkit.pipeline.fitting import choose_and_fit, fit_scorer, work_cache
from aadkit.pipeline.provenance import Provenance
from aadkit.pipeline.scorer import Scorer
from aadkit.store.arrays import Arrays
from aadkit.store.cache import Cache
from aadkit.store.digests import digest
from aadkit.trackers.base import Tracker
from aadkit.trackers.selection import fit_tracker


@dataclass(frozen=True, eq=False)
class Sides:
    """The examined trials of one split, whose features wait in the feature store.

    Attributes
    ----------
    frontend
        The front end that they were prepared for.
    train, test, borrowed, peers
        As in a ``Split``.
    nested
        The function that splits the training trials again.
    common
        If it shares its tuning with other folds, the sides of a fit on their common trials.
    """

    frontend: Frontend
    train: tuple[TrialFacts, ...]
    test: tuple[TrialFacts, ...]
    borrowed: tuple[TrialFacts, ...]
    peers: tuple[TrialFacts, ...]
    nested: Callable[[Sequence[TrialFacts]], list[Fold]]
    common: "Sides | None" = None

    @cached_property
    def inner(self) -> list[Fold]:
        """The inner folds, which are seldom needed where the tuning is shared."""
        return self.nested(self.train)

    @property
    def tuning(self) -> "Sides":
        """The sides whose inner folds give the held-out evidence."""
        return self.common or self

    @cached_property
    def key(self) -> str:
        """A hash of all that a fit learns from, in which the test trials have no part."""
        store = FeatureStore(self.frontend)
        inner = [(fold.train, fold.test) for fold in self.tuning.inner]
        trials = [list(map(store.key, side)) for side in (self.train, self.borrowed, self.peers)]
        return digest(trials, inner, self.common and self.common.key)

    def evidence(self, scorer: Scorer, cache: Cache) -> list[Evidence]:
        """Score the test trials."""
        return list(map(scorer.evidence, FeatureStore(scorer.frontend, cache).each(self.test)))


class Learning:
    """How a run comes by its scorer and its trackers.

    Attributes
    ----------
    learner
        The model and the settings that describe it.
    """

    learner: Learner

    @property
    def key(self) -> object:
        """All that its outcome depends on, besides the trials and the code."""
        raise NotImplementedError

    @property
    def provenance(self) -> Provenance:
        """What it was trained on before the study began."""
        return Provenance()

    @property
    def described(self) -> dict[str, Any]:
        """The fields of ``FitEntry`` that are particular to it."""
        return {}

    def pinned(self) -> Self:
        """Return the same with each learner ``pinned``, where that is still to be done."""
        return self

    def for_run(self, subject: str, repeat: int) -> Self:
        """Return what serves one listener in one repeat."""
        raise NotImplementedError

    def frontend(self, montage: Sequence[TrialFacts]) -> Frontend:
        """Return the front end for which the trials are to be prepared."""
        return self.learner.frontend(inputs_for(self.learner, montage))

    @property
    def frontend_kind(self) -> Hashable:
        """All that its front end depends on, besides the trials."""
        settings, family = self.learner.settings, self.learner.model.family
        return settings.frontend, settings.electrodes, self.learner.feature, family.reads_speech

    def learn(self, sides: Sides, cache: Cache) -> tuple[Scorer, Record]:
        """Return the scorer, and the record of its evidence."""
        raise NotImplementedError

    def restore(self, record: Record) -> Scorer:
        """Return the scorer that left this record."""
        settings = record.settings.model_copy(update={"device": self.learner.settings.device})
        learner = replace(self.learner, settings=settings)
        return Scorer.restore(learner, record.inputs, record.arrays)

    def tracker(self, spec: str, unfitted: Tracker, held_out: Sequence[Evidence]) -> Tracker:
        """Return the fitted form of the tracker that was asked for as ``spec``."""
        settings = self.learner.settings
        return fit_tracker(unfitted, held_out, settings.seed, settings.device)


@dataclass(frozen=True, eq=False)
class Training(Learning):
    """Fits a model on the training trials, as ``Decoder.fit`` does."""

    learner: Learner

    @property
    def key(self) -> object:
        """Its settings."""
        return self.learner.settings.key

    def pinned(self) -> Self:
        return replace(self, learner=self.learner.pinned())

    def for_run(self, subject: str, repeat: int) -> Self:
        """Return the same with the seed of this repeat."""
        return replace(self, learner=reseeded(self.learner, repeat))

    def learn(self, sides: Sides, cache: Cache) -> tuple[Scorer, Record]:
        """Fit the model, and score the test trials."""
        scorer, fitted = fit_on(self.learner, sides, cache)
        return scorer, record_of(scorer, fitted, sides, cache)


def reseeded(learner: Learner, repeat: int) -> Learner:
    """Return a learner for this repeat, from 1. The first has the user's seed."""
    seed = (learner.settings.seed + repeat - 1) % 2**32
    return replace(learner, settings=learner.settings.model_copy(update={"seed": seed}))


def fit_on(learner: Learner, sides: Sides, cache: Cache) -> tuple[Scorer, Fit]:
    """Fit a learner on the training side, from a prior if there are borrowed trials.

    The runs of a job that learn from the same trials in the same way get the same fit.
    """
    if learner.model.own:  # its settings do not tell it from another
        return _fit_on(learner, sides, cache)
    key = digest(sides.key, learner.settings.key)
    return cache.remember(key, partial(_fit_on, learner, sides, cache))


def _fit_on(learner: Learner, sides: Sides, cache: Cache) -> tuple[Scorer, Fit]:
    """Take the tuning and the held-out evidence from a fit on any common trials.

    Those hold no test trial of any fold that shares them. Where that fit corrects offsets, the
    other training trials may have some too, so the fold does all its own work.
    """
    if sides.common and not (tuned := fit_on(learner, sides.common, cache)[1]).offsets:
        scorer, fitted = fit_scorer(
            learner, sides.frontend, sides.train, inner=(), cache=cache, tuned=tuned.model
        )
        return scorer, replace(fitted, held_out=tuned.held_out)
    listeners = dict.fromkeys(trial.info.subject for trial in sides.peers)
    return choose_and_fit(
        learner,
        sides.frontend,
        sides.train,
        inner=sides.inner,
        cache=cache,
        prior=partial(_population_prior, learner, sides.borrowed, cache),
        peers=[[t for t in sides.peers if t.info.subject == subject] for subject in listeners],
    )


def record_of(scorer: Scorer, fitted: Fit, sides: Sides, cache: Cache) -> Record:
    """Score the test trials, and gather all that a run leaves."""
    test = sides.evidence(scorer, cache)
    arrays: Arrays = {}
    with suppress(Unsavable):  # the evidence is all that the results need
        arrays = scorer.arrays()
    return Record(
        settings=scorer.settings,
        inputs=scorer.inputs,
        arrays=arrays,
        curve=fitted.curve,
        held_out=fitted.held_out,
        offsets=fitted.offsets,
        test=test,
        by_electrodes=_by_electrodes(scorer, sides, test, cache)
        if scorer.inputs.candidates
        else (),
    )


def _by_electrodes(
    scorer: Scorer, sides: Sides, test: Sequence[Evidence], cache: Cache
) -> list[tuple[int, float, int]]:
    """Count the correct and the labelled test windows for each number of electrodes.

    A model that is quick to fit is also tried on the best 2, 4, 8 … electrodes, and on all.
    """
    learner, chosen = scorer.learner, replace(sides.frontend, inputs=scorer.inputs)
    channels, tried = chosen.inputs.channels, {len(chosen.inputs.channels): test}
    if not learner.model.family.takes_objective:
        counts = [2**n for n in range(len(channels).bit_length()) if 2**n >= fewest(chosen.inputs)]
        for frontend in [*(narrowed(chosen, channels[:n]) for n in counts), sides.frontend]:
            if (count := len(frontend.inputs.channels)) not in tried:
                prior = _population_prior(learner, sides.borrowed, cache, frontend)
                other, _ = fit_scorer(
                    learner, frontend, sides.train, inner=sides.inner, cache=cache, prior=prior
                )
                tried[count] = sides.evidence(other, cache)
    return [(count, *count_correct_windows(own)) for count, own in sorted(tried.items())]


def _population_prior(
    learner: Learner, borrowed: Sequence[TrialFacts], cache: Cache, frontend: Frontend
) -> Scorer | None:
    """Fit the prior on the borrowed trials, if any. Runs that borrow the same ones share it."""
    if not borrowed:
        return None
    learner = replace(learner, settings=learner.settings.model_copy(update={"holdout": "none"}))
    kept, trials = work_cache(learner, cache), list(map(FeatureStore(frontend).key, borrowed))
    if found := kept.get(key := digest("population", trials, learner.settings.key)):
        return Scorer.restore(learner, frontend.inputs, found[0])
    scorer, _ = fit_scorer(learner, frontend, borrowed, inner=(), cache=cache)
    kept.put(key, scorer.arrays())
    return scorer
