"""Fingerprints by landmark hashing, which tell whether two trials share sound or EEG."""

from collections.abc import Collection, Sequence

import numpy as np

from aadkit.core.attention import Array
from aadkit.core.lazy import Signal, block_slices, read_blocks
from aadkit.core.trial import Trial
from aadkit.store.digests import digest

_OPENING_SECONDS = 3.0
# Model files store fingerprints, so a change to any of these numbers is a new format.
_EVERY_SECONDS = 0.5  # one landmark in each column
_STEPS, _STEP_SECONDS = 24, 1 / 32  # of the snippet after a landmark
_LEVELS = 128  # between no step and a snippet's largest
_FEWEST_LEVELS = 8
_SINUSOID = 0.9999  # of a snippet's variance
_COLUMNS_KEPT = 2  # wider signals are thinned to the hashes of about this many
_MIX = np.uint64(0x9E3779B97F4A7C15)


def is_constant(stream: Signal) -> bool:
    """Tell whether every row of a (time, column) signal equals the first."""
    first = stream[:1]
    return all((block == first).all() for block in read_blocks(stream))


def opening_digest(stream: Signal, rate: float) -> str:
    """Hash the first seconds of a (time, column) stream at ``rate`` Hz, past any silence."""
    start, rest = 0, stream[:1][0, 0]
    for rows in block_slices(stream):  # past any leading silence
        if (moved := stream[rows][:, 0] != rest).any():
            start = rows.start + int(moved.argmax())
            break
    return digest(stream[start : start + round(_OPENING_SECONDS * rate)].astype(np.float32))


class Fingerprint:
    """Collects the landmark hashes of a signal at ``rate`` Hz, apart from ``ignored`` columns.

    A landmark is a column's largest step in half a second, and its hash is that of the shape of
    the next 0.75 s. Two cuts of one signal have about two thirds of the hashes of their overlap in
    common, whatever their gain, offset and order of columns. A hash keeps 53 of a shape's 190 bits
    and nothing of its time, column or size, so no signal can be recovered from hashes.
    """

    def __init__(self, rate: float, ignored: Sequence[int] = ()) -> None:
        self._block = max(1, round(_EVERY_SECONDS * rate))
        self._snippet = max(1, round(_STEP_SECONDS * rate)) * np.arange(_STEPS + 1)
        self._ignored = list(ignored)
        self._pending: Array | None = None
        self._hashes: set[int] = set()

    @classmethod
    def for_eeg(cls, trial: Trial, ignored: Collection[str] = ()) -> "Fingerprint":
        """Begin the fingerprint of a trial's EEG, without its bad and any ``ignored`` channels."""
        left_out = {*trial.bads, *ignored}
        return cls(trial.eeg_rate, [n for n, name in enumerate(trial.channels) if name in left_out])

    def add(self, samples: Array) -> None:
        """Take the next (time, column) samples."""
        rows = samples if self._pending is None else np.concatenate([self._pending, samples])
        count, columns = max(0, len(rows) - self._snippet[-1]) // self._block, rows.shape[1]
        self._pending = rows[count * self._block :].copy()
        if not count:
            return
        with np.errstate(invalid="ignore", over="ignore"):  # a snippet with a gap gets no hash
            steps = np.abs(np.diff(rows[: count * self._block + 1], axis=0))
            landmarks = steps.reshape(count, self._block, columns).argmax(axis=1)
            landmarks += self._block * np.arange(count)[:, None]
            snippets = rows[landmarks[..., None] + self._snippet, np.arange(columns)[:, None]]
            shapes = np.diff(np.delete(snippets, self._ignored, axis=1).astype(float))
        self._hashes.update(_shape_hashes(shapes.reshape(-1, _STEPS), _COLUMNS_KEPT / columns))

    @property
    def hashes(self) -> tuple[int, ...]:
        """The hashes so far, in rising order."""
        return tuple(sorted(self._hashes))


def fingerprint_eeg(trial: Trial) -> tuple[int, ...]:
    """Return the landmark hashes of a trial's EEG, in rising order."""
    fingerprint = Fingerprint.for_eeg(trial)
    for block in read_blocks(trial.eeg_source):
        fingerprint.add(block)
    return fingerprint.hashes


def _shape_hashes(steps: Array, share: float) -> list[int]:
    """Hash (snippet, step) shapes, and keep the lowest ``share`` of the range, as MinHash does."""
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
    """Return (snippet,) false for pulses, ramps and pure hum, which unrelated signals share."""
    distinct = 1 + np.count_nonzero(np.diff(np.sort(levels)), axis=1)
    # In a sinusoid, the two neighbours of every sample add up to one multiple of it.
    middle, around = shapes[:, 1:-1], shapes[:, :-2] + shapes[:, 2:]
    power = np.vecdot(middle, middle)
    unexplained = np.vecdot(around, around) * power - np.vecdot(middle, around) ** 2
    return np.asarray((distinct >= _FEWEST_LEVELS) & (unexplained > (1 - _SINUSOID) * power**2))
