"""SGAD (Ding et al., 2026): an average that forgets faster when a switch seems likely."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import PrivateAttr

from aadkit.core.attention import Array
from aadkit.core.errors import InputError, require_torch
from aadkit.core.evidence import Evidence
from aadkit.store.arrays import Arrays
from aadkit.trackers import sgad_definition as definition
from aadkit.trackers.base import Step, Tracker, most_accurate
from aadkit.trackers.sgad_definition import DetectorInput, SgadOptions, centred

require_torch("The tracker sgad")  # when it is chosen, not after the model has been trained

_CONTEXTS = (5, 10, 15, 20, 25)


class Sgad(SgadOptions, Tracker):
    """State-guided adaptive decisions, trained on the evidence of a frozen model."""

    probabilistic: ClassVar[bool] = True
    also_defined_in: ClassVar[tuple[str, ...]] = (
        "aadkit.trackers.sgad_network",
        "aadkit.trackers.sgad_layers",
        "aadkit.trackers.sgad_definition",
    )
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

    def reports(self, like: Evidence) -> tuple[str, ...]:
        return "switch_probability", "gate"

    def constants(self) -> dict[str, Any]:
        return {
            "memories": definition.MEMORIES,
            "contexts": _CONTEXTS,
            "width": definition.WIDTH,
            "heads": definition.HEADS,
            "gate_least": definition.GATE_LEAST,
            "gate_most": definition.GATE_MOST,
        }

    def start(self) -> Step:
        from aadkit.trackers.sgad_network import stepper

        if not self._weights:
            raise InputError("SGAD is not fitted. Call fit with labelled, held-out evidence.")
        advance, read = stepper(self, self._weights), DetectorInput(self.reads)

        def step(evidence: Evidence, last: bool) -> Array:
            if not len(evidence):
                return np.zeros((0, evidence.talkers + len(self.reports(evidence))))
            return advance(read(evidence), centred(evidence))

        return step
