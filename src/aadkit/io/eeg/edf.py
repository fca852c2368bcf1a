"""EDF and BDF. MNE reads the records of a discontinuous file as if they followed each other."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from aadkit.core.errors import InputError
from aadkit.core.pulses import are_whole
from aadkit.core.raw import events_of, from_raw, samples_of
from aadkit.core.recording import Recording, holes_from
from aadkit.io.eeg.source import Source

_BLOCK = 256  # bytes of header for the file, and again for each signal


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


def read(source: Source) -> Recording:
    """The records at their own start times."""
    import mne

    header = _Header.of(source.path)
    raw = _open(source.path, header)
    if not header.discontinuous:
        return from_raw(raw)
    recording, starts = samples_of(raw), _record_starts(source.path, header)
    firsts = range(0, recording.length, recording.length // len(starts))
    holes = {n: count for n, count in holes_from(firsts, starts, recording.rate).items() if count}
    if overlaps := [n for n, count in holes.items() if count < 0]:
        raise InputError(
            f"{source.path} has a record, {overlaps[0] / recording.rate:g} s into its samples, "
            "that starts before the last has ended. Export it again."
        )
    # The Raw's own annotations end with its samples, before the recording does.
    events = events_of(mne.read_annotations(source.path, encoding="latin-1"))
    named = (event._replace(names=(_as_utf8(event.names[0]),)) for event in events)
    return replace(recording, holes=holes, stamped=True).with_events(named)


def _as_utf8(text: str) -> str:
    return text.encode("latin-1").decode("utf-8", "replace")


def _open(path: Path, header: _Header) -> Any:
    """Writers put a trigger's code in its physical value or in its count: the whole one is it."""
    import mne

    if scaled := header.scaled_triggers():
        raw = mne.io.read_raw(path, stim_channel=None, verbose="error")
        values = raw.get_data(scaled)
        if are_whole(values) or are_whole(1e6 * values):
            return raw
    return mne.io.read_raw(path, verbose="error")


def _record_starts(path: Path, header: _Header) -> list[float]:
    """The seconds with which the first annotation signal of each record begins."""
    width = 3 if header.content[0] == 0xFF else 2
    edges = width * np.cumsum([0, *map(int, header.field(216))])
    signal = [label[1:] for label in header.field(0, 16)].index("DF Annotations")
    content = np.memmap(path, np.uint8, "r", len(header.content))
    records = content[: len(content) // edges[-1] * edges[-1]].reshape(-1, edges[-1])
    notes = records[:, edges[signal] : edges[signal + 1]]
    return [float(re.split(rb"[\x14\x15]", note.tobytes(), maxsplit=1)[0]) for note in notes]
