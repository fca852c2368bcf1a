"""Runs a recipe on one study or several."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import compress
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from aadkit.core.arguments import as_path
from aadkit.core.progress import log
from aadkit.core.study import Study
from aadkit.core.trial import Trial
from aadkit.evaluation.measures.statistics import holm_corrected
from aadkit.evaluation.results import FORMAT, INDEX, Results, with_design
from aadkit.evaluation.runs.costs import Work, estimate, total
from aadkit.evaluation.runs.plan import Experiment, check_plan
from aadkit.evaluation.runs.runner import folds_of, run_study
from aadkit.evaluation.runs.workers import Workers
from aadkit.io.spreadsheet import write_csv
from aadkit.pipeline.config import ConfigSource
from aadkit.plots import gains
from aadkit.plots.drawing import figure_files, save, styled
from aadkit.recipes import Recipe, RecipeChanges, averages, read_recipe
from aadkit.report.folder import RESULT_FILES, claim_results, write_results
from aadkit.report.sections import analyse
from aadkit.store.output import Layout, claim
from aadkit.store.stamps import read_index_if_ours
from aadkit.workflows.evaluate import annotated
from aadkit.workflows.opening import Data, as_study

_JOINT_FILES = ("comparisons.csv", *figure_files(["gain_boxes"]))


def _recognise_joint(folder: Path) -> Sequence[str]:
    """Recognise the joint files in a folder that has no list of its files.

    They are aadkit's if a recipe tested a second study there, whose subfolder is ``2-<name>``.
    """
    indexes = (read_index_if_ours(path, FORMAT) or {} for path in folder.glob(f"2-*/{INDEX}"))
    tested = any(run.get("recipe") and "comparisons" in run.get("tables", ()) for run in indexes)
    return _JOINT_FILES if tested else ()


_SIDE_BY_SIDE = Layout("studies side by side", _JOINT_FILES, recognise=_recognise_joint)


def _feasible_experiments(
    recipe: Recipe, study: Study, is_first_study: bool, changes: RecipeChanges
) -> tuple[list[Experiment], tuple[str, ...]]:
    """Return the recipe's fits for a study, and a note for each optional one that it leaves out.

    One is left out if a fold has fewer than two training trials.
    """
    kept, notes = [], []
    for experiment in recipe.experiments(study.dataset, is_first_study, changes):
        if recipe.can_spare(experiment) and any(
            len(f.train) < 2 for f in folds_of(study, experiment)
        ):
            notes.append(f"{experiment.name} is left out: it needs two training trials in a fold.")
        else:
            kept.append(experiment)
    return kept, tuple(notes)


def list_fits(recipe: Recipe, studies: Sequence[Study], changes: RecipeChanges) -> pd.DataFrame:
    """Tabulate what ``reproduce`` would fit, from metadata alone."""
    rows = []
    for n, study in enumerate(studies):
        experiments = _feasible_experiments(recipe, study, n == 0, changes)[0]
        check_plan(experiments)
        rows += [
            {
                "data": study.source,
                "fit": experiment.name,
                "protocol": experiment.splitter.name,
                "folds": len(folds_of(study, experiment)) * experiment.splitter.repeats,
                "epochs": experiment.settings.training.epochs,
                "methods": len(experiment.methods),
            }
            for experiment in experiments
        ]
    return pd.DataFrame(rows)


class Estimate(NamedTuple):
    """What a recipe would cost as one job.

    Attributes
    ----------
    fits
        The ``seconds`` and the ``size`` in bytes for each row of ``list_fits``. Work that several
        share counts for the first.
    narrowed
        The seconds with only one of its models, protocols or windows, by that option and value.
    """

    fits: pd.DataFrame
    narrowed: dict[str, dict[str, float]]


def fit_costs(recipe: Recipe, studies: Sequence[Study], changes: RecipeChanges) -> Estimate:
    """Estimate a recipe's cost on the device that the ``changes`` name."""
    experiments, work = list[Experiment](), list[Work]()
    for n, study in enumerate(studies):
        experiments += (own := _feasible_experiments(recipe, study, n == 0, changes)[0])
        work += estimate(study, own)
    so_far = pd.DataFrame(total(work[:n]) for n in range(len(work) + 1))
    factors = {
        "model": [e.learner.model.name for e in experiments],
        "protocol": [e.splitter.name for e in experiments],
        "window": [f"{e.settings.window:g}" for e in experiments],
    }
    narrowed = {
        option: {
            v: total(compress(work, np.equal(values, v))).seconds for v in dict.fromkeys(values)
        }
        for option, values in factors.items()
        if len(set(values)) > 1
    }
    return Estimate(so_far.diff().iloc[1:].reset_index(drop=True), narrowed)


def reproduce(
    recipe: str | PathLike[str],
    data: Data | Sequence[Data],
    out: str | PathLike[str],
    *,
    model: str | Sequence[str] | None = None,
    window: float | Sequence[float] | None = None,
    protocol: str | Sequence[str] | None = None,
    released: bool = False,
    config: ConfigSource = None,
    jobs: int | None = 1,
    scheduler: str | None = None,
    command: str = "",
    **settings: Any,
) -> list[Results]:
    """Run one of the papers' experiments, and return the results of each study.

    Parameters
    ----------
    recipe
        The name of a recipe, or a TOML file.
    data
        A study or its path, or a list of such. Several get a subfolder each, and their tests are
        corrected as one family.
    out
        The folder to write to.
    model, window, protocol
        Each is one or a list, and takes the place of the recipe's.
    released
        Whether to follow the authors' released code, where it differs from their text.
    config, **settings
        Settings that win over the recipe's, as for ``evaluate``.
    jobs, scheduler, command
        As for ``evaluate``.
    """
    changes = RecipeChanges.read(model, window, protocol, released, config, settings)
    several = isinstance(data, list | tuple) and not any(isinstance(one, Trial) for one in data)
    given: Any = data if several else [data]
    workers = Workers.for_device(jobs, scheduler, changes.settings.get("device", "cpu"))
    chosen, folder = read_recipe(str(as_path("recipe", recipe))), as_path("out", out)
    return _reproduce(chosen, list(map(as_study, given)), changes, folder, workers, command)


def _reproduce(
    recipe: Recipe,
    studies: Sequence[Study],
    changes: RecipeChanges,
    folder: Path,
    workers: Workers,
    command: str,
) -> list[Results]:
    list_fits(recipe, studies, changes)  # finds mistakes in the last study before the first runs
    if changes.released and not any(override.released for override in recipe.overrides):
        log.warning("This recipe has no released code to follow, so --released changes nothing.")
        changes = replace(changes, released=False)
    notes = [f"Recipe: {recipe.title}."]
    if changes.released:
        notes.append(
            "Where the authors' released code differs from their text, this follows the code."
        )
    several = len(studies) > 1
    numbered = [f"{n}-{study.dataset or 'data'}" for n, study in enumerate(studies, 1)]
    names = numbered if several else [""]
    with ExitStack() as held:
        joint = held.enter_context(claim(folder, _SIDE_BY_SIDE)) if several else None
        outputs = [held.enter_context(claim_results(folder / name)) for name in names]
        runs = [
            _run(recipe, study, n == 0, changes, outputs[n].folder, workers)
            for n, study in enumerate(studies)
        ]
        family = _holm_across_studies(recipe, runs)
        runs = [annotated(with_design(run, recipe=recipe.title), command, notes) for run in runs]
        # No folder changes until all have been written.
        for run, output in zip(runs, outputs, strict=True):
            write_results(run, held.enter_context(output.staged(obsolete=RESULT_FILES)))
        if joint:
            staging = held.enter_context(joint.staged(obsolete=joint.files))
            if len(family):
                write_csv(staging / "comparisons.csv", family)
                with styled():
                    save(gains.boxes_of(runs), staging / "figures" / "gain_boxes")
    return runs


def _run(
    recipe: Recipe,
    study: Study,
    is_first_study: bool,
    changes: RecipeChanges,
    folder: Path,
    workers: Workers,
) -> Results:
    """Run a recipe on one study, and add the recipe's own tables to the results."""
    experiments, left_out = _feasible_experiments(recipe, study, is_first_study, changes)
    for note in left_out:
        log.warning("%s", note)
    scored = run_study(study, experiments, folder, workers, config=recipe.for_the_study(changes))
    own = {"notes": (*scored.design.notes, *left_out), "pairs": tuple(recipe.pairs(experiments))}
    results = analyse(scored._replace(design=scored.design.model_copy(update=own)))
    found = {"published": recipe.beside_published(study.dataset, results.summary)}
    return replace(results, tables=results.tables | found | {"averages": averages(results.summary)})


def _holm_across_studies(recipe: Recipe, runs: Sequence[Results]) -> pd.DataFrame:
    """Holm-correct all the runs' tests as one family, in place, and return them in one table."""
    named = [run.table("comparisons").assign(data=run.design.source) for run in runs]
    family = holm_corrected(pd.concat(named, keys=range(len(runs))), recipe.family)
    if len(family):
        for n, tests in family.drop(columns="data").groupby(level=0):
            runs[n].tables["comparisons"] = tests.reset_index(drop=True)
    return family
