"""A scikit-learn regressor as a backward model, which reconstructs speech from lagged EEG."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from pydantic import Field
from sklearn.multioutput import MultiOutputRegressor
from sklearn.utils import get_tags

from aadkit.core import limits
from aadkit.core.attention import UNKNOWN, Array
from aadkit.core.lazy import read_all
from aadkit.frontend.signals import LazyList, Signals
from aadkit.models.base import Family, Fit, FitTask, FittedModel, NothingToLearn, Shape, delay_rows
from aadkit.models.linear import model as linear
from aadkit.models.own import estimators
from aadkit.models.own.windowed import SIZE_REMEDY, fit_out_of_fold
from aadkit.models.settings import FitSettings
from aadkit.models.windows import unbroken
from aadkit.store.arrays import Arrays

_INPUT_DESCRIPTION = "lagged EEG as (sample, lag × channel)"
_BLOCK_ROWS = 2048  # rows
_PROBE_ROWS = 256  # training rows on which a regressor must agree with its linear form


class RegressorOptions(estimators.EstimatorOptions):
    """The options of a regressor, which reads the EEG up to ``max_lag`` seconds after the sound."""

    max_lag: float = Field(0.375, ge=0, le=2)


@dataclass(frozen=True, eq=False)
class Reconstruction(linear.Correlating):
    """A nonlinear backward model, which correlates its reconstruction with each talker.

    Attributes
    ----------
    regressor
        The fitted estimator.
    lags, width
        The numbers of EEG samples and of EEG columns in one row of its input.
    """

    regressor: Any
    lags: int
    width: int

    @property
    def context(self) -> int:
        return self.lags - 1

    def components(self, eeg: Array, speech: Array) -> tuple[Array, Array]:
        padded = np.pad(eeg, ((self.context, 0), (0, 0)))
        starts = np.array_split(np.arange(len(eeg)), len(eeg) // _BLOCK_ROWS + 1)
        parts = [
            _predict(self.regressor, _lagged_rows(padded, block, self.lags)) for block in starts
        ]
        return np.concatenate(parts), delay_rows(speech, self.speech_delay)

    def compare(self, response: Array, sound: Array, ends: Array, samples: int) -> Array:
        return np.asarray(linear.correlations(response, sound, ends, samples).mean(axis=2))

    def arrays(self) -> Arrays:
        noise = np.random.default_rng(0).standard_normal((8, self.lags * self.width), np.float32)
        return estimators.store(self.regressor, partial(_predict, rows=noise))


def _lagged_rows(eeg: Array, starts: Array, lags: int) -> Array:
    """Return the ``lags`` samples of EEG from each start on, as (start, lag × column)."""
    return eeg[starts[:, None] + np.arange(lags)].reshape(len(starts), -1)


def _predict(regressor: Any, rows: Array) -> Array:
    with estimators.explain_errors(regressor, _INPUT_DESCRIPTION):
        return np.asarray(regressor.predict(rows), float).reshape(len(rows), -1)


def _design_matrix(trials: LazyList[Signals], lags: int, columns: int) -> tuple[Array, Array]:
    """Return rows of lagged EEG and their samples of attended speech. No row crosses a gap."""
    rows, targets, count = [], [], 0
    for signals in trials:
        labels = signals.labels
        ends = np.arange(lags, len(labels) + 1)
        starts = ends[unbroken(signals.valid & (labels != UNKNOWN), ends, lags)] - lags
        count += len(starts)
        limits.check(
            "values to learn from", count * lags * columns, limits.TRAINING_VALUES, SIZE_REMEDY
        )
        if len(starts):
            rows.append(_lagged_rows(read_all(signals.eeg), starts, lags))
            targets.append(read_all(signals.speech)[starts, labels[starts]])
    if not count:
        raise NothingToLearn
    return np.concatenate(rows), np.concatenate(targets)


def _equivalent_weights(regressor: Any, probes: Array) -> Array | None:
    """Return (lag × column, feature) weights that predict as the regressor does, if it is linear.

    They are its responses to unit vectors, so that scalers, PCA and searches around it need no code
    of their own.
    """
    width = probes.shape[1]
    offset, expected = _predict(regressor, np.zeros_like(probes[:1])), _predict(regressor, probes)
    units = (
        np.eye(min(_BLOCK_ROWS, width - first), width, first, np.float32)
        for first in range(0, width, _BLOCK_ROWS)
    )
    weights = np.concatenate([_predict(regressor, unit) for unit in units]) - offset
    error = np.abs(probes @ weights + offset - expected).max()
    return weights if error <= 1e-3 * expected.std() + 1e-6 * np.abs(offset).max() else None


def _as_multi_output(regressor: Any, features: int) -> Any:
    single = features > 1 and not get_tags(regressor).target_tags.multi_output
    return MultiOutputRegressor(regressor) if single else regressor


def _lags(settings: FitSettings) -> int:
    max_lag = RegressorOptions.parse(settings.options).max_lag
    return linear.lag_count(max_lag, settings.frontend.rate)


def _fit(estimator: Any, task: FitTask) -> Fit:
    lags, shape = _lags(task.settings), task.shape
    linear.check_size(lags * shape.columns)

    def fit(trials: LazyList[Signals]) -> FittedModel:
        regressor = _as_multi_output(
            estimators.seeded_clone(estimator, task.settings.seed), shape.features
        )
        rows, targets = _design_matrix(trials, lags, shape.columns)
        probes = rows[
            :: len(rows) // _PROBE_ROWS + 1
        ].copy()  # a regressor may write over its input
        pattern = (targets[:, 0] - targets[:, 0].mean()) @ rows / len(rows)
        with estimators.explain_errors(regressor, _INPUT_DESCRIPTION):
            regressor.fit(rows, targets[:, 0] if shape.features == 1 else targets)
        if (weights := _equivalent_weights(regressor, probes)) is None:
            return Reconstruction(regressor, lags, shape.columns)
        return linear.backward_model(
            weights.reshape(lags, shape.columns, -1), pattern.reshape(lags, -1)
        )

    return fit_out_of_fold(task, fit)


def _restore(estimator: Any, settings: FitSettings, shape: Shape, arrays: Arrays) -> FittedModel:
    if "eeg_filters" in arrays:
        return linear.restore(settings, shape, arrays)
    regressor = estimators.restore(estimator, RegressorOptions.parse(settings.options), arrays)
    return Reconstruction(regressor, _lags(settings), shape.columns)


def regressor_family(estimator: Any) -> Family:
    """Return the Family of a scikit-learn regressor.

    One that turns out to be linear becomes a linear model, which is saved without its code.
    """
    return Family(RegressorOptions, partial(_fit, estimator), partial(_restore, estimator))
