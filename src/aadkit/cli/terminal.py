"""Prints the commands' tables and notices. Users' text is never read as markup."""

import codecs
import io
import logging
import math
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Table

from aadkit.core.errors import InputError
from aadkit.core.progress import log
from aadkit.core.shell import command

if TYPE_CHECKING:
    import pandas as pd

    from aadkit.pipeline.decoder import Decoder

output = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
errors = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)
_PLAIN = {"∞": "inf", "−": "-", "–": "-", "±": "+/-", "×": "x", "…": "..."}


def _spell_out(error: UnicodeError) -> tuple[str, int]:
    if not isinstance(error, UnicodeEncodeError):
        raise error
    sign = error.object[error.start]
    return _PLAIN.get(sign) or sign.encode("ascii", "backslashreplace").decode(), error.start + 1


def print_any_text() -> None:
    """Spell out what the output's encoding lacks. On Windows a file or a pipe is not UTF-8."""
    codecs.register_error("aadkit", _spell_out)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="aadkit")


class _Notices(logging.Handler):
    """Prints progress, and each warning once."""

    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if record.levelno < logging.WARNING:
            errors.print(message, style="dim")
        elif message not in self._said:
            self._said.add(message)
            errors.print(message, style="yellow")


def show_notices() -> None:
    """Send the library's notices to the terminal."""
    log.handlers = [_Notices()]
    log.setLevel(logging.INFO)


@contextmanager
def without_notices_of(kind: type) -> Iterator[None]:
    """Suppress the log's messages that have a value of this type among their arguments."""

    def is_other(record: logging.LogRecord) -> bool:
        return not any(isinstance(value, kind) for value in record.args or ())

    log.addFilter(is_other)
    try:
        yield
    finally:
        log.removeFilter(is_other)


def show_table(table: "pd.DataFrame") -> None:
    """Print a table of text. Cells are never cut short: in a pipe it takes the width it needs."""
    grid = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for heading in table.columns:
        numbers = table[heading].astype(str).str.match(r"[-–<∞\d]").all()
        grid.add_column(str(heading), justify="right" if numbers else "left", overflow="fold")
    for row in table.astype(str).to_numpy():
        grid.add_row(*row)
    width = None if output.is_terminal else 200
    Console(markup=False, highlight=False, emoji=False, width=width).print(grid)


def show_latency(budget: dict[str, float]) -> None:
    """Print the latency budget that ``Decoder.latency`` gives in seconds, as milliseconds."""
    total = sum(budget.values())
    if not math.isfinite(total):
        output.print("No latency budget: a part looks ahead without bound, or takes no chunks.")
        return
    parts = ", ".join(f"{name} {1000 * seconds:.0f}" for name, seconds in budget.items())
    output.print(f"Latency budget: {1000 * total:.0f} ms ({parts})")


def show_decoder(decoder: "Decoder") -> None:
    """Print what a fitted decoder is, its verdict, its latency, and any reason it cannot stream."""
    output.print(decoder.describe())
    output.print(str(decoder.verdict or "Its accuracy was not measured on held-out trials."))
    show_latency(decoder.latency())
    try:
        decoder.stream()
    except InputError as reason:
        output.print(str(reason))


def warn_if_useless(decoder: "Decoder") -> None:
    """Warn, before a decoder steers any sound, if its verdict is other than "usable"."""
    if decoder.verdict and decoder.verdict.grade != "usable":
        log.warning("%s", decoder.verdict)


def command_line() -> str:
    """Return the command that is running, quoted so that it can be run again."""
    return command(["aadkit", *sys.argv[1:]])


@contextmanager
def interruptions() -> Iterator[Callable[[], bool]]:
    """Turn Ctrl-C and SIGTERM into a request to stop, so that no row is left half written.

    It yields a function that tells whether either has come.
    """
    caught: list[int] = []
    before = {
        number: signal.signal(number, lambda received, _: caught.append(received))
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield lambda: bool(caught)
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
