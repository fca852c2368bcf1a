"""Opening the talkers' files of one row of a manifest, each from its own start."""

from collections.abc import Sequence
from pathlib import Path

from aadkit.core.errors import InputError
from aadkit.core.lazy import LazyArray, Signal, lazy_slice, read_padded
from aadkit.io.files import Series, open_array, open_audio, open_talkers
from aadkit.io.placement import Row


def open_streams(row: Row) -> Sequence[Series[Signal]]:
    """Open each talker's whole (time, feature) stream without reading it."""
    if row.audio:
        talkers = open_talkers(row.streams)
        if row.stream_rate and abs(row.stream_rate - talkers[0].rate) > 0.01 * talkers[0].rate:
            raise InputError(
                f"{row.streams[0][0]}: it is at {talkers[0].rate:g} Hz, and stream_rate says "
                f"{row.stream_rate:g}. Empty that cell."
            )
        return talkers
    arrays = [path for path, _ in row.streams if path.suffix.lower() == ".npy"]
    if len(set(arrays)) < len(row.streams) or any(channel for _, channel in row.streams):
        raise InputError(
            f"with {arrays[0].name}, every talker needs a .npy file of their own. Do not repeat "
            "one, or mix arrays with other files."
        )
    streams = [open_array(path, row.stream_rate or 0, "feature") for path in arrays]
    if len({stream.samples.shape[1] for stream in streams}) > 1:
        shapes = ", ".join(
            f"{p.name} {s.samples.shape}" for p, s in zip(arrays, streams, strict=True)
        )
        raise InputError(
            f"the shapes differ: {shapes}. Give every talker the same features, and check that "
            "the eeg and stream columns are not swapped."
        )
    return streams


def from_starts(row: Row, whole: Sequence[Series[Signal]]) -> list[Series[Signal]]:
    """Return the streams from the row's starts on. A negative start puts silence before one.

    Where the starts differ, the streams end with the first that does.
    """
    streams = [_from(stream, start) for stream, start in zip(whole, row.starts, strict=True)]
    if len(set(row.starts)) < 2:
        return streams
    length = min(len(stream.samples) for stream in streams)
    if -min(row.starts) * streams[0].rate >= length:
        raise InputError(
            f"a talker starts {-min(row.starts):g} s late, when another has ended. Give seconds."
        )
    return [Series(lazy_slice(stream.samples, 0, length), stream.rate) for stream in streams]


def _from(stream: Series[Signal], start: float) -> Series[Signal]:
    samples, first = stream.samples, round(start * stream.rate)
    if first >= len(samples):
        raise InputError(
            f"stream_start is {start:g} s, and a stream lasts {stream.duration:g} s. Give seconds."
        )
    if first >= 0:
        return Series(lazy_slice(samples, first), stream.rate)
    shape = (len(samples) - first, *samples.shape[1:])
    padded = LazyArray(
        shape, samples.dtype, lambda a, b: read_padded(samples, first + a, first + b)
    )
    return Series(padded, stream.rate)


def file_seconds(path: Path, rate: float | None) -> float:
    """Return the seconds in a stream's file, or 0 if it cannot be read. Its row reports that."""
    try:
        if path.suffix.lower() == ".npy":
            return open_array(path, rate, "feature").duration if rate else 0.0
        with open_audio(path) as file:
            return float(file.frames / file.samplerate)
    except InputError:
        return 0.0
