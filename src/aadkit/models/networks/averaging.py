"""An exponential moving average of a network's weights, which decodes better than the last ones."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn

from aadkit.store.arrays import Arrays


class WeightAverage:
    """Averages a module's weights with a time constant of ``updates``. With 0 it does nothing."""

    def __init__(self, module: nn.Module, updates: float) -> None:
        self._step_size = 1 / updates if updates else 0.0
        state = module.state_dict() if updates else {}
        self._live = {name: value for name, value in state.items() if value.is_floating_point()}
        self._mean = {name: value.clone() for name, value in self._live.items()}

    def update(self) -> None:
        """Move the average toward the current weights."""
        for name, mean in self._mean.items():
            mean.lerp_(self._live[name], self._step_size)

    def restart(self) -> None:
        """Set the average to the current weights."""
        for name, mean in self._mean.items():
            mean.copy_(self._live[name])

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Give the network the averaged weights for the length of a block."""
        current = {name: value.clone() for name, value in self._live.items()}
        for name, value in self._live.items():
            value.copy_(self._mean[name])
        try:
            yield
        finally:
            for name, value in self._live.items():
                value.copy_(current[name])

    def arrays(self) -> Arrays:
        """Return a copy of the average, for a checkpoint."""
        return {name: mean.cpu().numpy().copy() for name, mean in self._mean.items()}

    def load(self, arrays: Arrays) -> None:
        """Restore the average from what ``arrays`` gave."""
        for name, mean in self._mean.items():
            mean.copy_(torch.tensor(arrays[name]))
