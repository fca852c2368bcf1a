"""AdamW through torch's function. Its class loads the compiler, which takes seconds."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from aadkit.store.arrays import Arrays

_STATE = ("exp_avg", "exp_avg_sq", "step")


@dataclass
class AdamW:
    """Updates ``parameters`` at a learning ``rate``, with a weight ``decay``."""

    parameters: list[Tensor]
    rate: float = 0.0
    decay: float = 0.0

    def __post_init__(self) -> None:
        self._states = [
            (torch.zeros_like(p), torch.zeros_like(p), torch.zeros((), device=p.device))
            for p in self.parameters
        ]

    @torch.no_grad()
    def step(self) -> None:
        """One update of those that have a gradient."""
        pairs = zip(self.parameters, self._states, strict=True)
        if rows := [(p, p.grad, *state) for p, state in pairs if p.grad is not None]:
            parameters, gradients, means, squares, counts = map(list, zip(*rows, strict=True))
            adamw(
                *(parameters, gradients, means, squares, [], counts),
                fused=True,
                amsgrad=False,
                beta1=0.9,
                beta2=0.999,
                lr=self.rate,
                weight_decay=self.decay,
                eps=1e-8,
                maximize=False,
            )

    def clear(self) -> None:
        """Drop the gradients."""
        for parameter in self.parameters:
            parameter.grad = None

    def arrays(self, first: int = 0) -> Arrays:
        """For a checkpoint, in which the parameters count from ``first``."""
        return {name: value.cpu().numpy().copy() for name, value in self._named(first).items()}

    def load(self, arrays: Arrays, first: int = 0) -> None:
        """Take back what ``arrays`` gave. A parameter that was never updated may be absent."""
        for name, value in self._named(first).items():
            if name in arrays:
                value.copy_(torch.tensor(arrays[name]))

    def _named(self, first: int) -> dict[str, Tensor]:
        return {
            f"{index}/{name}": value
            for index, state in enumerate(self._states, first)
            for name, value in zip(_STATE, state, strict=True)
        }
