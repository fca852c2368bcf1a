"""Turns a listener's trials into EEG, attended speech and ignored speech, with none delayed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from aadkit.core.attention import UNKNOWN, Array
from aadkit.core.errors import error_context
from aadkit.core.lazy import LazyArray, Signal, read_all, read_padded
from aadkit.core.series import runs_of
from aadkit.core.study import Entry
from aadkit.core.trial import Trial
from aadkit.frontend.assembly import Frontend
from aadkit.frontend.facts import TrialFacts
from aadkit.frontend.inputs import resolve_inputs
from aadkit.frontend.settings import FrontendSettings
from aadkit.frontend.signals import LazyList, Signals
from aadkit.frontend.speech.feature import Feature
from aadkit.pipeline.feature_store import FeatureStore
from aadkit.store.cache import Cache

ROLES = ("attended", "ignored")
# Seconds by which the causal filter banks are late: the gammatone bands' mean group delay, and
# half a mel frame.
FILTER_BANK_DELAYS = {"envelope": 0.006, "onsets": 0.006, "gammatone": 0.006, "mel": 0.0125}
Runs = list[tuple[int, int]]


@dataclass(frozen=True, eq=False)
class PreparedListener:
    """One listener's trials, which wait in a cache as the front end left them."""

    subject: str
    facts: Sequence[TrialFacts]
    frontend: Frontend
    cache: Cache

    @classmethod
    def prepare(
        cls,
        trials: Sequence[tuple[Entry, TrialFacts]],
        settings: FrontendSettings,
        feature: Feature,
        cache: Cache,
    ) -> "PreparedListener":
        """Read the trials, and run the front end on the channels that they share."""
        facts = [known for _, known in trials]
        subject = facts[0].info.subject
        with error_context(f"Subject {subject}"):
            frontend = Frontend(settings, resolve_inputs(facts, settings), feature)
        store = FeatureStore(frontend, cache)
        for entry, known in trials:
            trial = _advanced(entry.read(), FILTER_BANK_DELAYS.get(settings.speech, 0.0))
            store.prepare(trial, known)
        return cls(subject, facts, store.fit(facts), cache)

    def with_features_of(self, other: "PreparedListener") -> "PreparedListener":
        """Take another listener's fitted speech feature, such as wav2vec's components.

        A feature must mean the same for everyone.
        """
        learned = self.frontend.learned | other.frontend.for_training.learned
        return replace(self, frontend=replace(self.frontend, learned=learned))

    @property
    def trials(self) -> LazyList[Signals]:
        """The preprocessed trials, each of which is read when it is used."""
        return FeatureStore(self.frontend, self.cache).each(self.facts)

    @property
    def trials_for_folds(self) -> LazyList[Signals]:
        """The trials, with bad channels interpolated by a rule that learns from no trial."""
        return FeatureStore(self.frontend.for_training, self.cache).each(self.facts)


def _advanced(trial: Trial, seconds: float) -> Trial:
    """Return the trial with any audio moved earlier by so many seconds."""
    count = round(seconds * trial.stream_rate)
    if not (trial.audio and count):
        return trial

    def advanced(stream: Signal) -> LazyArray:
        return LazyArray(
            stream.shape, stream.dtype, lambda a, b: read_padded(stream, a + count, b + count)
        )

    return replace(trial, stream_sources=list(map(advanced, trial.stream_sources)))


def by_role(signals: Signals) -> tuple[Array, Array]:
    """Sort a trial's speech into attended and ignored.

    A sound has the role that its talker had when it was played. The ignored talkers are summed, so
    they share one response, which is that to each of them.

    Returns
    -------
    speech : (time, role × feature)
        The attended features, followed by the ignored ones.
    known : (time,)
        True where the signals are valid and attention is known.
    """
    labels, speech = signals.labels, read_all(signals.speech)
    attended = speech[np.arange(len(labels)), labels]
    return np.hstack([attended, speech.sum(axis=1) - attended]), signals.valid & (labels != UNKNOWN)


def broadband(speech: Array) -> Array:
    """Average (time, role × feature) speech over its features, which gives (time, role)."""
    return np.asarray(speech.reshape(len(speech), len(ROLES), -1).mean(axis=2))


def centred(samples: Array, known: Array, dtype: type = float) -> Array:
    """Subtract the mean of the ``known`` rows from (time, column) samples, and zero the others."""
    found: Array = samples.astype(dtype)
    found -= known.astype(dtype) @ found / max(1, int(known.sum()))
    found[~known] = 0
    return found


def valid_runs(known: Array, lags: range) -> Runs:
    """Return the runs [start, stop) of times t at which t and every t − lag are ``known``."""
    inner = runs_of(known) + np.array([max(lags[-1], 0), min(lags[0], 0)])
    return [(start, stop) for start, stop in inner.tolist() if start < stop]
