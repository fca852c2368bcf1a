"""Cutting windows and running inner folds for users' models, which know nothing of either."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from aadkit.core import limits
from aadkit.core.attention import Array
from aadkit.core.errors import InputError
from aadkit.core.lazy import read_all
from aadkit.frontend.signals import LazyList, Signals
from aadkit.models.base import Fit, FitTask, FittedModel, NothingToLearn, Shape
from aadkit.models.settings import FitSettings
from aadkit.models.windows import labelled_windows, score_trial, windows

_BLOCK_WINDOWS = 512  # windows
SIZE_REMEDY = "Give fewer trials or channels, or a lower frontend.rate."


@dataclass(frozen=True, eq=False)
class Windows:
    """Windows of the front end's output. They never carry labels.

    Attributes
    ----------
    eeg : (window, time, column)
        The columns are the ``channels``, band by band.
    speech : (window, talker, time, feature)
        It is None for a model that reads no speech.
    rate
        The sampling rate in Hz.
    channels
        The names of the electrodes.
    talkers
        The number of talkers.
    """

    eeg: Array
    speech: Array | None
    rate: float
    channels: tuple[str, ...]
    talkers: int

    def __len__(self) -> int:
        return len(self.eeg)


@dataclass(frozen=True)
class WindowCutter:
    """Cuts windows that begin ``context`` samples early, with zeros before a trial's start.

    It is called with the (time, column) EEG, the (time, talker, feature) speech, and the (window,)
    index just past each window.
    """

    shape: Shape
    context: int
    reads_speech: bool

    def __call__(self, eeg: Array, speech: Array, ends: Array) -> Windows:
        length = self.shape.samples + self.context

        def cut(series: Array) -> Array:
            # Indices before the start wrap around to the zeros that are appended here.
            if len(ends) and ends.min() < length:
                series = np.concatenate(
                    [series, np.zeros((length, *series.shape[1:]), series.dtype)]
                )
            return np.moveaxis(windows(series, ends, length), -1, -2)

        speech_windows = cut(speech) if self.reads_speech else None
        return Windows(cut(eeg), speech_windows, self.shape.rate, self.shape.names, speech.shape[1])

    def in_blocks(self, eeg: Array, speech: Array, ends: Array) -> Iterator[Windows]:
        """Yield the same windows as a call does, in blocks of bounded size."""
        return (
            self(eeg, speech, ends[n : n + _BLOCK_WINDOWS])
            for n in range(0, len(ends), _BLOCK_WINDOWS)
        )

    def labelled(self, trials: LazyList[Signals], settings: FitSettings) -> tuple[Windows, Array]:
        """Return all labelled, mostly valid windows of the trials, and their (window,) talkers."""
        parts, labels, size = [], [], 0
        for signals in trials:
            _, ends, attended = labelled_windows(signals, settings)
            if len(ends):
                parts.append(self(read_all(signals.eeg), read_all(signals.speech), ends))
                labels.append(attended)
                size += sum(a.size for a in (parts[-1].eeg, parts[-1].speech) if a is not None)
                limits.check("values to learn from", size, limits.TRAINING_VALUES, SIZE_REMEDY)
        if not parts:
            raise NothingToLearn
        if len(counts := {part.talkers for part in parts}) > 1:
            raise InputError(
                f"The trials have {' and '.join(map(str, sorted(counts)))} talkers, and this model "
                "takes all its windows at once. Give it trials with one number of talkers."
            )
        eeg = [part.eeg for part in parts]
        speech_windows = [p.speech for p in parts if p.speech is not None]
        speech = np.concatenate(speech_windows) if speech_windows else None
        joined = replace(parts[0], eeg=np.concatenate(eeg), speech=speech)
        return joined, np.concatenate(labels)


def fit_out_of_fold(task: FitTask, fit: Callable[[LazyList[Signals]], FittedModel]) -> Fit:
    """Call ``fit`` on all the trials, and again without each inner fold for held-out evidence."""
    model, held_out = fit(task.trials), []
    for fold in task.inner:
        with suppress(NothingToLearn):
            fold_model = fit(task.trials.take(fold.train))
            held_out += [score_trial(fold_model, task.settings, task.trials[i]) for i in fold.test]
    return Fit(model, [], held_out)
