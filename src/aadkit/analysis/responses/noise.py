"""A max-statistic test of TRFs against the null of shifted speech, at every lag from 0 on.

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
    """The whitened field's amplitude, in multiples of its role's and feature's RMS noise.

    Attributes
    ----------
    observed : (role, feature, lag)
        The amplitude of the response, with NaN where it is not tested.
    null_maxima : (draw,)
        The largest amplitude over roles, features and lags in each draw of the null.
    """

    observed: Array
    null_maxima: Array


class ShiftNull:
    """The null distribution of each listener's TRFs and of their mean, from shifted speech.

    It takes one listener at a time, and keeps the weights only of their mean.

    Parameters
    ----------
    lags : (lag,)
        The lags in seconds.
    seed
        The seed of the draws.

    Attributes
    ----------
    unknown
        The listeners for whom no shift could be used.
    """

    def __init__(self, lags: Array, seed: int) -> None:
        self._draws, self._tested = NullDraws(seed), lags >= 0
        self._tested[[0, -1]] = False  # the ends take up what lies beyond them, and hold no peak
        self.unknown: list[str] = []  # the listeners for whom no shift could be used
        self._own: dict[str, _MaxStatistic] = {}
        self._sums: Weights = {}
        self._counts: Counter[str] = Counter()
        self._covariance = pd.DataFrame(dtype=float)

    def add(self, subject: str, weights: Weights, shifted: Weights, covariance: Array) -> None:
        """Add one listener.

        Parameters
        ----------
        subject
            The listener's name.
        weights
            The (role, feature, lag) TRFs, by channel.
        shifted
            The (shift, role, feature, lag) weights from ``shifted_weights``, by channel.
        covariance : (channel, channel)
            The covariance of their noise, from the same function.
        """
        names = list(weights)
        both = [np.concatenate([weights[name][None], shifted[name]]) for name in names]
        self.unknown += [subject] if np.isnan(both[0]).any() else []
        self._own[subject] = self._max_statistic(np.stack(both, axis=-1), covariance)
        self._counts.update(names)
        self._sums |= {n: self._sums.get(n, 0) + own for n, own in zip(names, both, strict=True)}
        named = pd.DataFrame(covariance, names, names)
        self._covariance = self._covariance.add(named, fill_value=0).fillna(0)

    def differences(self, channels: Sequence[str]) -> Iterator[Array]:
        """Yield null draws of the (feature, channel, lag) mean of attended minus ignored.

        There are none if any listener's null is unknown.
        """
        attended, ignored = self._mean(channels)[1:].swapaxes(-1, -2).swapaxes(0, 1)
        shifted = np.ascontiguousarray(attended - ignored, np.float32)
        for factors in [] if self.unknown else self._draws.factors(shifted):
            yield np.tensordot(factors, shifted, 1)

    def _mean(self, channels: Sequence[str]) -> Array:
        """Average the weights over the listeners who have each channel.

        The shape is (1 + shift, role, feature, lag, channel), with the unshifted weights first.
        """
        return np.stack([self._sums[name] / self._counts[name] for name in channels], axis=-1)

    def p_values(self) -> dict[str, Array]:
        """Return (role, feature, lag) p-values for each listener, and for their mean as EVERYONE.

        The maximum over lags, roles and features corrects for those. A listener's p is also
        corrected over all listeners. It is NaN where nothing is tested.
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
        """Measure weights shaped as those of ``_mean``, given their noise's covariance."""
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
    """Return the (channel, channel) whitening matrix for average-referenced fields.

    The covariance is shrunk halfway to equal, independent channels, so that patterns with hardly
    any EEG in them do not rule.
    """
    powers, patterns = linalg.eigh(average_reference(average_reference(covariance).T))
    return safe_divide(patterns, np.sqrt(np.maximum(powers + powers.mean(), 0)))
