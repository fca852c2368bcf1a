"""Separating whole recordings, a piece at a time."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from aadkit.audio.limiter import TalkerLimiter, sanitise
from aadkit.audio.separation.base import on_dead_microphones
from aadkit.audio.separation.guarded import GuardedSeparator, SeparatorFactory, choose_separator
from aadkit.core import limits
from aadkit.core.arguments import as_numbers, check_rate
from aadkit.core.attention import Array
from aadkit.core.errors import InputError, error_context
from aadkit.core.lazy import Signal, SpillFile, concatenate_spilling, map_rows
from aadkit.core.progress import log, with_progress
from aadkit.core.separated import Separated
from aadkit.io.files import open_audio, read_samples
from aadkit.io.sound_output import sound_writer
from aadkit.io.spreadsheet import write_csv
from aadkit.store.output import Layout, claim

_PIECE_SECONDS = 0.5
_ALIKE = 1e-5  # of a channel's power that is its own, below which it is a copy of another
_LARGEST_WAV = 2**32 - 1024  # bytes
_SCENE = "scene.csv"
_NOTICED = 0.01  # of the time


class FileSeparator:
    """Runs a separator over one whole recording, a piece at a time.

    Parameters
    ----------
    make
        Builds the separator.
    read
        Gives so many further (time, microphone) samples.
    shape, rate
        The recording's (time, microphone) shape, and its sampling rate in Hz.
    talkers
        The number of talkers.
    name
        What a warning calls the recording.
    """

    def __init__(
        self,
        make: SeparatorFactory,
        read: Callable[[int], Array],
        shape: tuple[int, int],
        rate: float,
        talkers: int,
        name: str = "",
    ) -> None:
        self._name = name and f"{name}: "
        self._separation = GuardedSeparator(make, rate, shape[1], talkers)
        self._read, self._rate, self._talkers = read, rate, talkers
        self.samples, self._microphones = shape
        self._rows = np.zeros((math.ceil(self.samples / self._piece), talkers + 3))

    @cached_property
    def _piece(self) -> int:
        return round(_PIECE_SECONDS * self._rate)

    def __iter__(self) -> Iterator[tuple[Array, Array]]:
        """Yield pieces of the (time, microphone) sound with their (time, talker, ear) talkers.

        The channels are checked on all of the sound, since it may begin with anything.
        """
        separation, products, done = self._separation, np.zeros((self._microphones,) * 2), 0
        died: dict[int, float] = {}
        for n in with_progress(range(len(self._rows)), "Separating pieces of sound"):
            sound, before = sanitise(self._read(self._piece)), separation.separated
            yield sound, separation(sound)
            products += _products(sound)
            done += len(sound)
            scene, mostly = separation.scene, separation.separated - before > len(sound) / 2
            self._rows[n] = done / self._rate, *scene.directions, scene.separation, mostly
            died = dict.fromkeys(scene.dead, done / self._rate) | died
        _check_channels(products)
        for microphone, time in died.items():
            log.warning("%sAt %g s: %s", self._name, time, on_dead_microphones([microphone]))

    def packed(self) -> Iterator[Array]:
        """Yield the pieces as (time, column): the ears, the gated talkers, the talkers."""
        for sound, talkers in self:
            gated = self._separation.decoder_input(sound, talkers)
            yield np.hstack([sound[:, :2], gated, talkers.reshape(len(sound), -1)], dtype="f4")

    @property
    def scene(self) -> pd.DataFrame:
        """The table for ``Separated.scene``, once all pieces have been taken."""
        table = pd.DataFrame(self._rows, columns=_scene_columns(self._talkers))
        return table.astype({"separated": int}).round(dict.fromkeys(table.columns[1:-1], 1))


def _separated(packed: Signal, rate: float, scene: pd.DataFrame) -> Separated:
    count = packed.shape[1] // 3
    return Separated(
        mixture_source=map_rows(lambda rows: rows[:, :2], packed),
        gated=map_rows(lambda rows: rows[:, 2 : 2 + count], packed),
        talker_source=map_rows(lambda rows: rows[:, 2 + count :].reshape(-1, count, 2), packed),
        rate=rate,
        scene=scene,
    )


def _products(sound: Array) -> Array:
    """Return the (microphone, microphone) sums of products of a piece of sound.

    Neither an offset nor one wild sample, which all microphones may share, outweighs the sound in
    them.
    """
    if not len(sound):
        return np.zeros((sound.shape[1],) * 2)
    varying = np.clip(sound - sound.mean(axis=0), -1, 1)
    return np.asarray(varying.T @ varying)


def _check_channels(products: Array) -> None:
    """Refuse silent or identical microphones. Digital silence in all is no mistake."""
    powers = products.diagonal()
    if not powers.any():
        return
    if powers.min() < 1e-8 * powers.max():
        raise InputError(
            f"Channel {powers.argmin() + 1} is silent, so it holds fewer microphones than it seems "
            "to. Check that microphone, or export the file without that channel."
        )
    shared = np.triu(np.square(products) / np.outer(powers, powers), 1)
    if shared.max() > 1 - _ALIKE:
        first, second = np.argwhere(shared == shared.max())[0] + 1
        raise InputError(
            f"Channels {first} and {second} are identical, or differ only in level, as in a mono "
            "recording that was saved as stereo. Talkers are told apart by how they reach "
            "different microphones, so give each microphone its own channel."
        )


def _of_file(make: SeparatorFactory, path: Path, file: Any, talkers: int) -> FileSeparator:
    shape = (file.frames, file.channels)
    return FileSeparator(
        make, lambda n: read_samples(path, file, n), shape, file.samplerate, talkers, str(path)
    )


def separate(mixture: Array, rate: float, talkers: int = 2, *, separator: Any = None) -> Separated:
    """Separate the talkers in a recording from microphones, causally.

    Parameters
    ----------
    mixture : (time, microphone)
        The sound. The first two microphones are at the left and the right ear.
    rate
        Its sampling rate in Hz.
    talkers
        The number of talkers.
    separator
        A name, ``module:Name``, or a subclass of ``Separator``. By default it is independent vector
        analysis.

    Returns
    -------
    Separated
        The talkers from left to right. A ``Trial`` takes this as ``separated``.
    """
    sound = as_numbers("The mixture", mixture)
    sound = sound[:, None] if sound.ndim == 1 else sound
    if sound.ndim != 2 or len(sound) <= sound.shape[1]:
        raise InputError(f"The mixture has shape {sound.shape}. Give it as (time, microphone).")
    rate, done = check_rate("rate", rate), 0

    def read(count: int) -> Array:
        nonlocal done
        done += count
        return sound[done - count : done]

    work = FileSeparator(
        choose_separator(separator), read, (len(sound), sound.shape[1]), rate, talkers
    )
    return _separated(np.concatenate(list(work.packed())), rate, work.scene)


class SeparationCache:
    """Separates each file once, though many listeners hear it and trials are read again.

    The talkers wait in a temporary file that has no name, so nothing is left behind.
    """

    def __init__(self, make: SeparatorFactory) -> None:
        self._make = make
        self._done: dict[object, tuple[Signal, float, pd.DataFrame]] = {}

    @cached_property
    def _spill_file(self) -> SpillFile:
        return SpillFile()

    def __call__(self, path: Path, talkers: int) -> Separated:
        status = path.stat()
        key = (path.resolve(), status.st_mtime_ns, status.st_size, talkers)
        if key not in self._done:
            with open_audio(path) as file, error_context(path):
                work = _of_file(self._make, path, file, talkers)
                self._done[key] = (
                    concatenate_spilling(work.packed(), self._spill_file),
                    file.samplerate,
                    work.scene,
                )
        return _separated(*self._done[key])

    def __reduce__(self) -> tuple[type["SeparationCache"], tuple[SeparatorFactory]]:
        return SeparationCache, (self._make,)  # a worker gets an empty one, and not every sound


def write_talkers(path: Path, folder: Path, talkers: int, make: SeparatorFactory) -> pd.DataFrame:
    """Separate a sound file into ``talker_1.wav`` and so on, and ``scene.csv``.

    Parameters
    ----------
    path, folder
        The recording of the microphones, and the folder to write to.
    talkers
        The number of talkers.
    make
        Builds the separator.

    Returns
    -------
    pandas.DataFrame
        The table of the scene.
    """
    limits.check("talkers", talkers, limits.TALKERS, "Check --talkers.")
    names = [_SCENE, *_talker_files(talkers)]
    with (
        claim(folder, Layout("talkers", names, recognise=_recognise), inputs=[path]) as output,
        output.staged(obsolete=output.files) as staging,
        open_audio(path) as file,
        ExitStack() as files,
        error_context(path),
    ):
        work, limiter = _of_file(make, path, file, talkers), TalkerLimiter(file.samplerate)
        kind = "WAV" if 8 * work.samples < _LARGEST_WAV else "RF64"
        writers = [
            files.enter_context(sound_writer(staging / name, file.samplerate, 2, "FLOAT", kind))
            for name in _talker_files(talkers)
        ]
        for _, piece in work:
            for write, talker in zip(writers, limiter(piece).swapaxes(0, 1), strict=True):
                write(talker.astype(np.float32))
        write_csv(staging / _SCENE, work.scene)
    if limiter.shares.limited > _NOTICED * work.samples:
        said = "The limiter turned %.0f %% of the sound down, since %s exceeds full scale."
        log.warning(said, 100 * limiter.shares.limited / work.samples, path)
    return work.scene


def _talker_files(talkers: int) -> list[str]:
    return [f"talker_{k}.wav" for k in range(1, talkers + 1)]


def _scene_columns(talkers: int) -> list[str]:
    directions = [f"direction_{k}" for k in range(1, talkers + 1)]
    return ["time", *directions, "separation_db", "separated"]


def _recognise(folder: Path) -> list[str]:
    """List the files of an earlier run, whose number of talkers the scene's header tells."""
    try:
        columns = list(pd.read_csv(folder / _SCENE, nrows=0))
    except (OSError, ValueError):
        return []
    talkers = len(columns) - len(_scene_columns(0))
    return [_SCENE, *_talker_files(talkers)] if columns == _scene_columns(talkers) else []
