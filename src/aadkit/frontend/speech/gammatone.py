"""The gammatone power-law envelope (Biesmans et al., 2017), summed or band by band."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from aadkit.core.attention import Array
from aadkit.frontend.speech.feature import Feature, StreamFormat, with_eeg_filters
from aadkit.frontend.speech.filter_bank import DecimatingFilterBank, FilterGroup
from aadkit.frontend.stage import Stage

EXPONENT = 0.6
_LOWEST, _HIGHEST, _ERB_SPACING = 150.0, 4000.0, 1.5
_FRAME_RATE = 1000.0  # Hz; fast enough for the magnitude of the widest band
_RESPONSE_SECONDS = 0.04  # the narrowest band has decayed by then
_NEGLIGIBLE = 1e-30  # smaller taps make subnormal numbers, which slow a product several times


def centre_frequencies() -> Array:
    """15 centres in Hz, 1.5 ERB apart and centred between 150 and 4000 Hz."""
    low, high = (9.2645 * math.log1p(0.00437 * hz) for hz in (_LOWEST, _HIGHEST))
    steps, slack = divmod(high - low, _ERB_SPACING)
    return np.expm1((low + slack / 2 + _ERB_SPACING * np.arange(steps + 1)) / 9.2645) / 0.00437


BAND_COUNT = len(centre_frequencies())


@lru_cache(maxsize=4)
def _taps(rate: float) -> Array:
    """(tap, 2 × band) impulse responses, oldest tap first: real parts, then imaginary ones."""
    centres = centre_frequencies()
    age = np.arange(math.ceil(_RESPONSE_SECONDS * rate))[::-1, None] / rate
    decay = age**3 * np.exp(-2 * np.pi * 1.019 * (24.7 + centres / 9.265) * age)
    responses = 2 * decay / decay.sum(axis=0) * np.exp(2j * np.pi * centres * age)
    responses[:, centres >= rate / 2] = 0
    taps = np.hstack([responses.real, responses.imag])
    return np.where(np.abs(taps) < _NEGLIGIBLE, 0, taps).astype(np.float32)


@lru_cache(maxsize=4)
def _groups(rate: float, step: int) -> list[FilterGroup]:
    """The low bands ring for long but vary little within a step, and the high ones the reverse."""
    # The newest tap is 0. Without it the first frame is exactly 0, and scaling has no rounding to
    # amplify.
    real, imaginary = np.hsplit(_taps(rate)[:-1].astype(float), 2)
    return [FilterGroup.of(taps, step) for taps in np.array_split(real + 1j * imaginary, 2, axis=1)]


class Gammatone(Stage):
    """Turns a waveform into each band's magnitude to the power 0.6, and adds bands up by
    ``sums`` (band, column).

    Complex filters give the magnitude directly, so it is computed only at the frames that are
    kept, and never at the audio's rate.
    """

    lookahead = 0.0

    def __init__(self, rate: float, sums: Array) -> None:
        self._step, self._sums = max(1, round(rate / _FRAME_RATE)), sums.astype(np.float32)
        self._bank = DecimatingFilterBank(_groups(rate, self._step), len(_taps(rate)) - 1)
        self.rate, self.rate_out = rate, rate / self._step

    def __call__(self, chunk: Array) -> Array:
        with np.errstate(divide="ignore"):  # NumPy's power is much slower than these two
            compressed = np.exp(EXPONENT * np.log(self._bank(chunk[:, 0])))
        return np.asarray(compressed @ self._sums, float)

    def columns(self, given: int) -> int:
        return int(self._sums.shape[1])

    def describe(self) -> dict[str, Any]:
        return {
            "stage": "gammatone",
            "rule": "At sample 0 and every step-th after it, multiply the newest samples "
            "(silence before the start) by taps (tap, 2 x band): oldest first, real parts "
            "then imaginary. Raise the magnitudes to exponent; multiply by sums (band, out).",
            "centres": centre_frequencies(),
            "exponent": EXPONENT,
            "step": self._step,
            "sums": self._sums,
            "taps": _taps(self.rate),
        }


def _envelope(source: StreamFormat) -> list[Stage]:
    bank = [Gammatone(source.rate, np.ones((BAND_COUNT, 1)))] if source.audio else []
    return with_eeg_filters(source, *bank)


def _bands(source: StreamFormat) -> list[Stage]:
    return with_eeg_filters(source, Gammatone(source.rate, np.eye(BAND_COUNT)))


ENVELOPE = Feature(_envelope)
BANDS = Feature(_bands, needs_audio=True)
