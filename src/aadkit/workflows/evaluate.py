"""Runs whole studies, from trials to a result folder with its report."""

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
from aadkit.evaluation.results import Results, with_design, write_tables
from aadkit.evaluation.runs.plan import Experiment, plan
from aadkit.evaluation.runs.runner import run_study
from aadkit.evaluation.runs.workers import Workers
from aadkit.pipeline.config import Config, ConfigSource
from aadkit.report.folder import RESULT_FILES, claim_results, publish
from aadkit.report.sections import analyse
from aadkit.store.output import Output
from aadkit.workflows.make_report import join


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
    """Cross-validate every model with every tracker.

    Parameters
    ----------
    trials
        Labelled trials, such as ``aadkit.load`` returns.
    out
        The result folder to write. Folds that it already holds are not fitted again. Without one,
        no report is drawn and no file stays, so nothing can be resumed; the results can still
        ``plot``, and ``save`` themselves to a folder.
    model, tracker
        Each is as for ``Decoder``, or a list of such.
    config
        Further settings, as a TOML file or a mapping; see docs/settings.md.
    jobs
        The number of folds that run at once, or −1 for all cores.
    scheduler
        The address of a Dask scheduler, which then gets all the folds.
    **settings
        Any top-level settings of a config file, such as ``protocol``, ``folds``, ``objective`` or
        ``window``; or ``speech`` as for ``Decoder``.

    Returns
    -------
    Results
        The tables. A fold that fails is listed in their ``failures``.
    """
    experiments = plan(Config.read(config, **settings), model, tracker)
    study, workers = Study.of(trials), Workers(jobs, scheduler)
    if out is not None:
        return run_and_report(study, experiments, as_path("out", out), workers)
    # Features and records go to disk all the same: workers share them, and memory follows one fold.
    with TemporaryDirectory(prefix="aadkit-") as scratch:
        results = run_and_analyse(study, experiments, Path(scratch), workers)
    return annotated(replace(results, folder=None))


def run_and_analyse(
    study: Study, experiments: Sequence[Experiment], folder: Path, workers: Workers
) -> Results:
    """Run the experiments with their records in ``folder``, and compute the tables."""
    return analyse(run_study(study, experiments, folder, workers))


def run_and_report(
    study: Study,
    experiments: Sequence[Experiment],
    folder: Path,
    workers: Workers,
    command: str = "",
) -> Results:
    """Run the experiments on a study, and write the tables and the report to ``folder``."""
    with claim_results(folder) as output:
        return run_and_report_in(output, study, experiments, workers, command)


def run_and_report_in(
    output: Output,
    study: Study,
    experiments: Sequence[Experiment],
    workers: Workers,
    command: str = "",
    notes: Sequence[str] = (),
) -> Results:
    """Run as ``run_and_report`` does in a folder that is already claimed, and add any ``notes``."""
    results = annotated(run_and_analyse(study, experiments, output.folder, workers), command, notes)
    publish(results, output)
    return results


def compare(
    studies: Mapping[str, Study],
    experiments: Sequence[Experiment],
    folder: Path,
    workers: Workers,
    command: str = "",
) -> Results:
    """Run the experiments on the same trials with different sound, and pair the results.

    Each of the ``studies`` gets a subfolder of its name, and the joint results go to ``folder``.
    """
    with ExitStack() as claims:
        joint = claims.enter_context(claim_results(folder))
        outputs = {name: claims.enter_context(claim_results(folder / name)) for name in studies}
        for name, output in outputs.items():
            results = run_and_analyse(studies[name], experiments, output.folder, workers)
            with output.staged(obsolete=RESULT_FILES) as staging:
                write_tables(annotated(results, command), staging)
        return join([Results.load(folder / name) for name in studies], joint, (), Config())


def annotated(results: Results, command: str = "", notes: Sequence[str] = ()) -> Results:
    """Return the results with the command that made them, and further notes for the report."""
    if results.design.dataset == "simulated":
        notes = ["The data are simulated, not recordings of people.", *notes]
    return with_design(results, command=command, notes=(*results.design.notes, *notes))
