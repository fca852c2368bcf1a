"""A fitted front end and a fitted model: all that turns a trial into evidence."""

from dataclasses import dataclass, replace
from functools import cached_property

from aadkit.core.errors import InputError
from aadkit.core.evidence import Evidence
from aadkit.frontend.assembly import Frontend
from aadkit.frontend.inputs import Inputs
from aadkit.frontend.signals import Signals
from aadkit.models.base import FittedModel, Shape
from aadkit.models.settings import FitSettings
from aadkit.models.windows import score_trial
from aadkit.pipeline.config import Learner
from aadkit.store.arrays import Arrays, nest, unnest


@dataclass(frozen=True, eq=False)
class Scorer:
    """A fitted front end with a fitted model, which is what fitting a ``Learner`` gives."""

    learner: Learner
    frontend: Frontend
    model: FittedModel

    @property
    def settings(self) -> FitSettings:
        """The settings that it was fitted with."""
        return self.learner.settings

    @property
    def inputs(self) -> Inputs:
        """The kind of recording that it was made for."""
        return self.frontend.inputs

    @cached_property
    def why_not_streamable(self) -> tuple[str, ...]:
        """The reasons why it needs a whole trial, each with its remedy; none if it takes chunks."""
        rates = self.inputs.eeg_rate, self.inputs.stream_rate
        eeg = self.frontend.eeg_chains(self.inputs.channels, (), *rates).whole
        stages = (eeg + self.frontend.speech_chains(*rates).whole).stages
        reasons = [stage.why_not_streamable for stage in stages if stage.why_not_streamable]
        if not self.learner.model.family.streams:
            reasons.append("its model scores whole trials, so choose one that streams")
        return tuple(dict.fromkeys(reasons))

    def evidence(self, signals: Signals) -> Evidence:
        """Score every window of what the front end made of a trial."""
        return score_trial(self.model, self.settings, signals)

    def arrays(self) -> Arrays:
        """Return all that it has learned, for a file."""
        return nest("model", self.model.arrays()) | self.frontend.learned

    @classmethod
    def restore(cls, learner: Learner, inputs: Inputs, arrays: Arrays) -> "Scorer":
        """Rebuild from what ``arrays`` gave."""
        if not (weights := unnest("model", arrays)):
            raise InputError("it holds no weights. Fit it again.")
        rest = {name: array for name, array in arrays.items() if not name.startswith("model/")}
        frontend = replace(learner.frontend(inputs), learned=rest)
        shape = shape_of(learner.settings, frontend)
        return cls(
            learner, frontend, learner.model.family.restore(learner.settings, shape, weights)
        )


def shape_of(settings: FitSettings, frontend: Frontend) -> Shape:
    """Return the dimensions of the windows that this front end gives a model."""
    inputs = frontend.inputs
    return Shape(
        channels=len(inputs.channels),
        samples=settings.samples,
        features=frontend.features,
        talkers=inputs.talkers,
        bands=len(inputs.bands),
        rate=settings.frontend.rate,
        names=inputs.channels,
    )
