"""Figures of temporal response functions. Each shows one listener or the mean of all."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from aadkit.analysis.responses.clusters import ALPHA
from aadkit.analysis.responses.curves import EVERYONE, global_field_power, waveforms
from aadkit.analysis.responses.listeners import ROLES
from aadkit.analysis.responses.result import Responses, strongest_features
from aadkit.core.channels import Position
from aadkit.core.display import capitalised
from aadkit.core.errors import InputError
from aadkit.core.series import runs_of
from aadkit.evaluation.measures.effects import Effects
from aadkit.plots.drawing import (
    GREY,
    WIDTH,
    grid,
    line_styles,
    say_left_out,
    split_shown,
    wrap_label,
)
from aadkit.plots.effects import by_column
from aadkit.plots.layout import panels
from aadkit.plots.scalp import FEWEST_ELECTRODES, can_map, topomap

_COLOURS = {role: look["color"] for role, look in line_styles(ROLES).items()}
_LAG = "Lag (ms)"
_MOST_LABELS = 22
MOST_CONDITIONS = 7  # that are drawn, each in a colour of its own
_ACROSS = 5
_EVEN_MAPS = 4
_THICK = 2.4


class NotDrawn(InputError):
    """The data do not support a figure. The page says why in its place."""


@dataclass(frozen=True, eq=False)
class _View:
    """One feature's responses, of one ``subject`` or of EVERYONE."""

    found: Responses
    subject: str
    feature: str

    def of_subject(self, table: pd.DataFrame) -> pd.DataFrame:
        return table[table["subject"] == self.subject] if self.subject else table

    @property
    def rows(self) -> pd.DataFrame:
        return self.of_subject(self.found.trf[self.found.trf["feature"] == self.feature])

    @property
    def places(self) -> Mapping[str, Position]:
        return dict(self.found.run["positions"])

    def label(self, quantity: str) -> str:
        return f"{quantity} ({self.found.run['unit'] or 'EEG'} / speech unit)"

    def of_curve(self, table: pd.DataFrame, role: str) -> pd.DataFrame:
        """Return the rows of ``gfp`` or ``peaks`` that belong to one role."""
        own = (table["subject"] == self.subject) & (table["feature"] == self.feature)
        return table[own & (table["role"] == role)]


def figure(found: Responses, kind: str, subject: Any, feature: Any, ax: Any = None) -> Figure:
    """Draw the figure ``kind`` for ``Responses.plot`` or the report.

    Without a ``subject`` it shows the grand average, and without a ``feature`` the strongest one.
    """
    for name, given in [("subject", subject), ("feature", feature)]:
        if given is not None and str(given) not in (known := list(found.trf[name].unique())):
            raise InputError(f"There is no {name} {given!r}. Choose among: {', '.join(known)}.")
    chosen = strongest_features(found)[0] if feature is None else str(feature)
    return _FIGURES[kind](_View(found, EVERYONE if subject is None else str(subject), chosen), ax)


def _by_role(rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Return the (lag in ms, channel) waveforms of the attended talker, and of any ignored one."""
    waves = {role: waveforms(own) for role, own in rows.groupby("role", observed=True)}
    return {role: own.set_axis(1000 * own.index) for role, own in waves.items()}


def _lag_axis(ax: Any, lags: pd.Index) -> None:
    ax.axvline(0, color=GREY, linewidth=0.6, zorder=0)
    ax.set_xlim(lags[0], lags[-1])


def _draw_butterfly(ax: Any, waves: pd.DataFrame, places: Mapping[str, Position]) -> None:
    """Draw a butterfly plot, in which a line's colour codes its channel's position, as in MNE."""
    spots = np.array([places.get(name, (np.nan,) * 3) for name in waves])
    low, high = np.fmin.reduce(spots), np.fmax.reduce(spots)
    colours = np.nan_to_num(0.85 * (spots - low) / np.maximum(high - low, 1e-9), nan=0.4)
    for name, colour in zip(waves, colours, strict=True):
        ax.plot(waves.index, waves[name], color=colour, linewidth=0.6)
    _lag_axis(ax, waves.index)
    ax.set_xlabel(_LAG)


def _butterfly(view: _View, ax: Any) -> Figure:
    drawn, axes = grid(ax, (WIDTH, 3), 1, len(view.found.roles), sharey=True)
    for panel, (role, waves) in zip(axes.flat, _by_role(view.rows).items(), strict=True):
        _draw_butterfly(panel, waves, view.places)
        panel.set_title(role.capitalize(), loc="left")
    axes[0, 0].set_ylabel(view.label("Weight"))
    return drawn


def _draw_gfp(ax: Any, view: _View) -> None:
    """Plot each role's global field power and its peaks. The line is thick where significant."""
    curves = {role: view.of_curve(view.found.gfp, role) for role in view.found.roles}
    for role, own in curves.items():
        ax.plot(1000 * own["lag"], own["gfp"], color=_COLOURS[role], linewidth=0.9, label=role)
    for role, own in curves.items():
        clear, peaks = own["gfp"].where(own["p"] < ALPHA), view.of_curve(view.found.peaks, role)
        ax.plot(1000 * own["lag"], clear, color=_COLOURS[role], linewidth=_THICK)
        ax.plot(1000 * peaks["lag"], peaks["gfp"], "o", color=_COLOURS[role], markersize=4.5)
    _lag_axis(ax, pd.Index(1000 * own["lag"]))


def _gfp(view: _View, ax: Any) -> Figure:
    drawn, ((panel,),) = grid(ax, (WIDTH, 2.8))
    _draw_gfp(panel, view)
    for role, colour in _COLOURS.items():
        for peak in view.of_curve(view.found.peaks, role).itertuples():
            top = (1000 * peak.lag, peak.gfp)
            beside = {"xytext": (0, 5), "textcoords": "offset points", "ha": "center"}
            panel.annotate(f"{top[0]:.0f}", top, color=colour, **beside)
    panel.set(xlabel=_LAG, ylabel=view.label("GFP"), ylim=(0, 1.08 * panel.get_ylim()[1]))
    panel.plot([], [], color=GREY, linewidth=_THICK, label=f"clear of the noise (p < {ALPHA:g})")
    panel.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)
    return drawn


def _topomaps(view: _View, ax: Any) -> Figure:
    """Draw both roles' topographic maps at the peaks of either, or at evenly spaced lags."""
    waves = _by_role(view.rows)
    lags, channels = waves[ROLES[0]].axes
    if not can_map(channels, view.places):
        raise NotDrawn(
            f"There are no scalp maps: they need {FEWEST_ELECTRODES} channels with a position, "
            "from the file or from standard names such as Cz."
        )
    peaks = 1000 * pd.concat([view.of_curve(view.found.peaks, role) for role in ROLES])["lag"]
    even = np.linspace(max(lags[0], 0), lags[-1], _EVEN_MAPS + 2)[1:-1]
    shown = lags[np.unique(lags.get_indexer(peaks if len(peaks) else even, method="nearest"))]
    most = max(own.loc[shown].abs().max().max() for own in waves.values())
    drawn, axes = grid(
        ax, (min(WIDTH, 1.4 + 1.8 * len(shown)), 0.3 + 1.7 * len(waves)), len(waves), len(shown)
    )
    for row, (role, own) in zip(axes, waves.items(), strict=True):
        for panel, lag in zip(row, shown, strict=True):
            image = topomap(panel, own.loc[lag], view.places, most)
            panel.set_title(f"{lag:.0f} ms" if role == ROLES[0] else "")
        row[0].set_ylabel(role.capitalize())
    if peaks.empty:
        axes[-1, 0].set_xlabel("No peak is clear of the noise", loc="left")
    drawn.colorbar(image, ax=axes, label=view.label("Weight"), shrink=0.8)
    return drawn


def _image(ax: Any, values: pd.DataFrame, **style: Any) -> Any:
    """Draw a heat map of (lag in ms, row) values, with the first row on top."""
    rows = np.arange(values.shape[1])
    mesh = ax.pcolormesh(values.index, rows, values.T, shading="nearest", rasterized=True, **style)
    step = math.ceil(len(rows) / _MOST_LABELS)
    ax.set_yticks(
        rows[::step], [wrap_label(name, 16) for name in values.columns[::step]], fontsize=7
    )
    ax.set(xlabel=_LAG, ylim=(len(rows) - 0.5, -0.5))
    return mesh


def _difference(view: _View, ax: Any) -> Figure:
    if len(view.found.roles) < 2:
        raise NotDrawn("There is one talker, so no ignored speech to compare with.")
    if view.subject:
        attended, ignored = _by_role(view.rows).values()
        waves = attended - ignored
        strong = pd.DataFrame(False, waves.index, waves.columns)
    else:
        rows = view.found.difference[view.found.difference["feature"] == view.feature]
        if rows.empty:
            raise NotDrawn("There is no mean difference: the listeners have no channel in common.")
        clusters = view.found.clusters
        marked = rows["cluster"].isin(clusters.loc[clusters["significant"], "cluster"])
        rows = rows.assign(lag=1000 * rows["lag"], marked=marked)
        waves, strong = waveforms(rows, "difference"), waveforms(rows, "marked") > 0
    drawn, ((left, right),) = grid(ax, (WIDTH, 3.4), 1, 2)
    _draw_butterfly(left, waves, view.places)
    left.set_title("Attended − ignored", loc="left")
    left.set_ylabel(view.label("Weight"))
    half = (waves.index[1] - waves.index[0]) / 2
    for first, stop in runs_of(strong.any(axis=1)):
        span = waves.index[first] - half, waves.index[stop - 1] + half
        left.axvspan(*span, color=GREY, alpha=0.18, linewidth=0, zorder=0)
    # From the front of the head to the back, where places are known.
    order = sorted(waves, key=lambda name: -view.places.get(name, (0, -np.inf))[1])
    most = waves.abs().max().max()
    mesh = _image(right, waves[order], cmap="RdBu_r", vmin=-most, vmax=most)
    lag, row = np.nonzero(strong[order].to_numpy())
    right.plot(waves.index[lag], row, ".", color="black", markersize=1.2)
    drawn.colorbar(mesh, ax=right, label=view.label("Weight"))
    return drawn


def _listeners(view: _View, ax: Any) -> Figure:
    shown, rest = split_shown(view.rows["subject"].unique())
    down = math.ceil(len(shown) / _ACROSS)
    across = math.ceil(len(shown) / down)
    size = (min(WIDTH, 1 + 3 * across), 0.7 + 1.5 * down)
    drawn, axes = grid(ax, size, down, across, sharey=True)
    for n, (panel, subject) in enumerate(zip(axes.flat, shown, strict=False)):
        _draw_gfp(panel, replace(view, subject=subject))
        panel.set_title(wrap_label(subject, 18), loc="left")
        panel.set_xlabel(_LAG if n + across >= len(shown) else "")
        panel.set_ylabel("" if n % across else "GFP")
    for panel in axes.flat[len(shown) :]:
        panel.remove()
    axes[0, 0].set_ylim(bottom=0)
    axes[0, 0].legend(fontsize=7, handlelength=1, loc="upper right", borderaxespad=0)
    say_left_out(drawn, rest)
    return drawn


def _features(view: _View, ax: Any) -> Figure:
    groups = view.of_subject(view.found.trf).groupby("feature", observed=True)
    waves = {feature: _by_role(rows) for feature, rows in groups}
    roles = view.found.roles
    powers = [
        pd.DataFrame({f: global_field_power(w[role]) for f, w in waves.items()}) for role in roles
    ]
    most = max(power.max().max() for power in powers)
    drawn, axes = grid(ax, (WIDTH, min(3.4, 1.6 + 0.15 * len(waves))), 1, len(roles), sharey=True)
    for panel, role, power in zip(axes.flat, roles, powers, strict=True):
        mesh = _image(panel, power, vmin=0, vmax=most)
        panel.set_title(role.capitalize(), loc="left")
    drawn.colorbar(mesh, ax=axes, label=view.label("GFP"))
    return drawn


def _reconstruction(view: _View, ax: Any) -> Figure:
    table = view.of_subject(view.found.reconstruction)
    if table.empty:
        raise NotDrawn(
            "There are no reconstructions: they take two trials of a listener, of 2 s or more."
        )
    shown, rest = split_shown(table["subject"])
    roles = [role for role in ROLES if role in set(table["role"])]
    drawn, ((panel,),) = grid(ax, (min(WIDTH, 3.5 + 0.6 * len(shown)), 3.2))
    for (subject, role), own in table[table["subject"].isin(shown)].groupby(["subject", "role"]):
        place = shown.index(subject) + 0.4 * (roles.index(role) - (len(roles) - 1) / 2)
        first, colour = subject == shown[0], _COLOURS[role]
        x = place + 0.26 * ((np.arange(len(own)) + 0.5) / len(own) - 0.5)
        panel.plot(x, own["r"], "o", color=colour, markersize=3, label=role if first else None)
        label = "shifted null, to its 95th percentile" if first and role == roles[-1] else None
        band = own["null_mean"].mean(), own["null_95"].mean()
        sides = [place - 0.18, place + 0.18]
        panel.fill_between(sides, *band, color=GREY, alpha=0.3, linewidth=0, label=label)
    panel.axhline(0, color=GREY, linewidth=0.6, zorder=0)
    panel.set_xticks(range(len(shown)), [wrap_label(name, 18) for name in shown])
    panel.tick_params(axis="x", labelrotation=90 * (sum(map(len, shown)) > 60))
    panel.set(xlabel="Listener", ylabel="Correlation r", xlim=(-0.6, len(shown) - 0.4))
    panel.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, columnspacing=0.8)
    say_left_out(drawn, rest)
    return drawn


def _conditions(view: _View, ax: Any) -> Figure:
    """Plot the global field power in each condition, in a panel for each role."""
    found = view.found
    if not found.conditions:
        raise NotDrawn("There are no conditions to compare: they take a column 'condition'.")
    shown, rest = split_shown(found.conditions, MOST_CONDITIONS)
    sheet = panels(ax, [role.capitalize() for role in found.roles], sharey=True)
    for panel, role in zip(sheet.axes, found.roles, strict=True):
        curves = view.of_curve(found.gfp, role)
        for name, look in line_styles(shown).items():
            own, colour = curves[curves["condition"] == name], look["color"]
            panel.plot(
                1000 * own["lag"], own["gfp"], color=colour, lw=0.9, label=f" {name or 'none'}"
            )
            panel.plot(
                1000 * own["lag"], own["gfp"].where(own["p"] < ALPHA), color=colour, lw=_THICK
            )
        _lag_axis(panel, pd.Index(1000 * np.unique(found.gfp["lag"])))
    sheet.axes[0].set_ylim(bottom=0)
    sheet.label_axes(_LAG, view.label("GFP"))
    sheet.leave_out(rest)
    sheet.legend()
    return sheet.figure


def _effects(view: _View, ax: Any) -> Figure:
    found = view.found
    if found.effects.empty:
        raise NotDrawn("There are no effects: they take --compare, and reconstructions.")
    tables = Effects(found.effects, found.effect_points, found.effect_means)
    return by_column(tables, ax, "Correlation r", 1, capitalised)


_FIGURES: dict[str, Callable[[_View, Any], Figure]] = {
    "butterfly": _butterfly,
    "gfp": _gfp,
    "topomaps": _topomaps,
    "difference": _difference,
    "listeners": _listeners,
    "features": _features,
    "reconstruction": _reconstruction,
    "conditions": _conditions,
    "effects": _effects,
}
