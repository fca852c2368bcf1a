"""The one error that users are meant to see, and ways to raise it well."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import Any, TypeVar

from aadkit.core.shell import command

T = TypeVar("T")
_MOST_LISTED = 30


class InputError(ValueError):
    """A mistake in data or settings. The message names the source, the cause and the remedy."""


@contextmanager
def about(source: object) -> Iterator[None]:
    """Name ``source`` in front of any InputError raised inside."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: {error}") from error


@contextmanager
def reading(source: object, kind: str, remedy: str = "Export or copy it again.") -> Iterator[None]:
    """Turn whatever a third-party parser raises on a damaged file into an InputError."""
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError as error:
        missing = error.filename or source
        raise InputError(f"{missing} does not exist. Check the path.") from error
    except Exception as error:
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        if isinstance(error, UnicodeDecodeError):
            cause = "its text is not UTF-8"
        raise InputError(f"{source} cannot be read as {kind} ({cause}). {remedy}") from error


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


def require(module: str, extra: str) -> Any:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return import_module(module)
    except ImportError as error:
        install = command([sys.executable, "-m", "pip", "install", f".[{extra}]"])
        raise InputError(
            f"This needs the package {module}. In aadkit's folder, run: {install}"
        ) from error
