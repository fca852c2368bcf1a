"""Testing decoders that have been fitted already."""

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

from aadkit.core.errors import InputError
from aadkit.core.evidence import Evidence
from aadkit.evaluation.record import Record
from aadkit.evaluation.runs.learners import Learning, Sides
from aadkit.frontend.assembly import Frontend
from aadkit.frontend.facts import TrialFacts
from aadkit.models.base import Unsavable
from aadkit.pipeline.config import Learner
from aadkit.pipeline.parts import FittedParts
from aadkit.pipeline.provenance import Provenance
from aadkit.pipeline.scorer import Scorer
from aadkit.store.arrays import Arrays
from aadkit.store.cache import Cache
from aadkit.store.digests import digest
from aadkit.trackers.base import Tracker
from aadkit.trackers.selection import tracker_name


@dataclass(frozen=True, eq=False)
class Saved(Learning):
    """Learns nothing, and gives each listener's decoder as it is, with its tracker.

    Attributes
    ----------
    learner
        The model and the settings of the first decoder, which describe them all.
    source
        Where they came from, for the report.
    decoders
        The fitted parts for each listener.
    """

    learner: Learner
    source: str
    decoders: Mapping[str, FittedParts]

    @classmethod
    def of(cls, source: str, decoders: Mapping[str, FittedParts]) -> Self:
        """Take the listeners' decoders, and refuse them unless they are one method."""
        kinds = {_kind(parts): subject for subject, parts in decoders.items()}
        if len(kinds) > 1:
            one, other, *_ = kinds.values()
            raise InputError(
                f"{source}: the decoders of {one} and {other} differ in model, tracker or window, "
                "so their mean would describe neither. Test them apart, with --subject."
            )
        return cls(next(iter(decoders.values())).scorer.learner, source, decoders)

    @property
    def parts(self) -> FittedParts:
        """The first decoder, which in a run is the only one."""
        return next(iter(self.decoders.values()))

    @property
    def key(self) -> object:
        """Its settings, its channels and its weights."""
        scorer = self.parts.scorer
        return scorer.settings.key, scorer.inputs.as_data(), digest(*self._arrays().values())

    @property
    def provenance(self) -> Provenance:
        """What it was fitted on."""
        return self.parts.provenance

    @property
    def described(self) -> dict[str, Any]:
        """Its source, and whether any file is too old to say what it was fitted on."""
        complete = all(parts.provenance.complete for parts in self.decoders.values())
        return {"saved": self.source, "unchecked": not complete}

    def for_run(self, subject: str, repeat: int) -> Self:
        """Return only this listener's decoder."""
        own = self.decoders[subject]
        return replace(self, learner=own.scorer.learner, decoders={subject: own})

    def frontend(self, montage: Sequence[TrialFacts]) -> Frontend:
        """Return its own fitted front end, which reads only the electrodes that were chosen."""
        frontend = self.parts.scorer.frontend
        return replace(frontend, inputs=frontend.inputs.settled)

    @property
    def frontend_kind(self) -> Hashable:
        """Its front end itself."""
        return self.parts.scorer.frontend

    def learn(self, sides: Sides, cache: Cache) -> tuple[Scorer, Record]:
        """Score the test trials."""
        scorer = replace(self.parts.scorer, frontend=sides.frontend)
        test = sides.evidence(scorer, cache)
        return scorer, Record(scorer.settings, scorer.inputs, self._arrays(), [], [], test)

    def restore(self, record: Record) -> Scorer:
        """Return its own scorer."""
        return replace(self.parts.scorer, frontend=self.frontend(()))

    def tracker(self, spec: str, unfitted: Tracker, held_out: Sequence[Evidence]) -> Tracker:
        """Return its own tracker under that one's name. Any other has nothing to be fitted on."""
        own = self.parts.tracker
        return own if spec == tracker_name(own) else super().tracker(spec, unfitted, held_out)

    def _arrays(self) -> Arrays:
        with suppress(Unsavable):  # a user's model, whose record is never reused
            return self.parts.scorer.arrays()
        return {}


def _kind(parts: FittedParts) -> Hashable:
    """Return what makes decoders one method."""
    own = parts.scorer.settings.model_dump(include={"model", "objective", "window", "hop"})
    return *own.values(), parts.scorer.learner.lookahead, tracker_name(parts.tracker)
