"""The losses. Logits are (window, talker), and a label of −1 is unknown."""

import math

import torch
from torch import Tensor

_IMPOSSIBLE = -1e9  # minus infinity would make gradients NaN


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """The mean over labelled windows; 0 if there is none."""
    total = torch.nn.functional.cross_entropy(logits, labels, ignore_index=-1, reduction="sum")
    return total / (labels >= 0).sum().clamp(min=1)


def pairwise_wins(logits: Tensor, labels: Tensor) -> Tensor:
    """(2,) the labelled windows' shares of the other candidates that the attended one beats,
    summed; and their number. The ratio is an accuracy whose chance level is always a half."""
    lead = logits.gather(1, labels.clamp(min=0)[:, None]) - logits
    shares = 0.5 + 0.5 * lead.sign().sum(1) / (logits.shape[1] - 1)
    return torch.stack([(shares * (labels >= 0)).sum(), (labels >= 0).sum()]).detach()


def crf_loss(logits: Tensor, labels: Tensor, switch: Tensor) -> Tensor:
    """−log P(labels | logits) of a Markov chain, over the number of windows.

    ``switch`` is the probability of leaving a state at each step. Unknown windows stay in the
    chain, and every path through them is summed.
    """
    count, talkers = logits.shape
    emissions = logits.double().log_softmax(-1).T
    states = torch.arange(talkers, device=logits.device)[:, None]
    ruled_out = (labels >= 0) & (labels != states)
    chains = torch.stack([emissions, emissions.masked_fill(ruled_out, _IMPOSSIBLE)])
    switch = switch.double()
    transitions = torch.where(
        states == states.T, torch.log1p(-switch), switch.log() - math.log(talkers - 1)
    )
    all_paths, labelled_paths = _log_partition(chains, transitions).unbind()
    return ((all_paths - labelled_paths) / count).to(logits.dtype)


def _log_partition(emissions: Tensor, transitions: Tensor) -> Tensor:
    """Log of the sum over all paths, for (chain, state, window) emissions.

    The forward recursion is a product of matrices. Multiplying neighbours pairwise takes log n
    rounds on whole tensors, where the recursion would take n steps of Python. The first window
    may take a transition too, because that leaves a uniform start uniform.
    """
    steps = transitions[None, :, :, None] + emissions[:, None]
    while (count := steps.shape[-1]) > 1:
        paired, rest = steps.split([count - count % 2, count % 2], -1)
        left, right = paired.unflatten(-1, (-1, 2)).unbind(-1)
        steps = torch.cat([(left[:, :, :, None] + right[:, None]).logsumexp(2), rest], -1)
    return steps.flatten(1).logsumexp(1)
