"""The Attn-GRU of Yashengjiang et al. (2026), from the ICASSP 2023 Auditory EEG Challenge."""

import math

from pydantic import Field
from torch import Tensor, nn

from aadkit.core.options import Options
from aadkit.models.base import Shape
from aadkit.models.networks.convolution import SameConv
from aadkit.models.networks.family import as_published, network_family
from aadkit.models.networks.layers import (
    Initial,
    Transformer,
    all_pairs,
    initialise,
    normalise,
    recurrent_states,
)

_WIDTH = 32
_CHUNK_SAMPLES = 64 * 128  # windows are independent, so a chunk's size affects speed alone


class AttnGruOptions(Options):
    """The sizes of Attn-GRU. Its published ones are those for AV-GC and KUL.

    Attributes
    ----------
    feed_forward
        The width of the transformer's feed-forward layer.
    units
        The number of GRU units.
    dropout
        The share of units that dropout leaves out.
    initial
        The initial weights: "torch" for PyTorch's own, or "xavier".
    """

    feed_forward: int = Field(16, ge=1, le=4096)
    units: int = Field(4, ge=1, le=1024)
    dropout: float = Field(0.0, ge=0, lt=1)
    initial: Initial = "torch"


def _dilated(width_in: int, dropout: float) -> nn.Module:
    layers: list[nn.Module] = []
    for dilation in (1, 3, 9):
        convolution = SameConv(width_in, _WIDTH, 3, bias=True, dilation=dilation)
        layers += [convolution, nn.GroupNorm(1, _WIDTH), nn.GELU()]
        width_in = _WIDTH
    return nn.Sequential(*layers, nn.Dropout(dropout))


class AttnGru(nn.Module):
    """Self-attention on the EEG, a bidirectional GRU on speech, and a head on their cosines."""

    independent = recompute = True

    def __init__(self, shape: Shape, options: AttnGruOptions) -> None:
        super().__init__()
        heads = math.gcd(shape.columns, 2)  # the heads must divide the channels
        self.attention = Transformer(shape.columns, heads, options.feed_forward)
        self.eeg = _dilated(shape.columns, options.dropout)
        self.recurrence = nn.GRU(
            shape.features, options.units, batch_first=True, bidirectional=True
        )
        self.speech_norm = nn.LayerNorm(2 * options.units)
        self.speech = _dilated(2 * options.units, options.dropout)
        self.head = nn.Linear(_WIDTH * _WIDTH, 1)
        self.chunk = max(32, _CHUNK_SAMPLES // shape.samples)
        initialise(self, options.initial)

    def forward(self, eeg: Tensor, speech: Tensor) -> tuple[Tensor, Tensor]:
        """Return the (window, talker) logits, and the EEG features' means over time."""
        x, y = self._encode(eeg, speech)
        cosines = normalise(x, centre=False)[:, None] @ normalise(y, centre=False).transpose(2, 3)
        return 2 * self.head(cosines.flatten(2))[..., 0], x.mean(-1)

    def pairs(self, eeg: Tensor, speech: Tensor) -> Tensor:
        """Return the (window, window, talker) logits of each EEG with every window's talkers."""
        x, y = (normalise(side, centre=False) for side in self._encode(eeg, speech))
        return 2 * (all_pairs(self.head.weight.view(_WIDTH, _WIDTH).T @ x, y) + self.head.bias)

    def _encode(self, eeg: Tensor, speech: Tensor) -> tuple[Tensor, Tensor]:
        x = self.eeg(self.attention(eeg).transpose(1, 2))
        states = recurrent_states(self.recurrence, speech.flatten(0, 1))
        y = self.speech(self.speech_norm(states).transpose(1, 2))
        return x, y.reshape(*speech.shape[:2], *y.shape[1:])


FAMILY = network_family(
    AttnGru,
    AttnGruOptions,
    published=as_published({"rate": 128}, {"feed_forward": 128, "units": 128}, learning_rate=2e-4),
)
