"""SGAD (Ding et al., 2026): an average that forgets faster when a switch seems likely."""

from collections.abc import Sequence
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field, PrivateAttr

from aadkit.attention import UNKNOWN, Array
from aadkit.errors import InputError
from aadkit.options import Options
from aadkit.storage import Arrays
from aadkit.trackers.base import Step, Tracker, most_accurate
from aadkit.trackers.rules import MovingAverage
from aadkit.trial import Evidence

_MEMORIES = (0.5, 0.8, 0.95)
_CONTEXTS = (5, 10, 15, 20, 25)


class SgadOptions(Options):
    """The paper's ablations are context=1, gate=fixed, state_weight=0 and smooth_weight=0."""

    context: int = Field(15, ge=1, le=500)
    radius: float = Field(5.0, gt=0)
    gate: Literal["learned", "fixed"] = "learned"
    state_weight: float = Field(0.5, ge=0)
    smooth_weight: float = Field(0.05, ge=0)
    burn_in: int = Field(2, ge=0)
    epochs: int = Field(50, ge=1)
    patience: int = Field(10, ge=1)
    learning_rate: float = Field(1e-3, gt=0)
    reads: Literal["embedding", "scores"] = "embedding"
    search: bool = False


class DetectorInput:
    """What the detector reads: the EEG embedding or, where there is none, the scores.

    Scores are given as the products among a window's logits and their recent averages. Those
    show when new evidence contradicts old, and do not depend on the order of the talkers.
    """

    def __init__(self, reads: str) -> None:
        self._reads = reads
        self._averages = [MovingAverage(alpha) for alpha in _MEMORIES]

    def __call__(self, evidence: Evidence) -> Array:
        if self._reads == "embedding":
            if evidence.embedding is None:
                raise InputError("This SGAD was fitted on EEG embeddings; the evidence has none.")
            return evidence.embedding
        logits = centred(evidence)
        views = np.stack([logits, *(average(logits) for average in self._averages)], axis=1)
        rows, columns = np.triu_indices(views.shape[1])
        products = (views[:, rows] * views[:, columns]).sum(axis=-1)
        return np.asarray(np.sign(products) * np.sqrt(np.abs(products)))


def centred(evidence: Evidence) -> Array:
    """Logits less their mean over talkers: for two, ± half the paper's margin."""
    logits = evidence.logits
    return np.asarray(logits - logits.mean(axis=1, keepdims=True))


def triangles(attended: Array, radius: float) -> Array:
    """The detector's target: 1 at a switch, falling to 0 at ``radius`` windows from it."""
    known = np.flatnonzero(attended != UNKNOWN)
    switches = known[1:][np.diff(attended[known]) != 0]
    edges = np.concatenate([[-np.inf], switches, [np.inf]])
    windows = np.arange(len(attended))
    after = np.searchsorted(edges, windows)
    distance = np.minimum(edges[after] - windows, windows - edges[after - 1])
    return np.asarray(np.maximum(0, 1 - distance / radius))


class Sgad(SgadOptions, Tracker):
    """State-guided adaptive decisions, trained on the evidence of a frozen model."""

    probabilistic: ClassVar[bool] = True
    extras: ClassVar[tuple[str, ...]] = ("switch_probability", "gate")
    _weights: Arrays = PrivateAttr(default_factory=dict)

    @property
    def needs_fit(self) -> bool:
        return True

    def fit(self, held_out: Sequence[Evidence], seed: int = 0) -> Self:
        from aadkit.trackers.sgad_training import split_sequences, train

        reads = self.reads if all(e.embedding is not None for e in held_out) else "scores"
        training, validation = split_sequences(held_out, seed)
        fitted = []
        for context in _CONTEXTS if self.search else [self.context]:
            tracker = self.model_copy(update={"context": context, "reads": reads})
            fitted.append(tracker.with_arrays(train(tracker, training, validation, seed)))
        return most_accurate(fitted, validation or training) if self.search else fitted[0]

    def arrays(self) -> Arrays:
        return self._weights

    def with_arrays(self, arrays: Arrays) -> Self:
        tracker = self.model_copy()
        tracker._weights = arrays
        return tracker

    def start(self) -> Step:
        from aadkit.trackers.sgad_network import stepper

        if not self._weights:
            raise InputError("SGAD is not fitted. Call fit with labelled, held-out evidence.")
        advance, read = stepper(self, self._weights), DetectorInput(self.reads)

        def step(evidence: Evidence, last: bool) -> Array:
            if not len(evidence):
                return np.zeros((0, evidence.talkers + len(self.extras)))
            return advance(read(evidence), centred(evidence))

        return step
