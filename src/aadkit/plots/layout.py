"""Panels and rows, in a figure of their own or in the place of a user's ``ax``."""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from aadkit.plots.drawing import WIDTH, grid, left_out, say_left_out, wrap_label

_MOST_NAMED = 20  # places along an axis


@dataclass(frozen=True)
class Sheet:
    """The axes of one drawing, row by row, with ``across`` of them in a row.

    Unless the drawing has the ``whole`` figure, the margins belong to the user, so its legend and
    notes stay inside its axes.
    """

    figure: Figure
    axes: list[Any]
    across: int
    whole: bool

    def label_axes(self, x: str, y: str) -> None:
        """Label the left column and the lowest panel of each column."""
        for n, ax in enumerate(self.axes):
            ax.set_xlabel(x if n + self.across >= len(self.axes) else "")
            ax.set_ylabel(y if n % self.across == 0 else "")

    def legend(self) -> None:
        """Add one legend for all panels."""
        entries = {
            wrap_label(label): handle
            for ax in self.axes
            for handle, label in zip(*ax.get_legend_handles_labels(), strict=True)
        }
        if entries and self.whole:
            fitting = int(14 * self.figure.get_figwidth() / (max(map(len, entries)) + 4))
            across = math.ceil(len(entries) / math.ceil(len(entries) / max(2, fitting)))
            self.figure.legend(entries.values(), entries, loc="outside upper center", ncols=across)
        elif entries:
            self.axes[0].legend(entries.values(), entries, fontsize=7, frameon=True, framealpha=0.7)

    def leave_out(self, names: Sequence[str], why: str = "for lack of room") -> None:
        """Name, under the drawing, what it does not show."""
        if self.whole:
            say_left_out(self.figure, names, why)
        elif names:
            ax = self.axes[(len(self.axes) - 1) // self.across * self.across]
            text = textwrap.fill(left_out(names, why), 60)
            under = {"xycoords": ("axes fraction", ax.xaxis.label), "textcoords": "offset points"}
            ax.annotate(text, (0, 0), (0, -4), va="top", size=7, **under)


def cells(
    ax: Axes | None, size: tuple[float, float], down: int = 1, across: int = 1, **layout: Any
) -> Sheet:
    """Return a sheet of empty axes, as ``grid`` lays them out."""
    figure, axes = grid(ax, size, down, across, **layout)
    for panel in axes.flat:
        panel.use_sticky_edges = False  # or a point at the foot of a bar is cut in half
    return Sheet(figure, list(axes.flat), across, whole=ax is None)


def panels(ax: Axes | None, titles: Sequence[str], height: float = 2.7, **shared: Any) -> Sheet:
    """Return a sheet with one panel for each title, up to three in a row."""
    across = 2 if len(titles) == 4 else min(3, len(titles))
    down = math.ceil(len(titles) / across)
    sheet = cells(ax, (WIDTH if across > 1 else 6.5, 0.4 + height * down), down, across, **shared)
    while len(sheet.axes) > len(titles):
        sheet.axes.pop().remove()
    for panel, title in zip(sheet.axes, titles, strict=True):
        panel.set_title(wrap_label(title, 34 if across > 1 else 70), loc="left")
        panel.tick_params(labelbottom=True)
    return sheet


def rows(
    ax: Axes | None, labels: Sequence[str], xlabel: str, height: float = 0.27
) -> tuple[Sheet, Any]:
    """Return a sheet and its one panel, which has a row for each label from the top down."""
    wrapped = [wrap_label(label, 48) for label in labels]
    height = max(height, *(0.06 + 0.15 * len(label.splitlines()) for label in wrapped))
    sheet = cells(ax, (WIDTH, 1 + height * len(labels)))
    (panel,) = sheet.axes
    panel.set_yticks(range(len(labels)), wrapped)
    panel.set(ylim=(len(labels) - 0.4, -0.6), xlabel=xlabel)
    panel.grid(axis="y", color="#eeeeee")
    panel.set_axisbelow(True)
    return sheet, panel


def beside_row(ax: Any, y: int, text: str) -> None:
    """Write to the right of a row."""
    ax.text(1.01, y, text, transform=ax.get_yaxis_transform(), va="center", size=8.5)


def name_columns(ax: Any, names: Sequence[str]) -> None:
    """Name the places 0, 1, … along x, or some of them where they are many."""
    named = range(0, len(names), -(-len(names) // _MOST_NAMED))
    labels = [wrap_label(names[n], 12) for n in named]
    crowded = len(labels) * max(map(len, labels)) > 30
    ax.set_xticks(named, labels, rotation=90 if crowded else 0, size=7 if crowded else 8)
    ax.set_xlim(-0.6, len(names) - 0.4)
