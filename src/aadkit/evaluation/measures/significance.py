"""Whether one listener is decoded better than chance.

Neighbouring windows share a tracker's memory, and all of a trial's may share a lean to one talker,
so a binomial test rejects far too often. This null keeps each trial's decisions as they are, and
moves them as a whole: round in time, and round the talkers.
"""

import math
from collections.abc import Iterable
from functools import reduce

import numpy as np
from scipy import stats

from aadkit.core.attention import UNKNOWN, Array
from aadkit.core.ties import hits, leaders

LEVEL = 0.05
# Two trials that each train the other's model are right or wrong together. That doubles the
# variance of summed scores, and taking their signs keeps 2/π of the excess.
_SD_INFLATION = math.sqrt(1 + 2 / math.pi)


def hits_by_shift(decoded: Array, attended: Array, talkers: int) -> Array:
    """(shift, turn) how many windows of a trial are right, once its decisions are shifted round by
    so many windows and so many talkers. Both are (window,) indices, with −1 for none."""
    decisions, truth = (np.fft.fft2(x[:, None] == np.arange(talkers)) for x in (decoded, attended))
    return np.asarray(np.fft.ifft2(decisions * truth.conj()).real.round(), dtype=int)


def against_chance(trials: Iterable[tuple[Array, Array]], mutual: bool) -> dict[str, float]:
    """``chance``, the accuracy ``chance_high`` that a listener must pass, and the one-sided ``p``.

    Args:
        trials: the (window, talker) probabilities and (window,) labels of each independent one.
        mutual: whether the listener's trials trained each other's models.
    """
    counts, windows, tied = [], 0, 0.0
    for values, attended in trials:
        counts.append(hits_by_shift(decoded := leaders(values), attended, values.shape[1]))
        windows += int(np.count_nonzero(attended != UNKNOWN))
        tied += hits(values, attended)[decoded == UNKNOWN].sum()
    if not windows:
        return dict.fromkeys(("chance", "chance_high", "p"), math.nan)
    null = reduce(np.convolve, (np.bincount(own.ravel()) / own.size for own in counts))
    mean, right = sum(own.mean() for own in counts), sum(own[0, 0] for own in counts)
    outcomes = mean + (np.arange(len(null)) - mean) * (_SD_INFLATION if mutual else 1)
    upper_tail = np.cumsum(null[::-1])[::-1]
    return {
        "chance": (mean + tied) / windows,
        "chance_high": min(1.0, (outcomes[upper_tail > LEVEL][-1] + tied) / windows),
        "p": min(1.0, null[outcomes > right - 1e-6].sum()),
    }


def combined(p_values: Array, mutual: bool) -> float:
    """One p from listeners' own, by Fisher's method, for whether any of them is decoded.
    ``mutual`` says that the listeners trained each other's models."""
    p = stats.combine_pvalues(np.maximum(p_values, 1e-300)).pvalue
    return float(stats.norm.sf(stats.norm.isf(p) / (_SD_INFLATION if mutual else 1)))
