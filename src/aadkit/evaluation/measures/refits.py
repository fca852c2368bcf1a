"""The controls of a model that reads no speech, which refit it where it should learn nothing.

Shifting the speech cannot touch such a model. What flatters it is a recording's fingerprint, which
permuted labels show, and gaze, which the eye channels show.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from aadkit.core.attention import UNKNOWN, Array, Attention
from aadkit.core.errors import InputError
from aadkit.evaluation.measures.metrics import window_accuracy
from aadkit.evaluation.measures.recordings import PERMUTATIONS, PermutedSpan, Span, spans
from aadkit.frontend.assembly import Frontend
from aadkit.frontend.facts import TrialFacts
from aadkit.frontend.signals import LazyList, Signals
from aadkit.models.base import FitTask
from aadkit.models.windows import score_trial
from aadkit.pipeline.config import Learner
from aadkit.pipeline.feature_store import FeatureStore
from aadkit.pipeline.scorer import shape_of
from aadkit.store.cache import Cache

_NETWORK_DRAWS = 3  # each is a whole training
_KEPT_BYTES = 256 * 2**20  # of signals that stay in memory from one draw to the next


@dataclass(frozen=True, eq=False)
class Refit:
    """One fold's prepared trials, to be fitted and tested with other labels."""

    learner: Learner
    frontend: Frontend
    train: Sequence[TrialFacts]
    test: Sequence[TrialFacts]
    signals: LazyList[Signals]

    @classmethod
    def of(
        cls,
        learner: Learner,
        frontend: Frontend,
        train: Sequence[TrialFacts],
        test: Sequence[TrialFacts],
        cache: Cache,
    ) -> "Refit":
        """Load a fold's trials from the cache, and keep as many in memory as the limit allows.

        The ``frontend`` is already fitted. It learns nothing from labels, and so serves every draw.
        """
        sides = [
            FeatureStore(frontend.for_training, cache).each(train),
            FeatureStore(frontend, cache).each(test),
        ]
        shape, room, loaders = shape_of(learner.settings, frontend), float(_KEPT_BYTES), []
        for trial, load in zip([*train, *test], [x for s in sides for x in s.loaders], strict=True):
            room -= 4 * trial.duration * shape.rate * shape.columns
            loaders.append(partial(replace, load()) if room > 0 else load)
        return cls(learner, frontend, train, test, LazyList(loaders))

    def accuracy(self, labels: Iterable[Span]) -> Array:
        """Fit the model with only these labels, and return each test trial's window accuracy."""
        own, settings = defaultdict(list), self.learner.settings
        for span in labels:
            own[span.trial].append(span)
        pairs = enumerate([*self.train, *self.test])
        trials = LazyList([partial(self._labelled, n, own[trial.key]) for n, trial in pairs])
        task = FitTask(
            settings=settings,
            shape=shape_of(settings, self.frontend),
            trials=trials.take(range(len(self.train))),
            infos=[trial.info for trial in self.train],
        )
        model = self.learner.model.family.fit(task).model
        tested = trials.take(range(len(self.train), len(trials)))
        return np.array([window_accuracy([score_trial(model, settings, s)]) for s in tested])

    def _labelled(self, index: int, labels: Sequence[Span]) -> Signals:
        events = {s.stop: UNKNOWN for s in labels} | {s.start: s.talker for s in labels}
        signals, ordered = self.signals[index], sorted(events.items())
        return replace(signals, attention=Attention.of(ordered))


def balance_classes(labels: Sequence[Span], talkers: Iterable[int], hop: float) -> list[Span]:
    """Balance the classes, by shortening spans until each talker has as long as the rarest.

    Parameters
    ----------
    labels
        The spans to shorten.
    talkers
        The talkers among whom the rarest is sought.
    hop
        The seconds to whose multiples the spans are cut.
    """
    totals: dict[int, float] = defaultdict(float)
    for span in labels:
        totals[span.talker] += span.stop - span.start
    least = min((totals[k] for k in talkers), default=0.0)
    kept, owed = [], dict.fromkeys(totals, 0.0)
    for span in labels:
        length = span.stop - span.start
        owed[span.talker] += length * least / totals[span.talker]
        if (seconds := min(length, round(owed[span.talker] / hop) * hop)) > 0:
            owed[span.talker] -= seconds
            kept.append(span._replace(stop=span.start + seconds))
    return kept


def with_permuted_labels(refit: Refit, permuted: Mapping[str, Sequence[PermutedSpan]]) -> Array:
    """Return the (test trial, draw) accuracy of fits to permuted labels.

    Leaving the test trials out tilts what is left: toward the other labels, and so that they agree
    with the true ones or oppose them. A real signal would then score off chance. So each true
    talker's training time is cut until every label has the same share of it. The accuracy is NaN
    where too few recordings leave nothing to learn from.
    """
    train, test = ([r for t in side for r in permuted[t.key]] for side in (refit.train, refit.test))
    talkers, hop = range(refit.frontend.inputs.talkers), refit.learner.settings.hop
    draws = _NETWORK_DRAWS if refit.learner.model.family.takes_objective else PERMUTATIONS
    accuracy = np.full((len(refit.test), draws), np.nan)
    for draw in range(draws if refit.train else 0):  # a saved decoder has no training trials here
        labels = [r.span._replace(talker=r.labels[draw]) for r in test]
        for true in talkers:
            own = [r.span._replace(talker=r.labels[draw]) for r in train if r.span.talker == true]
            labels += balance_classes(own, talkers, hop)
        with suppress(InputError):  # the fit with all the labels has succeeded
            accuracy[:, draw] = refit.accuracy(labels)
    return accuracy


def with_true_labels(refit: Refit) -> Array:
    """Return the (test trial,) accuracy of a fit to the true labels.

    The training classes are balanced, so that guessing the usual talker gets chance.
    """
    train, test = ([s for t in side for s in spans(t)] for side in (refit.train, refit.test))
    return refit.accuracy(
        balance_classes(train, {s.talker for s in train}, refit.learner.settings.hop) + test
    )
