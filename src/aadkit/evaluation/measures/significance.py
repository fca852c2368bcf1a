"""A circular-shift permutation test of whether one listener is decoded better than chance.

Neighbouring windows share a tracker's memory, and all of a trial's may share a lean to one talker,
so a binomial test rejects far too often. This null distribution keeps each trial's decisions as
they are, and shifts them circularly as a whole, both in time and over the talkers who speak.
"""

import math
from collections.abc import Iterable, Sequence
from functools import reduce

import numpy as np
from scipy import stats

from aadkit.core.attention import UNKNOWN, Array
from aadkit.core.ties import hits, leaders

ALPHA = 0.05
# Two trials that each train the other's model are right or wrong together. That doubles the
# variance of summed scores, and taking their signs keeps 2/π of the excess.
_SD_INFLATION = math.sqrt(1 + 2 / math.pi)


def hits_by_shift(decoded: Array, attended: Array, talkers: int) -> Array:
    """Count a trial's correct windows at every circular shift of its decisions.

    Parameters
    ----------
    decoded, attended : (window,)
        The index of the decoded and of the attended talker, with −1 for none.
    talkers
        The number of talkers.

    Returns
    -------
    counts : (window, talker)
        The count at each shift in time and over the talkers. ``counts[0, 0]`` is the observed one.
    """
    decisions, truth = (np.fft.fft2(x[:, None] == np.arange(talkers)) for x in (decoded, attended))
    return np.asarray(np.fft.ifft2(decisions * truth.conj()).real.round(), dtype=int)


def _contested(attended: Array, speaking: Array) -> Array:
    """Mark the windows in which the usual number of talkers compete, the attended one included."""
    counts = speaking.sum(axis=1)
    usable = (counts > 1) & (speaking[np.arange(len(counts)), attended] | (attended == UNKNOWN))
    return np.asarray(usable & (counts == np.bincount(counts[usable], minlength=1).argmax()))


def _lanes(speaking: Array) -> Array:
    """Give a number from 0 to those who speak in each window, who are always as many.

    A talker who begins takes the number of one who stops, so a lean to one conversation stays a
    lean to one number. The result is (window, talker + 1), with −1 for the silent and at the end.
    """
    lanes = np.full((len(speaking), speaking.shape[1] + 1), UNKNOWN)
    now = np.full(speaking.shape[1], UNKNOWN)
    for row in np.flatnonzero(np.diff(speaking, axis=0, prepend=False).any(axis=1)):
        now[~speaking[row]] = UNKNOWN
        now[speaking[row] & (now == UNKNOWN)] = np.setdiff1d(range(speaking[row].sum()), now)
        lanes[row:, :-1] = now
    return lanes


def circular_shift_test(
    trials: Iterable[Sequence[tuple[Array, Array, Array]]], mutual: bool
) -> dict[str, float]:
    """Test a listener's accuracy against the exact null distribution of circular shifts.

    Parameters
    ----------
    trials
        The (window, talker) probabilities, (window,) labels and (window, talker) mask of those who
        speak, for each independent trial in each of its repeats. Those are shifted together, so
        that repeating adds no evidence.
    mutual
        Whether the listener's trials trained each other's models, which widens the null.

    Returns
    -------
    dict
        The null's mean accuracy ``chance``, the accuracy ``chance_high`` that the listener must
        pass, and the one-sided ``p``. All are NaN without labels.
    """
    counts, windows, fixed = [], 0, 0.0
    for repeats in trials:
        each = []
        for values, attended, speaking in repeats:
            tested, decoded = _contested(attended, speaking), leaders(values)
            lanes, rows = _lanes(speaking[tested]), np.arange(np.count_nonzero(tested))
            chosen, true = (lanes[rows, talker[tested]] for talker in (decoded, attended))
            found = (
                hits_by_shift(chosen, true, lanes.max() + 1) if len(rows) else np.zeros((1, 1), int)
            )
            each.append(found)
            windows += int(np.count_nonzero(attended != UNKNOWN))
            # What no shift could change counts for the null as it did for the decoder.
            fixed += hits(values, attended)[(decoded == UNKNOWN) | ~tested].sum()
        counts.append(np.sum(each, axis=0))
    if not windows:
        return dict.fromkeys(("chance", "chance_high", "p"), math.nan)
    null = reduce(np.convolve, (np.bincount(own.ravel()) / own.size for own in counts))
    mean, right = sum(own.mean() for own in counts), sum(own[0, 0] for own in counts)
    outcomes = mean + (np.arange(len(null)) - mean) * (_SD_INFLATION if mutual else 1)
    upper_tail = np.cumsum(null[::-1])[::-1]
    return {
        "chance": (mean + fixed) / windows,
        "chance_high": min(1.0, (outcomes[upper_tail > ALPHA][-1] + fixed) / windows),
        "p": min(1.0, null[outcomes > right - 1e-6].sum()),
    }


def fisher_combined_p(p_values: Array, mutual: bool) -> float:
    """Combine listeners' p-values by Fisher's method, to test whether any of them is decoded.

    If they are ``mutual``, the listeners trained each other's models, and the null is widened.
    """
    p = stats.combine_pvalues(np.maximum(p_values, 1e-300)).pvalue
    return float(stats.norm.sf(stats.norm.isf(p) / (_SD_INFLATION if mutual else 1)))
