"""The model of timestamps that files and live streams share.

A source samples on an even clock, and each stamp is a sample's true time plus a latency. Programs
that stamp samples as they arrive give latencies that jitter, and that grow in a stall or a burst.
Latency that is caught up again loses nothing, so only a lasting step in it means lost samples. The
usual latency cannot be known, and counts as none.

``timestamps.py`` applies this to a whole file, and ``live/clock.py`` to samples as they come.
"""

from typing import NamedTuple

import numpy as np

from aadkit.core.attention import Array

_NOISE = 0.004  # seconds by which any stamp may be early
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
        """Estimate the lower edge of (sample,) latencies, and their deviation below the median.

        Delays go one way, and have a sharp edge. A tail below it is noise in the stamps themselves,
        which goes both ways, so the estimate then moves towards the median.
        """
        ranks = np.array([0.02, 0.1, 0.5]) * len(latencies)
        edge, low, median = np.sort(latencies)[ranks.astype(int)].tolist()
        tail = 4 * (low - edge) ** 2 / (median - low + _NOISE)  # near the median if they are normal
        usual = min(edge + max(_NOISE, tail), median)
        return cls(usual, (median - low) / _DEVIATIONS)
