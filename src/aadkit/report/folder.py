"""Writing a result folder: its tables and its report, as one output."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any

from aadkit.evaluation import results as stored
from aadkit.evaluation.results import Results
from aadkit.report.page import REPORT_FILES, write_report
from aadkit.report.recognition import report_files
from aadkit.report.sections import TABLES
from aadkit.store.arrays import read_header
from aadkit.store.output import Layout, Output, claim
from aadkit.store.stamps import read_index_if_ours

RESULT_FILES = (stored.INDEX, *(f"{name}.csv" for name in TABLES), *REPORT_FILES)


def claim_results(
    folder: Path, names: tuple[str, ...] = RESULT_FILES
) -> AbstractContextManager[Output]:
    """Claim a result folder, to write these files and any records."""
    layout = Layout("results", names, [stored.INDEX], stored.WORKING_FILES, _recognise)
    return claim(folder, layout)


def _recognise(folder: Path) -> Iterator[str]:
    return _files_of_run(folder, read_index_if_ours(folder / stored.INDEX, stored.FORMAT))


def _files_of_run(folder: Path, index: dict[str, Any] | None) -> Iterator[str]:
    """Yield the files that aadkit wrote into a result folder.

    A run that was cut off has no index, and then only its records and cache are known.
    """
    if index:
        yield from (stored.INDEX, *(f"{name}.csv" for name in index.get("tables", ())))
        yield from report_files(folder, REPORT_FILES)
    for path in (path for pattern in stored.WORKING_FILES for path in folder.glob(pattern)):
        if index or (path.is_file() and read_header(path) is not None):
            yield path.relative_to(folder).as_posix()


def publish(results: Results, output: Output) -> None:
    """Replace the folder's tables and report. Those that these results do not have go."""
    with output.staged(obsolete=RESULT_FILES) as staging:
        write_results(results, staging)


def write_results(results: Results, folder: Path) -> None:
    """Write the tables and the report."""
    stored.write_tables(results, folder)
    write_report(results, folder)


def save_to(results: Results, folder: Path) -> None:
    """Write results as a result folder, with any records that they have."""
    with claim_results(folder) as output:
        if results.folder:
            for fit in results.design.fits:
                stored.copy_records(results.folder, folder, fit)
        publish(replace(results, folder=folder), output)
