"""The LSTM model's convolution over channels and time, as three matrix products.

Time is cut into overlapping blocks, and each block is transformed, mixed at each frequency and
transformed back. Blocks are short, so a matrix does the transform, which lets each stage read what
the last one left. A stride becomes further inputs at a lower rate.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional


def convolve(x: Tensor, weight: Tensor, strides: tuple[int, ...]) -> Tensor:
    """``conv2d`` without padding, of (window, time, channel) and (filter, neighbour, tap), with
    ``strides`` over channels and time.

    Returns (step, filter, place, window, block). Output n is step n % steps of block n // steps,
    and the last block may run past the last output.
    """
    (filters, neighbours, kernel), (across, stride) = weight.shape, strides
    taps, outputs = math.ceil(kernel / stride), (x.shape[1] - kernel) // stride + 1
    blocks = math.ceil(outputs / taps)
    steps = math.ceil(outputs / blocks)
    length = steps + taps - 1
    period = length + length % 2

    padded = functional.pad(x, (0, 0, 0, (blocks * steps + taps - 1) * stride - x.shape[1]))
    cut = padded.unflatten(1, (-1, stride)).unfold(1, length, steps).permute(4, 2, 3, 0, 1)
    spectrum = torch.tensordot(_fourier(period, length, x), cut, 1).flatten(3)
    # (frequency, part × phase × neighbour, place × window × block), copied in long runs.
    columns = spectrum.unfold(2, neighbours, across).movedim(-1, 2)
    columns = columns.reshape(period // 2, 2 * stride * neighbours, -1)

    phases = functional.pad(weight, (0, taps * stride - kernel)).unflatten(2, (taps, stride))
    response = torch.einsum("ft,onts->fosn", _fourier(period, taps, x), phases)
    cosine, sine = (2 / period * response).reshape(period // 2, 2, filters, -1).unbind(1)
    mixing = torch.cat([torch.cat([cosine, sine], 2), torch.cat([-sine, cosine], 2)], 1)
    result: Tensor = _fourier(period, steps, x).T @ (mixing @ columns).view(period, -1)
    return result.view(steps, filters, -1, len(x), blocks)


def _fourier(period: int, count: int, like: Tensor) -> Tensor:
    """(frequency × 2, count): the cosines and sines of a real transform at the first times.

    Frequencies lie between the usual bins, which spares 0 Hz and Nyquist their special cases.
    """
    frequencies = torch.arange(period // 2, dtype=torch.float64)[:, None] + 0.5
    angles = 2 * math.pi / period * frequencies * torch.arange(count)
    return torch.stack([angles.cos(), angles.sin()], 1).flatten(0, 1).to(like.dtype)
