"""Telling, without keeping their samples, whether trials share sound or EEG."""

from collections.abc import Callable, Sequence

import numpy as np

from aadkit.core.attention import Array
from aadkit.core.storage import digest
from aadkit.core.stored import Samples, Stored, blocks, spans
from aadkit.core.trial import Trial

_OPENING_SECONDS = 3.0
_MARKS, _MARK_SAMPLES = 24, 8


def overheard(samples: Samples, listeners: Sequence[Callable[[Array], object]]) -> Stored:
    """The same samples, each block of which goes to the ``listeners`` as it is read."""

    def fetch(first: int, stop: int) -> Array:
        block = samples[first:stop]
        for listen in listeners:
            listen(block)
        return block

    return Stored(samples.shape, samples.dtype, fetch)


def is_constant(stream: Samples) -> bool:
    """Whether every row is like the first."""
    first = stream[:1]
    return all((block == first).all() for block in blocks(stream))


def key_of_opening(stream: Samples, rate: float) -> str:
    """Stands for the first seconds of sound."""
    start, rest = 0, stream[:1][0, 0]
    for rows in spans(stream):  # past any leading silence
        if (moved := stream[rows][:, 0] != rest).any():
            start = rows.start + int(moved.argmax())
            break
    return digest(stream[start : start + round(_OPENING_SECONDS * rate)].astype(np.float32))


class Marks:
    """The least hashes of one channel's short runs of samples (a MinHash sketch).

    Which runs those are does not depend on where a trial was cut, so an overlap of a fifth is
    found about nine times in ten.
    """

    def __init__(self, trial: Trial) -> None:
        usable = (n for n, name in enumerate(trial.channels) if name not in trial.unusable)
        self._column = next(usable, 0)
        self._pending, self._least = np.zeros(0, np.float32), np.zeros(0, np.uint64)

    def take(self, eeg: Array) -> None:
        """The next (time, channel) samples."""
        samples = np.concatenate([self._pending, eeg[:, self._column]], dtype=np.float32)
        count = max(0, len(samples) - _MARK_SAMPLES)
        bits, hashes = samples.view(np.uint32), np.zeros(count, np.uint64)
        # Unrelated recordings do share flat or missing runs.
        changes, moving = np.isfinite(samples[:-1]) & (samples[:-1] != samples[1:]), hashes == 0
        for n in range(_MARK_SAMPLES):
            hashes = (hashes ^ (hashes >> 29) ^ bits[n : n + count]) * np.uint64(0x9E3779B97F4A7C15)
            moving &= changes[n : n + count]
        self._pending = samples[count:]
        self._least = np.sort(np.concatenate([self._least, hashes[moving]]))[:_MARKS]

    @property
    def least(self) -> tuple[int, ...]:
        """Those so far."""
        return tuple((self._least >> 11).tolist())  # 53 bits suit JSON
