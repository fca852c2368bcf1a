"""Puts the responses' figures and tables on one self-contained page."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from aadkit.analysis.responses import reconstruction
from aadkit.analysis.responses.clusters import ALPHA, PERMUTATIONS
from aadkit.analysis.responses.curves import EVERYONE
from aadkit.analysis.responses.result import (
    FIGURES,
    Responses,
    difference_tested,
    headlines,
    strongest_features,
)
from aadkit.frontend.settings import FrontendSettings
from aadkit.plots.drawing import save, styled
from aadkit.plots.responses import NotDrawn, figure
from aadkit.report.columns import Shown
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


def write_page(found: Responses, folder: Path) -> None:
    """Write ``report.html``, and each figure as SVG and PDF."""
    feature, pictures, reasons = strongest_features(found)[0], {}, {}
    several = {"listeners": len(found.listeners) > 1, "features": len(found.run["features"]) > 1}
    with styled():
        for name in FIGURES:
            stem = folder / "figures" / name
            try:
                if several.get(name, True):
                    pictures[name] = save(figure(found, name, None, feature), stem)
            except NotDrawn as reason:
                reasons[name] = str(reason)
    settings = {name: found.run[name] for name in ("settings", "frontend")}
    html = render(
        "responses.html",
        run=found.run,
        headlines=headlines(found),
        feature=feature,
        several=several,
        tested=difference_tested(found),
        tables=_tables(found),
        pictures=pictures,
        reasons=reasons,
        alpha=ALPHA,
        has_peak=((found.peaks["subject"] == EVERYONE) & (found.peaks["feature"] == feature)).any(),
        permutations=PERMUTATIONS,
        reconstruction_frontend=reconstruction.reconstruction_settings(
            FrontendSettings.parse(found.run["frontend"])
        ),
        max_lag_ms=_ms(reconstruction.MAX_LAG),
        settings=json.dumps(settings, ensure_ascii=False),
    )
    write_text(folder / "report.html", html)
