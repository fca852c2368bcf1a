"""Converts result folders of earlier versions on reading. No other code knows of them."""

from typing import Any

import numpy as np
import pandas as pd

from aadkit.core.trial import TrialInfo
from aadkit.evaluation.design import Design
from aadkit.evaluation.measures import summaries
from aadkit.evaluation.measures.bands import FAILED, PASSED
from aadkit.evaluation.measures.conditions import condition_tables
from aadkit.evaluation.measures.statistics import compare
from aadkit.pipeline.protocols import alternatives
from aadkit.pipeline.sharing import Origin, Sharing, split_members
from aadkit.pipeline.upgrade import upgrade_settings, upgrade_tracker

Data = dict[str, Any]
Tables = dict[str, pd.DataFrame]
_IN_TRUE_TIME = ("accuracy_at_decision", "delay_from_switch")


def upgrade(run: Data, tables: Tables) -> tuple[Data, Tables]:
    """Return a folder's ``run.json`` and tables as version 2 would hold them.

    Version 1 was written by 0.1.0 and, with more fields and columns, by 0.2.0. Every stored value
    stays. A missing one is computed from the stored windows, or is empty where it cannot be.
    """
    if run["format_version"] >= 2:
        return run, tables
    trials, channels = run["trials"], tables.get("patterns", {}).get("channel", ())
    added = {"cap": dict.fromkeys(channels), "protocols": alternatives(_sharing(trials))}
    fits = [_fit(fit, trials) for fit in run["fits"]]
    run = added | run | {"fits": fits, "hashing": "sha256"}
    return run, _tables(tables, Design.model_validate(run))


def _sharing(trials: list[Data]) -> Sharing:
    """Work out what the trials share, from only their names and the openings of their streams."""
    names = ("subject", "trial", "stimulus", "speakers", "condition")
    infos = [TrialInfo(**{name: trial[name] for name in names}) for trial in trials]
    pairs = zip(infos, trials, strict=True)
    return Sharing([Origin(info, sounds=tuple(trial["streams"])) for info, trial in pairs])


def _fit(fit: Data, trials: list[Data]) -> Data:
    sounds = [{*trial["streams"], *split_members(trial["stimulus"])} for trial in trials]

    def with_heard(fold: Data) -> Data:
        trained = set().union(*(sounds[i] for i in [*fold["train"], *fold["borrowed"]]))
        return {"heard": [i for i in fold["test"] if not trained.isdisjoint(sounds[i])]} | fold

    frontend = fit["settings"]["frontend"]
    looks_ahead = frontend["zero_phase"] or frontend["speech"] == "wav2vec"  # all that 0.1.0 had
    changed = {
        "lookahead": fit.get("lookahead") or ("inf" if looks_ahead else 0.0),
        "settings": upgrade_settings(fit["settings"]),
        "folds": list(map(with_heard, fit["folds"])),
        "trackers": {
            method: upgrade_tracker(fields) if "separation_error" in fields else fields
            for method, fields in fit["trackers"].items()
        },
    }
    return {"reads_speech": True} | fit | changed


def _tables(stored: Tables, design: Design) -> Tables:
    methods = stored["summary"][summaries.METHOD_COLUMNS]
    windows = summaries.with_conditions(stored["windows"], design.trials)
    listeners = summaries.with_chance(windows, methods, design)
    computed = {
        "listeners": listeners,
        "summary": summaries.summarise(listeners, methods),
        **condition_tables(windows, methods, design),
    }
    if "comparisons" in stored:
        pairs = stored["comparisons"][["method", "baseline"]].itertuples(index=False, name=None)
        computed["comparisons"] = compare(listeners, list(pairs))
    tables = stored | {"windows": windows}
    for name, table in computed.items():
        if len(table):
            tables[name] = _with_missing_columns(stored[name], table) if name in stored else table
    if "tradeoff" in stored:
        lacking = [column for column in _IN_TRUE_TIME if column not in stored["tradeoff"]]
        tables["tradeoff"] = stored["tradeoff"].assign(**dict.fromkeys(lacking, np.nan))
    if "controls" in stored and "verdict" not in (controls := stored["controls"]):
        above = controls["accuracy"] > controls["high"]
        tables["controls"] = controls.assign(verdict=np.where(above, FAILED, PASSED))
    return tables


def _with_missing_columns(stored: pd.DataFrame, computed: pd.DataFrame) -> pd.DataFrame:
    """Return the stored rows, with the columns that only the computed ones have."""
    keys = [key for key in ("method", "baseline", "subject", "condition") if key in stored]
    lacking = [column for column in computed if column not in stored]
    return stored.merge(computed[[*keys, *lacking]], on=keys, how="left")
