"""The samples in the records of an EDF or BDF file. MNE takes several times as long over them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from aadkit.core.attention import Array


class Signal(NamedTuple):
    """How many of a record's samples come before its own, and the microvolts that a count stands
    for: ``step`` times the count, plus ``zero``."""

    start: int
    step: float
    zero: float


@dataclass(frozen=True)
class Records:
    """After a header of ``skip`` bytes, records of ``size`` samples of ``width`` bytes each. All
    the ``signals``, which are keyed by column, have ``length`` samples in a record."""

    path: Path
    skip: int
    size: int
    width: int
    length: int
    signals: Mapping[int, Signal]

    def counts(self, columns: Sequence[int], first: int, stop: int) -> Array:
        """(time, column) integers."""
        begin, end = first // self.length, -(-stop // self.length)
        spare, record = 4 - self.width, self.size * self.width
        content = np.fromfile(
            self.path,
            np.uint8,
            spare + (end - begin) * record,
            "",
            self.skip + begin * record - spare,
        )
        # Each sample is read as the top of four bytes, so that shifting it down extends its sign.
        words = np.ndarray((end - begin, self.size), "<i4", content, 0, (record, self.width))
        starts = [self.signals[column].start for column in columns]
        own = np.stack([words[:, start : start + self.length] for start in starts], axis=1)
        own >>= 8 * spare
        rows = own.swapaxes(1, 2).reshape(-1, len(columns))
        return rows[first - begin * self.length : stop - begin * self.length]

    def microvolts(self, columns: Sequence[int], first: int, stop: int) -> Array:
        """(time, column)."""
        _, steps, zeros = np.transpose([self.signals[column] for column in columns])
        samples = self.counts(columns, first, stop).astype(np.float64, order="C")
        samples *= steps
        samples += zeros
        return samples
