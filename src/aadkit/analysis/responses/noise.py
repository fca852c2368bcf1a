"""Tests responses against the noise that shifted speech gives, at every lag from 0 on.

Most of the noise in a field lies in a few patterns, such as those of alpha and the eyes. So a field
is measured after whitening it by the EEG's covariance, which no shift changes.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import linalg

from aadkit.analysis.responses.curves import EVERYONE, average_reference
from aadkit.analysis.responses.shifts import DRAWS, NullDraws, max_statistic_p
from aadkit.core.attention import Array
from aadkit.frontend.filters import safe_divide

Weights = dict[str, Array]  # one listener's (..., role, feature, lag), by channel


@dataclass(frozen=True, eq=False)
class _MaxStatistic:
    """The size of the response ``found`` at each (role, feature, lag), and each (draw,)'s
    ``largest`` noise over all of those. Both are in multiples of the usual noise for that role and
    feature, and ``found`` is NaN where it is not tested."""

    observed: Array
    null_maxima: Array


class ShiftNull:
    """Takes one listener at a time, and keeps the weights only of their mean."""

    def __init__(self, lags: Array, seed: int) -> None:
        self._draws, self._tested = NullDraws(seed), lags >= 0
        self._tested[[0, -1]] = False  # the ends take up what lies beyond them, and hold no peak
        self.unknown: list[str] = []  # the listeners for whom no shift could be used
        self._own: dict[str, _MaxStatistic] = {}
        self._sums: Weights = {}
        self._counts: Counter[str] = Counter()
        self._covariance = pd.DataFrame(dtype=float)

    def add(self, subject: str, weights: Weights, shifted: Weights, covariance: Array) -> None:
        """Take a listener's weights, and what ``shifts.shifted`` gives for those channels."""
        names = list(weights)
        both = [np.concatenate([weights[name][None], shifted[name]]) for name in names]
        self.unknown += [subject] if np.isnan(both[0]).any() else []
        self._own[subject] = self._max_statistic(np.stack(both, axis=-1), covariance)
        self._counts.update(names)
        self._sums |= {n: self._sums.get(n, 0) + own for n, own in zip(names, both, strict=True)}
        named = pd.DataFrame(covariance, names, names)
        self._covariance = self._covariance.add(named, fill_value=0).fillna(0)

    def differences(self, channels: Sequence[str]) -> Iterator[Array]:
        """Draws of the (feature, channel, lag) noise in the mean of attended less ignored. There
        are none if anyone's noise is unknown."""
        attended, ignored = self._mean(channels)[1:].swapaxes(-1, -2).swapaxes(0, 1)
        shifted = np.ascontiguousarray(attended - ignored, np.float32)
        for factors in [] if self.unknown else self._draws.factors(shifted):
            yield np.tensordot(factors, shifted, 1)

    def _mean(self, channels: Sequence[str]) -> Array:
        """(1 + shift, role, feature, lag, channel) the weights and then the shifted ones, as a
        mean over the listeners who have each channel."""
        return np.stack([self._sums[name] / self._counts[name] for name in channels], axis=-1)

    def p_values(self) -> dict[str, Array]:
        """(role, feature, lag) for each listener, and then for EVERYONE; NaN where not tested.

        Each size is held against the largest noise over lags, roles and features. A listener's is
        held against the largest of any listener.
        """
        null_maxima = np.max([own.null_maxima for own in self._own.values()], axis=0)
        names, counts = list(self._counts), list(self._counts.values())
        covariance = self._covariance.loc[names, names].to_numpy() / np.outer(counts, counts)
        mean = self._max_statistic(self._mean(names), covariance)
        each = {
            subject: max_statistic_p(own.observed, null_maxima)
            for subject, own in self._own.items()
        }
        return each | {EVERYONE: max_statistic_p(mean.observed, mean.null_maxima)}

    def _max_statistic(self, weights: Array, covariance: Array) -> _MaxStatistic:
        """From weights like those of ``_mean``, and their noise's (channel, channel) covariance."""
        observed = np.full(weights.shape[1:-1], np.nan)
        if np.isnan(weights).any() or not self._tested.any():
            return _MaxStatistic(observed, np.zeros(DRAWS))
        fields = average_reference(weights[:, :, :, self._tested]) @ _whitening(covariance)
        noise = np.moveaxis(fields[1:], 0, -2)
        # A draw's power follows from the products of the shifts, whatever the number of channels.
        products = noise @ noise.swapaxes(-1, -2)
        noise_power = np.einsum("rflss->rf", products)[..., None] / self._tested.sum()
        observed[..., self._tested] = np.sqrt(
            safe_divide(np.square(fields[0]).sum(axis=-1), noise_power)
        )
        products = safe_divide(products, noise_power[..., None, None]).astype(np.float32)
        factors = self._draws.factors(weights[1:])
        pairs = (factors[:, :, None] * factors[:, None]).reshape(DRAWS, -1)
        return _MaxStatistic(
            observed, np.sqrt((pairs @ products.reshape(-1, pairs.shape[1]).T).max(axis=1))
        )


def _whitening(covariance: Array) -> Array:
    """(channel, channel) for fields. The covariance is shrunk halfway to equal, independent
    channels, so that patterns with hardly any EEG in them do not rule."""
    powers, patterns = linalg.eigh(average_reference(average_reference(covariance).T))
    return safe_divide(patterns, np.sqrt(np.maximum(powers + powers.mean(), 0)))
