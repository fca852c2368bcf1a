"""FFT convolution for long kernels, a few windows at a time."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import torch
from scipy.fft import next_fast_len
from torch import Tensor

_FFT_FACTOR = 16  # MKL's transforms are fastest at lengths with this factor
_BLOCK_VALUES = 2**16  # values at a time, which stay in the cache from one stage to the next


def convolve(x: Tensor, weight: Tensor, depthwise: bool) -> Tensor:
    """Compute ``conv1d`` with "same" padding through the FFT.

    Parameters
    ----------
    x : (window, channel, time)
        The input. The result has the same layout.
    weight : (out, in, tap)
        The filters.
    depthwise
        Whether each channel has one filter of its own.
    """
    exact = torch.promote_types(x.dtype, torch.float32)  # no transform takes bfloat16
    return _convolve(x.to(exact), weight, depthwise)


def _spectra(series: Tensor, size: int, n_fft: int, before: int = 0) -> Iterator[Tensor]:
    """Yield the spectra of ``size`` windows at a time, zero-padded ``before`` and to ``n_fft``."""
    padded = series.new_zeros(min(size, len(series)), series.shape[1], n_fft)
    for block in series.split(size):
        padded[: len(block), :, before : before + series.shape[2]] = block
        yield torch.fft.rfft(padded[: len(block)])


def _inverse_fft(spectrum: Tensor, count: int, first: int = 0) -> Tensor:
    """Return ``count`` samples of the inverse FFT from ``first`` on, without its factor 1/n.

    That spares a pass over the data, since the caller divides something smaller.
    """
    series: Tensor = torch.fft.irfft(spectrum.contiguous(), norm="forward")
    return series[..., first : first + count]


def _by_frequency(spectrum: Tensor) -> Tensor:
    """Rearrange (row, column, frequency) as (frequency, row, column) matrices.

    Transposing one row's matrix at a time stays within the cache, and BLAS takes the strides that
    this leaves.
    """
    return spectrum.mT.contiguous().transpose(0, 1)


def _by_row(matrices: Tensor) -> Tensor:
    """Undo ``_by_frequency``. Two copies within the cache are faster than one outside it."""
    return matrices.transpose(0, 1).contiguous().mT


class _FftConvolution(torch.autograd.Function):
    """An FFT convolution with hand-written gradients, which are convolutions too.

    Autograd's own would take complex transforms of twice the size.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, depthwise: bool) -> Tensor:
        samples, (width_out, width_in, kernel) = x.shape[2], weight.shape
        # What wraps around the period must fall on zeros.
        min_length = max(samples + kernel // 2, kernel)
        n_fft = _FFT_FACTOR * next_fast_len(math.ceil(min_length / _FFT_FACTOR))
        # Each block reads all the filters' spectra, so it should be no smaller than they are.
        size = max(_BLOCK_VALUES // x[0].numel(), min(width_in, width_out))
        response = torch.fft.rfft(weight / n_fft, n_fft)
        response = response[:, 0] if depthwise else _by_frequency(response)
        conjugate = response.conj_physical()  # torch's lazy conjugate would be a slow copy later
        y, saved = x.new_empty(len(x), width_out, samples), []
        signals = _spectra(x, size, n_fft, (kernel - 1) // 2)
        for signal, out in zip(signals, y.split(size), strict=True):
            arranged = signal if depthwise else _by_frequency(signal)
            product = arranged * conjugate if depthwise else _by_row(arranged @ conjugate.mT)
            out.copy_(_inverse_fft(product, samples))
            if any(ctx.needs_input_grad):
                saved.append(arranged.conj_physical_())
        ctx.save_for_backward(response, *saved)
        ctx.shape, ctx.sizes, ctx.depthwise = x.shape, (size, n_fft, kernel), depthwise
        return y

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Tensor) -> tuple[Tensor | None, Tensor, None]:
        (response, *saved), (size, n_fft, kernel) = ctx.saved_tensors, ctx.sizes
        grad_input = grad_outputs[0].new_empty(ctx.shape)
        grad_response = response.new_zeros(response.shape)
        grad_spectra = _spectra(grad_outputs[0], size, n_fft)
        for grad_spectrum, conjugate, out in zip(
            grad_spectra, saved, grad_input.split(size), strict=True
        ):
            arranged = grad_spectrum if ctx.depthwise else _by_frequency(grad_spectrum)
            if ctx.depthwise:
                grad_response += (arranged * conjugate).sum(0)
            else:
                grad_response.baddbmm_(arranged.mT, conjugate)
            if ctx.needs_input_grad[0]:
                grad_block = (
                    arranged.mul_(response) if ctx.depthwise else _by_row(arranged @ response)
                )
                out.copy_(_inverse_fft(grad_block, out.shape[2], (kernel - 1) // 2))
        grad_response = grad_response[:, None] if ctx.depthwise else _by_row(grad_response)
        grad_weight = _inverse_fft(grad_response.conj(), kernel) / n_fft
        return grad_input if ctx.needs_input_grad[0] else None, grad_weight, None


_convolve: Callable[[Tensor, Tensor, bool], Tensor] = _FftConvolution.apply
