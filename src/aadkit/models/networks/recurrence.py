"""A bidirectional GRU with its gradient written out.

torch has no fused GRU for the CPU, and spends half its time there on copies and bookkeeping.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


def both_ways(gru: nn.GRU, x: Tensor) -> Tensor:
    """The output of a bidirectional layer, (sequence, time, 2 × unit), for (sequence, time,
    feature). The input gets no gradient."""
    inputs = functional.pad(x, (0, 1), value=1).transpose(0, 1)  # the 1 meets the biases
    onward, back = (
        _steps(inputs, *_matrices(*weights), bool(direction)).transpose(0, 1)
        for direction, weights in enumerate(gru.all_weights)
    )
    return torch.cat([onward, back], 2)


def _matrices(*weights: Tensor) -> tuple[Tensor, Tensor]:
    """(3, unit + input + 1, unit), from (state, input, 1) to the reset gate, the update gate and
    the state's part of the candidate; and from (input, 1) to the candidate's other part."""
    of_input, of_state, input_bias, state_bias = weights
    units = of_state.shape[1]
    gating, entry = torch.column_stack([of_input, input_bias]).split(2 * units)
    direct = functional.pad(gating, (0, 0, 0, units))
    direct = direct + functional.pad(state_bias[:, None], (of_input.shape[1], 0))
    return torch.cat([of_state, direct], 1).unflatten(0, (3, units)).mT.contiguous(), entry.T


class _Steps(torch.autograd.Function):
    """One direction, from (time, sequence, feature) to (time, sequence, unit). Each gate is a
    matrix of its own, so that all but the products run over contiguous memory."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, gating: Tensor, entry: Tensor, back: bool) -> Tensor:
        count, sequences, units = *inputs.shape[:2], entry.shape[1]
        # Row n holds a step's input beside the state before it, with a row to spare at the end.
        rows = inputs.new_empty(count + 1, sequences, gating.shape[1])
        known, states = (rows[1:], rows[:-1]) if back else (rows[:-1], rows[1:])
        known[..., units:] = inputs
        known[-1 if back else 0, :, :units] = 0
        views = known[:, None].expand(-1, 3, -1, -1), known[..., :units], known[..., units:]
        steps = list(zip(*views, states[..., :units], strict=True))
        kept = []
        for both, before, x, after in reversed(steps) if back else steps:
            gates = torch.bmm(both, gating)
            gates[:2].sigmoid_()
            reset, update, recalled = gates.unbind()
            candidate = torch.mm(x, entry).addcmul_(reset, recalled).tanh_()
            torch.lerp(candidate, before, update, out=after)
            if any(ctx.needs_input_grad):
                kept += [gates, candidate]
        ctx.save_for_backward(gating, entry, known, *kept)
        ctx.back = back
        return states[..., :units]

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[None, Tensor, Tensor, None]:
        gating, entry, known, *kept = ctx.saved_tensors
        units, aten = entry.shape[1], torch.ops.aten
        to_gating, to_entry = gating.new_zeros(gating.shape), entry.new_zeros(entry.shape)
        to_gates, to_state = torch.empty_like(kept[0]), torch.zeros_like(kept[1])
        to_reset, to_update, to_recalled = to_gates.unbind()
        to_earlier = gating[:, :units].mT.contiguous()
        views = known.mT[:, None].expand(-1, 3, -1, -1), known[..., :units], known[..., units:].mT
        steps = list(zip(*views, gradients[0], strict=True))
        for both, before, x, push in steps if ctx.back else reversed(steps):
            candidate, (reset, update, recalled) = kept.pop(), kept.pop().unbind()
            passed = to_state.add_(push) * update
            to_candidate = aten.tanh_backward(to_state.sub_(passed), candidate)
            torch.sub(before, candidate, out=to_update).mul_(to_state).mul_(update)
            torch.mul(to_candidate, reset, out=to_recalled)
            torch.mul(to_recalled, recalled, out=to_reset).addcmul_(to_reset, reset, value=-1)
            to_gating.baddbmm_(both, to_gates)
            to_entry.addmm_(x, to_candidate)
            to_state = passed.addbmm_(to_gates, to_earlier)
        return None, to_gating, to_entry, None


_steps: Callable[[Tensor, Tensor, Tensor, bool], Tensor] = _Steps.apply
