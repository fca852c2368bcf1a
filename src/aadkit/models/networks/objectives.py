"""The training losses, which are cross-entropy and that of a conditional random field (CRF).

Logits are (window, talker). Labels are (window,), and −1 means unknown.
"""

import math

import torch
from torch import Tensor

_IMPOSSIBLE = -1e9  # minus infinity would make gradients NaN


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """Return the mean cross-entropy of the labelled windows, or 0 if there is none."""
    total = torch.nn.functional.cross_entropy(logits, labels, ignore_index=-1, reduction="sum")
    return total / (labels >= 0).sum().clamp(min=1)


def pairwise_wins(logits: Tensor, labels: Tensor) -> Tensor:
    """Return a tensor of two: the attended candidate's summed wins, and the labelled windows.

    A window's win is the share of the other candidates that it beats. So the ratio of the two is an
    accuracy whose chance level is always a half.
    """
    lead = logits.gather(1, labels.clamp(min=0)[:, None]) - logits
    shares = 0.5 + 0.5 * lead.sign().sum(1) / (logits.shape[1] - 1)
    return torch.stack([(shares * (labels >= 0)).sum(), (labels >= 0).sum()]).detach()


def crf_loss(logits: Tensor, labels: Tensor, switch: Tensor) -> Tensor:
    """Return −log P(labels | logits) under a linear-chain CRF, over the number of windows.

    Unknown windows stay in the chain, and every path through them is summed.

    Parameters
    ----------
    logits : (window, talker)
        The network's output for one trial, in order.
    labels : (window,)
        The attended talkers.
    switch : ()
        The probability of leaving a state at each step.
    """
    count, talkers = logits.shape
    emissions = logits.log_softmax(-1).T
    states = torch.arange(talkers, device=logits.device)[:, None]
    ruled_out = (labels >= 0) & (labels != states)
    chains = torch.stack([emissions, emissions.masked_fill(ruled_out, _IMPOSSIBLE)])
    switch = switch.to(logits.dtype)
    transitions = torch.where(
        states == states.T, torch.log1p(-switch), switch.log() - math.log(talkers - 1)
    )
    all_paths, labelled_paths = _log_partition(chains, transitions).unbind()
    return (all_paths - labelled_paths) / count


def _log_partition(emissions: Tensor, transitions: Tensor) -> Tensor:
    """Return the log of the sum over all paths, for (chain, state, window) emissions.

    The forward recursion is a product of matrices. Multiplying neighbours pairwise takes log n
    rounds on whole tensors, where the recursion would take n steps of Python. The first window may
    take a transition too, because that leaves a uniform start uniform.

    Each matrix's largest entry is set aside in every round. The rest then stays near 0, where
    float32 is exact enough for the gradient of a trial of any length.
    """
    steps, aside = transitions[None, :, :, None] + emissions[:, None], emissions.new_zeros(())
    while (count := steps.shape[-1]) > 1:
        largest = steps.detach().amax((1, 2), keepdim=True)
        steps, aside = steps - largest, aside + largest.flatten(1).sum(1)
        paired, rest = steps.split([count - count % 2, count % 2], -1)
        left, right = paired.unflatten(-1, (-1, 2)).unbind(-1)
        steps = torch.cat([(left[:, :, :, None] + right[:, None]).logsumexp(2), rest], -1)
    return aside + steps.flatten(1).logsumexp(1)
