"""SGAD's second stage: train the detector and gate on a frozen model's evidence."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_softmax
from threadpoolctl import threadpool_limits

from aadkit.core.attention import UNKNOWN, Array
from aadkit.core.evidence import Evidence
from aadkit.core.progress import with_progress
from aadkit.store.arrays import Arrays
from aadkit.trackers.base import labelled
from aadkit.trackers.sgad_definition import DetectorInput, SgadOptions, centred, triangles
from aadkit.trackers.sgad_network import Memory, Output, SgadNetwork, initial_weights, standardised

_LONGEST = 300  # windows in one update, which is one of the paper's trials
_SCALAR_BOOST = 30  # the gate's two numbers and the scale must move further than any weight
_DECAY, _BETAS, _EPSILON = 1e-4, (0.9, 0.999), 1e-8  # AdamW's


class Batch(NamedTuple):
    """Successive windows, along the last axis. ``labels`` are one-hot, and ``shares`` each window's
    part in the loss."""

    inputs: Array
    logits: Array
    labels: Array
    targets: Array
    shares: Array


def split_sequences(
    held_out: Sequence[Evidence], seed: int
) -> tuple[list[Evidence], list[Evidence]]:
    """Cut long trials into sequences, and keep a fifth of them for early stopping."""
    pieces = []
    for evidence in held_out:
        length = math.ceil(len(evidence) / math.ceil(len(evidence) / _LONGEST))
        pieces += labelled([evidence[i : i + length] for i in range(0, len(evidence), length)])
    shuffled = [pieces[i] for i in np.random.default_rng(seed).permutation(len(pieces))]
    kept = round(len(pieces) / 5)
    return shuffled[kept:], shuffled[:kept]


def batches(evidence: Evidence, options: SgadOptions, scaling: Arrays, size: int) -> list[Batch]:
    """One sequence, ``size`` windows at a time."""
    counts = evidence.valid & (evidence.attended != UNKNOWN)
    counts[: options.burn_in] = False
    whole = (
        standardised(DetectorInput(options.reads)(evidence).astype(np.float32), scaling),
        centred(evidence).T,
        np.arange(evidence.talkers)[:, None] == evidence.attended,
        triangles(evidence.attended, options.radius),
    )
    found = []
    for span in (slice(first, first + size) for first in range(0, len(evidence), size)):
        shares = counts[span] / max(1, counts[span].sum())
        found.append(Batch._make([*(series[..., span].copy() for series in whole), shares]))
    return found


def loss(out: Output, batch: Batch, options: SgadOptions) -> float:
    """The weighted decision, state and smoothness losses, each a mean over windows."""
    decision = -(log_softmax(out.logits, 0) * batch.labels).sum(0)
    state = np.logaddexp(0, out.switch) - batch.targets * out.switch
    smooth = np.square(np.diff(out.gate, prepend=out.gate[0]))
    total = decision + options.state_weight * state + options.smooth_weight * smooth
    return float(total @ batch.shares)


def loss_gradient(out: Output, batch: Batch, options: SgadOptions) -> Output:
    """That of ``loss``, for each output."""
    odds = np.exp(out.logits - out.logits.max(0))
    pull = np.zeros(len(out.gate) + 1)
    pull[1:-1] = 2 * options.smooth_weight * batch.shares[1:] * (out.gate[1:] - out.gate[:-1])
    return Output(
        batch.shares * (odds / odds.sum(0) - batch.labels),
        options.state_weight * batch.shares * (expit(out.switch) - batch.targets),
        pull[:-1] - pull[1:],
    )


class AdamW:
    """Its ``weights`` and ``gradients`` are views of one vector each, so an update is a few
    operations."""

    def __init__(self, start: Arrays, rate: float) -> None:
        self._values = np.concatenate([value.ravel() for value in start.values()])
        self._gradient, self._mean, self._square = np.zeros((3, len(self._values)), np.float32)
        sizes = [value.size for value in start.values()]
        self.weights, self.gradients = (
            {
                name: part.reshape(start[name].shape)
                for name, part in zip(start, np.split(vector, np.cumsum(sizes)[:-1]), strict=True)
            }
            for vector in (self._values, self._gradient)
        )
        rates = [rate if value.ndim else _SCALAR_BOOST * rate for value in start.values()]
        self._rates, self._updates = np.repeat(np.array(rates, np.float32), sizes), 0
        self._kept = 1 - _DECAY * self._rates

    def update(self) -> None:
        # The moments are sums here. What would make them unbiased means goes into two numbers.
        self._updates += 1
        first, second = ((1 - beta) / (1 - beta**self._updates) for beta in _BETAS)
        self._mean *= _BETAS[0]
        self._mean += self._gradient
        self._square *= _BETAS[1]
        self._square += np.square(self._gradient)
        step = self._mean / (np.sqrt(self._square) + _EPSILON / math.sqrt(second))
        step *= first / math.sqrt(second) * self._rates
        self._values *= self._kept
        self._values -= step


def _start(training: Sequence[Evidence], options: SgadOptions, seed: int) -> tuple[Arrays, Arrays]:
    """The inputs' scaling, and the first weights."""
    inputs = np.concatenate([DetectorInput(options.reads)(e) for e in training], dtype=float)
    spread = inputs.std(0)
    scaling = {"centre": inputs.mean(0), "spread": spread.clip(max(1e-3 * spread.mean(), 1e-12))}
    size = np.sqrt(np.mean(np.concatenate([centred(e).ravel() for e in training]) ** 2))
    weights = initial_weights(inputs.shape[1], options.context, seed)
    weights["log_scale"][...] = -math.log(max(size, 1e-12))
    return {name: value.astype(np.float32) for name, value in scaling.items()}, weights


def train(
    options: SgadOptions, training: Sequence[Evidence], validation: Sequence[Evidence], seed: int
) -> Arrays:
    """One update for each sequence, or each ``batch`` of its windows. Returns the best epoch's."""
    scaling, best = _start(training, options, seed)
    examples = [batches(e, options, scaling, options.batch or _LONGEST) for e in training]
    checks = [batch for e in validation for batch in batches(e, options, scaling, _LONGEST)]
    optimiser = AdamW(best, options.learning_rate)
    network = SgadNetwork(optimiser.weights, optimiser.gradients, options.gate == "learned")
    rng, lowest, best_epoch = np.random.default_rng(seed), math.inf, 0
    with threadpool_limits(1):  # with matrices this small, threads only wait for each other
        for epoch in with_progress(range(options.epochs), "Training SGAD epochs"):
            for i in rng.permutation(len(examples)):
                memory = Memory()
                for batch in examples[i]:
                    out, back = network.advance(batch.inputs, batch.logits, memory)
                    back(loss_gradient(out, batch, options))
                    optimiser.update()
            outputs = ((network.advance(b.inputs, b.logits, Memory())[0], b) for b in checks)
            score = sum(loss(out, batch, options) for out, batch in outputs)
            if score <= lowest:  # without validation it is always 0, and the last epoch wins
                best = {name: value.copy() for name, value in optimiser.weights.items()}
                lowest, best_epoch = score, epoch
            elif epoch - best_epoch >= options.patience:
                break
    return scaling | best
