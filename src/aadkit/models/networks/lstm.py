"""The LSTM model of Yashengjiang et al. (2026), after Jalilpour Monesi et al."""

from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from aadkit.core.errors import InputError
from aadkit.core.options import Options
from aadkit.models.base import Shape
from aadkit.models.networks.family import as_published, network_family
from aadkit.models.networks.layers import Dropout, all_pairs, normalise, recurrent_states

_NEIGHBOURS = 7  # channels under the kernel


class LstmOptions(Options):
    """The sizes of the LSTM model. Its published ones are those for AV-GC.

    Attributes
    ----------
    units
        The number of LSTM units.
    eeg_filters, speech_filters
        The number of convolution filters on each side.
    hidden
        The width of the EEG's hidden layer.
    kernel, stride
        Those of the convolutions, in samples.
    dropout
        The share of units that dropout leaves out.
    scale
        The factor on the logits that training starts from, or "random" for one within ±1.
    """

    units: int = Field(32, ge=1, le=1024)
    eeg_filters: int = Field(8, ge=1, le=1024)
    speech_filters: int = Field(32, ge=1, le=1024)
    hidden: int = Field(32, ge=1, le=1024)
    kernel: int = Field(17, ge=1)
    stride: int = Field(1, ge=1)
    dropout: float = Field(0.1, ge=0, lt=1)
    scale: float | Literal["random"] = 5.0


class Lstm(nn.Module):
    """Scores the cosine similarity of EEG and speech features, averaged over a window's steps."""

    independent = True

    def __init__(self, shape: Shape, options: LstmOptions) -> None:
        super().__init__()
        if shape.samples < options.kernel:
            raise InputError(
                f"lstm's kernel has {options.kernel} samples, and a window only {shape.samples}. "
                "Give a longer window, a shorter kernel as in lstm:kernel=9, or --published, "
                "which works at 128 Hz."
            )
        across = min(_NEIGHBOURS, shape.columns)
        width = options.eeg_filters * ((shape.columns - across) // 2 + 1)
        self.eeg_filters = nn.Conv2d(
            1, options.eeg_filters, (across, options.kernel), stride=(2, options.stride)
        )
        self.eeg = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, options.hidden),
            nn.Tanh(),
            nn.LayerNorm(options.hidden),
            nn.Linear(options.hidden, options.units),
            nn.Tanh(),
        )
        self.speech_filters = nn.Conv1d(
            shape.features, options.speech_filters, options.kernel, options.stride
        )
        self.speech_norm = nn.LayerNorm(options.speech_filters)
        self.recurrence = nn.LSTM(options.speech_filters, options.units, batch_first=True)
        self.dropout = Dropout(options.dropout)
        scale = 2 * torch.rand(()) - 1 if options.scale == "random" else torch.tensor(options.scale)
        self.scale, self.offset = nn.Parameter(scale), nn.Parameter(torch.zeros(()))

    def forward(self, eeg: Tensor, speech: Tensor) -> tuple[Tensor, Tensor]:
        """Return the (window, talker) logits, and the EEG features' means over time."""
        x, y = self._encode(eeg, speech)
        cosine = (normalise(x, centre=False)[:, None] * normalise(y, centre=False)).sum(-1).mean(-1)
        return 2 * (self.scale * cosine + self.offset), x.mean(1)

    def pairs(self, eeg: Tensor, speech: Tensor) -> Tensor:
        """Return the (window, window, talker) logits of each EEG with every window's talkers."""
        x, y = (normalise(side, centre=False) for side in self._encode(eeg, speech))
        return 2 * (self.scale * all_pairs(x, y) / x.shape[1] + self.offset)

    def _encode(self, eeg: Tensor, speech: Tensor) -> tuple[Tensor, Tensor]:
        x = self.eeg_filters(eeg.transpose(1, 2)[:, None]).tanh()
        x = self.dropout(self.eeg(x.flatten(1, 2).transpose(1, 2)))
        y = self.speech_filters(speech.flatten(0, 1).transpose(1, 2)).tanh().transpose(1, 2)
        y = self.dropout(recurrent_states(self.recurrence, self.speech_norm(y)))
        return x, y.reshape(*speech.shape[:2], *y.shape[1:])


FAMILY = network_family(
    Lstm,
    LstmOptions,
    published=as_published(
        {"rate": 128},
        {"kernel": 65, "stride": 2, "eeg_filters": 32, "scale": 1.0},
        learning_rate=3e-4,
    ),
)
