"""Greedy forward selection of electrodes, each for what it adds to those chosen before it.

An electrode that sees only noise can add the most, by cancelling that noise in the others. So each
is judged by its residual, once the chosen ones have predicted all of it that they can.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from aadkit.core.attention import UNKNOWN, Array
from aadkit.frontend.signals import LazyList, Signals
from aadkit.models.base import NothingToLearn, Shape
from aadkit.models.linear import whitening
from aadkit.models.linear.model import check_size, lag_count
from aadkit.models.linear.moments import (
    Covariances,
    Lags,
    add,
    add_to,
    covariances,
    span_moments,
    trial_moments,
)
from aadkit.store.arrays import Arrays
from aadkit.store.cache import Cache

_RESPONSE_SECONDS, _SPEECH_SECONDS, _RHYTHM_SECONDS = 0.3, 0.05, 0.07
_SHRINKAGE, _SPEECH_SHRINKAGE = 0.1, 0.1
_COMPONENTS = 4
# In units of an electrode's variance. It is so large that only differences are of any use.
_COMMON_MODE_VARIANCE = 1e4


@dataclass(frozen=True)
class PartialCovariances:
    """The covariances of the electrodes, with the chosen ones regressed out.

    An electrode is a block of columns, which are its lags and bands.

    Attributes
    ----------
    full : (electrode, block, electrode, block)
        The covariance of all electrodes, with nothing regressed out.
    residual : (electrode, block, block)
        Each electrode's partial covariance.
    cross : (electrode, block, target)
        Its partial covariance with the targets, which are white.
    cholesky : (electrode, block, chosen × block)
        Its covariance with the chosen electrodes, which are whitened in turn.
    common
        The variance of a common-mode signal, which a reference takes out.
    """

    full: Array
    residual: Array
    cross: Array
    cholesky: Array
    common: float = 0.0

    @classmethod
    def of(cls, eeg: Array, cross: Array, electrodes: int) -> "PartialCovariances":
        """Start from covariances whose columns run lag by lag. ``eeg`` is changed in place."""
        size = len(eeg) // electrodes
        eeg /= (scale := eeg.diagonal().mean() or 1.0)
        eeg[np.diag_indices_from(eeg)] += _SHRINKAGE
        full = eeg.reshape(size, electrodes, size, electrodes).transpose(1, 0, 3, 2)
        cross = cross.reshape(size, electrodes, -1).swapaxes(0, 1) / np.sqrt(scale)
        return cls(full, np.einsum("cicj->cij", full), cross, np.zeros((electrodes, size, 0)))

    def referenced(self) -> "PartialCovariances":
        """Add a large common-mode signal, which acts like an average reference of those chosen."""
        return replace(
            self,
            residual=self.residual + _COMMON_MODE_VARIANCE * np.eye(self.residual.shape[1]),
            common=_COMMON_MODE_VARIANCE,
        )

    def conditioned_on(self, n: int) -> "PartialCovariances":
        """Regress out electrode ``n`` too, by one step of a block Cholesky factorisation."""
        identity = np.eye(self.residual.shape[1])
        inverse_factor = np.linalg.inv(np.linalg.cholesky(self.residual[n]))
        column = self.full[:, :, n] + self.common * identity - self.cholesky @ self.cholesky[n].T
        column = column @ inverse_factor.T
        residual = self.residual - column @ column.swapaxes(1, 2)
        residual[n] = identity  # nothing is left of it, and it is not looked at again
        cross = self.cross - column @ (inverse_factor @ self.cross[n])
        return replace(
            self, residual=residual, cross=cross, cholesky=np.dstack([self.cholesky, column])
        )


@dataclass(frozen=True)
class Criterion:
    """What the selection maximises.

    Attributes
    ----------
    parts
        One or more sets of partial covariances.
    gain
        A function from the parts to the (electrode,) gain of adding each electrode.
    """

    parts: Sequence[PartialCovariances]
    gain: Callable[[Sequence[PartialCovariances]], Array]

    def after(self, step: Callable[[PartialCovariances], PartialCovariances]) -> "Criterion":
        """Return the criterion with a step applied to each of its parts."""
        return replace(self, parts=[step(part) for part in self.parts])


def tracking_criterion(trials: LazyList[Signals], shape: Shape, cache: Cache) -> Criterion:
    """Build the criterion of how much of the attended speech's variance lagged EEG explains.

    ``shape`` describes the trials' signals, and ``cache`` keeps each trial's moments.
    """
    lags = Lags(lag_count(_RESPONSE_SECONDS, shape.rate), lag_count(_SPEECH_SECONDS, shape.rate))
    check_size(max(lags.eeg * shape.columns, lags.speech * shape.features))
    keyed = ((read, trials.key(n)) for n, read in enumerate(trials.loaders))
    moments = _pooled(trial_moments(read, key, lags, cache) for read, key in keyed)
    if moments is None:
        raise NothingToLearn
    cross = moments.cross @ whitening.whitener(moments.speech, _SPEECH_SHRINKAGE)[0]
    strongest = np.linalg.svd(cross, full_matrices=False)[2][:_COMPONENTS]
    return Criterion(
        [PartialCovariances.of(moments.eeg, cross @ strongest.T, shape.channels)],
        _explained_variance,
    )


def _explained_variance(parts: Sequence[PartialCovariances]) -> Array:
    (part,) = parts
    return np.asarray((part.cross * np.linalg.solve(part.residual, part.cross)).sum(axis=(1, 2)))


def contrast_criterion(trials: LazyList[Signals], shape: Shape, cache: Cache) -> Criterion:
    """Build the criterion of the Bhattacharyya distance between the EEG of each attended talker.

    The distance is between covariances with a few lags, which tell rhythms apart. The arguments are
    those of ``tracking_criterion``, and the cache is not used.
    """
    lags = Lags(lag_count(_RHYTHM_SECONDS, shape.rate), 1)
    check_size(lags.eeg * shape.columns)
    sums: dict[int, Arrays] = {}
    for signals in trials:
        labels, no_speech = signals.labels, np.zeros((len(signals.eeg), 1), np.float32)
        for k in set(labels.tolist()) - {UNKNOWN}:
            class_sums = span_moments(signals.eeg, no_speech, signals.valid & (labels == k), lags)
            add_to(sums.setdefault(k, {}), class_sums)
    classes = [moments.eeg for class_sums in sums.values() if (moments := _pooled([class_sums]))]
    if not classes:
        raise NothingToLearn
    no_targets = np.zeros((len(classes[0]), 1))
    sets = [np.mean(classes, axis=0), *classes]
    return Criterion(
        [PartialCovariances.of(eeg, no_targets, shape.channels) for eeg in sets],
        _bhattacharyya_gain,
    )


def _bhattacharyya_gain(parts: Sequence[PartialCovariances]) -> Array:
    together, *each = (np.linalg.slogdet(part.residual)[1] for part in parts)
    return np.asarray(together - np.mean(each, axis=0))


def _pooled(parts: Iterable[Arrays]) -> Covariances | None:
    sums = add(parts)
    return covariances(sums) if sums["rows"] else None


def forward_select(
    criteria: Sequence[Criterion], count: int, *, first: Sequence[int], averaged: bool, sound: Array
) -> list[int]:
    """Choose electrodes greedily by the sum of the criteria, and return their indices in order.

    Parameters
    ----------
    criteria
        For example, one for each listener.
    count
        The number of electrodes to choose.
    first
        The electrodes that must be among them.
    averaged
        Whether they will be referenced to their own mean.
    sound : (electrode,)
        False for a faulty electrode, which is taken only when no other is left.
    """
    chosen: list[int] = []
    while len(chosen) < count:
        gains = np.sum([criterion.gain(criterion.parts) for criterion in criteria], axis=0)
        free = (n for n in np.lexsort([-gains, ~sound]).tolist() if n not in chosen)
        best = first[len(chosen)] if len(chosen) < len(first) else next(free)
        if averaged and not chosen:  # one electrode has no difference, so it is judged as it came
            criteria = [criterion.after(PartialCovariances.referenced) for criterion in criteria]
        criteria = [
            criterion.after(partial(PartialCovariances.conditioned_on, n=best))
            for criterion in criteria
        ]
        chosen.append(best)
    return chosen
