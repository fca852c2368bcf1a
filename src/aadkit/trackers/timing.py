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

_DELAY_DEVIATION = 0.06  # seconds; the standard deviation of delays that is tried
# Log odds by which that must beat no response, and a response that is on time. Picking delays
# flatters noise, so the first is more than meaningless data reach once in a hundred.
_MIN_RESPONSE_LOG_ODDS, _MIN_GAIN_LOG_ODDS = 7.0, 2.0


def align_delays(held_out: Sequence[Evidence]) -> list[Evidence]:
    """Labelled evidence, unchanged unless it clearly holds a response whose delay differs among the
    trials. Each trial's scores are then a mean over its delays, weighted by their probability."""
    if any(len(evidence.delays) < 2 for evidence in held_out):
        return list(held_out)
    z_scores, delays = list(map(_delay_z_scores, held_out)), held_out[0].delays
    prior = special.softmax(-0.5 * (delays / _DELAY_DEVIATION) ** 2)
    (scattered, size), (on_time, _) = (response_log_odds(z_scores, p) for p in (prior, delays == 0))
    if scattered < max(_MIN_RESPONSE_LOG_ODDS, on_time + _MIN_GAIN_LOG_ODDS):
        return list(held_out)
    posteriors = special.softmax(size * np.array(z_scores) + np.log(prior), axis=1)
    return [
        replace(evidence, scores=posterior @ shifted(evidence))
        for evidence, posterior in zip(held_out, posteriors, strict=True)
    ]


def _delay_z_scores(evidence: Evidence) -> Array:
    """(delay,) the attended talker's summed scores, in standard deviations of the noise."""
    rows = np.flatnonzero(evidence.valid & (evidence.attended != UNKNOWN))
    scores = shifted(evidence)
    power = np.square(scores[rows]).mean() * len(rows) / fresh_share(evidence)
    total = scores[rows, :, evidence.attended[rows]].sum(axis=0)
    return np.asarray(total / math.sqrt(max(power, 1e-300)))
