"""Attention with narrow heads, for which torch's fused CPU kernel is slow.

With time as the last axis, every matrix product has a long innermost dimension. Sums over the keys,
and what is subtracted for each query, ride along in those products as one more feature.
"""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

_BLOCK = 2**16  # attention weights at a time, which stay in the cache


def attend(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """Unscaled dot-product attention; all four are (window × head, feature, time)."""
    return _attention(query, key, value)


def _blocks(*tensors: Tensor) -> Iterator[tuple[Tensor, ...]]:
    """The last of them must have time last."""
    size = max(1, _BLOCK // tensors[-1].shape[2] ** 2)
    return zip(*(tensor.split(size) for tensor in tensors), strict=True)


def _with_ones(features: Tensor) -> Tensor:
    return functional.pad(features, (0, 0, 0, 1), value=1)


class _Attention(torch.autograd.Function):
    """Weights are (key, query). They are computed again for the gradient, so memory stays linear
    in time."""

    @staticmethod
    def forward(ctx: Any, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        value = _with_ones(value)
        sums, peaks = torch.empty_like(value), value.new_empty(len(value), 1, value.shape[2])
        for queries, keys, values, out, peak in _blocks(query, key.mT, value, sums, peaks):
            scores = torch.bmm(keys, queries)
            torch.amax(scores, 1, keepdim=True, out=peak)
            torch.bmm(values, scores.sub_(peak).exp_(), out=out)
        attended = sums[:, :-1] / sums[:, -1:]
        ctx.save_for_backward(query, key, value, attended, peaks + sums[:, -1:].log())
        return attended

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, ...]:
        (query, key, value, attended, log_total), push = (
            ctx.saved_tensors,
            gradients[0].contiguous(),
        )
        found = tuple(query.new_empty(query.shape) for _ in range(3))
        scoring = _with_ones(key).mT, torch.cat([query, -log_total], 1)
        pulling = value.mT, torch.cat([push, -(push * attended).sum(1, keepdim=True)], 1)
        for block in _blocks(*scoring, *pulling, query, key, push, *found):
            weights = torch.bmm(*block[:2]).exp_()
            to_scores = torch.bmm(*block[2:4]).mul_(weights)
            queries, keys, pushes, to_query, to_key, to_value = block[4:]
            torch.bmm(keys, to_scores, out=to_query)
            torch.bmm(queries, to_scores.mT, out=to_key)
            torch.bmm(pushes, weights.mT, out=to_value)
        return found


_attention: Callable[[Tensor, Tensor, Tensor], Tensor] = _Attention.apply
