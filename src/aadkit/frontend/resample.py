"""Causal polyphase resampling between any two rates, with a Kaiser-windowed sinc."""

import math
from collections.abc import Callable, Iterable
from fractions import Fraction
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import special

from aadkit.core.attention import Array
from aadkit.core.series import sliding_view
from aadkit.frontend.settings import NOT_STREAMABLE_ZERO_PHASE, FrontendSettings
from aadkit.frontend.stage import Chunk, Stage

_HALF_WIDTH = 5  # samples of the lower rate on each side of the kernel's centre
_KAISER_BETA = 7.0  # about 70 dB in the stop band
_PHASES = 512
_GATHERED = 2**16  # inputs that are copied for one call, which stay in the processor's cache
_MOST_MISSING = 0.5  # of a kernel's weight


def common_delay(rates_in: Iterable[float], rate_out: float) -> int:
    """Return the delay in output samples that suits all these input rates, and so aligns them."""
    changed = [rate for rate in rates_in if rate != rate_out]
    return math.ceil(_HALF_WIDTH * rate_out / min(rate_out, *changed)) if changed else 0


@lru_cache(maxsize=8)
def _kernels(rate_in: float, rate_out: float, delay: int) -> Array:
    """Return the (phase, tap) windowed-sinc weights, with the oldest tap first."""
    if rate_in == rate_out:
        return np.eye(1, delay + 1)
    half = delay / rate_out
    taps = np.arange(math.ceil(2 * half * rate_in), -1, -1)
    offset = (taps + np.arange(_PHASES)[:, None] / _PHASES) / rate_in - half
    taper = special.i0(_KAISER_BETA * np.sqrt(np.maximum(1 - (offset / half) ** 2, 0))) - 1
    weights = np.sinc(0.9 * min(rate_in, rate_out) * offset) * taper
    # Unit gain in every phase: otherwise a DC offset would turn into a ripple.
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


class Resampler:
    """A polyphase low-pass whose output n uses no input later than n / rate_out.

    The signal comes out ``delay`` output samples late. Before the start it is taken to rest at
    its first value.
    """

    def __init__(self, rate_in: float, rate_out: float, delay: int) -> None:
        self._step = float(rate_in / rate_out)
        self._kernels = _kernels(rate_in, rate_out, delay)
        self._history: Array | None = None
        self._received = self._sent = 0

    def __call__(self, *parts: Array) -> Array:
        """Take the next (time, column) samples, and return the outputs that they complete.

        The samples may come in several ``parts``, whose columns lie side by side.
        """
        taps, columns = self._kernels.shape[1], sum(part.shape[1] for part in parts)
        if not len(parts[0]):
            return np.zeros((0, columns))
        samples = np.empty((taps + len(parts[0]), columns))
        np.concatenate(parts, axis=1, out=samples[taps:])
        samples[:taps] = samples[taps] if self._history is None else self._history
        oldest = self._received - 1  # the newest input of the first span of taps
        self._received += len(parts[0])
        self._history = samples[-taps:].copy()

        if self._step.is_integer():  # one phase, so a single product over a view does it all
            step = int(self._step)
            output = (
                self._kernels[0] @ sliding_view(samples, taps)[self._sent * step - oldest :: step]
            )
        else:
            output = self._polyphase(samples, oldest)
        self._sent += len(output)
        return np.asarray(output)

    def _polyphase(self, samples: Array, oldest: int) -> Array:
        """Return the (output, column) samples that are complete, each with its own phase's kernel.

        Each is a product of its own, so that no chunking changes even its rounding.
        """
        kernels, taps, phases = self._kernels, self._kernels.shape[1], self._step * _PHASES
        stop = math.ceil(self._received / self._step) + 1
        while round((stop - 1) * phases) // _PHASES >= self._received:
            stop -= 1
        positions = np.rint(np.arange(self._sent, stop) * phases).astype(np.int64)
        newest, phase = np.divmod(positions, _PHASES)
        output = np.empty((len(positions), 1, samples.shape[1]))
        spans, at_once = sliding_view(samples, taps), max(1, _GATHERED // (taps * samples.shape[1]))
        for rows in (slice(n, n + at_once) for n in range(0, len(output), at_once)):
            np.matmul(kernels[phase[rows], None], spans[newest[rows] - oldest], output[rows])
        return output[:, 0]


def resample_centred(samples: Array, rate_in: float, rate_out: float) -> Array:
    """Resample a whole (time, column) signal without delay, which looks ahead."""
    delay = common_delay([rate_in], rate_out)
    resampler = Resampler(rate_in, rate_out, delay)
    tail = np.repeat(samples[-1:], math.ceil((delay + 1) * rate_in / rate_out), axis=0)
    blocks = [*np.array_split(samples, len(samples) // 65536 + 1), tail]
    result = np.concatenate([resampler(block) for block in blocks])
    return result[delay : delay + math.ceil(len(samples) * rate_out / rate_in)]


class Resample(Stage):
    """Resamples to the working rate, ``delay`` samples late, or centred for zero-phase filters.

    Samples that are not finite count as 0, and are not valid. An output is not valid where such
    samples carry half of its kernel's weight or more.
    """

    takes_batches = True

    def __init__(self, rate: float, settings: FrontendSettings, delay: int) -> None:
        self.rate, self.rate_out = rate, settings.rate
        self._centred = settings.zero_phase
        self._delay = common_delay([rate], settings.rate) if self._centred else delay
        self.lookahead = self._delay / settings.rate if self._centred else 0.0
        self._resample: Callable[..., Array] = (
            (lambda *parts: resample_centred(np.hstack(parts), rate, settings.rate))
            if self._centred
            else Resampler(rate, settings.rate, delay)
        )

    @property
    def why_not_streamable(self) -> str:
        return NOT_STREAMABLE_ZERO_PHASE if self._centred else ""

    def process(self, chunk: Chunk) -> Chunk:
        samples, valid, _ = chunk
        if np.count_nonzero(finite := np.isfinite(samples)) < samples.size:
            samples, valid = np.where(finite, samples, 0), valid & finite.all(axis=-1)
        # The mask is resampled with the signal, as a further column for each talker.
        flags = math.prod(valid.shape[1:])
        flat = samples.reshape(len(samples), flags * samples.shape[-1])
        output = self._resample(flat, ~valid.reshape(len(valid), flags))
        return Chunk(
            output[:, :-flags].reshape(len(output), *samples.shape[1:]),
            output[:, -flags:].reshape(len(output), *valid.shape[1:]) < _MOST_MISSING,
        )

    def describe(self) -> dict[str, Any]:
        kernels = _kernels(self.rate, self.rate_out, self._delay)
        period = (Fraction(self.rate) / Fraction(self.rate_out)).denominator
        used = np.arange(_PHASES)
        if period < _PHASES:  # usual rates visit few phases, which keeps the file small
            visited = np.rint(used[:period] * (self.rate / self.rate_out) * _PHASES)
            used = np.unique(visited) % _PHASES
        return {
            "stage": "resample",
            "rule": "For output n, (newest, phase) = divmod(round(n * rate_in / rate_out * "
            "phases), phases). Multiply the inputs that end at index newest by kernels[phase], "
            "oldest first. Before the start the input rests at its first value. Drop the first "
            "skip outputs. Missing inputs count as 0, and an output is not valid where they have "
            "most_missing of the weight or more.",
            "most_missing": _MOST_MISSING,
            "rate_in": self.rate,
            "rate_out": self.rate_out,
            "delay_samples": self._delay,
            "skip": self._delay if self._centred else 0,
            "phases": _PHASES,
            "kernels": {str(int(phase)): kernels[int(phase)] for phase in used},
        }
