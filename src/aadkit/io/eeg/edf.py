"""EDF and BDF. MNE reads the records of a discontinuous file as if they followed each other."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from aadkit.core.attention import Array
from aadkit.core.channels import TRIGGER, named_kind
from aadkit.core.errors import InputError
from aadkit.core.pulses import are_whole
from aadkit.core.raw import events_of, samples_of
from aadkit.core.recording import Event, Recording, holes_from
from aadkit.io.eeg.source import Source

_BLOCK = 256  # bytes of header for the file, and again for each signal
_ANY_BYTES = "latin-1"  # MNE refuses a whole file for one annotation that is not UTF-8


@dataclass(frozen=True)
class _Header:
    """The fields that MNE does not pass on."""

    content: bytes

    @classmethod
    def of(cls, path: Path) -> "_Header":
        with path.open("rb") as file:
            head = file.read(_BLOCK)
            return cls(head + file.read(_BLOCK * max(0, int(head[252:]))))

    @property
    def discontinuous(self) -> bool:
        return self.content[195:197] == b"+D"

    def field(self, offset: int, width: int = 8) -> list[str]:
        """One text for each signal. ``offset`` is the field's within one signal's 256 bytes."""
        count = len(self.content) // _BLOCK - 1
        starts = range(_BLOCK + offset * count, _BLOCK + (offset + width) * count, width)
        return [self.content[at : at + width].decode("latin-1").strip(" \0") for at in starts]

    def scaled_triggers(self) -> list[str]:
        """The channels that MNE would read as counts, though their physical range is another."""
        signals = zip(self.field(0, 16), *map(self.field, (104, 112, 120, 128)), strict=True)
        return [
            name
            for name, *limits in signals
            if name.casefold() in ("status", "trigger") and limits[:2] != limits[2:]
        ]

    def slow_triggers(self) -> list[str]:
        """The trigger channels that have fewer samples than another signal."""
        pairs = zip(self.field(0, 16), map(int, self.field(216)), strict=True)
        sizes = {name: size for name, size in pairs if not name.endswith("DF Annotations")}
        most = max(sizes.values())
        return [name for name in sizes if sizes[name] < most and named_kind(name) == TRIGGER]


def read(source: Source) -> Recording:
    """The records at their own start times."""
    import mne

    header = _Header.of(source.path)
    raw = _open(source.path, header)
    recording = samples_of(raw)
    for name in set(header.slow_triggers()) & set(recording.channels):
        recording = _held(recording, samples_of(_open(source.path, header, include=[name])))
    if not header.discontinuous:
        return recording.with_events(_events(raw.annotations, (raw.n_times - 1) / recording.rate))
    starts = _record_starts(source.path, header)
    firsts = range(0, recording.length, recording.length // len(starts))
    holes = {n: count for n, count in holes_from(firsts, starts, recording.rate).items() if count}
    if overlaps := [n for n, count in holes.items() if count < 0]:
        raise InputError(
            f"{source.path} has a record, {overlaps[0] / recording.rate:g} s into its samples, "
            "that starts before the last has ended. Export it again."
        )
    # The Raw's own annotations end with its samples, before the recording does.
    events = _events(mne.read_annotations(source.path, encoding=_ANY_BYTES), np.inf)
    return replace(recording, holes=holes, stamped=True).with_events(events)


def _events(annotations: Any, end: float) -> Iterator[Event]:
    for event in events_of(annotations, end=end):
        text = event.names[0]
        with suppress(UnicodeError):
            text = text.encode(_ANY_BYTES).decode("utf-8")
        yield event._replace(names=(text,))


def _open(path: Path, header: _Header, include: list[str] | None = None) -> Any:
    """Writers put a trigger's code in its physical value or in its count: the whole one is it."""
    import mne

    opened = partial(mne.io.read_raw, path, encoding=_ANY_BYTES, verbose="error")
    if scaled := [name for name in header.scaled_triggers() if not include or name in include]:
        values = opened(include=scaled, stim_channel=None).get_data()
        if are_whole(values) or are_whole(1e6 * values):
            return opened(include=include, stim_channel=None)
    return opened(include=include)


def _held(recording: Recording, slow: Recording) -> Recording:
    """Hold each level of one slower channel. MNE's resampling rings, and that makes false codes."""
    place = recording.channels.index(slow.channels[0])

    def fetch(columns: Sequence[int], first: int, stop: int) -> Array:
        samples = recording.fetch(columns, first, stop)
        if place in columns:
            rows = np.arange(first, stop) * slow.length // recording.length
            samples[:, columns.index(place)] = slow.fetch([0], 0, slow.length)[rows, 0]
        return samples

    return replace(recording, fetch=fetch)


def _record_starts(path: Path, header: _Header) -> list[float]:
    """The seconds with which the first annotation signal of each record begins."""
    width = 3 if header.content[0] == 0xFF else 2
    edges = width * np.cumsum([0, *map(int, header.field(216))])
    signal = [label[1:] for label in header.field(0, 16)].index("DF Annotations")
    content = np.memmap(path, np.uint8, "r", len(header.content))
    records = content[: len(content) // edges[-1] * edges[-1]].reshape(-1, edges[-1])
    notes = records[:, edges[signal] : edges[signal + 1]]
    return [float(re.split(rb"[\x14\x15]", note.tobytes(), maxsplit=1)[0]) for note in notes]
