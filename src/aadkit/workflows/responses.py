"""Response functions, from trials to a folder with its tables and report."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from aadkit.analysis.responses.result import TABLES, Responses
from aadkit.analysis.responses.settings import Request
from aadkit.analysis.responses.study import analyse
from aadkit.core.arguments import as_path
from aadkit.core.errors import InputError, reading
from aadkit.core.study import Study
from aadkit.core.trial import Trial
from aadkit.io.spreadsheet import write_csv
from aadkit.pipeline.config import ConfigSource
from aadkit.report.responses import write_page
from aadkit.store.files import exclusive, together, write_text
from aadkit.store.stamps import check_stamp, stamp

FOLDER_VERSION = 1
_KIND = "responses folder"
_INDEX = "run.json"  # as in a result folder, so that `evaluate` sees that this is not one


def responses(
    trials: Iterable[Trial],
    out: str | PathLike[str] | None = None,
    *,
    lags: tuple[float, float] | None = None,
    band: tuple[float, float] | None = None,
    rate: float | None = None,
    ridge: float | None = None,
    reference: str | Sequence[str] | None = None,
    speech: Any = None,
    protocol: str | None = None,
    config: ConfigSource = None,
) -> Responses:
    """Fit each listener's temporal response functions to attended and ignored speech.

    Args:
        trials: such as ``aadkit.load`` returns.
        out: a folder for the tables and the report. Without one, nothing is written.
        lags: the first and the last, in seconds of EEG after the sound. By default (−0.1, 0.5).
        band: Hz, for EEG and speech alike. By default (1, 30).
        rate: Hz. By default the recordings' own, up to 128.
        ridge: relative to each regressor's variance. By default it is cross-validated.
        reference: "none" (the default), "average", "mastoids", or channels' names.
        speech: the feature, as for ``Decoder``. By default the envelope.
        protocol: what reconstruction leaves out: "auto" (the default), "loto", "loao" or "lospo".
        config: a TOML file or a dict, for ``frontend``, ``protocol``, ``folds`` and ``seed``.
    """
    frontend = {"band": band, "rate": rate, "reference": reference, "speech": speech}
    request = Request.read(config, frontend, lags, ridge, protocol)
    return conduct(Study.of(trials), request, None if out is None else as_path("out", out))


def conduct(study: Study, request: Request, folder: Path | None, command: str = "") -> Responses:
    """Analyse a study, and replace what an earlier analysis left in ``folder``."""
    if folder:
        _check(folder)
    found = analyse(study, request)
    found = replace(found, run={**stamp(_KIND, FOLDER_VERSION), "command": command, **found.run})
    if folder:
        with exclusive(folder), together():
            _check(folder)  # another run may have taken it since
            for name in TABLES:
                write_csv(folder / f"{name}.csv", getattr(found, name))
            write_page(found, folder)
            write_text(folder / _INDEX, json.dumps(found.run, indent=1))
    return found


def _check(folder: Path) -> None:
    """Refuse a folder in which anything but earlier responses would be lost."""
    if file := next((path for path in (folder, *folder.parents) if path.is_file()), None):
        raise InputError(f"{file} is a file. Give a folder to write to.")
    index = folder / _INDEX
    if index.is_file():
        with reading(index, "the index of a responses folder", "Choose a new folder."):
            run = json.loads(index.read_text(encoding="utf-8"))
            if run.get("format") == stamp(_KIND, FOLDER_VERSION)["format"]:
                check_stamp(index, run, _KIND, FOLDER_VERSION)
                return
    # An evaluation that was cut off has only its records.
    names = [_INDEX, "report.html", "figures", "records", *(f"{name}.csv" for name in TABLES)]
    if taken := [name for name in names if (folder / name).exists()]:
        raise InputError(
            f"{folder} holds {', '.join(taken)}, which `aadkit responses` did not write. Choose a "
            "new folder."
        )
