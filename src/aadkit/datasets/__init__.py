"""From files to trials."""

from os import PathLike
from pathlib import Path

from aadkit.datasets.manifest import read_manifest
from aadkit.datasets.study import Study
from aadkit.errors import InputError


def load(data: str | PathLike[str]) -> Study:
    """Open a manifest, or a folder with ``trials.csv``, as a sequence of trials.

    Signals are read when a trial is used.
    """
    path = Path(data)
    if not path.exists():
        raise InputError(f"{path} does not exist. Give a manifest or a dataset's folder.")
    return read_manifest(path / "trials.csv" if path.is_dir() else path)
