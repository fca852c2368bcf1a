"""The tracker SGAD (Ding et al., 2026), an average that forgets faster when a switch is likely."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import PrivateAttr

from aadkit.core.attention import Array
from aadkit.core.devices import CPU, find_device
from aadkit.core.errors import InputError, require_torch
from aadkit.core.evidence import Evidence
from aadkit.store.arrays import Arrays
from aadkit.trackers.base import Step, Tracker, most_accurate

require_torch("The tracker sgad")  # before the imports that would fail without saying what to do

import torch  # noqa: E402

from aadkit.trackers import sgad_network  # noqa: E402
from aadkit.trackers.sgad_training import split_sequences, train  # noqa: E402

_SEARCHED_CONTEXTS = (5, 10, 15, 20, 25)
_CHUNK_WINDOWS = 1024  # that the network takes at once, which bounds its memory


class Sgad(sgad_network.SgadOptions, Tracker):
    """State-guided adaptive decisions, trained on the evidence of a frozen model.

    It trains on any device in float32. It decides on the CPU in float64, where a stream and a whole
    trial agree, and one window costs no round trip.
    """

    probabilistic: ClassVar[bool] = True
    uses_device: ClassVar[bool] = True
    also_defined_in: ClassVar[tuple[str, ...]] = ("aadkit.trackers.sgad_network",)
    _weights: Arrays = PrivateAttr(default_factory=dict)

    @property
    def needs_fit(self) -> bool:
        return True

    def fit(self, held_out: Sequence[Evidence], seed: int = 0) -> Self:
        return self.fit_on(CPU, held_out, seed)

    def fit_on(self, device: str, held_out: Sequence[Evidence], seed: int = 0) -> Self:
        reads = self.reads if all(e.embedding is not None for e in held_out) else "scores"
        training, validation = split_sequences(held_out, seed)
        fitted = []
        for context in _SEARCHED_CONTEXTS if self.search else [self.context]:
            tracker = self.model_copy(update={"context": context, "reads": reads})
            weights = train(tracker, training, validation, seed, find_device(device))
            fitted.append(tracker.with_arrays(weights))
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
            "memories": sgad_network.AVERAGE_ALPHAS,
            "contexts": _SEARCHED_CONTEXTS,
            "width": sgad_network.WIDTH,
            "heads": sgad_network.HEADS,
            "gate_least": sgad_network.MIN_GATE,
            "gate_most": sgad_network.MAX_GATE,
        }

    def start(self) -> Step:
        if not self._weights:
            raise InputError("SGAD is not fitted. Call fit with labelled, held-out evidence.")
        network = sgad_network.SgadNetwork(len(self._weights["centre"]), self).double()
        network.load_state_dict({k: torch.tensor(value) for k, value in self._weights.items()})
        features, state = sgad_network.DetectorInput(self.reads), sgad_network.SgadState()

        def decide(evidence: Evidence) -> Array:
            inputs = torch.from_numpy(features(evidence).astype(float))
            logits = torch.from_numpy(sgad_network.centred_logits(evidence))
            with torch.no_grad():
                smoothed, switch_logit, gate = network(inputs, logits, state)
            return torch.column_stack([smoothed.softmax(1), switch_logit.sigmoid(), gate]).numpy()

        def step(evidence: Evidence, last: bool) -> Array:
            if not len(evidence):
                return np.zeros((0, evidence.talkers + len(self.reports(evidence))))
            starts = range(0, len(evidence), _CHUNK_WINDOWS)
            return np.concatenate([decide(evidence[n : n + _CHUNK_WINDOWS]) for n in starts])

        return step
