"""Cutting a waveform into overlapping frames as it arrives."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from aadkit.core.attention import Array


class Framer:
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
