"""The parts of a Decoder before and after its fit, and the fit that leads from one to the other."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from aadkit.core.devices import check_device
from aadkit.core.errors import InputError
from aadkit.core.evidence import Evidence
from aadkit.core.mismatch import mismatched
from aadkit.core.progress import log
from aadkit.core.study import Fold, Study
from aadkit.frontend.data_warnings import stimulus_artifact_warnings
from aadkit.frontend.facts import TrialFacts
from aadkit.frontend.inputs import channels_asked_for, inherit_inputs
from aadkit.models.base import Fit, offset_warning
from aadkit.models.diagnosis import diagnose, kept_epoch
from aadkit.models.selection import ChosenModel, choose_model
from aadkit.pipeline.config import Config, Learner
from aadkit.pipeline.electrodes import inputs_for
from aadkit.pipeline.feature_store import FeatureStore
from aadkit.pipeline.fitting import check_trainable, choose_and_fit, inner_folds, prepare, survey
from aadkit.pipeline.protocols import AUTO, choose_protocol
from aadkit.pipeline.provenance import Provenance
from aadkit.pipeline.scorer import Scorer
from aadkit.pipeline.sharing import sharing_of
from aadkit.pipeline.verdict import Verdict, judge
from aadkit.store.cache import Cache
from aadkit.trackers.base import Tracker, labelled
from aadkit.trackers.selection import fit_tracker, warn_of_tracker


@dataclass(frozen=True, eq=False)
class FittedParts:
    """The outcome of a decoder's fit. There is no ``verdict`` where nothing was held out."""

    scorer: Scorer
    tracker: Tracker
    provenance: Provenance
    verdict: Verdict | None = None


class Prior(NamedTuple):
    """What a fit takes over from an earlier one."""

    scorer: Scorer
    provenance: Provenance


@dataclass(frozen=True, eq=False)
class UnfittedParts:
    """What a decoder was asked to be.

    Attributes
    ----------
    config
        The user's settings.
    model
        The model that was named, or None, so that a prior may bring its own.
    learner
        The settings as they are resolved without a prior.
    tracker
        The tracker before its fit.
    """

    config: Config
    model: ChosenModel | None
    learner: Learner
    tracker: Tracker

    @classmethod
    def of(cls, config: Config, model: Any, tracker: Tracker) -> "UnfittedParts":
        """Check the settings. With no model, an objective may be meant for a prior's network."""
        named = None if model is None else choose_model(model)
        objective = config.one("objective") if named else None
        learner = config.learner(named or choose_model("default"), objective, config.one("window"))
        return cls(config, named, learner, tracker)

    def fit(self, study: Study, prior: Prior | None, folder: Path | None) -> FittedParts:
        """Fit the front end and the model, and then the tracker on evidence that was held out.

        Parameters
        ----------
        study
            The training trials.
        prior
            An earlier fit to start from, if any.
        folder
            The folder for the cache. Without one, it is kept in memory.
        """
        start, provenance = prior or (None, Provenance())
        learner = self._learner(start)
        settings, cache = learner.settings, Cache.at(folder)
        if unused := [name for name in ("search", "minutes") if getattr(self.config, name)]:
            log.warning("The setting %s is for evaluate, and one fit does not use it.", unused[0])
        if settings.holdout == "none":
            fit_tracker(self.tracker, [])  # refuses now what it would refuse after training
        if learner.uses_device or self.tracker.uses_device:
            check_device(settings.device)
        study = mismatched(study, self.config.mismatch)
        facts = survey(study, cache)
        if facts[0].audio:
            settings = (learner := learner.pinned()).settings
        check_trainable(study.source, facts, settings.window)
        if len(study.subjects) > 1:
            log.warning("Pooling %d listeners into one decoder.", len(study.subjects))
        if start:
            inputs = inherit_inputs(start.inputs, facts, settings.frontend)
        else:
            inputs = inputs_for(learner, facts)
        frontend = learner.frontend(inputs)
        for sentence in stimulus_artifact_warnings(
            facts, asked=channels_asked_for(facts, settings.frontend)
        ):
            log.warning("%s", sentence)
        prepare(FeatureStore(frontend, cache), study.entries, facts)
        inner = _unseen(_inner_folds(learner, facts, self.config.protocol), facts, provenance)
        scorer, fit = choose_and_fit(
            learner, frontend, facts, inner=inner, cache=cache, prior=lambda _: start
        )
        fitted = partial(fit_tracker, self.tracker, seed=settings.seed, device=settings.device)
        tracker = fitted(fit.held_out)
        _warn_of(learner, fit, tracker)
        if verdict := _verdict(fitted, fit, facts, inner):
            about = {"unchecked": not provenance.complete, "simulated": study.is_simulated}
            verdict = verdict.model_copy(update=about)
            if verdict.grade == "at chance" or verdict.unchecked:
                log.warning("%s", verdict)
        return FittedParts(scorer, tracker, provenance.with_trials(facts), verdict)

    def _learner(self, prior: Scorer | None) -> Learner:
        """Resolve the settings. A prior brings its model, options and front end."""
        objective, window = self.config.one("objective"), self.config.one("window")
        if prior is None:
            return self.config.learner(self.learner.model, objective, window)
        theirs = prior.learner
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
        own = self.config.learner(theirs.model, objective or theirs.settings.objective, window)
        kept = {"options": theirs.settings.options, "frontend": theirs.settings.frontend}
        return replace(theirs, settings=own.settings.model_copy(update=kept))


def _warn_of(learner: Learner, fit: Fit, tracker: Tracker) -> None:
    kept = kept_epoch(fit.curve)
    if kept and (fault := diagnose(kept["accuracy"], kept.get("validation_accuracy", math.nan))):
        log.warning("%s %s", learner.model.label, fault)
    if fit.offsets:
        log.warning("%s", offset_warning(fit.offsets))
    if fit.held_out:
        warn_of_tracker(tracker, fit.held_out, fit.held_out[0])


def _inner_folds(learner: Learner, facts: Sequence[TrialFacts], protocol: str) -> list[Fold]:
    """Split under the named protocol, or by default where one listener's trials cannot meet it."""
    settings, reads_speech = learner.settings, learner.model.family.reads_speech
    named, default = (choose_protocol(name, reads_speech) for name in (protocol, AUTO))
    if named != default and (folds := inner_folds(settings, facts, named)):
        return folds
    if (folds := inner_folds(settings, facts, default, judged=True)) and named != default:
        log.warning(
            "These trials cannot be split under protocol %s, so the tracker is fitted on evidence "
            "from the default split. Check the columns subject, stimulus and speakers.",
            protocol,
        )
    elif not folds and settings.holdout != "none":
        log.info("No trial is held out: that takes two with labels whose EEG does not overlap.")
    return folds


def _unseen(folds: Sequence[Fold], facts: Sequence[TrialFacts], prior: Provenance) -> list[Fold]:
    """Return the folds without the test trials that a prior was trained on."""
    seen = {n for n, trial in enumerate(facts) if prior.includes(trial.eeg_hashes)}
    if seen:
        log.warning(
            "The prior was trained on %d of these %d trials, so they give no held-out figure. Take "
            "a prior from other listeners, or leave it out.",
            *(len(seen), len(facts)),
        )
    rest = (replace(fold, test=tuple(i for i in fold.test if i not in seen)) for fold in folds)
    return [fold for fold in rest if fold.test]


def _verdict(
    fitted: Callable[[Sequence[Evidence]], Tracker],
    fit: Fit,
    facts: Sequence[TrialFacts],
    inner: Sequence[Fold],
) -> Verdict | None:
    """Judge the held-out evidence, and note how much of its audio was heard in training."""
    trials, names = sharing_of(facts), [(t.info.subject, t.info.trial) for t in facts]
    of_trial = dict(zip(names, facts, strict=True))
    chances = [of_trial[e.subject, e.trial].chance for e in labelled(fit.held_out)]
    chance = fmean(chances or [math.nan])
    if not fit.model.reads_speech:
        return judge(
            fitted, fit.held_out, chance, dict(zip(names, trials.stretches(), strict=True))
        )
    if not (verdict := judge(fitted, fit.held_out, chance)):
        return None
    heard = {names[i] for fold in inner for i in trials.heard(fold.test, fold.train)}
    share = fmean((evidence.subject, evidence.trial) in heard for evidence in fit.held_out)
    return verdict.model_copy(update={"heard": share})
