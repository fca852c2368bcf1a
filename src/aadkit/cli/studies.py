"""Commands that compare methods."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from rich import filesize
from typer import Argument, Exit, Option

import aadkit
from aadkit.cli import flags
from aadkit.cli.terminal import command_line, errors, output, show_table

if TYPE_CHECKING:
    from aadkit.core.study import Study
    from aadkit.evaluation.results import Results
    from aadkit.evaluation.runs.workers import Workers
    from aadkit.recipes import Recipe, RecipeChanges

Verbose = Annotated[bool, Option("--verbose", "-v", help="Also print the other tables and notes.")]
_BRIEF = ["method", "accuracy", "interval", "significant", "window_accuracy", "switch_delay"]


def _show(runs: Sequence["Results"], verbose: bool) -> None:
    for results in runs:
        _print(results, verbose)
    if any(results.failures for results in runs):
        errors.print("The figures leave those out. Run again to retry only them.")
        raise Exit(1)


def _print(results: "Results", verbose: bool) -> None:
    """Print the verdict, a row for each method, the warnings and the report's path."""
    from dataclasses import replace

    from aadkit.evaluation.results import folder_of
    from aadkit.report.sections import SHOWN_TABLES, shown_tables
    from aadkit.report.sections.overview import SUMMARY_TABLE
    from aadkit.report.verdict import inconclusive, notes_on, verdict_on

    verdict = verdict_on(results)
    output.print(verdict.finding, style="bold")
    if verdict.result:
        output.print(verdict.result)
    if verbose:
        for name, table in shown_tables(results).items():
            if not SHOWN_TABLES[name].folded:
                output.print(table.title, style="bold")
                show_table(table.cells)
    elif brief := replace(SUMMARY_TABLE, columns=_BRIEF).shown(results):
        show_table(brief.cells)
    output.print(verdict.trust, style="bold")
    for warning in results.warnings:
        output.print(f"Warning: {warning}", style="yellow")
    for note in [*inconclusive(results), *notes_on(results)] if verbose else ():
        output.print(f"Note: {note}")
    output.print(f"Report: {folder_of(results) / 'report.html'}")
    for failure in results.failures:
        errors.print(f"Failed: {failure}", style="red")


def demo(
    out: flags.OutFolder = Path("demo"), jobs: flags.Jobs = None, verbose: Verbose = False
) -> None:
    """Compare methods on a small simulated study, in a few minutes."""
    _show([aadkit.demo(out, jobs=jobs, command=command_line())], verbose)
    output.print(f"To hear one trial plain and steered, play the files in {out / 'audio'}")


def evaluate(
    data: flags.Data,
    out: flags.OutFolder,
    model: Annotated[
        list[str] | None, Option(metavar="NAME", help=f"{flags.MODEL_HELP} Repeatable.")
    ] = None,
    tracker: Annotated[
        list[str] | None, Option(metavar="NAME", help=f"{flags.TRACKER_HELP} Repeatable.")
    ] = None,
    gain_rule: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Also judge this gain rule or setting. Repeatable."),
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
    test: Annotated[
        Path | None, Option(metavar="OTHER_DATA", help="Fit on DATA, and test on these trials.")
    ] = None,
    test_reader: Annotated[
        list[str] | None, Option(metavar="KEY=VALUE", help="As --reader, for --test. Repeatable.")
    ] = None,
    decoder: Annotated[
        Path | None,
        Option(metavar="FILE", help="Test a saved decoder. {subject} in the name is filled in."),
    ] = None,
    split: Annotated[
        str | None,
        Option(metavar="COLUMN", help="Test each value in turn, trained on the listener's others."),
    ] = None,
    compare: flags.Compare = None,
    adjust: flags.Adjust = None,
    repeats: Annotated[
        int | None, Option(metavar="N", help="Run the same folds with N seeds.")
    ] = None,
    minutes: Annotated[
        list[float] | None, Option(metavar="M", help="Train on M minutes only. Repeatable.")
    ] = None,
    search: Annotated[
        list[str] | None,
        Option(metavar="OPTION=A,B", help="Choose a model's option inside each fold. Repeatable."),
    ] = None,
    mismatch: Annotated[
        int | None,
        Option(metavar="N", help="For one talker: N other passages compete.  [default: 1]"),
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
    verbose: Verbose = False,
) -> None:
    """Test methods on a study, and write tables and a report.

    Run the same command again to resume.
    """
    results = aadkit.evaluate(
        data,
        out,
        model=model,
        tracker=tracker,
        gain_rule=gain_rule,
        test=test,
        decoder=decoder,
        subject=subject,
        reader=flags.reader_options(reader),
        test_reader=flags.reader_options(test_reader),
        separator=separator,
        sound=sound,
        config=config,
        jobs=jobs,
        scheduler=scheduler,
        command=command_line(),
        split=split,
        compare=compare,
        adjust=adjust,
        repeats=repeats,
        minutes=minutes,
        search=search,
        mismatch=mismatch,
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
    _show([results], verbose)


def _dry_run(
    recipe: "Recipe", studies: Sequence["Study"], changes: "RecipeChanges", workers: "Workers"
) -> None:
    from aadkit.core.devices import CPU, cards
    from aadkit.core.display import counted
    from aadkit.core.errors import InputError
    from aadkit.core.progress import rough_time
    from aadkit.workflows.reproduce import fit_costs, list_fits

    fits = list_fits(recipe, studies, changes).drop(columns=[] if len(studies) > 1 else "data")
    try:
        costs, narrowed = fit_costs(recipe, studies, changes)
    except InputError as reason:  # the list is of use even where this machine cannot run it
        estimate = f"There is no estimate of their time and disk space. {reason}"
    else:
        jobs = workers.at_once(fits["folds"].max())
        seconds, sizes = costs["seconds"] / jobs, costs["size"]
        fits = fits.assign(time=seconds.map(rough_time), disk=sizes.map(filesize.decimal))
        device = next((card.type for card in cards(changes.settings.get("device", CPU))), CPU)
        estimate = (
            f"With {counted(jobs, 'job')} on this machine's {device} they take about "
            f"{rough_time(seconds.sum())} and {filesize.decimal(sizes.sum())}. That counts "
            "every epoch, and leaves out the trackers, the report and any wav2vec features.\n"
            "To narrow it, give --subject or fewer --epochs"
        )
        estimate += ", or one of these:" if narrowed else "."
        for option, each in narrowed.items():
            times = (f"{value} {rough_time(own / jobs)}" for value, own in each.items())
            estimate += f"\n  --{option}: {', '.join(times)}"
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
    verbose: Verbose = False,
) -> None:
    """Run one of the papers' experiments, on any dataset."""
    from aadkit.core.errors import InputError
    from aadkit.evaluation.runs.workers import Workers
    from aadkit.recipes import RecipeChanges, read_recipe

    chosen = read_recipe(recipe)
    settings: dict[str, Any] = {
        "folds": folds,
        "controls": controls,
        "epochs": epochs,
        "speech": speech,
    }
    settings |= {"device": device, "precision": precision}
    studies = [flags.open_study(path, subject, reader) for path in data]
    output.print(chosen.title)
    if dry_run:
        changes = RecipeChanges.read(model, window, protocol, released, config, settings)
        workers = Workers.for_device(jobs, scheduler, changes.settings.get("device", "cpu"))
        _dry_run(chosen, studies, changes, workers)
        return
    if out is None:
        raise InputError("Give --out DIR for the results, or --dry-run to list the fits.")
    runs = aadkit.reproduce(
        recipe,
        studies,
        out,
        model=model,
        window=window,
        protocol=protocol,
        released=released,
        config=config,
        jobs=jobs,
        scheduler=scheduler,
        command=command_line(),
        **settings,
    )
    _show(runs, verbose)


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
    verbose: Verbose = False,
) -> None:
    """Rebuild a report, compare runs, or try other trackers.

    Nothing is trained again. Runs to compare need the same test trials.
    """
    _print(aadkit.make_report(folders, out, tracker=tracker, config=config), verbose)
