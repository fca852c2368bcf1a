"""Runs a recipe on one study or several."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import pandas as pd

from aadkit.core.progress import log
from aadkit.core.study import Study
from aadkit.evaluation.folds.cross_validation import folds_of, run_study
from aadkit.evaluation.folds.plan import Experiment, check_plan
from aadkit.evaluation.folds.workers import Workers
from aadkit.evaluation.measures.statistics import compare, corrected
from aadkit.evaluation.results import Results, claim, folder_of, redesigned
from aadkit.io.spreadsheet import write_csv
from aadkit.plots import gains
from aadkit.plots.drawing import save, styled
from aadkit.store.files import together
from aadkit.workflows.costs import estimate
from aadkit.workflows.recipes import Narrowing, Recipe, averages
from aadkit.workflows.study import publish


def _possible(
    recipe: Recipe, study: Study, first: bool, narrowing: Narrowing
) -> tuple[list[Experiment], tuple[str, ...]]:
    """The recipe's fits for a study, and a note for each optional one that it is too small for."""
    kept, notes = [], []
    for experiment in recipe.experiments(study.dataset, first, narrowing):
        if recipe.can_spare(experiment) and any(
            len(f.train) < 2 for f in folds_of(study, experiment)
        ):
            notes.append(f"{experiment.name} is left out: it needs two training trials in a fold.")
        else:
            kept.append(experiment)
    return kept, tuple(notes)


def list_fits(recipe: Recipe, studies: Sequence[Study], narrowing: Narrowing) -> pd.DataFrame:
    """What a run would fit, from metadata alone."""
    rows = []
    for n, study in enumerate(studies):
        experiments = _possible(recipe, study, n == 0, narrowing)[0]
        check_plan(experiments)
        rows += [
            {
                "data": study.source,
                "fit": experiment.name,
                "protocol": experiment.protocol,
                "folds": len(folds_of(study, experiment)),
                "epochs": experiment.settings.training.epochs,
                "methods": len(experiment.methods),
            }
            for experiment in experiments
        ]
    return pd.DataFrame(rows)


def fit_costs(recipe: Recipe, studies: Sequence[Study], narrowing: Narrowing) -> pd.DataFrame:
    """For each row of ``list_fits``, the ``seconds`` of one job and the ``size`` in bytes."""
    return pd.DataFrame(
        cost
        for n, study in enumerate(studies)
        for cost in estimate(study, _possible(recipe, study, n == 0, narrowing)[0])
    )


def reproduce(
    recipe: Recipe,
    studies: Sequence[Study],
    narrowing: Narrowing,
    folder: Path,
    workers: Workers,
    command: str = "",
) -> list[Results]:
    """Several studies get a subfolder each, and their tests are corrected as one family."""
    list_fits(recipe, studies, narrowing)  # finds mistakes in the last study before the first runs
    if narrowing.released and not any(override.released for override in recipe.overrides):
        log.warning("This recipe has no released code to follow, so --released changes nothing.")
        narrowing = replace(narrowing, released=False)
    runs = []
    for n, study in enumerate(studies):
        own = folder / f"{n + 1}-{study.dataset or 'data'}" if len(studies) > 1 else folder
        experiments, left_out = _possible(recipe, study, n == 0, narrowing)
        with claim(own):
            results = redesigned(run_study(study, experiments, own, workers), notes=left_out)
        found = {"published": recipe.beside_published(study.dataset, results.summary)}
        found["averages"] = averages(results.summary)
        if recipe.tests:
            found["comparisons"] = compare(results.tables["listeners"], recipe.pairs(experiments))
        runs.append(replace(results, tables=results.tables | found))

    notes = [f"Recipe: {recipe.title}."]
    if narrowing.released:
        notes.append(
            "Where the authors' released code differs from their text, this follows the code."
        )
    with ExitStack() as claims:
        for results in runs:
            claims.enter_context(claim(folder_of(results)))
        with together():
            _correct_as_one(recipe, runs, folder)
            return [publish(redesigned(run, recipe=recipe.title), command, notes) for run in runs]


def _correct_as_one(recipe: Recipe, runs: Sequence[Results], folder: Path) -> None:
    """Correct the runs' tests in place, and write those of several runs side by side."""
    named = [run.table("comparisons").assign(data=run.design.source) for run in runs]
    family = corrected(pd.concat(named, keys=range(len(runs))), recipe.family)
    if len(family):
        for n, tests in family.drop(columns="data").groupby(level=0):
            runs[n].tables["comparisons"] = tests.reset_index(drop=True)
        if len(runs) > 1:
            write_csv(folder / "comparisons.csv", family)
            with styled():
                save(gains.boxes_of(runs), folder / "figures" / "gain_boxes")
