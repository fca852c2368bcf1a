"""One trial's evidence or decisions over time."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from aadkit.core.attention import Array
from aadkit.core.evidence import Decisions, Evidence
from aadkit.plots.drawing import PALE, WIDTH, line_styles, wrap_label
from aadkit.plots.layout import Sheet, cells

_STRIP = 0.04  # of the height


def evidence(windows: Evidence, ax: Axes | None = None) -> Figure:
    """Plot each talker's score over time, above a strip in the colour of the attended one."""
    scores = np.where(windows.valid[:, None], windows.scores, np.nan)
    sheet, colours = _talkers(ax, windows, scores, "Score")
    (panel,) = sheet.axes
    for k, colour in enumerate(colours):
        attended = (
            np.asarray(windows.attended) == k if windows.members is None else windows.members[:, k]
        )
        _shade(panel, windows.time, attended, _STRIP, color=colour, label=f"{k + 1} is attended")
    panel.margins(y=0.12)
    sheet.legend()
    return sheet.figure


def decisions(windows: Decisions, ax: Axes | None = None) -> Figure:
    """Plot each talker's probability over time."""
    sheet, _ = _talkers(ax, windows, windows.probabilities, "Probability")
    sheet.axes[0].set_ylim(-0.04, 1.04)
    sheet.legend()
    return sheet.figure


def _talkers(
    ax: Axes | None, windows: Evidence | Decisions, values: Array, name: str
) -> tuple[Sheet, list[str]]:
    """Plot a line for each talker, and return the sheet and the talkers' colours."""
    sheet = cells(ax, (WIDTH, 2.6))
    (panel,) = sheet.axes
    styles = line_styles(f"talker {k}" for k in range(1, values.shape[1] + 1))
    for column, (label, style) in zip(values.T, styles.items(), strict=True):
        panel.plot(windows.time, column, color=style["color"], lw=1.2, label=label)
    _shade(panel, windows.time, windows.valid == 0, 1, color=PALE, label="no evidence")
    panel.set(xlabel="Time (s)", ylabel=name)
    panel.set_title(wrap_label(f"{windows.subject}, trial {windows.trial}", 70), loc="left")
    panel.margins(x=0.01)
    return sheet, [style["color"] for style in styles.values()]


def _shade(ax: Any, time: Array, where: Array, height: float, **style: Any) -> None:
    """Mark these windows, each from the end of the one before."""
    if where.any():
        place = {"transform": ax.get_xaxis_transform(), "step": "pre"}
        ax.fill_between(time, height * where, lw=0, zorder=0, **place, **style)
