"""Convolutions that keep the length, each by the algorithm that suits its sizes on a CPU."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from aadkit.models.networks import spectral

_LONG_KERNEL = 13
_MIN_SAMPLES = 1024  # in a dense batch; below that, a route's set-up costs more than it saves


class SameConv(nn.Conv1d):
    """A dense or depthwise ``nn.Conv1d`` with "same" padding, and faster routes for the CPU.

    The routes are im2col, shift-and-add and the FFT. They have the layer's parameters and
    mathematics, so only rounding differs. Other devices, the export and small dense batches take
    torch's own kernel. So does a layer whose ``tuned`` is false, which tests compare with.

    Parameters
    ----------
    width_in, width_out
        The numbers of input and output channels.
    kernel, groups, bias, dilation
        As for ``nn.Conv1d``. ``groups`` is either 1 or the number of channels.
    """

    tuned = True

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

    def forward(self, input: Tensor) -> Tensor:
        """Convolve (window, channel, time), and return the same layout."""
        (kernel,), (dilation,), dense = self.kernel_size, self.dilation, self.groups == 1
        if not (self.tuned and input.is_cpu) or torch.compiler.is_exporting():
            return self._torch_conv(input)
        if dense and len(input) * input.shape[2] < _MIN_SAMPLES:
            return self._torch_conv(input)
        if torch.is_autocast_enabled("cpu"):  # so that the copies move half as much too
            input = input.to(torch.get_autocast_dtype("cpu"))
        few_inputs = kernel * self.in_channels <= 2 * self.out_channels
        if dense and (kernel == 1 or few_inputs):
            y = _im2col(input, self.weight, dilation)
        elif dense and kernel < _LONG_KERNEL:
            y = _shift_and_add(input, self.weight, dilation)
        elif self.span >= _LONG_KERNEL:
            y = spectral.convolve(input, _undilated(self.weight, dilation), depthwise=not dense)
        else:
            return self._torch_conv(input)
        return y if self.bias is None else y + self.bias.to(y.dtype)[:, None]

    def _torch_conv(self, x: Tensor) -> Tensor:
        x = x if self.span % 2 else functional.pad(x, (0, 1))
        padding = (self.span - 1) // 2
        return functional.conv1d(x, self.weight, self.bias, 1, padding, self.dilation, self.groups)


def _pointwise(matrix: Tensor, x: Tensor) -> Tensor:
    """Multiply each window of (window, in, time) by (out, in). Unlike ``@``, it copies neither."""
    return torch.bmm(matrix.expand(len(x), -1, -1), x)


def _im2col(x: Tensor, weight: Tensor, dilation: int) -> Tensor:
    """Convolve few inputs, as one product with the unfolded inputs of every output sample."""
    if reach := dilation * (weight.shape[2] - 1):
        padded = functional.pad(x, (reach // 2, (reach + 1) // 2))
        x = padded.unfold(2, x.shape[2], dilation).flatten(1, 2).contiguous()
    return _pointwise(weight.flatten(1), x)


def _shift_and_add(x: Tensor, weight: Tensor, dilation: int) -> Tensor:
    """Convolve with few taps, as one product whose part for each tap is then shifted and added."""
    kernel, samples = weight.shape[2], x.shape[2]
    parts = _pointwise(weight.permute(2, 0, 1).flatten(0, 1), x).chunk(kernel, 1)
    before = dilation * (kernel - 1) // 2
    shifts = ((part, before - tap * dilation) for tap, part in enumerate(parts))
    first, *rest = (functional.pad(p, (n, -n)) for p, n in shifts if abs(n) < samples)
    return sum(rest, first)


def _undilated(weight: Tensor, dilation: int) -> Tensor:
    """Return the same filter without dilation, by putting zeros between its taps."""
    spaced = functional.pad(weight[..., None], (0, dilation - 1)).flatten(2)
    return spaced[..., : dilation * (weight.shape[2] - 1) + 1]
