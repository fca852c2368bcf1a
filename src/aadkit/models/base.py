"""What the pipeline asks of every model: a Family fits, and the FittedModel scores windows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from aadkit.core.attention import Array
from aadkit.core.display import first_few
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
    """The dimensions that a model is built for.

    It is given EEG as (window, samples, bands × channels), band by band, and speech as (window,
    talkers, samples, features), at ``rate`` Hz. ``names`` are the channels' names.
    """

    channels: int
    samples: int
    features: int = 1
    talkers: int = 2
    bands: int = 1
    rate: float = 64.0
    names: tuple[str, ...] = ()

    @property
    def columns(self) -> int:
        """The number of columns in the EEG."""
        return self.channels * self.bands


class Graph(NamedTuple):
    """An ONNX model of a window scorer, and the number of its parameters."""

    onnx: Any
    parameters: int


class Lagged(NamedTuple):
    """Values by (lag, column, component), whose lags count up from the ``first``, in samples."""

    values: Array
    first: int = 0


class LinearWeights(NamedTuple):
    """The weights that a linear model can show.

    Attributes
    ----------
    filters, speech_filters
        Its backward and forward filters. A component at one time weighs the EEG that is a lag
        later, and the speech that is a lag earlier.
    pattern
        The activation pattern: how the EEG covaries with the first speech feature.
    """

    filters: Lagged
    speech_filters: Lagged
    pattern: Lagged


def delay_rows(samples: Array, delay: int) -> Array:
    """Delay a (time, ...) signal by so many rows. It keeps its length, and starts with zeros."""
    if not delay:
        return samples
    return np.concatenate([np.zeros((delay, *samples.shape[1:])), samples])[: len(samples)]


class FittedModel:
    """Scores windows of EEG against each talker, and declares what else it can do.

    Attributes
    ----------
    reach
        Over how many samples each way its evidence is also ``shifted``; None for not at all.
    scatter
        The seconds by which the timing of its training recordings differed.
    switch_rate
        The switches per second, where training learned that.
    scores_are_logits
        False for correlations and the like.
    scores_add
        Whether the score of talkers who take turns is the sum of their scores.
    separable
        Whether ``components`` does most of its work, so that ``shifted`` is cheap.
    needs_whole_trial
        Whether a window's score may depend on any other window of its trial.
    reads_speech
        False if it decides from the EEG alone.
    adapts, exports
        Whether it has an ``adapter``, and whether it has a ``graph``.
    """

    reach: int | None = None
    scatter = 0.0
    switch_rate: float | None = None
    scores_are_logits = False
    scores_add = False
    separable = False
    needs_whole_trial = False
    reads_speech = True
    adapts = False
    exports = False

    @property
    def context(self) -> int:
        """The number of samples before a window that its score depends on."""
        return 0

    @property
    def past(self) -> int:
        """The number of samples before a window that its evidence depends on, at any delay."""
        return self.context + (self.reach or 0)

    def score(
        self, eeg: Array, speech: Array, ends: Array, samples: int
    ) -> tuple[Array, Array | None]:
        """Score the windows that end just before some indices.

        Parameters
        ----------
        eeg : (time, column)
            The preprocessed EEG. Before its start lies silence.
        speech : (time, talker, feature)
            The speech features.
        ends : (window,)
            The index just past each window.
        samples
            The length of a window.

        Returns
        -------
        scores : (window, talker)
            Higher for the talker who is more likely attended.
        embedding : (window, dimension) or None
            The EEG's features in each window, if the model has any.
        """
        raise NotImplementedError

    def recomputes(self, windows: int, samples: int) -> bool:
        """Tell whether training on the host scores a batch of this size twice, to save memory."""
        return False

    def arrays(self) -> Arrays:
        """Return all that it has learned, or raise Unsavable if that is not data."""
        raise NotImplementedError

    def components(self, eeg: Array, speech: Array) -> tuple[Array, Array]:
        """Do the work on EEG and speech apart, which the controls' draws can share."""
        return eeg, speech

    def compare(self, response: Array, sound: Array, ends: Array, samples: int) -> Array:
        """Return the (window, talker) scores from the two sides' ``components``."""
        return self.score(response, sound, ends, samples)[0]

    def shifted(self, eeg: Array, speech: Array, ends: Array, samples: int, reach: int) -> Array:
        """Return (window, delay, talker) scores for EEG late by −``reach`` to ``reach`` samples.

        Whichever side is early is held back, so no score depends on a later sample.
        """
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
        """Reconstruct the (time, feature) attended speech, or return None if it cannot.

        Each sample comes from the next ``context`` samples of EEG. ``speech`` only tells what
        speech is like.
        """
        return None

    def adapter(self, rate: float) -> "Adapter":
        """Begin to learn without labels, from signals at this rate."""
        raise NotImplementedError

    def graph(self, example: Arrays) -> Graph:
        """Return an ONNX graph for windows like the example's ``eeg`` and ``speech``."""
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
    """All that one fit of a model is given.

    Attributes
    ----------
    settings, shape
        The settings of the fit, and the dimensions of its input.
    trials, infos
        The training trials, and their names, which need no reading.
    inner
        The inner folds that split the trials again. It is empty if nothing is to be held out.
    cache, key
        Where the model may keep work to share or resume, and a key for the trials and their split.
    prior
        The arrays of a model to start from, if any.
    tuned
        A model that was fitted on most of these trials, and found none of them mistimed. If it is
        given, its hyperparameters are taken over, and nothing is searched for.
    """

    settings: FitSettings
    shape: Shape
    trials: LazyList[Signals]
    inner: Sequence[Fold] = ()
    cache: Cache = field(default_factory=Cache)
    key: str = ""
    infos: Sequence[TrialInfo] = ()
    prior: Arrays = field(default_factory=dict)
    tuned: FittedModel | None = None


class Offset(NamedTuple):
    """The seconds by which a recording's EEG is late against its listener's other recordings.

    They are given at its ``start`` and at its ``end``, with their standard ``error``.
    """

    subject: str
    trial: str
    start: float
    end: float
    error: float

    def __str__(self) -> str:
        drift = f" to {1000 * self.end:+.0f}" if self.end != self.start else ""
        found = f"{1000 * self.start:+.0f}{drift} ± {1000 * self.error:.0f} ms"
        return f"subject {self.subject}, trial {self.trial}: {found}"


def offset_warning(offsets: Sequence[Offset]) -> str:
    """Return a sentence that names the recordings whose timing was corrected."""
    return (
        "In these training recordings the EEG is late (+), early (-) or drifts against the "
        f"listener's others, and was corrected: {first_few(offsets, _MOST_NAMED, '; ')}."
    )


@dataclass(frozen=True)
class Fit:
    """The outcome of one fit.

    Attributes
    ----------
    model
        The fitted model.
    curve
        One row for each epoch of its training.
    held_out
        Its evidence on trials that it did not train on.
    offsets
        The training recordings whose timing it corrected.
    """

    model: FittedModel
    curve: list[dict[str, float]]
    held_out: list[Evidence]
    offsets: Sequence[Offset] = ()


@dataclass(frozen=True)
class Family:
    """How to fit and restore one kind of model, and what is known of it before any fit.

    Attributes
    ----------
    options
        The class of its own settings.
    fit, restore
        The functions that fit it, and that rebuild it from its arrays.
    defaults
        The settings that it starts from, with any of its own under "options".
    published
        Those that take their place where a paper's are asked for.
    takes_objective
        Whether it is trained on a loss, and so minds the training settings.
    takes_prior
        Whether it can start from another fit.
    streams
        False if a score may depend on later windows. Results are then marked.
    reads_speech
        False if it decides from the EEG alone. It then needs no streams, is given speech of no
        features, and gets the controls for such models.
    takes_tuning
        Whether it can do without inner folds, given a ``FitTask.tuned`` fit on most of its trials.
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
    takes_tuning: bool = False


def check_talker_count(fitted: int, given: int) -> None:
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
    """Make the error for a stored model whose code was not given again."""
    return InputError(
        f"This model is {what} of your own, and a model file holds no code. Give it again: "
        "Decoder.load(path, model=...), or --model module:Name."
    )
