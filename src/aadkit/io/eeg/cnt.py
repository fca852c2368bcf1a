"""Reading CNT files from Neuroscan or ANT.

Neuroscan's header does not say how wide a sample is, and the count from which MNE works that out is
often wrong.
"""

import struct
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from aadkit.core.errors import InputError
from aadkit.io.eeg.raw import from_raw
from aadkit.io.eeg.recording import Recording, Source

_HEADER_BYTES, _CHANNEL_BYTES = 900, 75  # bytes
_OVERFLOW_BYTES = 2e9  # bytes; past this, the header's pointer to the event table overflows
_PROBE_BYTES = 2**22  # bytes
_COMPARED = 128  # samples on each side of the header's count
_UNLIKE = 4.0  # the factor by which the steps from sample to sample differ in other bytes


def read(source: Source) -> Recording:
    """Read a recording. Neuroscan's positions are of traces on the screen, and are left out."""
    import mne

    with source.path.open("rb") as file:
        if file.read(4) in (b"RIFF", b"RF64"):
            return from_raw(mne.io.read_raw_ant(source.path, verbose="error"))
    return replace(from_raw(open_neuroscan(source.path)), positions={})


def open_neuroscan(path: Path, bits: int | None = None) -> Any:
    """Open a Neuroscan file as an MNE ``Raw``, with no samples loaded.

    The width of a sample is the one that agrees with the header's count, or else ``bits``, or else
    a guess from the samples. Where there is room for more samples than the header counts, those are
    kept only if they go on as the EEG did, since a clipped file has other bytes there.
    """
    from mne.io import read_raw_cnt

    size = path.stat().st_size
    with path.open("rb") as file:
        header = file.read(_HEADER_BYTES)
        (channels,), (count,), (end,) = (
            struct.unpack_from(form, header, at)
            for form, at in (("<H", 370), ("<i", 864), ("<I", 886))
        )
        labels = [file.read(_CHANNEL_BYTES)[:5] for _ in range(channels)]
        start = _HEADER_BYTES + _CHANNEL_BYTES * channels
        if size < _OVERFLOW_BYTES and not start < end <= size:
            raise InputError(f"{path} is cut short, or is no CNT file. Copy or unpack it again.")
        words = file.read(
            _PROBE_BYTES if size >= _OVERFLOW_BYTES else min(_PROBE_BYTES, end - start)
        )
    stated = next((b for b in (16, 32) if 8 * (end - start) == b * channels * count), None)
    counted = words[: 2 * channels * count] if count >= _COMPARED else words
    raw = read_raw_cnt(
        path,
        data_format=f"int{stated or bits or _guess_sample_bits(counted)}",
        recompute_n_samples=size < _OVERFLOW_BYTES,
        # Old files mark a bad channel in the fifth byte of its label, where others have a letter.
        header="new" if any(map(all, labels)) else "auto",
        verbose="error",
    )
    if _COMPARED <= count < raw.n_times and not _goes_on(raw, count):
        raw.crop(tmax=raw.times[count - 1], verbose="error")
    return raw


def _goes_on(raw: Any, count: int) -> bool:
    """Tell whether the samples after the first ``count`` join on to those, and vary as much."""
    samples = raw.get_data(start=count - _COMPARED, stop=count + _COMPARED, verbose="error")
    steps = np.median(np.abs(np.diff(samples)), axis=0)
    before, join, after = np.split(steps, [_COMPARED - 1, _COMPARED])
    usual, later = np.median(before), np.median(after if len(after) else join)
    return bool(max(join[0], later) <= _UNLIKE * usual and usual <= _UNLIKE * later)


def _guess_sample_bits(content: bytes) -> int:
    """Guess 16 or 32. In 32-bit samples, every second word holds little more than the sign."""
    words = np.frombuffer(content, "<i2", len(content) // 4 * 2).reshape(-1, 2).astype(float)
    low, high = np.quantile(np.abs(np.where(words < 0, words + 1, words)), 0.75, axis=0)
    return 32 if 8 * high <= low else 16
