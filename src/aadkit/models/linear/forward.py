"""The default model: does a talker's predicted response explain the EEG's innovation?

Background EEG is largely predictable from its own recent past, so that part is taken out first.
What remains, the innovation, is close to white noise plus the response, and a low-rank forward
model of the response is then close to the best detector. docs/methods.md has the steps.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from pydantic import Field
from scipy import linalg

from aadkit.core.attention import Array
from aadkit.core.options import Options
from aadkit.core.storage import Arrays, nest, unnest
from aadkit.frontend.filters import divide
from aadkit.models.base import Family, Fit, Graph, Shape, Task
from aadkit.models.linear.adaptation import Refitting
from aadkit.models.linear.graph import joint_correlation
from aadkit.models.linear.model import LinearModel, lag_count, pool_moments, solve_shrunk
from aadkit.models.linear.moments import Covariances, Lags, add, blend, covariances
from aadkit.models.settings import Settings
from aadkit.models.windows import score_trial, windows

FRONTEND = {
    "band": (0.5, 20),
    "order": 1,
    "clip": 3.5,
    "speech": "onsets",
}  # networks start from it too
_PAST_SECONDS = 0.125  # of EEG that predicts the next sample
_PAST_SHRINKAGE, _SPEECH_SHRINKAGE = 0.1, 0.5
_SPATIAL_SHRINKAGES = (0.5, 0.1, 0.02, 2.0)  # the first stands unless another is clearly better
_CLEARLY = 1.1
_POWER_FLOOR = 0.25  # for each sample; a prediction's usual power is near 1
_LATENCY, _LATENCY_SPREAD = 0.13, 0.12  # seconds; where responses are expected
_POPULATION_SECONDS = 120.0  # of a listener's own data that other listeners' response is worth


class ForwardOptions(Options):
    """``max_lag`` is in seconds. ``shrinkage`` is the spatial one; by default it is chosen."""

    max_lag: float = Field(0.39, ge=0, le=0.5)
    components: int = Field(12, ge=1)
    shrinkage: float | None = Field(None, ge=1e-4)


class Tuning(NamedTuple):
    """What ``solve`` needs besides covariances: the working rate in Hz, the number of components
    and the spatial shrinkage."""

    rate: float
    components: int
    shrinkage: float


@dataclass(frozen=True, eq=False)
class ForwardModel(LinearModel):
    """Both kinds of filter end at the newest sample, and ``weights`` are each component's gain.

    ``memory`` holds the covariances that it came from, for adapting it, with ``rows`` set to
    the number of a new listener's samples that they are worth; fold records leave them out.
    """

    memory: Covariances | None
    tuning: Tuning
    adapts = True

    @property
    def context(self) -> int:
        return max(len(self.eeg_filters), len(self.speech_filters)) - 1

    @property
    def speech_delay(self) -> int:
        """The speech filters themselves reach back to the sound that the EEG answers to."""
        return 0

    @property
    def lags(self) -> Lags:
        """The layout of its covariances."""
        return Lags(len(self.eeg_filters), len(self.speech_filters), forward=True)

    def compare(self, response: Array, sound: Array, ends: Array, samples: int) -> Array:
        """(n, talker): a correlation over all components at once.

        A floor under the prediction's power keeps a talker who is nearly silent near zero.
        """
        gains = self.weights
        match = windows(np.einsum("td,tkd->tk", response * gains, sound), ends, samples).sum(-1)
        heard = windows(np.tensordot(np.square(sound), gains**2, 1), ends, samples).sum(-1)
        seen = windows(np.square(response) @ gains**2, ends, samples).sum(-1)
        return divide(match, np.sqrt((heard + _POWER_FLOOR * samples) * seen[:, None]))

    def adapter(self, rate: float) -> Refitting:
        return Refitting(self, self.adapted, self.lags, rate)

    def adapted(self, own: Covariances) -> "ForwardModel":
        """The model for a listener with these covariances, given this one as the prior."""
        return solve(with_prior(own, self.memory), self.lags, [self.tuning])[0]

    def graph(self, example: Arrays) -> Graph:
        samples = example["eeg"].shape[1] - self.context
        return self._graph(example, joint_correlation(_POWER_FLOOR * samples))

    def arrays(self) -> Arrays:
        stored = super().arrays() | {"recipe": np.array(self.tuning, float)}
        if kept := self.memory:
            memory = {"eeg": kept.eeg, "cross": kept.cross, "speech": kept.speech}
            stored |= nest("memory", {**memory, "rows": np.asarray(kept.rows)})
        return stored


def restore(settings: Settings, shape: Shape, arrays: Arrays) -> ForwardModel:
    """Rebuild a model from its arrays."""
    memory = None
    if kept := unnest("memory", arrays):
        memory = Covariances(kept["eeg"], kept["cross"], kept["speech"], kept["rows"].item())
    rate, components, shrinkage = arrays["recipe"].tolist()
    return ForwardModel(
        eeg_filters=arrays["eeg_filters"],
        speech_filters=arrays["speech_filters"],
        weights=arrays["weights"],
        pattern=arrays["pattern"],
        memory=memory,
        tuning=Tuning(rate, int(components), shrinkage),
    )


def with_prior(own: Covariances, prior: Covariances | None) -> Covariances:
    """A response takes minutes to measure, but a listener's background only seconds."""
    if prior is None:
        return own
    background = blend(own, replace(prior, rows=prior.rows / 12))
    return replace(blend(own, prior), eeg=background.eeg)


def _whitener(covariance: Array, shrinkage: float) -> tuple[Array, Array]:
    """A shrunk whitening matrix, and the variance that it leaves in each direction."""
    variances, axes = linalg.eigh(covariance, check_finite=False)
    shrunk = variances + max(shrinkage * variances.mean(), 1e-30)
    return axes / np.sqrt(shrunk), np.maximum(variances, 0) / shrunk


def _innovation(moments: Covariances, lags: Lags) -> Array:
    """(lag × channel, channel): the newest EEG sample, less its prediction from the past."""
    channels = len(moments.eeg) // lags.eeg
    past, now = slice(None, -channels), slice(-channels, None)
    predictor = solve_shrunk(
        moments.eeg[past, past].copy(), moments.eeg[past, now], _PAST_SHRINKAGE
    )
    return np.vstack([-predictor, np.eye(channels)])


def _speech_whitener(moments: Covariances, lags: Lags, rate: float) -> tuple[Array, Array]:
    """Scaling a lag down before shrinking is a prior that its response is small."""
    spread = np.sqrt(moments.speech.diagonal()[: len(moments.speech) // lags.speech])
    taper = np.exp(-0.5 * ((np.arange(lags.speech) / rate - _LATENCY) / _LATENCY_SPREAD) ** 2)
    scale = np.outer(taper, divide(np.ones(()), spread)).ravel()
    whitener, left = _whitener(moments.speech * np.outer(scale, scale), _SPEECH_SHRINKAGE)
    return scale[:, None] * whitener, left


def solve(moments: Covariances, lags: Lags, tunings: Sequence[Tuning]) -> list[ForwardModel]:
    """One model for each tuning. They have one rate, and share most of the work."""
    innovation = _innovation(moments, lags)
    speech_side, speech_left = _speech_whitener(moments, lags, tunings[0].rate)
    remainder, cross = (
        innovation.T @ moments.eeg @ innovation,
        innovation.T @ moments.cross @ speech_side,
    )
    channels = len(remainder)
    models = []
    for tuning in tunings:
        spatial, eeg_left = _whitener(remainder, tuning.shrinkage)
        left, gains, right = linalg.svd(spatial.T @ cross, full_matrices=False)
        # Noise alone gives singular values up to about this edge. It falls as the data grow, and
        # lets weaker components in.
        sizes = [eeg_left.sum() * speech_left.max(), speech_left.sum() * eeg_left.max()]
        edge = np.sqrt(np.divide(sizes, moments.rows)).sum()
        count = min(tuning.components, len(gains))
        gains = divide(gains**5, gains**4 + edge**4)[:count]
        model = ForwardModel(
            eeg_filters=(innovation @ spatial @ left[:, :count]).reshape(lags.eeg, channels, count),
            speech_filters=(speech_side @ right[:count].T).reshape(lags.speech, -1, count),
            weights=divide(gains, np.asarray(np.linalg.norm(gains))),
            pattern=moments.cross[-channels:].reshape(channels, lags.speech, -1)[:, :, 0].T,
            memory=moments,
            tuning=tuning,
        )
        models.append(model)
    return models


def _agreement(model: ForwardModel, unseen: Covariances) -> float:
    """The model's mean score on unseen data, over the spread that noise would give it."""
    x, y = (f.reshape(-1, len(model.weights)) for f in (model.eeg_filters, model.speech_filters))
    noise = model.weights @ ((x.T @ unseen.eeg @ x) * (y.T @ unseen.speech @ y)) @ model.weights
    return float(np.diag(x.T @ unseen.cross @ y) @ model.weights / np.sqrt(max(noise, 1e-30)))


def _choose(
    tunings: Sequence[Tuning], splits: Sequence[tuple[Covariances, Covariances]], lags: Lags
) -> Tuning:
    """With minutes of data, cross-validation is noisy enough to lose to a sensible default."""
    if len(tunings) == 1 or not splits:
        return tunings[0]
    scores = np.sum(
        [[_agreement(m, b) for m in solve(a, lags, tunings)] for a, b in splits], axis=0
    )
    best = int(np.argmax(scores))
    return tunings[best if scores[best] > _CLEARLY * abs(scores[0]) else 0]


def fit(task: Task) -> Fit:
    """Fit on all trials, and again without each inner fold for out-of-fold evidence."""
    options, rate = ForwardOptions.parse(task.settings.options), task.settings.frontend.rate
    lags = Lags(lag_count(_PAST_SECONDS, rate), lag_count(options.max_lag, rate), forward=True)
    prior = restore(task.settings, task.shape, task.prior).memory if task.prior else None
    pools = pool_moments(task, lags)

    def pooled(n: int, training: bool) -> Covariances | None:
        parts = [sums for side, sums in pools.items() if side[n] == training and sums["rows"]]
        return covariances(add(parts)) if parts else None

    sides = [(fold, pooled(n, True), pooled(n, False)) for n, fold in enumerate(task.inner)]
    inner = [(fold, with_prior(train, prior), rest) for fold, train, rest in sides if train]
    shrinkages = [options.shrinkage] if options.shrinkage else _SPATIAL_SHRINKAGES
    tunings = [Tuning(rate, options.components, value) for value in shrinkages]
    tuning = _choose(tunings, [(train, rest) for _, train, rest in inner if rest], lags)

    everything = with_prior(covariances(add(pools.values())), prior)
    (model,) = solve(everything, lags, [tuning])
    if task.listeners > 1:
        worth = min(everything.rows, _POPULATION_SECONDS * rate)
        model = replace(model, memory=replace(everything, rows=worth))
    held_out = []
    for fold, train, _ in inner:
        (without,) = solve(train, lags, [tuning])
        held_out += [score_trial(without, task.settings, task.trials[i]) for i in fold.test]
    return Fit(model, [], held_out)


FAMILY = Family(
    ForwardOptions,
    fit,
    restore,
    {"frontend": FRONTEND},
    takes_prior=True,
)
