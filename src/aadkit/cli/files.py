"""Checks, before any work, that the files on a command line are what they are meant to be."""

import glob
from pathlib import Path
from typing import TYPE_CHECKING, Any

from aadkit.core.errors import InputError

if TYPE_CHECKING:
    from aadkit.pipeline.decoder import Decoder

MODEL, DECISIONS = "a model", "a table of decisions"
_SIGNATURES = {MODEL: (b"__metadata__", b"aadkit model"), DECISIONS: (b"decoded", b"p_1")}
_HEAD_BYTES = 128
_WORKBOOKS = {".xlsx", ".xlsm", ".xls", ".ods"}


def holds(path: Path, kind: str) -> bool:
    """Tell whether a file begins as aadkit's files of this kind do: MODEL or DECISIONS."""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    return all(sign in head for sign in _SIGNATURES[kind])


def check_output(out: Path, kind: str | None, *inputs: Path | None) -> None:
    """Refuse an output that is a folder or an input, or a file of another ``kind``.

    A study reads more files than the command line names, so only earlier output is replaced. What
    a killed run left of it is cleared away.
    """
    from aadkit.store.files import clear_temporaries

    if out.is_dir():
        raise InputError(f"--out {out} is a folder. Give the name of a file to write.")
    if out.exists() and any(path and path.exists() and out.samefile(path) for path in inputs):
        raise InputError(f"--out {out} is also an input, which would be lost. Choose another name.")
    if kind and out.is_file() and out.stat().st_size and not holds(out, kind):
        raise InputError(
            f"--out {out} exists and is not {kind}, so it would be lost. Choose another name, or "
            "delete it first."
        )
    if kind == DECISIONS and out.suffix.lower() in _WORKBOOKS:
        raise InputError(f"--out {out} would hold CSV text. Give a name that ends in .csv.")
    clear_temporaries(out.parent, glob.escape(out.name))


def open_model(file: Path, data: Path, device: str | None = None, **own: Any) -> "Decoder":
    """Load the decoder of a command that takes MODEL and then DATA, and refuse those swapped.

    ``own`` holds the user's own model, tracker and speech feature, for ``Decoder.load``.
    """
    from aadkit.pipeline.decoder import Decoder

    if data.is_file() and holds(data, MODEL):
        raise InputError(f"{data} is a model. Give the model first, and then the data.")
    return Decoder.load(file, device=device or "cpu", **own)
