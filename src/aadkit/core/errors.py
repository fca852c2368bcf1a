"""The one error that users are meant to see, and ways to raise it well."""

import errno
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tomllib import TOMLDecodeError
from typing import TypeVar

from aadkit.core.shell import command

T = TypeVar("T")
_MOST_LISTED = 30
_FAULTS = {
    UnicodeDecodeError: "its text is not UTF-8",
    PermissionError: "access is denied",
    IsADirectoryError: "it is a folder",
    NotImplementedError: "it is in a variant of that format that is not supported",
}

WRITE_A_MANIFEST = (
    "write a manifest: a CSV file with a row for each trial, and the columns subject, trial, eeg, "
    "stream_1, stream_2 and attended. `aadkit inspect RECORDING --out trials.csv` drafts one."
)


class InputError(ValueError):
    """A mistake in data or settings. The message names the source, the cause and the remedy."""


@contextmanager
def error_context(source: object) -> Iterator[None]:
    """Name ``source`` in front of any InputError raised inside."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: {error}") from error


@contextmanager
def on_failure(undo: Callable[[], object]) -> Iterator[None]:
    """Call ``undo`` if the block fails."""
    try:
        yield
    except BaseException:
        undo()
        raise


@contextmanager
def reading(source: object, kind: str, remedy: str = "Export or copy it again.") -> Iterator[None]:
    """Turn whatever a third-party parser raises on a file into an InputError.

    A parser's own words are for its developers, and stay in the error's ``__cause__``. A lack of
    memory, disk space or a package is not the file's fault.
    """
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        causes = list(_causes(error))
        if lack := next(filter(shortage_message, causes), None):
            raise lack from None
        if package := next(filter(None, map(_absent_package, causes)), None):
            install = command([sys.executable, "-m", "pip", "install", package])
            raise InputError(f"{source} needs the package {package}. Run: {install}") from error
        if isinstance(error, FileNotFoundError):
            named = error.filename or (f"A file that belongs to {source}" * _exists(source))
            raise InputError(f"{named or source} does not exist. Check the path.") from error
        if isinstance(error, PermissionError):
            remedy = "Close any program that has it open, and check its permissions."
        raise InputError(f"{source} cannot be read as {kind}: {_fault(error)}. {remedy}") from error


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """Yield an error and those that it was raised over, since some parsers wrap every failure."""
    while error:
        yield error
        error = error.__context__


def _absent_package(error: BaseException) -> str | None:
    if isinstance(error, ModuleNotFoundError) and error.name:
        return error.name.partition(".")[0]
    asked = isinstance(error, RuntimeError) and re.search(r"pip install ([\w-]+)\n", str(error))
    return asked[1] if asked else None  # MNE names it in its text alone


def _exists(source: object) -> bool:
    return isinstance(source, Path) and source.exists()


def _fault(error: Exception) -> str:
    if isinstance(error, TOMLDecodeError):
        return str(error)  # it gives the line, in plain words
    known = (said for kind, said in _FAULTS.items() if isinstance(error, kind))
    return next(
        known, "its content is not understood, as when a file is cut short or of another kind"
    )


def shortage_message(error: BaseException) -> str:
    """Explain an error that a lack of memory or of disk caused. Return "" for any other."""
    code = error.errno if isinstance(error, OSError) else None
    if isinstance(error, MemoryError) or code == errno.ENOMEM:
        detail = f" ({error})" if str(error) else ""
        return (
            f"The computer ran out of memory{detail}. Close other programs, lower --jobs, or take "
            "fewer listeners at once with --subject."
        )
    if isinstance(error, OSError) and code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        place = f" at {error.filename}" if error.filename else ""
        limit = ", or takes no file this large" if code == errno.EFBIG else ""
        return f"The disk is full{place}{limit}. Make room or write to another disk, and try again."
    return shortage_message(error.__cause__) if error.__cause__ else ""


def explain(error: Exception) -> str:
    """Return an error as a message for the user."""
    if lack := shortage_message(error):
        return lack
    if isinstance(error, OSError):
        place = f"{error.filename}: " if error.filename else ""
        return f"{place}{error.strerror or error}. Check the path and the disk."
    return str(error)


def raise_all(source: object, problems: Sequence[str]) -> None:
    """Report several problems at once, so that users mend them in one pass."""
    if len(problems) == 1:
        raise InputError(f"{source}: {problems[0]}")
    if problems:
        lines = [f"  {problem}" for problem in problems[:_MOST_LISTED]]
        if len(problems) > _MOST_LISTED:
            lines.append(f"  and {len(problems) - _MOST_LISTED} more")
        raise InputError("\n".join([f"{source} has {len(problems)} problems:", *lines]))


def choose(kind: str, name: str, choices: Mapping[str, T]) -> T:
    """Look a name up in a registry, in any letter case."""
    if not isinstance(name, str) or name.lower() not in choices:
        raise InputError(f"There is no {kind} {name!r}. Choose one of: {', '.join(choices)}.")
    return choices[name.lower()]


@contextmanager
def needs_extra(package: str, extra: str) -> Iterator[None]:
    """Surround the import of an optional ``package``, and say which ``extra`` installs it."""
    try:
        yield
    except ImportError as error:
        install = command([sys.executable, "-m", "pip", "install", f".[{extra}]"])
        raise InputError(
            f"This needs the package {package}. In aadkit's folder, run: {install}"
        ) from error


def require_torch(user: str) -> None:
    """Import PyTorch, or say that ``user`` needs it and what works without it."""
    try:
        import torch  # noqa: F401
    except (ImportError, OSError) as error:
        install = command([sys.executable, "-m", "pip", "install", "torch>=2.11"])
        raise InputError(
            f"{user} needs PyTorch, which cannot be imported ({error}). Run: {install}\n"
            "There is no such PyTorch for Intel Macs. There, keep to the linear models (default, "
            "ridge, cca), any tracker but sgad, and any speech feature but wav2vec."
        ) from error
