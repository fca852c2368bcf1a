"""Writing single files atomically, and making file names from users' text."""

import unicodedata
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from aadkit.core.errors import InputError
from aadkit.store.digests import digest

_TAG_DIGITS = 12  # that make a temporary file's name unique
_MAX_PLAIN_LENGTH = 40  # characters
_MAX_SHOWN_LENGTH = 20  # characters, each of which takes up to 4 bytes in another script


def make_folder(folder: Path) -> None:
    """Create a folder to write to, unless it is there."""
    if file := next((path for path in (folder, *folder.parents) if path.is_file()), None):
        raise InputError(f"{file} is a file. Give a folder to write to.")
    folder.mkdir(parents=True, exist_ok=True)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path that becomes ``path`` only if the block finishes."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is a folder or a device. Give the name of a file to write.")
    make_folder(path.parent)
    temporary = path.with_name(f".{uuid.uuid4().hex[:_TAG_DIGITS]}-{path.name}")
    try:
        yield temporary
        with replacing(path):
            temporary.replace(path)
    finally:
        with suppress(OSError):
            temporary.unlink()


def clear_temporaries(folder: Path, pattern: str) -> None:
    """Delete what a kill inside ``atomic`` left of the files in ``folder`` that match a glob."""
    parent, _, name = pattern.rpartition("/")
    for path in (folder / parent).glob(f".{'[0-9a-f]' * _TAG_DIGITS}-{name}"):
        path.unlink(missing_ok=True)


@contextmanager
def replacing(path: Path) -> Iterator[None]:
    """Explain a PermissionError from moving or replacing ``path``."""
    try:
        yield
    except PermissionError as error:
        raise InputError(
            f"{path} cannot be replaced: it is open in another program, such as Excel, or it is "
            "read-only. Close it, and run the command again."
        ) from error


def write_text(path: Path, text: str) -> None:
    """Write text as UTF-8, atomically."""
    with atomic(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def file_stem(name: str) -> str:
    """Turn a user's name for something into a part of a file's name, with no underscore in it.

    Different names give different parts. A short name of ASCII letters, digits and dashes stays as
    it is. Any other keeps what it can of its letters, in any script, and gains a hash.
    """
    letters = "".join(c if unicodedata.category(c)[0] in "LMN" else "-" for c in name)
    if letters == name and name.isascii() and 0 < len(name) <= _MAX_PLAIN_LENGTH:
        return name
    return f"{letters[:_MAX_SHOWN_LENGTH]}+{digest(name)[:8]}"
