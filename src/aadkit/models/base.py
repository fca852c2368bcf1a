"""What the pipeline asks of every model: a Family fits, and the FittedModel scores windows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from aadkit.core.attention import Array
from aadkit.core.errors import InputError
from aadkit.core.evidence import Evidence
from aadkit.core.options import Options
from aadkit.core.study import Fold
from aadkit.core.trial import TrialInfo
from aadkit.frontend.signals import LazyList, Signals
from aadkit.models.settings import FitSettings
from aadkit.store.arrays import Arrays
from aadkit.store.cache import Cache

OPSET = 18  # of exported graphs
_MOST_NAMED = 40


class NothingToLearn(InputError):
    """The trials cannot teach a model. An inner fold that raises this is passed over."""

    def __init__(
        self,
        message: str = "No training trial has a span with both a known talker and usable EEG. "
        "Fill in the column 'attended', and look for gaps and flat channels with `aadkit inspect`.",
    ) -> None:
        super().__init__(message)


class Unsavable(InputError):
    """What a model has learned is not data. It still decodes, and can be evaluated."""


@dataclass(frozen=True)
class Shape:
    """What a model is built for. It is given EEG (window, samples, bands × channels), band by
    band, and speech (window, talkers, samples, features), at ``rate`` Hz."""

    channels: int
    samples: int
    features: int = 1
    talkers: int = 2
    bands: int = 1
    rate: float = 64.0
    names: tuple[str, ...] = ()

    @property
    def columns(self) -> int:
        """The width of the EEG."""
        return self.channels * self.bands


class Graph(NamedTuple):
    """An ONNX model of a window scorer, and the number of its parameters."""

    onnx: Any
    parameters: int


class Lagged(NamedTuple):
    """(lag, column, component) values, whose lags count up from the ``first``, in samples."""

    values: Array
    first: int = 0


class LinearWeights(NamedTuple):
    """What a linear model can show: its filters for the EEG and for the speech, and how the EEG
    covaries with the first speech feature. A component at one time weighs the EEG that is a lag
    later, and the speech that is a lag earlier."""

    filters: Lagged
    speech_filters: Lagged
    pattern: Lagged


def delay_rows(samples: Array, delay: int) -> Array:
    """The same number of rows, ``delay`` rows later, after zeros."""
    return np.concatenate([np.zeros((delay, *samples.shape[1:])), samples])[: len(samples)]


class FittedModel:
    """Scores windows, and declares what else it can do.

    Attributes:
        context: how many samples before a window its score depends on.
        reach: over how many samples each way its evidence is also ``shifted``; None for not at all.
        scatter: seconds by which the timing of its training recordings differed.
        switch_rate: per second, where training learned one.
        scores_are_logits: false for correlations and the like.
        separable: whether ``components`` does most of its work, so that ``shifted`` is cheap.
        needs_whole_trial: whether a window's score may depend on any other window of its trial.
        reads_speech: false if it decides from the EEG alone.
        adapts, exports: whether it has an ``adapter``, and a ``graph``.
    """

    reach: int | None = None
    scatter = 0.0
    switch_rate: float | None = None
    scores_are_logits = False
    separable = False
    needs_whole_trial = False
    reads_speech = True
    adapts = False
    exports = False

    @property
    def context(self) -> int:
        return 0

    @property
    def past(self) -> int:
        """How many samples before a window its evidence depends on, at any delay."""
        return self.context + (self.reach or 0)

    def score(
        self, eeg: Array, speech: Array, ends: Array, samples: int
    ) -> tuple[Array, Array | None]:
        """Scores (n, talker) and any embedding, for the windows that end before each index.

        ``eeg`` is (time, column) and ``speech`` (time, talker, feature); before them is silence.
        """
        raise NotImplementedError

    def recomputes(self, windows: int, samples: int) -> bool:
        """Whether training on a batch of this size scores it twice, to save memory."""
        return False

    def arrays(self) -> Arrays:
        """All that it has learned. Raises Unsavable if that is not data."""
        raise NotImplementedError

    def components(self, eeg: Array, speech: Array) -> tuple[Array, Array]:
        """The work on each side alone, which the controls' draws can share."""
        return eeg, speech

    def compare(self, response: Array, sound: Array, ends: Array, samples: int) -> Array:
        """Scores (n, talker) from ``components``."""
        return self.score(response, sound, ends, samples)[0]

    def shifted(self, eeg: Array, speech: Array, ends: Array, samples: int, reach: int) -> Array:
        """Scores (n, delay, talker) if the EEG were late by −``reach`` to ``reach`` samples.
        Whichever side is early is held back, so none depends on a later sample."""
        response, sound = self.components(eeg, speech)
        sides = (
            (delay_rows(response, max(0, -delay)), delay_rows(sound, max(0, delay)))
            for delay in range(-reach, reach + 1)
        )
        return np.stack([self.compare(*pair, ends, samples) for pair in sides], axis=1)

    @property
    def linear_weights(self) -> LinearWeights | None:
        """Its weights, if they can be read by channel and lag."""
        return None

    def reconstruct(self, eeg: Array, speech: Array) -> Array | None:
        """(time, feature) attended speech as the next ``context`` samples of EEG give it, if the
        model can. ``speech`` only tells what speech is like."""
        return None

    def adapter(self, rate: float) -> "Adapter":
        """Begin to learn without labels, from signals at this rate."""
        raise NotImplementedError

    def graph(self, example: Arrays) -> Graph:
        """The scorer for windows like the ``eeg`` and ``speech`` of the example."""
        raise NotImplementedError


class Adapter(Protocol):
    """Keeps learning from what is decoded. ``model`` is the newest."""

    model: FittedModel

    def observe(self, eeg: Array, speech: Array, valid: Array, belief: Array) -> None:
        """Take the next (time, ...) samples, and the (talker,) probabilities from before them."""

    def update(self) -> None:
        """Learn from what has been observed."""


@dataclass(frozen=True)
class FitTask:
    """One fit. ``inner`` splits ``trials`` again, and is empty if nothing is to be held out.
    ``key`` stands for the trials and that split. ``prior`` has the arrays of a model to start
    from, if any. ``infos`` name the trials without reading them."""

    settings: FitSettings
    shape: Shape
    trials: LazyList[Signals]
    inner: Sequence[Fold] = ()
    cache: Cache = field(default_factory=Cache)
    key: str = ""
    infos: Sequence[TrialInfo] = ()
    prior: Arrays = field(default_factory=dict)


class Offset(NamedTuple):
    """The seconds by which a trial's EEG is later than its listener's others', at its ``start``
    and at its ``end``, and their standard ``error``."""

    subject: str
    trial: str
    start: float
    end: float
    error: float

    def __str__(self) -> str:
        drift = f" to {1000 * self.end:+.0f}" if self.end != self.start else ""
        found = f"{1000 * self.start:+.0f}{drift} ± {1000 * self.error:.0f} ms"
        return f"subject {self.subject}, trial {self.trial}: {found}"


def on_offsets(offsets: Sequence[Offset]) -> str:
    """A sentence that names corrected recordings."""
    listed = "; ".join(map(str, offsets[:_MOST_NAMED]))
    more = f"; and {len(offsets) - _MOST_NAMED} more" if len(offsets) > _MOST_NAMED else ""
    return (
        "In these training recordings the EEG is late (+), early (-) or drifts against the "
        f"listener's others, and was corrected: {listed}{more}."
    )


@dataclass(frozen=True)
class Fit:
    """A model, one row for each epoch of its training, and evidence that it did not train on.
    ``offsets`` are the training recordings whose timing it corrected."""

    model: FittedModel
    curve: list[dict[str, float]]
    held_out: list[Evidence]
    offsets: Sequence[Offset] = ()


@dataclass(frozen=True)
class Family:
    """How to fit and restore one kind of model, and what is known of it before any fit.

    Attributes:
        defaults: the settings that it starts from, with any of its own under "options".
        published: those that take their place where a paper's are asked for.
        takes_objective: whether it is trained on a loss, and so minds the training settings.
        takes_prior: whether it can start from another fit.
        streams: false if a score may depend on later windows; results are then marked.
        reads_speech: false if it decides from the EEG alone. It then needs no streams, is given
            speech of no features, and gets the controls for such models.
        check: refuses, before any work, settings that this machine cannot run.
    """

    options: type[Options]
    fit: Callable[[FitTask], Fit]
    restore: Callable[[FitSettings, Shape, Arrays], FittedModel]
    defaults: dict[str, Any] = field(default_factory=dict)
    published: dict[str, Any] | None = None
    takes_objective: bool = False
    takes_prior: bool = False
    streams: bool = True
    reads_speech: bool = True
    check: Callable[[FitSettings], None] = lambda settings: None


def check_places(fitted: int, given: int) -> None:
    """Refuse a trial with other talkers than a model knows by their places."""
    if given != fitted:
        raise InputError(
            f"This classifier chooses among {fitted} talkers, and the trial has {given}. Fit one "
            "for each number of talkers, or use another model."
        )


def check_classes(attended: Array) -> None:
    """Refuse (window,) labels from which a model cannot learn the talkers' places."""
    if not len(attended):
        raise NothingToLearn
    if len(set(attended)) < 2:
        raise NothingToLearn(
            f"Every training window attends talker {attended[0] + 1}, and a classifier learns "
            "each talker's place. Give trials in which the others are attended."
        )


def not_in_the_file(what: str) -> InputError:
    """The error for a stored model whose code was not given again."""
    return InputError(
        f"This model is {what} of your own, and a model file holds no code. Give it again: "
        "Decoder.load(path, model=...), or --model module:Name."
    )
