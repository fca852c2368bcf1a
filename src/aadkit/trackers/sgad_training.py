"""The second stage of SGAD, which trains the detector and the gate on a frozen model's evidence."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor
from torch.nn import functional

from aadkit.core import devices
from aadkit.core.attention import UNKNOWN, Array
from aadkit.core.evidence import Evidence
from aadkit.core.progress import with_progress
from aadkit.store.arrays import Arrays
from aadkit.trackers.base import labelled
from aadkit.trackers.sgad_network import (
    DetectorInput,
    SgadNetwork,
    SgadOptions,
    SgadOutput,
    SgadState,
    centred_logits,
)

_MAX_SEQUENCE = 300  # windows, which is one of the paper's trials
_SCALAR_RATE_FACTOR = 30  # the gate's two numbers and the scale must move further than any weight
_WEIGHT_DECAY = 1e-4


class Batch(NamedTuple):
    """Successive windows of one sequence.

    Attributes
    ----------
    inputs : (window, input)
        The detector's features.
    logits : (window, talker)
        The centred logits.
    labels, switch_targets : (window,)
        The attended talker and the detector's target.
    counted : (window,)
        Whether the window enters the loss.
    """

    inputs: Tensor
    logits: Tensor
    labels: Tensor
    switch_targets: Tensor
    counted: Tensor


def split_sequences(
    held_out: Sequence[Evidence], seed: int
) -> tuple[list[Evidence], list[Evidence]]:
    """Cut trials into labelled sequences, and return four fifths to train and one to validate."""
    sequences = []
    for evidence in held_out:
        length = math.ceil(len(evidence) / math.ceil(len(evidence) / _MAX_SEQUENCE))
        sequences += labelled([evidence[i : i + length] for i in range(0, len(evidence), length)])
    shuffled = [sequences[i] for i in np.random.default_rng(seed).permutation(len(sequences))]
    validating = round(len(sequences) / 5)
    return shuffled[validating:], shuffled[:validating]


def switch_targets(attended: Array, radius: float) -> Array:
    """Return the detector's triangular target: 1 at a switch, and 0 from ``radius`` windows away.

    Both ``attended`` and the result are (window,).
    """
    known = np.flatnonzero(attended != UNKNOWN)
    switches = known[1:][np.diff(attended[known]) != 0]
    edges = np.concatenate([[-np.inf], switches, [np.inf]])
    windows = np.arange(len(attended))
    after = np.searchsorted(edges, windows)
    distance = np.minimum(edges[after] - windows, windows - edges[after - 1])
    return np.asarray(np.maximum(0, 1 - distance / radius))


def batches(
    evidence: Evidence, options: SgadOptions, size: int, device: torch.device
) -> list[Batch]:
    """Cut one labelled sequence into batches of ``size`` windows on a device."""
    counted = evidence.valid & (evidence.attended != UNKNOWN)
    counted[: options.burn_in] = False
    series = (
        DetectorInput(options.reads)(evidence).astype(np.float32),
        centred_logits(evidence).astype(np.float32),
        np.maximum(evidence.attended, 0).astype(np.int64),
        switch_targets(evidence.attended, options.radius).astype(np.float32),
        counted,
    )
    parts = (torch.from_numpy(values).to(device).split(size) for values in series)
    return list(map(Batch._make, zip(*parts, strict=True)))


def sgad_loss(output: SgadOutput, batch: Batch, options: SgadOptions) -> Tensor:
    """Return the decision loss plus the weighted state and smoothness losses.

    Each is a mean over the windows that count.
    """
    decision = functional.cross_entropy(output.logits, batch.labels, reduction="none")
    state = functional.binary_cross_entropy_with_logits(
        output.switch_logit, batch.switch_targets, reduction="none"
    )
    smoothness = output.gate.diff(prepend=output.gate[:1]).square()
    total = decision + options.state_weight * state + options.smooth_weight * smoothness
    return (total * batch.counted).sum() / batch.counted.sum().clamp(min=1)


def _initial_network(training: Sequence[Evidence], options: SgadOptions, seed: int) -> SgadNetwork:
    """Return an untrained network that standardises these inputs and the size of these logits."""
    inputs = np.concatenate([DetectorInput(options.reads)(e) for e in training], dtype=float)
    logits = np.concatenate([centred_logits(e).ravel() for e in training])
    network, spread = SgadNetwork(inputs.shape[1], options, seed).float(), inputs.std(0)
    with torch.no_grad():
        network.centre.copy_(torch.from_numpy(inputs.mean(0)))
        network.spread.copy_(torch.from_numpy(spread.clip(max(1e-3 * spread.mean(), 1e-12))))
        network.log_scale.fill_(-math.log(max(np.sqrt(np.mean(logits**2)), 1e-12)))
    return network


def _weights(network: SgadNetwork) -> Arrays:
    return {name: value.cpu().numpy().copy() for name, value in network.state_dict().items()}


def train(
    options: SgadOptions,
    training: Sequence[Evidence],
    validation: Sequence[Evidence],
    seed: int,
    device: torch.device,
) -> Arrays:
    """Train the network with AdamW and early stopping, and return the best epoch's weights.

    Parameters
    ----------
    options
        With a ``batch``, backpropagation through a sequence is cut off after so many windows.
    training, validation
        The sequences from ``split_sequences``. Without validation, the last epoch is kept.
    seed
        The seed of the initial weights and of the order of the sequences.
    device
        Where it computes.
    """
    # With matrices this small, threads would only wait for each other.
    with threadpool_limits(1), torch.enable_grad(), devices.computing(device):
        network = _initial_network(training, options, seed).to(device)
        size = options.batch or _MAX_SEQUENCE
        sequences = [batches(e, options, size, device) for e in training]
        validating = [b for e in validation for b in batches(e, options, _MAX_SEQUENCE, device)]
        return _best_weights(network, options, sequences, validating, np.random.default_rng(seed))


def _best_weights(
    network: SgadNetwork,
    options: SgadOptions,
    sequences: Sequence[Sequence[Batch]],
    validating: Sequence[Batch],
    rng: np.random.Generator,
) -> Arrays:
    scalar_rate = _SCALAR_RATE_FACTOR * options.learning_rate
    groups: list[dict[str, Any]] = [
        {"params": [p for p in network.parameters() if p.ndim]},
        {"params": [p for p in network.parameters() if not p.ndim], "lr": scalar_rate},
    ]
    rates = {"lr": options.learning_rate, "weight_decay": _WEIGHT_DECAY}
    optimiser = devices.adamw(groups, network.centre.device, **rates)

    def loss(batch: Batch, state: SgadState) -> Tensor:
        return sgad_loss(network(batch.inputs, batch.logits, state), batch, options)

    best, best_loss, best_epoch = _weights(network), math.inf, 0
    for epoch in with_progress(range(options.epochs), "Training SGAD epochs"):
        for i in rng.permutation(len(sequences)):
            state = SgadState()
            for batch in sequences[i]:
                optimiser.zero_grad()
                loss(batch, state).backward()
                optimiser.step()
        with torch.no_grad():
            validation_loss = float(sum(loss(batch, SgadState()) for batch in validating))
        if validation_loss <= best_loss:
            best, best_loss, best_epoch = _weights(network), validation_loss, epoch
        elif epoch - best_epoch >= options.patience:
            break
    return best
