"""Figures of the decoded probabilities over time, against the attended talker."""

from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from aadkit.core.attention import Array
from aadkit.core.turns import summed
from aadkit.evaluation.measures.summaries import first_repeat
from aadkit.evaluation.measures.window_table import by_talker, found_groups, members
from aadkit.evaluation.results import Results
from aadkit.plots.drawing import BLUE, GREY, ORANGE, WIDTH, grid, wrap_label
from aadkit.plots.layout import cells
from aadkit.plots.readings import method_rows

_MOST_METHODS = 6
_MOST_POINTS = 1500
_MOST_ROWS, _COLUMNS = 1000, 300  # of the overview


def _best(results: Results) -> str:
    """Return the most accurate method, preferring causal ones that give probabilities."""
    methods = method_rows(results).assign(causal=lambda table: table["lookahead"] == 0)
    ranked = methods.sort_values(["causal", "probabilistic", "accuracy"], ascending=False)
    return str(ranked["method"].iloc[0])


def _featured(results: Results, best: str) -> list[str]:
    """Return the best method, the best one that has a gate, and then each other fit's best."""
    ranked, windows = results.summary.sort_values("accuracy", ascending=False), results.windows
    gated = set(windows.dropna(subset="gate")["method"]) if "gate" in windows else set()
    names = [best, *ranked["method"][ranked["method"].isin(gated)][:1]]
    names += [*ranked.drop_duplicates("fit")["method"], *ranked["method"]]
    return list(dict.fromkeys(names))[:_MOST_METHODS]


def examples(results: Results, ax: Axes | None = None) -> Figure:
    """Plot the best method's worst, median and best trial, under several methods.

    If attention switches in any trial, the three are chosen among the trials with a switch.
    """
    windows, best = first_repeat(results.windows), _best(results)
    scores, keys = results.table("trial_scores"), ["subject", "trial"]
    right = scores[scores["method"] == best].set_index(keys)["accuracy"].sort_index()
    talkers = windows[windows["method"] == best].groupby(keys)["attended"].nunique()
    if (switches := talkers[right.index] > 1).any():
        right = right[switches]
    ranked = list(right.sort_values(kind="stable").index)
    chosen = {ranked[len(ranked) // 2]: "median", ranked[0]: "worst", ranked[-1]: "best"}
    trials, methods = sorted(chosen, key=ranked.index), _featured(results, best)
    size = (WIDTH, 1.1 + 0.85 * len(methods))
    sheet = cells(ax, size, len(methods), len(trials), sharex="col", sharey=True)
    for n, (subject, trial) in enumerate(trials):
        column = sheet.axes[n :: sheet.across]
        rows = windows[(windows["subject"] == subject) & (windows["trial"] == trial)]
        title = f"{chosen[subject, trial]}: {subject}, trial {trial}"
        column[0].set_title(wrap_label(title, 30), loc="left")
        for panel, method in zip(column, methods, strict=True):
            _timeline(panel, rows[rows["method"] == method])
        column[-1].set(xlabel="Time (s)", xlim=(0, rows["time"].max()))
    for panel, method in zip(sheet.axes[:: sheet.across], methods, strict=True):
        panel.set_ylabel(wrap_label(results.names(method), 24), rotation=0, ha="right", va="center")
    others = [name for name in results.summary["method"] if name not in methods]
    sheet.leave_out(list(map(results.names, others)))
    sheet.legend()
    return sheet.figure


def _timeline(ax: Any, rows: pd.DataFrame) -> None:
    rows = rows.iloc[:: max(1, len(rows) // _MOST_POINTS)]
    time, truth = rows["time"].to_numpy(), members(rows)
    ax.fill_between(time, truth[:, 0], step="pre", color="#dce9f3", lw=0, label="talker 1 attended")
    if (unknown := ~truth.any(axis=1)).any():
        ax.fill_between(time, unknown, step="pre", color="#eeeeee", lw=0, label="unknown")
    if "gate" in rows and rows["gate"].notna().any():
        ax.plot(time, rows["gate"], color=GREY, lw=0.9, label="SGAD's gate")
        ax.plot(time, rows["switch_probability"], color=ORANGE, lw=0.9, label="SGAD's P(switch)")
    first, groups = by_talker(rows, "p", 0), found_groups(rows)
    first = first if groups is None else summed(first, groups)  # with those who take turns with 1
    ax.plot(time, first[:, 0], color=BLUE, lw=1.2, label="P(talker 1)")
    ax.set(ylim=(-0.04, 1.04), yticks=[0, 1])


def overview(results: Results, ax: Axes | None = None) -> Figure:
    """Draw the best method's probability of the attended talker, with a pixel row per trial.

    Above ``_MOST_ROWS`` trials, only every n-th is drawn.
    """
    best = _best(results)
    own = first_repeat(results.windows[results.windows["method"] == best])
    hop = results.summary.set_index("method").loc[best, "hop"]
    truth, time = members(own), own["time"].to_numpy()
    right = np.where(truth.any(axis=1), np.vecdot(by_talker(own, "p", 0), truth), np.nan)
    trials = list(own.groupby(["subject", "trial"], sort=False).indices.items())
    trials = trials[:: -(-len(trials) // _MOST_ROWS)]
    end = time.max() + hop
    moments = (np.arange(_COLUMNS) + 0.5) * end / _COLUMNS
    image = [_sample_and_hold(time[i], right[i], hop, moments) for _, i in trials]

    figure, ((panel,),) = grid(ax, (WIDTH, min(7, 1.4 + 0.045 * len(trials))))
    colours = mpl.colormaps["RdBu"].with_extremes(bad="0.8")
    extent = (0, end, len(trials), 0)
    shown = panel.imshow(
        image, colours, vmin=0, vmax=1, aspect="auto", extent=extent, interpolation="none"
    )
    figure.colorbar(shown, ax=panel, label="P(true talker)", aspect=12, pad=0.02)
    _name_listeners(panel, pd.Series([subject for (subject, _), _ in trials]), end)
    panel.set_xlabel("Time (s)")
    panel.set_title(wrap_label(results.names(best), 90), loc="left")
    return figure


def _sample_and_hold(time: Array, values: Array, hop: float, moments: Array) -> Array:
    """Sample and hold: return the value at each moment, or NaN if none is within one hop."""
    latest = np.searchsorted(time, moments, side="right") - 1
    return np.where((latest >= 0) & (moments < time[latest] + hop), values[latest], np.nan)


def _name_listeners(ax: Any, subjects: pd.Series, end: float) -> None:
    starts = subjects.drop_duplicates()
    starts = starts.iloc[:: -(-len(starts) // 30)]
    middles = starts.index + subjects.value_counts()[starts].to_numpy() / 2
    ax.set_yticks(middles, [wrap_label(name, 16) for name in starts])
    ax.hlines(starts.index[1:], 0, end, color="black", lw=0.5)
