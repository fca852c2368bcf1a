"""Judging gains as a listener would: by how far, how often and how steadily their talker leads.

A change of 3 dB in the speech-to-noise ratio is about the least that people notice, and one of 6 dB
about the least for which they prefer a device.
"""

import math
from collections.abc import Mapping

import numpy as np

from aadkit.core.attention import Array

_AUDIBLE = 1.0  # dB by which a wrong talker must lead to count as raised
_ROUNDING = 1e-9  # dB


def tally_gains(gains: Array, members: Array, speaking: Array, step: float) -> dict[str, float]:
    """Add up what some gains did, over the time in which an attended talker has a competitor.

    The sums of trials add up, and ``steering_metrics`` turns them into means and shares.

    Parameters
    ----------
    gains : (time, talker)
        The gains in dB.
    members, speaking : (time, talker)
        Who is attended, and who is in no pause. A silent talker's gain is not heard.
    step
        The seconds between two of those times.
    """
    own, others = members & speaking, ~members & speaking
    moved = np.vecdot(np.abs(np.diff(gains, axis=0, prepend=gains[:1])), speaking)
    counted = own.any(axis=1) & others.any(axis=1)
    own, others, gains = own[counted], others[counted], gains[counted]
    level = np.vecdot(gains, own) / own.sum(axis=1)
    lead = level - gains.max(axis=1, where=others, initial=-np.inf) + _ROUNDING
    return {
        "seconds": step * len(gains),
        "gain": step * float((level - np.vecdot(gains, others) / others.sum(axis=1)).sum()),
        "at_3": step * np.count_nonzero(lead >= 3),
        "at_6": step * np.count_nonzero(lead >= 6),
        "wrong": step * np.count_nonzero(lead < -_AUDIBLE),
        "moved": float(moved[counted].sum()),
    }


def steering_metrics(sums: Mapping[str, float]) -> dict[str, float]:
    """Turn the sums of ``tally_gains`` into metrics, which are NaN if no time was counted."""
    seconds = sums["seconds"] or math.nan
    return {
        "mean_gain_db": sums["gain"] / seconds,
        "time_at_3_db": sums["at_3"] / seconds,
        "time_at_6_db": sums["at_6"] / seconds,
        "time_wrong": sums["wrong"] / seconds,
        "db_moved_per_minute": 60 * sums["moved"] / seconds,
    }
