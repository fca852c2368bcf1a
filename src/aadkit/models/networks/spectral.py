"""Long convolutions as products of spectra, a few windows at a time."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import torch
from scipy.fft import next_fast_len
from torch import Tensor

_FACTOR = 16  # MKL's transforms are fastest at lengths with this factor
_BLOCK = 2**16  # values at a time, which stay in the cache from one stage to the next


def convolve(x: Tensor, weight: Tensor, depthwise: bool) -> Tensor:
    """``conv1d`` that keeps the length, of (window, channel, time) and (out, in, tap)."""
    exact = torch.promote_types(x.dtype, torch.float32)  # no transform takes bfloat16
    return _convolve(x.to(exact), weight, depthwise)


def _spectra(series: Tensor, size: int, period: int, before: int = 0) -> Iterator[Tensor]:
    """Of ``size`` windows at a time, with zeros ``before`` them and up to the period."""
    padded = series.new_zeros(min(size, len(series)), series.shape[1], period)
    for block in series.split(size):
        padded[: len(block), :, before : before + series.shape[2]] = block
        yield torch.fft.rfft(padded[: len(block)])


def _series(spectrum: Tensor, count: int, first: int = 0) -> Tensor:
    """Unscaled, which spares a pass over the data: the caller divides something smaller."""
    series: Tensor = torch.fft.irfft(spectrum.contiguous(), norm="forward")
    return series[..., first : first + count]


def _by_frequency(spectrum: Tensor) -> Tensor:
    """(frequency, row, column) matrices from (row, column, frequency). Transposing one row's
    matrix at a time stays within the cache, and BLAS takes the strides that this leaves."""
    return spectrum.mT.contiguous().transpose(0, 1)


def _by_row(matrices: Tensor) -> Tensor:
    """The other way. Two copies that stay within the cache are faster than one that does not."""
    return matrices.transpose(0, 1).contiguous().mT


class _Convolution(torch.autograd.Function):
    """Both gradients are convolutions too. Autograd's own would take complex transforms of twice
    the size."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, depthwise: bool) -> Tensor:
        samples, (width_out, width_in, kernel) = x.shape[2], weight.shape
        # What wraps around the period must fall on zeros.
        least = max(samples + kernel // 2, kernel)
        period = _FACTOR * next_fast_len(math.ceil(least / _FACTOR))
        # Each block reads all the filters' spectra, so it should be no smaller than they are.
        size = max(_BLOCK // x[0].numel(), min(width_in, width_out))
        taps = torch.fft.rfft(weight / period, period)
        taps = taps[:, 0] if depthwise else _by_frequency(taps)
        conjugate = taps.conj_physical()  # torch's lazy conjugate would be a slow copy later
        y, kept = x.new_empty(len(x), width_out, samples), []
        signals = _spectra(x, size, period, (kernel - 1) // 2)
        for signal, out in zip(signals, y.split(size), strict=True):
            laid = signal if depthwise else _by_frequency(signal)
            product = laid * conjugate if depthwise else _by_row(laid @ conjugate.mT)
            out.copy_(_series(product, samples))
            if any(ctx.needs_input_grad):
                kept.append(laid.conj_physical_())
        ctx.save_for_backward(taps, *kept)
        ctx.shape, ctx.sizes, ctx.depthwise = x.shape, (size, period, kernel), depthwise
        return y

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, Tensor, None]:
        (taps, *kept), (size, period, kernel) = ctx.saved_tensors, ctx.sizes
        to_input, to_taps = gradients[0].new_empty(ctx.shape), taps.new_zeros(taps.shape)
        pushes = _spectra(gradients[0], size, period)
        for push, conjugate, out in zip(pushes, kept, to_input.split(size), strict=True):
            laid = push if ctx.depthwise else _by_frequency(push)
            if ctx.depthwise:
                to_taps += (laid * conjugate).sum(0)
            else:
                to_taps.baddbmm_(laid.mT, conjugate)
            if ctx.needs_input_grad[0]:
                back = laid.mul_(taps) if ctx.depthwise else _by_row(laid @ taps)
                out.copy_(_series(back, out.shape[2], (kernel - 1) // 2))
        to_taps = to_taps[:, None] if ctx.depthwise else _by_row(to_taps)
        to_weight = _series(to_taps.conj(), kernel) / period
        return to_input if ctx.needs_input_grad[0] else None, to_weight, None


_convolve: Callable[[Tensor, Tensor, bool], Tensor] = _Convolution.apply
