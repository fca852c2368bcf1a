"""A multi-band EEG encoder, built from the description of SAASDNet (Ding et al., 2026).

It stands where Ding et al. (2026) have FCTNet, whose layers are unpublished. It is not FCTNet.
"""

import torch
from pydantic import Field
from torch import Tensor, nn

from aadkit.models.base import Shape
from aadkit.models.networks.convolution import SameConv
from aadkit.models.networks.family import network_family
from aadkit.models.networks.layers import Transformer
from aadkit.models.networks.matching import Matching, MatchingOptions, published_with

_SCALES = [(3, 1), (7, 2), (15, 4)]  # kernel length and dilation
_HEADS = 4


class MultibandOptions(MatchingOptions):
    """The options of multiband.

    Attributes
    ----------
    depth
        The number of layers in each of its two transformers.
    dropout
        The share of units that dropout leaves out.
    """

    width: int = Field(16, ge=4, le=1024, multiple_of=_HEADS)
    depth: int = Field(1, ge=1, le=16)
    dropout: float = Field(0.1, ge=0, lt=1)


class BandEncoder(nn.Module):
    """Depthwise-separable convolutions at three scales, mixed by a gate, plus a residual."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.mix = nn.Conv1d(channels, width, 1)
        self.scales = nn.ModuleList(
            nn.Sequential(
                SameConv(width, width, k, groups=width, bias=True, dilation=d),
                nn.Conv1d(width, width, 1),
                nn.GELU(),
            )
            for k, d in _SCALES
        )
        self.gate = nn.Parameter(torch.zeros(len(_SCALES)))

    def forward(self, band: Tensor) -> Tensor:
        mixed: Tensor = self.mix(band)
        shares = self.gate.softmax(0)
        return mixed + sum(shares[n] * scale(mixed) for n, scale in enumerate(self.scales))


class EegEncoder(nn.Module):
    """Encodes each band, attends across bands at each step, pools them, and attends over time."""

    def __init__(self, shape: Shape, options: MultibandOptions) -> None:
        super().__init__()
        width = options.width

        def transformer() -> nn.Module:
            layers = range(options.depth)
            return nn.Sequential(
                *(Transformer(width, _HEADS, 2 * width, options.dropout) for _ in layers)
            )

        self.bands = nn.ModuleList(BandEncoder(shape.channels, width) for _ in range(shape.bands))
        self.band_embeddings = nn.Parameter(0.02 * torch.randn(shape.bands, width))
        self.across_bands, self.across_time = transformer(), transformer()
        self.query = nn.Parameter(torch.zeros(width))

    def forward(self, eeg: Tensor) -> Tensor:
        parts = zip(self.bands, eeg.chunk(len(self.bands), 1), strict=True)
        x = torch.stack([encode(band).transpose(1, 2) for encode, band in parts], 2)
        x = self.across_bands((x + self.band_embeddings).flatten(0, 1)).view(x.shape)
        weights = (x @ self.query * len(self.query) ** -0.5).softmax(-1)
        encoded: Tensor = self.across_time((weights[..., None] * x).sum(2))
        return encoded.transpose(1, 2)


def build(shape: Shape, options: MultibandOptions) -> nn.Module:
    """Build the multi-band encoder with a pointwise projection of the speech."""
    return Matching(
        EegEncoder(shape, options), nn.Conv1d(shape.features, options.width, 1), options
    )


FAMILY = network_family(
    build,
    MultibandOptions,
    published=published_with(),
)
