"""The ``aadkit`` command. Commands import the library when they run, so help is instant."""

import sys

import typer

from aadkit.cli import data, decoding, download, export, listen, live, responses, sound, studies
from aadkit.cli.terminal import errors, print_any_text, show_notices
from aadkit.core.errors import InputError, explain
from aadkit.core.version import __version__

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    studies.demo,
    data.simulate,
    download.download,
    data.inspect,
    studies.evaluate,
    studies.reproduce,
    studies.report,
    responses.responses,
    decoding.fit,
    decoding.decode,
    decoding.track,
    sound.separate,
    sound.steer,
    listen.listen,
    live.live,
    live.replay,
    sound.devices,
    export.export,
):
    app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"aadkit {__version__}")
        raise typer.Exit


@app.callback()
def _start(
    version: bool = typer.Option(
        False, "--version", callback=_print_version, help="Show the version and exit."
    ),
) -> None:
    """Tell from EEG which talker a listener attends to, and follow their switches."""
    show_notices()


def main() -> None:
    """Run a command. A mistake in the input ends in a message, never in a traceback."""
    print_any_text()
    try:
        app(prog_name="aadkit")
    except (InputError, MemoryError, OSError) as error:
        errors.print(f"Error: {explain(error)}")
        sys.exit(1)
