"""Pearson's r with a hand-written gradient, which takes a third of autograd's passes."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


def correlate(eeg: Tensor, speech: Tensor, epsilon: float) -> Tensor:
    """Return Pearson's r over time, as (window, talker, feature).

    Parameters
    ----------
    eeg : (window, feature, time)
        The encoded EEG.
    speech : (window, talker, feature, time)
        The encoded speech.
    epsilon
        It is added to each sum of squares.
    """
    return _correlation(eeg[:, None], speech, epsilon)[..., 0]


def _centred(series: Tensor, epsilon: float) -> tuple[Tensor, Tensor]:
    """Return the series less its mean over time, and the inverse of its sum of squares."""
    series = series - series.mean(3, keepdim=True)
    return series, 1 / (torch.linalg.vector_norm(series, dim=3, keepdim=True).square() + epsilon)


class _Correlation(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, eeg: Tensor, speech: Tensor, epsilon: float) -> Tensor:
        (x, inverse_ss_x), (y, inverse_ss_y) = _centred(eeg, epsilon), _centred(speech, epsilon)
        r = (x * y).sum(3, keepdim=True) * (inverse_ss_x * inverse_ss_y).sqrt()
        ctx.save_for_backward(x, y, inverse_ss_x, inverse_ss_y, r)
        return r

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Tensor) -> tuple[Tensor, Tensor, None]:
        x, y, inverse_ss_x, inverse_ss_y, r = ctx.saved_tensors
        cross_weight = grad_outputs[0] * (inverse_ss_x * inverse_ss_y).sqrt()
        self_weight = -grad_outputs[0] * r
        grad_eeg = x * (self_weight.sum(1, keepdim=True) * inverse_ss_x)
        for talker, weight in zip(y.split(1, 1), cross_weight.split(1, 1), strict=True):
            grad_eeg.addcmul_(talker, weight)
        return grad_eeg, (y * (self_weight * inverse_ss_y)).addcmul_(x, cross_weight), None


_correlation: Callable[[Tensor, Tensor, float], Tensor] = _Correlation.apply
