"""The ``aadkit`` command. Commands import the library when they run, so help is instant."""

import gc
import sys
from collections import Counter
from collections.abc import Callable
from itertools import chain
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup

from aadkit.cli import (
    data,
    decoding,
    download,
    export,
    listen,
    live,
    probe,
    responses,
    sound,
    studies,
)
from aadkit.cli.terminal import errors, print_any_text, show_notices
from aadkit.core.errors import InputError, explain
from aadkit.core.version import __version__

JOBS: dict[str, list[Callable[..., None]]] = {
    "Try it": [studies.demo, data.simulate],
    "Reproduce a paper": [download.download, probe.probe, studies.reproduce],
    "Analyse recordings": [data.inspect, studies.evaluate, responses.responses, studies.report],
    "Make and use a decoder": [decoding.fit, decoding.decode, decoding.track, export.export],
    "Work on sound files": [sound.separate, sound.steer],
    "Run live": [listen.listen, live.live, live.replay, sound.devices],
}


class _ByJob(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for job, commands in JOBS.items():
            names = [command.__name__ for command in commands]
            with formatter.section(job):
                formatter.write_dl(
                    [(n.ljust(width), self.commands[n].get_short_help_str(200)) for n in names]
                )


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Refuse a repeated option that takes one value. The parser would keep only the last."""
        given: list[Any] = self.make_parser(ctx).parse_args(args=list(args))[2]
        for option, count in Counter(given).items():
            if count > 1 and not (option.multiple or option.is_flag):
                raise InputError(
                    f"{option.opts[0]} is given {count} times, and `aadkit {self.name}` takes one "
                    "value for it. Give it once, and run the command again for another value."
                )
        return super().parse_args(ctx, args)


app = typer.Typer(
    cls=_ByJob,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in chain(*JOBS.values()):
    app.command(cls=_Command)(command)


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
    gc.set_threshold(20_000)  # at the usual 700, it keeps searching libraries as they load
    print_any_text()
    try:
        app(prog_name="aadkit")
    except (InputError, MemoryError, OSError) as error:
        errors.print(f"Error: {explain(error)}")
        sys.exit(1)
