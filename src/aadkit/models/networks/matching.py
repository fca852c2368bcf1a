"""The EEG-speech matching of Ding et al. (2026), which correlates the outputs of two encoders."""

from typing import Any, Literal

from pydantic import Field
from torch import Tensor, nn

from aadkit.core.options import Options
from aadkit.models.networks.family import as_published
from aadkit.models.networks.layers import (
    all_pairs,
    by_talker,
    mean_correlation,
    normalise,
    paired_correlations,
)


def published_with(**options: Any) -> dict[str, Any]:
    """Return the settings of Ding et al. (2026), with an encoder's own options."""
    frontend = {
        "rate": 128,
        "band": (0.5, 50),
        "subbands": True,
        "reference": "mastoids",
        "scaling": "channel",
    }
    sizes = {"width": 64, "scale": 1.0, **options}
    return as_published(frontend, sizes, batch=64, swap=True, patience=10, clip=0)


class MatchingOptions(Options):
    """The options that all matching networks have.

    Attributes
    ----------
    correlate
        It is "vector" for the paper's one vector a window, or "time" to correlate each feature over
        time. Only the second can see the timing of an envelope.
    width
        The number of features that each encoder gives.
    scale
        The factor from a correlation to a logit.
    """

    correlate: Literal["time", "vector"] = "time"
    width: int = Field(16, ge=2, le=1024, multiple_of=2)
    scale: float = Field(3.0, gt=0)


class Matching(nn.Module):
    """Correlates two encoders, which each map (batch, column, time) to (batch, width, time)."""

    independent = recompute = True
    chunk = 64

    def __init__(self, eeg: nn.Module, speech: nn.Module, options: MatchingOptions) -> None:
        super().__init__()
        self.eeg, self.speech, self.over_time = eeg, speech, options.correlate == "time"
        self.scale = options.scale

    def forward(self, eeg: Tensor, speech: Tensor) -> tuple[Tensor, Tensor]:
        """Return the (window, talker) logits, and the EEG's (window, width) embedding."""
        x, y = self.eeg(eeg.transpose(1, 2)), by_talker(self.speech, speech)
        embedding = x.mean(-1)
        if self.over_time:
            return self.scale * mean_correlation(x, y), embedding
        return self.scale * (normalise(embedding)[:, None] * normalise(y.mean(-1))).sum(
            -1
        ), embedding

    def pairs(self, eeg: Tensor, speech: Tensor) -> Tensor:
        """Return the (window, window, talker) logits of each EEG with every window's talkers."""
        x, y = self.eeg(eeg.transpose(1, 2)), by_talker(self.speech, speech)
        if self.over_time:
            return self.scale * paired_correlations(x, y)
        return self.scale * all_pairs(normalise(x.mean(-1)), normalise(y.mean(-1)))
