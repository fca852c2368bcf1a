"""One training step on 600 s of 64 channels at 128 Hz, against plain layers.

Run: python benchmarks/training_step.py            ESCNet with the CRF loss
     python benchmarks/training_step.py MODEL...   others' convolutions and dropout, on 64 windows
"""

import copy
import math
import sys
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from timing import best_times, show
from torch import nn

from aadkit.models.base import Shape
from aadkit.models.networks.batches import Windows
from aadkit.models.networks.convolution import SameConv
from aadkit.models.networks.training import Trainer
from aadkit.models.networks.trial_run import bare_trainer
from aadkit.models.selection import choose_model
from aadkit.pipeline.config import Config

# Emulated bfloat16 is many times slower than float32, and tells nothing.
PRECISIONS = ["float32", "bfloat16"][: 1 + torch.cpu._is_avx512_bf16_supported()]


def trainer(model: str, window: float, precision: str = "float32") -> Trainer:
    """What `fit` and `evaluate` train with. It clips nothing, so that gradients can be compared."""
    config = Config(
        published=True, hop=window, precision=precision, training={"clip": 1e9, "swap": False}
    )
    learner = config.learner(choose_model(model), "crf", window)
    settings = learner.settings
    shape = Shape(64, settings.samples, bands=5 if settings.frontend.subbands else 1, rate=128)
    return bare_trainer(learner.model.family, settings, shape)


def trial(seconds: int, window: int, columns: int = 64) -> Windows:
    rng, samples = np.random.default_rng(0), 128 * window
    eeg, speech = (
        rng.standard_normal((128 * seconds, *s), np.float32) for s in [(columns,), (2, 1)]
    )
    ends = np.arange(samples, len(eeg) + 1, samples)
    windows = Windows.of(eeg, speech, ends, samples, torch.device("cpu"))
    windows.labels[:] = torch.arange(len(ends)) > len(ends) // 2
    return windows


class Plain(nn.Module):
    """ESCNet as its authors run it: nn.Conv1d, 32 windows at a time, a step-by-step recursion."""

    def __init__(self, tuned: nn.Module, hop: float) -> None:
        super().__init__()
        self.eeg, self.speech = (
            nn.Sequential(*map(self.layer, p)) for p in (tuned.eeg, tuned.speech)
        )
        self.log_temperature = copy.deepcopy(tuned.log_temperature)
        self.switch = nn.Parameter(torch.tensor(0.002 * hop).logit())
        self.optimiser = torch.optim.AdamW(self.parameters(), 3e-3, weight_decay=1e-4)

    @staticmethod
    def layer(tuned: nn.Module) -> nn.Module:
        if not isinstance(tuned, SameConv):
            return copy.deepcopy(tuned)
        sizes = (tuned.in_channels, tuned.out_channels, tuned.kernel_size[0])
        plain = nn.Conv1d(*sizes, padding=sizes[2] // 2, groups=tuned.groups, bias=False)
        plain.load_state_dict(tuned.state_dict())
        return plain

    def forward(self, windows: Windows) -> torch.Tensor:
        margins = []
        for eeg, speech in zip(*(x.split(32) for x in windows.cut()), strict=True):
            x = self.eeg(eeg.transpose(1, 2))
            x = x - x.mean(-1, keepdim=True)
            ys = (self.speech(speech[:, k].transpose(1, 2)) for k in range(2))
            a, b = (
                torch.cosine_similarity(x, y - y.mean(-1, keepdim=True), -1).mean(1) for y in ys
            )
            margins.append((a - b) / self.log_temperature.exp())
        return torch.cat(margins)[:, None] * torch.tensor([1, -1])

    def step(self, windows: Windows) -> None:
        self.optimiser.zero_grad()
        emissions, labels = self(windows).log_softmax(1), windows.labels
        q = 0.5 * self.switch.sigmoid()
        moves = torch.stack([1 - q, q, q, 1 - q]).view(2, 2).log()
        forward = emissions[0] - math.log(2)
        for emission in emissions[1:]:
            forward = (forward[:, None] + moves).logsumexp(0) + emission
        local = emissions.gather(1, labels[:, None]).sum()
        path = local + moves[labels[:-1], labels[1:]].sum() - math.log(2)
        ((5 * (forward.logsumexp(0) - path) - 0.5 * local) / len(labels)).backward()
        nn.utils.clip_grad_norm_(self.parameters(), 1e9)
        self.optimiser.step()


def relative(found: torch.Tensor, expected: torch.Tensor) -> float:
    return ((found - expected).norm() / expected.norm()).item()


def compare(model: str, window: int, windows: Windows, plain: Callable[[], object]) -> None:
    ours = {p: partial(trainer(model, window, p).step, windows, joint=True) for p in PRECISIONS}
    times = best_times(5, plain=plain, **ours)
    for precision in PRECISIONS:
        show(f"{model}, {precision}", times["plain"], times[precision])


def escnet(window: int) -> None:
    windows, ours = trial(600, window), trainer("escnet", window)
    plain = Plain(ours.model.module, window)
    logits = relative(ours.model.run(windows)[0].diff(), plain(windows).diff())
    ours.step(windows, joint=True)
    plain.step(windows)
    theirs = dict(plain.named_parameters())
    gradients = max(
        relative(p.grad, theirs[n].grad) for n, p in ours.model.module.named_parameters()
    )
    print(f"{window} s windows: logits agree to {logits:.0e}, gradients to {gradients:.0e}")
    compare("escnet", window, windows, partial(plain.step, windows))


def other(model: str) -> None:
    """Time a network with and without the CPU routes of its convolutions and its dropout."""
    plain = trainer(model, 1)
    for layer in plain.model.module.modules():
        layer.tuned = False
    windows = trial(64, 1, 320 if plain.settings.frontend.subbands else 64)
    compare(model, 1, windows, partial(plain.step, windows, joint=True))


if __name__ == "__main__":
    torch.set_num_threads(1)
    for name in sys.argv[1:]:
        other(name)
    for seconds in () if sys.argv[1:] else (1, 2, 4):
        escnet(seconds)
