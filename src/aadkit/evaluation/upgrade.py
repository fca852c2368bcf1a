"""Converts result folders of earlier versions on reading. No other code knows of them."""

from typing import Any

import numpy as np
import pandas as pd

from aadkit.core.columns import IDENTITY
from aadkit.core.trial import TrialInfo
from aadkit.evaluation.design import Design
from aadkit.evaluation.measures import conditions, electrodes, summaries
from aadkit.evaluation.measures.bands import FAILED, PASSED
from aadkit.evaluation.measures.losses import loss_ranges
from aadkit.evaluation.measures.statistics import compare
from aadkit.evaluation.runs.pools import Pools
from aadkit.evaluation.runs.splits import Splitter
from aadkit.pipeline.protocols import AUTO, PROTOCOLS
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
    added = {"cap": dict.fromkeys(channels), "protocols": _alternatives(trials)}
    fits = [_fit(fit, trials) for fit in run["fits"]]
    run = added | run | {"fits": fits, "hashing": "sha256"}
    return run, _tables(tables, Design.model_validate(run))


def _alternatives(trials: list[Data]) -> dict[str, float]:
    """Work out which protocols suit, from only the trials' names and their streams' openings."""
    origins = [
        Origin(TrialInfo(**{name: t[name] for name in IDENTITY}), sounds=tuple(t["streams"]))
        for t in trials
    ]
    everything = range(len(trials))
    return Splitter(PROTOCOLS[AUTO]).alternatives(Pools(Sharing(origins), everything, everything))


def _name_parts(fit: Data) -> dict[str, str]:
    """Take a fit's name apart into its factors, which version 1 did not store."""
    settings, labelled = fit["settings"], not all(" + " in name for name in fit["trackers"])
    before, model, rest = f"{fit['name']} ".partition(f"{fit['model']} ")
    parts = {"run": before.strip(), "model": model.strip()}
    words = {
        "borrowed": "borrowed",
        **({"protocol": fit["protocol"]} if labelled else {"objective": settings["objective"]}),
        "window": f"{settings['window']:g} s",
        "electrodes": f"{settings.get('electrodes')} electrodes",
    }
    for factor, word in words.items():
        if rest.startswith(f"{word} "):
            parts[factor], rest = word, rest.removeprefix(f"{word} ")
    return {factor: word for factor, word in (parts | {"tag": rest.strip()}).items() if word}


def _fit(fit: Data, trials: list[Data]) -> Data:
    sounds = [{*trial["streams"], *split_members(trial["stimulus"])} for trial in trials]

    def completed(fold: Data) -> Data:
        trained = set().union(*(sounds[i] for i in [*fold["train"], *fold["borrowed"]]))
        heard = [i for i in fold["test"] if not trained.isdisjoint(sounds[i])]
        subject = trials[fold["test"][0]]["subject"]
        known = any(trials[i]["subject"] == subject for i in fold["train"])
        minutes = sum(trials[i]["duration"] for i in fold["train"]) / 60
        return {
            "heard": heard,
            "subject": subject,
            "known_listener": known,
            "minutes": minutes,
        } | fold

    frontend = fit["settings"]["frontend"]
    looks_ahead = frontend["zero_phase"] or frontend["speech"] == "wav2vec"  # all that 0.1.0 had
    changed = {
        "lookahead": fit.get("lookahead") or ("inf" if looks_ahead else 0.0),
        "parts": _name_parts(fit),
        "tested_on": PROTOCOLS[fit["protocol"].lower()].summary,
        "settings": upgrade_settings(fit["settings"]),
        "folds": list(map(completed, fit["folds"])),
        "trackers": {
            method: upgrade_tracker(fields) if "separation_error" in fields else fields
            for method, fields in fit["trackers"].items()
        },
    }
    return {"reads_speech": True} | fit | changed


def _tables(stored: Tables, design: Design) -> Tables:
    labels = [
        row.tracker if row.method == f"{row.fit} + {row.tracker}" else row.method.split(": ")[-1]
        for row in stored["summary"].itertuples()
    ]
    methods = stored["summary"].assign(label=labels).reindex(columns=summaries.METHOD_COLUMNS)
    windows = summaries.with_trial_columns(stored["windows"], design.trials)
    listeners, trials = summaries.with_chance(windows, methods, design), summaries.by_trial(windows)
    within, lacking = conditions.by_condition(windows, methods, design), pd.DataFrame()
    computed = {
        "listeners": listeners,
        "summary": summaries.summarise(listeners, methods),
        "trial_scores": trials,
        "fold_gains": summaries.gains_by_fold(trials, stored.get("comparisons", lacking)),
        "condition_listeners": within,
        "conditions": conditions.summarise_conditions(within, methods),
        "condition_tests": conditions.compare_conditions(within),
        "losses": loss_ranges(stored.get("curves", lacking)),
        "electrode_shares": electrodes.shares(stored.get("electrodes", lacking), methods),
        "electrode_stability": electrodes.stability(stored.get("electrodes", lacking), methods),
        "electrode_means": electrodes.means(stored.get("electrode_curve", lacking)),
    }
    if "comparisons" in stored:
        pairs = stored["comparisons"][["method", "baseline"]].itertuples(index=False, name=None)
        computed["comparisons"] = compare(listeners, list(pairs))
    tables = stored | {"windows": windows}
    for name, table in computed.items():
        if len(table):
            tables[name] = _with_missing_columns(stored[name], table) if name in stored else table
    if "tradeoff" in stored:
        absent = [column for column in _IN_TRUE_TIME if column not in stored["tradeoff"]]
        tables["tradeoff"] = stored["tradeoff"].assign(**dict.fromkeys(absent, np.nan))
    if "controls" in stored and "verdict" not in (controls := stored["controls"]):
        above = controls["accuracy"] > controls["high"]
        tables["controls"] = controls.assign(verdict=np.where(above, FAILED, PASSED))
    return tables


def _with_missing_columns(stored: pd.DataFrame, computed: pd.DataFrame) -> pd.DataFrame:
    """Return the stored rows, with the columns that only the computed ones have."""
    keys = [key for key in ("method", "baseline", "subject", "condition") if key in stored]
    lacking = [column for column in computed if column not in stored]
    return stored.merge(computed[[*keys, *lacking]], on=keys, how="left")
