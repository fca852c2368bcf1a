"""Whole studies, from trials to a result folder with its report."""

from collections.abc import Iterable, Mapping, Sequence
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
from aadkit.evaluation.results import Results, claim, redesigned
from aadkit.pipeline.config import Config, ConfigSource
from aadkit.report import write_report
from aadkit.store.files import together
from aadkit.workflows.rebuild import rebuild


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
    return _annotated(replace(results, folder=None))


def conduct(
    study: Study,
    experiments: Sequence[Experiment],
    folder: Path,
    workers: Workers,
    command: str = "",
    notes: Sequence[str] = (),
) -> Results:
    """Run a plan, and write its tables and report."""
    with claim(folder):
        return publish(run_study(study, experiments, folder, workers), command, notes)


def compare(
    studies: Mapping[str, Study],
    experiments: Sequence[Experiment],
    folder: Path,
    workers: Workers,
    command: str = "",
) -> Results:
    """Run a plan on the same trials with different sound, each in a folder of its name, and pair
    the results in ``folder``."""
    for name, study in studies.items():
        with claim(folder), claim(folder / name):
            _annotated(run_study(study, experiments, folder / name, workers), command).save()
    return rebuild([folder / name for name in studies], folder, (), Config(), over=True)


def publish(results: Results, command: str, notes: Sequence[str]) -> Results:
    """Write the tables and the report."""
    results = _annotated(results, command, notes)
    with together():
        results.save()
        write_report(results)
    return results


def _annotated(results: Results, command: str = "", notes: Sequence[str] = ()) -> Results:
    if results.design.dataset == "simulated":
        notes = ["The data are simulated, not recordings of people.", *notes]
    return redesigned(results, command=command, notes=(*results.design.notes, *notes))
