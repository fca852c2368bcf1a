"""CNNT (Bollens et al.), which interleaves convolutions with transformer layers."""

from typing import Literal

from pydantic import Field
from torch import Tensor, nn

from aadkit.models.base import Shape
from aadkit.models.networks.convolution import SameConv
from aadkit.models.networks.family import network_family
from aadkit.models.networks.layers import Dropout, Transformer, recurrent_states
from aadkit.models.networks.matching import Matching, MatchingOptions, published_with

_WIDTH = 64


class CnntOptions(MatchingOptions):
    """The options of CNNT.

    Attributes
    ----------
    depth
        The number of blocks, each a convolution and a transformer layer.
    kernel
        The length of their convolutions, in samples.
    speech
        The speech encoder: "pointwise" as in Ding et al. (2026), or "recurrent" as in CNNT's own.
    """

    depth: int = Field(1, ge=1, le=32)
    kernel: int = Field(16, ge=1, le=1024)
    speech: Literal["pointwise", "recurrent"] = "pointwise"


def _convolution(kernel: int, samples: int, dropout: float) -> nn.Module:
    """Build a convolution block. Its norm has weights for each sample, so the length is fixed."""
    return nn.Sequential(
        SameConv(_WIDTH, _WIDTH, kernel, bias=True),
        Dropout(dropout),
        nn.LayerNorm([_WIDTH, samples]),
        nn.GELU(),
    )


class EegEncoder(nn.Module):
    """CNNT's EEG encoder. Bands enter as further channels of its first, spatial layer."""

    def __init__(self, shape: Shape, options: CnntOptions) -> None:
        super().__init__()
        blocks = range(options.depth)
        self.mix = SameConv(shape.columns, _WIDTH, 1, bias=True)
        self.convolutions = nn.ModuleList(
            _convolution(options.kernel, shape.samples, 0.2) for _ in blocks
        )
        self.transformers = nn.ModuleList(
            Transformer(_WIDTH, 8, 4 * _WIDTH, 0.5, scale=_WIDTH**-0.5) for _ in blocks
        )
        self.output = SameConv(_WIDTH, options.width, 1, bias=True)

    def forward(self, eeg: Tensor) -> Tensor:
        x = mixed = self.mix(eeg)
        for convolution, transformer in zip(self.convolutions, self.transformers, strict=True):
            x = convolution(x + mixed)
            if transformer is not self.transformers[-1]:
                x = x + mixed
            x = transformer(x.transpose(1, 2)).transpose(1, 2)
        encoded: Tensor = self.output(x)
        return encoded


class RecurrentSpeech(nn.Module):
    """CNNT's own speech encoder, with two convolutions and two bidirectional LSTMs."""

    def __init__(self, shape: Shape, width: int) -> None:
        super().__init__()
        self.front = nn.Sequential(
            nn.Conv1d(shape.features, _WIDTH, 1), _convolution(32, shape.samples, 0.4)
        )
        self.first = nn.LSTM(_WIDTH, 128, batch_first=True, bidirectional=True)
        self.second = nn.LSTM(256, width // 2, batch_first=True, bidirectional=True)

    def forward(self, speech: Tensor) -> Tensor:
        states = recurrent_states(self.first, self.front(speech).transpose(1, 2))
        return recurrent_states(self.second, states).transpose(1, 2)


def build(shape: Shape, options: CnntOptions) -> nn.Module:
    """Build CNNT with the speech encoder that the options name."""
    speech: nn.Module = nn.Conv1d(shape.features, options.width, 1)
    if options.speech == "recurrent":
        speech = RecurrentSpeech(shape, options.width)
    return Matching(EegEncoder(shape, options), speech, options)


FAMILY = network_family(
    build,
    CnntOptions,
    published=published_with(depth=10, kernel=64),
)
