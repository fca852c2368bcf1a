"""The training loop of all networks: cross-entropy and, after a warm-up, the joint CRF loss."""

import math
import time
from collections import defaultdict
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from aadkit.core import devices
from aadkit.core.attention import Array
from aadkit.core.errors import InputError
from aadkit.core.progress import with_progress
from aadkit.models.networks.averaging import WeightAverage
from aadkit.models.networks.batches import Batch, Windows, WindowStore
from aadkit.models.networks.model import NetworkModel, load_weights, weights_of
from aadkit.models.networks.objectives import crf_loss, cross_entropy, pairwise_wins
from aadkit.models.settings import FitSettings
from aadkit.store.arrays import Arrays, nest, unnest
from aadkit.store.cache import Cache
from aadkit.store.digests import digest

# Checkpoints come so many times their own duration apart, within these bounds in seconds.
_CHECKPOINT_SPACING, _CHECKPOINT_SECONDS = 50, (5.0, 60.0)
_BATCH, _VALIDATION_BATCH = 64, 128  # windows


class BatchResult(NamedTuple):
    """A batch's loss, and its ``pairwise_wins``."""

    loss: Tensor
    wins: Tensor


def _on_host(results: list[BatchResult]) -> Array:
    """Wait for the device once, and return a (batch, 3) row for each: its loss and its wins."""
    rows = [torch.cat([loss[None], wins]) for loss, wins in results]
    return torch.stack(rows).cpu().numpy() if rows else np.zeros((0, 3), np.float32)


def _summary(rows: Array) -> tuple[float, float]:
    """Return the mean loss and the pairwise accuracy of such rows."""
    loss, right, count = rows.sum(axis=0, dtype=float).tolist()
    return loss / len(rows), right / max(count, 1)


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
        It holds the checkpoints, which come by the clock and so also within an epoch. Training
        resumes from them, and the objectives ``ce`` and ``crf`` share their common epochs.
    key
        A key for the data and the initial weights.
    curve
        One row for each epoch so far.
    """

    model: NetworkModel
    settings: FitSettings
    trials: WindowStore
    validation: WindowStore
    cache: Cache
    key: str
    curve: list[dict[str, float]] = field(default_factory=list)
    _best: Arrays = field(default_factory=dict)

    def __post_init__(self) -> None:
        training = self.settings.training
        # The switch probability is 0.5 × sigmoid of this, which keeps it below one half.
        start = min(2 * training.switch_rate * self.settings.hop, 0.99)
        self._switch = nn.Parameter(torch.tensor(start).logit().to(self.model.device))
        # Strong decay is for the weights. It would drag the switch probability up to a quarter.
        decay = min(training.weight_decay, 1e-4)
        groups: list[dict[str, Any]] = [
            {"params": list(self.model.module.parameters())},
            {"params": [self._switch], "weight_decay": decay},
        ]
        self._optimiser = devices.adamw(groups, self.model.device)
        # With more data than `updates` batches cover, an epoch grows to cover it once. Decay and
        # the average then slow down with it, so that they never forget most of the data.
        self._epoch_stretch = 1.0
        if training.updates:
            cover = (
                self.trials.every_sample_count / self.settings.samples / (training.batch or _BATCH)
            )
            self._epoch_stretch = max(1, cover / training.updates)
        self._average = WeightAverage(self.model.module, training.average * self._epoch_stretch)
        self._set_rates(1.0, 1.0)
        # The rows of ``_on_host`` for the epoch under way, and the random state after the last.
        self._done, self._random = _on_host([]), dict[str, Tensor]()
        self._next_checkpoint = time.monotonic() + _CHECKPOINT_SECONDS[0]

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
        for epoch in with_progress(range(len(self.curve), training.epochs), "Training epochs"):
            warming = self.settings.objective == "crf" and epoch <= training.warmup_epochs
            if not warming and self._epochs_since_best() >= training.patience > 0:
                break
            self._epoch(epoch)
            if epoch + 1 == training.warmup_epochs:
                self._save(warm_up_key)
            if self._is_due():
                self._save(own_key)
        self._load(self._final_weights())
        kept = len(self.curve) - (self._epochs_since_best() if self._best else 0)
        self.curve = [row | {"kept": float(row["epoch"] == kept)} for row in self.curve]
        if self.settings.objective == "crf":
            self.model.switch_rate = self._switch_rate()
        return self.curve

    def drop_checkpoint(self) -> None:
        """Delete the checkpoint, once the trained model is safe. The warm-up's stays for others."""
        self.cache.drop(self._checkpoint_keys()[0])

    def _is_due(self) -> bool:
        return bool(self.cache.folder) and time.monotonic() > self._next_checkpoint

    def _save(self, key: str) -> None:
        start = time.monotonic()
        self.cache.put(key, self._checkpoint(), {"curve": self.curve})
        now = time.monotonic()
        self._next_checkpoint = now + np.clip(
            _CHECKPOINT_SPACING * (now - start), *_CHECKPOINT_SECONDS
        )

    def _checkpoint_keys(self) -> tuple[str, str]:
        return (
            digest("checkpoint", self.key, self.settings.key),
            digest("warm-up", self.key, *self.settings.warmup_key()),
        )

    def _is_joint(self, epoch: int) -> bool:
        return self.settings.objective == "crf" and epoch >= self.settings.training.warmup_epochs

    def _epoch(self, epoch: int) -> None:
        training, joint = self.settings.training, self._is_joint(epoch)
        if joint:
            done = (epoch - training.warmup_epochs) / (training.epochs - training.warmup_epochs)
            self._set_rates((1 + math.cos(math.pi * done)) / 2, training.crf_pace)
            # The joint epochs go on from the warm-up's best weights, not its last.
            if training.updates and not (done or len(self._done)):
                self._load(self._final_weights())
                self._average.restart()

        results = self._updates(epoch, joint)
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
                batches = map(self.validation.read, self._validation_batches(joint))
                validated = _on_host([self._loss(batch, joint) for batch in batches])
            row["validation_loss"], row["validation_accuracy"] = _summary(validated)
        self.curve.append(row)
        if training.patience and len(self.validation) and self._epochs_since_best() == 0:
            with self._average.applied():
                self._best = self._current_weights()

    def _updates(self, epoch: int, joint: bool) -> Array:
        """Make an epoch's remaining updates, and return the rows of ``_on_host`` for all."""
        # Each epoch has its own seed, so its batches can be dealt again after a restart.
        rng, device = np.random.default_rng([self.settings.seed, epoch]), self.model.device
        seed, results = int(rng.integers(2**31)), []
        batches = self._batches(joint, rng)[len(self._done) :]
        self.model.module.train()
        with devices.seeded(seed, device):
            if self._random:
                devices.set_random_state(device, self._random)
            for batch in with_progress(batches, f"Updates of epoch {epoch + 1}"):
                results.append(self.step(self.trials.read(batch), joint))
                if self._is_due():
                    self._done, results = np.vstack([self._done, _on_host(results)]), []
                    self._random = devices.random_state(device)
                    self._save(self._checkpoint_keys()[0])
        rows = np.vstack([self._done, _on_host(results)])
        self._done, self._random = _on_host([]), {}
        return rows

    def _batches(self, joint: bool, rng: np.random.Generator) -> list[Batch]:
        training = self.settings.training
        if training.updates and not joint:
            count = round(training.updates * self._epoch_stretch)
            return self.trials.random_batches(training.batch or _BATCH, count, rng)
        whole = joint or not training.batch
        return self.trials.trials(rng) if whole else self.trials.batches(training.batch, rng)

    def _validation_batches(self, joint: bool) -> list[Batch]:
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
        with torch.autocast(self.model.device.type, torch.bfloat16) if bfloat16 else nullcontext():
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
        random = {kind: state.numpy() for kind, state in self._random.items()}
        optimiser = nest("average", self._average.arrays()) | nest("adam", moments)
        return weights | optimiser | nest("random", random) | {"done": self._done}

    def _restore(self, arrays: Arrays, header: dict[str, Any]) -> None:
        self._load(unnest("now", arrays))
        self._average.load(unnest("average", arrays))
        self._best, self.curve = unnest("best", arrays), header["curve"]
        self._done = arrays["done"]
        self._random = {kind: torch.tensor(s) for kind, s in unnest("random", arrays).items()}
        moments: dict[int, dict[str, Tensor]] = defaultdict(dict)
        for key, value in unnest("adam", arrays).items():
            index, name = key.split("/")
            moments[int(index)][name] = torch.tensor(value)
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": moments})
