"""Resolving a config file and arguments into the settings of a fit."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field, PositiveFloat, field_validator

from aadkit.core import limits
from aadkit.core.arguments import as_names, expect
from aadkit.core.columns import column_name
from aadkit.core.errors import InputError, choose, error_context
from aadkit.core.options import Options, merge, read_toml
from aadkit.core.progress import log
from aadkit.frontend.assembly import Frontend
from aadkit.frontend.inputs import Inputs
from aadkit.frontend.settings import FrontendSettings
from aadkit.frontend.speech import FEATURES
from aadkit.frontend.speech.feature import Feature
from aadkit.frontend.speech.own import choose_feature, stored_feature
from aadkit.models import MODELS
from aadkit.models.selection import KINDS, ChosenModel, stored_model
from aadkit.models.settings import CLOSED_FORM, FitSettings
from aadkit.pipeline.protocols import AUTO, PROTOCOLS
from aadkit.trackers import TRACKERS
from aadkit.trackers.selection import make_tracker

ConfigSource = str | PathLike[str] | Mapping[str, Any] | None
Tables = dict[str, dict[str, Any]]


@dataclass(frozen=True, eq=False)
class Learner:
    """All that a fit needs besides the trials: resolved settings, and the code that they name."""

    settings: FitSettings
    model: ChosenModel
    feature: Feature

    @classmethod
    def stored(cls, settings: FitSettings, model: Any = None, speech: Any = None) -> "Learner":
        """Rebuild one from a file's settings, with any ``model`` or ``speech`` of the user's."""
        feature = stored_feature(settings.frontend.speech, speech)
        return cls(settings, stored_model(settings.model, model), feature)

    @property
    def lookahead(self) -> float:
        """The seconds of later signal that a window's score depends on."""
        family = self.model.family
        if not family.streams or self.settings.frontend.zero_phase:
            return math.inf
        return self.feature.lookahead if family.reads_speech else 0.0

    @property
    def uses_device(self) -> bool:
        """Whether its model or its speech feature computes on ``settings.device``."""
        family = self.model.family
        return family.takes_objective or (family.reads_speech and self.feature.uses_device)

    def pinned(self) -> "Learner":
        """Return it with the settings that its speech feature reads from the outside filled in.

        From then on, nothing but the settings is needed to know what the features depend on.
        """
        if not (self.feature.pin and self.model.family.reads_speech):
            return self
        frontend = self.feature.pin(self.settings.frontend)
        return replace(self, settings=self.settings.model_copy(update={"frontend": frontend}))

    def frontend(self, inputs: Inputs) -> Frontend:
        """Return the front end for such recordings, before it has learned anything."""
        settings = self.settings.frontend
        if inputs.features and self.feature.needs_audio and not inputs.audio:
            remark = "%s needs audio. The streams are features, and are used as they are."
            log.warning(remark, settings.speech)
        return Frontend(settings, inputs, self.feature, device=self.settings.device)


class Config(Options):
    """The content of a config file. Arguments win over it, and it wins over a model's defaults.

    Attributes
    ----------
    model
        The model, which scores each talker in each window. A study takes a list.
    objective
        The loss of a network: "ce" (cross-entropy, the usual) or "crf". A study takes a list.
    tracker
        The tracker, which turns the scores into decisions. A study takes a list.
    window
        The length of a window in seconds. A study takes a list.
    hop
        The seconds from one window to the next.
    electrodes
        Use only so many electrodes, which are chosen in training. A study takes a list.
    same_electrodes
        Whether one set of electrodes is chosen for all listeners.
    epochs
        The most epochs of a network's training, in place of ``training.epochs``.
    seed
        The seed of everything that is random.
    device
        The torch device for networks, SGAD and wav2vec, such as "cuda", "mps" or "auto".
    precision
        The arithmetic of a network's training: "float32" or "bfloat16".
    holdout
        Which training trials give the evidence that a tracker is fitted on: those that the
        "protocol" would keep apart, any fifth ("trial"), or "none". With "none" a network trains on
        all.
    protocol
        What test trials may not share with training trials.
    folds
        The number of folds for each listener. By default each trial or group is one.
    split
        A column of the manifest, each of whose values is tested in turn.
    repeats
        How many times each fold is run, each with another seed.
    minutes
        Train on only so many minutes. A list gives a learning curve.
    search
        The values among which each fold chooses, as in ``search.max_lag = [0.25, 0.5]``.
    compare
        The columns of the manifest whose effects on accuracy are tested.
    adjust
        The columns that are covariates in those tests.
    mismatch
        For trials with one talker, the number of other passages that compete.
    borrow
        Whether each fold starts from a model of the other listeners.
    controls
        Whether a study runs the controls for leaks.
    published
        Whether networks get the sizes, the front end and the training of their papers.
    conversations
        Whether the decoder allows for pauses, and for talkers who take turns.
    from_first_label
        Whether a study's windows begin at each trial's first label, and not at its start.
    frontend, training
        The tables of those names.
    models, trackers
        A table of options for each model and each tracker, by its name.
    """

    model: str | list[str] = "default"
    objective: str | list[str] | None = None
    tracker: str | list[str] = "default"
    window: float | list[float] = 1.0
    hop: float = 1.0
    electrodes: int | list[int] | None = None
    same_electrodes: bool = False
    epochs: int | None = None
    seed: int = 0
    device: str = "cpu"
    precision: str = "float32"
    holdout: str = "protocol"
    protocol: str = AUTO
    folds: int | None = None
    split: str | None = None
    repeats: int = Field(1, ge=1, le=limits.REPEATS)
    minutes: PositiveFloat | list[PositiveFloat] | None = None
    search: dict[str, list[str]] = Field(default_factory=dict)
    compare: list[str] = Field(default_factory=list)
    adjust: list[str] = Field(default_factory=list)
    mismatch: int = Field(1, ge=1, lt=limits.TALKERS)
    borrow: bool = False
    controls: bool = True
    published: bool = False
    conversations: bool = True
    from_first_label: bool = False
    frontend: dict[str, Any] = Field(default_factory=dict)
    training: dict[str, Any] = Field(default_factory=dict)
    models: Tables = Field(default_factory=dict)
    trackers: Tables = Field(default_factory=dict)

    @field_validator("models", "trackers")
    @classmethod
    def _in_any_case(cls, tables: Tables) -> Tables:
        folded = {name.lower(): table for name, table in tables.items()}
        if len(folded) < len(tables):
            raise ValueError("two tables differ only in letter case, so join them")
        return folded

    @field_validator("protocol")
    @classmethod
    def _in_lower_case(cls, name: str) -> str:
        return name.lower()

    @field_validator("split")
    @classmethod
    def _as_column(cls, name: str | None) -> str | None:
        return name and column_name(name)

    @field_validator("compare", "adjust", mode="before")
    @classmethod
    def _as_columns(cls, names: Any) -> Any:
        if not all(isinstance(name, str) for name in listed(names)):
            raise ValueError("give the name of a column, or a list of them")
        return list(dict.fromkeys(map(column_name, listed(names))))

    @field_validator("search", mode="before")
    @classmethod
    def _as_grid(cls, given: Any) -> dict[str, list[str]]:
        """Take a mapping from option to values, or texts such as ``max_lag=0.2,0.4``."""
        typed = (str(text).partition("=") for text in listed(given))
        pairs = given.items() if isinstance(given, Mapping) else ((k, v) for k, _, v in typed)
        grid: dict[str, list[str]] = {}
        for option, values in pairs:
            each = values.split(",") if isinstance(values, str) else np.ravel(values).tolist()
            own = grid.setdefault(str(option).strip().lower().replace("-", "_"), [])
            own += filter(None, (str(value).strip() for value in each))
        if not all(1 < len(set(values)) == len(values) for values in grid.values()):
            raise ValueError("give each option two or more distinct values, as in max_lag=0.25,0.5")
        return grid

    @classmethod
    def read(cls, source: ConfigSource, **arguments: Any) -> "Config":
        """Read a TOML file or a mapping, and lay the arguments that are not None over it.

        The arguments ``speech`` and ``candidates`` are short for ``frontend.speech`` and
        ``frontend.channels``.
        """
        values = config_values(source)
        name = "Settings" if source is None or isinstance(source, Mapping) else str(source)
        speech, candidates = (arguments.pop(short, None) for short in ("speech", "candidates"))
        frontend = merge({"speech": speech, "channels": _names(candidates)})
        config = cls.parse(merge(values, arguments, {"frontend": frontend or None}), name)
        if candidates is not None and not config.electrodes:
            raise InputError("Candidates are for choosing among. Say how many, as --electrodes 4.")
        with error_context(name):
            choose("protocol", config.protocol, PROTOCOLS)
            for model in config.models:
                choose("model", model, dict.fromkeys([*MODELS, *KINDS]))
            for tracker in config.trackers:
                choose("tracker", tracker, TRACKERS)
                make_tracker(tracker, config.trackers)
        return config

    @classmethod
    def of(cls, learner: Learner) -> "Config":
        """Return the config that gives this learner again."""
        settings = learner.settings.model_dump(exclude={"options", "from_first_label"})
        if settings["frontend"]["speech"] not in FEATURES:
            settings["frontend"]["speech"] = learner.feature
        return cls.parse({**settings, "models": {learner.model.name: learner.settings.options}})

    def one(self, name: str) -> Any:
        """Return the single value of a setting of which ``evaluate`` may take several."""
        values = listed(getattr(self, name))
        if len(values) != 1:
            raise InputError(f"A decoder has one {name}, and the settings give {len(values)}.")
        return values[0]

    def choosing(self, **values: Any) -> "Config":
        """Return the config with these values in place of its own, and with the same feature."""
        twin = self.model_copy(update=values)
        vars(twin)["_feature"] = self._feature
        return twin

    def learner(self, model: ChosenModel, objective: str | None, window: float) -> Learner:
        """Resolve the settings of one fit of a model.

        The model's own options win over this config, and that wins over the model's defaults.

        Parameters
        ----------
        model
            The model, with any options that came with it.
        objective
            "ce" or "crf" for a network, or None.
        window
            The length of a window in seconds.
        """
        family = model.family
        if family.takes_objective:
            objective = choose("objective", objective or "ce", {"ce": "ce", "crf": "crf"})
        elif objective not in (None, CLOSED_FORM):
            raise InputError(
                f"Model {model.label} is solved in closed form, and the objective {objective!r} is "
                "for networks. Leave the objective out, or choose a network such as escnet."
            )
        options = {**self.models.get(model.name.lower(), {}), **model.options}
        build = partial(self._learner, model, objective or CLOSED_FORM, window, options)
        if family.published is None:
            return build(family.defaults)
        asked = {"published": options.pop("published", self.published)}
        if Config.parse(asked, f"Model {model.name}").published:
            return build(family.published)
        try:
            return build(family.defaults)
        except InputError:  # such as a band up to 50 Hz, which only the published rate can hold
            learner = build(family.published)
        log.warning("These settings suit only the published %s, so it is trained so.", model.name)
        return learner

    def _learner(
        self,
        model: ChosenModel,
        objective: str,
        window: float,
        options: dict[str, Any],
        defaults: dict[str, Any],
    ) -> Learner:
        family, source = model.family, f"Model {re.sub(':[^:]*=.*', '', model.label)}"
        parsed = family.options.parse({**defaults.get("options", {}), **options}, source)
        own = self.model_dump(
            include={
                "hop",
                "seed",
                "device",
                "holdout",
                "same_electrodes",
                "conversations",
                "from_first_label",
            }
        )
        own["electrodes"] = self.one("electrodes")
        if family.takes_objective:
            own["precision"] = self.precision
            own["training"] = merge(self.training, {"epochs": self.epochs})
        own |= {"model": model.name, "objective": objective, "window": window}
        usual = defaults.get("frontend", {}).get("speech", FrontendSettings().speech)
        speech, feature = self._feature or choose_feature(usual)
        own["frontend"] = {**self.frontend, "speech": speech}
        # Options are stored in full, so that a file does not depend on a later release's defaults.
        stored = {"options": parsed.as_data()}
        settings = FitSettings.parse(merge(defaults, own) | stored)
        _check(settings)
        return Learner(settings, model, feature)

    @cached_property
    def _feature(self) -> tuple[str, Feature] | None:
        """The speech feature, chosen once so that all of a study's models share its output."""
        return choose_feature(self.frontend["speech"]) if "speech" in self.frontend else None


def config_values(source: ConfigSource) -> Mapping[str, Any]:
    """Return the content of a TOML file, or a mapping as it is, without checking any setting."""
    expect("config", source, str | PathLike | Mapping | None, "a TOML file's path, or a dict")
    return (
        source or {} if source is None or isinstance(source, Mapping) else read_toml(Path(source))
    )


def _check(settings: FitSettings) -> None:
    if settings.samples < 4:
        raise InputError(
            f"A window of {settings.window:g} s has under 4 samples at "
            f"{settings.frontend.rate:g} Hz. Give a longer one, in seconds."
        )
    if settings.same_electrodes and not settings.electrodes:
        raise InputError("One set for all listeners needs its size. Give it, as --electrodes 8.")
    training = settings.training
    if settings.objective == "crf" and training.warmup_epochs >= training.epochs:
        raise InputError(
            f"A warm-up of {training.warmup_epochs} epochs leaves none of the {training.epochs} "
            "for the CRF loss. Lower training.warmup, or raise the epochs."
        )


def _names(given: Any) -> list[str] | None:
    """Return channels from a list, or from text with commas or else spaces between them."""
    if given is None:
        return None
    if isinstance(given, str):
        given = given.split(",") if "," in given else given.split()
    return [name.strip() for name in as_names("candidates", given) if name.strip()]


def listed(value: Any) -> list[Any]:
    """Return one value, or several, as a list."""
    return list(value) if isinstance(value, list | tuple) else [value]
