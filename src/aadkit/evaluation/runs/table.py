"""The table of runs: every experiment's learner on each of its splits."""

import uuid
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import compress
from pathlib import Path

import pandas as pd

from aadkit.core.errors import InputError, error_context
from aadkit.core.study import table_of
from aadkit.core.version import __version__
from aadkit.evaluation.design import FitEntry, FoldEntry
from aadkit.evaluation.measures.recordings import permute_labels
from aadkit.evaluation.record import is_intact
from aadkit.evaluation.results import controls_path, record_path
from aadkit.evaluation.runs import cautions
from aadkit.evaluation.runs.learners import Learning, Sides
from aadkit.evaluation.runs.plan import Experiment, Method
from aadkit.evaluation.runs.pools import Pools
from aadkit.evaluation.runs.refitting import Refitting, eye_frontend, eyes_of
from aadkit.evaluation.runs.splits import Split, Splitter, with_common_trials
from aadkit.frontend.assembly import Frontend
from aadkit.frontend.facts import TrialFacts
from aadkit.pipeline.feature_store import FeatureStore
from aadkit.pipeline.fitting import inner_folds
from aadkit.pipeline.sharing import RECORDING
from aadkit.store.digests import digest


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
        test = list(map(FeatureStore(self.sides.frontend).key, self.sides.test))
        code = uuid.uuid4().hex if self.learning.learner.model.own else __version__
        more = [self.refitting.key] if self.refitting else []
        return digest(self.sides.key, test, self.learning.key, code, *more)

    @property
    def job(self) -> Hashable:
        """What it has in common with the runs with which it may share work, such as a whole fit."""
        split = self.split
        trials = split.common or split.train or split.test
        return self.fit.model, self.fit.settings.window, split.repeat, trials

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
        split, before = self.split, self.learning.provenance
        heard = set(pools.trials.heard(split.test, split.train + split.borrowed))
        heard |= set(compress(split.test, map(before.has_heard, self.sides.test)))
        return FoldEntry(
            name=split.name,
            subject=split.subject,
            record=self.key,
            train=split.train,
            test=split.test,
            borrowed=split.borrowed,
            heard=tuple(sorted(heard)),
            known_listener=bool(pools.of_subject(split.subject, split.train))
            or before.knows(split.subject),
            minutes=round(split.minutes(pools), 6),
            repeat=split.repeat,
        )


@dataclass
class RunTable:
    """Lays experiments out as runs on a study's examined trials.

    Runs that read the same channels in the same way get the same front end, and share its features.

    Attributes
    ----------
    facts, pools
        The trials, and the part that each may play.
    untested
        The trials that a saved decoder was fitted on. No run tests them, so that all can be paired.
    cautions
        Sentences on where the runs so far differ from what was asked for.
    caps
        A sentence on each other cap among the test trials, with what it is matched by.
    """

    facts: Sequence[TrialFacts]
    pools: Pools
    untested: set[int] = field(default_factory=set)
    cautions: list[str] = field(default_factory=list)
    caps: dict[str, str] = field(default_factory=dict)
    _common: dict[object, Sides] = field(default_factory=dict)
    _frontends: dict[object, tuple[Frontend, Frontend | None]] = field(default_factory=dict)

    @property
    def tested(self) -> pd.DataFrame:
        """The rows of the table of trials that are tested."""
        return table_of(self.facts[i].info for i in self.pools.tested if i not in self.untested)

    def runs(self, splits: Mapping[Experiment, Sequence[Split]]) -> list[Run]:
        """Return each experiment's run on each of its splits, or refuse one that cannot be done."""
        tested = [self.facts[i] for i in self.pools.tested]
        subjects = {trial.info.subject for trial in tested}
        for experiment in splits:
            before = {name: experiment.learning.for_run(name, 1).provenance for name in subjects}
            old = [i for i, t in enumerate(tested) if before[t.info.subject].includes(t.eeg_hashes)]
            self.untested |= set(old)
            infos = [tested[i].info for i in old]
            self.cautions += cautions.on_trained_on(experiment.entry(), infos, len(tested))
        return [run for pair in splits.items() for run in self._runs(*pair)]

    def _runs(self, experiment: Experiment, splits: Sequence[Split]) -> Iterator[Run]:
        fit, refits = experiment.entry(), experiment.may_refit
        labels = permute_labels(self.facts, fit.settings.seed) if refits else None
        for split in with_common_trials(splits, self.pools) if experiment.shares_tuning else splits:
            learning = experiment.learning.for_run(split.subject, split.repeat)
            if not (test := tuple(i for i in split.test if i not in self.untested)):
                continue
            frontend, eyes = self._frontend(learning, split, refits)
            sides = self._sides(replace(split, test=test), experiment.splitter, learning, frontend)
            if not sides.tuning.inner:
                _check_trackers(fit, split, learning, experiment.methods)
            yield Run(
                fit=fit,
                methods=experiment.methods,
                split=replace(split, test=test),
                sides=sides,
                learning=learning,
                controls=experiment.controls and split.repeat == 1,
                refitting=Refitting.of(sides.train, sides.test, labels, eyes) if labels else None,
            )

    def _sides(
        self, split: Split, splitter: Splitter, learning: Learning, frontend: Frontend
    ) -> Sides:
        cut = {i: self.facts[i].first(seconds) for i, seconds in split.cut}
        train = tuple(cut.get(i) or self.facts[i] for i in split.train)
        test, borrowed, peers = (
            tuple(self.facts[i] for i in side) for side in (split.test, split.borrowed, split.peers)
        )
        if RECORDING in splitter.rule.where_possible:
            _check_confounding(learning.learner.model.label, train, test)
        self.caps |= dict(cautions.on_caps(frontend.inputs, test))
        nested = partial(
            inner_folds, learning.learner.settings, rule=splitter.rule, judged=splitter.as_in_fit
        )
        common = None
        if shared := tuple(self.facts[i] for i in split.common):
            kind = digest(learning.key), frontend, splitter, split.common
            if kind not in self._common:
                self._common[kind] = Sides(frontend, shared, (), (), (), nested)
            common = self._common[kind]
        return Sides(frontend, train, test, borrowed, peers, nested, common)

    def _frontend(
        self, learning: Learning, split: Split, with_eyes: bool
    ) -> tuple[Frontend, Frontend | None]:
        """Return a run's front end, and any for its eye channels."""
        if (kind := (learning.frontend_kind, with_eyes, split.montage)) not in self._frontends:
            trials = [self.facts[i] for i in split.montage]
            with error_context(f"For subject {split.subject}"):
                frontend = learning.frontend(trials)
            self._frontends[kind] = frontend, eye_frontend(frontend, trials) if with_eyes else None
        return self._frontends[kind]


def _check_confounding(model: str, train: Sequence[TrialFacts], test: Sequence[TrialFacts]) -> None:
    """Refuse a study in which the talker cannot be told from the recording."""
    talkers = {talker for trial in train for talker in trial.attention.named}
    if len(talkers) == 1:
        raise InputError(
            f"Model {model} reads the EEG alone, so it must be tested on recordings and "
            f"stimuli that it did not train on. Apart from those of {test[0].info}, every trial of "
            f"that listener attends talker {min(talkers) + 1}, so the talker cannot be told from "
            "the recording. Each talker must be attended in two separate recordings or more: add "
            "some, leave the listener out with --subject, or test new listeners with protocol loso."
        )


def _check_trackers(
    fit: FitEntry, split: Split, learning: Learning, methods: Sequence[Method]
) -> None:
    """Refuse at once a tracker that needs fitting, for a run that holds out no evidence."""
    with error_context(f"Fold {split.name} of protocol {fit.protocol}"):
        for method in methods:
            learning.tracker(method.spec, method.tracker, [])
