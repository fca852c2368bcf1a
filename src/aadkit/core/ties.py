"""Scoring which talker leads in a window. A tie is shared, so their order changes no result."""

import numpy as np

from aadkit.core.attention import UNKNOWN, Array

_ROUNDING = 1e-10  # relative; a tie must survive the twelve digits of a CSV file


def credit(values: Array) -> Array:
    """Give the leading talker of each window 1, or equal parts of that to talkers who tie.

    ``values`` are (window, talker) scores or probabilities, and the result has that shape. NaN
    stands for a talker whom the window's trial does not have.
    """
    most = np.fmax.reduce(values, axis=1, keepdims=True)
    best = values >= most - _ROUNDING * np.abs(most)
    return np.asarray(best / np.maximum(best.sum(axis=1, keepdims=True), 1))


def hits(values: Array, attended: Array) -> Array:
    """Return the (window,) ``credit`` of the attended talker, which is 0 where that is unknown."""
    return np.asarray(credit(values)[np.arange(len(values)), attended] * (attended != UNKNOWN))


def leaders(values: Array) -> Array:
    """Return the (window,) index of the talker who leads alone, or −1 in a tie."""
    shares = credit(values)
    return np.where(shares.max(axis=1, initial=0) == 1, shares.argmax(axis=1), UNKNOWN)
