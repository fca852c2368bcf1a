"""A grid search over a model's options, by nested cross-validation inside each run."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Self

from aadkit.core import limits
from aadkit.core.errors import InputError
from aadkit.evaluation.measures.metrics import window_accuracy
from aadkit.evaluation.record import Record
from aadkit.evaluation.runs.learners import Learning, Sides, Training, fit_on, record_of, reseeded
from aadkit.models.base import Fit
from aadkit.models.selection import ChosenModel
from aadkit.models.settings import TrainingSettings
from aadkit.pipeline.config import Config, Learner
from aadkit.pipeline.scorer import Scorer
from aadkit.store.cache import Cache
from aadkit.trackers import strength
from aadkit.trackers.base import labelled

Grid = Mapping[str, Sequence[str]]  # the values of each option, as they were typed


@dataclass(frozen=True, eq=False)
class Search(Learning):
    """Fits a candidate for each point of a grid, and keeps the best on held-out training trials.

    The best has the largest d′ of single windows. That orders candidates as their accuracy does,
    with less noise, and also where all of them are always right.
    """

    learner: Learner
    grid: Grid
    candidates: tuple[Learner, ...]

    @property
    def key(self) -> object:
        """The grid, and the settings of every candidate."""
        return dict(self.grid), [candidate.settings.key for candidate in self.candidates]

    @property
    def described(self) -> dict[str, Any]:
        """The grid."""
        return {"search": dict(self.grid)}

    def pinned(self) -> Self:
        candidates = tuple(candidate.pinned() for candidate in self.candidates)
        return replace(self, learner=candidates[0], candidates=candidates)

    def for_run(self, subject: str, repeat: int) -> Self:
        """Return the same with the seed of this repeat."""
        candidates = tuple(reseeded(candidate, repeat) for candidate in self.candidates)
        return replace(self, learner=reseeded(self.learner, repeat), candidates=candidates)

    def learn(self, sides: Sides, cache: Cache) -> tuple[Scorer, Record]:
        """Fit every candidate, and score the test trials with the best alone."""
        tried: list[dict[str, Any]] = []
        best: tuple[Scorer, Fit]
        for options, candidate in zip(_points(self.grid), self.candidates, strict=True):
            scorer, fitted = fit_on(candidate, sides, cache)
            if not (held_out := labelled(fitted.held_out)):
                raise InputError(
                    "A search needs training trials that can be held out, and this fold has none. "
                    'Give more trials or minutes, and leave out holdout = "none".'
                )
            d_prime = strength.measure(held_out).d_prime
            if not tried or d_prime > max(row["d_prime"] for row in tried):
                best, place = (scorer, fitted), len(tried)
            tried.append(
                {"options": options, "d_prime": d_prime, "accuracy": window_accuracy(held_out)}
            )
        searched = [row | {"chosen": n == place} for n, row in enumerate(tried)]
        return best[0], replace(record_of(*best, sides, cache), searched=searched)


def _points(grid: Grid) -> list[dict[str, str]]:
    return [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]


def searchable(model: ChosenModel) -> list[str]:
    """List what can be searched: the options that a model's name leaves open, and its training."""
    training = TrainingSettings.model_fields if model.family.takes_objective else ()
    return [*(name for name in model.known_options if name not in model.options), *training]


def check_grid(grid: Grid, models: Sequence[ChosenModel]) -> None:
    """Refuse an option that none of the models has, or too large a grid."""
    known = dict.fromkeys(option for model in models for option in searchable(model))
    if unknown := [option for option in grid if option.casefold() not in map(str.casefold, known)]:
        if named := [m.label for m in models if unknown[0] in map(str.casefold, m.options)]:
            raise InputError(
                f"{unknown[0]} is searched, and also fixed by the name {named[0]}. Leave out one."
            )
        raise InputError(
            f"No model has an option {unknown[0]!r} to search. Choose among: {', '.join(known)}."
        )
    size = math.prod(map(len, grid.values()))
    limits.check("combinations to search", size, limits.CANDIDATES, "Give fewer values.")


def learning_of(config: Config, model: ChosenModel, objective: str | None) -> Learning:
    """Return the search over those of the config's options that a model has, or its plain fit."""
    spelt = {option.casefold(): option for option in searchable(model)}
    grid = {spelt[option]: values for option, values in config.search.items() if option in spelt}

    def candidate(point: Mapping[str, str]) -> Learner:
        own = {k: v for k, v in point.items() if k in model.known_options}
        training = config.training | {k: v for k, v in point.items() if k not in own}
        chosen = config.choosing(
            training=training, epochs=None if "epochs" in point else config.epochs
        )
        return chosen.learner(model.with_options(own), objective, config.one("window"))

    if not grid:
        return Training(config.learner(model, objective, config.one("window")))
    candidates = tuple(map(candidate, _points(grid)))
    return Search(candidates[0], grid, candidates)
