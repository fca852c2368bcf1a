"""The output of the front end, which is what every model reads."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Generic, TypeVar

import numpy as np

from aadkit.core.attention import Array, Attention
from aadkit.core.lazy import Signal
from aadkit.core.threads import on_threads
from aadkit.core.ties import leaders
from aadkit.core.trial import TrialInfo
from aadkit.core.turns import Turns

T = TypeVar("T")
ResultT = TypeVar("ResultT")


@dataclass(frozen=True, eq=False)
class Signals:
    """One trial's preprocessed EEG and speech features, at the working rate.

    Attributes
    ----------
    eeg : (time, column)
        The EEG, band by band. That of a long trial waits on disk.
    speech : (time, talker, feature)
        The speech features, which may wait on disk too.
    valid : (time,)
        False where a gap or a fault leaves no usable sample.
    rate
        The working rate in Hz.
    duration
        The trial's length in seconds.
    attention, info
        The trial's labels and its identity.
    interpolated : (channel,)
        The share of the trial for which each channel was interpolated.
    turns
        Who speaks when, and with whom, if that is known.
    """

    eeg: Signal
    speech: Signal
    valid: Array
    rate: float
    duration: float
    attention: Attention
    info: TrialInfo
    interpolated: Array = field(default_factory=lambda: np.zeros(0))
    turns: Turns | None = None

    def between(self, start: int, stop: int) -> "Signals":
        """Read some of the samples. Labels and turns keep the times of the whole trial."""
        rows = slice(start, stop)
        return replace(self, eeg=self.eeg[rows], speech=self.speech[rows], valid=self.valid[rows])

    @property
    def labels(self) -> Array:
        """The (time,) attended talker at each sample, or −1 where that is unknown."""
        return self.attended(np.arange(len(self.valid)) / self.rate, 0)

    def attended(self, times: Array, window: float) -> Array:
        """Return the talker that a model is to learn from, in windows that end at these seconds.

        Of an attended conversation that is the one who speaks most. If that is open the result is
        −1, as where attention is unknown.
        """
        firsts = self.attention.dominant(times, window)
        if not (self.turns and self.attention.has_conversations):
            return firsts
        members = self.attention.members(times, window, self.speech.shape[1])
        speaking = np.where(members, self.turns.in_windows(times, window, echo=0)[0], np.nan)
        return np.where(members.sum(axis=1) > 1, leaders(speaking), firsts)


def stack_talkers(features: Sequence[Array], count: int, talkers: int) -> Array:
    """Stack the first ``count`` rows of each talker's features as (time, talker, feature).

    For a model that reads no speech ``features`` is empty, and the result is (time, talkers, 0).
    """
    if not features:
        return np.zeros((count, talkers, 0), np.float32)
    stacked = np.empty((count, talkers, features[0].shape[1]), np.float32)
    for talker, samples in enumerate(features):
        stacked[:, talker] = samples[:count]
    return stacked


@dataclass(frozen=True)
class LazyList(Generic[T]):
    """A list whose items are loaded at each access, so that only the one in use takes memory.

    Attributes
    ----------
    loaders
        The function that loads each item.
    keys
        A key for each item's content, if the items come from the feature store. With it, a result
        that has been cached is found without loading the item.
    """

    loaders: Sequence[Callable[[], T]]
    keys: Sequence[str] = ()

    def __len__(self) -> int:
        return len(self.loaders)

    def __getitem__(self, index: int) -> T:
        return self.loaders[index]()

    def __iter__(self) -> Iterator[T]:
        return (load() for load in self.loaders)

    def map(self, function: Callable[[T], ResultT]) -> Iterator[ResultT]:
        """Yield a function of each item, for which a few are loaded and worked on at once."""

        def apply(load: Callable[[], T]) -> ResultT:
            return function(load())

        return on_threads(partial(apply, load) for load in self.loaders)

    def key(self, index: int) -> str | None:
        """Return the key of an item, or None if the items have no keys."""
        return self.keys[index] if self.keys else None

    def take(self, indices: Sequence[int]) -> "LazyList[T]":
        """Select some of the items without loading them."""
        keys = [self.keys[i] for i in indices if self.keys]
        return LazyList([self.loaders[i] for i in indices], keys)
