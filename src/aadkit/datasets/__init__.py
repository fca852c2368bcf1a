"""The function ``load``, which opens a manifest or a dataset as a study."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from aadkit.audio.separation.files import SeparationCache
from aadkit.audio.separation.guarded import choose_separator
from aadkit.core.arguments import as_names, as_path
from aadkit.core.errors import WRITE_A_MANIFEST, InputError
from aadkit.core.study import Study
from aadkit.datasets.public import read_public
from aadkit.io.eeg.text_layout import holds_samples
from aadkit.io.manifest import REQUIRED, read_manifest
from aadkit.io.tables import Table, as_table, read_table

TABLE_SUFFIXES = {".csv", ".tsv", ".txt", ".tab", ".xlsx", ".xlsm", ".xls", ".ods", ""}


def load(
    data: str | PathLike[str] | pd.DataFrame,
    /,
    *,
    subjects: Iterable[str] | str | None = (),
    separator: Any = None,
    sound: str | None = None,
    **options: Any,
) -> Study:
    """Open a manifest, a BIDS folder or a public dataset's folder, as a sequence of trials.

    Signals are read when a trial is used.

    Parameters
    ----------
    data
        The manifest or the folder. A manifest may be a DataFrame, with paths from the working
        folder.
    subjects
        The listeners to keep, which spares reading the others' files. By default all are kept.
    separator
        What separates a manifest's mixtures into talkers.
    sound
        With "streams", a manifest's clean streams are used although it has mixtures.
    **options
        The options of the folder's reader; see docs/datasets.md.
    """
    wanted = as_names("subjects", subjects)

    def manifest(table: Table) -> Study:
        if options:
            raise InputError(f"{table.path} is a manifest, and reader options are for folders.")
        return read_manifest(table, SeparationCache(choose_separator(separator)), sound).select(
            wanted
        )

    if isinstance(data, pd.DataFrame):
        cells = data.astype(object).where(data.notna(), None).to_dict("records")
        return manifest(as_table(Path("DataFrame"), cells, REQUIRED))
    path = as_path("data", data)
    if not path.exists():
        raise InputError(f"{path} does not exist. Give a manifest or a dataset's folder.")
    if (path / "trials.csv").is_file() and not options:
        path /= "trials.csv"
    if path.is_dir():
        if separator or sound:
            raise InputError(f"{path} is a dataset's folder. Mixtures are listed in a manifest.")
        return read_public(path, options, wanted).select(wanted)
    if path.suffix.lower() not in TABLE_SUFFIXES or holds_samples(path):
        raise InputError(
            f"{path} is a single file, and a trial needs EEG and the talkers' sound. Give a "
            f"dataset's whole folder, or {WRITE_A_MANIFEST}"
        )
    return manifest(read_table(path, REQUIRED))
