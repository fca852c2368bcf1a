"""What ``aadkit.responses`` returns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from aadkit.analysis.responses.clusters import ALPHA
from aadkit.analysis.responses.curves import EVERYONE
from aadkit.analysis.responses.listeners import ROLES
from aadkit.analysis.responses.remarks import some
from aadkit.core.display import html_card
from aadkit.core.errors import choose

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TABLES = ("trf", "gfp", "peaks", "difference", "clusters", "reconstruction", "listeners")
FIGURES = ("butterfly", "gfp", "topomaps", "difference", "listeners", "features", "reconstruction")


@dataclass(frozen=True, eq=False, repr=False)
class Responses:
    """Responses to attended and ignored speech. docs/responses.md lists the tables' columns.

    Attributes:
        trf: a weight for each listener, role, feature, channel and lag (s).
        gfp: the global field power at each lag, with the p of that field against the noise.
        peaks: its largest peaks among those that are clear of the noise.
        difference: attended less ignored, as a mean over listeners, with t.
        clusters: the clusters that were tested, with their p. Only ``significant`` ones count.
        reconstruction: held-out correlations for each trial and role, and their null.
        listeners: what each listener's fit rests on.
        run: the settings, notes, warnings and electrode positions, as in ``run.json``.
    """

    trf: pd.DataFrame
    gfp: pd.DataFrame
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
        from aadkit.plots import responses
        from aadkit.plots.drawing import in_style

        name = choose("figure", kind, {name: name for name in FIGURES})
        return in_style(responses.figure, self, name, subject, feature, ax)

    def __repr__(self) -> str:
        lags = self.trf["lag"]
        return (
            f"<Responses of {len(self.listeners)} listener(s) to {len(self.run['features'])} "
            f"feature(s), {1000 * lags.min():.0f} to {1000 * lags.max():.0f} ms>"
        )

    def _repr_html_(self) -> str:
        warnings = {"Warnings": " ".join(self.run["warnings"])} if self.run["warnings"] else {}
        return html_card("Responses", headlines(self) | warnings)


def strongest_features(found: Responses) -> list[str]:
    """The features, from the largest attended response to the smallest."""
    attended = found.trf[found.trf["role"] == ROLES[0]]
    sizes = (attended["weight"] ** 2).groupby(attended["feature"], observed=True).mean()
    return list(sizes.sort_values(ascending=False, kind="stable").index)


def difference_tested(found: Responses) -> bool:
    """Whether the cluster test had the listeners and the null that it takes."""
    return bool(found.difference["t"].notna().any() and found.clusters["p"].notna().all())


def headlines(found: Responses) -> dict[str, str]:
    """The main results in words, for the terminal, the notebook and the page."""
    listeners = found.listeners
    lines = {
        "Data": f"{len(listeners)} listener(s), {listeners['trials'].sum()} trial(s), "
        f"{listeners['seconds'].sum() / 60:.1f} minutes",
        "Weights": f"{found.run['unit']} per unit of the speech feature"
        if found.run["unit"]
        else "in the EEG's own numbers, whose unit is not known, per unit of the speech feature",
    }
    lines |= {f"Peaks, {role}": _on_peaks(found, role) for role in ROLES}
    lines["Attended − ignored"] = _on_clusters(found)
    for role, rows in found.reconstruction.groupby("role"):
        lines[f"Reconstruction, {role}"] = (
            f"r = {rows.groupby('subject')['r'].mean().mean():.3f}; above the shifted null "
            f"(p < {ALPHA:g}) in {(rows['p'] < ALPHA).sum()} of {rows['p'].count()} trials"
        )
    return lines


def _on_peaks(found: Responses, role: str) -> str:
    """The mean's latencies for the strongest feature that has any, and where else there are."""
    peaks = found.peaks[found.peaks["role"] == role]
    mean = peaks[peaks["subject"] == EVERYONE]
    if features := [name for name in strongest_features(found) if name in set(mean["feature"])]:
        lags = ", ".join(f"{1000 * lag:.0f}" for lag in mean["lag"][mean["feature"] == features[0]])
        others = f", and others for {some(features[1:])}" if features[1:] else ""
        line = f"{lags} ms ({features[0]}){others}"
    elif found.gfp["p"][found.gfp["subject"] == EVERYONE].isna().all():
        line = "not tested"
    else:
        line = "none clear of the noise"
    own, count = len(set(peaks["subject"]) - {EVERYONE}), len(found.listeners)
    if count > 1 and len(peaks):
        line += f" in the mean; {own} of {count} listeners have peaks of their own"
    return line


def _on_clusters(found: Responses) -> str:
    if not difference_tested(found):
        return "not tested"
    p = found.clusters["p"]
    if count := found.clusters["significant"].sum():
        return f"{count} cluster(s) with p < {ALPHA:g}; the least p is {p.min():.3f}"
    return f"no difference found, with 0 cluster(s) at p < {ALPHA:g}"
