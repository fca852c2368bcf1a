"""The cues of a blind test, and its score against them."""

from typing import Any

import numpy as np

from aadkit.core.attention import Array, Attention
from aadkit.evaluation.measures.metrics import rates, tally

# Seconds between cues: the least, the mean beyond that, and the most.
_DWELL_SECONDS = (10.0, 10.0, 35.0)
_DRAWS = 999


def draw_cues(seconds: float, rng: np.random.Generator) -> Attention:
    """Draw cues for so many seconds, which alternate between left and right at random times.

    The dwell times are exponential within limits, and no switch comes too late to be followed.
    """
    least, beyond, most = _DWELL_SECONDS
    stays = np.minimum(least + rng.exponential(beyond, int(seconds / least)), most).round(1)
    onsets = np.r_[0, np.cumsum(stays)]
    onsets = onsets[onsets <= seconds - least / 2]
    sides = (rng.integers(2) + np.arange(len(onsets))) % 2
    return Attention(tuple(onsets.tolist()), tuple(sides.tolist()))


def score(
    time: Array,
    values: Array,
    hop: float,
    cues: Attention,
    seconds: float,
    rng: np.random.Generator,
) -> dict[str, Any]:
    """Score a blind test with a randomisation test, and return the numbers of a ``Score``.

    The null distribution is what the same decisions get against other cues from ``draw_cues``. So
    the test is exact, however the decisions depend on each other.

    Parameters
    ----------
    time : (window,)
        The end of each window in seconds.
    values : (window, talker)
        The probabilities.
    hop
        The seconds from one window to the next.
    cues, seconds
        The cues that were shown, and the length of the test.
    rng
        The source of the other cues.
    """

    def against(cues: Attention) -> tuple[float, float]:
        found = rates([tally(time, values, cues.at(time - hop / 2), hop)])
        return found["accuracy"], found["switch_delay"]

    accuracy, delay = against(cues)
    counts = tally(time, values, cues.at(time - hop / 2), hop)
    accuracies, delays = np.array([against(draw_cues(seconds, rng)) for _ in range(_DRAWS)]).T
    return {
        "switches": len(cues.onsets) - 1,
        "followed": counts["followed"],
        "accuracy": accuracy,
        "chance": accuracies.mean(),
        "chance_high": np.quantile(accuracies, 0.95),
        "p": (1 + np.count_nonzero(accuracies >= accuracy)) / (1 + _DRAWS),
        "delay": delay,
        "chance_delay": delays.mean(),
    }
