"""Runs whole studies, from trials to a result folder with its report."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from aadkit.audio.gain_rules import make_gain_rule
from aadkit.core.arguments import as_names, as_path
from aadkit.core.errors import InputError
from aadkit.evaluation.measures.tracking import Scored
from aadkit.evaluation.results import Results, with_design, write_tables
from aadkit.evaluation.runs.plan import plan
from aadkit.evaluation.runs.runner import run_study
from aadkit.evaluation.runs.workers import Workers
from aadkit.listening.reporting import sitting_of
from aadkit.pipeline.config import Config, ConfigSource, listed
from aadkit.pipeline.decoder import Decoder
from aadkit.report.folder import RESULT_FILES, claim_results, publish
from aadkit.report.sections import analyse
from aadkit.workflows.make_report import join
from aadkit.workflows.opening import Data, Subjects, as_study
from aadkit.workflows.saved_decoders import plan_with_saved


def evaluate(
    trials: Data,
    out: str | PathLike[str] | None = None,
    *,
    model: Any = None,
    tracker: Any = None,
    gain_rule: Any = None,
    test: Data | None = None,
    decoder: Decoder | str | PathLike[str] | None = None,
    subject: Subjects = None,
    reader: Mapping[str, Any] | None = None,
    test_reader: Mapping[str, Any] | None = None,
    separator: Any = None,
    sound: str | Sequence[str] | None = None,
    config: ConfigSource = None,
    jobs: int | None = 1,
    scheduler: str | None = None,
    command: str = "",
    **settings: Any,
) -> Results:
    """Test every model with every tracker, by cross-validation or in another design.

    Parameters
    ----------
    trials
        Labelled trials, such as ``aadkit.load`` returns, or what it takes.
    out
        The result folder to write. Folds that it already holds are not fitted again. Without one,
        no report is drawn and no file stays, so nothing can be resumed; the results can still
        ``plot``, and ``save`` themselves to a folder.
    model, tracker
        Each is as for ``Decoder``, or a list of such.
    gain_rule
        One or more gain rules to judge besides the built-in ones, each as for ``steer``.
    test
        Other trials to test on. Each of their listeners gets a model of their own ``trials``, or of
        everyone's if they have none there.
    decoder
        A fitted decoder to test as it is, or its file, in whose name ``{subject}`` is filled in.
    subject
        The listeners to test; by default all.
    reader, test_reader, separator, sound
        The options of ``aadkit.load``, where ``trials`` or ``test`` is a path. Two kinds of
        ``sound`` are compared, each in a subfolder of ``out``.
    config
        Further settings, as a TOML file or a mapping; see docs/settings.md.
    jobs
        The number of folds that run at once: −1 for all cores, or None for up to four.
    scheduler
        The address of a Dask scheduler, which then gets all the folds.
    command
        A command line for the report to show.
    **settings
        Any top-level settings of a config file, such as ``protocol``, ``window``, ``split``,
        ``repeats``, ``minutes``, ``search``, ``compare``, ``adjust`` or ``mismatch``; or ``speech``
        as for ``Decoder``.

    Returns
    -------
    Results
        The tables. A fold that fails is listed in their ``failures``.
    """
    chosen, separate = Config.read(config, **settings), test is not None
    rules = [make_gain_rule(given) for given in ([] if gain_rule is None else listed(gain_rule))]
    workers = Workers.for_device(jobs, scheduler, chosen.device)
    folder = None if out is None else as_path("out", out)
    if test_reader and not separate:
        raise InputError("test_reader says how a test set is read. Give one, as in --test DATA.")
    planned = plan(chosen, model, tracker, separate=separate) if decoder is None else []
    runs: dict[str, Callable[[Path], Scored]] = {}
    for kind in dict.fromkeys(map(str.lower, as_names("sound", sound))) or [""]:
        study = as_study(trials, None if separate else subject, reader, separator, kind or None)
        other = (
            None if test is None else as_study(test, subject, test_reader, separator, kind or None)
        )
        if not len(tested := study if other is None else other):
            raise InputError(f"{tested.source}: there are no trials. Give at least one.")
        if decoder is not None:
            planned = plan_with_saved(decoder, tested.subjects, chosen, model, tracker, separate)
        runs[kind] = partial(
            run_study, study, planned, workers=workers, test=other, config=chosen, gain_rules=rules
        )
    if folder:
        return _run_in(folder, runs, command)
    if len(runs) > 1:
        raise InputError("Two kinds of sound are compared in subfolders. Give a folder as out.")
    # Features and records go to disk all the same: workers share them, and memory follows one fold.
    with TemporaryDirectory(prefix="aadkit-") as scratch:
        results = analyse(runs.popitem()[1](Path(scratch)))
    return annotated(replace(results, folder=None), command)


def _run_in(folder: Path, runs: Mapping[str, Callable[[Path], Scored]], command: str) -> Results:
    """Do one study in the folder, or several in its subfolders and pair them there."""
    with ExitStack() as claims:
        joint = claims.enter_context(claim_results(folder))
        if len(runs) == 1:
            (run,) = runs.values()
            publish(results := annotated(analyse(run(folder)), command), joint)
            return results
        outputs = {name: claims.enter_context(claim_results(folder / name)) for name in runs}
        for name, output in outputs.items():
            results = annotated(analyse(runs[name](output.folder)), command)
            with output.staged(obsolete=RESULT_FILES) as staging:
                write_tables(results, staging)
        return join([Results.load(folder / name) for name in runs], joint, (), Config())


def annotated(results: Results, command: str = "", notes: Sequence[str] = ()) -> Results:
    """Return the results with the command that made them, further notes, and any lead."""
    if results.design.dataset == "simulated":
        notes = ["The data are simulated, not recordings of people.", *notes]
    sitting = sitting_of(Path(results.design.source))
    notes = (*results.design.notes, *notes)
    return with_design(results, command=command, notes=notes, sitting=sitting)
