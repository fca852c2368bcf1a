"""Whole studies, from trials to a result folder with its report."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from aadkit.core.arguments import as_path
from aadkit.core.study import Study
from aadkit.core.trial import Trial
from aadkit.evaluation.folds.cross_validation import run_study
from aadkit.evaluation.folds.plan import Experiment, plan
from aadkit.evaluation.folds.workers import Workers
from aadkit.evaluation.results import Results, with_design, write_tables
from aadkit.pipeline.config import Config, ConfigSource
from aadkit.report.folder import RESULT_FILES, claim_results, publish
from aadkit.store.output import Output
from aadkit.workflows.rebuild import join


def evaluate(
    trials: Iterable[Trial],
    out: str | PathLike[str] | None = None,
    *,
    model: Any = None,
    tracker: Any = None,
    config: ConfigSource = None,
    jobs: int = 1,
    scheduler: str | None = None,
    **settings: Any,
) -> Results:
    """Cross-validate every model with every tracker, and write the result folder ``out``.

    ``model`` and ``tracker`` are as for ``Decoder``, or lists of such. ``settings`` are any
    top-level settings of a config file, such as ``protocol``, ``folds``, ``objective`` or
    ``window``, or ``speech`` as for ``Decoder``. ``jobs`` folds run at once, or all go to a Dask
    ``scheduler``.

    Folds that ``out`` already holds are not fitted again. A fold that fails is
    listed in the result's ``failures``.

    Without ``out``, no report is drawn and no file stays, so nothing can be resumed. The results
    can still ``plot``, and ``save`` themselves to a folder.
    """
    experiments = plan(Config.read(config, **settings), model, tracker)
    study, workers = Study.of(trials), Workers(jobs, scheduler)
    if out is not None:
        return conduct(study, experiments, as_path("out", out), workers)
    # Features and records go to disk all the same: workers share them, and memory follows one fold.
    with TemporaryDirectory(prefix="aadkit-") as scratch:
        results = run_study(study, experiments, Path(scratch), workers)
    return annotated(replace(results, folder=None))


def conduct(
    study: Study,
    experiments: Sequence[Experiment],
    folder: Path,
    workers: Workers,
    command: str = "",
) -> Results:
    """Run a plan, and write its tables and report."""
    with claim_results(folder) as output:
        return conduct_in(output, study, experiments, workers, command)


def conduct_in(
    output: Output,
    study: Study,
    experiments: Sequence[Experiment],
    workers: Workers,
    command: str = "",
    notes: Sequence[str] = (),
) -> Results:
    """Do so in a result folder that is already claimed."""
    results = annotated(run_study(study, experiments, output.folder, workers), command, notes)
    publish(results, output)
    return results


def compare(
    studies: Mapping[str, Study],
    experiments: Sequence[Experiment],
    folder: Path,
    workers: Workers,
    command: str = "",
) -> Results:
    """Run a plan on the same trials with different sound, each in a folder of its name, and pair
    the results in ``folder``."""
    with ExitStack() as claims:
        joint = claims.enter_context(claim_results(folder))
        outputs = {name: claims.enter_context(claim_results(folder / name)) for name in studies}
        for name, output in outputs.items():
            results = run_study(studies[name], experiments, output.folder, workers)
            with output.staged(obsolete=RESULT_FILES) as staging:
                write_tables(annotated(results, command), staging)
        return join([Results.load(folder / name) for name in studies], joint, (), Config())


def annotated(results: Results, command: str = "", notes: Sequence[str] = ()) -> Results:
    """Return the results with the command that made them, and further notes for the report."""
    if results.design.dataset == "simulated":
        notes = ["The data are simulated, not recordings of people.", *notes]
    return with_design(results, command=command, notes=(*results.design.notes, *notes))
