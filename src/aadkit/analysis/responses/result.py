"""The value that ``aadkit.responses`` returns, and its summary in words."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import pandas as pd

from aadkit.analysis.responses.clusters import ALPHA
from aadkit.analysis.responses.curves import EVERYONE
from aadkit.analysis.responses.listeners import ROLES
from aadkit.core.display import first_few, html_card
from aadkit.core.errors import InputError, choose

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TABLES = ("trf", "gfp", "peaks", "difference", "clusters", "reconstruction", "listeners")
EFFECT_TABLES = ("effects", "effect_points", "effect_means")  # only where a column is compared
FIGURES = ("butterfly", "gfp", "topomaps", "difference", "listeners", "features", "reconstruction")
JOINT_FIGURES = ("conditions", "effects")  # the others show one condition


@dataclass(frozen=True, eq=False, repr=False)
class Responses:
    """Temporal response functions (TRFs) to attended and ignored speech, with their tests.

    docs/responses.md lists the tables' columns. Lags are in seconds. Where the trials have several
    conditions, each has its own rows, which the column ``condition`` tells apart.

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
    effects, effect_points, effect_means
        The tests of the columns that were compared, on those correlations; each listener's
        correlation at each value; and the means of those. They are empty if none was compared.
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
    effects: pd.DataFrame
    effect_points: pd.DataFrame
    effect_means: pd.DataFrame
    run: dict[str, Any]

    @property
    def conditions(self) -> list[str]:
        """The conditions that were kept apart; none if there is only one."""
        return list(dict.fromkeys(self.listeners.get("condition", ())))

    @property
    def roles(self) -> list[str]:
        """The roles that have a response. With one talker, nobody is ignored."""
        return [role for role in ROLES if (self.trf["role"] == role).any()]

    def of_condition(self, name: str) -> "Responses":
        """Return the responses in one condition, as if it were the only one."""
        if name not in self.conditions:
            known = ", ".join(map(repr, self.conditions)) or "none, since none were kept apart"
            raise InputError(f"There is no condition {name!r}. Choose among: {known}.")
        tables = {table: getattr(self, table) for table in TABLES}
        own = {k: t[t["condition"] == name].drop(columns="condition") for k, t in tables.items()}
        return replace(self, **own)

    def plot(
        self,
        kind: str = "butterfly",
        *,
        subject: str | None = None,
        feature: str | None = None,
        condition: str | None = None,
        ax: Any = None,
    ) -> "Figure":
        """Draw one of the report's figures, and return it.

        Parameters
        ----------
        kind
            One of butterfly, gfp, topomaps, difference, listeners, features, reconstruction,
            conditions and effects.
        subject
            One listener. By default the figure shows all of them, or their mean.
        feature
            One speech feature. By default it is the one whose attended response is largest.
        condition
            One condition, for the figures that show one. By default it is the first.
        ax
            The axes whose place the figure takes. By default a new figure is made.
        """
        from aadkit.plots import responses
        from aadkit.plots.drawing import in_style

        name = choose("figure", kind, {name: name for name in FIGURES + JOINT_FIGURES})
        shown = self
        if name in FIGURES and (self.conditions or condition is not None):
            shown = self.of_condition(self.conditions[0] if condition is None else condition)
        return in_style(responses.figure, shown, name, subject, feature, ax)

    def __repr__(self) -> str:
        lags = self.trf["lag"]
        return (
            f"<Responses of {self.listeners['subject'].nunique()} listener(s) to "
            f"{len(self.run['features'])} feature(s), {1000 * lags.min():.0f} to "
            f"{1000 * lags.max():.0f} ms>"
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
    possible = 0.5 ** (len(found.listeners) - 1) < ALPHA
    return bool(
        possible and found.difference["t"].notna().any() and found.clusters["p"].notna().all()
    )


def headlines(found: Responses) -> dict[str, str]:
    """Return the main results in words, by heading, for the terminal, the notebook and the page."""
    listeners = found.listeners
    lines = {
        "Data": f"{listeners['subject'].nunique()} listener(s), {listeners['trials'].sum()} "
        f"trial(s), {listeners['seconds'].sum() / 60:.1f} minutes",
        "Weights": f"{found.run['unit']} per unit of the speech feature"
        if found.run["unit"]
        else "in the EEG's own numbers, whose unit is not known, per unit of the speech feature",
    }
    for name in found.conditions:
        own = _on_responses(found.of_condition(name))
        lines |= {f"{heading}, in {name or 'no condition'}": line for heading, line in own.items()}
    lines |= {} if found.conditions else _on_responses(found)
    for row in found.effects.itertuples():
        what = f"{row.level} − {row.baseline}" if row.level else "for one unit more"
        test = (
            "not tested" if pd.isna(row.p) else f"{row.test}, p = {row.p_holm:.3f} by Holm's method"
        )
        lines[f"Effect of {row.column} on the {row.method}, {what}"] = (
            f"{row.estimate:+.2g} in r ({test})"
        )
    return lines


def _on_responses(found: Responses) -> dict[str, str]:
    lines = {f"Peaks, {role}": _on_peaks(found, role) for role in found.roles}
    if len(found.roles) > 1:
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
        others = f", and others for {first_few(features[1:])}" if features[1:] else ""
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
