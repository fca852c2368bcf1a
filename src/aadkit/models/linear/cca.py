"""Regularised canonical correlation analysis (CCA), which filters both EEG and speech."""

from functools import partial

import numpy as np
from pydantic import Field
from scipy import linalg

from aadkit.models.base import Family, Fit, FitTask
from aadkit.models.linear.model import LinearModel, lag_count, restore, solve_shrunk
from aadkit.models.linear.moments import Covariances, Lags
from aadkit.models.linear.pools import fit_linear
from aadkit.models.linear.ridge import RidgeOptions, automatic_shrinkage, independent_share

_SPEECH_SHRINKAGE = 1e-3  # lagged copies of a band-limited signal are nearly dependent


class CcaOptions(RidgeOptions):
    """The options of the model cca, beyond those of ridge.

    Attributes
    ----------
    speech_lag
        How far back the speech filters reach, in seconds.
    components
        The number of canonical pairs.
    """

    speech_lag: float = Field(0.125, ge=0, le=2)
    components: int = Field(4, ge=1)


def solve(
    moments: Covariances, lags: int, speech_lags: int, options: CcaOptions, independent: float
) -> LinearModel:
    """Find the strongest canonical pairs, weighted by their squared correlation in training.

    Parameters
    ----------
    moments
        The training covariances. Their ``eeg`` is overwritten.
    lags, speech_lags
        The numbers of EEG and speech samples in a row.
    options
        It uses ``shrinkage`` and ``components``.
    independent
        The share of independent samples, for the automatic shrinkage.
    """
    penalty = options.shrinkage or automatic_shrinkage(moments, independent)
    regression = solve_shrunk(moments.eeg, moments.cross, penalty)
    floor = max(_SPEECH_SHRINKAGE * moments.speech.diagonal().mean(), 1e-30)
    speech = moments.speech + floor * np.eye(len(moments.speech))
    eigenvalues, filters = linalg.eigh(moments.cross.T @ regression, speech)
    eigenvalues, filters = eigenvalues[::-1][: options.components], filters[:, ::-1]
    filters = filters[:, : len(eigenvalues)]
    return LinearModel(
        (regression @ filters).reshape(lags, -1, len(eigenvalues)),
        filters.reshape(speech_lags, -1, len(eigenvalues)),
        eigenvalues / max(eigenvalues.sum(), 1e-30),
        moments.cross[:, 0].reshape(lags, -1),
    )


def fit(task: FitTask) -> Fit:
    """Fit regularised CCA."""
    options, frontend = CcaOptions.parse(task.settings.options), task.settings.frontend
    lags, speech_lags = (lag_count(s, frontend.rate) for s in (options.max_lag, options.speech_lag))
    independent = independent_share(frontend)
    solver = partial(
        solve, lags=lags, speech_lags=speech_lags, options=options, independent=independent
    )
    return fit_linear(task, Lags(lags, speech_lags), solver)


FAMILY = Family(CcaOptions, fit, restore, takes_tuning=True)
