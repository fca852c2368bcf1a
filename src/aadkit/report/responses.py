"""Puts the responses' figures and tables on one self-contained page."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from aadkit.analysis.responses import reconstruction, result
from aadkit.analysis.responses.clusters import ALPHA, PERMUTATIONS
from aadkit.analysis.responses.curves import EVERYONE
from aadkit.analysis.responses.result import (
    FIGURES,
    JOINT_FIGURES,
    Responses,
    difference_tested,
    headlines,
    strongest_features,
)
from aadkit.frontend.settings import FrontendSettings
from aadkit.plots.drawing import save, styled
from aadkit.plots.responses import MOST_CONDITIONS, NotDrawn, figure
from aadkit.report.columns import EFFECTS, Shown, effect_rows, show
from aadkit.report.templates import render
from aadkit.store.files import write_text


def _ms(seconds: float) -> str:
    return f"{1000 * seconds:.0f}"


# Each column's heading, and how its numbers are written. Text has no format.
_COLUMNS: dict[str, tuple[str, Callable[[Any], str] | None]] = {
    "subject": ("Listener", None),
    "trial": ("Trial", None),
    "role": ("Role", None),
    "feature": ("Feature", None),
    "channel": ("Largest at", None),
    "lag": ("Latency (ms)", _ms),
    "gfp": ("GFP", "{:.3g}".format),
    "baseline": ("GFP before the sound", "{:.3g}".format),
    "weight": ("Weight there", "{:+.3g}".format),
    "cluster": ("Cluster", str),
    "sign": ("Sign", lambda sign: "+" if sign > 0 else "−"),
    "first_lag": ("From (ms)", _ms),
    "last_lag": ("To (ms)", _ms),
    "channels": ("Channels", str),
    "mass": ("Sum of t", "{:.0f}".format),
    "p": ("p", lambda p: f"{p:.3f}" if p >= 0.001 else "< 0.001"),
    "r": ("r", "{:.3f}".format),
    "null_mean": ("Null, mean", "{:.3f}".format),
    "null_95": ("Null, 95th percentile", "{:.3f}".format),
    "shifts": ("Shifts", str),
    "trials": ("Trials", str),
    "seconds": ("Seconds used", "{:.0f}".format),
    "eeg_sd": ("EEG's standard deviation", "{:.3g}".format),
}


def _shown(title: str, table: pd.DataFrame) -> Shown:
    """Format a table for the page's macro: its title, its cells, and which columns are numeric."""
    columns = {name: _COLUMNS[name] for name in table}
    cells = {
        heading: table[name].map(write or str, na_action="ignore").astype(object).fillna("–")
        for name, (heading, write) in columns.items()
    }
    return Shown(title, pd.DataFrame(cells), [bool(write) for _, write in columns.values()])


def _tables(found: Responses) -> dict[str, Shown]:
    peaks, of_group = found.peaks, found.peaks["subject"] == EVERYONE
    clusters = found.clusters[found.clusters["significant"]].drop(columns="significant")
    tables = {
        "peaks": ("Peaks that are clear of the noise", peaks[of_group].drop(columns="subject")),
        "own_peaks": ("Each listener's peaks", peaks[~of_group]),
        "clusters": ("Clusters in which the responses differ", clusters),
        "reconstruction": ("Each trial", found.reconstruction),
        "listeners": ("What each fit rests on", found.listeners),
    }
    return {name: _shown(title, table) for name, (title, table) in tables.items() if len(table)}


class _Part(NamedTuple):
    """What the page shows of one condition, whose tables and figures end in ``suffix``."""

    suffix: str
    title: str
    several: dict[str, bool]
    tested: bool
    has_peak: bool


def figure_names() -> list[str]:
    """Return every name that a figure's file can have. Conditions are numbered in theirs."""
    suffixes = ["", *(f"-{n}" for n in range(1, MOST_CONDITIONS + 1))]
    return [
        *result.JOINT_FIGURES,
        *(name + suffix for name in result.FIGURES for suffix in suffixes),
    ]


def write_page(found: Responses, folder: Path) -> None:
    """Write ``report.html``, and each figure as SVG and PDF."""
    feature, pictures, reasons, parts = strongest_features(found)[0], {}, {}, []
    tables: dict[str, Shown] = {}

    def draw(shown: Responses, kind: str, suffix: str = "") -> None:
        try:
            with styled():
                stem = folder / "figures" / (kind + suffix)
                pictures[stem.name] = save(figure(shown, kind, None, feature), stem)
        except NotDrawn as reason:
            reasons[kind + suffix] = str(reason)

    named = {f"-{n}": name for n, name in enumerate(found.conditions[:MOST_CONDITIONS], 1)}
    for suffix, name in (named or {"": ""}).items():
        own = found.of_condition(name) if named else found
        several = {"listeners": len(own.listeners) > 1, "features": len(own.run["features"]) > 1}
        for kind in (kind for kind in FIGURES if several.get(kind, True)):
            draw(own, kind, suffix)
        tables |= {table + suffix: shown for table, shown in _tables(own).items()}
        peak = ((own.peaks["subject"] == EVERYONE) & (own.peaks["feature"] == feature)).any()
        title = f", in {name or 'no condition'}" if named else ""
        parts.append(_Part(suffix, title, several, difference_tested(own), peak))
    for kind in JOINT_FIGURES:
        draw(found, kind)
    if len(found.effects):
        rows = effect_rows(found.effects, 1).rename(columns={"method": "measure"})
        tables["effects"] = show(rows, ["measure", *EFFECTS[1:]], "Effects on the correlation r")
    settings = {name: found.run[name] for name in ("settings", "frontend")}
    frontend = FrontendSettings.parse(found.run["frontend"])
    html = render(
        "responses.html",
        run=found.run,
        headlines=headlines(found),
        feature=feature,
        competing=len(found.roles) > 1,
        parts=parts,
        undrawn=found.conditions[MOST_CONDITIONS:],
        tables=tables,
        pictures=pictures,
        reasons=reasons,
        alpha=ALPHA,
        permutations=PERMUTATIONS,
        reference=frontend.asked_reference,
        reconstruction_frontend=reconstruction.reconstruction_settings(frontend),
        max_lag_ms=_ms(reconstruction.MAX_LAG),
        settings=json.dumps(settings, ensure_ascii=False),
    )
    write_text(folder / "report.html", html)
