"""Measuring held-out evidence whose trials each have a delay of their own.

Scored as if they were on time, such trials hide a response that the default tracker would find.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from aadkit.core.attention import UNKNOWN, Array
from aadkit.core.evidence import Evidence
from aadkit.frontend.delays import response_log_odds
from aadkit.trackers.strength import fresh_share, shifted

_SCATTER = 0.06  # seconds; the standard deviation of delays that is tried
# Log odds by which that must beat no response, and a response that is on time. Picking delays
# flatters noise, so the first is more than meaningless data reach once in a hundred.
_CLEAR, _BETTER = 7.0, 2.0


def in_step(held_out: Sequence[Evidence]) -> list[Evidence]:
    """Labelled evidence, unchanged unless it clearly holds a response whose delay differs among the
    trials. Each trial's scores are then a mean over its delays, weighted by their probability."""
    if any(len(evidence.delays) < 2 for evidence in held_out):
        return list(held_out)
    matches, delays = list(map(_match, held_out)), held_out[0].delays
    prior = special.softmax(-0.5 * (delays / _SCATTER) ** 2)
    (scattered, size), (on_time, _) = (response_log_odds(matches, p) for p in (prior, delays == 0))
    if scattered < max(_CLEAR, on_time + _BETTER):
        return list(held_out)
    chances = special.softmax(size * np.array(matches) + np.log(prior), axis=1)
    return [
        replace(evidence, scores=own @ shifted(evidence))
        for evidence, own in zip(held_out, chances, strict=True)
    ]


def _match(evidence: Evidence) -> Array:
    """(delay,) the attended talker's summed scores, in standard deviations of the noise."""
    rows = np.flatnonzero(evidence.valid & (evidence.attended != UNKNOWN))
    scores = shifted(evidence)
    power = np.square(scores[rows]).mean() * len(rows) / fresh_share(evidence)
    total = scores[rows, :, evidence.attended[rows]].sum(axis=0)
    return np.asarray(total / math.sqrt(max(power, 1e-300)))
