"""The plan of a study: what it will fit, and which trackers will read each fit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from aadkit.core.errors import InputError, choose
from aadkit.core.progress import log
from aadkit.evaluation.design import FitEntry, FoldEntry, MethodRow
from aadkit.models.selection import ChosenModel, choose_model
from aadkit.models.settings import CLOSED_FORM, FitSettings
from aadkit.pipeline.config import Config, Learner, listed
from aadkit.pipeline.protocols import PROTOCOLS, Protocol, choose_protocol
from aadkit.trackers.base import Tracker
from aadkit.trackers.selection import make_tracker, tracker_label


@dataclass(frozen=True)
class Method:
    """A tracker on a fit.

    Attributes
    ----------
    name, label
        The method's full name, and the tracker as it was named.
    tracker
        The tracker before fitting.
    rate_from
        The name of another fit, whose learned switch rate it uses.
    """

    name: str
    label: str
    tracker: Tracker
    rate_from: str | None = None


@dataclass(frozen=True, eq=False)
class Experiment:
    """One model, to be fitted on every fold of one protocol.

    Attributes
    ----------
    name
        The fit's name in the tables.
    learner
        The model with its settings.
    protocol, folds
        The name of the cross-validation protocol, and the number of folds if one was asked for.
    methods
        The trackers that read its evidence.
    borrow
        Whether each fold starts from a model of the other listeners.
    controls
        Whether to run the controls for leaks.
    """

    name: str
    learner: Learner
    protocol: str
    folds: int | None
    methods: tuple[Method, ...]
    borrow: bool = False
    controls: bool = True

    @property
    def settings(self) -> FitSettings:
        """The settings of each fold's fit."""
        return self.learner.settings

    @property
    def label(self) -> str:
        """The model as it was named."""
        return self.learner.model.label

    @property
    def rule(self) -> Protocol:
        """The protocol, as it applies to a model that does or does not read speech."""
        return choose_protocol(self.protocol, self.learner.model.family.reads_speech)

    @property
    def has_peers(self) -> bool:
        """Whether other listeners have a say in a fold's electrodes, and are not trained on."""
        return self.settings.same_electrodes and not self.rule.new_listener

    @property
    def may_refit(self) -> bool:
        """Whether its controls may be those of a model that reads no speech.

        A user's network need not say whether it reads speech until it is built.
        """
        model = self.learner.model
        return not model.family.reads_speech or (model.own and model.family.takes_objective)

    def entry(self, folds: Sequence[FoldEntry] = ()) -> FitEntry:
        """Describe the experiment with these folds, for ``run.json``."""
        ahead = self.learner.lookahead
        return FitEntry(
            name=self.name,
            model=self.label,
            protocol=self.protocol,
            borrowed=self.borrow,
            controls=self.controls,
            settings=self.settings,
            trackers={method.name: method.tracker.as_data() for method in self.methods},
            folds=tuple(folds),
            lookahead=ahead if math.isfinite(ahead) else "inf",  # JSON has no infinity
            reads_speech=self.learner.model.family.reads_speech,
        )

    def row(self, method: Method) -> MethodRow:
        """Describe one of its methods, for the result tables."""
        return self.entry().row(method.name, method.label, method.tracker)


def make_methods(fit: str, trackers: Sequence[Any], config: Config) -> tuple[Method, ...]:
    """Make one method for each distinct tracker, on the fit with this name."""
    built = {tracker_label(spec): make_tracker(spec, config.trackers) for spec in trackers}
    return tuple(Method(f"{fit} + {label}", label, tracker) for label, tracker in built.items())


def plan(config: Config, models: Any = None, trackers: Any = None) -> list[Experiment]:
    """Cross the models, objectives, windows, numbers of electrodes and trackers into experiments.

    Objectives apply to networks alone. ``models`` and ``trackers`` are each one or a list, and take
    the place of those in the ``config``.
    """
    models = listed(config.model if models is None else models)
    trackers = listed(config.tracker if trackers is None else trackers)
    windows, counts = (list(dict.fromkeys(listed(v))) for v in (config.window, config.electrodes))
    if choose("protocol", config.protocol, PROTOCOLS).new_listener and config.borrow:
        raise InputError(
            f"Protocol {config.protocol} already trains on the other listeners. Leave out borrow, "
            "or the protocol."
        )
    chosen = _distinct(models)
    any_objective = any(model.family.takes_objective for model in chosen)
    experiments = []
    for model in chosen:
        borrow = config.borrow and model.family.takes_prior
        if config.borrow and not borrow:
            log.warning("%s takes no prior, and runs without borrowing.", model.label)
        exempt = any_objective and not model.family.takes_objective
        objectives = [None] if exempt else dict.fromkeys(listed(config.objective))
        for objective, window, count in product(objectives, windows, counts):
            learner = config.choosing(count).learner(model, objective, window)
            words = [model.label, "borrowed"] if borrow else [model.label]
            words += (
                [learner.settings.objective] if learner.settings.objective != CLOSED_FORM else []
            )
            words += [f"{window:g} s"] if len(windows) > 1 else []
            words += [f"{count} electrodes"] if len(counts) > 1 else []
            name = " ".join(words)
            experiment = Experiment(
                name=name,
                learner=learner,
                protocol=config.protocol.lower(),
                folds=config.folds,
                methods=make_methods(name, trackers, config),
                borrow=borrow,
                controls=config.controls,
            )
            experiments.append(experiment)
    return experiments


def _distinct(models: Sequence[Any]) -> list[ChosenModel]:
    """Resolve the models, counting once a name or an object that is given twice."""
    pairs = [(given, choose_model(given)) for given in models]
    return list(
        {m.label if isinstance(given, str) else id(given): m for given, m in pairs}.values()
    )


def check_plan(experiments: Sequence[Experiment]) -> None:
    """Refuse an empty plan, two methods of one name, or settings that a model cannot take."""
    names = [method.name for experiment in experiments for method in experiment.methods]
    if not names:
        raise InputError("There is nothing to evaluate. Name at least one model and one tracker.")
    if twice := {name for name in names if names.count(name) > 1}:
        raise InputError(f"Two methods are both called {min(twice)!r}. Give them distinct names.")
    for experiment in experiments:
        experiment.learner.model.family.check(experiment.settings)
