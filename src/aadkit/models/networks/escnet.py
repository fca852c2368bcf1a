"""ESCNet (Yashengjiang et al., 2026), which correlates learned features of EEG and speech."""

import math
from typing import Annotated

import torch
from pydantic import AfterValidator, Field
from torch import Tensor, nn

from aadkit.core.options import Options
from aadkit.models.base import Shape
from aadkit.models.networks.convolution import SameConv
from aadkit.models.networks.family import as_published, network_family
from aadkit.models.networks.layers import Dropout, by_talker, mean_correlation, paired_correlations

_MIXED, _FEATURES = 64, 32
_CHUNK_SAMPLES = 256 * 128  # windows are independent, so a chunk's size affects speed alone


def _odd(kernel: int) -> int:
    if kernel % 2 == 0:
        raise ValueError("a kernel's length must be odd")
    return kernel


Kernel = Annotated[int, Field(ge=1, le=1025), AfterValidator(_odd)]


class EscnetOptions(Options):
    """The options of ESCNet.

    Attributes
    ----------
    eeg_kernel
        The length of the EEG's temporal kernel in samples, which must be odd.
    first_kernel, second_kernel
        The same for the two convolutions of the speech.
    dropout
        The share of units that dropout leaves out.
    """

    eeg_kernel: Kernel = 17
    first_kernel: Kernel = 17
    second_kernel: Kernel = 1
    dropout: float = Field(0.0, ge=0, lt=1)


class Escnet(nn.Module):
    """The network. As published, it has 78,305 parameters with 64 channels and an envelope."""

    independent = True

    def __init__(self, shape: Shape, options: EscnetOptions) -> None:
        super().__init__()
        self.eeg = nn.Sequential(
            SameConv(shape.columns, _MIXED, 1),
            nn.GroupNorm(1, _MIXED),
            nn.GELU(),
            SameConv(_MIXED, _MIXED, options.eeg_kernel, groups=_MIXED),
            SameConv(_MIXED, _FEATURES, 1),
            nn.GroupNorm(1, _FEATURES),
            nn.GELU(),
        )
        self.speech = nn.Sequential(
            SameConv(shape.features, _FEATURES, options.first_kernel),
            nn.GroupNorm(1, _FEATURES),
            nn.GELU(),
            SameConv(_FEATURES, _FEATURES, options.second_kernel),
            nn.GroupNorm(1, _FEATURES),
            nn.GELU(),
        )
        self.chunk = max(1, _CHUNK_SAMPLES // shape.samples)
        self.log_temperature = nn.Parameter(torch.zeros(()))
        self.dropout = Dropout(options.dropout)

    def forward(self, eeg: Tensor, speech: Tensor) -> tuple[Tensor, Tensor]:
        """Return the (window, talker) logits, and the EEG features' (window, 32) time means."""
        response, sound = self._encode(eeg, speech)
        return 2 * mean_correlation(response, sound) / self._temperature(), response.mean(-1)

    def pairs(self, eeg: Tensor, speech: Tensor) -> Tensor:
        """Return the (window, window, talker) logits of each EEG with every window's talkers."""
        return 2 * paired_correlations(*self._encode(eeg, speech)) / self._temperature()

    def _encode(self, eeg: Tensor, speech: Tensor) -> tuple[Tensor, Tensor]:
        response, sound = self.eeg(eeg.transpose(1, 2)), by_talker(self.speech, speech)
        return self.dropout(response), self.dropout(sound)

    def _temperature(self) -> Tensor:
        return self.log_temperature.clamp(math.log(1e-3), math.log(10)).exp()


FAMILY = network_family(
    Escnet,
    EscnetOptions,
    published=as_published(
        {"rate": 128},
        {"eeg_kernel": 65, "first_kernel": 35, "second_kernel": 65},
        learning_rate=3e-3,
    ),
)
