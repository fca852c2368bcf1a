"""A scikit-learn classifier as a model that names the attended talker from the EEG alone."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from aadkit.core.attention import Array
from aadkit.frontend.signals import LazyList, Signals
from aadkit.models.base import (
    Family,
    Fit,
    FitTask,
    FittedModel,
    Shape,
    check_classes,
    check_talker_count,
)
from aadkit.models.own import estimators
from aadkit.models.own.windowed import WindowCutter, fit_out_of_fold
from aadkit.models.settings import FitSettings
from aadkit.store.arrays import Arrays

_INPUT_DESCRIPTION = "EEG as (window, channel, time)"
_MIN_PROBABILITY = 1e-4  # a tree is certain of everything, and one window must not outweigh all
_DEFAULTS = {"frontend": {"band": (1, 30)}}  # the side of attention shows in alpha and beta


@dataclass(frozen=True, eq=False)
class Classification(FittedModel):
    """A fitted classifier whose classes are the talkers' places.

    It reads (window, channel, time) epochs, or (window, channel × time) if it is ``flat``.
    """

    classifier: Any
    cutter: WindowCutter
    flat: bool
    scores_are_logits = True
    reads_speech = False

    def score(self, eeg: Array, speech: Array, ends: Array, samples: int) -> tuple[Array, None]:
        talkers = self.cutter.shape.talkers
        check_talker_count(talkers, speech.shape[1])
        parts = [
            self._logits(self.classifier, w.eeg) for w in self.cutter.in_blocks(eeg, speech, ends)
        ]
        return np.concatenate([np.zeros((0, talkers)), *parts]), None

    def _logits(self, classifier: Any, eeg: Array) -> Array:
        probabilities = np.zeros((len(eeg), self.cutter.shape.talkers))
        with estimators.explain_errors(classifier, _INPUT_DESCRIPTION):
            probabilities[:, classifier.classes_] = _probabilities(
                classifier, _epochs(eeg, self.flat)
            )
        return np.asarray(np.log(np.fmax(probabilities, _MIN_PROBABILITY)))

    def arrays(self) -> Arrays:
        shape = self.cutter.shape
        noise = np.random.default_rng(0).standard_normal((8, shape.samples, shape.columns))
        stored = estimators.store(self.classifier, partial(self._logits, eeg=noise))
        return {**stored, "flat": np.array(self.flat)}


def _epochs(eeg: Array, flat: bool) -> Array:
    epochs = np.ascontiguousarray(eeg.transpose(0, 2, 1), float)
    return epochs.reshape(len(epochs), -1) if flat else epochs


def _probabilities(classifier: Any, epochs: Array) -> Array:
    """Return (window, class) probabilities from the finest output that the classifier offers."""
    if hasattr(classifier, "predict_proba"):
        return np.asarray(classifier.predict_proba(epochs))
    if hasattr(classifier, "decision_function"):
        margins = classifier.decision_function(epochs)
        if margins.ndim == 1:
            margins = np.column_stack([np.zeros(len(margins)), margins])
        return np.asarray(special.softmax(margins, axis=1))
    return np.asarray(classifier.predict(epochs)[:, None] == classifier.classes_)


def _fit(estimator: Any, task: FitTask) -> Fit:
    cutter = WindowCutter(task.shape, context=0, reads_speech=False)

    def fit(trials: LazyList[Signals]) -> Classification:
        windows, attended = cutter.labelled(trials, task.settings)
        check_classes(attended)
        for flat in (False, True):
            classifier = estimators.seeded_clone(estimator, task.settings.seed)
            with estimators.explain_errors(classifier, _INPUT_DESCRIPTION):
                try:
                    classifier.fit(_epochs(windows.eeg, flat), attended)
                    break
                except ValueError as error:
                    # No tag tells whether a pipeline takes three axes; only its refusal does.
                    if flat or "dim 3" not in str(error):
                        raise
        return Classification(classifier, cutter, flat)

    return fit_out_of_fold(task, fit)


def _restore(estimator: Any, settings: FitSettings, shape: Shape, arrays: Arrays) -> Classification:
    options = estimators.EstimatorOptions.parse(settings.options)
    cutter = WindowCutter(shape, context=0, reads_speech=False)
    return Classification(
        estimators.restore(estimator, options, arrays), cutter, bool(arrays["flat"])
    )


def classifier_family(estimator: Any) -> Family:
    """Return the Family of a scikit-learn classifier, or of a pipeline that ends in one."""
    return Family(
        estimators.EstimatorOptions,
        partial(_fit, estimator),
        partial(_restore, estimator),
        _DEFAULTS,
        reads_speech=False,
    )
