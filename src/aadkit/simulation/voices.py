"""Speech-like sound from a source-filter model, as syllables of vowels and hiss in phrases."""

from dataclasses import dataclass

import numpy as np
from scipy import signal

from aadkit.core.attention import Array

AUDIO_RATE = 8000
LEVEL = 0.05  # of full scale, RMS
_VOWELS = [(730, 1090), (270, 2290), (300, 870), (530, 1840), (570, 840)]  # formants in Hz


@dataclass(frozen=True)
class Voice:
    """A talker's ``pitch`` in Hz, ``pace`` in syllables a second, and scale of ``formants``."""

    pitch: float
    pace: float
    formants: float

    @classmethod
    def draw(cls, rng: np.random.Generator, high: bool) -> "Voice":
        """Draw a random voice in the higher or the lower register."""
        pitch = rng.uniform(180, 240) if high else rng.uniform(95, 135)
        return cls(pitch, rng.uniform(3.5, 5.0), rng.uniform(0.95, 1.05) * (1.15 if high else 1))


def speak(
    voice: Voice, seconds: float, rng: np.random.Generator, rate: float = AUDIO_RATE
) -> tuple[Array, Array]:
    """Return so many ``seconds`` of a (time,) waveform and its amplitude contour at ``rate`` Hz."""
    if rate != AUDIO_RATE:
        wave = signal.resample(speak(voice, seconds, rng)[0], round(seconds * rate))
        return wave, amplitude(wave, rate)
    count = round(seconds * AUDIO_RATE)
    wave, contour = np.zeros(count), np.zeros(count)
    at = int(rng.uniform(0, 0.2) * AUDIO_RATE)
    while at < count:
        length = int(AUDIO_RATE * np.clip(rng.lognormal(0, 0.4) / voice.pace, 0.08, 0.6))
        phase = np.linspace(0, 1, length)
        shape = np.sin(np.pi * phase ** rng.uniform(0.45, 0.9)) ** 2 * rng.lognormal(0, 0.4)
        contour[at : at + length] = shape[: count - at]
        wave[at : at + length] = (shape * _syllable(voice, length, rng))[: count - at]
        pause = rng.uniform(0.15, 0.5) if rng.random() < 0.1 else 0
        at += length + int(pause * AUDIO_RATE)
    return np.clip(wave * LEVEL / wave.std(), -1, 1), contour


def amplitude(wave: Array, rate: float) -> Array:
    """Return the (time,) amplitude contour of speech at ``rate`` Hz, as its RMS over 20 ms."""
    window = signal.windows.hann(round(0.02 * rate))
    return np.asarray(np.sqrt(np.abs(signal.oaconvolve(wave**2, window / window.sum(), "same"))))


def _syllable(voice: Voice, length: int, rng: np.random.Generator) -> Array:
    """Draw a sound of unit power, which is hiss or a pulse train through two resonances."""
    if rng.random() < 0.15:
        sound = np.diff(rng.standard_normal(length + 1))
    else:
        pitch = voice.pitch * np.linspace(rng.lognormal(0, 0.08), rng.lognormal(0, 0.08), length)
        sound = np.diff(np.floor(np.cumsum(pitch) / AUDIO_RATE), prepend=-1)
        for formant in _VOWELS[rng.integers(len(_VOWELS))]:
            angle = 2 * np.pi * formant * voice.formants / AUDIO_RATE
            sound = signal.lfilter([1.0, -1.0], [1.0, -1.9 * np.cos(angle), 0.95**2], sound)
    return np.asarray(sound / sound.std())
