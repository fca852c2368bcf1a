"""Bridging missing samples by sample-and-hold, which keeps them out of the filters."""

from typing import Any

import numpy as np

from aadkit.core.attention import Array
from aadkit.frontend.stage import Chunk, Stage

_SHORT_SECONDS = 1.0


class GapBridge(Stage):
    """Holds each channel at its last value through its missing samples.

    After a short gap a channel returns to its true level. After a long one it goes on from where it
    was held, so that a jump of its DC offset makes no filter ring. It starts at zero, unless it is
    to ``keep_offset``.

    A sample that most channels lack is not valid. One that a few lack is left to the
    ``BadChannelDetector``, to which those look flat.
    """

    lookahead = 0.0

    def __init__(self, rate: float, keep_offset: bool) -> None:
        super().__init__(rate)
        self._keep_offset, self._short = keep_offset, round(_SHORT_SECONDS * rate)
        self._state: tuple[Array, Array, Array] | None = None  # last value, its age, the offset

    def process(self, chunk: Chunk) -> Chunk:
        if not len(chunk.samples):
            return chunk
        samples = chunk.samples.astype(np.float64, copy=False)
        missing = ~np.isfinite(samples)
        if self._state is None:
            first = np.where(missing[0], 0, samples[0])
            self._state = first, missing[0] * self._short, first * (not self._keep_offset)
        last, age, offset = self._state
        if not (np.count_nonzero(missing) or np.count_nonzero(age)):
            self._state = samples[-1].copy(), age, offset
            return Chunk(samples - offset, chunk.valid)
        index = np.arange(len(samples) + 1)[:, None]
        newest = np.maximum.accumulate(np.vstack([-age, np.where(missing, -age, index[1:])]), 0)
        held = np.take_along_axis(np.vstack([last, samples]), np.maximum(newest, 0), 0)
        jumps = np.diff(held, axis=0) * ((index - newest)[:-1] > self._short)
        offsets = offset + np.cumsum(jumps, axis=0)
        self._state = held[-1].copy(), len(samples) - newest[-1], offsets[-1].copy()
        return Chunk(held[1:] - offsets, chunk.valid & (missing.mean(axis=1) <= 0.5))

    def describe(self) -> dict[str, Any]:
        return {
            "stage": "gaps",
            "rule": "Each channel holds still through missing samples. After more than "
            "short_samples of them it resumes from there, and otherwise at its true level. A "
            "sample is not valid where over half of the channels are missing.",
            "short_samples": self._short,
            "starts_at_zero": not self._keep_offset,
        }
