"""Reading EDF and BDF files.

MNE gives the samples, but reads the data records as if they followed each other. So their own
times, and the annotations that count by those, are read in ``edf_times.py``.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from aadkit.core.attention import Array
from aadkit.core.errors import InputError, error_context
from aadkit.core.lazy import read_blocks
from aadkit.io.eeg.channel_types import TRIGGER, named_kind
from aadkit.io.eeg.edf_times import with_times
from aadkit.io.eeg.raw import samples_of
from aadkit.io.eeg.recording import Recording, Source
from aadkit.io.eeg.trigger_codes import are_integers

_HEADER_BLOCK = 256  # bytes of header for the file, and again for each signal
_ANY_BYTES = "latin-1"  # MNE refuses a whole file for one annotation that is not UTF-8


@dataclass(frozen=True)
class _Header:
    """The header's bytes, for the fields that MNE does not pass on."""

    content: bytes

    @classmethod
    def of(cls, path: Path) -> "_Header":
        with path.open("rb") as file:
            head = file.read(_HEADER_BLOCK)
            return cls(head + file.read(_HEADER_BLOCK * max(0, int(head[252:]))))

    @property
    def discontinuous(self) -> bool:
        return self.content[195:197] == b"+D"

    @property
    def sample_bytes(self) -> int:
        """The size of a sample, which is 3 bytes in BDF and 2 in EDF."""
        return 3 if self.content[0] == 0xFF else 2

    @property
    def edges(self) -> list[int]:
        """The index in a record of each signal's first sample, followed by the record's size."""
        return list(accumulate(map(int, self.field(216)), initial=0))

    def sizes(self) -> dict[str, int]:
        """Return how many samples each channel has in a record."""
        pairs = zip(self.field(0, 16), map(int, self.field(216)), strict=True)
        return {name: size for name, size in pairs if not name.endswith("DF Annotations")}

    def field(self, offset: int, width: int = 8) -> list[str]:
        """Return a field's text for each signal, given its offset within a signal's 256 bytes."""
        count = len(self.content) // _HEADER_BLOCK - 1
        starts = range(
            _HEADER_BLOCK + offset * count, _HEADER_BLOCK + (offset + width) * count, width
        )
        return [self.content[at : at + width].decode("latin-1").strip(" \0") for at in starts]

    def scaled_triggers(self) -> list[str]:
        """Name the trigger channels that MNE reads as digital, though their scale is not 1."""
        signals = zip(self.field(0, 16), *map(self.field, (104, 112, 120, 128)), strict=True)
        return [
            name
            for name, *limits in signals
            if name.casefold() in ("status", "trigger") and limits[:2] != limits[2:]
        ]

    def slower(self) -> list[str]:
        """Name the channels that have a lower rate than another, which MNE resamples."""
        sizes = self.sizes()
        most = max(sizes.values())
        return [name for name in sizes if sizes[name] < most]


def read(source: Source) -> Recording:
    """Read a recording, and put its data records at their own start times."""
    header = _Header.of(source.path)
    if (header.sample_bytes == 3) != (source.path.suffix == ".bdf"):
        kind = "bdf" if header.sample_bytes == 3 else "edf"
        raise InputError(f"{source.origin} has the header of {kind.upper()}. Rename it to .{kind}.")
    recording = _with_whole_only(samples_of(_open(source.path, header)), header)
    for name in set(header.slower()) & set(recording.channels):
        if named_kind(name) == TRIGGER:
            recording = _with_zero_order_hold(
                recording, samples_of(_open(source.path, header, include=[name]))
            )
    with error_context(source.origin):
        return with_times(recording, _annotation_bytes(source.path, header), header.discontinuous)


def _open(path: Path, header: _Header, include: list[str] | None = None) -> Any:
    """Open the file with MNE, so that trigger codes come out as integers.

    Some writers put a code in the physical value and others in the digital one. The physical value
    is taken if it is an integer.
    """
    import mne

    reader = mne.io.read_raw_bdf if header.sample_bytes == 3 else mne.io.read_raw_edf
    opened = partial(reader, path, encoding=_ANY_BYTES, verbose="error")
    if scaled := [name for name in header.scaled_triggers() if not include or name in include]:
        own = samples_of(opened(include=scaled, stim_channel=None))
        pieces = read_blocks(own.lazy_read(own.channels, 0, own.duration))
        values = np.concatenate([np.unique(piece) for piece in pieces])
        if are_integers(values / 1e6) or are_integers(values):
            return opened(include=include, stim_channel=None)
    return opened(include=include)


def _with_whole_only(recording: Recording, header: _Header) -> Recording:
    """Note the slower channels, which MNE resamples differently if they are read in pieces."""
    slower: Sequence[str] = header.slower()
    if slower and tuple(header.sizes()) != recording.channels:  # MNE has renamed some
        slower = recording.channels
    return replace(recording, whole_only=frozenset(slower))


def _with_zero_order_hold(recording: Recording, slower: Recording) -> Recording:
    """Hold each level of one slower channel. MNE's resampling rings, which makes false codes."""
    place = recording.channels.index(slower.channels[0])

    def fetch(columns: Sequence[int], first: int, stop: int) -> Array:
        samples = recording.fetch(columns, first, stop)
        if place in columns and first < stop:
            rows = np.arange(first, stop) * slower.length // recording.length
            levels = slower.fetch([0], int(rows[0]), int(rows[-1]) + 1)
            samples[:, columns.index(place)] = levels[rows - rows[0], 0]
        return samples

    return replace(recording, fetch=fetch)


def _annotation_bytes(path: Path, header: _Header) -> Iterator[bytes]:
    """Yield the bytes of each data record's annotation signals, if the file has any."""
    edges, skip = [header.sample_bytes * edge for edge in header.edges], len(header.content)
    signals = [n for n, label in enumerate(header.field(0, 16)) if label[1:] == "DF Annotations"]
    if not signals:
        return
    with path.open("rb", buffering=0) as file:
        for record in range(skip, path.stat().st_size - edges[-1] + 1, edges[-1]):
            parts = []
            for signal in signals:
                file.seek(record + edges[signal])
                parts.append(file.read(edges[signal + 1] - edges[signal]).rstrip(b"\0"))
            yield b"\0".join(parts)
