"""What the networks share: the shape of their input, and small layers."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class Shape:
    """What a network is built for. It is given EEG (window, samples, bands × channels), band by
    band, and speech (window, talkers, samples, features)."""

    channels: int
    samples: int
    features: int = 1
    talkers: int = 2
    bands: int = 1

    @property
    def columns(self) -> int:
        """The width of the EEG."""
        return self.channels * self.bands


def same_conv(width_in: int, width_out: int, kernel: int, groups: int = 1) -> nn.Conv1d:
    """A convolution without bias that keeps the length. ``kernel`` is odd."""
    return nn.Conv1d(width_in, width_out, kernel, padding=kernel // 2, groups=groups, bias=False)


def unit(values: Tensor, dim: int = -1, centre: bool = True) -> Tensor:
    """Scale to length 1 along ``dim``, so that products sum to a correlation or a cosine."""
    values = values.float()
    if centre:
        values = values - values.mean(dim, keepdim=True)
    return values * torch.rsqrt(values.square().sum(dim, keepdim=True) + 1e-12)


def by_talker(encoder: nn.Module, speech: Tensor) -> Tensor:
    """Apply one encoder of (batch, feature, time) to every talker: (window, talker, ...)."""
    encoded: Tensor = encoder(speech.flatten(0, 1).transpose(1, 2))
    return encoded.reshape(*speech.shape[:2], *encoded.shape[1:])
