"""Estimates temporal response functions, and writes their tables and report to a folder."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from aadkit.analysis.responses.result import EFFECT_TABLES, TABLES, Responses
from aadkit.analysis.responses.settings import Request
from aadkit.analysis.responses.study import analyse
from aadkit.core.arguments import as_path
from aadkit.core.study import Study
from aadkit.io.spreadsheet import write_csv
from aadkit.pipeline.config import ConfigSource
from aadkit.plots.drawing import figure_files
from aadkit.report.recognition import report_files
from aadkit.report.responses import figure_names, write_page
from aadkit.store.cache import Cache
from aadkit.store.files import write_text
from aadkit.store.output import Layout, claim
from aadkit.store.stamps import Format, read_index_if_ours
from aadkit.workflows.opening import Data, as_study

FORMAT = Format("responses folder", 2)
_INDEX = "run.json"
_TABLES, _FIGURES = TABLES + EFFECT_TABLES, figure_files(figure_names())
_FILES = (_INDEX, "report.html", *(f"{name}.csv" for name in _TABLES), *_FIGURES)


def responses(
    trials: Data,
    out: str | PathLike[str] | None = None,
    *,
    lags: tuple[float, float] | None = None,
    band: tuple[float, float] | None = None,
    rate: float | None = None,
    ridge: float | None = None,
    reference: str | Sequence[str] | None = None,
    speech: Any = None,
    protocol: str | None = None,
    compare: str | Sequence[str] | None = None,
    adjust: str | Sequence[str] | None = None,
    pool_conditions: bool = False,
    config: ConfigSource = None,
    command: str = "",
) -> Responses:
    """Fit each listener's temporal response functions (TRFs) to attended and ignored speech.

    The TRFs are fitted by ridge regression, and tested against circularly shifted speech. Their
    difference gets a cluster-based permutation test, and a backward model reconstructs the speech
    in held-out trials. docs/responses.md has the details.

    Parameters
    ----------
    trials
        Labelled trials with speech, such as ``aadkit.load`` returns, or what it takes.
    out
        A folder for the tables and the report. Without one, nothing is written.
    lags
        The first and the last lag, in seconds of EEG after the sound. By default (−0.1, 0.5).
    band
        The pass band in Hz, for EEG and speech alike. By default (1, 30).
    rate
        The sampling rate of the TRFs in Hz. By default the recordings' own, up to 128.
    ridge
        The penalty, relative to each regressor's variance. By default it is cross-validated.
    reference
        "none" (the default), "average", "mastoids", or the names of channels.
    speech
        The speech feature, as for ``Decoder``. By default the envelope.
    protocol
        What reconstruction leaves out: "auto" (the default), "loto", "loao" or "lospo".
    compare, adjust
        Columns of the manifest whose effects on the reconstruction are tested, and covariates.
    pool_conditions
        Whether a listener's conditions share one TRF. By default each has its own.
    config
        A TOML file or a dict, for ``frontend``, ``protocol``, ``folds``, ``seed``, ``compare`` and
        ``adjust``.
    command
        A command line for the report to show.

    Returns
    -------
    Responses
        The TRFs, their peaks and their tests, as tables.
    """
    frontend = {"band": band, "rate": rate, "reference": reference, "speech": speech}
    own = {"lags": lags, "ridge": ridge, "pool_conditions": pool_conditions}
    request = Request.read(config, frontend, own, protocol=protocol, compare=compare, adjust=adjust)
    return _run(as_study(trials), request, None if out is None else as_path("out", out), command)


def _run(study: Study, request: Request, folder: Path | None, command: str) -> Responses:
    """Analyse a study, and replace what an earlier analysis left in ``folder``."""
    if folder is None:
        with TemporaryDirectory(prefix="aadkit-") as scratch:
            return _analysed(study, request, Path(scratch), command)
    with claim(folder, Layout("responses", _FILES, [_INDEX], recognise=_recognise)) as output:
        found = _analysed(study, request, output.scratch, command)
        with output.staged(obsolete=_FILES) as staging:
            names = _TABLES if len(found.effects) else TABLES
            for name in names:
                write_csv(staging / f"{name}.csv", getattr(found, name))
            write_page(found, staging)
            write_text(staging / _INDEX, json.dumps(found.run | {"tables": names}, indent=1))
    return found


def _analysed(study: Study, request: Request, scratch: Path, command: str) -> Responses:
    found = analyse(study, request, Cache(scratch))
    return replace(found, run={**FORMAT.stamp, "command": command, **found.run})


def _recognise(folder: Path) -> Iterable[str]:
    if not (index := read_index_if_ours(folder / _INDEX, FORMAT)):
        return ()
    tables = (f"{name}.csv" for name in _upgrade(index)["tables"])
    return chain([_INDEX], tables, report_files(folder, _FIGURES))


def _upgrade(index: dict[str, Any]) -> dict[str, Any]:
    """Add the list of tables to an index of version 1, which has none."""
    first = ["trf", "peaks", "difference", "clusters", "reconstruction", "listeners"]
    return {"tables": first} | index
