"""Estimating the delay between EEG and sound, and testing whether any delay shows a response."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from aadkit.core.attention import Array

_HARMLESS = 0.022  # seconds


class Delay(NamedTuple):
    """The ``seconds`` by which EEG is late against its sound, and their standard ``error``."""

    seconds: float
    error: float

    @property
    def clear(self) -> bool:
        """Whether it is surely large enough to cost accuracy."""
        return abs(self.seconds) > max(_HARMLESS, 2 * self.error)

    def __str__(self) -> str:
        size = f"{1000 * abs(self.seconds):.0f} ± {1000 * self.error:.0f} ms"
        return f"the EEG is {'early' if self.seconds < 0 else 'late'} by {size}"


def likeliest_delay(delays: Array, chances: Array) -> Delay:
    """Return the mode of a distribution over evenly spaced delays, with its error.

    The mode is refined between its neighbours. The error is the root mean square distance of all
    delays from it, which is large while another peak is still in the running.

    Parameters
    ----------
    delays, chances : (delay,)
        The delays in seconds, and their probabilities up to a factor.
    """
    near = slice(max(0, (best := int(chances.argmax())) - 1), best + 2)
    found = float(delays[near].dot(chances[near])) / sum(chances[near].tolist())
    spread = float(np.square(delays - found).dot(chances)) / sum(chances.tolist())
    rounding = float(delays[1] - delays[0]) ** 2 / 12 if len(delays) > 1 else 0.0
    return Delay(found, math.sqrt(spread + rounding))


def response_log_odds(matches: Sequence[Array], prior: Array) -> tuple[float, float]:
    """Return the log likelihood ratio for a response against none, and its best size.

    The unknown delay of each recording is summed out, and the size of the response is maximised.

    Parameters
    ----------
    matches : (recording, delay)
        How far each recording shows the response, in standard deviations of the noise.
    prior : (delay,)
        The probability that a recording has each delay.
    """
    sizes = np.linspace(0, max(0, np.max(matches)), 200)
    each = special.logsumexp(sizes[:, None, None] * np.array(matches), axis=2, b=prior)
    odds = each.sum(axis=1) - len(matches) * sizes**2 / 2
    return float(odds.max()), float(sizes[odds.argmax()])
