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
    """Return the 15 centre frequencies in Hz, which lie 1.5 ERB apart within 150 to 4000 Hz."""
    low, high = (9.2645 * math.log1p(0.00437 * hz) for hz in (_LOWEST, _HIGHEST))
    steps, slack = divmod(high - low, _ERB_SPACING)
    return np.expm1((low + slack / 2 + _ERB_SPACING * np.arange(steps + 1)) / 9.2645) / 0.00437


BAND_COUNT = len(centre_frequencies())


def _decays() -> Array:
    """Return the (band,) rates per second at which the responses die away: 1.019 ERB × 2π."""
    return 2 * np.pi * 1.019 * (24.7 + centre_frequencies() / 9.265)


def _shapes(rate: float) -> tuple[Array, Array]:
    """Return the (tap, band) magnitudes n³ exp(−decay n / rate) by age n, and the (band,) gains.

    Those gains give each band a response of 1 at its centre, or of 0 past half of the rate.
    """
    ages = np.arange(math.ceil(_RESPONSE_SECONDS * rate), dtype=float)[:, None]
    shapes = ages**3 * np.exp(-_decays() * ages / rate)
    return shapes, 2 / shapes.sum(axis=0) * (centre_frequencies() < rate / 2)


@lru_cache(maxsize=4)
def _taps(rate: float) -> Array:
    """Return (tap, 2 × band) impulse responses, oldest tap first: real parts, then imaginary."""
    shapes, gains = _shapes(rate)
    cycles = np.outer(np.arange(len(shapes)) / rate, centre_frequencies())
    responses = (gains * shapes * np.exp(2j * np.pi * cycles))[::-1]
    taps = np.hstack([responses.real, responses.imag])
    return np.where(np.abs(taps) < _NEGLIGIBLE, 0, taps).astype(np.float32)


@lru_cache(maxsize=4)
def _groups(rate: float, step: int) -> list[FilterGroup]:
    """Split the bank in two: low bands ring for long and vary slowly, and high ones the reverse."""
    # The newest tap is 0. Without it the first frame is exactly 0, and scaling has no rounding to
    # amplify.
    real, imaginary = np.hsplit(_taps(rate)[:-1].astype(float), 2)
    return [FilterGroup.of(taps, step) for taps in np.array_split(real + 1j * imaginary, 2, axis=1)]


class Gammatone(Stage):
    """A gammatone filter bank, whose magnitudes are compressed by the power 0.6 and then summed.

    Complex filters give the magnitude directly, so it is computed only at the frames that are
    kept, and never at the audio's rate.

    Parameters
    ----------
    rate
        The waveform's sampling rate in Hz.
    sums : (band, column)
        The weight of each band in each column of the output.
    """

    lookahead, takes_batches = 0.0, True

    def __init__(self, rate: float, sums: Array) -> None:
        self._step, self._sums = max(1, round(rate / _FRAME_RATE)), sums.astype(np.float32)
        self._bank = DecimatingFilterBank(_groups(rate, self._step), len(_taps(rate)) - 1)
        self.rate, self.rate_out = rate, rate / self._step

    def __call__(self, chunk: Array) -> Array:
        waveforms = chunk.reshape(len(chunk), math.prod(chunk.shape[1:])).T
        magnitudes = self._bank(waveforms)
        with np.errstate(divide="ignore"):  # NumPy's power is much slower than these two
            compressed = np.exp(EXPONENT * np.log(magnitudes))
        summed: Array = (compressed @ self._sums).swapaxes(0, 1).astype(float, order="C")
        return summed.reshape(len(summed), *chunk.shape[1:-1], self._sums.shape[1])

    def columns(self, given: int) -> int:
        return int(self._sums.shape[1])

    def describe(self) -> dict[str, Any]:
        return {
            "stage": "gammatone",
            "rule": "At sample 0 and every step-th after it, multiply the newest samples "
            "(silence before the start) by taps (tap, 2 x band): oldest first, real parts "
            "then imaginary. Raise the magnitudes to exponent; multiply by sums (band, out). "
            "The tap of age n is gain * n^3 * exp((2 pi i centre - decay) * n / rate).",
            "rate": self.rate,
            "centres": centre_frequencies(),
            "decays": _decays(),
            "gains": _shapes(self.rate)[1],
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
