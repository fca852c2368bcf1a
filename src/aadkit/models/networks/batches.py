"""Windows of trials as tensors on the training device."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from aadkit.core import devices
from aadkit.core.attention import UNKNOWN, Array
from aadkit.core.lazy import Signal, SpillBuffer, block_slices, read_blocks
from aadkit.frontend.signals import LazyList, Signals
from aadkit.models.settings import FitSettings
from aadkit.models.windows import mostly_valid, whole_windows

# Signals that take more than this stay in a temporary file, and each batch is read from there.
_RESIDENT_BYTES, _RESIDENT_SHARE = 256 * 2**20, 0.25  # on the host; of a job's share of a card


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
        rows = np.array([ends - samples, np.full(len(ends), UNKNOWN), np.ones(len(ends), int)])
        return cls.at(_sent(eeg, device), _sent(speech, device), rows, samples)

    @classmethod
    def at(cls, eeg: Tensor, speech: Tensor, rows: Array, samples: int) -> "Windows":
        """Make windows into signals from (3, window) ``rows``: the starts, labels and validity."""
        starts, labels, valid = _sent(rows, eeg.device)
        return cls(eeg, speech, starts, labels, valid > 0, samples)

    def __len__(self) -> int:
        return len(self.starts)

    def take(self, rows: Tensor | slice) -> "Windows":
        """Select some of the windows, without copying the signals."""
        chosen = (self.starts[rows], self.labels[rows], self.valid[rows])
        return Windows(self.eeg, self.speech, *chosen, self.samples)

    def cut(self) -> tuple[Tensor, Tensor]:
        """Return a network's inputs: (window, time, column) and (window, talker, time, feature)."""
        rows = (self.starts[:, None] + torch.arange(self.samples, device=self.eeg.device)).flatten()
        eeg, speech = (
            series.index_select(0, rows).unflatten(0, (len(self), self.samples))
            for series in (self.eeg, self.speech)
        )
        return eeg, speech.transpose(1, 2)


def _sent(array: Array, device: torch.device) -> Tensor:
    """Copy an array to a device. CUDA stages it at once, so that need not wait for the card."""
    return torch.as_tensor(array).to(device, non_blocking=device.type == "cuda")


class Batch(NamedTuple):
    """Some windows of a ``WindowStore``, before their samples are read.

    Attributes
    ----------
    talkers
        The number of talkers, which all of its trials share.
    rows : (3, window)
        The first sample of each window among those trials, its label, and 1 if it is usable.
    """

    talkers: int
    rows: Array


class WindowStore:
    """The trials that have a labelled window, laid end to end, so that a batch can draw on all.

    They are kept on the device if they fit, and otherwise in a temporary file. The batches are the
    same either way.

    Parameters
    ----------
    trials, settings, device
        The trials, the settings of the fit, and the device that it runs on.
    every_sample
        Whether it is also to give windows that start at any sample, off the grid of decisions.
    """

    def __init__(
        self,
        trials: LazyList[Signals],
        settings: FitSettings,
        device: torch.device,
        every_sample: bool = False,
    ) -> None:
        self._samples, self._device = settings.samples, device
        self._on_grid: list[Batch] = []
        self._anywhere: list[Batch] = []
        buffers = defaultdict[int, list[SpillBuffer]](lambda: [SpillBuffer(), SpillBuffer()])
        lengths = defaultdict[int, int](int)
        for signals in trials:
            talkers = signals.speech.shape[1]
            grid = _rows(signals, settings, *whole_windows(signals, settings), lengths[talkers])
            if (grid[1] == UNKNOWN).all():
                continue
            self._on_grid.append(Batch(talkers, grid))
            if every_sample:  # they form no sequence, so only the labelled ones are needed
                ends = np.arange(settings.samples, len(signals.eeg) + 1)
                rows = _rows(signals, settings, ends / signals.rate, ends, lengths[talkers])
                self._anywhere.append(Batch(talkers, rows[:, rows[1] != UNKNOWN]))
            for buffer, signal in zip(buffers[talkers], (signals.eeg, signals.speech), strict=True):
                for block in read_blocks(signal):
                    buffer.add(block)
            lengths[talkers] += len(signals.eeg)

        self._waiting = {talkers: [b.signal for b in both] for talkers, both in buffers.items()}
        self._resident: dict[int, list[Tensor]] = {}
        budget: float = _RESIDENT_BYTES
        if device.type != devices.CPU:
            budget = _RESIDENT_SHARE * devices.memory_share(device)
        if sum(signal.nbytes for both in self._waiting.values() for signal in both) <= budget:
            for talkers in list(self._waiting):
                self._resident[talkers] = [_loaded(s, device) for s in self._waiting.pop(talkers)]

    def __len__(self) -> int:
        return len(self._on_grid)

    @property
    def every_sample_count(self) -> int:
        """The number of labelled windows that start at any sample, if those were asked for."""
        return sum(trial.rows.shape[1] for trial in self._anywhere)

    def trials(self, rng: np.random.Generator | None = None) -> list[Batch]:
        """List whole trials with their windows in order. An ``rng`` shuffles the trials."""
        return [self._on_grid[i] for i in (rng.permutation(len(self)) if rng else range(len(self)))]

    def batches(self, size: int, rng: np.random.Generator) -> list[Batch]:
        """List every window once, in shuffled batches of up to ``size``."""
        batches = []
        for talkers, rows in _pooled(self._on_grid, rng):
            rows = rows[:, rng.permutation(count := rows.shape[1])]
            batches += [Batch(talkers, rows[:, n : n + size]) for n in range(0, count, size)]
        return batches

    def random_batches(self, size: int, count: int, rng: np.random.Generator) -> list[Batch]:
        """List ``count`` batches, each of up to ``size`` windows that start at random samples."""
        batches: list[Batch] = []
        seen, total = 0, self.every_sample_count
        for talkers, rows in _pooled(self._anywhere, rng):
            seen += (own := rows.shape[1])
            for _ in range(round(count * seen / total) - len(batches)):
                batches.append(Batch(talkers, rows[:, rng.choice(own, min(size, own), False)]))
        return batches

    def read(self, batch: Batch) -> Windows:
        """Return a batch's windows on the device."""
        if batch.talkers in self._resident:
            eeg, speech = self._resident[batch.talkers]
            return Windows.at(eeg, speech, batch.rows, self._samples)
        starts, length = batch.rows[0], self._samples
        spans, places = [slice(starts.min(), starts.max() + length)], starts - starts.min()
        if places.max() >= len(starts) * length:  # they are scattered, and not one trial's
            spans = [slice(start, start + length) for start in starts]
            places = length * np.arange(len(starts))
        eeg, speech = (
            _sent(np.concatenate([signal[span] for span in spans]), self._device)
            for signal in self._waiting[batch.talkers]
        )
        return Windows.at(eeg, speech, np.vstack([places, batch.rows[1:]]), length)


def _rows(signals: Signals, settings: FitSettings, times: Array, ends: Array, offset: int) -> Array:
    """Return the rows of a ``Batch`` for these windows of a trial that begins at ``offset``."""
    valid = mostly_valid(signals.valid, ends, settings.samples)
    labels = np.where(valid, signals.attended(times, settings.window), UNKNOWN)
    return np.array([offset + ends - settings.samples, labels, valid], np.int64)


def _pooled(trials: list[Batch], rng: np.random.Generator) -> Iterator[Batch]:
    """Yield the windows of all the shuffled trials together, once for each number of talkers."""
    shuffled = [trials[i] for i in rng.permutation(len(trials))]
    for talkers in sorted({trial.talkers for trial in trials}):
        yield Batch(talkers, np.hstack([t.rows for t in shuffled if t.talkers == talkers]))


def _loaded(signal: Signal, device: torch.device) -> Tensor:
    """Copy a signal to a device a block at a time, so that the host need not hold all of it."""
    whole = torch.empty(signal.shape, dtype=torch.float32, device=device)
    for rows in block_slices(signal):
        whole[rows] = torch.as_tensor(signal[rows]).to(device)
    return whole
