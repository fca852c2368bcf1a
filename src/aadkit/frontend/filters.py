"""The band-pass and the scaling, which EEG and speech share."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from scipy import signal

from aadkit.core.attention import Array
from aadkit.frontend.settings import NOT_STREAMABLE_ZERO_PHASE, FrontendSettings
from aadkit.frontend.stage import Chunk, Stage

RUNNING_MEAN_RULE = (
    "A running mean is the mean of the valid samples so far, each weighted by exp(-age / seconds)."
)
_SCALE_SECONDS = 30.0
_MEAN_ABS_TO_SD = 1.2533  # for Gaussian noise; the mean magnitude minds artefacts less


@cache
def butterworth(band: tuple[float, float], order: int, rate: float) -> Array:
    """Second-order sections of a band-pass, or of a low-pass if the band starts at 0 Hz, or of a
    high-pass if it has no end. Do not alter them."""
    edges, kind = (band, "bandpass") if band[0] else (band[1], "lowpass")
    edges, kind = (band[0], "highpass") if math.isinf(band[1]) else (edges, kind)
    return np.asarray(signal.butter(order, edges, kind, fs=rate, output="sos"))


class IirFilter:
    """An IIR filter that starts as if its first sample had always been there."""

    def __init__(self, sections: Array) -> None:
        self._sections = sections
        self._parts: list[tuple[Array, Array, Array]] = []  # numerator, denominator and state

    def __call__(self, chunk: Array) -> Array:
        if not len(chunk):
            return chunk
        if not self._parts:
            states = signal.sosfilt_zi(self._sections)[:, :, None] * chunk[0]
            self._parts = list(zip(*np.hsplit(self._sections, 2), states, strict=True))
        # On a live stream's short chunks, sosfilt's checks take longer than this whole loop.
        for numerator, denominator, state in self._parts:
            chunk, state[:] = signal.lfilter(numerator, denominator, chunk, 0, state)
        return chunk


class RunningMean:
    """An exponentially weighted mean that is unbiased from the first sample on."""

    def __init__(self, seconds: float, rate: float) -> None:
        self._filter = np.ones(1), np.array([1, -math.exp(-1 / (seconds * rate))])
        self._state: Array | None = None

    def __call__(self, chunk: Array, counts: Array) -> Array:
        """Average the rows of ``chunk`` for which ``counts`` (time,) is true."""
        if not len(chunk):
            return chunk
        weights = counts[:, None].astype(chunk.dtype)
        terms = np.concatenate([chunk * weights, weights], axis=1)
        if self._state is None:
            self._state = np.zeros((1, terms.shape[1]))
        sums, self._state = signal.lfilter(*self._filter, terms, 0, self._state)
        return safe_divide(sums[:, :-1], sums[:, -1:])


def safe_divide(numerator: Array, denominator: Array) -> Array:
    """Divide, with 0 wherever the divisor is."""
    return np.asarray(numerator / np.where(denominator > 0, denominator, np.inf))


def clip_magnitude(values: Array, most: float) -> Array:
    """Within ± ``most``. On short chunks, ``np.clip`` takes several times as long."""
    return np.asarray(np.minimum(np.maximum(values, -most), most))


class BandPass(Stage):
    """One Butterworth filter for each band. The output's columns run band by band."""

    def __init__(self, settings: FrontendSettings, bands: Sequence[tuple[float, float]]) -> None:
        super().__init__(settings.rate)
        self._bands, self._zero_phase = bands, settings.zero_phase
        self._designs = [butterworth(band, settings.order, settings.rate) for band in bands]
        self._filters = [IirFilter(design) for design in self._designs]
        self.lookahead = math.inf if settings.zero_phase else 0.0

    @property
    def why_not_streamable(self) -> str:
        return NOT_STREAMABLE_ZERO_PHASE if self._zero_phase else ""

    def __call__(self, chunk: Array) -> Array:
        if self._zero_phase:
            return np.hstack([_both_ways(design, chunk) for design in self._designs])
        return np.concatenate([forwards(chunk) for forwards in self._filters], axis=1)

    def columns(self, given: int) -> int:
        return given * len(self._bands)

    def describe(self) -> dict[str, Any]:
        return {
            "stage": "filter",
            "rule": "For each band, second-order sections (b0, b1, b2, a0, a1, a2) that start in "
            "the steady state of the first sample; forward and backward if zero_phase. The output "
            "columns run band by band.",
            "zero_phase": self._zero_phase,
            "bands": self._bands,
            "sections": self._designs,
        }


def _both_ways(sections: Array, samples: Array) -> Array:
    padding = min(len(samples) - 1, 3 * (2 * len(sections) + 1))
    return np.asarray(signal.sosfiltfilt(sections, samples, axis=0, padlen=padding))


class RemoveRunningMean(Stage):
    """Subtracts the running mean. A first-order high-pass turns a steady drift into an offset."""

    lookahead = 0.0

    def __init__(self, settings: FrontendSettings) -> None:
        super().__init__(settings.rate)
        self._seconds, self._mean = settings.centre, RunningMean(settings.centre, settings.rate)

    def process(self, chunk: Chunk) -> Chunk:
        return Chunk(chunk.samples - self._mean(chunk.samples, chunk.valid), chunk.valid)

    def describe(self) -> dict[str, Any]:
        rule = f"Subtract each column's running mean. {RUNNING_MEAN_RULE}"
        return {"stage": "centre", "rule": rule, "seconds": self._seconds}


class Normalise(Stage):
    """Divides by the running spread of each column or, if ``pooled``, of all, and clips."""

    lookahead = 0.0

    def __init__(self, settings: FrontendSettings, pooled: bool) -> None:
        super().__init__(settings.rate)
        self._pooled, self._clip = pooled, settings.clip
        self._spread = RunningMean(_SCALE_SECONDS, settings.rate)

    def process(self, chunk: Chunk) -> Chunk:
        size = np.abs(chunk.samples)
        if self._pooled:
            size = size.sum(axis=1, keepdims=True) / size.shape[1]
        spread = _MEAN_ABS_TO_SD * self._spread(size, chunk.valid)
        scaled = safe_divide(chunk.samples, spread)
        return Chunk(clip_magnitude(scaled, self._clip) if self._clip else scaled, chunk.valid)

    def describe(self) -> dict[str, Any]:
        return {
            "stage": "scale",
            "rule": "Divide by factor times the running mean of the magnitude, which is averaged "
            "over the columns if pooled, giving 0 where that is 0. Limit to +-clip, "
            f"unless that is 0. {RUNNING_MEAN_RULE}",
            "seconds": _SCALE_SECONDS,
            "factor": _MEAN_ABS_TO_SD,
            "pooled": self._pooled,
            "clip": self._clip,
        }


def normalisation(settings: FrontendSettings, pooled: bool = False) -> list[Stage]:
    """The scaling that the settings ask for, if any."""
    return [] if settings.scaling == "none" else [Normalise(settings, pooled)]
