"""What a Decoder was asked to be, and how trials and a prior make that a fitted one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from aadkit.core.errors import InputError
from aadkit.core.progress import log
from aadkit.core.protocols import Fold
from aadkit.core.storage import Cache
from aadkit.core.study import Study
from aadkit.frontend.facts import TrialFacts, on_echoes
from aadkit.frontend.settings import Inputs
from aadkit.models.base import Fit, on_offsets
from aadkit.models.diagnosis import diagnose, kept_epoch
from aadkit.models.selection import Choice, choose_model
from aadkit.models.settings import Settings
from aadkit.pipeline.config import Config, Setup
from aadkit.pipeline.electrodes import choose_electrodes, inputs_for
from aadkit.pipeline.fitting import check_trainable, fit_scorer, inner_folds, prepare, survey
from aadkit.pipeline.scorer import Scorer
from aadkit.pipeline.verdict import Verdict, judge
from aadkit.trackers.base import Tracker
from aadkit.trackers.selection import fit_tracker, warn_of_tracker


@dataclass(frozen=True, eq=False)
class Parts:
    """What a fit gave. There is no ``verdict`` where nothing was held out."""

    scorer: Scorer
    tracker: Tracker
    verdict: Verdict | None = None


@dataclass(frozen=True, eq=False)
class Request:
    """``model`` is None if none was named, so that a prior may bring its own. ``setup`` is what
    stands until a fit."""

    config: Config
    model: Choice | None
    setup: Setup
    tracker: Tracker

    @classmethod
    def of(cls, config: Config, model: Any, tracker: Tracker) -> "Request":
        """Check the settings. With no model, an objective may be meant for a prior's network."""
        named = None if model is None else choose_model(model)
        objective = config.one("objective") if named else None
        setup = config.setup(named or choose_model("default"), objective, config.one("window"))
        return cls(config, named, setup, tracker)

    def fit(self, study: Study, prior: Scorer | None, folder: Path | None) -> Parts:
        """Fit the front end and the model, and then the tracker on evidence that was held out."""
        setup = self._setup(prior)
        settings, cache = setup.settings, Cache.at(folder)
        if settings.holdout == "none":
            fit_tracker(self.tracker, [])  # refuses now what it would refuse after training
        facts = survey(study, setup, cache)
        check_trainable(study.source, facts, settings.window)
        if len(study.subjects) > 1:
            log.warning("Pooling %d listeners into one decoder.", len(study.subjects))
        inputs = _inherited(prior.inputs, facts[0]) if prior else inputs_for(setup, facts)
        frontend = setup.frontend(inputs)
        for sentence in on_echoes(facts, frontend.inputs.channels):
            log.warning("%s", sentence)
        prepare(frontend, study.entries, facts, cache)
        frontend = choose_electrodes(setup, frontend, [facts], cache)
        inner = _inner_folds(settings, facts, self.config.protocol)
        scorer, fit = fit_scorer(setup, frontend, facts, inner=inner, cache=cache, prior=prior)
        tracker = fit_tracker(self.tracker, fit.held_out, settings.seed)
        _warn_of(setup, fit, tracker)
        verdict = judge(tracker, fit.held_out)
        if verdict and verdict.grade == "at chance":
            log.warning("%s", verdict)
        return Parts(scorer, tracker, verdict)

    def _setup(self, prior: Scorer | None) -> Setup:
        """A prior brings its model, with its options and its front end. The rest is as asked."""
        objective, window = self.config.one("objective"), self.config.one("window")
        if prior is None:
            return self.config.setup(self.setup.model, objective, window)
        theirs = prior.setup
        if not theirs.model.family.takes_prior:
            raise InputError(
                f"A {theirs.model.label} model cannot be a prior. Use default, or a network."
            )
        if self.model and self.model.name != theirs.model.name:
            raise InputError(
                f"The prior is a {theirs.model.label} model, not {self.model.label}. Name no model."
            )
        if self.config.one("electrodes") not in (None, count := len(prior.inputs.channels)):
            raise InputError(
                f"The prior brings its own {count} electrodes, so none can be chosen. Fit the "
                "prior with that number of electrodes, and leave it out here."
            )
        own = self.config.setup(theirs.model, objective or theirs.settings.objective, window)
        kept = {"options": theirs.settings.options, "frontend": theirs.settings.frontend}
        return replace(theirs, settings=own.settings.model_copy(update=kept))


def _warn_of(setup: Setup, fit: Fit, tracker: Tracker) -> None:
    kept = kept_epoch(fit.curve)
    if kept and (fault := diagnose(kept["accuracy"], kept.get("validation_accuracy", math.nan))):
        log.warning("%s %s", setup.model.label, fault)
    if fit.offsets:
        log.warning("%s", on_offsets(fit.offsets))
    if fit.held_out:
        warn_of_tracker(tracker, fit.held_out, fit.held_out[0])


def _inherited(prior: Inputs, own: TrialFacts) -> Inputs:
    """The prior's channels, reference and bands, for recordings like the listener's own."""
    recorded = {"eeg_rate": own.eeg_rate, "stream_rate": own.stream_rate, "recorded": own.channels}
    return prior.settled.model_copy(update={**recorded, "talkers": len(own.stream_keys)})


def _inner_folds(settings: Settings, facts: Sequence[TrialFacts], protocol: str) -> list[Fold]:
    """A whole study's config may name a protocol that one listener's trials cannot meet."""
    folds = inner_folds(settings, facts, protocol)
    if not folds and (folds := inner_folds(settings, facts, "loto")):
        log.warning(
            "These trials cannot be split under protocol %s, so the tracker is fitted on evidence "
            "from unseen trials (loto). Check the columns subject, stimulus and speakers.",
            protocol,
        )
    return folds
