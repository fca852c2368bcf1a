"""Uniformly partitioned convolution without latency, whose filters change without a click."""

import numpy as np
from scipy import fft

from aadkit.core.attention import Array

BLOCK_SECONDS = 0.01
_FADE_BLOCKS = 5


def block_size(rate: float) -> int:
    """Return the chunk size in samples that costs least. Sound devices are asked for it."""
    return max(1, round(BLOCK_SECONDS * rate))


class PartitionedConvolver:
    """Applies long FIR filters by overlap-save, in partitions of one block.

    Blocks lie on a fixed grid, and one that is still incomplete is padded with silence. So the size
    of the chunks never matters, and no output waits for later input.

    Parameters
    ----------
    taps : (tap, output, input)
        The impulse responses.
    rate
        The sampling rate in Hz.
    """

    def __init__(self, taps: Array, rate: float) -> None:
        self._block = block = block_size(rate)
        self._size = fft.next_fast_len(2 * block, real=True)
        self._parts = -(-len(taps) // block)
        self._outputs, self._inputs = taps.shape[1:]
        self._pending = self._new = self._old = self._spectra(taps)
        self._recent = np.zeros((self._size, self._inputs))  # the last block, then this one
        self._history = np.zeros((self._size // 2 + 1, self._parts * self._inputs, 1), complex)
        self._fade = np.sin(np.linspace(0, np.pi / 2, _FADE_BLOCKS * block))[:, None] ** 2
        self._filled, self._faded = 0, len(self._fade)

    def set_taps(self, taps: Array) -> None:
        """Crossfade to other taps of the same shape, from the next block on.

        Another thread may call this. It does its work there, and hands the result over in one
        assignment.
        """
        self._pending = self._spectra(taps)

    def _spectra(self, taps: Array) -> Array:
        padded = np.zeros((self._parts * self._block, self._outputs, self._inputs))
        padded[: len(taps)] = taps
        parts = padded.reshape(self._parts, self._block, self._outputs, self._inputs)
        spectra = fft.rfft(parts.transpose(1, 2, 0, 3), self._size, axis=0)
        return np.ascontiguousarray(spectra).reshape(len(spectra), self._outputs, -1)

    def __call__(self, chunk: Array) -> Array:
        """Filter the next (time, input) samples, and return (time, output)."""
        output, done = np.empty((len(chunk), self._outputs)), 0
        while done < len(chunk):
            count = min(len(chunk) - done, self._block - self._filled)
            output[done : done + count] = self._within_block(chunk[done : done + count])
            done += count
        return output

    def _within_block(self, chunk: Array) -> Array:
        if not self._filled:
            self._begin_block()
        rows = slice(self._block + self._filled, self._block + self._filled + len(chunk))
        self._filled = (self._filled + len(chunk)) % self._block
        self._recent[rows] = chunk
        self._history[:, : self._inputs, 0] = fft.rfft(self._recent, axis=0)
        output = self._filtered(self._new)[rows]
        if self._faded < len(self._fade):
            old = self._filtered(self._old)[rows]
            output = old + (output - old) * self._fade[self._faded : self._faded + len(chunk)]
            self._faded += len(chunk)
        return output

    def _begin_block(self) -> None:
        block, pending = self._block, self._pending
        self._history[:, self._inputs :] = self._history[:, : -self._inputs]
        self._recent[:block] = self._recent[block : 2 * block]
        self._recent[block:] = 0
        if pending is not self._new and self._faded == len(self._fade):
            self._old, self._new, self._faded = self._new, pending, 0

    def _filtered(self, spectra: Array) -> Array:
        return np.asarray(fft.irfft((spectra @ self._history)[..., 0], self._size, axis=0))
