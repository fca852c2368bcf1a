"""Pearson's r with its gradient written out, which takes a third of autograd's passes."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


def correlate(eeg: Tensor, speech: Tensor, flat: float) -> Tensor:
    """(window, talker, feature) from (window, feature, time) and (window, talker, feature, time).
    ``flat`` is added to each sum of squares."""
    return _correlation(eeg[:, None], speech, flat)[..., 0]


def _centred(series: Tensor, flat: float) -> tuple[Tensor, Tensor]:
    """Also one over the sum of squares."""
    series = series - series.mean(3, keepdim=True)
    return series, 1 / (torch.linalg.vector_norm(series, dim=3, keepdim=True).square() + flat)


class _Correlation(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, eeg: Tensor, speech: Tensor, flat: float) -> Tensor:
        (x, over_x), (y, over_y) = _centred(eeg, flat), _centred(speech, flat)
        r = (x * y).sum(3, keepdim=True) * (over_x * over_y).sqrt()
        ctx.save_for_backward(x, y, over_x, over_y, r)
        return r

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None]:
        x, y, over_x, over_y, r = ctx.saved_tensors
        other, own = gradients[0] * (over_x * over_y).sqrt(), -gradients[0] * r
        to_eeg = x * (own.sum(1, keepdim=True) * over_x)
        for talker, weight in zip(y.split(1, 1), other.split(1, 1), strict=True):
            to_eeg.addcmul_(talker, weight)
        return to_eeg, (y * (own * over_y)).addcmul_(x, other), None


_correlation: Callable[[Tensor, Tensor, float], Tensor] = _Correlation.apply
