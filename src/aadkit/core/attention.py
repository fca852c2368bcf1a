"""The labels that say who is attended when, and the grid of windows on which that is judged."""

import math
from collections.abc import Callable, Iterable, Set
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aadkit.core.errors import InputError

Array = NDArray[Any]
Label = int | tuple[int, ...]  # one talker, or the talkers of one conversation in rising order
UNKNOWN = -1
SLACK = 1e-6  # times such as 3 × 0.2 s are not exact in floating point


@dataclass(frozen=True)
class Attention:
    """The labels of one trial, as a step function of time.

    Attributes
    ----------
    onsets
        The seconds at which attention changes, in rising order.
    talkers
        The talker who is attended from each onset on, counted from 0, or ``UNKNOWN``. A
        conversation is a tuple of talkers. Where one index must stand for it, that is the first.
    """

    onsets: tuple[float, ...] = ()
    talkers: tuple[Label, ...] = ()

    @classmethod
    def of(cls, attended: "Attended") -> "Attention":
        """Build from None, an index, a set of indices, or (onset, any of those) pairs."""
        if isinstance(attended, Attention):
            return attended
        if attended is None:
            return cls()
        try:
            is_series = isinstance(attended, Iterable) and not _is_conversation(attended)
            given: Any = attended if is_series else [(0.0, attended)]
            pairs = list(given)
            events = [(float(t), _label(k)) for t, k in pairs]
            if any(isinstance(p, Set) for p in pairs) or not all(
                math.isfinite(t) for t, _ in events
            ):
                raise ValueError
        except (TypeError, ValueError, OverflowError):
            raise InputError(
                "attended must be a talker's index, a set of indices for a conversation, or a list "
                "of (onset in seconds, index or set) pairs."
            ) from None
        events.sort(key=lambda event: (event[0], members_of(event[1])))
        return cls(tuple(t for t, _ in events), tuple(k for _, k in events))

    @property
    def named(self) -> set[int]:
        """The talkers who are attended at any time, alone or in a conversation."""
        return {k for label in self.talkers for k in members_of(label)}

    @property
    def has_conversations(self) -> bool:
        """Whether any label names several talkers."""
        return any(isinstance(label, tuple) for label in self.talkers)

    @property
    def first_known(self) -> float:
        """The seconds at which a talker is first known to be attended; 0 if never."""
        known = (t for t, k in zip(self.onsets, self.talkers, strict=True) if k != UNKNOWN)
        return max(0.0, next(known, 0.0))

    def renumbered(self, number: Callable[[int], int]) -> "Attention":
        """Return the same labels with another index for each talker."""
        labels = (k if k == UNKNOWN else _label(map(number, members_of(k))) for k in self.talkers)
        return Attention(self.onsets, tuple(labels))

    def at(self, times: Array) -> Array:
        """Return the attended talker at each of these times in seconds."""
        return self.dominant(times, 0)

    def dominant(self, times: Array, window: float) -> Array:
        """Return the label that fills most of each (time − window, time]. Ties go to the later."""
        firsts = [min(members_of(label), default=UNKNOWN) for label in (UNKNOWN, *self.talkers)]
        return np.asarray(np.array(firsts)[self._spans(times, window)])

    def members(self, times: Array, window: float, talkers: int) -> Array:
        """Tell as (time, talker) who belongs to each ``dominant`` label. A window may be 0."""
        return membership((UNKNOWN, *self.talkers), talkers)[self._spans(times, window)]

    def _spans(self, times: Array, window: float) -> Array:
        """Return, for each window, the index of a span with its dominant label.

        Span 0 lies before the first onset.
        """
        if not (window and self.onsets):
            return np.searchsorted(self.onsets, times, "right")
        edges, labels = (-np.inf, *self.onsets, np.inf), (UNKNOWN, *self.talkers)
        distinct = sorted(set(labels), key=members_of)
        columns = np.array([distinct.index(label) for label in labels])
        shares = np.zeros((len(times), len(distinct)))
        for start, stop, column in zip(edges[:-1], edges[1:], columns, strict=True):
            overlap = np.minimum(times, stop) - np.maximum(times - window, start)
            shares[:, column] += np.maximum(overlap, 0)
        shares[np.arange(len(times)), columns[self._spans(times - SLACK, 0)]] += SLACK
        return np.asarray(np.array(list(map(labels.index, distinct)))[shares.argmax(axis=1)])

    def seconds(self, duration: float, talkers: int) -> Array:
        """Return the (talker,) seconds for which each is attended within ``duration``.

        The talkers of a conversation share its time evenly.
        """
        lengths = np.diff(np.clip([*self.onsets, np.inf], 0, duration))
        members = membership(self.talkers, talkers)
        return np.asarray(lengths / np.maximum(members.sum(axis=1), 1) @ members)

    def switches(self, duration: float) -> list[float]:
        """List the seconds, before ``duration``, at which attention moves to other talkers."""
        labels = zip(self.onsets, map(members_of, self.talkers), strict=True)
        known = [(t, set(members)) for t, members in labels if members]
        pairs = zip(known[1:], known, strict=False)
        return [t for (t, now), (_, before) in pairs if not now & before and 0 < t < duration]


_Attended = int | Set[int] | tuple[int, ...] | None
Attended = int | Set[int] | Iterable[tuple[float, _Attended]] | Attention | None


def members_of(label: Label) -> tuple[int, ...]:
    """Return the talkers that a label names, of whom ``UNKNOWN`` has none."""
    return label if isinstance(label, tuple) else (label,) * (label != UNKNOWN)


def membership(labels: Iterable[Label], talkers: int) -> Array:
    """Tell as (label, talker) which talkers each label names."""
    rows = [[k in members for k in range(talkers)] for members in map(members_of, labels)]
    return np.array(rows, bool).reshape(-1, talkers)


def written(talkers: Iterable[int]) -> str:
    """Write talkers' indices as files name them: counted from 1, and joined by ``+``."""
    return "+".join(str(k + 1) for k in talkers)


def _is_conversation(given: Any) -> bool:
    return isinstance(given, Set) and not any(isinstance(item, Iterable) for item in given)


def _label(given: Any) -> Label:
    """Make a label of None, an index or several, or raise a ValueError or a TypeError."""
    if given is None:
        return UNKNOWN
    talkers = sorted(set(given)) if isinstance(given, Iterable) else [given]
    if not talkers or any(k != int(k) for k in talkers) or (talkers[1:] and talkers[0] < 0):
        raise ValueError
    return tuple(map(int, talkers)) if talkers[1:] else int(talkers[0])


def window_times(duration: float, window: float, hop: float, first: int = 0) -> Array:
    """Return the end times of the whole windows within ``duration``, all in seconds.

    They lie at ``window``, ``window + hop`` and so on, and begin with the one whose index is
    ``first``.
    """
    count = math.floor((duration - window + SLACK) / hop) + 1
    return (window + hop * np.arange(first, count)).round(9)


def sample_count(seconds: Array | float, rate: float) -> Array:
    """Count the samples at ``rate`` Hz that lie wholly before each time in seconds."""
    return np.asarray(np.floor(seconds * rate + SLACK), dtype=np.int64)
