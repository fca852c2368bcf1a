"""A study's design, as ``run.json`` holds it: the trials, the fits, and each fit's runs.

Result folders store these names, so a change to them needs a step in upgrade.py.
"""

import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from aadkit.core.attention import Attention, Label
from aadkit.core.channels import Position
from aadkit.core.columns import IDENTITY
from aadkit.core.pauses import Pause, chance_level, is_uneven
from aadkit.core.trial import TrialInfo
from aadkit.frontend.facts import TrialFacts
from aadkit.models.settings import FitSettings
from aadkit.trackers.base import Tracker

_FINGERPRINT_HASHES = 24  # that are kept; enough to know a trial again in another run


class _Stored(BaseModel):
    model_config = ConfigDict(frozen=True)


class TrialEntry(_Stored):
    """What a result folder keeps of one trial.

    Attributes
    ----------
    subject, trial, stimulus, speakers, condition
        The trial's names, as in the manifest.
    columns
        Its other cells there.
    key
        A hash of its content.
    streams
        A hash that identifies each talker's sound, if there is any.
    eeg_marks
        The first hashes of the EEG's fingerprint.
    duration
        Its length in seconds.
    talkers
        The number of talkers.
    onsets, attended
        The second at which each label begins, and its talker, from 1. A 0 is unknown, and several
        talkers are a conversation.
    pauses
        Each span in which a talker, from 0, is silent. Older folders list none.
    uneven
        Whether some talker speaks clearly less than another, if only by more and shorter gaps.
    stretch
        The name of the first trial of its run, which has one label and lies in one recording.
    overlaps
        Whether an earlier trial has some of its EEG.
    mismatched
        Whether it has one talker, against whom other passages of the same sound competed.
    """

    subject: str
    trial: str
    stimulus: str
    speakers: str
    condition: str
    columns: dict[str, str] = {}
    key: str
    streams: tuple[str, ...]
    eeg_marks: tuple[int, ...] = ()
    duration: float
    talkers: int
    onsets: tuple[float, ...]
    attended: tuple[int | tuple[int, ...], ...]
    pauses: tuple[Pause, ...] = ()
    uneven: bool = False
    stretch: str = ""
    overlaps: bool = False
    mismatched: bool = False

    @classmethod
    def of(cls, trial: TrialFacts, stretch: str, overlaps: bool) -> "TrialEntry":
        """Make the entry of an examined trial."""
        return cls(
            **asdict(trial.info),
            key=trial.key,
            streams=trial.sounds,
            eeg_marks=trial.eeg_hashes[:_FINGERPRINT_HASHES],
            duration=trial.duration,
            talkers=trial.talkers,
            onsets=trial.attention.onsets,
            attended=_shifted(trial.attention.talkers, 1),
            pauses=trial.pauses,
            uneven=bool(trial.pauses) or is_uneven(trial.turns),
            stretch=stretch,
            overlaps=overlaps,
            mismatched=trial.mismatched,
        )

    @property
    def info(self) -> TrialInfo:
        """The trial's row of the manifest."""
        return TrialInfo(**self.model_dump(include={*IDENTITY, "columns"}))

    @property
    def attention(self) -> Attention:
        """The trial's labels, with talkers counted from 0."""
        return Attention(self.onsets, _shifted(self.attended, -1))

    @property
    def chance(self) -> float:
        """The accuracy of guessing among those who speak."""
        return chance_level(self.attention, self.pauses, self.duration, self.talkers)


def _shifted(labels: Iterable[Label], by: int) -> tuple[Label, ...]:
    return tuple(tuple(k + by for k in x) if isinstance(x, tuple) else x + by for x in labels)


class FoldEntry(_Stored):
    """One run: a fit on one split, which lists trials by their index in ``Design.trials``.

    Attributes
    ----------
    name, subject
        The fold's name in the tables, and the listener whom it tests.
    record
        The key of its record in ``records/``.
    train, test
        The training trials and the test trials.
    borrowed
        The other listeners' trials on which the prior was fitted.
    heard
        The test trials that share a stimulus or audio with a training or a borrowed trial.
    known_listener
        Whether the model was trained on that listener.
    minutes
        The length of its labelled training trials.
    repeat
        Which of the fold's repeats it is, from 1.
    """

    name: str
    subject: str
    record: str
    train: tuple[int, ...]
    test: tuple[int, ...]
    borrowed: tuple[int, ...]
    heard: tuple[int, ...]
    known_listener: bool
    minutes: float
    repeat: int = 1

    @property
    def seen(self) -> tuple[int, ...]:
        """The trials that the model learned from, the borrowed ones included."""
        return self.train + self.borrowed


class FitEntry(_Stored):
    """One model that is fitted on every fold of a protocol.

    Attributes
    ----------
    name, model, protocol
        The names of the fit, of its model and of its cross-validation protocol.
    parts
        The words of its name, by the factor that each stands for, such as ``window``. A name is
        made from them, and is never taken apart.
    tested_on
        What its protocol tests on, in words.
    held_out
        For a design that tests named sets and not folds: the column whose values they are, or ""
        for one set. Otherwise None.
    borrowed
        Whether each fold starts from a model of the other listeners.
    controls
        Whether the controls for leaks were asked for.
    settings, folds
        The settings of the fit, and its folds.
    trackers
        The settings of each method's tracker, by the method's name.
    lookahead
        The seconds by which the scorer looks ahead, or "inf".
    reads_speech
        False for a model of the EEG alone.
    references
        The reference that its runs came to have: "average", "none", or channels joined by ``+``.
    repeats, minutes
        How many times each fold is run, and any limit on its training.
    search
        The values that each run chose among, by option.
    saved, unchecked
        The file of a decoder that was fitted before, and whether it fails to say what on.
    """

    name: str
    model: str
    protocol: str
    parts: dict[str, str]
    tested_on: str
    held_out: str | None = None
    borrowed: bool
    controls: bool
    settings: FitSettings
    trackers: dict[str, dict[str, Any]]
    folds: tuple[FoldEntry, ...]
    lookahead: float | Literal["inf"]
    reads_speech: bool
    references: tuple[str, ...] = ()
    repeats: int = 1
    minutes: float | None = None
    search: dict[str, list[str]] = {}
    saved: str = ""
    unchecked: bool = False

    def columns(self, fold: str, repeat: int) -> dict[str, object]:
        """Return the columns that tell one of its runs from others, in the table of windows."""
        used = {"repeat": repeat if self.repeats > 1 else None, "minutes": self.minutes}
        return {"fold": fold} | {name: value for name, value in used.items() if value is not None}

    def name_without(self, *factors: str) -> str:
        """Return the name that it shares with the fits that differ only in these factors."""
        return " ".join(word for factor, word in self.parts.items() if factor not in factors)

    @property
    def tested(self) -> list[int]:
        """The trials that it was tested on."""
        return sorted({i for fold in self.folds for i in fold.test})

    @property
    def knows_listeners(self) -> bool:
        """Whether any run was trained on the listener whom it tests."""
        return any(fold.known_listener for fold in self.folds)

    @property
    def mutual_listeners(self) -> set[str]:
        """The listeners whose test trials train each other's models, and so share their luck."""
        tested = {(fold.subject, i) for fold in self.folds for i in fold.test}
        return {f.subject for f in self.folds if any((f.subject, i) in tested for i in f.train)}

    @property
    def crosses_listeners(self) -> bool:
        """Whether one listener's test trials train another's model."""
        owners = {i: fold.subject for fold in self.folds for i in fold.test}
        return any(owners.get(i, f.subject) != f.subject for f in self.folds for i in f.train)

    def row(self, name: str, spec: str, label: str, tracker: Tracker) -> "MethodRow":
        """Describe a method, which runs the ``tracker`` that was asked for as ``spec`` on this fit.

        Its ``label`` tells it from the fit's other methods.
        """
        return MethodRow(
            method=name,
            model=self.model,
            objective=self.settings.objective,
            window=self.settings.window,
            tracker=spec,
            hop=self.settings.hop,
            protocol=self.protocol,
            fit=self.name,
            borrowed=self.borrowed,
            lookahead=float(self.lookahead) + tracker.lookahead,
            probabilistic=tracker.probabilistic,
            label=label,
            minutes=math.nan if self.minutes is None else self.minutes,
        )


class Design(_Stored):
    """The content of ``run.json``, which says how a result folder's tables were made.

    Attributes
    ----------
    source, dataset
        Where the trials came from, and the name of their dataset if it is known.
    versions
        The versions of aadkit, Python and the main libraries.
    notes
        Sentences for the report.
    sitting
        For the blocks of `aadkit listen`, paragraphs on its blind tests, which lead the report.
    failures
        Each fold that gave no result, with its cause.
    remarks, advice
        What was wrong with the trackers as they ran, and what would suit the data better.
    cautions
        Warnings of where the runs differ from what was asked for.
    leaks
        Warnings of a stimulus artifact in the channels.
    cap
        Every channel, with its position if a file gave one.
    caps
        How test trials of another cap were matched to a decoder, if any were: by "name" or by
        "position".
    streams
        What the streams were, if that is known: "audio", one ready "feature" or several "features".
    usable
        For each listener and channel, the share of the time in which the electrode worked.
    separation
        The rows of the table of that name.
    protocols
        The protocols that can split these trials, each with the share of test trials whose audio it
        would have heard in training.
    hashing
        The hash function. Keys and fingerprints can be compared between runs that have the same
        one.
    trials, fits
        The trials, and the fits with their folds.
    compare, adjust
        The columns whose effects on accuracy are tested, and the covariates of those tests.
    command
        The command line that made the run.
    recipe
        The title of the recipe that was run, if any.
    pairs
        The (method, baseline) names that a recipe compares, in place of the usual ones.
    joined
        The folders that this one was put together from, if any.
    """

    source: str
    dataset: str
    versions: dict[str, str]
    notes: tuple[str, ...] = ()
    sitting: tuple[str, ...] = ()
    failures: tuple[str, ...] = ()
    remarks: tuple[str, ...] = ()
    advice: tuple[str, ...] = ()
    cautions: tuple[str, ...] = ()
    leaks: tuple[str, ...] = ()
    cap: dict[str, Position | None] = {}
    caps: tuple[str, ...] = ()
    streams: str = ""
    usable: dict[str, dict[str, float]] = {}
    separation: tuple[dict[str, Any], ...] = ()
    protocols: dict[str, float] = {}
    hashing: str = "xxh3"
    trials: tuple[TrialEntry, ...]
    fits: tuple[FitEntry, ...]
    compare: tuple[str, ...] = ()
    adjust: tuple[str, ...] = ()
    command: str = ""
    recipe: str = ""
    pairs: tuple[tuple[str, str], ...] = ()
    joined: tuple[str, ...] = ()

    def as_data(self) -> dict[str, Any]:
        """Return plain data for JSON, without an empty ``recipe``, ``joined`` or ``separation``."""
        absent = {name for name in ("recipe", "joined", "separation") if not getattr(self, name)}
        return self.model_dump(mode="json", exclude=absent)

    @property
    def chance(self) -> float:
        """The accuracy of guessing among those who speak, as a mean over the test trials."""
        return fmean(trial.chance for trial in self.tested)

    @property
    def tested(self) -> list[TrialEntry]:
        """The trials that any fit was tested on."""
        return [self.trials[i] for i in sorted({i for fit in self.fits for i in fit.tested})]

    @property
    def one_talker(self) -> bool:
        """Whether the task in every test trial was to tell match from mismatch."""
        return all(trial.mismatched for trial in self.tested)

    def fit(self, name: str) -> FitEntry:
        """Return the fit of this name."""
        return next(fit for fit in self.fits if fit.name == name)

    def heard(self, fit: FitEntry) -> float:
        """Return the share of a fit's test trials whose stimulus or audio it heard in training."""
        tested = sum(len(fold.test) for fold in fit.folds)
        return sum(len(fold.heard) for fold in fit.folds) / max(1, tested)

    @property
    def folds_by_protocol(self) -> dict[str, tuple[FoldEntry, ...]]:
        """The folds of each protocol, from a fit that borrows if any does, since those see most."""
        return {fit.protocol: fit.folds for fit in sorted(self.fits, key=lambda fit: fit.borrowed)}


@dataclass(frozen=True)
class MethodRow:
    """The columns that describe a method, which is a tracker on a fit, in result tables."""

    method: str
    model: str
    objective: str
    window: float
    tracker: str
    hop: float
    protocol: str
    fit: str
    borrowed: bool
    lookahead: float
    probabilistic: bool
    label: str
    minutes: float
