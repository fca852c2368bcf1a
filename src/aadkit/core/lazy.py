"""Signals that are too long for memory, and are read from their files a block at a time.

A ``Signal`` is a NumPy array or a ``LazyArray``. Both have a shape and give an array for a slice of
rows. A ``LazyArray`` has no arithmetic, so mypy refuses code that would compute on a signal as a
whole. Such code calls ``read_all`` first.
"""

import math
import weakref
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from os import SEEK_END
from tempfile import TemporaryFile
from threading import Lock
from typing import Any

import numpy as np

from aadkit.core.attention import Array

MAX_BYTES_IN_MEMORY = 32 * 2**20  # of one signal
BLOCK_BYTES = 2_000_000  # a power of two would make transposing a block thrash the CPU's cache


@dataclass(frozen=True, eq=False)
class LazyArray:
    """A (time, ...) signal whose rows are read only when they are sliced, and are never kept.

    Attributes
    ----------
    shape, dtype
        Those of the array that it stands for.
    fetch
        A function that reads the rows from ``first`` up to ``stop``, of which there is at least
        one.
    """

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    fetch: Callable[[int, int], Array]

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def nbytes(self) -> int:
        """The number of bytes that it would take in memory."""
        return math.prod(self.shape) * self.dtype.itemsize

    def __getitem__(self, rows: slice) -> Array:
        if not isinstance(rows, slice) or rows.step not in (None, 1):
            raise TypeError("A LazyArray gives only a slice of rows. Call read_all for an array.")
        first, stop, _ = rows.indices(len(self))
        if first >= stop:
            return np.zeros((0, *self.shape[1:]), self.dtype)
        return self.fetch(first, stop)

    def __reduce__(self) -> tuple[Any, ...]:
        """Go to another process as an array, since that may not be able to reach the file."""
        return np.asarray, (read_all(self),)


Signal = Array | LazyArray
_USERS_COPIES = weakref.WeakKeyDictionary[LazyArray, Array]()


def rows_per_block(signal: Signal) -> int:
    """Return the number of a signal's rows that take about ``BLOCK_BYTES``."""
    return max(1, BLOCK_BYTES // max(1, math.prod(signal.shape[1:]) * signal.dtype.itemsize))


def block_slices(signal: Signal) -> Iterator[slice]:
    """Yield the rows of each block. An empty signal has one block."""
    rows = rows_per_block(signal)
    return (slice(first, first + rows) for first in range(0, len(signal) or 1, rows))


def read_blocks(signal: Signal) -> Iterator[Array]:
    """Yield all the rows of a signal, a block at a time."""
    return (signal[rows] for rows in block_slices(signal))


def read_all(signal: Signal) -> Array:
    """Read a whole signal into memory. An array is returned as it is."""
    if not isinstance(signal, LazyArray):
        return signal
    whole = np.empty(signal.shape, signal.dtype)
    for rows in block_slices(signal):
        whole[rows] = signal[rows]
    return whole


def read_for_user(signal: Signal) -> Array:
    """Read a whole signal for a public property, such as ``Trial.eeg``.

    Users slice such a property in a loop, so the copy is remembered for as long as the signal
    lives. The signal itself never sees that copy, which is therefore read-only: an edit in place
    fails instead of being lost.
    """
    if not isinstance(signal, LazyArray):
        return signal
    if (whole := _USERS_COPIES.get(signal)) is None:
        _USERS_COPIES[signal] = whole = read_all(signal)
        whole.flags.writeable = False
    return whole


def fits_in_memory(nbytes: float) -> bool:
    """Tell whether a signal of so many bytes is simply kept in memory."""
    return nbytes <= MAX_BYTES_IN_MEMORY


def read_if_small(signal: Signal) -> Signal:
    """Read a signal into memory, unless it would take more than ``MAX_BYTES_IN_MEMORY``."""
    return read_all(signal) if fits_in_memory(signal.nbytes) else signal


def read_padded(signal: Signal, first: int, stop: int) -> Array:
    """Read the rows from ``first`` up to ``stop``, with zeros for those outside the signal."""
    rows, start = np.zeros((stop - first, *signal.shape[1:]), signal.dtype), max(first, 0)
    known = signal[start : max(start, stop)]
    rows[start - first :][: len(known)] = known
    return rows


def lazy_slice(signal: Signal, first: int, stop: int | None = None) -> LazyArray:
    """Select the rows from ``first`` up to ``stop`` without reading them."""
    rows = range(len(signal))[first:stop]
    shape = (len(rows), *signal.shape[1:])
    return LazyArray(shape, signal.dtype, lambda a, b: signal[rows.start + a : rows.start + b])


def lazy_column(signal: Signal, index: int) -> LazyArray:
    """Select one column of a (time, column) signal as (time,), without reading it."""
    return map_rows(lambda rows: rows[:, index], signal)


def map_rows(function: Callable[..., Array], *signals: Signal) -> LazyArray:
    """Apply a function to signals lazily, whenever rows of the result are read.

    Parameters
    ----------
    function
        It takes the same rows of each signal and returns as many. It must treat each row alone.
    *signals
        Signals of shape (time, ...). The shortest sets the length of the result.
    """
    like = function(*(signal[:0] for signal in signals))
    shape = (min(map(len, signals)), *like.shape[1:])
    return LazyArray(shape, like.dtype, lambda a, b: function(*(s[a:b] for s in signals)))


class SpillFile:
    """A temporary file that has no name, so nothing is left behind. It lasts while it is used."""

    def __init__(self) -> None:
        self._file, self._lock = TemporaryFile(), Lock()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def append(self, block: Array) -> int:
        """Write an array at the end of the file, and return the offset at which it begins."""
        with self._lock:
            start = self._file.seek(0, SEEK_END)
            self._file.write(block.tobytes())
        return start

    def signal(self, start: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> LazyArray:
        """Return the signal of this shape and type that was appended from byte ``start`` on."""

        def fetch(first: int, stop: int) -> Array:
            rows = np.empty((stop - first, *shape[1:]), dtype)
            with self._lock:
                self._file.seek(start + first * rows[:1].nbytes)
                self._file.readinto(rows.reshape(-1).view(np.uint8).data)
            return rows

        return LazyArray(shape, dtype, fetch)


class SpillBuffer:
    """Concatenates blocks of one type in memory, and spills to disk once they grow too large.

    Parameters
    ----------
    file
        If it is given, every block goes there. No other buffer may use it meanwhile.
    """

    def __init__(self, file: SpillFile | None = None) -> None:
        self._file, self._start = file, -1
        self._blocks: list[Array] = []
        self._rows = self._nbytes = 0

    def add(self, block: Array) -> None:
        """Append the next rows."""
        self._blocks.append(block)
        self._row_shape, self._dtype = block.shape[1:], block.dtype
        self._rows, self._nbytes = self._rows + len(block), self._nbytes + block.nbytes
        if self._file or not fits_in_memory(self._nbytes):
            self._file = self._file or SpillFile()
            starts, self._blocks = list(map(self._file.append, self._blocks)), []
            self._start = starts[0] if self._start < 0 else self._start

    @property
    def signal(self) -> Signal:
        """All the rows so far. At least one block must have been added."""
        if self._file:
            return self._file.signal(self._start, (self._rows, *self._row_shape), self._dtype)
        return np.concatenate(self._blocks)


def concatenate_spilling(blocks: Iterable[Array], file: SpillFile | None = None) -> Signal:
    """Concatenate blocks along time: on disk if the result is large or a ``file`` is given."""
    buffer = SpillBuffer(file)
    for block in blocks:
        buffer.add(block)
    return buffer.signal
