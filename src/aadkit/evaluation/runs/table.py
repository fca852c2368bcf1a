"""The table of runs: every experiment's learner on each of its splits."""

import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from aadkit.core.attention import UNKNOWN
from aadkit.core.errors import InputError, error_context
from aadkit.core.version import __version__
from aadkit.evaluation.design import FitEntry, FoldEntry
from aadkit.evaluation.measures.recordings import permute_labels
from aadkit.evaluation.record import is_intact
from aadkit.evaluation.results import controls_path, record_path
from aadkit.evaluation.runs.learners import Learning, Sides
from aadkit.evaluation.runs.plan import Experiment, Method
from aadkit.evaluation.runs.refitting import Refitting, eye_frontend, eyes_of
from aadkit.evaluation.runs.splits import Pools, Split
from aadkit.frontend.assembly import Frontend
from aadkit.frontend.facts import TrialFacts
from aadkit.pipeline.feature_store import FeatureStore
from aadkit.pipeline.fitting import inner_folds
from aadkit.pipeline.sharing import RECORDING
from aadkit.store.digests import digest
from aadkit.trackers.selection import fit_tracker


@dataclass(frozen=True, eq=False)
class Run:
    """One learner on one split. It holds all that a worker needs, besides the features.

    Attributes
    ----------
    fit, methods
        The description of its experiment, and the trackers that read its evidence.
    split, sides
        Its trials, by position and as they were examined.
    learning
        How it comes by its scorer.
    controls
        Whether it runs the controls.
    refitting
        The controls of a model that may read no speech.
    """

    fit: FitEntry
    methods: tuple[Method, ...]
    split: Split
    sides: Sides
    learning: Learning
    controls: bool
    refitting: Refitting | None

    @cached_property
    def key(self) -> str:
        """A hash of the data, the settings and the code, which names the record.

        It is random for a user's own model, whose record is therefore never reused.
        """
        sides, store = self.sides, FeatureStore(self.sides.frontend)
        trials = [
            [store.key(trial) for trial in side]
            for side in (sides.train, sides.test, sides.borrowed, sides.peers)
        ]
        inner = [(fold.train, fold.test) for fold in sides.inner]
        code = uuid.uuid4().hex if self.learning.learner.model.own else __version__
        more = [self.refitting.key] if self.refitting else []
        return digest(trials, inner, self.learning.key, self.fit.protocol, code, *more)

    @property
    def seed(self) -> str:
        """A hash of the test trials and the user's seed alone, for the controls' draws."""
        return digest([trial.key for trial in self.sides.test], self.fit.settings.seed)

    def needs(self) -> list[tuple[Frontend, Sequence[TrialFacts]]]:
        """Return each front end with the trials that must be prepared for it."""
        sides = self.sides
        own = (sides.frontend, sides.train + sides.test + sides.borrowed + sides.peers)
        if self.controls and self.refitting and self.refitting.eyes:
            return [own, (self.refitting.eyes, eyes_of(sides.train + sides.test))]
        return [own]

    def is_done(self, folder: Path) -> bool:
        """Tell whether only the tracking remains, which needs no features."""
        return self.has_controls(folder) and is_intact(record_path(folder, self.key))

    def has_controls(self, folder: Path) -> bool:
        """Tell whether the controls are stored in ``folder``, or are not wanted."""
        return not self.controls or is_intact(controls_path(folder, self.key))

    def entry(self, pools: Pools) -> FoldEntry:
        """Describe it for ``run.json``, with what its test trials share with its training."""
        split = self.split
        return FoldEntry(
            name=split.name,
            subject=split.subject,
            record=self.key,
            train=split.train,
            test=split.test,
            borrowed=split.borrowed,
            heard=pools.trials.heard(split.test, split.train + split.borrowed),
            known_listener=bool(pools.of_subject(split.subject, split.train)),
        )


@dataclass
class RunTable:
    """Lays experiments out as runs on a study's examined trials.

    Runs that read the same channels in the same way get the same front end, and share its features.
    """

    facts: Sequence[TrialFacts]
    pools: Pools
    _frontends: dict[object, tuple[Frontend, Frontend | None]] = field(default_factory=dict)

    def runs(self, experiment: Experiment, splits: Sequence[Split]) -> Iterator[Run]:
        """Yield an experiment's run on each of its splits, or refuse one that cannot be learned."""
        fit, settings, rule = experiment.entry(), experiment.settings, experiment.splitter.rule
        labels = permute_labels(self.facts, settings.seed) if experiment.may_refit else None
        for split in splits:
            learning = experiment.learning
            train, test, borrowed, peers = (
                tuple(self.facts[i] for i in side)
                for side in (split.train, split.test, split.borrowed, split.peers)
            )
            inner = inner_folds(settings, train, rule)
            if RECORDING in rule.where_possible:
                _check_confounding(fit, train, test)
            if not inner:
                _check_trackers(fit, split, experiment.methods)
            frontend, eyes = self._frontend(learning, split, experiment.may_refit)
            yield Run(
                fit=fit,
                methods=experiment.methods,
                split=split,
                sides=Sides(frontend, train, test, borrowed, peers, inner),
                learning=learning,
                controls=experiment.controls,
                refitting=Refitting.of(train, test, labels, eyes) if labels else None,
            )

    def _frontend(
        self, learning: Learning, split: Split, with_eyes: bool
    ) -> tuple[Frontend, Frontend | None]:
        """Return a run's front end, and any for its eye channels."""
        learner = learning.learner
        reading = (learner.feature, learner.model.family.reads_speech, with_eyes)
        kind = (learner.settings.frontend, learner.settings.electrodes, *reading, split.montage)
        if kind not in self._frontends:
            trials = [self.facts[i] for i in split.montage]
            frontend = learning.frontend(trials)
            self._frontends[kind] = frontend, eye_frontend(frontend, trials) if with_eyes else None
        return self._frontends[kind]


def _check_confounding(
    fit: FitEntry, train: Sequence[TrialFacts], test: Sequence[TrialFacts]
) -> None:
    """Refuse a study in which the talker cannot be told from the recording."""
    talkers = {talker for trial in train for talker in trial.attention.talkers} - {UNKNOWN}
    if len(talkers) == 1:
        raise InputError(
            f"Model {fit.model} reads the EEG alone, so it must be tested on recordings and "
            f"stimuli that it did not train on. Apart from those of {test[0].info}, every trial of "
            f"that listener attends talker {min(talkers) + 1}, so the talker cannot be told from "
            "the recording. Each talker must be attended in two separate recordings or more: add "
            "some, leave the listener out with --subject, or test new listeners with protocol loso."
        )


def _check_trackers(fit: FitEntry, split: Split, methods: Sequence[Method]) -> None:
    """Refuse at once a tracker that needs fitting, for a run that holds out no evidence."""
    with error_context(f"Fold {split.name} of protocol {fit.protocol}"):
        for method in methods:
            fit_tracker(method.tracker, [])
