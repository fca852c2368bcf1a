"""The one planner, which turns settings into experiments: learners, splitters and trackers."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from string import Formatter
from typing import Any

from aadkit.core import devices
from aadkit.core.errors import InputError
from aadkit.core.progress import log
from aadkit.evaluation.design import FitEntry, FoldEntry, MethodRow
from aadkit.evaluation.runs.learners import Learning
from aadkit.evaluation.runs.saved import Saved
from aadkit.evaluation.runs.search import check_grid, learning_of
from aadkit.evaluation.runs.splits import HeldOut, Splitter, Untrained
from aadkit.models.selection import ChosenModel, choose_model
from aadkit.models.settings import CLOSED_FORM, FitSettings
from aadkit.pipeline.config import Config, Learner, listed
from aadkit.pipeline.protocols import AUTO, PROTOCOLS, choose_protocol
from aadkit.trackers.base import Tracker
from aadkit.trackers.selection import make_tracker, tracker_label, tracker_name

# The factors that are crossed, and how a value stands in a name.
_WORDS = {"window": "{:g} s", "electrodes": "{} electrodes", "minutes": "{:g} min"}


@dataclass(frozen=True)
class Method:
    """A tracker on a fit.

    Attributes
    ----------
    name
        The method's full name.
    spec, label
        The tracker as it was asked for, and what a recipe calls the method, or else the same.
    tracker
        The tracker before fitting.
    rate_from
        The name of another fit, whose learned switch rate it uses.
    """

    name: str
    spec: str
    label: str
    tracker: Tracker
    rate_from: str | None = None

    def row(self, fit: FitEntry) -> MethodRow:
        """Describe it, on this fit, for the result tables."""
        return fit.row(self.name, self.spec, self.label, self.tracker)


@dataclass(frozen=True)
class Labels:
    """A recipe's own names for a fit and its methods, and their trackers.

    Attributes
    ----------
    pattern, tag
        The beginning of the fit's name, with any of {model}, {window} and {protocol}, and its end.
    trackers
        The tracker for each method's label.
    rate_from
        For a method's label, the ``tag`` of the fit whose learned switch rate it takes.
    """

    pattern: str
    tag: str
    trackers: Mapping[str, str]
    rate_from: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Experiment:
    """One learner, to be run on every split of one splitter.

    Attributes
    ----------
    parts
        The words of the fit's name, by factor.
    learning, splitter
        How each run comes by its scorer, and which trials it gets.
    methods
        The trackers that read its evidence.
    controls
        Whether to run the controls for leaks.
    """

    parts: Mapping[str, str]
    learning: Learning
    splitter: Splitter
    methods: tuple[Method, ...]
    controls: bool = True

    @property
    def name(self) -> str:
        """The fit's name in the tables."""
        return " ".join(self.parts.values())

    @property
    def learner(self) -> Learner:
        """The model with its settings."""
        return self.learning.learner

    @property
    def settings(self) -> FitSettings:
        """The settings of each run's fit."""
        return self.learner.settings

    @property
    def uses_device(self) -> bool:
        """Whether any of its parts computes on ``settings.device``."""
        return self.learner.uses_device or any(m.tracker.uses_device for m in self.methods)

    @property
    def shares_tuning(self) -> bool:
        """Whether folds may take their tuning from a fit on the trials that they have in common."""
        settings, splitter = self.settings, self.splitter
        is_plain = not (settings.electrodes or splitter.borrow or splitter.minutes)
        return self.learner.model.family.takes_tuning and is_plain

    def pinned(self) -> "Experiment":
        """Return the same with its learners ``pinned``."""
        return replace(self, learning=self.learning.pinned())

    @property
    def may_refit(self) -> bool:
        """Whether its controls may be those of a model that reads no speech.

        A user's network need not say whether it reads speech until it is built.
        """
        model = self.learner.model
        return not model.family.reads_speech or (model.own and model.family.takes_objective)

    def entry(self, folds: Sequence[FoldEntry] = ()) -> FitEntry:
        """Describe the experiment with these runs, for ``run.json``."""
        ahead = self.learner.lookahead
        return FitEntry(
            name=self.name,
            model=self.learner.model.label,
            protocol=self.splitter.name,
            parts=dict(self.parts),
            tested_on=self.splitter.tested_on,
            held_out=self.splitter.held_out,
            borrowed=self.splitter.borrow,
            controls=self.controls,
            settings=self.settings,
            trackers={method.name: method.tracker.as_data() for method in self.methods},
            folds=tuple(folds),
            lookahead=ahead if math.isfinite(ahead) else "inf",  # JSON has no infinity
            reads_speech=self.learner.model.family.reads_speech,
            repeats=self.splitter.repeats,
            minutes=self.splitter.minutes,
            **self.learning.described,
        )


def plan(
    config: Config,
    models: Any = None,
    trackers: Any = None,
    *,
    labels: Labels | None = None,
    separate: bool = False,
) -> list[Experiment]:
    """Cross the models, objectives, windows, electrodes, minutes and trackers into experiments.

    Parameters
    ----------
    config
        The settings. Objectives apply to networks alone.
    models, trackers
        Each is one or a list, and takes the place of those in the ``config``.
    labels
        A recipe's names and trackers. Without them, a name tells the factors in which fits differ.
    separate
        Whether there is a separate test set.
    """
    chosen = _distinct(listed(config.model if models is None else models))
    trackers = listed(config.tracker if trackers is None else trackers)
    check_grid(config.search, chosen)
    experiments = []
    for model, objective, cell, varied in _cells(config, chosen):
        learning = learning_of(cell, model, objective)
        splitter = _splitter(cell, learning.learner, separate)
        parts = _name_parts(learning.learner, splitter, varied, labels)
        methods = (
            _labelled_methods(parts, labels, config)
            if labels
            else make_methods(" ".join(parts.values()), trackers, config)
        )
        experiments.append(Experiment(parts, learning, splitter, methods, config.controls))
    return experiments


def plan_saved(config: Config, saved: Saved, trackers: Sequence[Any] = ()) -> Experiment:
    """Plan the test of saved decoders, with their own tracker and any further ones."""
    parts = {"saved": "saved", "model": saved.learner.model.label}
    name, own = " ".join(parts.values()), tracker_name(saved.parts.tracker)
    methods = [Method(f"{name} + {own}", own, own, saved.parts.tracker)]
    methods += [method for method in make_methods(name, trackers, config) if method.spec != own]
    splitter = Untrained(PROTOCOLS[AUTO], column=config.split or "")
    return Experiment(parts, saved, splitter, tuple(methods), config.controls)


def _cells(
    config: Config, models: Sequence[ChosenModel]
) -> Iterator[tuple[ChosenModel, str | None, Config, dict[str, str]]]:
    """Yield each model and objective, a config of single values, and words for any that vary."""
    levels = {name: list(dict.fromkeys(listed(getattr(config, name)))) for name in _WORDS}
    any_objective = any(model.family.takes_objective for model in models)
    for model in models:
        exempt = any_objective and not model.family.takes_objective
        objectives = [None] if exempt else dict.fromkeys(listed(config.objective))
        for objective, *values in product(objectives, *levels.values()):
            cell = dict(zip(levels, values, strict=True))
            varied = {k: _WORDS[k].format(v) for k, v in cell.items() if len(levels[k]) > 1}
            yield model, objective, config.choosing(**cell), varied


def _splitter(config: Config, learner: Learner, separate: bool) -> Splitter:
    model, settings, minutes = learner.model, learner.settings, config.one("minutes")
    rule = choose_protocol(config.protocol, model.family.reads_speech)
    if rule.new_listener and config.borrow:
        raise InputError(
            f"Protocol {rule.name} already trains on the other listeners. Leave out borrow, or the "
            "protocol."
        )
    if minutes and 60 * minutes < settings.window:
        raise InputError(
            f"minutes is {minutes:g}, less than a window of {settings.window:g} s. Give more."
        )
    borrow = config.borrow and model.family.takes_prior
    if config.borrow and not borrow:
        log.warning("%s takes no prior, and runs without borrowing.", model.label)
    peers = settings.same_electrodes and not rule.new_listener
    shared = rule, config.folds, settings.seed, borrow, peers, config.repeats, minutes
    if config.split or separate:
        return HeldOut(*shared, column=config.split or "", separate=separate)
    return Splitter(*shared)


def _name_parts(
    learner: Learner, splitter: Splitter, varied: Mapping[str, str], labels: Labels | None
) -> dict[str, str]:
    model, settings = learner.model.label, learner.settings
    borrowed = {"borrowed": "borrowed"} if splitter.borrow else {}
    if labels:
        values = {"model": model, "window": f"{settings.window:g}", "protocol": splitter.name}
        return {**_filled(labels.pattern, values), **borrowed, **varied, "tag": labels.tag}
    objective = {} if settings.objective == CLOSED_FORM else {"objective": settings.objective}
    return {"model": model, **borrowed, **objective, **varied}


def _filled(pattern: str, values: Mapping[str, str]) -> dict[str, str]:
    """Fill in a pattern, and return its words by factor. Text goes with the field before it."""
    parts, factor = {"title": ""}, "title"
    for text, name, _, _ in Formatter().parse(pattern):
        parts[factor] += text
        if name:
            parts[factor := name] = values[name]
    return {factor: words.strip() for factor, words in parts.items() if words.strip()}


def make_methods(fit: str, trackers: Sequence[Any], config: Config) -> tuple[Method, ...]:
    """Make one method for each distinct tracker, on the fit with this name."""
    built = {tracker_label(spec): make_tracker(spec, config.trackers) for spec in trackers}
    return tuple(Method(f"{fit} + {spec}", spec, spec, tracker) for spec, tracker in built.items())


def _labelled_methods(
    parts: Mapping[str, str], labels: Labels, config: Config
) -> tuple[Method, ...]:
    stem = " ".join(word for factor, word in parts.items() if factor != "tag")
    # A rate in the settings would win over the learned one.
    rateless = {n: {k: v for k, v in t.items() if k != "rate"} for n, t in config.trackers.items()}
    methods = []
    for label, spec in labels.trackers.items():
        source = labels.rate_from.get(label)
        tracker = make_tracker(spec, rateless if source else config.trackers)
        methods.append(
            Method(f"{stem}: {label}", spec, label, tracker, source and f"{stem} {source}")
        )
    return tuple(methods)


def _distinct(models: Sequence[Any]) -> list[ChosenModel]:
    """Resolve the models, counting once a name or an object that is given twice."""
    pairs = [(given, choose_model(given)) for given in models]
    return list(
        {m.label if isinstance(given, str) else id(given): m for given, m in pairs}.values()
    )


def device_names(experiments: Sequence[Experiment]) -> set[str]:
    """Return the names of the devices on which these experiments compute."""
    return {e.settings.device for e in experiments if e.uses_device}


def check_plan(experiments: Sequence[Experiment]) -> None:
    """Refuse an empty plan, two methods of one name, or settings that a model cannot take."""
    names = [method.name for experiment in experiments for method in experiment.methods]
    if not names:
        raise InputError("There is nothing to evaluate. Name at least one model and one tracker.")
    for kind, own in {"methods": names, "fits": [e.name for e in experiments]}.items():
        if twice := {name for name in own if own.count(name) > 1}:
            raise InputError(
                f"Two {kind} are both called {min(twice)!r}. Give them distinct names, as by "
                "building each in a function of its own."
            )
    for name in device_names(experiments) - {devices.CPU}:
        devices.parse_device(name)  # a worker may have a device that this machine lacks
