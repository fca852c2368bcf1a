"""SGAD's state detector and gate. Training, whole trials and single steps all run this code."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import expit, softmax
from torch import nn

from aadkit.core.attention import Array
from aadkit.store.arrays import Arrays
from aadkit.trackers.sgad_definition import AT_ONCE, GATE_LEAST, GATE_MOST, WIDTH, SgadOptions
from aadkit.trackers.sgad_layers import Layers, attention, gated_average, gelu


@dataclass
class Memory:
    """What one call leaves for the next: the last windows' (2 × width, context − 1) keys and
    values, their number, and the (talker,) smoothed logits. No gradient reaches back through it."""

    keys_values: Array | None = None
    windows: int = 0
    smoothed: Array | None = None


class Output(NamedTuple):
    """(talker, window) smoothed logits, and the (window,) switch logit and gate."""

    logits: Array
    switch: Array
    gate: Array


def initial_weights(inputs: int, context: int, seed: int) -> Arrays:
    """Under the names that model files have, and drawn as torch's layers draw them."""
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        embed = nn.Identity() if inputs == WIDTH else nn.Linear(inputs, WIDTH)
        positions = 0.1 * torch.randn(context, WIDTH)
        layers = {
            "embed": embed,
            "query": nn.Linear(WIDTH, WIDTH),
            "key_value": nn.Linear(WIDTH, 2 * WIDTH, bias=False),
            "merge": nn.Linear(WIDTH, WIDTH),
            "detect": nn.Sequential(
                nn.LayerNorm(WIDTH), nn.Linear(WIDTH, WIDTH), nn.GELU(), nn.Linear(WIDTH, 1)
            ),
        }
    drawn = nn.ModuleDict(layers).state_dict() | {"positions": positions}
    scalars = {"log_slope": math.log(4), "offset": 2.5, "log_scale": 0}
    return {name: np.asarray(value, np.float32) for name, value in (drawn | scalars).items()}


@dataclass(frozen=True)
class SgadNetwork(Layers):
    """A causal attention layer over the last windows, which steers an exponential average."""

    learned_gate: bool

    def advance(
        self, inputs: Array, logits: Array, memory: Memory
    ) -> tuple[Output, Callable[[Output], None]]:
        """Over (input, window) and (talker, window), updating ``memory``. The function that is
        returned takes the gradient for each output, and fills in ``gradients``."""
        offset, slope = self.weights["offset"], np.exp(self.weights["log_slope"])
        scale = np.exp(self.weights["log_scale"])
        switch, detector_back = self._detect(inputs, memory)
        chance = expit(switch)
        keep = expit(offset - slope * chance) if self.learned_gate else 1 - chance
        gate = GATE_LEAST + (GATE_MOST - GATE_LEAST) * keep
        start = np.zeros(len(logits)) if memory.smoothed is None else memory.smoothed
        smoothed, average_back = gated_average(gate, logits, start)
        memory.smoothed = smoothed[:, -1]

        def back(push: Output) -> None:
            self.gradients["log_scale"][...] = scale * np.vdot(push.logits, smoothed)
            to_keep = (GATE_MOST - GATE_LEAST) * (push.gate + scale * average_back(push.logits))
            to_chance = -to_keep
            if self.learned_gate:
                to_offset = to_keep * keep * (1 - keep)
                to_chance = -slope * to_offset
                self.gradients["offset"][...] = to_offset.sum()
                self.gradients["log_slope"][...] = to_chance @ chance
            detector_back((push.switch + to_chance * chance * (1 - chance)).astype(switch.dtype))

        return Output(scale * smoothed, switch, gate), back

    def _detect(self, inputs: Array, memory: Memory) -> tuple[Array, Callable[[Array], None]]:
        # Positions count back from the newest window. The projections are linear, so the cache
        # holds each window's own part, and its position's part is added when it is read.
        positions, embeds = self.weights["positions"].T, "embed.weight" in self.weights
        projection, context = self.weights["key_value.weight"], positions.shape[1]
        x, embed_back = self.linear("embed", inputs, needed=False) if embeds else (inputs, None)
        own, own_back = self.linear("key_value", x, needed=embeds)
        if memory.keys_values is None:
            memory.keys_values = np.zeros((len(own), context - 1), own.dtype)
        known = np.concatenate([memory.keys_values, own], 1)
        absent = max(0, context - 1 - memory.windows)
        memory.keys_values, memory.windows = known[:, x.shape[1] :], memory.windows + x.shape[1]

        x = x + positions[:, -1:]
        query, query_back = self.linear("query", x)
        read, attention_back = attention(query, known, projection @ positions, absent)
        merged, merge_back = self.linear("merge", read)
        normed, norm_back = self.norm("detect.0", x + merged)
        hidden, hidden_back = self.linear("detect.1", normed)
        active, gelu_back = gelu(hidden)
        switch, switch_back = self.linear("detect.3", active)

        def back(push: Array) -> None:
            to_x = norm_back(hidden_back(gelu_back(switch_back(push[None]))))
            to_query, to_own, to_places = attention_back(merge_back(to_x))
            to_x += query_back(to_query)
            through_own = own_back(to_own)
            self.gradients["key_value.weight"] += to_places @ positions.T
            np.matmul(to_places.T, projection, out=self.gradients["positions"])
            self.gradients["positions"][-1] += to_x.sum(1)
            if embed_back:
                embed_back(to_x + through_own)

        return switch[0], back


def standardised(inputs: Array, weights: Arrays) -> Array:
    """What the network reads, (input, window), of the detector's (window, input)."""
    return np.ascontiguousarray(((inputs - weights["centre"]) / weights["spread"]).T)


def stepper(options: SgadOptions, weights: Arrays) -> Callable[[Array, Array], Array]:
    """A function from the next (window, input) and (window, talker) logits to (window, talker + 2):
    probabilities, the probability of a switch, and the gate."""
    exact = {name: value.astype(float) for name, value in weights.items()}
    network, memory = SgadNetwork(exact, {}, options.gate == "learned"), Memory()

    def advance(inputs: Array, logits: Array) -> Array:
        rows = []
        for first in range(0, len(inputs), AT_ONCE):
            some = slice(first, first + AT_ONCE)
            out, _ = network.advance(standardised(inputs[some], exact), logits[some].T, memory)
            rows.append(np.vstack([softmax(out.logits, 0), expit(out.switch), out.gate]).T)
        return np.concatenate(rows)

    return advance
