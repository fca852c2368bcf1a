"""The definition of SGAD: its settings, its inputs, its switch detector and its adaptive gate.

Training, whole trials and single windows all run the same network.
"""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from aadkit.audio.iir import moving_average
from aadkit.core.attention import Array
from aadkit.core.errors import InputError
from aadkit.core.evidence import Evidence
from aadkit.core.options import Options

AVERAGE_ALPHAS = (0.5, 0.8, 0.95)  # of the moving averages that a detector of scores reads
WIDTH, HEADS = 64, 4  # of the detector
MIN_GATE, MAX_GATE = 0.05, 0.95


class SgadOptions(Options):
    """The settings of SGAD.

    The paper's ablations are context=1, gate=fixed, state_weight=0 and smooth_weight=0.

    Attributes
    ----------
    context
        The number of windows that the detector attends to, the newest included.
    radius
        The number of windows from a switch at which the detector's target reaches 0.
    gate
        Whether the gate is a learned function of the switch probability, or a fixed linear one.
    state_weight, smooth_weight
        The weights of the detector's loss and of the penalty on changes of the gate.
    burn_in
        The number of windows at the start of a sequence that the loss leaves out.
    epochs, patience, learning_rate
        The most epochs, the epochs without progress that end the training, and AdamW's rate.
    batch
        The number of windows in one update, or 0 for a whole sequence.
    reads
        The detector's input. Evidence without an embedding is read by its scores.
    search
        Whether to choose ``context`` on the validation sequences.
    """

    context: int = Field(15, ge=1, le=500)
    radius: float = Field(5.0, gt=0)
    gate: Literal["learned", "fixed"] = "learned"
    state_weight: float = Field(0.5, ge=0)
    smooth_weight: float = Field(0.05, ge=0)
    burn_in: int = Field(2, ge=0)
    epochs: int = Field(50, ge=1)
    batch: int = Field(0, ge=0)
    patience: int = Field(10, ge=1)
    learning_rate: float = Field(1e-3, gt=0)
    reads: Literal["embedding", "scores"] = "embedding"
    search: bool = False


class DetectorInput:
    """Turns the successive windows of one trial into the detector's (window, input) features.

    These are the EEG embedding or, if ``reads`` is "scores", the inner products among a window's
    logits and their moving averages. Such products show when new evidence contradicts old, and do
    not depend on the order of the talkers.
    """

    def __init__(self, reads: str) -> None:
        self._reads = reads
        self._averages = [moving_average(alpha) for alpha in AVERAGE_ALPHAS]

    def __call__(self, evidence: Evidence) -> Array:
        if self._reads == "embedding":
            if evidence.embedding is None:
                raise InputError("This SGAD was fitted on EEG embeddings; the evidence has none.")
            return evidence.embedding
        logits = centred_logits(evidence)
        series = np.stack([logits, *(average(logits) for average in self._averages)], axis=1)
        rows, columns = np.triu_indices(series.shape[1])
        products = (series[:, rows] * series[:, columns]).sum(axis=-1)
        return np.asarray(np.sign(products) * np.sqrt(np.abs(products)))


def centred_logits(evidence: Evidence) -> Array:
    """Return the (window, talker) logits less their mean over the talkers.

    With two talkers they are plus and minus half their difference, which is the paper's margin.
    """
    logits = evidence.logits
    return np.asarray(logits - logits.mean(axis=1, keepdims=True))


@dataclass
class SgadState:
    """What the network carries from one call to the next. No gradient flows back through it.

    Attributes
    ----------
    keys_values : (window, 2 × width)
        The key-value cache, which holds up to context − 1 windows.
    smoothed : (talker,)
        The last value of the gated average.
    """

    keys_values: Tensor | None = None
    smoothed: Tensor | None = None


class SgadOutput(NamedTuple):
    """The network's output for successive windows.

    Attributes
    ----------
    logits : (window, talker)
        The smoothed and scaled logits.
    switch_logit : (window,)
        The log odds that a switch is near.
    gate : (window,)
        The share of the past that the average keeps.
    """

    logits: Tensor
    switch_logit: Tensor
    gate: Tensor


class SgadNetwork(nn.Module):
    """A causal self-attention layer that detects switches, and gates an exponential average.

    The names of its parameters and buffers are those of the arrays in a model file.

    Parameters
    ----------
    inputs
        The number of features that the detector reads.
    options
        It uses ``context`` and ``gate``.
    seed
        The seed of the initial weights. The global random state of torch is left as it was.
    """

    centre: Tensor
    spread: Tensor

    def __init__(self, inputs: int, options: SgadOptions, seed: int = 0) -> None:
        super().__init__()
        self.context, self.learned_gate = options.context, options.gate == "learned"
        self.register_buffer("centre", torch.zeros(inputs))
        self.register_buffer("spread", torch.ones(inputs))
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(seed)
            self.embed = nn.Identity() if inputs == WIDTH else nn.Linear(inputs, WIDTH)
            self.positions = nn.Parameter(0.1 * torch.randn(options.context, WIDTH))
            self.query = nn.Linear(WIDTH, WIDTH)
            self.key_value = nn.Linear(WIDTH, 2 * WIDTH, bias=False)
            self.merge = nn.Linear(WIDTH, WIDTH)
            self.detect = nn.Sequential(
                nn.LayerNorm(WIDTH), nn.Linear(WIDTH, WIDTH), nn.GELU(), nn.Linear(WIDTH, 1)
            )
        self.log_slope = nn.Parameter(torch.tensor(math.log(4)))
        self.offset = nn.Parameter(torch.tensor(2.5))
        self.log_scale = nn.Parameter(torch.zeros(()))

    def forward(self, inputs: Tensor, logits: Tensor, state: SgadState) -> SgadOutput:
        """Smooth the logits of the next windows, with less memory where a switch is likely.

        Parameters
        ----------
        inputs : (window, input)
            The detector's features.
        logits : (window, talker)
            The centred logits.
        state
            What the earlier windows left. It is updated in place.
        """
        x = self.embed((inputs - self.centre) / self.spread)
        newest = x + self.positions[-1]
        switch_logit = self.detect(newest + self._attend(newest, x, state))[:, 0]

        switch = switch_logit.sigmoid()
        if self.learned_gate:
            keep = (self.offset - self.log_slope.exp() * switch).sigmoid()
        else:
            keep = 1 - switch
        gate = MIN_GATE + (MAX_GATE - MIN_GATE) * keep

        smoothed = _gated_average(gate, logits, state.smoothed)
        state.smoothed = smoothed[-1].detach()
        return SgadOutput(self.log_scale.exp() * smoothed, switch_logit, gate)

    def _attend(self, newest: Tensor, x: Tensor, state: SgadState) -> Tensor:
        """Let each window attend to itself and to the context − 1 windows before it.

        Positions count back from the newest window. The projection is linear, so the cache holds
        each window's own part, and the part of its position is added when it is read.
        """
        cache = self.key_value(x)
        if state.keys_values is not None:
            cache = torch.cat([state.keys_values, cache])
        state.keys_values = cache[max(0, len(cache) - self.context + 1) :].detach()

        # The (window, position) rows of the cache. Those below 0 lie before the trial.
        own_rows = torch.arange(len(cache) - len(x), len(cache), device=x.device)
        rows = own_rows[:, None] + torch.arange(1 - self.context, 1, device=x.device)
        recent = cache.index_select(0, rows.clamp(min=0).flatten()).view(*rows.shape, -1)
        recent = recent + self.key_value(self.positions)
        key, value = recent.view(*rows.shape, 2, HEADS, -1).transpose(1, 3).unbind(2)
        query = self.query(newest).view(len(x), HEADS, 1, -1)
        attended = nn.functional.scaled_dot_product_attention(
            query, key, value, attn_mask=rows[:, None, None] >= 0
        )
        merged: Tensor = self.merge(attended.flatten(1))
        return merged


def _gated_average(gate: Tensor, values: Tensor, start: Tensor | None) -> Tensor:
    """Return M[t] = gate[t] × M[t − 1] + (1 − gate[t]) × values[t], where M[−1] is ``start`` or 0.

    A parallel prefix scan takes log n rounds, where the recursion would take n steps of Python.
    """
    decay = gate[:, None]
    total, span = (1 - decay) * values, 1
    while span < len(gate):
        total = torch.cat([total[:span], total[span:] + decay[span:] * total[:-span]])
        decay = torch.cat([decay[:span], decay[span:] * decay[:-span]])
        span *= 2
    return total if start is None else total + decay * start
