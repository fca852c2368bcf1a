"""Signals that are too long for memory, and stay in their files until some rows are needed."""

import math
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, fields, replace
from functools import cache
from os import SEEK_END
from tempfile import TemporaryFile
from threading import Lock
from typing import Any, TypeVar

import numpy as np

from aadkit.core.attention import Array

T = TypeVar("T")
MAX_BYTES_IN_MEMORY = 32 * 2**20  # bytes
BLOCK_BYTES = 2**21  # bytes that are taken at once


@dataclass(frozen=True, eq=False)
class LazyArray:
    """Stands for a (time, ...) array whose rows ``fetch(first, stop)`` reads. A slice of rows, or
    ``numpy.asarray``, gives an array."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    fetch: Callable[[int, int], Array]

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def nbytes(self) -> int:
        """What it would take in memory."""
        return math.prod(self.shape) * self.dtype.itemsize

    def __getitem__(self, rows: slice) -> Array:
        first, stop, step = rows.indices(len(self))
        assert step == 1
        if first >= stop:
            return np.zeros((0, *self.shape[1:]), self.dtype)
        return self.fetch(first, stop)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        whole, first = np.empty(self.shape, dtype or self.dtype), 0
        for block in read_blocks(self):
            whole[first : (first := first + len(block))] = block
        return whole

    def __reduce__(self) -> tuple[Any, ...]:
        return np.asarray, (np.asarray(self),)  # another process may not reach the file


Signal = Array | LazyArray


def block_slices(samples: Signal) -> Iterator[slice]:
    """The rows of each block. An empty signal has one."""
    rows = max(1, BLOCK_BYTES // max(1, math.prod(samples.shape[1:]) * samples.dtype.itemsize))
    return (slice(first, first + rows) for first in range(0, len(samples) or 1, rows))


def read_blocks(samples: Signal) -> Iterator[Array]:
    """All the rows, a block at a time."""
    return (samples[rows] for rows in block_slices(samples))


def lazy_slice(samples: Signal, first: int, stop: int | None = None) -> LazyArray:
    """Some of the rows, still unread."""
    rows = range(len(samples))[first:stop]
    shape = (len(rows), *samples.shape[1:])
    return LazyArray(shape, samples.dtype, lambda a, b: samples[rows.start + a : rows.start + b])


def read_padded(samples: Signal, first: int, stop: int) -> Array:
    """These rows, with zeros for those that lie before the start or past the end."""
    rows, own = np.zeros((stop - first, *samples.shape[1:]), samples.dtype), max(first, 0)
    known = samples[own : max(own, stop)]
    rows[own - first :][: len(known)] = known
    return rows


def map_rows(function: Callable[..., Array], *signals: Signal) -> LazyArray:
    """What a function that treats each row alone makes of the signals, computed as it is read.
    The shortest sets the length."""
    like = function(*(samples[:0] for samples in signals))
    shape = (min(map(len, signals)), *like.shape[1:])
    return LazyArray(shape, like.dtype, lambda a, b: function(*(s[a:b] for s in signals)))


def lazy_column(samples: Signal, index: int) -> LazyArray:
    """One (time,) column, still unread."""
    return map_rows(lambda rows: rows[:, index], samples)


def deferred(compute: Callable[[], Signal], shape: tuple[int, ...], dtype: type) -> LazyArray:
    """What ``compute`` gives, which is called when rows are first read, if they ever are."""
    once = cache(compute)
    return LazyArray(shape, np.dtype(dtype), lambda first, stop: once()[first:stop])


def fits_in_memory(size: float) -> bool:
    """Whether so many bytes are simply kept in memory."""
    return size <= MAX_BYTES_IN_MEMORY


def read_if_small(samples: Signal) -> Signal:
    """As an array, unless that would take much memory."""
    return np.asarray(samples) if fits_in_memory(samples.nbytes) else samples


class SpillFile:
    """A temporary file that has no name, so nothing is left behind. It lasts while it is used."""

    def __init__(self) -> None:
        self._file, self._lock = TemporaryFile(), Lock()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def append(self, piece: Array) -> int:
        """Returns where it begins."""
        with self._lock:
            start = self._file.seek(0, SEEK_END)
            self._file.write(piece.tobytes())
        return start

    def stored(self, start: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> LazyArray:
        """What was appended from there on."""

        def fetch(first: int, stop: int) -> Array:
            rows = np.empty((stop - first, *shape[1:]), dtype)
            with self._lock:
                self._file.seek(start + first * rows[:1].nbytes)
                self._file.readinto(rows.reshape(-1).view(np.uint8).data)
            return rows

        return LazyArray(shape, dtype, fetch)


class SpillBuffer:
    """Takes pieces of one type, and lays them end to end: in memory while they are small, and
    otherwise on disk. With a ``spool``, which no other pile uses meanwhile, they all go there."""

    def __init__(self, spool: SpillFile | None = None) -> None:
        self._spool, self._start = spool, -1
        self._kept: list[Array] = []
        self._rows = self._size = 0

    def add(self, piece: Array) -> None:
        """The next rows."""
        self._kept.append(piece)
        self._row, self._dtype = piece.shape[1:], piece.dtype
        self._rows, self._size = self._rows + len(piece), self._size + piece.nbytes
        if self._spool or not fits_in_memory(self._size):
            self._spool = self._spool or SpillFile()
            starts, self._kept = list(map(self._spool.append, self._kept)), []
            self._start = starts[0] if self._start < 0 else self._start

    @property
    def samples(self) -> Signal:
        """All so far, after at least one piece."""
        if self._spool:
            return self._spool.stored(self._start, (self._rows, *self._row), self._dtype)
        return np.concatenate(self._kept)


def concatenate_spilling(pieces: Iterable[Array], spool: SpillFile | None = None) -> Signal:
    """What a Pile makes of these."""
    pile = SpillBuffer(spool)
    for piece in pieces:
        pile.add(piece)
    return pile.samples


class _Loading:
    """An attribute in which whatever is Stored becomes an array at the first access."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, owner: object, kind: type | None = None) -> Any:
        if owner is None:
            return self
        vars(owner)[self._name] = value = _loaded(vars(owner)[self._name])
        return value

    def __set__(self, owner: object, value: object) -> None:
        vars(owner)[self._name] = value


def _loaded(value: Any) -> Any:
    if isinstance(value, tuple) and any(isinstance(item, LazyArray) for item in value):
        return tuple(map(_loaded, value))
    if isinstance(value, Mapping) and any(isinstance(item, LazyArray) for item in value.values()):
        return {name: _loaded(item) for name, item in value.items()}
    return np.asarray(value) if isinstance(value, LazyArray) else value


def loads(*names: str) -> Callable[[type[T]], type[T]]:
    """Let these fields of a dataclass be given as Stored, alone or in a tuple or mapping, and
    still be arrays to whoever reads them. Code that works in blocks takes them ``unread``."""

    def decorate(kind: type[T]) -> type[T]:
        for name in names:
            setattr(kind, name, _Loading(name))
        return kind

    return decorate


def unread(owner: object, name: str) -> Any:
    """Such a field as it stands."""
    return vars(owner)[name]


def changed(owner: T, **changes: Any) -> T:
    """As ``dataclasses.replace``, which would read the other fields."""
    record: Any = owner
    copy: T = replace(record, **{f.name: unread(owner, f.name) for f in fields(record)} | changes)
    return copy
