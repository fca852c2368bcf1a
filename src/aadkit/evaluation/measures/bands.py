"""The chance band of a control, which is where its accuracy falls if nothing leaks."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from aadkit.core.attention import Array

PASSED, FAILED, INCONCLUSIVE = "passed", "failed", "inconclusive"
_MIN_LEAK = 0.05  # of accuracy; no result is said to be above chance by less
_EXPLAINED_SHARE = 0.5  # of a result's lead over chance; a leak of that size must show
_MAX_HALF_WIDTH = 0.2  # of accuracy; a leak of this size matters to any result
_CONFIDENCE = 0.99


class ChanceBand(NamedTuple):
    """A control's accuracy, with its chance band.

    Attributes
    ----------
    accuracy
        The share of single windows that are correct, or NaN if the control could not be run.
    chance
        The accuracy of guessing.
    low, high
        The limits of the band.
    """

    accuracy: float
    chance: float
    low: float
    high: float

    @classmethod
    def around(cls, accuracy: float, chance: float, half: float) -> "ChanceBand":
        """Make a band that reaches ``half`` to each side of chance, clipped to 0 and 1."""
        return cls(accuracy, chance, max(chance - half, 0.0), min(chance + half, 1.0))

    @property
    def uninformative(self) -> "ChanceBand":
        """The same with a band from 0 to 1, for a control that can show nothing."""
        return self._replace(low=0.0, high=1.0)

    def verdict(self, claimed: float) -> str:
        """Return whether the control passed, failed or is inconclusive.

        It fails above the band. A pass says that no leak explains half of the model's lead over
        chance, so the band must be narrow enough to show a leak that does.

        Parameters
        ----------
        claimed
            The model's own accuracy on single windows.
        """
        if self.accuracy > self.high:
            return FAILED
        matters = np.fmax(_MIN_LEAK, _EXPLAINED_SHARE * (claimed - self.chance))
        return PASSED if self.high - self.chance <= min(matters, _MAX_HALF_WIDTH) else INCONCLUSIVE


def _cluster_robust_margin(means: pd.Series, clusters: Sequence[object]) -> float:
    """Return the half width of a cluster-robust t interval for the mean; 0 below four clusters."""
    totals = (means - means.mean()).groupby(list(clusters)).sum()
    if len(totals) < 4:
        return 0.0
    error = math.sqrt(np.square(totals).sum() * len(totals) / (len(totals) - 1)) / len(means)
    return float(stats.t.interval(_CONFIDENCE, len(totals) - 1)[1] * error)


def chance_band(accuracy: Array, trials: pd.DataFrame) -> ChanceBand:
    """Estimate a control's mean accuracy and its chance band.

    The spread of the draws covers chance matches between signals. Luck that no draw changes, such
    as that of a model that ignores the shifted signal, shows as scatter among trials and clusters.

    Parameters
    ----------
    accuracy : (trial, draw)
        The accuracy of single windows, with NaN where there is none.
    trials
        A row for each trial, with its ``subject``, ``chance``, ``cluster``, number of ``windows``,
        and the ``share`` of those that a draw scored.
    """
    drawn = pd.DataFrame(accuracy, index=trials.index).dropna(how="all").dropna(how="all", axis=1)
    if drawn.empty:
        return ChanceBand(math.nan, trials["chance"].mean(), 0.0, 1.0)
    trials = trials.loc[drawn.index]
    chance, means = trials["chance"].mean(), drawn.mean(axis=1)
    margin = max(
        _cluster_robust_margin(means, trials.index),
        _cluster_robust_margin(means, trials["cluster"]),
    )
    mean = means.groupby(trials["subject"]).mean().mean()
    if drawn.shape[1] == 1:
        # Each pair of folds shares its luck, which makes chance √2 times as wide.
        binomial_error = math.sqrt(chance * (1 - chance) * (1 / trials["windows"]).sum()) / len(
            trials
        )
        least = stats.norm.interval(_CONFIDENCE)[1] * binomial_error
        return ChanceBand.around(mean, chance, math.sqrt(2) * max(margin, least))
    # Draws on a sample of the windows spread more than whole trials would, and their mean does not.
    scale = np.sqrt(np.maximum(trials["share"], 1 / drawn.shape[1]))
    deviations = (
        drawn.sub(means, axis=0).mul(scale, axis=0).groupby(trials["subject"]).mean().mean()
    )
    return ChanceBand.around(mean, chance, math.hypot(2 * deviations.std(), margin))
