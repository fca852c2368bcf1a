"""The samples in the records of an EDF or BDF file. MNE takes several times as long over them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from aadkit.core.attention import Array


class _ChannelScale(NamedTuple):
    """How many of a record's samples come before its own, and the microvolts that a count stands
    for: ``gain`` times the count, plus ``offset``."""

    start: int
    gain: float
    offset: float


@dataclass(frozen=True)
class _DataRecords:
    """After a header of ``header_bytes`` bytes, records of ``record_samples`` samples of ``sample_bytes`` bytes each. All
    the ``signals``, which are keyed by column, have ``channel_samples`` samples in a record."""

    path: Path
    header_bytes: int
    record_samples: int
    sample_bytes: int
    channel_samples: int
    signals: Mapping[int, _ChannelScale]

    def counts(self, columns: Sequence[int], first: int, stop: int) -> Array:
        """(time, column) integers."""
        begin, end = first // self.channel_samples, -(-stop // self.channel_samples)
        spare, record = 4 - self.sample_bytes, self.record_samples * self.sample_bytes
        content = np.fromfile(
            self.path,
            np.uint8,
            spare + (end - begin) * record,
            "",
            self.header_bytes + begin * record - spare,
        )
        # Each sample is read as the top of four bytes, so that shifting it down extends its sign.
        words = np.ndarray(
            (end - begin, self.record_samples), "<i4", content, 0, (record, self.sample_bytes)
        )
        starts = [self.signals[column].start for column in columns]
        samples = np.stack(
            [words[:, start : start + self.channel_samples] for start in starts], axis=1
        )
        samples >>= 8 * spare
        rows = samples.swapaxes(1, 2).reshape(-1, len(columns))
        return rows[first - begin * self.channel_samples : stop - begin * self.channel_samples]

    def microvolts(self, columns: Sequence[int], first: int, stop: int) -> Array:
        """(time, column)."""
        _, gains, offsets = np.transpose([self.signals[column] for column in columns])
        samples = self.counts(columns, first, stop).astype(np.float64, order="C")
        samples *= gains
        samples += offsets
        return samples
