"""The adapter that makes a ``torch.nn.Module`` a fitted model."""

import inspect
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from aadkit.core import devices
from aadkit.core.attention import Array
from aadkit.core.errors import InputError
from aadkit.models.base import FittedModel, Graph
from aadkit.models.networks.batches import Windows
from aadkit.models.networks.graph import convert
from aadkit.store.arrays import Arrays, nest

_ACTIVATION_SHARE = 0.25  # of a job's share of a card; gradients take as much again
_MAX_STORED_SAMPLES = 256 * 128  # of windows whose activations a heavy module may keep
_CHUNK = 32  # windows encoded at once, as Yashengjiang et al. (2026) do


@dataclass(eq=False)
class NetworkModel(FittedModel):
    """Runs a module over windows, a chunk at a time.

    The module takes (window, time, column) EEG and (window, talker, time, feature) speech. It
    returns (window, talker) logits, alone or with an embedding. It may declare the attributes
    below.

    Attributes
    ----------
    module.reads_speech
        False if its ``forward`` takes the EEG alone. By default its arguments tell.
    module.pairs
        A method like ``forward`` that gives (window, window, talker) logits, for each window's EEG
        with every window's talkers. ``training.negatives`` needs it.
    module.chunk
        How many windows it takes at once.
    module.independent
        True if no window affects another, so that a card takes as many as fit its memory.
    module.recompute
        True for gradient checkpointing, so that a whole trial fits in memory.
    """

    module: nn.Module
    device: torch.device
    switch_rate: float | None = None
    scores_are_logits = True
    exports = True

    def __post_init__(self) -> None:
        two_inputs = len(inspect.signature(self.module.forward).parameters) > 1
        self.reads_speech = getattr(self.module, "reads_speech", two_inputs)
        self._chunk: int = getattr(self.module, "chunk", _CHUNK)
        self._fitting: dict[tuple[int, int], int] = {}  # windows, by their samples and talkers

    def run(self, windows: Windows, swap: bool = False) -> tuple[Tensor, Tensor | None]:
        """Return the (window, talker) logits, which are zero where invalid, and any embedding.

        With ``swap``, the module sees each window's talkers in a random order.
        """
        size, recomputes = self._chunking(windows)
        chunks = [windows.take(slice(i, i + size)) for i in range(0, len(windows), size)]
        if torch.is_grad_enabled() and recomputes:
            parts = [checkpoint(self._run_chunk, c, swap, use_reentrant=False) for c in chunks]
        else:
            parts = [self._run_chunk(chunk, swap) for chunk in chunks]
        logits = torch.cat([logits for logits, _ in parts]).float() * windows.valid[:, None]
        return logits, None if parts[0][1] is None else torch.cat([e for _, e in parts])

    def _chunking(self, windows: Windows) -> tuple[int, bool]:
        """Return how many windows go at once, and whether training keeps only one such chunk."""
        if self.device.type != devices.CPU and getattr(self.module, "independent", False):
            if (kind := (windows.samples, windows.speech.shape[1])) not in self._fitting:
                budget = _ACTIVATION_SHARE * devices.memory_share(self.device)
                self._fitting[kind] = max(1, int(budget / self._activation_bytes(windows)))
            return self._fitting[kind], len(windows) > self._fitting[kind]
        return self._chunk, self.recomputes(len(windows), windows.samples)

    def recomputes(self, windows: int, samples: int) -> bool:
        heavy = getattr(self.module, "recompute", False)
        return heavy and windows > self._chunk and windows * samples > _MAX_STORED_SAMPLES

    def _activation_bytes(self, windows: Windows) -> float:
        """Measure what the backward pass needs of one window, by what a second one adds."""
        sizes, was_training = list[int](), self.module.training

        def note(tensor: Tensor) -> Tensor:
            sizes[-1] += tensor.nbytes
            return tensor.detach()

        self.module.eval()  # so that no random number is drawn
        with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(note, lambda kept: kept):
            for count in (1, 2):
                sizes.append(0)
                self._run_chunk(windows.take(windows.starts.new_zeros(count)), swap=False)
        self.module.train(was_training)
        return max(1, sizes[1] - sizes[0])

    def _run_chunk(self, windows: Windows, swap: bool) -> tuple[Tensor, Tensor | None]:
        eeg, speech = windows.cut()
        order = None
        if swap and self.reads_speech:
            speech, order = _shuffle_talkers(speech)
        output = self.module(eeg, speech) if self.reads_speech else self.module(eeg)
        logits, embedding = (output, None) if isinstance(output, Tensor) else output
        if logits.shape != speech.shape[:2]:
            raise InputError(
                f"{type(self.module).__name__} returned logits of shape {tuple(logits.shape)} for "
                f"{speech.shape[0]} windows of {speech.shape[1]} talkers. A network must return "
                "(window, talker); one that is built for a number of talkers takes no other."
            )
        return (logits if order is None else logits.gather(1, order.argsort(1))), embedding

    def contrastive_logits(self, windows: Windows, swap: bool = False) -> tuple[Tensor, Tensor]:
        """Score each window's EEG against all the speech in the batch, for a contrastive loss.

        ``swap`` is as for ``run``.

        Returns
        -------
        logits : (window, window × talker)
            One for each candidate.
        targets : (window,)
            The index of the attended candidate, or −1 where it is unknown.
        """
        if not hasattr(self.module, "pairs"):
            raise InputError(
                f"training.negatives needs a method pairs, which {type(self.module).__name__} "
                "lacks. Turn that setting off, or define pairs(eeg, speech) to give (window, "
                "window, talker) logits for each window's EEG with every window's speech."
            )
        (eeg, speech), labels = windows.cut(), windows.labels
        count, talkers = speech.shape[:2]
        if swap:
            speech, order = _shuffle_talkers(speech)
            labels = (order == labels[:, None]).int().argmax(1)
        targets = talkers * torch.arange(count, device=labels.device) + labels
        pairs: Any = self.module.pairs
        return pairs(eeg, speech).flatten(1).float(), targets.where(windows.labels >= 0, -1)

    def score(
        self, eeg: Array, speech: Array, ends: Array, samples: int
    ) -> tuple[Array, Array | None]:
        """Return the (window, talker) logits and any embedding, without gradients."""
        if not len(ends):
            return np.zeros((0, speech.shape[1])), None
        if self.module.training:
            self.module.eval()
        with torch.no_grad(), devices.computing(self.device):
            logits, embedding = self.run(Windows.of(eeg, speech, ends, samples, self.device))
        return logits.cpu().numpy(), None if embedding is None else embedding.float().cpu().numpy()

    def graph(self, example: Arrays) -> Graph:
        return convert(self.module, self.reads_speech, example)

    def arrays(self) -> Arrays:
        """Return the weights, and the switch rate if one was learned."""
        rate = {} if self.switch_rate is None else {"switch_rate": np.array(self.switch_rate)}
        return {**nest("weights", weights_of(self.module)), **rate}


def _shuffle_talkers(speech: Tensor) -> tuple[Tensor, Tensor]:
    """Return each window's talkers in a random order, and that (window, talker) order."""
    order = torch.rand(speech.shape[:2], device=speech.device).argsort(1)
    return speech.take_along_dim(order[:, :, None, None], 1), order


def weights_of(module: nn.Module) -> Arrays:
    """Return a copy of a module's state dict, as arrays."""
    return {name: value.cpu().numpy().copy() for name, value in module.state_dict().items()}


def load_weights(module: nn.Module, weights: Arrays) -> None:
    """Load what ``weights_of`` gave into a module, which they must fit."""
    try:
        module.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})
    except RuntimeError as error:
        raise InputError(
            f"The stored weights do not fit {type(module).__name__}: {str(error)[:300]} "
            "Use the network, and the settings, that they were trained with."
        ) from error
