"""The filters that EEG and speech share: the band-pass, running means and normalisation."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from scipy import signal

from aadkit.audio.iir import IirFilter, leaky_sum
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
    """Design a Butterworth filter as (section, 6) second-order sections, which must not be altered.

    It is a band-pass between the edges of ``band`` in Hz. It is a low-pass if the band starts at
    0 Hz, and a high-pass if it ends at infinity.
    """
    edges, kind = (band, "bandpass") if band[0] else (band[1], "lowpass")
    edges, kind = (band[0], "highpass") if math.isinf(band[1]) else (edges, kind)
    return np.asarray(signal.butter(order, edges, kind, fs=rate, output="sos"))


class RunningMean:
    """An exponentially weighted moving average, with its start-up bias corrected.

    Its time constant is ``seconds``, for samples at ``rate`` Hz.
    """

    def __init__(self, seconds: float, rate: float) -> None:
        self._sum = leaky_sum(seconds, rate)

    def __call__(self, chunk: Array, valid: Array) -> Array:
        """Return the mean so far at each of the next (time, ..., column) samples.

        Only those count for which (time, ...) ``valid`` is true, or by their weight if it holds
        numbers. Before the first, the mean is 0.
        """
        if not len(chunk):
            return chunk
        terms = np.empty((*valid.shape, chunk.shape[-1] + 1))
        terms[..., :-1], terms[..., -1] = chunk, 1
        if has_gaps := np.count_nonzero(valid) < valid.size:
            terms[valid == 0] = 0
        sums = self._sum(terms if valid.dtype == bool else terms * valid[..., None])
        total, weight = sums[..., :-1], sums[..., -1:]
        return safe_divide(total, weight) if has_gaps else total / weight


def safe_divide(numerator: Array, denominator: Array) -> Array:
    """Divide, and give 0 wherever the denominator is not positive."""
    quotient: Array = numerator / np.where(denominator > 0, denominator, np.inf)
    return quotient


def clip_magnitude(values: Array, most: float) -> Array:
    """Clip values to ± ``most``. On short chunks, ``np.clip`` takes several times as long."""
    clipped: Array = np.minimum(np.maximum(values, -most), most)
    return clipped


class BandPass(Stage):
    """Applies a Butterworth band-pass for each band. The output's columns run band by band.

    The edges of the ``bands`` are in Hz, and ``exact`` is as for an ``IirFilter``.
    """

    takes_batches = True

    def __init__(
        self, settings: FrontendSettings, bands: Sequence[tuple[float, float]], exact: bool = False
    ) -> None:
        super().__init__(settings.rate)
        self._bands, self._zero_phase = bands, settings.zero_phase
        self._designs = [butterworth(band, settings.order, settings.rate) for band in bands]
        self._filters = [IirFilter(design, exact=exact) for design in self._designs]
        self.lookahead = math.inf if settings.zero_phase else 0.0

    @property
    def why_not_streamable(self) -> str:
        return NOT_STREAMABLE_ZERO_PHASE if self._zero_phase else ""

    def __call__(self, chunk: Array) -> Array:
        if self._zero_phase:
            return np.concatenate([_filtfilt(design, chunk) for design in self._designs], axis=-1)
        bands = [forwards(chunk) for forwards in self._filters]
        return np.concatenate(bands, axis=-1) if bands[1:] else bands[0]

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


def _filtfilt(sections: Array, samples: Array) -> Array:
    padding = min(len(samples) - 1, 3 * (2 * len(sections) + 1))
    return np.asarray(signal.sosfiltfilt(sections, samples, axis=0, padlen=padding))


class RemoveRunningMean(Stage):
    """Subtracts the running mean, since a first-order high-pass leaves an offset from a drift."""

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
    """Divides by the running standard deviation, and clips.

    The deviation is estimated from the mean magnitude of each column or, if ``pooled``, of all.
    """

    lookahead, takes_batches = 0.0, True

    def __init__(self, settings: FrontendSettings, pooled: bool) -> None:
        super().__init__(settings.rate)
        self._pooled, self._clip = pooled, settings.clip
        self._spread = RunningMean(_SCALE_SECONDS, settings.rate)

    def process(self, chunk: Chunk) -> Chunk:
        size = np.abs(chunk.samples)
        if self._pooled:
            size = size.sum(axis=-1, keepdims=True) / size.shape[-1]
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
    """Return the stage of normalisation that the settings ask for, or none."""
    return [] if settings.scaling == "none" else [Normalise(settings, pooled)]
