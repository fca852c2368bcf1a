"""Windows of trials as tensors on the training device."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from aadkit.core.attention import UNKNOWN, Array
from aadkit.core.lazy import read_all
from aadkit.frontend.signals import LazyList, Signals
from aadkit.models.settings import FitSettings
from aadkit.models.windows import mostly_valid, whole_windows

_RESIDENT_BYTES = 256 * 2**20  # of trials that stay in memory; the rest are read when needed
_SHUFFLE_BYTES = 64 * 2**20  # of trials whose windows are shuffled together


@dataclass(frozen=True)
class Windows:
    """Windows into continuous signals. Overlapping windows share their samples.

    Attributes
    ----------
    eeg : (time, column)
        The continuous EEG.
    speech : (time, talker, feature)
        The continuous speech.
    starts, labels, valid : (window,)
        The first sample of each window, its attended talker or −1, and whether it is usable.
    samples
        The length of a window.
    """

    eeg: Tensor
    speech: Tensor
    starts: Tensor
    labels: Tensor
    valid: Tensor
    samples: int

    @classmethod
    def of(
        cls, eeg: Array, speech: Array, ends: Array, samples: int, device: torch.device
    ) -> "Windows":
        """Make valid, unlabelled windows on a device, each ending just before one of ``ends``."""
        arrays = (
            eeg,
            speech,
            ends - samples,
            np.full(len(ends), UNKNOWN),
            np.ones(len(ends), bool),
        )
        x, y, starts, labels, valid = (torch.as_tensor(a, device=device) for a in arrays)
        return cls(x, y, starts, labels, valid, samples)

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def size(self) -> int:
        """The number of bytes in the signals."""
        return self.eeg.nbytes + self.speech.nbytes

    def take(self, rows: Tensor | slice) -> "Windows":
        """Select some of the windows, without copying the signals."""
        chosen = (self.starts[rows], self.labels[rows], self.valid[rows])
        return Windows(self.eeg, self.speech, *chosen, self.samples)

    def cut(self) -> tuple[Tensor, Tensor]:
        """Return a network's inputs: (window, time, column) and (window, talker, time, feature)."""
        eeg, speech = (
            series.unfold(0, self.samples, 1).movedim(-1, 1).index_select(0, self.starts)
            for series in (self.eeg, self.speech)
        )
        return eeg, speech.transpose(1, 2)


class WindowStore:
    """The windows of those trials that have a labelled one, kept on the device as far as they fit.

    Parameters
    ----------
    trials, settings, device
        The trials, the settings of the fit, and the device that it runs on.
    every_sample
        Whether a window starts at every sample, and not on the grid of decisions.
    """

    def __init__(
        self,
        trials: LazyList[Signals],
        settings: FitSettings,
        device: torch.device,
        every_sample: bool = False,
    ) -> None:
        self._settings, self._device, self._every_sample = settings, device, every_sample
        self.count = 0  # of all trials' windows
        budget = _RESIDENT_BYTES
        if device.type == "cuda":
            budget = torch.cuda.mem_get_info(device)[0] // 3
        self._resident: dict[int, Windows] = {}
        usable: list[int] = []
        for i, signals in enumerate(trials):
            windows = self._windows(signals)
            if (windows.labels != UNKNOWN).any():
                if (budget := budget - windows.size) >= 0:
                    self._resident[len(usable)] = windows
                usable.append(i)
                self.count += len(windows)
        self._trials = trials.take(usable)

    def _windows(self, signals: Signals) -> Windows:
        settings = self._settings
        times, ends = whole_windows(signals, settings)
        if self._every_sample:
            ends = np.arange(settings.samples, len(signals.eeg) + 1)
            times = ends / signals.rate
        valid = mostly_valid(signals.valid, ends, settings.samples)
        labels = np.where(valid, signals.attended(times, settings.window), UNKNOWN)
        if self._every_sample:  # they form no sequence, so only the labelled ones are needed
            ends, valid, labels = (series[labels != UNKNOWN] for series in (ends, valid, labels))
        eeg, speech = read_all(signals.eeg), read_all(signals.speech)
        return replace(
            Windows.of(eeg, speech, ends, settings.samples, self._device),
            labels=torch.as_tensor(labels, device=self._device),
            valid=torch.as_tensor(valid, device=self._device),
        )

    def __len__(self) -> int:
        return len(self._trials)

    def trials(self, rng: np.random.Generator | None = None) -> Iterator[Windows]:
        """Yield whole trials with their windows in order. An ``rng`` shuffles the trials."""
        for i in rng.permutation(len(self)) if rng else range(len(self)):
            yield self._resident[i] if i in self._resident else self._windows(self._trials[i])

    def batches(self, size: int, rng: np.random.Generator) -> Iterator[Windows]:
        """Yield every window once, in shuffled batches of up to ``size``."""
        for buffer in self._shuffle_buffers(rng):
            order = torch.as_tensor(rng.permutation(len(buffer)), device=self._device)
            yield from map(buffer.take, order.split(size))

    def random_batches(self, size: int, count: int, rng: np.random.Generator) -> Iterator[Windows]:
        """Yield ``count`` batches, each of up to ``size`` windows that are drawn at random."""
        seen = drawn = 0
        for buffer in self._shuffle_buffers(rng):
            seen += len(buffer)
            while drawn < round(count * seen / self.count):
                rows = rng.choice(len(buffer), min(size, len(buffer)), replace=False)
                yield buffer.take(torch.as_tensor(rows, device=self._device))
                drawn += 1

    def _shuffle_buffers(self, rng: np.random.Generator) -> Iterator[Windows]:
        """Yield the shuffled trials, joined as many at a time as fit the shuffle buffer."""
        buffer: list[Windows] = []
        for count, trial in enumerate(self.trials(rng), 1):
            buffer.append(trial)
            if count == len(self) or sum(t.size for t in buffer) >= _SHUFFLE_BYTES:
                for talkers in sorted({t.speech.shape[1] for t in buffer}):
                    yield _join([t for t in buffer if t.speech.shape[1] == talkers])
                buffer = []


def _join(trials: list[Windows]) -> Windows:
    offsets = np.cumsum([0, *(len(trial.eeg) for trial in trials)]).tolist()
    return Windows(
        torch.cat([trial.eeg for trial in trials]),
        torch.cat([trial.speech for trial in trials]),
        torch.cat([trial.starts + at for trial, at in zip(trials, offsets, strict=False)]),
        torch.cat([trial.labels for trial in trials]),
        torch.cat([trial.valid for trial in trials]),
        trials[0].samples,
    )
