"""Long convolutions as matrix products, which a CPU runs several times faster.

The mathematics is that of ``nn.Conv1d``; only rounding differs. Work is laid out as
(channel, window, time), in which each stage is one matrix product with no further copying.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

_BLOCK = 128  # a dense transform costs more per sample the longer it is, so long windows are cut
_LEAST_SAMPLES = 1024  # in a batch; below that, building the matrices costs more than it saves
_LONG_KERNEL = 13
_FEW_INPUTS = 160  # channels × kernel up to which listing each sample's inputs is cheapest
_ONEDNN = torch.backends.cpu.get_cpu_capability().startswith("AVX") and hasattr(
    torch.ops.mkldnn, "_linear_pointwise"
)


class SameConv(nn.Conv1d):
    """A convolution that keeps the length, dense or depthwise, by the fastest route."""

    def __init__(
        self,
        width_in: int,
        width_out: int,
        kernel: int,
        groups: int = 1,
        bias: bool = False,
        dilation: int = 1,
    ) -> None:
        super().__init__(width_in, width_out, kernel, dilation=dilation, groups=groups, bias=bias)
        self.span = dilation * (kernel - 1) + 1
        self.tuned = self.span >= _LONG_KERNEL or (kernel == 1 and groups == 1)

    def forward(self, input: Tensor) -> Tensor:
        """(window, channel, time) in and out."""
        plain = not self.tuned or input.device.type != "cpu" or torch.compiler.is_exporting()
        if plain or len(input) * input.shape[2] < _LEAST_SAMPLES:
            padded = functional.pad(input, ((self.span - 1) // 2, self.span // 2))
            return functional.conv1d(
                padded, self.weight, self.bias, 1, 0, self.dilation, self.groups
            )
        x, weight = input.transpose(0, 1), self.weight[...]
        if torch.is_autocast_enabled("cpu"):  # so that the copies move half as much too
            x = x.to(torch.get_autocast_dtype("cpu"))
        if self.dilation[0] > 1:
            spaced = functional.pad(weight[..., None], (0, self.dilation[0] - 1))
            weight = spaced.flatten(2)[..., : self.span]
        if self.groups > 1:
            y = _banded(x, weight[:, 0])
        elif self.span == 1 or self.in_channels * self.span <= _FEW_INPUTS:
            y = _listed(x, weight)
        else:
            y = _spectral(x, weight)
        return (y if self.bias is None else y + self.bias.to(y.dtype)[:, None, None]).transpose(
            0, 1
        )


def _listed(x: Tensor, weight: Tensor) -> Tensor:
    """One product with the list of every output sample's inputs."""
    kernel, (_, count, samples) = weight.shape[2], x.shape
    if kernel > 1:
        padded = functional.pad(x, ((kernel - 1) // 2, kernel // 2))
        x = padded.unfold(2, samples, 1).transpose(1, 2)
    return (weight.flatten(1) @ x.reshape(-1, count * samples)).view(-1, count, samples)


def _blocks(x: Tensor, kernel: int) -> tuple[Tensor, int, int]:
    """Cut (channel, window, time) into (channel, block, time), with the samples that each block
    needs from its neighbours. Also returns how many outputs a block gives, and how many of its
    samples come before the first."""
    samples, before = x.shape[2], (kernel - 1) // 2
    length = max(_BLOCK, kernel)
    if samples <= 1.5 * length:
        return x.contiguous(), samples, 0
    count = math.ceil(samples / length)
    padded = functional.pad(x, (before, (count + 1) * length - samples - before))
    rows = padded.view(*x.shape[:2], count + 1, length)
    blocks = torch.cat([rows[:, :, :-1], rows[:, :, 1:, : kernel - 1]], 3)
    return blocks.flatten(1, 2), length, before


def _joined(blocks: Tensor, like: Tensor) -> Tensor:
    joined = blocks.view(len(blocks), like.shape[1], -1)
    return joined if joined.shape[2] == like.shape[2] else joined[:, :, : like.shape[2]]


def _banded(x: Tensor, taps: Tensor) -> Tensor:
    """A depthwise convolution as one banded (output, input) matrix for each channel."""
    kernel = taps.shape[1]
    blocks, outputs, lead = _blocks(x, kernel)
    # Reading rows of one length as rows that are one shorter shifts each row by one more.
    width = outputs + kernel
    rows = functional.pad(taps.to(x.dtype), (0, outputs)).repeat(1, outputs)
    band = rows[:, : outputs * (width - 1)].view(-1, outputs, width - 1)
    first = (kernel - 1) // 2 - lead
    return _joined(blocks @ band[:, :, first : first + blocks.shape[2]].transpose(1, 2), x)


@lru_cache(maxsize=32)
def _fourier(period: int, first: int, count: int, dtype: torch.dtype, inverse: bool) -> Tensor:
    """(frequency × 2, count): the real DFT's cosines and sines at ``count`` times from ``first``.

    Frequencies lie between the usual bins, which spares 0 Hz and Nyquist their special cases.
    """
    with torch.inference_mode(False):
        frequencies = torch.arange(period // 2, dtype=torch.float64)[:, None] + 0.5
        angles = 2 * math.pi / period * frequencies * torch.arange(first, first + count)
        basis = torch.stack([angles.cos(), angles.sin()], 1).flatten(0, 1)
        return (basis * (2 / period if inverse else 1)).to(dtype)


def _times_transposed(left: Tensor, right: Tensor) -> Tensor:
    """left @ right.T. On AMD processors oneDNN takes under half the time of torch's own BLAS."""
    if left.dtype == torch.float32 and _ONEDNN:
        product: Tensor = torch.ops.mkldnn._linear_pointwise(left, right, None, "none", [], "")
        return product
    return left @ right.T


class _Transform(torch.autograd.Function):
    """From (row, time) to (frequency, row), or ``back``. Each is the other's gradient."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, basis: Tensor, back: bool) -> Tensor:
        ctx.basis, ctx.back = basis, back
        if back:
            return _times_transposed(values.T, basis.T.contiguous())
        return _times_transposed(basis, values)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return _transform(gradients[0], ctx.basis, not ctx.back), None, None


_transform: Callable[[Tensor, Tensor, bool], Tensor] = _Transform.apply


def _spectral(x: Tensor, weight: Tensor) -> Tensor:
    """A dense convolution as a small matrix product at each frequency."""
    width_out, width_in, kernel = weight.shape
    blocks, outputs, lead = _blocks(x, kernel)
    inputs = blocks.shape[2]
    # What wraps around the period must fall on zeros, or on outputs that are not kept.
    period = 2 * math.ceil((inputs + (0 if lead else kernel // 2)) / 2)
    period = max(period, 2 * math.ceil(kernel / 2))
    taps = _fourier(period, -((kernel - 1) // 2), kernel, weight.dtype, False)
    cosine, sine = (taps @ weight.flatten(0, 1).T).view(-1, 2, width_out, width_in).unbind(1)
    mixing = torch.cat([torch.cat([cosine, sine], 2), torch.cat([-sine, cosine], 2)], 1)
    spectrum = _transform(blocks.flatten(0, 1), _fourier(period, 0, inputs, x.dtype, False), False)
    mixed = mixing @ spectrum.view(period // 2, 2 * width_in, -1)
    result = _transform(
        mixed.view(period, -1), _fourier(period, lead, outputs, x.dtype, True), True
    )
    return _joined(result.view(width_out, -1, outputs), x)
