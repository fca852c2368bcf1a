"""The result folder: tables as CSV, and ``run.json`` for how they were made."""

import json
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from aadkit.core.arguments import as_path
from aadkit.core.display import counted
from aadkit.core.errors import InputError, choose, reading
from aadkit.evaluation.design import Design, FitEntry
from aadkit.evaluation.measures.summaries import trial_columns
from aadkit.evaluation.measures.window_table import with_labels
from aadkit.evaluation.naming import Names
from aadkit.evaluation.record import is_intact
from aadkit.evaluation.upgrade import upgrade
from aadkit.io.spreadsheet import read_csv, write_csv
from aadkit.store.cache import CACHE_FILES, Cache
from aadkit.store.digests import HEX_DIGEST
from aadkit.store.files import atomic, write_text
from aadkit.store.stamps import Format, read_index

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_REMEDY = "Delete that file and run the evaluation again, or evaluate into a new folder."
FORMAT = Format("result folder", 2, _REMEDY)
INDEX = "run.json"
WORKING_FILES = (  # as globs
    f"records/{HEX_DIGEST}.safetensors",
    f"records/{HEX_DIGEST}-controls.safetensors",
    *(f"cache/{pattern}" for pattern in CACHE_FILES),
)


@dataclass(frozen=True, eq=False, repr=False)
class Results:
    """The tables of a cross-validated study, as ``aadkit.evaluate`` returns them.

    docs/evaluation.md defines the metrics.

    Attributes
    ----------
    folder
        The result folder, or None if the study was run without one.
    design
        The trials, fits and folds, as in ``run.json``.
    tables
        Each table, by the name of its CSV file without the suffix.
    """

    folder: Path | None
    design: Design
    tables: dict[str, pd.DataFrame]

    @property
    def summary(self) -> pd.DataFrame:
        """The table with one row for each method, whose metrics are means over listeners."""
        return self.tables["summary"]

    @property
    def windows(self) -> pd.DataFrame:
        """The table of decisions, with one row for each method and window."""
        return self.tables["windows"]

    @property
    def failures(self) -> list[str]:
        """The folds that gave no result, each with its cause."""
        return list(self.design.failures)

    @property
    def warnings(self) -> list[str]:
        """Sentences on what may have flattered or spoiled the result."""
        found = self.tables.get("findings")
        return [] if found is None else list(found.loc[found["level"] == "warning", "finding"])

    def table(self, name: str) -> pd.DataFrame:
        """Return the table with this name, which is empty where the data do not support it.

        Parameters
        ----------
        name
            The name of its CSV file without the suffix, such as "listeners" or "controls".
        """
        from aadkit.report.sections import TABLES

        return choose("table", name, dict.fromkeys(TABLES, pd.DataFrame()) | self.tables)

    @cached_property
    def names(self) -> Names:
        """A function from the short name of a method or a fit to its name in words."""
        return Names(self.design, self.summary)

    def plot(self, name: str = "accuracy", ax: "Axes | None" = None) -> "Figure":
        """Draw one of the report's figures, and return it.

        Parameters
        ----------
        name
            The name of the figure's file without the suffix. The default one leads the report.
        ax
            Where to draw; by default in a new figure. A figure with several panels divides the
            place of ``ax`` among them.
        """
        from aadkit.report.sections import draw

        return draw(self, name, ax)

    def save(self, folder: str | PathLike[str]) -> None:
        """Write the results to ``folder``, with their report.

        Results that were made without a folder have not kept the folds' records, which are needed
        to try further trackers and to join runs.
        """
        from aadkit.report.folder import save_to

        save_to(self, as_path("folder", folder))

    @classmethod
    def load(cls, folder: str | Path) -> "Results":
        """Read a result folder."""
        root = as_path("folder", folder)
        run = read_run_index(root)
        text = {"windows": ["attended", *run.get("trial_columns", ())], "search": ["value"]}
        text["search_summary"] = ["value"]
        tables = {
            name: _read_table(root / f"{name}.csv", text.get(name, ())) for name in run["tables"]
        }
        with reading(root, "a result folder", "Evaluate into a new folder."):
            tables["windows"] = with_labels(tables["windows"])
            run, tables = upgrade(run, tables)
            return cls(root, Design.model_validate(run), tables)

    def __repr__(self) -> str:
        summary, listeners = self.table("summary"), self.table("listeners")
        counts = {
            "method": len(summary),
            "listener": len(set(listeners.get("subject", ()))),
            "warning": len(self.warnings),
            "failure": len(self.failures),
        }
        place = f" in {self.folder}" if self.folder else ""
        return f"<Results{place}: {', '.join(counted(n, noun) for noun, n in counts.items() if n)}>"

    def _repr_html_(self) -> str:
        from aadkit.report.page import excerpt

        return excerpt(self)


def _read_table(path: Path, text: Sequence[str]) -> pd.DataFrame:
    """Read a table, and refuse an empty one, since only tables with rows are ever written."""
    with reading(path, "a table of results", _REMEDY):
        if (table := read_csv(path, text)).empty:
            raise InputError(f"{path} has no rows, so it was cut short. {_REMEDY}")
    return table


def folder_of(results: Results) -> Path:
    """Return the folder of these results, and refuse them if they have none."""
    if results.folder is None:
        raise InputError("These results have no folder. Give one, as in results.save('results').")
    return results.folder


def write_tables(results: Results, folder: Path) -> None:
    """Write each table that has rows, and ``run.json``."""
    filled = {name: table for name, table in results.tables.items() if len(table)}
    for name, table in filled.items():
        write_csv(folder / f"{name}.csv", table)
    run = {**results.design.as_data(), **FORMAT.stamp, "tables": list(filled)}
    run["trial_columns"] = list(trial_columns(results.design.trials))  # which are read as text
    write_text(folder / INDEX, json.dumps(run, indent=1))


def with_design(results: Results, **changes: Any) -> Results:
    """Return the results with these fields of their design changed."""
    return replace(results, design=results.design.model_copy(update=changes))


def read_run_index(folder: Path) -> dict[str, Any]:
    """Read a result folder's ``run.json``."""
    if not (path := folder / INDEX).exists():
        raise InputError(f"{folder} has no run.json. Give a folder that `aadkit evaluate` wrote.")
    run = read_index(path, FORMAT)
    with reading(path, "a result index", FORMAT.remedy):
        if not all(name.isidentifier() for name in run["tables"]):
            raise InputError(f"{path} is damaged: a table's name is a path. {FORMAT.remedy}")
    return run


def record_path(folder: Path, key: str) -> Path:
    """Return the path of the fold's record that has this key."""
    if not re.fullmatch(r"[\w-]+", key):
        raise InputError(f"{folder} has a damaged run.json. Run the evaluation again.")
    return folder / "records" / f"{key}.safetensors"


def controls_path(folder: Path, key: str) -> Path:
    """Return the path of the controls' draws for the record that has this key."""
    return record_path(folder, f"{key}-controls")


def copy_records(source: Path, target: Path, fit: FitEntry) -> None:
    """Copy a fit's records and draws to the folder ``target``, unless they are intact there."""
    for fold in fit.folds:
        for path in (record_path, controls_path):
            old, new = path(source, fold.record), path(target, fold.record)
            if old.exists() and not is_intact(new):
                with atomic(new) as temporary:
                    shutil.copyfile(old, temporary)


def cache_of(folder: Path) -> Cache:
    """Return a result folder's cache, which can be deleted once the run is over."""
    return Cache(folder / "cache")


def last_saved(folder: Path) -> int:
    """Return when a record or a cache entry was last written whole, in nanoseconds, or else 0."""
    times = [0]
    for path in chain(folder.glob("records/[!.]*"), folder.glob("cache/[!.]*")):
        with suppress(FileNotFoundError):  # a checkpoint goes when its fit ends
            times.append(path.stat().st_mtime_ns)
    return max(times)
