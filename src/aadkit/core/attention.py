"""The labels that say who is attended when, and the grid of windows on which that is judged."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aadkit.core.errors import InputError

Array = NDArray[Any]
UNKNOWN = -1
_SLACK = 1e-6  # times such as 3 × 0.2 s are not exact in floating point


@dataclass(frozen=True)
class Attention:
    """The labels of one trial, as a step function of time.

    Attributes
    ----------
    onsets
        The seconds at which attention changes, in rising order.
    talkers
        The talker who is attended from each onset on, counted from 0, or ``UNKNOWN``.
    """

    onsets: tuple[float, ...] = ()
    talkers: tuple[int, ...] = ()

    @classmethod
    def of(cls, attended: "Attended") -> "Attention":
        """Build from None, one talker's index, or (onset, index or None) pairs."""
        if isinstance(attended, Attention):
            return attended
        if attended is None:
            return cls()
        try:
            pairs = list(attended) if isinstance(attended, Iterable) else [(0.0, attended)]
            events = sorted((float(t), UNKNOWN if k is None else k) for t, k in pairs)
            if not all(math.isfinite(t) and k == int(k) for t, k in events):
                raise ValueError
        except (TypeError, ValueError, OverflowError):
            raise InputError(
                "attended must be a talker's index, or a list of (onset in seconds, index) pairs."
            ) from None
        return cls(tuple(t for t, _ in events), tuple(int(k) for _, k in events))

    @property
    def first_known(self) -> float:
        """The seconds at which a talker is first known to be attended; 0 if never."""
        known = (t for t, k in zip(self.onsets, self.talkers, strict=True) if k != UNKNOWN)
        return max(0.0, next(known, 0.0))

    def at(self, times: Array) -> Array:
        """Return the attended talker at each of these times in seconds."""
        return np.array((UNKNOWN, *self.talkers))[np.searchsorted(self.onsets, times, "right")]

    def dominant(self, times: Array, window: float) -> Array:
        """Return the label that fills most of each (time − window, time]. Ties go to the later."""
        if not self.onsets:
            return np.full(len(times), UNKNOWN)
        edges = np.array((-np.inf, *self.onsets, np.inf))
        labels = np.array((UNKNOWN, *self.talkers))
        shares = np.zeros((len(times), labels.max() + 2))
        for start, stop, label in zip(edges[:-1], edges[1:], labels, strict=True):
            overlap = np.minimum(times, stop) - np.maximum(times - window, start)
            shares[:, label + 1] += np.maximum(overlap, 0)
        shares[np.arange(len(times)), self.at(times - _SLACK) + 1] += _SLACK
        return np.asarray(shares.argmax(axis=1) - 1)

    def seconds(self, duration: float, talkers: int) -> Array:
        """Return the (talker,) seconds for which each is attended within ``duration``."""
        lengths = np.diff(np.clip([*self.onsets, np.inf], 0, duration))
        return np.bincount(np.array(self.talkers, int) + 1, lengths, talkers + 1)[1:]

    def switches(self, duration: float) -> list[float]:
        """List the seconds, before ``duration``, at which one known talker follows another."""
        known = [(t, k) for t, k in zip(self.onsets, self.talkers, strict=True) if k != UNKNOWN]
        pairs = zip(known[1:], known, strict=False)
        return [t for (t, k), (_, before) in pairs if k != before and 0 < t < duration]


Attended = int | Iterable[tuple[float, int | None]] | Attention | None


def window_times(duration: float, window: float, hop: float, first: int = 0) -> Array:
    """Return the end times of the whole windows within ``duration``, all in seconds.

    They lie at ``window``, ``window + hop`` and so on, and begin with the one whose index is
    ``first``.
    """
    count = math.floor((duration - window + _SLACK) / hop) + 1
    return (window + hop * np.arange(first, count)).round(9)


def sample_count(seconds: Array | float, rate: float) -> Array:
    """Count the samples at ``rate`` Hz that lie wholly before each time in seconds."""
    return np.asarray(np.floor(seconds * rate + _SLACK), dtype=np.int64)
