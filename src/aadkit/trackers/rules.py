"""Trackers with a fixed decision rule: single windows, persistence and a moving average."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import Field
from scipy import special

from aadkit.audio.iir import moving_average
from aadkit.core.attention import Array
from aadkit.core.evidence import Evidence
from aadkit.trackers.base import Step, Tracker, most_accurate


class Window(Tracker):
    """Decides each window alone, by the softmax of its logits."""

    def start(self) -> Step:
        return lambda evidence, last: special.softmax(evidence.logits, axis=1)


class _Searchable(Tracker):
    """A rule with one setting.

    Attributes
    ----------
    search
        Whether the rule's other setting is chosen by a grid search on held-out evidence.
    """

    search: bool = False

    @property
    def needs_fit(self) -> bool:
        return self.search

    def _grid_search(self, name: str, grid: Sequence[float], held_out: Sequence[Evidence]) -> Self:
        if not self.search:
            return self
        return most_accurate(list(self._varied(name, grid).values()), held_out)


class Persistence(_Searchable):
    """Moves to another talker after a run of valid windows that favour them.

    Attributes
    ----------
    count
        The number of windows in that run.
    """

    count: int = Field(5, ge=1)

    def fit(self, held_out: Sequence[Evidence], seed: int = 0) -> Self:
        return self._grid_search("count", range(2, 11), held_out)

    def sweep(self) -> dict[str, Self]:
        return self._varied("count", (1, 2, 3, 5, 8))

    def start(self) -> Step:
        held, favoured, run = None, -1, 0

        def step(evidence: Evidence, last: bool) -> Array:
            nonlocal held, favoured, run
            chosen = np.full(evidence.scores.shape, 1 / evidence.talkers)
            for n, talker in enumerate(evidence.scores.argmax(axis=1).tolist()):
                if evidence.valid[n]:
                    favoured, run = talker, run + 1 if talker == favoured else 1
                    held = talker if held is None or run >= self.count else held
                if held is not None:
                    chosen[n] = np.arange(evidence.talkers) == held
            return chosen

        return step


class Ema(_Searchable):
    """An exponential moving average of the logits.

    Attributes
    ----------
    alpha
        The share of the past that each window keeps.
    """

    alpha: float = Field(0.8, ge=0, lt=1)

    def fit(self, held_out: Sequence[Evidence], seed: int = 0) -> Self:
        return self._grid_search("alpha", (0.5, 0.6, 0.7, 0.8, 0.9), held_out)

    def sweep(self) -> dict[str, Self]:
        return self._varied("alpha", (0.3, 0.6, 0.8, 0.9, 0.95, 0.98))

    def start(self) -> Step:
        average = moving_average(self.alpha)
        return lambda evidence, last: special.softmax(average(evidence.logits), axis=1)
