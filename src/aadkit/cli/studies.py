"""Commands that compare methods."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from rich import filesize
from typer import Argument, Exit, Option

from aadkit.cli import flags
from aadkit.cli.terminal import command_line, errors, output, show_table

if TYPE_CHECKING:
    from aadkit.core.study import Study
    from aadkit.evaluation.results import Results
    from aadkit.evaluation.runs.workers import Workers
    from aadkit.recipes import Recipe, RecipeChanges

_USUAL_JOBS = 4  # more would need the user's word on memory


def _workers(jobs: int | None, device: str = "cpu", scheduler: str | None = None) -> "Workers":
    from joblib import cpu_count

    from aadkit.evaluation.runs.workers import Workers

    usual = min(_USUAL_JOBS, cpu_count()) if device == "cpu" else 1
    return Workers(usual if jobs is None else jobs, scheduler)


def _show(*runs: "Results") -> None:
    for results in runs:
        _print(results)
    if any(results.failures for results in runs):
        errors.print("The figures leave those out. Run again to retry only them.")
        raise Exit(1)


def _print(results: "Results") -> None:
    from aadkit.evaluation.results import folder_of
    from aadkit.report.sections import SHOWN_TABLES, shown_tables
    from aadkit.report.verdict import verdict_on

    for name, table in shown_tables(results).items():
        if not SHOWN_TABLES[name].folded:
            output.print(table.title, style="bold")
            show_table(table.cells)
    verdict = verdict_on(results)
    output.print(verdict.finding, style="bold")
    if verdict.result:
        output.print(verdict.result)
    output.print(verdict.trust, style="bold")
    for row in results.table("findings").itertuples():
        style = "yellow" if row.level == "warning" else None
        output.print(f"{row.level.capitalize()}: {row.finding}", style=style)
    for note in results.design.notes:
        output.print(note)
    output.print(f"Report: {folder_of(results) / 'report.html'}")
    for failure in results.failures:
        errors.print(f"Failed: {failure}", style="red")


def demo(out: flags.OutFolder = Path("demo"), jobs: flags.Jobs = None) -> None:
    """Compare methods on a small simulated study, in a few minutes."""
    from aadkit.workflows.demo import run_demo

    _show(run_demo(out, _workers(jobs), command_line()))


def evaluate(
    data: flags.Data,
    out: flags.OutFolder,
    model: Annotated[
        list[str] | None, Option(metavar="NAME", help=f"{flags.MODEL_HELP} Repeatable.")
    ] = None,
    tracker: Annotated[
        list[str] | None, Option(metavar="NAME", help=f"{flags.TRACKER_HELP} Repeatable.")
    ] = None,
    objective: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="For networks: ce (default) or crf. Repeatable."),
    ] = None,
    protocol: Annotated[
        str | None,
        Option(
            help="What to leave out: a trial (loto), audio (loao), speakers (lospo), a listener "
            "(loso), a listener and audio (losao) or a listener and speakers (losso).  [default: "
            "auto, a trial with all that shares its EEG or audio]"
        ),
    ] = None,
    folds: Annotated[
        int | None, Option(help="Folds for each listener.  [default: one a trial or group]")
    ] = None,
    borrow: Annotated[
        bool, Option("--borrow", help="Start each fold from a model of the other listeners.")
    ] = False,
    subject: flags.Subjects = None,
    reader: flags.ReaderOptions = None,
    separator: flags.Separator = None,
    sound: Annotated[
        list[str] | None, Option(metavar="KIND", help=f"{flags.SOUND_HELP} Repeat to compare.")
    ] = None,
    epochs: flags.Epochs = None,
    window: Annotated[
        list[float] | None,
        Option(metavar="S", help="Seconds in a window. Repeatable.  [default: 1]"),
    ] = None,
    hop: flags.Hop = None,
    electrodes: Annotated[
        list[int] | None, Option(metavar="N", help=f"{flags.ELECTRODES_HELP} Repeatable.")
    ] = None,
    candidates: flags.Candidates = None,
    same_electrodes: Annotated[
        bool, Option("--same-electrodes", help="Choose one set for all listeners.")
    ] = False,
    seed: flags.Seed = None,
    device: flags.Device = None,
    precision: flags.Precision = None,
    speech: flags.Speech = None,
    published: flags.Published = False,
    controls: flags.Controls = None,
    config: flags.ConfigFile = None,
    jobs: flags.Jobs = None,
    scheduler: flags.Scheduler = None,
) -> None:
    """Cross-validate methods, and write tables and a report.

    Run the same command again to resume.
    """
    from aadkit.evaluation.runs.plan import plan
    from aadkit.pipeline.config import Config
    from aadkit.workflows.evaluate import compare, run_and_report

    chosen = Config.read(
        config,
        model=model,
        tracker=tracker,
        objective=objective,
        protocol=protocol,
        folds=folds,
        controls=controls,
        borrow=borrow or None,
        speech=speech,
        published=published or None,
        epochs=epochs,
        window=window,
        hop=hop,
        electrodes=electrodes,
        candidates=candidates,
        same_electrodes=same_electrodes or None,
        seed=seed,
        device=device,
        precision=precision,
    )
    kinds = [kind.lower() for kind in sound or ()]
    studies = {kind: flags.open_study(data, subject, reader, separator, kind) for kind in kinds}
    work = plan(chosen), out, _workers(jobs, chosen.device, scheduler), command_line()
    if len(studies) > 1:
        _show(compare(studies, *work))
    else:
        _show(run_and_report(flags.open_study(data, subject, reader, separator, *studies), *work))


def _dry_run(
    recipe: "Recipe", studies: Sequence["Study"], changes: "RecipeChanges", workers: "Workers"
) -> None:
    from aadkit.core.display import counted
    from aadkit.core.errors import InputError
    from aadkit.core.progress import rough_time
    from aadkit.workflows.reproduce import fit_costs, list_fits

    fits = list_fits(recipe, studies, changes).drop(columns=[] if len(studies) > 1 else "data")
    try:
        costs = fit_costs(recipe, studies, changes)
    except InputError as reason:  # the list is of use even where this machine cannot run it
        estimate = f"There is no estimate of their time and disk space. {reason}"
    else:
        jobs = workers.at_once(fits["folds"].max())
        seconds, sizes = costs["seconds"] / jobs, costs["size"]
        fits = fits.assign(time=seconds.map(rough_time), disk=sizes.map(filesize.decimal))
        estimate = (
            f"With {counted(jobs, 'job')} on this machine they take about "
            f"{rough_time(seconds.sum())} and {filesize.decimal(sizes.sum())}. That counts "
            "every epoch, and leaves out the report and any wav2vec features."
        )
    show_table(fits)
    output.print(f"{fits['folds'].sum()} fits in all. Nothing was run.")
    output.print(estimate)


def reproduce(
    recipe: Annotated[
        str,
        Argument(
            metavar="RECIPE",
            help="crf-dynamic, crf-static, crf-ablation or crf-tests (Yashengjiang et al., 2026), "
            "sgad-main or sgad-ablation (Ding et al., 2026), or a TOML file of your own.",
        ),
    ],
    data: Annotated[
        list[Path], Argument(metavar="DATA", help="A manifest or a dataset's folder; or several.")
    ],
    out: Annotated[Path | None, Option(metavar="DIR", help="The folder to write to.")] = None,
    dry_run: Annotated[
        bool,
        Option("--dry-run", help="List the fits, estimate their time and disk space, and stop."),
    ] = False,
    subject: flags.Subjects = None,
    reader: flags.ReaderOptions = None,
    model: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="This model, in place of the recipe's. Repeatable."),
    ] = None,
    window: Annotated[
        list[float] | None, Option(metavar="S", help="This window, likewise. Repeatable.")
    ] = None,
    protocol: Annotated[
        list[str] | None, Option(metavar="NAME", help="This protocol, likewise. Repeatable.")
    ] = None,
    folds: Annotated[int | None, Option(help="Folds for each listener.")] = None,
    epochs: flags.Epochs = None,
    speech: flags.Speech = None,
    released: Annotated[
        bool, Option("--released", help="In crf recipes, follow the authors' code, not their text.")
    ] = False,
    device: flags.Device = None,
    precision: flags.Precision = None,
    controls: flags.Controls = None,
    config: flags.ConfigFile = None,
    jobs: flags.Jobs = None,
    scheduler: flags.Scheduler = None,
) -> None:
    """Run one of the papers' experiments, on any dataset."""
    from aadkit.core.errors import InputError
    from aadkit.core.options import merge, read_toml
    from aadkit.recipes import RecipeChanges, read_recipe
    from aadkit.workflows import reproduce as reproduction

    chosen = read_recipe(recipe)
    overrides = {
        "folds": folds,
        "controls": controls,
        "epochs": epochs,
        "device": device,
        "precision": precision,
        "frontend": {"speech": speech},
    }
    settings = merge(read_toml(config) if config else {}, overrides)
    changes = RecipeChanges(model or (), window or (), protocol or (), settings, released)
    studies = [flags.open_study(path, subject, reader) for path in data]
    output.print(chosen.title)
    workers = _workers(jobs, settings.get("device", "cpu"), scheduler)
    if dry_run:
        _dry_run(chosen, studies, changes, workers)
        return
    if out is None:
        raise InputError("Give --out DIR for the results, or --dry-run to list the fits.")
    _show(*reproduction.reproduce(chosen, studies, changes, out, workers, command_line()))


def report(
    folders: Annotated[list[Path], Argument(metavar="DIR", help="One result folder, or several.")],
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="Where to write.  [default: DIR, or ./comparison for several]"),
    ] = None,
    tracker: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Also try this tracker on the stored evidence. Repeatable."),
    ] = None,
    config: flags.ConfigFile = None,
) -> None:
    """Rebuild a report, compare runs, or try other trackers.

    Nothing is trained again. Runs to compare need the same test trials.
    """
    from aadkit.pipeline.config import Config
    from aadkit.workflows.make_report import rebuild

    if out is None and len(folders) > 1:
        out = Path("comparison")
    _print(rebuild(folders, out or folders[0], tracker or [], Config.read(config)))
