"""Audio and feature files as arrays."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from scipy import signal

from aadkit.core import limits
from aadkit.core.attention import Array
from aadkit.core.errors import InputError, about, reading
from aadkit.core.progress import log

AUDIO_SUFFIXES = {".wav", ".flac", ".ogg", ".mp3", ".aiff", ".aif"}
_GIVE_SOUND = "Give a sound file, such as WAV or FLAC."


@dataclass(frozen=True)
class Series:
    """(time, column) samples at ``rate`` Hz."""

    samples: Array
    rate: float

    @property
    def duration(self) -> float:
        """Seconds."""
        return len(self.samples) / self.rate


def open_array(path: Path, rate: float, column: str) -> Series:
    """Map a ``.npy`` file of (time, column) into memory, without reading it."""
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
    return Series(samples.reshape(shape[0], -1), rate)


@contextmanager
def open_audio(path: Path, remedy: str = _GIVE_SOUND) -> Iterator[Any]:
    """An open ``soundfile.SoundFile`` that is not empty."""
    with ExitStack() as opened:
        with reading(path, "audio", remedy):
            file = opened.enter_context(soundfile.SoundFile(opened.enter_context(path.open("rb"))))
        if not file.frames:
            raise InputError(f"{path} holds no sound. Export it again.")
        yield file


def read_samples(path: Path, file: Any, count: int = -1) -> Array:
    """The next (time, channel) samples of an open file; by default all."""
    with reading(path, "audio"):
        return np.asarray(file.read(count, dtype="float32", always_2d=True))


def read_audio(path: Path) -> Series:
    """Read a sound file."""
    with open_audio(
        path, "A stream is a sound file, such as WAV or FLAC, or a .npy array."
    ) as file:
        with about(path):
            seconds = file.frames / file.samplerate
            limits.check("seconds", seconds, limits.TRIAL_SECONDS, "Split the file.")
        return Series(read_samples(path, file), file.samplerate)


def resampled(sound: Array, rate: float, to: float) -> Array:
    """Along the first axis, with no delay."""
    ratio = Fraction(round(to), round(rate))
    if ratio == 1:
        return sound
    return np.asarray(signal.resample_poly(sound, ratio.numerator, ratio.denominator))


def read_talkers(sources: Sequence[tuple[Path, int | None]], rate: float = 0) -> list[Series]:
    """One waveform for each (file, channel from 1 or None), at ``rate`` or the highest of theirs.

    One file that stands for all the talkers has one of them on each channel, in order.
    """
    files = {path: read_audio(path) for path, _ in sources}
    rate = rate or max(file.rate for file in files.values())
    talkers = []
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
            log.warning("Averaging the channels of multichannel audio. To pick one, write file#1.")
        wave = samples.mean(axis=1) if channel is None else samples[:, channel - 1]
        talkers.append(Series(resampled(wave, files[path].rate, rate)[:, None], rate))
    return talkers
