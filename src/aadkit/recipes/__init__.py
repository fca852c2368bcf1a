"""Recipes: the papers' experiments, as TOML files in this folder that give the planner settings."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, Literal

import pandas as pd
from pydantic import Field

from aadkit.core.errors import InputError, choose
from aadkit.core.options import Options, merge, read_toml
from aadkit.evaluation.runs.plan import Experiment, Labels, plan
from aadkit.models.selection import choose_model
from aadkit.pipeline.config import Config, ConfigSource, config_values, listed

_FOLDER = Path(__file__).parent
_STATIC_DATASETS = ("kul", "ustc")
_PAPER_DATASETS = ("avgc", *_STATIC_DATASETS)


class FitTable(Options):
    """A ``[[fits]]`` table of a recipe, which is run for every model, window and protocol.

    Attributes
    ----------
    tag
        The last part of each fit's name.
    settings
        Settings that take the place of the recipe's.
    methods
        The tracker for each method's label.
    rate_from
        For a method's label, the ``tag`` of the fit whose learned switch rate it takes.
    role
        The kind of study to which the fit is limited, if any.
    only_warm_up
        Whether training stops where the CRF loss would begin.
    optional
        Whether the fit is left out where a fold has too few trials to hold one out for its
        trackers.
    """

    tag: str
    settings: dict[str, Any] = Field(default_factory=dict)
    methods: dict[str, str]
    rate_from: dict[str, str] = Field(default_factory=dict)
    role: Literal["dynamic", "static"] | None = None
    only_warm_up: bool = False
    optional: bool = False


class Override(Options):
    """Settings that hold only for some of a recipe's fits.

    Attributes
    ----------
    model, datasets, objective
        What a fit must have for them to apply. An empty one matches any fit.
    released
        Whether they are those of the authors' released code, and apply only when that is asked for.
    rates_per_window
        Whether switch rates are for one window, and not for a second.
    settings
        The settings.
    """

    model: str | None = None
    datasets: list[str] = Field(default_factory=list)
    objective: str | None = None
    released: bool = False
    rates_per_window: bool = False
    settings: dict[str, Any] = Field(default_factory=dict)


class Published(Options):
    """A paper's figures on a dataset, to set beside our mean over the methods that match.

    ``method`` is a glob pattern, and ``figures`` holds the values by the name of their metric.
    """

    dataset: str
    method: str
    figures: dict[str, float]
    note: str = ""


@dataclass(frozen=True)
class RecipeChanges:
    """What a user changes in a recipe: fewer models, windows or protocols, or other settings."""

    models: Sequence[str] = ()
    windows: Sequence[float] = ()
    protocols: Sequence[str] = ()
    settings: dict[str, Any] = field(default_factory=dict)
    released: bool = False

    @classmethod
    def read(
        cls,
        model: Any,
        window: Any,
        protocol: Any,
        released: bool,
        config: ConfigSource,
        settings: Mapping[str, Any],
    ) -> "RecipeChanges":
        """Gather the arguments of ``reproduce``. The ``settings`` win over the ``config``."""
        models, windows, protocols = (
            [] if x is None else listed(x) for x in (model, window, protocol)
        )
        speech = {"frontend": {"speech": settings.get("speech")}}
        rest = {name: value for name, value in settings.items() if name != "speech"}
        return cls(models, windows, protocols, merge(config_values(config), rest, speech), released)


class Recipe(Options):
    """A paper's experiment: its fits, its tests and its published figures.

    Attributes
    ----------
    title
        The title for the report.
    name
        A pattern for the fits' names, with any of {model}, {window} and {protocol}.
    hop_is_window
        Whether the hop is as long as the window.
    from_first_label
        The setting of that name, for every fit.
    datasets
        The paper's own datasets. Other data get the released settings of the first, or in the
        static role of the second.
    settings, fits, overrides
        The settings of all fits, the fits, and the exceptions to those settings.
    tests
        The pairs of method labels to compare.
    family
        The number of tests that Holm's correction counts.
    published
        The paper's figures.
    """

    title: str
    name: str = "{model}"
    hop_is_window: bool = False
    from_first_label: bool = False
    datasets: list[str] = Field(default_factory=list)
    settings: dict[str, Any] = Field(default_factory=dict)
    fits: list[FitTable]
    overrides: list[Override] = Field(default_factory=list)
    tests: list[tuple[str, str]] = Field(default_factory=list)
    family: int = 0
    published: list[Published] = Field(default_factory=list)

    def experiments(self, dataset: str, first: bool, changes: RecipeChanges) -> list[Experiment]:
        """Return the fits for one study. Of several, only the ``first`` can be dynamic."""
        role = "dynamic" if first and dataset not in _STATIC_DATASETS else "static"
        like = dataset
        if self.datasets and dataset not in _PAPER_DATASETS:
            like = self.datasets[min(role == "static", len(self.datasets) - 1)]
        found = []
        for table in self.fits:
            if table.role in (None, role):
                base = merge(self.settings, table.settings, changes.settings)
                config = Config.read(base | {"protocol": "loto"})  # a recipe may have several
                grid = product(
                    changes.models or listed(config.model),
                    changes.windows or listed(config.window),
                    changes.protocols or listed(base.get("protocol", "loto")),
                )
                for cell in grid:
                    found += self._planned(table, (dataset, like), changes, *cell)
        return found

    def _planned(
        self,
        table: FitTable,
        datasets: tuple[str, str],
        changes: RecipeChanges,
        model: str,
        window: float,
        protocol: str,
    ) -> list[Experiment]:
        """Resolve the settings for one model, window and protocol, and give them to the planner.

        ``datasets`` are the study's own, and the one whose released settings it gets.
        """
        base, chosen = merge(self.settings, table.settings), choose_model(model)
        special = [
            override
            for override in self.overrides
            if override.model in (None, chosen.name)
            and (not override.datasets or datasets[override.released] in override.datasets)
            and override.objective in (None, base.get("objective"))
            and (changes.released or not override.released)
        ]
        hop = {"hop": window} if self.hop_is_window else {}
        values = merge({"published": True}, base, hop, *(override.settings for override in special))
        if any(override.rates_per_window for override in special):
            values = _per_second(values)
        values = merge({"from_first_label": self.from_first_label}, values, changes.settings)
        config = Config.read(values, protocol=protocol, window=window)
        labels = Labels(self.name, table.tag, table.methods, table.rate_from)
        planned = partial(plan, models=replace(chosen, label=model), labels=labels)
        if not table.only_warm_up:
            return planned(config)
        epochs = planned(config)[0].settings.training.warmup_epochs or 1
        return planned(Config.read(config.as_data(), epochs=epochs, training={"warmup": epochs}))

    def for_the_study(self, changes: RecipeChanges) -> Config:
        """Return the settings that hold for a whole study, and not for one fit."""
        values = merge(self.settings, changes.settings)
        return Config.read({name: values.get(name) for name in ("mismatch", "compare", "adjust")})

    def can_spare(self, experiment: Experiment) -> bool:
        """Tell whether an experiment comes from an optional table of fits."""
        return any(table.optional and table.tag == experiment.parts["tag"] for table in self.fits)

    def pairs(self, experiments: Sequence[Experiment]) -> list[tuple[str, str]]:
        """Return the methods to compare, for each model, window and protocol that has both."""
        cells: dict[str, dict[str, str]] = defaultdict(dict)
        for experiment in experiments:
            cell = cells[experiment.entry().name_without("tag")]
            cell |= {method.label: method.name for method in experiment.methods}
        return [(c[a], c[b]) for c in cells.values() for a, b in self.tests if a in c and b in c]

    def beside_published(self, dataset: str, summary: pd.DataFrame) -> pd.DataFrame:
        """Tabulate the paper's figures next to ours; empty unless this is the paper's dataset."""
        rows = []
        for entry in self.published:
            ours = summary[[fnmatchcase(name, entry.method) for name in summary["method"]]]
            if entry.dataset == dataset and len(ours):
                rows += [
                    {
                        "method": entry.method,
                        "metric": metric,
                        "published": value,
                        "ours": ours[metric].mean() if metric in ours else None,
                        # Which accuracy Yashengjiang et al. (2026) report is unknown.
                        "ours_steady": ours["steady_accuracy"].mean()
                        if metric == "accuracy"
                        else None,
                        "note": entry.note,
                    }
                    for metric, value in entry.figures.items()
                ]
        return pd.DataFrame(rows)


def _per_second(values: dict[str, Any]) -> dict[str, Any]:
    """Convert the switch rates in these settings from per window to per second."""
    hop, trackers = values["hop"], values.get("trackers", {})
    rates = {name: {"rate": own["rate"] / hop} for name, own in trackers.items() if "rate" in own}
    training = {"switch_rate": values["training"]["switch_rate"] / hop}
    return merge(values, {"trackers": rates, "training": training})


def averages(summary: pd.DataFrame) -> pd.DataFrame:
    """Average each method label over a recipe's models, windows and protocols, if several."""
    labels = summary["label"].rename("method")
    metrics = ["accuracy", "steady_accuracy", "switch_delay", "switch_f1", "detection_latency"]
    groups = summary[[*metrics, "lookahead"]].groupby(labels, sort=False)
    return groups.mean().reset_index() if labels.duplicated().any() else pd.DataFrame()


def built_in() -> dict[str, Path]:
    """Return the package's recipes by name. Files that start with ``_`` are only for extending."""
    return {path.stem: path for path in sorted(_FOLDER.glob("[!_]*.toml"))}


def read_recipe(name: str) -> Recipe:
    """Read a built-in recipe, or a TOML file. ``extends`` names a built-in file to start from."""
    path = Path(name) if name.lower().endswith(".toml") else choose("recipe", name, built_in())
    values = read_toml(path)
    if "extends" in values:
        bases = {file.stem: file for file in _FOLDER.glob("_*.toml")}
        values = merge(read_toml(choose("base", str(values.pop("extends")), bases)), values)
    recipe = Recipe.parse(values, str(path))
    try:
        recipe.name.format(model="", window="", protocol="")
    except (KeyError, IndexError, ValueError):
        raise InputError(
            f"{path}: name may use only {{model}}, {{window}}, {{protocol}}."
        ) from None
    return recipe
