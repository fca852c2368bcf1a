"""The backward model, which reconstructs the attended speech by ridge regression on lagged EEG."""

from functools import partial

import numpy as np
from pydantic import Field

from aadkit.core.options import Options
from aadkit.frontend.settings import FrontendSettings
from aadkit.models.base import Family, Fit, FitTask
from aadkit.models.linear.model import (
    LinearModel,
    backward_model,
    lag_count,
    restore,
    solve_shrunk,
)
from aadkit.models.linear.moments import Covariances, Lags
from aadkit.models.linear.pools import fit_linear

_MIN_SHRINKAGE = 1e-4  # well above the rounding of single-precision products


class RidgeOptions(Options):
    """The options of the model ridge.

    Attributes
    ----------
    max_lag
        How long after the sound the EEG is read, in seconds.
    shrinkage
        The ridge penalty, relative to the mean variance of the EEG. By default it is estimated.
    """

    max_lag: float = Field(0.375, ge=0, le=2)
    shrinkage: float | None = Field(None, ge=_MIN_SHRINKAGE)


def independent_share(frontend: FrontendSettings) -> float:
    """Return the share of samples that are independent after the front end's band-pass."""
    return 2 * (frontend.band[1] - frontend.band[0]) / frontend.rate


def automatic_shrinkage(moments: Covariances, independent: float) -> float:
    """Estimate the ridge penalty by the oracle-approximating shrinkage of Chen et al. (2010).

    Band-limited samples are correlated, so the effective sample size is the share ``independent``
    of their number.
    """
    size, count = len(moments.eeg), moments.rows * independent
    squared_trace, squared_norm = np.trace(moments.eeg) ** 2, np.vdot(moments.eeg, moments.eeg)
    denominator = (count + 1) * (squared_norm - squared_trace / size)
    intensity = min((squared_norm + squared_trace) / denominator, 0.99) if denominator > 0 else 0.99
    return float(max(intensity / (1 - intensity), _MIN_SHRINKAGE))


def solve(
    moments: Covariances, lags: int, shrinkage: float | None, independent: float
) -> LinearModel:
    """Solve for the filters that reconstruct each speech feature.

    Parameters
    ----------
    moments
        The training covariances. Their ``eeg`` is overwritten.
    lags
        The number of time lags of the EEG, which is the length of each channel's filter.
    shrinkage
        The ridge penalty, or None to estimate it.
    independent
        The effective sample size as a share of the samples, for that estimate.
    """
    penalty = shrinkage or automatic_shrinkage(moments, independent)
    filters = solve_shrunk(moments.eeg, moments.cross, penalty)
    return backward_model(
        filters.reshape(lags, -1, len(moments.speech)), moments.cross[:, 0].reshape(lags, -1)
    )


def fit(task: FitTask) -> Fit:
    """Fit ridge regression."""
    options, frontend = RidgeOptions.parse(task.settings.options), task.settings.frontend
    lags = lag_count(options.max_lag, frontend.rate)
    solver = partial(
        solve, lags=lags, shrinkage=options.shrinkage, independent=independent_share(frontend)
    )
    return fit_linear(task, Lags(lags, 1), solver)


FAMILY = Family(RidgeOptions, fit, restore, takes_tuning=True)
