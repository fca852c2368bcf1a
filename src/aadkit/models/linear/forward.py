"""The default model: a low-rank forward model (TRF) with a prewhitened matched filter.

Background EEG is largely predictable from its own recent past, so a vector autoregression takes
that part out first. What remains, the innovation, is close to white noise plus the response.
Matching it with each talker's predicted response is then close to the best detector.
docs/methods.md has the steps.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np
from pydantic import Field
from scipy import linalg

from aadkit.core.attention import Array
from aadkit.core.options import Options
from aadkit.frontend.filters import safe_divide
from aadkit.models.base import Family, Fit, FitTask, Graph, Offset, Shape
from aadkit.models.linear import offsets, whitening
from aadkit.models.linear.adaptation import Refitting
from aadkit.models.linear.graph import joint_correlation
from aadkit.models.linear.model import LinearModel, check_size, lag_count
from aadkit.models.linear.moments import Covariances, Lags, blend, condensed, expanded, recent
from aadkit.models.linear.pools import Keys, Pools, held_out_evidence
from aadkit.models.settings import FitSettings
from aadkit.models.windows import windows
from aadkit.store.arrays import Arrays, nest, unnest

FRONTEND = {
    "band": (0.5, 20),
    "order": 1,
    "clip": 3.5,
    "centre": 4.0,
    "speech": "onsets",
}  # networks start from it too
_PAST_SECONDS = 0.125  # of EEG that predicts the next sample
_SPATIAL_SHRINKAGES = (0.5, 0.1, 0.02, 2.0)  # the first stands unless another is clearly better
_CLEARLY = 1.1
_POPULATION_SECONDS = 120.0  # of a listener's own data that other listeners' response is worth


class ForwardOptions(Options):
    """The settings of the default model.

    Attributes
    ----------
    max_lag
        The length of the response in seconds.
    components
        The rank of the forward model.
    shrinkage
        That of the spatial covariance. By default it is chosen by cross-validation.
    max_delay
        The seconds by which the EEG may be early or late in decoding.
    aligned
        Whether training recordings are searched for offsets of up to that much, and corrected.
    """

    max_lag: float = Field(0.39, ge=0, le=0.5)
    components: int = Field(12, ge=1)
    shrinkage: float | None = Field(None, ge=1e-4)
    max_delay: float = Field(0.25, ge=0, le=1)
    aligned: bool = True

    def lags(self, rate: float) -> Lags:
        """Return the layout of the covariances at this working rate in Hz."""
        return Lags(lag_count(_PAST_SECONDS, rate), lag_count(self.max_lag, rate), forward=True)


class Norm(NamedTuple):
    """What stands for the power of a talker's predicted response in a score's denominator.

    That is its ``own`` share of the real power, plus a ``floor`` for each sample. The usual power
    is near 1.
    """

    own: float
    floor: float


# A window in which a talker says more is better evidence, which a correlation would level out.
_USUAL_POWER = Norm(0.0, 1.0)


class Tuning(NamedTuple):
    """The hyperparameters of ``solve``: the working rate in Hz, the rank, and the shrinkage."""

    rate: float
    components: int
    shrinkage: float


@dataclass(frozen=True, eq=False)
class ForwardModel(LinearModel):
    """The fitted default model. Both kinds of filter end at the newest sample.

    Attributes
    ----------
    weights : (component,)
        Each component's gain, which is its denoised singular value.
    memory
        The ``condensed`` covariances that it came from, for adapting it. Their ``rows`` are the
        number of a new listener's samples that they are worth. Folds' records leave them out.
    tuning, norm
        Its hyperparameters, and the normalisation of its scores.
    """

    memory: Covariances | None
    tuning: Tuning
    norm: Norm = _USUAL_POWER
    reach: int | None = None
    scatter: float = 0.0
    adapts = scores_add = True

    @property
    def context(self) -> int:
        return max(len(self.eeg_filters), len(self.speech_filters)) - 1

    @property
    def speech_delay(self) -> int:
        """No delay: the speech filters reach back to the sound that the EEG answers to."""
        return 0

    @property
    def lags(self) -> Lags:
        """The layout of its covariances."""
        return Lags(len(self.eeg_filters), len(self.speech_filters), forward=True)

    def compare(self, response: Array, sound: Array, ends: Array, samples: int) -> Array:
        """Return (window, talker) scores: a correlation over all components; see ``Norm``."""
        gains = self.weights
        match = windows(np.einsum("td,tkd->tk", response * gains, sound), ends, samples).sum(-1)
        speech_power = windows(np.tensordot(np.square(sound), gains**2, 1), ends, samples).sum(-1)
        eeg_power = windows(np.square(response) @ gains**2, ends, samples).sum(-1)
        return safe_divide(
            match, np.sqrt(self._floored(speech_power, samples) * eeg_power[:, None])
        )

    def estimates(self, response: Array) -> Array:
        return np.asarray(response * self.weights)

    def _floored(self, speech_power: Array | float, samples: int) -> Array | float:
        return self.norm.own * speech_power + self.norm.floor * samples

    def shifted(self, eeg: Array, speech: Array, ends: Array, samples: int, reach: int) -> Array:
        if not len(ends):
            return np.zeros((0, 2 * reach + 1, speech.shape[1]))
        response, sound = self.components(eeg, speech)
        weighted, first = response * self.weights, max(0, ends[0] - samples)
        # Each sample meets the other side's recent past: (time, delay, talker) products.
        early = recent(weighted, reach + 1)[first:] @ sound[first:].swapaxes(1, 2)
        past_sound = recent(sound, reach + 1)[first:].reshape(len(early), -1, sound.shape[2])
        late = (past_sound @ weighted[first:, :, None]).reshape(early.shape)
        match = _sums(np.concatenate([early, late[:, -2::-1]], axis=1), ends - first, samples)
        # The side that is held back has the power of an earlier window.
        delays = np.arange(-reach, reach + 1)
        eeg_ends = ends[:, None] + np.minimum(delays, 0)
        eeg_power = _sums(np.vecdot(weighted, weighted), eeg_ends, samples)[:, :, None]
        speech_power: Array | float = 0.0
        if self.norm.own:
            speech_ends = ends[:, None] - np.maximum(delays, 0)
            speech_power = _sums(np.square(sound) @ self.weights**2, speech_ends, samples)
        return safe_divide(match, np.sqrt(self._floored(speech_power, samples) * eeg_power))

    def adapter(self, rate: float) -> Refitting:
        return Refitting(self, self.adapted, self.lags, rate)

    def adapted(self, own: Covariances) -> "ForwardModel":
        """Return the model for a listener with these covariances, with this one as prior."""
        (model,) = solve(with_prior(own, self.memory), self.lags, [self.tuning])
        return replace(model, norm=self.norm, reach=self.reach, scatter=self.scatter)

    def graph(self, example: Arrays) -> Graph:
        samples = example["eeg"].shape[1] - self.context
        return self._graph(example, joint_correlation(self.norm.own, self.norm.floor * samples))

    def arrays(self) -> Arrays:
        stored = super().arrays() | {
            "recipe": np.array(self.tuning, float),
            "norm": np.array(self.norm),
            "scatter": np.array(self.scatter),
        }
        if self.reach is not None:
            stored["reach"] = np.array(self.reach)
        if kept := self.memory:
            memory = {"eeg": kept.eeg, "cross": kept.cross, "speech": kept.speech}
            stored |= nest("memory", {**memory, "rows": np.asarray(kept.rows)})
        return stored


def _sums(series: Array, ends: Array, samples: int) -> Array:
    """Sum the ``samples`` rows before each index, with zeros before the start."""
    total = np.zeros((len(series) + 1, *series.shape[1:]))
    np.add.accumulate(series, out=total[1:])
    sums: Array = total.take(ends, 0, mode="clip") - total.take(ends - samples, 0, mode="clip")
    return sums


def restore(settings: FitSettings, shape: Shape, arrays: Arrays) -> ForwardModel:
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
        norm=Norm(*arrays["norm"].tolist()),
        reach=arrays["reach"].item() if "reach" in arrays else None,
        scatter=arrays["scatter"].item(),
    )


def with_prior(own: Covariances, memory: Covariances | None) -> Covariances:
    """Blend a listener's own covariances with a prior's, if there is one.

    A response takes minutes to measure, but a listener's background only seconds, so the prior
    counts far less in the EEG's covariance.
    """
    if memory is None:
        return own
    prior = expanded(memory)
    background = blend(own, replace(prior, rows=prior.rows / 12))
    return replace(blend(own, prior), eeg=background.eeg)


def solve(moments: Covariances, lags: Lags, tunings: Sequence[Tuning]) -> list[ForwardModel]:
    """Solve for the model by an SVD of the whitened cross-covariance, once for each tuning.

    Parameters
    ----------
    moments, lags
        The covariances of lagged EEG and attended speech, and their layout.
    tunings
        The hyperparameters. They have one rate, and share most of the work.
    """
    innovation = whitening.innovation(moments, lags)
    speech_side, speech_left = whitening.speech_whitener(moments, lags, tunings[0].rate)
    remainder, cross = (
        innovation.T @ moments.eeg @ innovation,
        innovation.T @ moments.cross @ speech_side,
    )
    channels = len(remainder)
    memory = condensed(moments, channels)
    models = []
    for tuning in tunings:
        spatial, eeg_left = whitening.whitener(remainder, tuning.shrinkage)
        left, gains, right = linalg.svd(spatial.T @ cross, full_matrices=False)
        count = min(tuning.components, len(gains))
        gains = whitening.shrink_singular_values(
            gains, whitening.noise_edge(eeg_left, speech_left, moments.rows)
        )[:count]
        model = ForwardModel(
            eeg_filters=(innovation @ spatial @ left[:, :count]).reshape(lags.eeg, channels, count),
            speech_filters=(speech_side @ right[:count].T).reshape(lags.speech, -1, count),
            weights=safe_divide(gains, np.asarray(np.linalg.norm(gains))),
            pattern=moments.cross[-channels:].reshape(channels, lags.speech, -1)[:, :, 0].T,
            memory=memory,
            tuning=tuning,
        )
        models.append(model)
    return models


def _agreement(model: ForwardModel, unseen: Covariances) -> float:
    """Return the model's mean score on unseen data, over the spread that noise would give it."""
    x, y = (f.reshape(-1, len(model.weights)) for f in (model.eeg_filters, model.speech_filters))
    noise = model.weights @ ((x.T @ unseen.eeg @ x) * (y.T @ unseen.speech @ y)) @ model.weights
    return float(np.diag(x.T @ unseen.cross @ y) @ model.weights / np.sqrt(max(noise, 1e-30)))


def _choose(splits: Sequence[tuple[Sequence[ForwardModel], Covariances]]) -> int:
    """Return the index of the best tuning by cross-validation, or 0 unless it is clearly best.

    Each split has a model for each tuning, and the covariances that they have not seen. With
    minutes of data, cross-validation is noisy enough to lose to a sensible default.
    """
    if not splits:
        return 0
    scores = np.sum([[_agreement(m, unseen) for m in models] for models, unseen in splits], axis=0)
    best = int(np.argmax(scores))
    return best if scores[best] > _CLEARLY * abs(scores[0]) else 0


def fit(task: FitTask) -> Fit:
    """Fit on all trials, and again without each inner fold for out-of-fold evidence.

    Every one of those fits finds its offsets and its shrinkage in its own training trials.
    """
    options, rate = ForwardOptions.parse(task.settings.options), task.settings.frontend.rate
    lags = options.lags(rate)
    check_size(max(lags.eeg * task.shape.columns, lags.speech * task.shape.features))
    start = restore(task.settings, task.shape, task.prior) if task.prior else None
    prior, norm = (start.memory, start.norm) if start else (None, _USUAL_POWER)
    reach, counts = round(options.max_delay * rate), [len(task.trials)]
    counts += [len(fold.train) for fold in task.inner]
    found: list[list[Offset]] = [[] for _ in counts]
    if options.aligned and reach and not task.tuned:
        found = offsets.find(task.trials, task.infos, lags, reach, task.inner)
    pools = Pools(task, lags, found)
    shrinkages = [options.shrinkage] if options.shrinkage else _SPATIAL_SHRINKAGES
    tunings = [Tuning(rate, options.components, value) for value in shrinkages]
    if isinstance(task.tuned, ForwardModel):
        tunings = [task.tuned.tuning]
    unseen = cache(pools.covariances)

    @cache
    def solved(keys: Keys) -> list[ForwardModel]:
        return solve(with_prior(pools.covariances(keys), prior), lags, tunings)

    def fitted(n: int) -> ForwardModel:
        splits = pools.splits(n) if len(tunings) > 1 else []
        model = solved(pools.of(n))[_choose([(solved(a), unseen(b)) for a, b in splits])]
        return replace(model, norm=norm, reach=reach, scatter=offsets.scatter(found[n], counts[n]))

    model = fitted(0)
    if len({info.subject for info in task.infos}) > 1:
        everything = with_prior(pools.covariances(pools.of(0)), prior)
        worth = min(everything.rows, _POPULATION_SECONDS * rate)
        model = replace(
            model, memory=condensed(replace(everything, rows=worth), task.shape.columns)
        )
    held_out = held_out_evidence(task, pools, fitted)
    return Fit(model, [], held_out, found[0])


FAMILY = Family(
    ForwardOptions,
    fit,
    restore,
    {"frontend": FRONTEND},
    takes_prior=True,
    takes_tuning=True,
)
