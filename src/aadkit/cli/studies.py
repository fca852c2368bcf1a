"""Commands that compare methods."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from aadkit.cli import flags
from aadkit.cli.terminal import command_line, errors, output, show_table

if TYPE_CHECKING:
    from aadkit.evaluation.execute import Workers
    from aadkit.evaluation.results import Results

_USUAL_JOBS = 4  # more would need the user's word on memory


def _workers(jobs: int | None, device: str = "cpu") -> "Workers":
    from joblib import cpu_count

    from aadkit.evaluation.execute import Workers

    usual = min(_USUAL_JOBS, cpu_count()) if device == "cpu" else 1
    return Workers(usual if jobs is None else jobs)


def _show(results: "Results") -> None:
    from aadkit.report.columns import SUMMARY, display

    show_table(display(results.summary, SUMMARY))
    for note in results.run["notes"]:
        output.print(note)
    output.print(f"Report: {results.folder / 'report.html'}")
    for failure in results.failures:
        errors.print(f"Failed: {failure}", style="red")
    if results.failures:
        errors.print("The figures leave those folds out. Run again to retry only them.")
        raise Exit(1)


def demo(out: flags.OutFolder = Path("demo"), jobs: flags.Jobs = None) -> None:
    """Compare methods on a small simulated study, in a few minutes."""
    from aadkit.demo import run_demo

    _show(run_demo(out, _workers(jobs), command_line()))


def evaluate(
    data: flags.Data,
    out: flags.OutFolder,
    model: Annotated[list[str] | None, Option(help=f"{flags.MODEL_HELP} Repeatable.")] = None,
    tracker: Annotated[list[str] | None, Option(help=f"{flags.TRACKER_HELP} Repeatable.")] = None,
    objective: Annotated[
        list[str] | None, Option(help="For networks: ce (default) or crf. Repeatable.")
    ] = None,
    protocol: Annotated[
        str | None,
        Option(
            help="What to leave out: a trial (loto, the default), audio (loao), speakers (lospo), "
            "a listener (loso), a listener and audio (losao) or a listener and speakers (losso)."
        ),
    ] = None,
    folds: Annotated[
        int | None, Option(help="Folds for each listener.  [default: one a trial or group]")
    ] = None,
    subject: flags.Subjects = None,
    epochs: flags.Epochs = None,
    window: Annotated[
        list[float] | None, Option(help="Seconds in a window. Repeatable.  [default: 1]")
    ] = None,
    hop: flags.Hop = None,
    seed: flags.Seed = None,
    device: flags.Device = None,
    config: flags.ConfigFile = None,
    jobs: flags.Jobs = None,
) -> None:
    """Cross-validate models and trackers, and write tables and a report. Run again to resume."""
    from aadkit.config import Config
    from aadkit.datasets import load
    from aadkit.evaluation.plan import plan
    from aadkit.workflows import conduct

    chosen = Config.read(
        config,
        model=model,
        tracker=tracker,
        objective=objective,
        protocol=protocol,
        folds=folds,
        epochs=epochs,
        window=window,
        hop=hop,
        seed=seed,
        device=device,
    )
    study = load(data).select(subject or [])
    _show(conduct(study, plan(chosen), out, _workers(jobs, chosen.device), command_line()))
