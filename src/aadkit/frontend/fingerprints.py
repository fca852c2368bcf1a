"""Telling, without keeping their samples, whether trials share sound or EEG."""

from collections.abc import Callable, Collection, Sequence

import numpy as np

from aadkit.core.attention import Array
from aadkit.core.lazy import LazyArray, Signal, block_slices, read_blocks
from aadkit.core.trial import Trial
from aadkit.store.digests import digest

_OPENING_SECONDS = 3.0
# Model files store fingerprints, so a change to any of these numbers is a new format.
_EVERY_SECONDS = 0.5  # one landmark in each column
_STEPS, _STEP_SECONDS = 24, 1 / 32  # of the snippet after a landmark
_LEVELS = 128  # between no step and a snippet's largest
_FEWEST_LEVELS = 8
_SINUSOID = 0.9999  # of a snippet's variance
_COLUMNS_KEPT = 2  # wider signals are thinned to the marks of about this many
_MIX = np.uint64(0x9E3779B97F4A7C15)


def overheard(samples: Signal, listeners: Sequence[Callable[[Array], object]]) -> LazyArray:
    """The same samples, each block of which goes to the ``listeners`` as it is read."""

    def fetch(first: int, stop: int) -> Array:
        block = samples[first:stop]
        for listen in listeners:
            listen(block)
        return block

    return LazyArray(samples.shape, samples.dtype, fetch)


def is_constant(stream: Signal) -> bool:
    """Whether every row is like the first."""
    first = stream[:1]
    return all((block == first).all() for block in read_blocks(stream))


def opening_digest(stream: Signal, rate: float) -> str:
    """Stands for the first seconds of sound."""
    start, rest = 0, stream[:1][0, 0]
    for rows in block_slices(stream):  # past any leading silence
        if (moved := stream[rows][:, 0] != rest).any():
            start = rows.start + int(moved.argmax())
            break
    return digest(stream[start : start + round(_OPENING_SECONDS * rate)].astype(np.float32))


class Fingerprint:
    """Collects the marks of a signal at ``rate`` Hz, by landmark hashing.

    A landmark is a column's largest step in half a second, and its mark is a hash of the shape of
    the next 0.75 s. Two cuts of one signal have about two thirds of the marks of their overlap in
    common, whatever their gain, offset and order of columns. A mark keeps 53 of a shape's 190 bits
    and nothing of its time, column or size, so no signal can be recovered from marks.
    """

    def __init__(self, rate: float, ignored: Sequence[int] = ()) -> None:
        self._block = max(1, round(_EVERY_SECONDS * rate))
        self._snippet = max(1, round(_STEP_SECONDS * rate)) * np.arange(_STEPS + 1)
        self._ignored = list(ignored)
        self._pending: Array | None = None
        self._marks: set[int] = set()

    @classmethod
    def for_eeg(cls, trial: Trial, ignored: Collection[str] = ()) -> "Fingerprint":
        """An empty one for a trial's EEG, without its bad and any ``ignored`` channels."""
        left_out = {*trial.bads, *ignored}
        return cls(trial.eeg_rate, [n for n, name in enumerate(trial.channels) if name in left_out])

    def take(self, samples: Array) -> None:
        """Take the next (time, column) samples."""
        rows = samples if self._pending is None else np.concatenate([self._pending, samples])
        count, columns = max(0, len(rows) - self._snippet[-1]) // self._block, rows.shape[1]
        self._pending = rows[count * self._block :].copy()
        if not count:
            return
        with np.errstate(invalid="ignore", over="ignore"):  # a snippet with a gap gets no mark
            steps = np.abs(np.diff(rows[: count * self._block + 1], axis=0))
            landmarks = steps.reshape(count, self._block, columns).argmax(axis=1)
            landmarks += self._block * np.arange(count)[:, None]
            snippets = rows[landmarks[..., None] + self._snippet, np.arange(columns)[:, None]]
            shapes = np.diff(np.delete(snippets, self._ignored, axis=1).astype(float))
        self._marks.update(_marks(shapes.reshape(-1, _STEPS), _COLUMNS_KEPT / columns))

    @property
    def marks(self) -> tuple[int, ...]:
        """Those so far, in rising order."""
        return tuple(sorted(self._marks))


def fingerprint_eeg(trial: Trial) -> tuple[int, ...]:
    """The fingerprint of a trial's EEG."""
    fingerprint = Fingerprint.for_eeg(trial)
    for block in read_blocks(trial.unread_eeg):
        fingerprint.take(block)
    return fingerprint.marks


def _marks(steps: Array, share: float) -> list[int]:
    """The hashes of (snippet, step) shapes, of which only the lowest ``share`` is kept."""
    sizes = np.abs(steps).max(axis=1, initial=0)
    moving = np.isfinite(sizes) & (sizes > 0)
    shapes = steps[moving] / sizes[moving, None]
    levels = np.rint(_LEVELS * shapes).astype(np.int64)
    hashes = np.zeros(len(levels), np.uint64)
    for level in levels.T.astype(np.uint64):
        hashes = (hashes ^ (hashes >> 29) ^ level) * _MIX
    hashes >>= 11  # 53 bits suit JSON
    kept = hashes < share * 2**53
    return list(hashes[kept][_are_distinctive(shapes[kept], levels[kept])].tolist())


def _are_distinctive(shapes: Array, levels: Array) -> Array:
    """(snippet,) false for pulses, ramps and pure hum, which unrelated signals do share."""
    distinct = 1 + np.count_nonzero(np.diff(np.sort(levels)), axis=1)
    # In a sinusoid, the two neighbours of every sample add up to one multiple of it.
    middle, around = shapes[:, 1:-1], shapes[:, :-2] + shapes[:, 2:]
    power = np.vecdot(middle, middle)
    unexplained = np.vecdot(around, around) * power - np.vecdot(middle, around) ** 2
    return np.asarray((distinct >= _FEWEST_LEVELS) & (unexplained > (1 - _SINUSOID) * power**2))
