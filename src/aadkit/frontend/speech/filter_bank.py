"""A bank of long filters whose output is kept only at every ``step``-th sample.

The sound is cut into blocks of ``step`` samples. Within one block, narrow bands have few degrees of
freedom, so each block is reduced to those, and the filters run over them instead of the samples.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from aadkit.core.attention import Array

_NEGLIGIBLE = 1e-6  # of a filter's norm, which is about what float32 loses in the plain sum
_SUBNORMAL = 1e-20  # smaller weights make subnormal numbers, which slow a product several times
_TOGETHER = 4  # frames in one row of a product; they share most of their input


class FilterGroup(NamedTuple):
    """Some filters, which reach back over ``lags`` blocks.

    Attributes:
        basis: (sample in a block, coefficient).
        weights: (block × coefficient, frame × filter × real and imaginary), for one row's frames.
    """

    lags: int
    basis: Array
    weights: Array

    @classmethod
    def of(cls, taps: Array, step: int) -> "FilterGroup":
        """From complex (tap, filter) impulse responses, oldest tap first."""
        flat = np.stack([taps.real, taps.imag], axis=2).reshape(len(taps), -1)
        parts = np.pad(flat, ((-len(taps) % step, 0), (0, 0))).reshape(-1, step, flat.shape[1])
        units = parts / np.maximum(np.linalg.norm(parts, axis=(0, 1)), _SUBNORMAL)
        tails = np.sqrt(np.cumsum(np.square(units).sum(axis=1), axis=0)).max(axis=1)
        lags = max(1, int(np.count_nonzero(tails > _NEGLIGIBLE)))
        axes, sizes, _ = np.linalg.svd(np.hstack(list(units[-lags:])), full_matrices=False)
        basis = axes[:, : max(1, np.count_nonzero(sizes > _NEGLIGIBLE))]
        reduced = basis.T @ parts[-lags:]
        late = [((n, _TOGETHER - 1 - n), (0, 0), (0, 0)) for n in range(_TOGETHER)]
        weights = np.vstack(list(np.concatenate([np.pad(reduced, pad) for pad in late], axis=2)))
        weights[np.abs(weights) < _SUBNORMAL] = 0
        return cls(lags, basis.astype(np.float32), weights.astype(np.float32))

    def magnitudes(self, blocks: Array, frames: int) -> Array:
        """(frame, filter) at the end of each of the last (block, sample) blocks, which fill whole
        rows."""
        reduced = blocks[-(frames + self.lags - 1) :] @ self.basis
        strides = (_TOGETHER * reduced.strides[0], reduced.itemsize)
        rows = np.ndarray((frames // _TOGETHER, len(self.weights)), np.float32, reduced, 0, strides)
        outputs: Array = (rows.copy() @ self.weights).view(np.complex64)
        return np.abs(outputs).reshape(frames, -1)


class DecimatingFilterBank:
    """The magnitudes of the ``groups``' outputs, at sample 0 and at every ``step``-th after it.
    Their filters have ``length`` taps, and end just before that sample. The magnitudes are NaN
    if it, or any under the taps, is not finite."""

    def __init__(self, groups: Sequence[FilterGroup], length: int) -> None:
        self._groups, self._length, self._step = groups, length, len(groups[0].basis)
        self._lags = -(-length // self._step)
        self._pending = np.zeros(self._lags * self._step, np.float32)

    def __call__(self, waveform: Array) -> Array:
        """Take (time,) samples and return (frame, filter)."""
        step, known = self._step, len(self._pending) + len(waveform)
        count = (known - 1) // step - self._lags + 1
        spare = np.zeros(_TOGETHER * step, np.float32)
        samples = np.concatenate([self._pending, waveform, spare], dtype=np.float32)
        self._pending = samples[count * step : known].copy()
        gaps = (~np.isfinite(samples)).nonzero()[0]
        samples[gaps] = 0
        frames = (count // _TOGETHER + 1) * _TOGETHER
        blocks = samples[: (frames + self._lags - 1) * step].reshape(-1, step)
        found = np.concatenate([g.magnitudes(blocks, frames) for g in self._groups], 1)[:count]
        if len(gaps):
            newest = step * (self._lags + np.arange(count))
            touched = np.searchsorted(gaps, [newest - self._length, newest + 1])
            found[touched[0] < touched[1]] = np.nan
        return found
