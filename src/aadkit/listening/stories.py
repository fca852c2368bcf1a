"""The two stories that a listener hears."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from aadkit.core.attention import Array
from aadkit.core.errors import InputError
from aadkit.io.files import open_audio, read_samples, resampled
from aadkit.live.audio_settings import levelled
from aadkit.simulation.voices import AUDIO_RATE, Voice, speak
from aadkit.store.digests import digest

_LONGEST = 900  # seconds that are kept in memory
_FEWEST_BLOCKS, _SIMULATED_BLOCKS = 2, 15
_SILENT = 1e-4  # of full scale, RMS


@dataclass(frozen=True, eq=False)
class Stories:
    """The two stories, equally loud and cut to one length.

    Attributes
    ----------
    samples : (time, story)
        Their sound.
    rate
        Its sampling rate in Hz.
    key
        A short hash of their content.
    """

    samples: Array
    rate: float
    key: str

    @classmethod
    def of(cls, paths: list[Path | None], rate: float, block: float, seed: int) -> "Stories":
        """Read the stories, and resample them to ``rate`` Hz.

        Parameters
        ----------
        paths
            The file of each, or None for a simulated voice.
        rate
            The sampling rate of the output.
        block
            The seconds of a calibration block.
        seed
            The seed of any simulated voice.
        """
        found = [read(p, block) if p else _spoken(k, seed, block) for k, p in enumerate(paths)]
        first, second = (digest(wave[: round(block * own)]) for wave, own in found)
        if first == second:
            raise InputError("The two stories are the same sound. Choose two different talkers.")
        waves = [levelled(resampled(wave, own, rate)) for wave, own in found]
        shortest = min(map(len, waves))
        samples = np.column_stack([wave[:shortest] for wave in waves])
        return cls(samples, rate, first[:3] + second[:3])

    def passage(self, block: int, seconds: float) -> int:
        """Return which passage of so many seconds a block plays; both count from 0.

        When the stories run out, the passages come round again.
        """
        return block % max(1, int(len(self.samples) / self.rate / seconds))


def read(path: Path, block: float) -> tuple[Array, float]:
    """Read a story as (time,) mono sound with its rate, if it lasts a few ``block`` lengths.

    One that is shorter, or silent, is refused.
    """
    with open_audio(path, "Give a sound file, such as WAV, FLAC or MP3.") as file:
        rate = file.samplerate
        wave = np.nan_to_num(read_samples(path, file, _LONGEST * rate).mean(axis=1), posinf=0)
    if len(wave) < _FEWEST_BLOCKS * block * rate:
        raise InputError(
            f"{path} lasts {len(wave) / rate:.0f} s, and a story needs {_FEWEST_BLOCKS * block:g} "
            "s or more. Eight minutes of one person reading aloud are best."
        )
    if wave.std() < _SILENT:
        raise InputError(f"{path} is silent. Choose a recording of one person reading aloud.")
    return wave, rate


def _spoken(number: int, seed: int, block: float) -> tuple[Array, float]:
    rng = np.random.default_rng([seed, 6, number])
    seconds = min(_SIMULATED_BLOCKS * block, _LONGEST)
    wave, _ = speak(Voice.draw(rng, high=bool(number)), seconds, rng)
    return wave.astype(np.float32), AUDIO_RATE
