"""The training loop of all networks: cross-entropy and, after a warm-up, the joint CRF loss."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from aadkit.core.errors import InputError
from aadkit.core.progress import with_progress
from aadkit.models.networks.averaging import WeightAverage
from aadkit.models.networks.batches import Windows, WindowStore
from aadkit.models.networks.model import NetworkModel, load_weights, weights_of
from aadkit.models.networks.objectives import crf_loss, cross_entropy, pairwise_wins
from aadkit.models.settings import FitSettings
from aadkit.store.arrays import Arrays, nest, unnest
from aadkit.store.cache import Cache
from aadkit.store.digests import digest

_CHECKPOINT_SECONDS = 20.0
_BATCH, _VALIDATION_BATCH = 64, 128  # windows


class BatchResult(NamedTuple):
    """A batch's loss, and its ``pairwise_wins``."""

    loss: Tensor
    wins: Tensor


def _summary(results: list[BatchResult]) -> tuple[float, float]:
    """Return the mean loss of the batches, and their pairwise accuracy."""
    losses, wins = (torch.stack(parts) for parts in zip(*results, strict=True))
    right, count = wins.sum(0).tolist()
    return losses.mean().item(), right / max(count, 1)


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Make torch deterministic within a block, and leave the caller's random state as it was."""
    cuda = [device] if device.type == "cuda" else []
    with (
        torch.random.fork_rng(cuda),
        torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False),
    ):
        torch.manual_seed(seed)
        yield


@dataclass
class Trainer:
    """Trains a model in place with AdamW, early stopping and checkpoints.

    Attributes
    ----------
    model, settings
        The network, and the settings of the fit.
    trials, validation
        The windows to train on, and those that choose the best epoch.
    cache
        It holds the checkpoints. Training resumes from them, and the objectives ``ce`` and ``crf``
        share the epochs that they have in common.
    key
        A key for the data and the initial weights.
    every_sample
        The training windows that start at any sample, if batches are drawn from them at random.
    curve
        One row for each epoch so far.
    """

    model: NetworkModel
    settings: FitSettings
    trials: WindowStore
    validation: WindowStore
    cache: Cache
    key: str
    every_sample: WindowStore | None = None
    curve: list[dict[str, float]] = field(default_factory=list)
    _best: Arrays = field(default_factory=dict)

    def __post_init__(self) -> None:
        training = self.settings.training
        # The switch probability is 0.5 × sigmoid of this, which keeps it below one half.
        start = min(2 * training.switch_rate * self.settings.hop, 0.99)
        self._switch = nn.Parameter(torch.tensor(start, device=self.model.device).logit())
        # Strong decay is for the weights. It would drag the switch probability up to a quarter.
        decay = min(training.weight_decay, 1e-4)
        groups: list[dict[str, Any]] = [
            {"params": list(self.model.module.parameters())},
            {"params": [self._switch], "weight_decay": decay},
        ]
        self._optimiser = torch.optim.AdamW(groups, fused=True)
        # With more data than `updates` batches cover, an epoch grows to cover it once. Decay and
        # the average then slow down with it, so that they never forget most of the data.
        self._epoch_stretch = 1.0
        if self.every_sample:
            cover = self.every_sample.count / self.settings.samples / (training.batch or _BATCH)
            self._epoch_stretch = max(1, cover / training.updates)
        self._average = WeightAverage(self.model.module, training.average * self._epoch_stretch)
        self._set_rates(1.0, 1.0)

    def _set_rates(self, share: float, pace: float) -> None:
        """Set the learning rates to a ``share`` of the full one, the weights' times ``pace``."""
        training, (weights, switch) = self.settings.training, self._optimiser.param_groups
        switch["lr"] = share * training.learning_rate
        weights["lr"] = pace * share * training.learning_rate
        weights["weight_decay"] = training.weight_decay / self._epoch_stretch

    def train(self) -> list[dict[str, float]]:
        """Run the remaining epochs, and return one row for each epoch."""
        training = self.settings.training
        own_key, warm_up_key = self._checkpoint_keys()
        if checkpoint := self.cache.get(own_key) or self.cache.get(warm_up_key):
            self._restore(*checkpoint)
        saved = time.monotonic()
        for epoch in with_progress(range(len(self.curve), training.epochs), "Training epochs"):
            warming = self.settings.objective == "crf" and epoch <= training.warmup_epochs
            if not warming and self._epochs_since_best() >= training.patience > 0:
                break
            self._epoch(epoch)
            if epoch + 1 == training.warmup_epochs:
                self.cache.put(warm_up_key, self._checkpoint(), {"curve": self.curve})
            if time.monotonic() - saved > _CHECKPOINT_SECONDS:
                self.cache.put(own_key, self._checkpoint(), {"curve": self.curve})
                saved = time.monotonic()
        self._load(self._final_weights())
        kept = len(self.curve) - (self._epochs_since_best() if self._best else 0)
        self.curve = [row | {"kept": float(row["epoch"] == kept)} for row in self.curve]
        if self.settings.objective == "crf":
            self.model.switch_rate = self._switch_rate()
        self.cache.drop(own_key)
        return self.curve

    def _checkpoint_keys(self) -> tuple[str, str]:
        return (
            digest("checkpoint", self.key, self.settings.model_dump()),
            digest("warm-up", self.key, *self.settings.warmup_key()),
        )

    def _is_joint(self, epoch: int) -> bool:
        return self.settings.objective == "crf" and epoch >= self.settings.training.warmup_epochs

    def _epoch(self, epoch: int) -> None:
        training, joint = self.settings.training, self._is_joint(epoch)
        if joint:
            done = (epoch - training.warmup_epochs) / (training.epochs - training.warmup_epochs)
            self._set_rates((1 + math.cos(math.pi * done)) / 2, training.crf_pace)
            if not done and training.updates:  # go on from the warm-up's best, not its last
                self._load(self._final_weights())
                self._average.restart()

        # Each epoch has its own seed, so a resumed run needs no stored random state.
        rng = np.random.default_rng([self.settings.seed, epoch])
        batches = self._batches(joint, rng)
        self.model.module.train()
        with seeded(int(rng.integers(2**31)), self.model.device):
            results = [self.step(batch, joint) for batch in batches]
        loss, accuracy = _summary(results)
        if not math.isfinite(loss):
            raise InputError(
                f"Training diverged in epoch {epoch + 1}. Lower training.learning_rate, and check "
                "that the signals are scaled."
            )
        updates = len(results) + (self.curve[-1]["updates"] if self.curve else 0)
        row = {"epoch": epoch + 1, "joint": float(joint), "loss": loss}
        row |= {"accuracy": accuracy, "updates": updates}
        if joint:
            row["switch_rate"] = self._switch_rate()
        if len(self.validation):
            self.model.module.eval()
            with torch.no_grad(), self._average.applied():
                validated = [self._loss(batch, joint) for batch in self._validation_batches(joint)]
            row["validation_loss"], row["validation_accuracy"] = _summary(validated)
        self.curve.append(row)
        if training.patience and len(self.validation) and self._epochs_since_best() == 0:
            with self._average.applied():
                self._best = self._current_weights()

    def _batches(self, joint: bool, rng: np.random.Generator) -> Iterator[Windows]:
        training = self.settings.training
        if self.every_sample and not joint:
            count = round(training.updates * self._epoch_stretch)
            return self.every_sample.random_batches(training.batch or _BATCH, count, rng)
        whole = joint or not training.batch
        return self.trials.trials(rng) if whole else self.trials.batches(training.batch, rng)

    def _validation_batches(self, joint: bool) -> Iterator[Windows]:
        if joint or not self.settings.training.negatives:
            return self.validation.trials()
        return self.validation.batches(_VALIDATION_BATCH, np.random.default_rng(0))

    def step(self, batch: Windows, joint: bool) -> BatchResult:
        """Make one update, with the CRF loss if it is ``joint``.

        The result comes back as tensors, so that it never waits for the device.
        """
        training = self.settings.training
        self._optimiser.zero_grad()
        loss, wins = self._loss(batch, joint, training.swap)
        loss.backward()
        if training.clip:
            for group in self._optimiser.param_groups:
                nn.utils.clip_grad_norm_(group["params"], training.clip)
        self._optimiser.step()
        self._average.update()
        return BatchResult(loss.detach(), wins)

    def _loss(self, batch: Windows, joint: bool, swap: bool = False) -> BatchResult:
        training, bfloat16 = self.settings.training, self.settings.precision == "bfloat16"
        with torch.autocast(self.model.device.type, torch.bfloat16, enabled=bfloat16):
            if training.negatives and not joint:
                logits, labels = self.model.contrastive_logits(batch, swap)
            else:
                logits, labels = self.model.run(batch, swap)[0], batch.labels
        loss = cross_entropy(logits, labels)
        if joint:
            switch = self._switch if training.learn_rate else self._switch.detach()
            sequence = crf_loss(logits, labels, 0.5 * switch.sigmoid())
            loss = training.crf_weight * sequence + training.ce_weight * loss
        return BatchResult(loss, pairwise_wins(logits, labels))

    def _switch_rate(self) -> float:
        return 0.5 * self._switch.sigmoid().item() / self.settings.hop

    def _epochs_since_best(self) -> int:
        """Count the epochs since the best on validation, within the warm-up or after it.

        The figures of the two phases cannot be compared. Against a whole batch's speech, accuracy
        is steady enough to go by. The loss would stop too soon there, as it also rises when the
        network merely grows overconfident.
        """
        rows = [r for r in self.curve if r["joint"] == self.curve[-1]["joint"]]
        losses = [
            -r["validation_accuracy"]
            if self.settings.training.negatives and not r["joint"]
            else r["validation_loss"]
            for r in rows
            if "validation_loss" in r
        ]
        return len(losses) - 1 - int(np.argmin(losses)) if losses else 0

    def _final_weights(self) -> Arrays:
        """Return the best epoch's weights if those are kept, and otherwise the last epoch's."""
        with self._average.applied():
            return self._best or self._current_weights()

    def _current_weights(self) -> Arrays:
        switch = self._switch.detach().cpu().numpy().copy()
        return {**nest("weights", weights_of(self.model.module)), "switch": switch}

    def _load(self, learned: Arrays) -> None:
        load_weights(self.model.module, unnest("weights", learned))
        self._switch.data.copy_(torch.tensor(learned["switch"]))

    def _checkpoint(self) -> Arrays:
        moments = {
            f"{index}/{name}": value.cpu().numpy().copy()
            for index, state in self._optimiser.state_dict()["state"].items()
            for name, value in state.items()
        }
        weights = nest("now", self._current_weights()) | nest("best", self._best)
        return weights | nest("average", self._average.arrays()) | nest("adam", moments)

    def _restore(self, arrays: Arrays, header: dict[str, Any]) -> None:
        self._load(unnest("now", arrays))
        self._average.load(unnest("average", arrays))
        self._best, self.curve = unnest("best", arrays), header["curve"]
        moments: dict[int, dict[str, Tensor]] = defaultdict(dict)
        for key, value in unnest("adam", arrays).items():
            index, name = key.split("/")
            moments[int(index)][name] = torch.tensor(value)
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": moments})
