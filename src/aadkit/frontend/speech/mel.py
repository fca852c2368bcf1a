"""A causal mel spectrogram, compressed as the envelope is."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, signal

from aadkit.core.attention import Array
from aadkit.frontend.speech.feature import Feature, StreamFormat, with_eeg_filters
from aadkit.frontend.speech.gammatone import EXPONENT
from aadkit.frontend.stage import Stage

BAND_COUNT = 16
_LOWEST, _HIGHEST = 50.0, 4000.0  # Hz; every usual rate of audio then gives the same bands
_FRAME_SECONDS, _STEP_SECONDS = 0.025, 0.004


def _triangles(frequencies: Array) -> Array:
    """Return (frequency, band) weights that peak at 1, evenly spaced on the HTK mel scale."""
    edges = np.geomspace(700 + _LOWEST, 700 + _HIGHEST, BAND_COUNT + 2) - 700
    return np.column_stack(
        [np.interp(frequencies, edges[n : n + 3], [0, 1, 0]) for n in range(BAND_COUNT)]
    )


class _Framer:
    """Cuts frames of ``length`` samples that end at sample 0 and at every ``step``-th after it."""

    def __init__(self, length: int, step: int) -> None:
        self.length, self.step = length, step
        self._pending = np.zeros(length - 1, np.float32)

    def __call__(self, waveform: Array) -> Array:
        """Take (time,) samples and return (frame, length), oldest first, with NaN for gaps."""
        samples = np.concatenate([self._pending, waveform], dtype=np.float32)
        count = max(0, (len(samples) - self.length) // self.step + 1)
        samples[np.isinf(samples)] = np.nan
        self._pending = samples[count * self.step :].copy()
        if not count:
            return np.zeros((0, self.length), np.float32)
        return np.ascontiguousarray(sliding_window_view(samples, self.length)[:: self.step])


class Mel(Stage):
    """Turns a waveform into each mel band's magnitude to the power 0.6."""

    lookahead = 0.0

    def __init__(self, rate: float) -> None:
        length, step = (max(1, round(s * rate)) for s in (_FRAME_SECONDS, _STEP_SECONDS))
        self.rate, self.rate_out = rate, rate / step
        self._frames = _Framer(length, step)
        taper = signal.get_window("hann", length)
        self._taper, self._weights = taper / taper.sum(), _triangles(fft.rfftfreq(length, 1 / rate))

    def __call__(self, chunk: Array) -> Array:
        spectra = fft.rfft(self._frames(chunk[:, 0]) * self._taper)
        return np.asarray((np.square(np.abs(spectra)) @ self._weights) ** (EXPONENT / 2))

    def columns(self, given: int) -> int:
        return BAND_COUNT

    def describe(self) -> dict[str, Any]:
        return {
            "stage": "mel",
            "rule": "At sample 0 and every step-th after it, multiply the newest samples (silence "
            "before the start) by taper. Multiply the squared magnitudes of their real FFT by "
            "weights (bin, band), and raise the square roots to exponent.",
            "step": self._frames.step,
            "taper": self._taper,
            "weights": self._weights,
            "exponent": EXPONENT,
        }


def _stages(source: StreamFormat) -> list[Stage]:
    return with_eeg_filters(source, Mel(source.rate))


FEATURE = Feature(_stages, needs_audio=True, lowest_rate=lambda source: Mel(source.rate).rate_out)
