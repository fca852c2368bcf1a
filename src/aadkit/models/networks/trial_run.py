"""A trial run of a network on a device: its first update against the host's, and its speed."""

import time
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from aadkit.core import devices
from aadkit.frontend.signals import LazyList
from aadkit.models.base import Family, Shape
from aadkit.models.networks.batches import Windows, WindowStore
from aadkit.models.networks.model import NetworkModel
from aadkit.models.networks.training import Trainer
from aadkit.models.settings import FitSettings
from aadkit.store.cache import Cache

_COMPARED_WINDOWS, _TIMED_WINDOWS, _TIMED_SECONDS = 8, 64, 1.0


class TrialRun(NamedTuple):
    """How a network fared on a device.

    Attributes
    ----------
    difference
        The relative distance of its gradient under the CRF loss from that on the host.
    repeats
        Whether a second run from the same seed gave the same bits.
    windows_per_second
        The pace of its training, in batches of 64.
    """

    difference: float
    repeats: bool
    windows_per_second: float


def trial_run(family: Family, settings: FitSettings, shape: Shape) -> TrialRun:
    """Train a network briefly on noise, on the device that the ``settings`` name."""
    host = settings.model_copy(update={"device": devices.CPU})
    expected, found = (_gradient(family, own, shape, at_random=False) for own in (host, settings))
    first, second = (_gradient(family, settings, shape, at_random=True) for _ in range(2))
    difference = float((found - expected).norm() / expected.norm())
    return TrialRun(difference, torch.equal(first, second), _pace(family, settings, shape))


def bare_trainer(family: Family, settings: FitSettings, shape: Shape) -> Trainer:
    """Return the trainer of a new network, without data, whose ``step`` is given its batches."""
    model = family.restore(settings, shape, {})
    assert isinstance(model, NetworkModel)
    nothing = WindowStore(LazyList([]), settings, model.device)
    return Trainer(model, settings, nothing, nothing, Cache(), "")


def _noise(shape: Shape, count: int, device: torch.device) -> Windows:
    rng, length = np.random.default_rng(0), count * shape.samples
    sizes = (length, shape.columns), (length, shape.talkers, shape.features)
    eeg, speech = (torch.as_tensor(rng.standard_normal(s, np.float32)).to(device) for s in sizes)
    windows = np.arange(count)
    rows = np.array([shape.samples * windows, 2 * windows // count, np.ones(count, int)])
    return Windows.at(eeg, speech, rows, shape.samples)


def _gradient(family: Family, settings: FitSettings, shape: Shape, at_random: bool) -> Tensor:
    """Return the first update's gradient. Dropout and swaps happen only ``at_random``."""
    trainer = bare_trainer(family, settings, shape)
    module, device = trainer.model.module, trainer.model.device
    if not at_random:
        training = settings.training.model_copy(update={"swap": False})
        trainer.settings = settings.model_copy(update={"training": training})
        for layer in module.modules():
            if isinstance(layer, nn.modules.dropout._DropoutNd):
                layer.p = 0.0
    with devices.seeded(settings.seed, device):
        trainer.step(_noise(shape, _COMPARED_WINDOWS, device), joint=True)
    return torch.cat([p.grad.flatten() for p in module.parameters() if p.grad is not None]).cpu()


def _pace(family: Family, settings: FitSettings, shape: Shape) -> float:
    trainer = bare_trainer(family, settings, shape)
    windows, count = _noise(shape, _TIMED_WINDOWS, trainer.model.device), 0
    with devices.seeded(settings.seed, trainer.model.device):
        trainer.step(windows, joint=False).loss.item()  # the first also chooses the kernels
        start = time.perf_counter()
        while (seconds := time.perf_counter() - start) < _TIMED_SECONDS:
            trainer.step(windows, joint=False).loss.item()
            count += len(windows)
    return count / seconds
