"""AADNet (Nguyen et al.), with inception branches, all their correlations and a linear head."""

from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from aadkit.core.errors import InputError
from aadkit.core.options import Options
from aadkit.models.base import Shape
from aadkit.models.networks.convolution import SameConv
from aadkit.models.networks.family import as_published, network_family
from aadkit.models.networks.layers import Initial, initialise, normalise

_EEG_KERNELS = {16: 19, 8: 25, 4: 33, 2: 39}  # bottleneck width: kernel length at 64 Hz
_SPEECH_KERNELS = (65, 81)
_EEG_WIDTH, _SPEECH_WIDTH = 72, 9


class AadnetOptions(Options):
    """The options of AADNet.

    Attributes
    ----------
    kernels
        It is "short" for the authors' kernels (64 Hz), or "long" for those that Yashengjiang et al.
        (2026) use (128 Hz).
    dropout
        The dropout probability before the head.
    initial
        How the weights are initialised.
    """

    kernels: Literal["long", "short"] = "short"
    dropout: float = Field(0.2, ge=0, lt=1)
    initial: Initial = "xavier"


def _branch(width_in: int, bottleneck: int, width_out: int, kernel: int) -> nn.Module:
    return nn.Sequential(
        SameConv(width_in, bottleneck, 1, bias=True),
        SameConv(bottleneck, width_out, kernel, bias=True),
    )


class Aadnet(nn.Module):
    """The network. Its norms and its head have weights for each talker, so their order matters."""

    def __init__(self, shape: Shape, options: AadnetOptions) -> None:
        super().__init__()

        def length(kernel: int) -> int:
            return 2 * kernel - 1 if options.kernels == "long" else kernel

        pool = nn.MaxPool1d(length(3), stride=1, padding=length(3) // 2)
        self.input_norm = nn.BatchNorm1d(shape.columns + shape.talkers * shape.features)
        self.eeg = nn.ModuleList(
            [
                SameConv(shape.columns, 32, 1, bias=True),
                *(_branch(shape.columns, width, 8, length(k)) for width, k in _EEG_KERNELS.items()),
                nn.Sequential(pool, SameConv(shape.columns, 8, 1, bias=True)),
            ]
        )
        self.speech = nn.ModuleList(
            [
                nn.Conv1d(shape.features, 1, 1),
                *(_branch(shape.features, 1, 4, length(k)) for k in _SPEECH_KERNELS),
            ]
        )
        self.joint_norm = nn.BatchNorm1d(_EEG_WIDTH + shape.talkers * _SPEECH_WIDTH)
        self.dropout = nn.Dropout(options.dropout)
        self.head = nn.Linear(shape.talkers * _SPEECH_WIDTH * _EEG_WIDTH, shape.talkers)
        initialise(self, options.initial)

    def forward(self, eeg: Tensor, speech: Tensor) -> tuple[Tensor, Tensor]:
        """Return the (window, talker) logits, and the EEG features' means over time."""
        x, y = self._encode(eeg, speech)
        # The published correlation divides by T but uses deviations based on T − 1.
        correlations = normalise(y) @ normalise(x).transpose(1, 2) * (1 - 1 / eeg.shape[1])
        return self.head(self.dropout(correlations.flatten(1))), x.mean(-1)

    def pairs(self, eeg: Tensor, speech: Tensor) -> Tensor:
        """Return the (window, window, talker) logits of each EEG with every window's talkers.

        The head is linear. So a talker's correlations count with the weight that they have for
        their own logit, less the mean weight that they have for the others'.
        """
        (x, y), talkers = self._encode(eeg, speech), speech.shape[1]
        head = self.head.weight.view(talkers, talkers, _SPEECH_WIDTH, _EEG_WIDTH)
        own = head.diagonal().permute(2, 0, 1)
        weights = self.dropout(own - (head.sum(0) - own) / (talkers - 1)) * (1 - 1 / eeg.shape[1])
        projected = torch.einsum("kse,net->nkst", weights, normalise(x))
        return torch.einsum("nkst,mkst->nmk", projected, normalise(y).unflatten(1, (talkers, -1)))

    def _encode(self, eeg: Tensor, speech: Tensor) -> tuple[Tensor, Tensor]:
        count, talkers, samples, features = speech.shape
        if talkers != self.head.out_features:
            raise InputError(
                f"This AADNet has a head for {self.head.out_features} talkers, and the trial has "
                f"{talkers}. Fit one for each number of talkers, or use another model."
            )
        stacked = torch.cat([eeg.transpose(1, 2), speech.transpose(2, 3).flatten(1, 2)], 1)
        x, y = self.input_norm(stacked).split([eeg.shape[2], talkers * features], 1)
        y = y.reshape(-1, features, samples)
        x = torch.cat([branch(x) for branch in self.eeg], 1).relu()
        y = torch.cat([branch(y) for branch in self.speech], 1).relu().view(count, -1, samples)
        x, y = self.joint_norm(torch.cat([x, y], 1)).split([_EEG_WIDTH, y.shape[1]], 1)
        return x, y


FAMILY = network_family(
    Aadnet,
    AadnetOptions,
    published=as_published({"rate": 128}, {"kernels": "long"}, learning_rate=1e-4, swap=True),
    swap=True,
)
