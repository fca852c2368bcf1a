"""The settings of an analysis of TRFs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from pydantic import Field, model_validator

from aadkit.core.errors import InputError
from aadkit.core.options import Options, merge
from aadkit.frontend.facts import TrialFacts
from aadkit.frontend.settings import FrontendSettings
from aadkit.frontend.speech.feature import Feature
from aadkit.frontend.speech.own import choose_feature
from aadkit.pipeline.config import Config, ConfigSource
from aadkit.pipeline.protocols import PROTOCOLS

# What a decoder does to be causal and robust would shift latencies, and rescale the EEG so that
# weights lose their physical unit.
UNDISTORTED = {"zero_phase": True, "scaling": "none", "clip": 0, "centre": 0, "subbands": False}
_BAND = (1.0, 30.0)  # Hz; a narrower one lowers and widens the peaks
_MAX_BAND_EDGE = 0.47  # of the rate
_FOLDS = 10
_LONGEST_LAG = 5.0  # seconds


class Settings(Options):
    """The settings of the regression and of the tests.

    Attributes
    ----------
    lags
        The first and the last lag, in seconds of EEG after the sound.
    ridge
        The penalty, relative to each regressor's variance. None leaves it to cross-validation.
    protocol, folds
        How the trials are split for reconstruction.
    seed
        The seed of that split and of the permutation tests.
    compare, adjust
        The columns whose effects on the reconstruction are tested, and the covariates.
    pool_conditions
        Whether a listener's conditions share one TRF.
    """

    lags: tuple[float, float] = (-0.1, 0.5)
    ridge: float | None = Field(None, ge=1e-9)
    protocol: str
    folds: int = Field(_FOLDS, ge=2)
    seed: int = Field(ge=0)
    compare: tuple[str, ...] = ()
    adjust: tuple[str, ...] = ()
    pool_conditions: bool = False

    @model_validator(mode="after")
    def _lags_rise(self) -> Self:
        if not -_LONGEST_LAG <= self.lags[0] < self.lags[1] <= _LONGEST_LAG:
            raise ValueError(f"lags must rise, and are seconds within ±{_LONGEST_LAG:g}")
        return self

    def lag_samples(self, rate: float) -> range:
        """Return the lags in samples at this rate, rounded outwards."""
        first, last = (round(lag * rate, 6) for lag in self.lags)
        return range(math.floor(first), math.ceil(last) + 1)


@dataclass(frozen=True)
class Request:
    """The settings, the speech feature with its name, and the ``[frontend]`` values as given."""

    settings: Settings
    speech: str
    feature: Feature
    given: dict[str, Any]

    @classmethod
    def read(
        cls, config: ConfigSource, frontend: dict[str, Any], own: dict[str, Any], **shared: Any
    ) -> "Request":
        """Lay the arguments that are not None over a config file, which may be ``evaluate``'s.

        The arguments are those of ``aadkit.responses``, in three groups: the front end's, this
        analysis's ``own``, and those that it has in common with ``evaluate``.
        """
        chosen = Config.read(config, frontend=frontend, **shared)
        if PROTOCOLS[chosen.protocol].new_listener:
            raise InputError(
                f"Protocol {chosen.protocol} trains on other listeners, and responses are fitted "
                "for each listener alone. Leave it out, or use loto, loao or lospo."
            )
        values = chosen.model_dump(include={"protocol", "folds", "seed", "compare", "adjust"})
        settings = Settings.parse(merge(own, values))
        name, feature = choose_feature(chosen.frontend.get("speech", "envelope"))
        request = cls(settings, name, feature, {**chosen.frontend, "speech": name})
        request._frontend_settings(1024.0)  # a typo is refused before any file is read
        return request

    @property
    def overruled(self) -> list[str]:
        """The ``[frontend]`` settings that were given and do not apply."""
        return [name for name, value in UNDISTORTED.items() if self.given.get(name, value) != value]

    def frontend(self, trials: Sequence[TrialFacts], max_rate: float) -> FrontendSettings:
        """Return the front-end settings; by default the trials' rate, up to ``max_rate`` Hz."""
        return self._frontend_settings(
            min(max_rate, *(min(t.eeg_rate, t.stream_rate) for t in trials))
        )

    def _frontend_settings(self, default_rate: float) -> FrontendSettings:
        # The real band depends on the rate, so the rate is first validated with a dummy band.
        rate = FrontendSettings.parse(
            {"rate": self.given.get("rate", default_rate), "band": (1, 2)}
        ).rate
        band = (_BAND[0], min(_BAND[1], round(_MAX_BAND_EDGE * rate, 1)))
        defaults = {"rate": rate, "band": band, "reference": "none", "noisy": 0}
        return FrontendSettings.parse(merge(defaults, self.given, UNDISTORTED))
