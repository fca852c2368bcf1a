"""A decimating FIR filter bank, whose long filters run on a low-rank basis of the input.

The sound is cut into blocks of ``step`` samples, and one output is kept for each block. Within a
block, narrow bands have few degrees of freedom. So each block is projected on those, which an SVD
of the taps gives, and the filters run over the coefficients instead of the samples.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from aadkit.core.attention import Array

_NEGLIGIBLE = 1e-6  # of a filter's norm, which is about what float32 loses in the plain sum
_SUBNORMAL = 1e-20  # smaller weights make subnormal numbers, which slow a product several times
_TOGETHER = 4  # frames in one row of a product; they share most of their input


class FilterGroup(NamedTuple):
    """Some of a bank's filters, which share one basis.

    Attributes
    ----------
    lags
        The number of blocks that they reach back over.
    basis : (sample in a block, coefficient)
        The projection of each block.
    weights : (block × coefficient, frame × filter × real and imaginary)
        The filters on that basis, for the few frames that make one row of a product.
    """

    lags: int
    basis: Array
    weights: Array

    @classmethod
    def of(cls, taps: Array, step: int) -> "FilterGroup":
        """Reduce complex (tap, filter) impulse responses, with the oldest tap first."""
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
        """Return the (signal, frame, filter) magnitudes at the end of each of the last blocks.

        ``blocks`` is (signal, block, sample), and the number of ``frames`` fills whole rows.
        """
        reduced = blocks[:, -(frames + self.lags - 1) :] @ self.basis
        shape = (len(blocks), frames // _TOGETHER, len(self.weights))
        strides = (reduced.strides[0], _TOGETHER * reduced.strides[1], reduced.itemsize)
        rows = np.ndarray(shape, np.float32, reduced, 0, strides).copy()
        outputs: Array = rows.reshape(-1, len(self.weights)).dot(self.weights).view(np.complex64)
        return np.abs(outputs).reshape(len(blocks), frames, -1)


class DecimatingFilterBank:
    """Gives the magnitudes of complex filters at sample 0, and at the start of every later block.

    The filters end just before that sample. Their magnitudes are NaN if it, or any sample under
    the taps, is not finite.

    Parameters
    ----------
    groups
        The filters. They all have one size of block.
    length
        The number of taps in each filter.
    """

    def __init__(self, groups: Sequence[FilterGroup], length: int) -> None:
        self._groups, self._length, self._step = groups, length, len(groups[0].basis)
        self._lags = -(-length // self._step)
        self._pending = np.zeros((1, self._lags * self._step), np.float32)

    def __call__(self, waveforms: Array) -> Array:
        """Take the next (signal, time) samples, and return (signal, frame, filter) magnitudes."""
        step, held = self._step, self._pending.shape[1]
        known = held + waveforms.shape[1]
        count = (known - 1) // step - self._lags + 1
        frames = (count // _TOGETHER + 1) * _TOGETHER
        samples = np.zeros((len(waveforms), (frames + self._lags) * step), np.float32)
        samples[:, :held], samples[:, held:known] = self._pending, waveforms
        self._pending = samples[:, count * step : known].copy()
        finite = np.isfinite(samples)
        if has_gaps := np.count_nonzero(finite) < finite.size:
            samples[~finite] = 0
        blocks = samples.reshape(len(samples), -1, step)[:, :-1]
        parts = [group.magnitudes(blocks, frames) for group in self._groups]
        magnitudes = np.concatenate(parts, axis=2)[:, :count]
        for own, gaps in zip(magnitudes, ~finite, strict=True) if has_gaps else ():
            newest = step * (self._lags + np.arange(count))
            touched = np.searchsorted(np.flatnonzero(gaps), [newest - self._length, newest + 1])
            own[touched[0] < touched[1]] = np.nan
        return magnitudes
