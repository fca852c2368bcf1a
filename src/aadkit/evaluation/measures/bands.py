"""The band in which a control falls where nothing leaks, and what its place in that says."""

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


class Band(NamedTuple):
    """A control's accuracy, which is NaN if it could not be run, and what chance allows."""

    accuracy: float
    chance: float
    low: float
    high: float

    @classmethod
    def around(cls, accuracy: float, chance: float, half: float) -> "Band":
        """``half`` to each side of chance, as far as an accuracy goes."""
        return cls(accuracy, chance, max(chance - half, 0.0), min(chance + half, 1.0))

    @property
    def uninformative(self) -> "Band":
        """For a control that can show nothing."""
        return self._replace(low=0.0, high=1.0)

    def verdict(self, claimed: float) -> str:
        """Given the model's own accuracy on single windows. A pass says that no leak explains half
        of its lead over chance, so the band must be narrow enough to show one that does."""
        if self.accuracy > self.high:
            return FAILED
        matters = np.fmax(_MIN_LEAK, _EXPLAINED_SHARE * (claimed - self.chance))
        return PASSED if self.high - self.chance <= min(matters, _MAX_HALF_WIDTH) else INCONCLUSIVE


def _cluster_robust_margin(means: pd.Series, clusters: Sequence[object]) -> float:
    """The half width of an interval for the mean, if only whole clusters are independent."""
    totals = (means - means.mean()).groupby(list(clusters)).sum()
    if len(totals) < 4:
        return 0.0
    error = math.sqrt(np.square(totals).sum() * len(totals) / (len(totals) - 1)) / len(means)
    return float(stats.t.interval(_CONFIDENCE, len(totals) - 1)[1] * error)


def chance_band(accuracy: Array, trials: pd.DataFrame) -> Band:
    """From (trial, draw) accuracies, and the trials' ``subject``, ``talkers``, ``cluster``, number
    of ``windows``, and the ``share`` of those that a draw scored.

    The draws' spread covers chance matches between signals. Luck that no draw changes, such as
    that of a model that ignores the shifted signal, shows as scatter among trials and clusters.
    """
    drawn = pd.DataFrame(accuracy, index=trials.index).dropna(how="all").dropna(how="all", axis=1)
    if drawn.empty:
        return Band(math.nan, (1 / trials["talkers"]).mean(), 0.0, 1.0)
    trials = trials.loc[drawn.index]
    chance, means = (1 / trials["talkers"]).mean(), drawn.mean(axis=1)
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
        return Band.around(mean, chance, math.sqrt(2) * max(margin, least))
    # Draws on a sample of the windows spread more than whole trials would, and their mean does not.
    scale = np.sqrt(np.maximum(trials["share"], 1 / drawn.shape[1]))
    deviations = (
        drawn.sub(means, axis=0).mul(scale, axis=0).groupby(trials["subject"]).mean().mean()
    )
    return Band.around(mean, chance, math.hypot(2 * deviations.std(), margin))
