"""The value that ``aadkit.responses`` returns, and its summary in words."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from aadkit.analysis.responses.clusters import ALPHA
from aadkit.analysis.responses.curves import EVERYONE
from aadkit.analysis.responses.listeners import ROLES
from aadkit.core.display import html_card, some
from aadkit.core.errors import choose

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TABLES = ("trf", "gfp", "peaks", "difference", "clusters", "reconstruction", "listeners")
FIGURES = ("butterfly", "gfp", "topomaps", "difference", "listeners", "features", "reconstruction")


@dataclass(frozen=True, eq=False, repr=False)
class Responses:
    """Temporal response functions (TRFs) to attended and ignored speech, with their tests.

    docs/responses.md lists the tables' columns. Lags are in seconds.

    Attributes
    ----------
    trf
        A weight for each listener, role, feature, channel and lag.
    gfp
        The global field power at each lag, with the p-value of that field against shifted speech.
    peaks
        The largest significant peaks of the global field power.
    difference
        The attended TRF minus the ignored one, as a mean over listeners, with its t statistic.
    clusters
        The clusters of the permutation test, with their p-values. Only ``significant`` ones count.
    reconstruction
        The held-out correlation for each trial and role, with its null distribution's summary.
    listeners
        The trials, seconds and channels that each listener's fit rests on.
    run
        The settings, notes, warnings and electrode positions, as in ``run.json``.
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
        """Draw one of the report's figures, and return it.

        Parameters
        ----------
        kind
            One of butterfly, gfp, topomaps, difference, listeners, features and reconstruction.
        subject
            One listener. By default the figure shows all of them, or their mean.
        feature
            One speech feature. By default it is the one whose attended response is largest.
        ax
            The axes whose place the figure takes. By default a new figure is made.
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
    """Return the features in order, from the largest attended response to the smallest."""
    attended = found.trf[found.trf["role"] == ROLES[0]]
    sizes = (attended["weight"] ** 2).groupby(attended["feature"], observed=True).mean()
    return list(sizes.sort_values(ascending=False, kind="stable").index)


def difference_tested(found: Responses) -> bool:
    """Tell whether the cluster test had the listeners and the null distribution that it needs."""
    return bool(found.difference["t"].notna().any() and found.clusters["p"].notna().all())


def headlines(found: Responses) -> dict[str, str]:
    """Return the main results in words, by heading, for the terminal, the notebook and the page."""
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
    """Give the mean's peak latencies for the strongest feature with any, and say who has more."""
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
