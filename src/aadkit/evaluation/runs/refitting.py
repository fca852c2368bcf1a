"""Prepares and runs one fold's controls for a model that reads no speech."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np

from aadkit.core.attention import Array
from aadkit.core.errors import InputError
from aadkit.core.progress import log
from aadkit.core.study import Entry
from aadkit.core.trial import Trial
from aadkit.evaluation.measures.controls import EYES, PERMUTED
from aadkit.evaluation.measures.recordings import PermutedSpan
from aadkit.evaluation.measures.refits import Refit, with_permuted_labels, with_true_labels
from aadkit.evaluation.record import ControlDraws
from aadkit.frontend.assembly import Frontend
from aadkit.frontend.examination import eyes_alone
from aadkit.frontend.facts import TrialFacts
from aadkit.frontend.inputs import resolve_inputs
from aadkit.pipeline.config import Learner
from aadkit.pipeline.feature_store import FeatureStore
from aadkit.store.cache import Cache
from aadkit.store.digests import digest

# With so few channels, a reference, a running scale or the removal of blinks would take out the
# very thing that is looked for.
_FOR_EYES = {
    "channels": (),
    "exclude": (),
    "reference": "none",
    "each_side": False,
    "scaling": "none",
    "noisy": 0.0,
}


def eye_frontend(frontend: Frontend, trials: Sequence[TrialFacts]) -> Frontend | None:
    """Return a front end with the same filters for the eye channels.

    It is None unless the trials that have eye channels share at least one.
    """
    settings = frontend.settings.model_copy(update=_FOR_EYES)
    if eyes := eyes_of(trials):
        with suppress(InputError):
            inputs = resolve_inputs(eyes, settings)
            inputs = inputs.model_copy(update={"talkers": frontend.inputs.talkers})
            return replace(frontend, settings=settings, inputs=inputs)
    return None


def eyes_of(trials: Sequence[TrialFacts]) -> list[TrialFacts]:
    """Return the facts of the eye channels alone, for the trials that have any."""
    return [trial.eyes for trial in trials if trial.eyes]


def eye_entries(entries: Sequence[Entry], trials: Sequence[TrialFacts]) -> dict[str, Entry]:
    """Return an entry that reads only the eye channels, by key, for each trial that has any."""
    pairs = zip(entries, trials, strict=True)
    return {t.eyes.key: Entry(t.info, partial(_read_eyes, entry)) for entry, t in pairs if t.eyes}


def _read_eyes(entry: Entry) -> Trial:
    return cast(Trial, eyes_alone(entry.read()))


def _within(labels: Sequence[PermutedSpan], trial: TrialFacts) -> list[PermutedSpan]:
    """Keep the labels that lie in a trial, which may have been cut short."""
    inside = (label for label in labels if label.span.start < trial.duration)
    return [replace(r, span=r.span._replace(stop=min(r.span.stop, trial.duration))) for r in inside]


@dataclass(frozen=True, eq=False)
class Refitting:
    """One fold's trials, their permuted ``labels`` by key, and any front end for the eyes."""

    train: Sequence[TrialFacts]
    test: Sequence[TrialFacts]
    labels: Mapping[str, Sequence[PermutedSpan]]
    eyes: Frontend | None

    @classmethod
    def of(
        cls,
        train: Sequence[TrialFacts],
        test: Sequence[TrialFacts],
        labels: Mapping[str, Sequence[PermutedSpan]],
        eyes: Frontend | None,
    ) -> "Refitting":
        """Keep only this fold's part of a study's labels, since it is sent to a worker."""
        return cls(train, test, {t.key: _within(labels[t.key], t) for t in [*train, *test]}, eyes)

    @property
    def key(self) -> str:
        """A hash of what the controls depend on, and the fit itself does not."""
        trials = [*self.train, *self.test]
        labels = [(r.recording, r.labels, r.only) for t in trials for r in self.labels[t.key]]
        return digest(
            labels, list(map(FeatureStore(self.eyes).key, eyes_of(trials))) if self.eyes else []
        )

    def draws(self, learner: Learner, frontend: Frontend, cache: Cache) -> ControlDraws:
        """Refit on permuted labels and on any eye channels, given the fold's fitted front end."""
        refit = Refit.of(learner, frontend, self.train, self.test, cache)
        accuracy = {PERMUTED: with_permuted_labels(refit, self.labels)}
        if eyes_of(self.test):
            accuracy[EYES] = self._with_eyes(learner, cache)
        tested = [self.labels[trial.key] for trial in self.test]
        trained = {(t.info.subject, r.span.talker) for t in self.train for r in self.labels[t.key]}
        only = {
            (t.info.subject, r.span.talker) for t in self.test for r in self.labels[t.key] if r.only
        }
        recordings = [own[0].recording if own else "" for own in tested]
        return ControlDraws(accuracy, recordings=recordings, confounded=bool(only & trained))

    def _with_eyes(self, learner: Learner, cache: Cache) -> Array:
        """Return the (test trial, 1) accuracy on the eye channels; NaN if absent or unusable."""
        accuracy, train = np.full((len(self.test), 1), np.nan), eyes_of(self.train)
        if self.eyes and train:
            fitted = FeatureStore(self.eyes, cache).fit(train)
            refit = Refit.of(learner, fitted, train, eyes_of(self.test), cache)
            try:
                accuracy[[bool(trial.eyes) for trial in self.test], 0] = with_true_labels(refit)
            except Exception:  # a user's model may count on its usual channels, and raise anything
                log.debug("The model fails on the eye channels.", exc_info=True)
        return accuracy
