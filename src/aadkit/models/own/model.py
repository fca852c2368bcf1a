"""The class ``aadkit.Model``, for a model that is neither a network nor scikit-learn's."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from aadkit.core.attention import Array
from aadkit.core.errors import InputError
from aadkit.core.options import Options
from aadkit.frontend.signals import LazyList, Signals
from aadkit.models.base import Family, Fit, FitTask, FittedModel, Shape, Unsavable
from aadkit.models.own.windowed import WindowCutter, Windows, fit_out_of_fold
from aadkit.models.settings import FitSettings
from aadkit.store.arrays import Arrays, nest, unnest


class Model(Options):
    """The base class of a user's model, which scores each talker in each window.

    A subclass declares its settings as fields, and implements ``fit`` and ``score``. Its class
    attributes say what it can do.

    Attributes
    ----------
    reads_speech
        False if it decides from the EEG alone.
    streams
        False if a window's score depends on other windows. It is then given whole trials, and its
        results are marked as looking ahead.
    takes_prior
        True if ``fit`` takes ``prior=``, which is what an earlier fit returned.
    scores_are_logits
        True if the scores are log-probabilities, up to a constant.
    defaults
        The settings that it starts from, such as ``{"frontend": {"band": (8, 30)}}``.
    """

    reads_speech: ClassVar[bool] = True
    streams: ClassVar[bool] = True
    takes_prior: ClassVar[bool] = False
    scores_are_logits: ClassVar[bool] = False
    defaults: ClassVar[dict[str, Any]] = {}

    def fit(self, windows: Windows, attended: Array) -> Any:
        """Learn from the training windows, and return what was learned.

        A dict of arrays and numbers can be saved. Anything else works, but only in memory.

        Parameters
        ----------
        windows
            The EEG and the speech of every training window.
        attended : (window,)
            The attended talker, from 0.
        """
        return {}

    def score(self, learned: Any, windows: Windows) -> Array:
        """Score each talker in each window.

        Parameters
        ----------
        learned
            What ``fit`` returned.
        windows
            The EEG and the speech of the windows.

        Returns
        -------
        (window, talker)
            Scores that are higher for the attended talker.
        """
        raise NotImplementedError

    @property
    def context(self) -> float:
        """The seconds of earlier signal that each window begins with."""
        return 0.0


@dataclass(eq=False)
class _Fitted(FittedModel):
    model: Model
    learned: Any
    cutter: WindowCutter

    def __post_init__(self) -> None:
        self.reads_speech = self.model.reads_speech
        self.scores_are_logits = self.model.scores_are_logits
        self.needs_whole_trial = not self.model.streams

    @property
    def context(self) -> int:
        return self.cutter.context

    def score(self, eeg: Array, speech: Array, ends: Array, samples: int) -> tuple[Array, None]:
        if not len(ends):
            return np.zeros((0, speech.shape[1])), None
        return self.checked_scores(self.cutter(eeg, speech, ends)), None

    def checked_scores(self, windows: Windows) -> Array:
        scores = np.asarray(self.model.score(self.learned, windows))
        expected, name = (len(windows), windows.talkers), type(self.model).__name__
        if scores.shape != expected or scores.dtype.kind not in "fiub":
            raise InputError(
                f"{name}.score returned {scores.dtype} of shape {scores.shape}. Return numbers as "
                f"(window, talker), here {expected}."
            )
        if np.isinf(scores).any() or (np.isnan(scores).all() and not _has_silence(windows)):
            raise InputError(
                f"{name}.score returned infinity, or only NaN. Keep the scores finite."
            )
        # A correlation with a silent talker is 0 / 0, which is no evidence for them.
        return np.asarray(np.nan_to_num(scores.astype(float)))

    def arrays(self) -> Arrays:
        name, learned = type(self.model).__name__, self.learned
        if not (isinstance(learned, Mapping) and all(isinstance(key, str) for key in learned)):
            raise Unsavable(
                f"{name} cannot be saved, since its fit returned a {type(learned).__name__} and a "
                "model file holds only data. Return a dict of arrays, by name."
            )
        if others := [key for key, value in learned.items() if not _is_numeric(value)]:
            raise Unsavable(
                f"{name} cannot be saved, since {', '.join(others)} in what its fit returned is "
                "not data. Return arrays of real numbers."
            )
        stored = {key: np.asarray(value) for key, value in learned.items()}
        return {**nest("learned", stored), "count": np.array(len(stored))}


def _has_silence(windows: Windows) -> bool:
    sides = [windows.eeg] if windows.speech is None else [windows.eeg, windows.speech]
    return not all(side.std(axis=-2).any(axis=-1).all() for side in sides)


def _is_numeric(value: object) -> bool:
    plain = isinstance(value, np.ndarray | np.generic | int | float)
    return plain and np.asarray(value).dtype.kind in "fiub"


def _learned(arrays: Arrays) -> dict[str, Any]:
    return {key: array[()] for key, array in unnest("learned", arrays).items()}


def _cutter(model: Model, shape: Shape) -> WindowCutter:
    return WindowCutter(shape, round(model.context * shape.rate), model.reads_speech)


def _fit(kind: type[Model], task: FitTask) -> Fit:
    model = kind.parse(task.settings.options)
    cutter = _cutter(model, task.shape)

    def fit(trials: LazyList[Signals]) -> _Fitted:
        learn: Callable[..., Any] = model.fit
        prior = {"prior": _learned(task.prior)} if task.prior else {}
        return _Fitted(model, learn(*cutter.labelled(trials, task.settings), **prior), cutter)

    result = fit_out_of_fold(task, fit)
    if model.streams:
        _check_windows_independent(result.model, task.shape, kind.__name__)
    return result


def _check_windows_independent(model: FittedModel, shape: Shape, name: str) -> None:
    """Refuse a model whose score for a window changes when later windows come with it.

    Scaling over all the windows of a trial is an easy way to look ahead without knowing it.
    """
    rng, length = np.random.default_rng(0), shape.samples + model.context
    eeg = rng.standard_normal((4 * length, shape.columns), np.float32)
    speech = rng.standard_normal((4 * length, shape.talkers, shape.features), np.float32)
    ends = length * np.arange(1, 5)
    together, alone = (
        model.score(eeg, speech, some, shape.samples)[0] for some in (ends, ends[:1])
    )
    if not np.allclose(together[:1], alone, rtol=0, atol=1e-3 * np.abs(together).max()):
        raise InputError(
            f"{name} scores a window differently when later ones come with it. Score each window "
            "alone, or set streams = False in the class, so that results are marked."
        )


def _restore(kind: type[Model], settings: FitSettings, shape: Shape, arrays: Arrays) -> _Fitted:
    model = kind.parse(settings.options)
    return _Fitted(model, _learned(arrays), _cutter(model, shape))


def model_family(kind: type[Model]) -> Family:
    """Return the Family of a subclass of Model."""
    if kind.__init__ is not Model.__init__:
        raise InputError(
            f"{kind.__name__} has an __init__. Give its settings as fields: lag: int = 3."
        )
    if kind.score is Model.score:
        raise InputError(f"{kind.__name__} has no method score(self, learned, windows). Add one.")
    return Family(
        options=kind,
        fit=partial(_fit, kind),
        restore=partial(_restore, kind),
        defaults=kind.defaults,
        takes_prior=kind.takes_prior,
        streams=kind.streams,
        reads_speech=kind.reads_speech,
    )
