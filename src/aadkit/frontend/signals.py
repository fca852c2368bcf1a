"""Trials after the front end."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Generic, TypeVar

import numpy as np

from aadkit.core.attention import Array, Attention
from aadkit.core.lazy import loads, unread
from aadkit.core.trial import TrialInfo

T = TypeVar("T")


@loads("eeg", "speech")
@dataclass(frozen=True, eq=False)
class Signals:
    """What a model reads, at one rate: ``eeg`` (time, column), ``speech`` (time, talker,
    feature) and ``valid`` (time,). ``key`` stands for the content. ``rebuilt`` (channel,) is the
    share of the trial in which each electrode was out of use.

    Those of a long trial wait on disk. ``between`` reads a part, and ``eeg`` or ``speech`` all.
    """

    eeg: Array
    speech: Array
    valid: Array
    rate: float
    duration: float
    attention: Attention
    info: TrialInfo
    key: str = ""
    rebuilt: Array = field(default_factory=lambda: np.zeros(0))

    def between(self, start: int, stop: int) -> "Signals":
        """Some of the samples. Times in ``attention`` still count from the trial's start."""
        names = ("eeg", "speech", "valid")
        return replace(self, **{name: unread(self, name)[start:stop] for name in names})

    @property
    def labels(self) -> Array:
        """(time,) the attended talker at each sample, or −1."""
        return self.attention.at(np.arange(len(self.valid)) / self.rate)


def stack_talkers(heard: Sequence[Array], count: int, talkers: int) -> Array:
    """(count, talker, feature) of each talker's (time, feature); no features if none is heard."""
    if not heard:
        return np.zeros((count, talkers, 0), np.float32)
    return np.stack([samples[:count] for samples in heard], axis=1)


@dataclass(frozen=True)
class LazyList(Generic[T]):
    """A list whose items are loaded at each access, so that only the one in use takes memory."""

    loaders: Sequence[Callable[[], T]]

    def __len__(self) -> int:
        return len(self.loaders)

    def __getitem__(self, index: int) -> T:
        return self.loaders[index]()

    def __iter__(self) -> Iterator[T]:
        return (load() for load in self.loaders)

    def take(self, indices: Sequence[int]) -> "LazyList[T]":
        """Some of the items."""
        return LazyList([self.loaders[i] for i in indices])
