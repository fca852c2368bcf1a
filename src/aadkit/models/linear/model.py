"""The fitted form that linear models share: filtered EEG, correlated with filtered speech."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from aadkit.core import limits
from aadkit.core.attention import Array
from aadkit.frontend.filters import safe_divide
from aadkit.models.base import (
    FittedModel,
    Graph,
    Lagged,
    LinearWeights,
    Shape,
    delay_rows,
)
from aadkit.models.linear import graph as onnx_graph
from aadkit.models.settings import FitSettings
from aadkit.models.windows import windows
from aadkit.store.arrays import Arrays


class Correlating(FittedModel):
    """A model that works on EEG and speech apart, in ``components``, and then compares them."""

    separable = True

    @property
    def speech_delay(self) -> int:
        """The samples by which speech is delayed, since the newest EEG answers to older sound."""
        return self.context

    def reconstruct(self, eeg: Array, speech: Array) -> Array:
        """Reconstruct the (time, feature) attended speech from the EEG's components.

        Each component is the EEG's estimate of a filtered speech. Regressing the speech on those,
        over all talkers, undoes the filters. Each lag gives one estimate, and they are averaged.
        """
        response, sound = self.components(eeg, speech)
        known, count = sound.reshape(-1, sound.shape[-1]), len(eeg)
        estimated = np.pad(self.estimates(response), ((0, self.context), (0, 0)))
        lags, undo = range(self.speech_delay, self.context + 1), np.linalg.pinv(known)
        return np.asarray(
            sum(
                estimated[lag : lag + count]
                @ (undo @ delay_rows(speech, lag).reshape(len(known), -1))
                for lag in lags
            )
            / len(lags)
        )

    def estimates(self, response: Array) -> Array:
        """Return the speech's components as the EEG's predict them, up to one scale."""
        return response

    def score(self, eeg: Array, speech: Array, ends: Array, samples: int) -> tuple[Array, None]:
        if not len(ends):
            return np.zeros((0, speech.shape[1])), None
        return self.compare(*self.components(eeg, speech), ends, samples), None


def correlations(response: Array, sound: Array, ends: Array, samples: int) -> Array:
    """Return Pearson's r in each window, as (window, talker, component).

    ``response`` is (time, component) and ``sound`` is (time, talker, component). The windows have
    so many ``samples``, and end just before the indices ``ends``.
    """
    x, y = (windows(series, ends, samples) for series in (response, sound))
    x, y = x - x.mean(axis=-1, keepdims=True), y - y.mean(axis=-1, keepdims=True)
    power = np.einsum("ndt,ndt->nd", x, x)[:, None] * np.einsum("nkdt,nkdt->nkd", y, y)
    return safe_divide(np.einsum("ndt,nkdt->nkd", x, y), np.sqrt(power))


def _lagged_speech(speech: Array, lags: int) -> Array:
    """Return the (time × talker, lag × feature) design matrix, with the oldest lag first."""
    count, talkers, features = speech.shape
    # With each talker's samples together, a row of the matrix is one run of memory.
    padded = np.zeros((talkers, lags - 1 + count, features))
    padded[:, lags - 1 :] = speech.swapaxes(0, 1)
    strides = (padded.strides[1], padded.strides[0], padded.itemsize)
    rows = np.ndarray((count, talkers, lags * features), float, padded, 0, strides)
    return rows.copy().reshape(count * talkers, lags * features)


@dataclass(frozen=True, eq=False)
class LinearModel(Correlating):
    """Scores a talker by a weighted mean of correlations between pairs of components.

    Attributes
    ----------
    eeg_filters : (lag, column, component)
        The backward filters. Lag 0 is the EEG at the time of the sound.
    speech_filters : (lag, feature, component)
        The forward filters, whose lags reach back from that time.
    weights : (component,)
        The weight of each correlation.
    pattern : (lag, column)
        The activation pattern: how the EEG covaries with the first speech component.
    """

    eeg_filters: Array
    speech_filters: Array
    weights: Array
    pattern: Array
    exports = True

    @property
    def context(self) -> int:
        return len(self.eeg_filters) + len(self.speech_filters) - 2

    @property
    def speech_delay(self) -> int:
        return len(self.eeg_filters) - 1

    @property
    def linear_weights(self) -> LinearWeights:
        return LinearWeights(
            Lagged(self.eeg_filters, self.speech_delay - len(self.eeg_filters) + 1),
            Lagged(self.speech_filters),
            Lagged(self.pattern[:, :, None]),
        )

    def components(self, eeg: Array, speech: Array) -> tuple[Array, Array]:
        """Filter both sides causally, to (time, component) and (time, talker, component)."""
        lags, _, count = self.eeg_filters.shape
        # One product applies every lag's filter to every sample, and a view lines the lags up.
        terms = np.zeros((lags - 1 + len(eeg), lags * count))
        np.dot(np.asarray(eeg, float), self._eeg_matrix, terms[lags - 1 :])
        row, item = terms.strides
        by_lag = np.ndarray(
            (lags, len(eeg), count), float, terms, 0, (row + count * item, row, item)
        )
        lagged = _lagged_speech(speech, len(self.speech_filters))
        sound = lagged.dot(self._speech_matrix).reshape(*speech.shape[:2], len(self.weights))
        return np.add.reduce(by_lag), delay_rows(sound, self.speech_delay)

    @cached_property
    def _eeg_matrix(self) -> Array:
        """The EEG filters as (column, lag × component)."""
        return np.hstack(list(self.eeg_filters))

    @cached_property
    def _speech_matrix(self) -> Array:
        """The speech filters as (lag × feature, component), with the oldest lag first."""
        return np.vstack(list(self.speech_filters[::-1]))

    def compare(self, response: Array, sound: Array, ends: Array, samples: int) -> Array:
        return np.asarray(correlations(response, sound, ends, samples) @ self.weights)

    def graph(self, example: Arrays) -> Graph:
        return self._graph(example, onnx_graph.mean_correlation())

    def _graph(self, example: Arrays, comparison: onnx_graph.Comparison) -> Graph:
        return onnx_graph.convert(
            example,
            comparison,
            eeg_filters=self.eeg_filters,
            speech_filters=self.speech_filters,
            weights=self.weights,
            context=self.context,
            speech_delay=self.speech_delay,
        )

    def arrays(self) -> Arrays:
        return {
            "eeg_filters": self.eeg_filters,
            "speech_filters": self.speech_filters,
            "weights": self.weights,
            "pattern": self.pattern,
        }


def restore(settings: FitSettings, shape: Shape, arrays: Arrays) -> LinearModel:
    """Rebuild a model from its arrays."""
    return LinearModel(
        arrays["eeg_filters"], arrays["speech_filters"], arrays["weights"], arrays["pattern"]
    )


def backward_model(filters: Array, pattern: Array) -> LinearModel:
    """Make a backward model from (lag, column, feature) filters and a (lag, column) pattern."""
    features = filters.shape[2]
    return LinearModel(filters, np.eye(features)[None], np.full(features, 1 / features), pattern)


def lag_count(seconds: float, rate: float) -> int:
    """Count the lags from 0 to ``seconds`` at ``rate`` Hz."""
    return round(seconds * rate) + 1


def solve_shrunk(matrix: Array, right: Array, shrinkage: float) -> Array:
    """Solve with ``shrinkage`` times the mean variance added to the diagonal, in place."""
    matrix[np.diag_indices_from(matrix)] += max(shrinkage * matrix.diagonal().mean(), 1e-30)
    factor = linalg.cho_factor(matrix.T, overwrite_a=True, check_finite=False)
    return np.asarray(linalg.cho_solve(factor, right, check_finite=False))


def check_size(weights: int) -> None:
    """Refuse a model whose covariances would not fit in memory."""
    remedy = "Lower frontend.rate or the lags, or give fewer channels or features."
    limits.check("weights (lags × columns)", weights, limits.LINEAR_WEIGHTS, remedy)
