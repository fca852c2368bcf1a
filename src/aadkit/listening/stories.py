"""The two stories that a listener hears."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import signal

from aadkit.core.attention import Array
from aadkit.core.errors import InputError
from aadkit.core.lazy import read_all
from aadkit.io.files import as_mono, open_audio, read_samples, resampled
from aadkit.listening.settings import ListenSettings
from aadkit.live.audio_settings import levelled
from aadkit.simulation.voices import AUDIO_RATE, Voice, speak
from aadkit.store.digests import digest

_LONGEST = 900  # seconds that are kept in memory
_FEWEST_BLOCKS, _SIMULATED_BLOCKS, _SIMULATED_TEST = 2, 15, 120.0
_SILENT = 1e-4  # of full scale, RMS
# Seconds: by which a block's sound may run past its passage, and the least that a test may loop.
_OVERRUN, _SHORTEST_LOOP = 2.0, 10.0
# Two stories are one if their envelopes correlate by this much, within so many seconds of shift.
_ALIKE, _SHIFT, _COMPARED_SECONDS, _ENVELOPE_RATE = 0.8, 2.0, 60.0, 50


@dataclass(frozen=True, eq=False)
class Stories:
    """The two stories, equally loud and cut to one length. Their end is kept for blind tests.

    Attributes
    ----------
    samples : (time, story)
        Their sound.
    rate
        Its sampling rate in Hz.
    key
        A short hash of their content.
    passages
        The number of blocks that they last for, after which the passages come round again.
    """

    samples: Array
    rate: float
    key: str
    passages: int

    @classmethod
    def of(cls, paths: list[Path | None], rate: float, settings: ListenSettings) -> "Stories":
        """Read each story's file, or for None simulate a voice, and resample to ``rate`` Hz."""
        block = settings.block
        found = [read(p, block) if p else _spoken(k, settings) for k, p in enumerate(paths)]
        first, second = (digest(wave[: round(block * own)]) for wave, own in found)
        waves = [levelled(resampled(wave, own, rate)) for wave, own in found]
        shortest = min(map(len, waves))
        samples = np.column_stack([wave[:shortest] for wave in waves])
        if _likeness(samples, rate) > _ALIKE:
            raise InputError("The two stories are the same sound. Choose two different talkers.")
        seconds = shortest / rate
        kept = min(settings.test, max(seconds / 4, _SHORTEST_LOOP)) + _OVERRUN
        passages = max(_FEWEST_BLOCKS, int((seconds - kept) / block))
        return cls(samples, rate, first[:3] + second[:3], passages)

    def for_test(self, calibrated: float, seconds: float, number: int) -> Array:
        """Return (time, story) sound for a blind test, which the calibration has not used.

        Tests take the stories from the end backwards, and may have to loop what they get.

        Parameters
        ----------
        calibrated
            The second of the stories up to which blocks have played them.
        seconds, number
            The length of the test, and the number of earlier ones.
        """
        unheard = self.samples[round((calibrated + _OVERRUN) * self.rate) :]
        if len(unheard) < _SHORTEST_LOOP * self.rate - 1:
            raise InputError(
                "The calibration has used all of the stories, and a blind test needs sound that "
                "the decoder has not learned from. Test with microphones, and give the next "
                "listener longer stories."
            )
        length = round(seconds * self.rate)
        end = len(unheard) - length * (number % max(1, len(unheard) // length))
        return unheard[max(0, end - length) : end]


def _likeness(stories: Array, rate: float) -> float:
    """Return the largest correlation of the envelopes of (time, 2) sound, at any small shift."""
    frame = round(rate / _ENVELOPE_RATE)
    count = min(len(stories) // frame, round(_COMPARED_SECONDS * _ENVELOPE_RATE))
    envelopes = stories[: count * frame].reshape(count, frame, 2).std(axis=1)
    first, second = (envelopes - envelopes.mean(axis=0)).T
    near = np.abs(signal.correlation_lags(count, count)) <= _SHIFT * _ENVELOPE_RATE
    size = np.linalg.norm(first) * np.linalg.norm(second)
    return float(signal.correlate(first, second)[near].max() / size) if size else 0.0


def read(path: Path, block: float) -> tuple[Array, float]:
    """Read a story as (time,) mono sound with its rate, if it lasts a few ``block`` lengths.

    One that is shorter, or silent, is refused.
    """
    with open_audio(path, "Give a sound file, such as WAV, FLAC or MP3.") as file:
        rate = file.samplerate
        sound = np.nan_to_num(read_samples(path, file, _LONGEST * rate), posinf=0, neginf=0)
    wave = read_all(as_mono(sound))[:, 0]
    if len(wave) < _FEWEST_BLOCKS * block * rate:
        seconds = math.floor(10 * len(wave) / rate) / 10
        raise InputError(
            f"{path} lasts {seconds:g} s, and a story needs {_FEWEST_BLOCKS * block:g} s or more. "
            "Ten minutes of one person reading aloud are best."
        )
    if wave.std() < _SILENT:
        raise InputError(f"{path} is silent. Choose a recording of one person reading aloud.")
    return wave, rate


def _spoken(number: int, settings: ListenSettings) -> tuple[Array, float]:
    rng = np.random.default_rng([settings.seed, 6, number])
    seconds = min(_SIMULATED_BLOCKS * settings.block + _SIMULATED_TEST, _LONGEST)
    wave, _ = speak(Voice.draw(rng, high=bool(number)), seconds, rng)
    return wave.astype(np.float32), AUDIO_RATE
