"""The model of timestamps that files and live streams share.

A source samples on an even clock, and each stamp is a sample's true time plus a latency. Programs
that stamp samples as they arrive give latencies that jitter, and that grow in a stall or a burst.
Latency that is caught up again loses nothing, so only a lasting step in it means lost samples. The
usual latency cannot be known, and counts as none.

``timestamps.py`` applies this to a whole file, and ``live/clock.py`` to samples as they come.
"""

import math
from typing import NamedTuple

import numpy as np

from aadkit.core.attention import Array

_DEVIATIONS = 1.28  # from the median of a normal distribution to its first decile


def prompt(stamps: Array, period: float) -> Array:
    """Return a (sample,) mask of the samples that no later one has caught up with.

    The others waited in a burst or a stall, so their stamps say nothing about the source's clock.
    ``period`` is the seconds from one sample to the next.
    """
    earliest_later = np.minimum.accumulate(stamps[:0:-1])[::-1]
    return np.append(earliest_later > stamps[:-1] + period / 2, True)


class Level(NamedTuple):
    """The ``usual`` latency of some prompt samples and their ``jitter``, both in seconds."""

    usual: float
    jitter: float

    @classmethod
    def of(cls, latencies: Array) -> "Level":
        """Estimate the mode of (sample,) latencies, and their standard deviation below the median.

        Pearson's rule gives the middle of jitter that goes both ways, and the lower edge of delays
        that go one way. Skew that chance could explain is left out of it.
        """
        ranks = np.array([0.02, 0.1, 0.5, 0.9]) * len(latencies)
        least, low, median, high = np.sort(latencies)[ranks.astype(int)].tolist()
        jitter = (median - low) / _DEVIATIONS
        skew = (high - median) - (median - low) - 8 * jitter / math.sqrt(len(latencies))
        return cls(max(median - max(skew, 0), least), jitter)
