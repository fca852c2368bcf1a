"""A run's design, as ``run.json`` holds it: the trials, the fits and their folds.

Result folders store these names, so a change to them needs a step in upgrade.py.
"""

from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from aadkit.core.attention import Attention
from aadkit.core.channels import Position
from aadkit.frontend.facts import TrialFacts
from aadkit.models.settings import FitSettings
from aadkit.trackers.base import Tracker

_FINGERPRINT_HASHES = 24  # of a trial's fingerprint; enough to know it again in another run


class _Stored(BaseModel):
    model_config = ConfigDict(frozen=True)


class TrialEntry(_Stored):
    """``streams`` stand for any sounds. In ``attended`` talkers count from 1, and 0 is unknown.
    ``stretch`` names the first trial of a run with one label in one recording, and ``overlaps``
    says that an earlier trial has some of its EEG."""

    subject: str
    trial: str
    stimulus: str
    speakers: str
    condition: str
    key: str
    streams: tuple[str, ...]
    eeg_marks: tuple[int, ...] = ()
    duration: float
    talkers: int
    onsets: tuple[float, ...]
    attended: tuple[int, ...]
    stretch: str = ""
    overlaps: bool = False

    @classmethod
    def of(cls, trial: TrialFacts, stretch: str, overlaps: bool) -> "TrialEntry":
        """What a result keeps of a trial."""
        return cls(
            **asdict(trial.info),
            key=trial.key,
            streams=trial.sounds,
            eeg_marks=trial.eeg_hashes[:_FINGERPRINT_HASHES],
            duration=trial.duration,
            talkers=trial.talkers,
            onsets=trial.attention.onsets,
            attended=tuple(k + 1 for k in trial.attention.talkers),
            stretch=stretch,
            overlaps=overlaps,
        )

    @property
    def attention(self) -> Attention:
        """Its labels."""
        return Attention(self.onsets, tuple(k - 1 for k in self.attended))


class FoldEntry(_Stored):
    """The sides list trials by their position in the design. ``record`` is the record's key,
    and ``heard`` lists the test trials that share a stimulus or audio with what was trained on."""

    name: str
    record: str
    train: tuple[int, ...]
    test: tuple[int, ...]
    borrowed: tuple[int, ...]
    heard: tuple[int, ...]

    @property
    def seen(self) -> tuple[int, ...]:
        """All that the model learned from."""
        return self.train + self.borrowed


class FitEntry(_Stored):
    """One model on every fold. ``trackers`` has each method's settings, by the method's name.
    ``lookahead`` is the scorer's, in seconds or "inf"."""

    name: str
    model: str
    protocol: str
    borrowed: bool
    controls: bool
    settings: FitSettings
    trackers: dict[str, dict[str, Any]]
    folds: tuple[FoldEntry, ...]
    lookahead: float | Literal["inf"]
    reads_speech: bool

    def row(self, name: str, label: str, tracker: Tracker) -> "MethodRow":
        """How result tables describe a tracker on this fit."""
        return MethodRow(
            method=name,
            model=self.model,
            objective=self.settings.objective,
            window=self.settings.window,
            tracker=label,
            hop=self.settings.hop,
            protocol=self.protocol,
            fit=self.name,
            borrowed=self.borrowed,
            lookahead=float(self.lookahead) + tracker.lookahead,
            probabilistic=tracker.probabilistic,
        )


class Design(_Stored):
    """``recipe`` is the title of the one that was run, and ``joined`` lists the folders that this
    one was put together from. ``remarks`` and ``advice`` are on its trackers, as they ran, and
    ``leaks`` on its channels. ``cap`` has every channel, with any position that a file gave, and
    ``usable`` the share of the time in which each listener's worked. ``separation`` has the rows of
    that table. ``protocols`` are those that can split these trials, each with the share of test
    trials whose audio it would have heard in training. The trials' keys and fingerprints can be
    compared with those of any run that has the same ``hashing``."""

    source: str
    dataset: str
    versions: dict[str, str]
    notes: tuple[str, ...] = ()
    failures: tuple[str, ...] = ()
    remarks: tuple[str, ...] = ()
    advice: tuple[str, ...] = ()
    leaks: tuple[str, ...] = ()
    cap: dict[str, Position | None] = {}
    usable: dict[str, dict[str, float]] = {}
    separation: tuple[dict[str, Any], ...] = ()
    protocols: dict[str, float] = {}
    hashing: str = "xxh3"
    trials: tuple[TrialEntry, ...]
    fits: tuple[FitEntry, ...]
    command: str = ""
    recipe: str = ""
    joined: tuple[str, ...] = ()

    def as_data(self) -> dict[str, Any]:
        """For run.json, which has ``recipe``, ``joined`` and ``separation`` only where they
        apply."""
        absent = {name for name in ("recipe", "joined", "separation") if not getattr(self, name)}
        return self.model_dump(mode="json", exclude=absent)

    @property
    def chance(self) -> float:
        """The accuracy of guessing, as a mean over the trials."""
        return fmean(1 / trial.talkers for trial in self.trials)

    def heard(self, fit: FitEntry) -> float:
        """The share of a fit's test trials whose stimulus or audio it heard in training."""
        tested = sum(len(fold.test) for fold in fit.folds)
        return sum(len(fold.heard) for fold in fit.folds) / max(1, tested)

    @property
    def folds_by_protocol(self) -> dict[str, tuple[FoldEntry, ...]]:
        """Each protocol's folds. Where fits differ, those of one that borrows see the most."""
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
