"""Reading sound files and NumPy arrays, whole or lazily."""

import io
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
import soundfile
from scipy import signal

from aadkit.core import limits
from aadkit.core.attention import Array
from aadkit.core.errors import InputError, error_context, reading
from aadkit.core.lazy import LazyArray, Signal, concatenate_spilling, map_rows, read_all
from aadkit.core.progress import log
from aadkit.io import mp3
from aadkit.io.paths import check_content

S = TypeVar("S", bound=Signal, covariant=True)
AUDIO_SUFFIXES = {".wav", ".flac", ".ogg", ".mp3", ".aiff", ".aif"}
_NOT_DECODED = (".m4a", ".mp4", ".aac", ".wma", ".webm", ".mov", ".mkv", ".avi")
_GIVE_SOUND = "Give a sound file, such as WAV or FLAC."
_GIVE_STREAM = "A stream is a sound file, such as WAV or FLAC, or a .npy array."
_SEEKS_EXACTLY = ("PCM", "FLOAT", "DOUBLE")  # how the subtypes begin; FLAC's are PCM
_DECODE_SAMPLES = 2**18  # samples at a time
_PROBES, _PROBE_SAMPLES = 16, 2**14  # the places at which a file's channels are compared
_CANCELLED = 0.5  # of the power that the mean of unrelated channels has
_FILTER_HALF_LENGTH = 10  # SciPy's, in samples of the lower rate


@dataclass(frozen=True)
class Series(Generic[S]):
    """A signal of (time, column) ``samples`` at ``rate`` Hz."""

    samples: S
    rate: float

    @property
    def duration(self) -> float:
        """The length in seconds."""
        return len(self.samples) / self.rate


def names_stream(cell: str) -> bool:
    """Tell whether a table's cell names a sound file or an array, with or without a channel."""
    return Path(cell.partition("#")[0]).suffix.lower() in {".npy", *AUDIO_SUFFIXES}


def open_array(path: Path, rate: float, column: str) -> Series[LazyArray]:
    """Open a ``.npy`` file of (time, column) without reading it.

    Parameters
    ----------
    path, rate
        The file, and its sampling rate in Hz.
    column
        What a column is, "channel" or "feature", for messages and for noticing a transposed array.
    """
    remedy = "Save plain numbers with numpy.save; pickled objects are never loaded."
    with reading(path, "an array of numbers", remedy):
        samples = np.lib.format.open_memmap(path, mode="r")
    shape = samples.shape
    if samples.ndim not in (1, 2) or not samples.size or samples.dtype.kind not in "fiu":
        raise InputError(
            f"{path} has shape {shape} and type {samples.dtype}. "
            f"Save real numbers as (time, {column})."
        )
    if shape[-1] > shape[0] and (column == "channel" or shape[0] < rate):
        raise InputError(
            f"{path} has shape {shape}, which looks like ({column}, time). "
            f"Transpose it to (time, {column})."
        )
    order: Any = "F" if np.isfortran(samples) else "C"
    shape = (shape[0], samples.size // shape[0])
    # The pages of a map count as memory for as long as it is open, so each read has its own.
    opened = partial(np.memmap, path.absolute(), samples.dtype, "r", samples.offset, shape, order)
    return Series(
        LazyArray(shape, samples.dtype, lambda a, b: np.array(opened()[a:b], order="C")), rate
    )


@contextmanager
def open_audio(path: Path, remedy: str = _GIVE_SOUND) -> Iterator[Any]:
    """Yield an open ``soundfile.SoundFile`` that is not empty. ``remedy`` ends any read error."""
    if path.suffix.lower() in _NOT_DECODED:
        raise InputError(f"{path} is in a format that is not read. Convert it to WAV or FLAC.")
    with ExitStack() as opened:
        with reading(path, "audio", remedy):
            check_content(path)
            file = opened.enter_context(soundfile.SoundFile(opened.enter_context(path.open("rb"))))
            if file.format == "MP3" and (
                whole := mp3.with_true_length(path.read_bytes(), file.samplerate, file.frames)
            ):
                file = opened.enter_context(soundfile.SoundFile(io.BytesIO(whole)))
        if not file.frames:
            raise InputError(f"{path} holds no sound. Export it again.")
        yield file


def read_samples(path: Path, file: Any, count: int = -1) -> Array:
    """Read the next ``count`` samples of an open file, or all, as (time, channel) float32."""
    with reading(path, "audio"):
        if file.subtype == "PCM_16":  # the library would convert it in thousands of small reads
            samples: Array = file.read(count, "int16", always_2d=True).astype(np.float32)
            samples *= 2**-15
            return samples
        return np.asarray(file.read(count, "float32", always_2d=True))


def open_sound(path: Path) -> Series[Signal]:
    """Open a sound file as (time, channel) without reading it.

    A file with lossy compression is decoded now, since seeking in it would not give the same
    samples.
    """
    with open_audio(path, _GIVE_STREAM) as file:
        with error_context(path):
            seconds = file.frames / file.samplerate
            limits.check("seconds", seconds, limits.TRIAL_SECONDS, "Split the file.")
        if file.subtype.startswith(_SEEKS_EXACTLY):
            shape, fetch = (file.frames, file.channels), partial(_read_part, path.absolute())
            return Series(LazyArray(shape, np.dtype(np.float32), fetch), file.samplerate)
        pieces = (
            read_samples(path, file, _DECODE_SAMPLES)
            for _ in range(0, file.frames, _DECODE_SAMPLES)
        )
        return Series(concatenate_spilling(pieces), file.samplerate)


def _read_part(path: Path, first: int, stop: int) -> Array:
    with open_audio(path) as file, reading(path, "audio"):
        file.seek(first)
        if len(samples := read_samples(path, file, stop - first)) < stop - first:
            raise EOFError
        return samples


def read_audio(path: Path) -> Series[Array]:
    """Read a whole sound file as (time, channel)."""
    return _read(open_sound(path))


def _read(series: Series[Signal]) -> Series[Array]:
    return Series(read_all(series.samples), series.rate)


def resampled(sound: Array, rate: float, new_rate: float) -> Array:
    """Resample the first axis from ``rate`` to ``new_rate`` Hz, with no delay."""
    ratio = Fraction(round(new_rate), round(rate))
    if ratio == 1:
        return sound
    return np.asarray(signal.resample_poly(sound, ratio.numerator, ratio.denominator))


def _lazy_resampled(sound: LazyArray, rate: float, new_rate: float) -> LazyArray:
    """Resample as ``resampled`` does, but only the rows that are read."""
    up, down = Fraction(round(new_rate), round(rate)).as_integer_ratio()
    margin = _FILTER_HALF_LENGTH // min(up, down) + 1  # in periods of ``down`` inputs

    def fetch(first: int, stop: int) -> Array:
        begin, end = max(0, first // up - margin), stop // up + 1 + margin
        piece = resampled(sound[begin * down : end * down], rate, new_rate)
        return piece[first - begin * up : stop - begin * up]

    shape = (-(-len(sound) * up // down), *sound.shape[1:])
    return sound if up == down else LazyArray(shape, sound.dtype, fetch)


def read_talkers(
    sources: Sequence[tuple[Path, int | None]], rate: float = 0
) -> list[Series[Array]]:
    """Read into memory what ``open_talkers`` gives."""
    return list(map(_read, open_talkers(sources, rate)))


def open_talkers(
    sources: Sequence[tuple[Path, int | None]], rate: float = 0
) -> list[Series[Signal]]:
    """Open one (time, 1) waveform for each talker without reading it.

    Parameters
    ----------
    sources
        Each talker's file, and its channel from 1 or None. With None they are joined by
        ``as_mono``, unless one file stands for all the talkers and has one on each channel, in
        order.
    rate
        The rate in Hz to resample to. By default it is the highest among the files.
    """
    files = {path: open_sound(path) for path, _ in sources}
    rate = rate or max(file.rate for file in files.values())
    talkers: list[Series[Signal]] = []
    for place, (path, channel) in enumerate(sources, 1):
        samples = files[path].samples
        count = samples.shape[1]
        if channel is None and len(files) == 1 and count == len(sources):
            channel = place
        if channel is not None and not 1 <= channel <= count:
            raise InputError(f"{path} has no channel {channel}. Give one from 1 to {count}.")
        if channel is None and sources.count((path, None)) > 1 and count != len(sources):
            raise InputError(
                f"{path} is given for several talkers and has {count} channel(s). Give each "
                f"talker a file, or a channel as in {path.name}#1."
            )
        if channel is None and count > 1:
            log.warning("Joining the channels of multichannel audio. To pick one, write file#1.")
        wave = as_mono(samples) if channel is None else _channel(samples, channel - 1)
        talkers.append(Series(_lazy_resampled(wave, files[path].rate, rate), rate))
    return talkers


def as_mono(sound: Signal) -> LazyArray:
    """Join one talker's (time, channel) sound into (time, 1), without reading all of it.

    The channels are averaged. If they cancel anywhere, as when one ear is inverted, the mix is
    taken that loses least: one channel alone, or half the difference of the first two.
    """
    if (count := sound.shape[1]) == 1:
        return _channel(sound, 0)
    firsts = np.linspace(0, len(sound), _PROBES, endpoint=False).astype(int)
    probes = [sound[first : first + _PROBE_SAMPLES] for first in firsts]
    alone = np.eye(count, dtype=sound.dtype)
    mixes = np.c_[alone.mean(axis=1), alone, (alone[0] - alone[1]) / 2]
    powers = np.array([(probe @ mixes).var(axis=0) for probe in probes])
    total = powers[:, 1:-1].sum(axis=1)
    audible = total > 0.01 * total.max()
    # Unrelated channels keep all of this share in their mean, and equal ones more.
    kept = (powers[audible] * count**2 / total[audible, None]).min(axis=0, initial=np.inf)
    if kept[0] >= _CANCELLED:
        return map_rows(lambda rows: np.asarray(rows.mean(axis=1, keepdims=True)), sound)
    return map_rows(lambda rows: np.asarray(rows @ mixes[:, [kept.argmax()]]), sound)


def _channel(sound: Signal, index: int) -> LazyArray:
    return map_rows(lambda rows: np.ascontiguousarray(rows[:, index : index + 1]), sound)
