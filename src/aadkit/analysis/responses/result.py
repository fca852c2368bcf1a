"""What ``aadkit.responses`` returns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from aadkit.analysis.responses.clusters import ALPHA
from aadkit.analysis.responses.curves import EVERYONE, clear
from aadkit.analysis.responses.listeners import ROLES
from aadkit.core.display import card, draw
from aadkit.core.errors import choose

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TABLES = ("trf", "peaks", "difference", "clusters", "reconstruction", "listeners")
FIGURES = ("butterfly", "gfp", "topomaps", "difference", "listeners", "features", "reconstruction")


@dataclass(frozen=True, eq=False, repr=False)
class Responses:
    """Responses to attended and ignored speech. docs/responses.md lists the tables' columns.

    Attributes:
        trf: a weight for each listener, role, feature, channel and lag (s).
        peaks: the largest peaks of the global field power.
        difference: attended less ignored, as a mean over listeners, with t.
        clusters: the difference's clusters, with their p-values.
        reconstruction: held-out correlations for each trial and role, and their null.
        listeners: what each listener's fit rests on.
        run: the settings, notes, warnings and electrode positions, as in ``run.json``.
    """

    trf: pd.DataFrame
    peaks: pd.DataFrame
    difference: pd.DataFrame
    clusters: pd.DataFrame
    reconstruction: pd.DataFrame
    listeners: pd.DataFrame
    run: dict[str, Any]

    def plot(
        self,
        kind: str = "butterfly",
        *,
        subject: str | None = None,
        feature: str | None = None,
        ax: Any = None,
    ) -> "Figure":
        """Draw one of the report's figures, in a new figure or in the place of ``ax``.

        Args:
            kind: butterfly, gfp, topomaps, difference, listeners, features or reconstruction.
            subject: one listener. By default all of them, or their mean.
            feature: by default the one whose attended response is largest.
        """
        name = choose("figure", kind, {name: name for name in FIGURES})
        return draw("responses:figure", self, name, subject, feature, ax)

    def __repr__(self) -> str:
        lags = self.trf["lag"]
        return (
            f"<Responses of {len(self.listeners)} listener(s) to {len(self.run['features'])} "
            f"feature(s), {1000 * lags.min():.0f} to {1000 * lags.max():.0f} ms>"
        )

    def _repr_html_(self) -> str:
        warnings = {"Warnings": " ".join(self.run["warnings"])} if self.run["warnings"] else {}
        return card("Responses", headlines(self) | warnings)


def strongest_features(found: Responses) -> list[str]:
    """The features, from the largest attended response to the smallest."""
    attended = found.trf[found.trf["role"] == ROLES[0]]
    sizes = (attended["weight"] ** 2).groupby(attended["feature"], observed=True).mean()
    return list(sizes.sort_values(ascending=False, kind="stable").index)


def headlines(found: Responses) -> dict[str, str]:
    """The main results in words, for the terminal, the notebook and the page."""
    listeners, feature = found.listeners, strongest_features(found)[0]
    lines = {
        "Data": f"{len(listeners)} listener(s), {listeners['trials'].sum()} trial(s), "
        f"{listeners['seconds'].sum() / 60:.1f} minutes",
        "Weights": f"{found.run['unit']} per unit of the speech feature"
        if found.run["unit"]
        else "in the EEG's own numbers, whose unit is not known, per unit of the speech feature",
    }
    peaks = clear(found.peaks)
    peaks = peaks[(peaks["subject"] == EVERYONE) & (peaks["feature"] == feature)]
    for role in ROLES:
        lags = ", ".join(f"{1000 * lag:.0f}" for lag in peaks.loc[peaks["role"] == role, "lag"])
        lines[f"Peaks, {role}"] = f"{lags} ms ({feature})" if lags else "none clear of the noise"
    lines["Attended − ignored"] = _on_clusters(found)
    for role, rows in found.reconstruction.groupby("role"):
        lines[f"Reconstruction, {role}"] = (
            f"r = {rows.groupby('subject')['r'].mean().mean():.3f}; above the shifted null "
            f"(p < {ALPHA:g}) in {(rows['p'] < ALPHA).sum()} of {rows['p'].count()} trials"
        )
    return lines


def _on_clusters(found: Responses) -> str:
    if found.difference["t"].isna().all():
        return "not tested"
    p = found.clusters["p"]
    least = f"; the least p is {p.min():.3f}" if len(p) else ""
    return f"{(p < ALPHA).sum()} cluster(s) with p < {ALPHA:g}{least}"
