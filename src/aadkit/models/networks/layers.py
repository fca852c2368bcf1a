"""Small layers that the networks share."""

from contextlib import nullcontext
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from aadkit.models.networks.correlation import correlate

Initial = Literal["torch", "xavier"]
_EPSILON = 1e-6  # keeps a silent feature from turning rounding into correlations and huge gradients
_MASK_LEVELS = 2**16  # of the random numbers behind a dropout mask


def mean_correlation(eeg: Tensor, speech: Tensor) -> Tensor:
    """Return Pearson's r over time, averaged over the features, as (window, talker).

    Parameters
    ----------
    eeg : (window, feature, time)
        The encoded EEG.
    speech : (window, talker, feature, time)
        The encoded speech.
    """
    if eeg.requires_grad and eeg.is_cpu and not torch.is_autocast_enabled("cpu"):
        return correlate(eeg, speech, _EPSILON).mean(2).float()
    x, y = _z_scores(eeg, speech)
    return (x[:, None] * y).sum(3).float().mean(2) / eeg.shape[2]


def paired_correlations(eeg: Tensor, speech: Tensor) -> Tensor:
    """Return ``mean_correlation`` as (window, window, talker), for each EEG with all the speech."""
    return all_pairs(*_z_scores(eeg, speech)) / (eeg.shape[1] * eeg.shape[2])


def all_pairs(eeg: Tensor, speech: Tensor) -> Tensor:
    """Return (window, window, talker) inner products of (window, ...) and (window, talker, ...)."""
    return torch.einsum("nd,mkd->nmk", eeg.flatten(1), speech.flatten(2))


def _z_scores(eeg: Tensor, speech: Tensor) -> tuple[Tensor, Tensor]:
    # A group norm with one group for each feature is a z-score over time, in one fast kernel.
    x, y = (
        nn.functional.group_norm(series, eeg.shape[1], eps=_EPSILON / eeg.shape[2])
        for series in (eeg, speech.flatten(0, 1))
    )
    return x, y.view(speech.shape)


def normalise(values: Tensor, dim: int = -1, centre: bool = True) -> Tensor:
    """Scale to length 1 along ``dim``, so that products sum to a correlation.

    Without ``centre`` the mean stays in, and they sum to a cosine similarity.
    """
    values = values.to(torch.promote_types(values.dtype, torch.float32))
    if centre:
        values = values - values.mean(dim, keepdim=True)
    return values * torch.rsqrt(values.square().sum(dim, keepdim=True) + _EPSILON)


def by_talker(encoder: nn.Module, speech: Tensor) -> Tensor:
    """Apply one encoder of (batch, feature, time) to every talker.

    ``speech`` is (window, talker, time, feature), and the result is (window, talker, ...).
    """
    encoded: Tensor = encoder(speech.flatten(0, 1).transpose(1, 2))
    return encoded.reshape(*speech.shape[:2], *encoded.shape[1:])


def recurrent_states(layer: nn.Module, x: Tensor) -> Tensor:
    """Return a recurrent layer's (batch, time, unit) states.

    On CUDA it stays in float32, since autocast would take float16 there whatever was asked for, and
    gradients would underflow.
    """
    with torch.autocast("cuda", enabled=False) if x.is_cuda else nullcontext():
        states: Tensor = layer(x.float() if x.is_cuda else x)[0]
    return states


def initialise(network: nn.Module, initial: Initial) -> None:
    """Give the convolutions and linear layers Xavier's initial weights, if ``initial`` says so."""
    for layer in network.modules():
        if initial == "xavier" and isinstance(layer, nn.Conv1d | nn.Linear):
            nn.init.xavier_uniform_(layer.weight)


class Dropout(nn.Dropout):
    """Dropout whose mask comes from NumPy's random bits, which are many times faster on a CPU.

    The bits are seeded by torch, so its seed still decides everything. A layer whose ``tuned`` is
    false uses torch's own dropout.
    """

    tuned = True

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and self.p and self.tuned and input.device.type == "cpu"):
            return super().forward(input)
        source = np.random.SFC64(int(torch.randint(2**62, ())))
        levels = source.random_raw(input.numel() // 4 + 1).view(np.uint16)[: input.numel()]
        kept = (levels >= int(self.p * _MASK_LEVELS)) * np.float32(1 / (1 - self.p))
        return input * torch.from_numpy(kept).view(input.shape).to(input.dtype)


class Transformer(nn.Module):
    """One pre-norm transformer layer over (batch, position, width), with no mask or positions.

    Parameters
    ----------
    width, heads, hidden
        The numbers of features, of attention heads and of feed-forward units.
    dropout
        The dropout probability after the attention and after the feed-forward layers.
    scale
        The factor on the attention's products. The default is one over the root of a head's width.
    """

    def __init__(
        self, width: int, heads: int, hidden: int, dropout: float = 0.0, scale: float | None = None
    ) -> None:
        super().__init__()
        self.heads, self.scale = heads, scale or (width // heads) ** -0.5
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.merge = nn.Sequential(nn.Linear(width, width), Dropout(dropout))
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, hidden),
            nn.GELU(),
            nn.Linear(hidden, width),
            Dropout(dropout),
        )

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.merge(self._attend(x))
        return torch.add(x, self.feed_forward(x))

    def _attend(self, x: Tensor) -> Tensor:
        query, key, value = (
            self.project(x).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        )
        attended = nn.functional.scaled_dot_product_attention(query, key, value, scale=self.scale)
        return attended.transpose(1, 2).flatten(2)
