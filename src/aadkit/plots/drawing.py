"""What all figures share: style, colours, and saving."""

import base64
import io
import math
import textwrap
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from aadkit.core.arguments import expect
from aadkit.core.errors import InputError
from aadkit.core.storage import atomic

WIDTH = 8.5  # inches
MOST_PANELS, _MOST_NAMED = 48, 12
GREY = "#8a8f98"
# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333"]
_MARKERS = "osD^v"
_STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "lines.markersize": 4,
    "text.parse_math": False,  # users' names may contain $
    "svg.hashsalt": "aadkit",
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
}


@contextmanager
def styled() -> Iterator[None]:
    """Draw and save inside this, which leaves the user's own Matplotlib settings alone."""
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


class Picture(Figure):
    """A figure that shows itself in a notebook, though pyplot does not know of it."""

    def _repr_png_(self) -> bytes:
        picture = io.BytesIO()
        with styled():
            self.savefig(picture, format="png", dpi=110)
        return picture.getvalue()


def grid(
    ax: Any, size: tuple[float, float], down: int = 1, across: int = 1, **layout: Any
) -> tuple[Figure, Any]:
    """A figure, and (down, across) axes in it: a new one of this ``size`` in inches, or that of a
    user's ``ax``, whose place several panels divide among them."""
    ratios = {name: layout.pop(name) for name in list(layout) if name.endswith("_ratios")}
    if ax is None:
        figure = Picture(size, layout="constrained")
        return figure, figure.add_gridspec(down, across, **ratios).subplots(squeeze=False, **layout)
    expect("ax", ax, Axes, "one Matplotlib Axes")
    owner = ax.get_figure(root=True)
    if down * across == 1:
        return owner, np.array([[ax]])
    if ax.get_subplotspec() is None:
        raise InputError("This figure has several panels. Give an ax from plt.subplots, or none.")
    cells = ax.get_subplotspec().subgridspec(down, across, **ratios)
    ax.remove()
    return owner, cells.subplots(squeeze=False, **layout)


def looks(names: Iterable[str]) -> dict[str, dict[str, Any]]:
    """A colour and marker for each distinct name."""
    return {
        name: {
            "color": _COLOURS[n % len(_COLOURS)],
            "marker": _MARKERS[n // len(_COLOURS) % len(_MARKERS)],
        }
        for n, name in enumerate(dict.fromkeys(names))
    }


def wrapped(name: str, width: int = 38) -> str:
    """A user's name for something, at a size that leaves room for the plot.

    Methods' names differ at either end, so a long one loses its middle.
    """
    lines = textwrap.wrap(name, width)
    return "\n".join(lines if len(lines) <= 2 else [f"{name[: width - 1]}…", name[-width:]])


def difference_name(method: str, baseline: str) -> str:
    """Both names, with the start that they share given once."""
    for joint in (": ", " + "):
        stem, found, _ = method.rpartition(joint)
        if found and baseline.startswith(stem + joint):
            return f"{method} − {baseline.removeprefix(stem + joint)}"
    return f"{method} − {baseline}"


def panels(titles: list[str], height: float = 2.7, **shared: Any) -> tuple[Figure, list[Any]]:
    """One panel for each title, up to three in a row."""
    across = 2 if len(titles) == 4 else min(3, len(titles))
    down = math.ceil(len(titles) / across)
    figure = Figure((WIDTH if across > 1 else 6, 0.4 + height * down), layout="constrained")
    axes = list(figure.subplots(down, across, squeeze=False, **shared).flat)
    for ax, title in zip(axes, titles, strict=False):
        ax.set_title(wrapped(title, 34), loc="left")
        ax.tick_params(labelbottom=True)
    for ax in axes[len(titles) :]:
        ax.remove()
    return figure, axes[: len(titles)]


def first_of(names: Iterable[str], most: int = MOST_PANELS) -> tuple[list[str], list[str]]:
    """The distinct names that a figure has room for, and the rest, for ``say_left_out``."""
    distinct = list(dict.fromkeys(names))
    return distinct[:most], distinct[most:]


def say_left_out(figure: Figure, names: Sequence[str], why: str = "for lack of room") -> None:
    """Name, under a figure, what it does not show. The tables have everything."""
    if names:
        more = f"; and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
        text = f"Not shown, {why}: {'; '.join(names[:_MOST_NAMED])}{more}."
        width = round(15 * figure.get_figwidth())
        figure.legend(
            [], [], loc="outside lower left", title=textwrap.fill(text, width), title_fontsize=8
        )


def rows(labels: list[str], xlabel: str) -> tuple[Figure, Any]:
    """One horizontal row for each label, from the top down."""
    tall = any(len(label) > 48 for label in labels)
    figure = Figure((WIDTH, 0.8 + (0.36 if tall else 0.27) * len(labels)), layout="constrained")
    ax = figure.subplots()
    ax.set_yticks(range(len(labels)), [wrapped(label, 48) for label in labels])
    ax.set(ylim=(len(labels) - 0.4, -0.6), xlabel=xlabel)
    ax.grid(axis="y", color="#eeeeee")
    ax.set_axisbelow(True)
    return figure, ax


def axis_labels(axes: Sequence[Any], x: str, y: str) -> None:
    """Label the left column and the lowest panel of each column."""
    across = axes[0].get_gridspec().ncols
    for n, ax in enumerate(axes):
        ax.set_xlabel(x if n + across >= len(axes) else "")
        ax.set_ylabel(y if n % across == 0 else "")


def legend(figure: Figure) -> None:
    """One legend above all panels."""
    entries = {
        wrapped(label): handle
        for ax in figure.axes
        for handle, label in zip(*ax.get_legend_handles_labels(), strict=True)
    }
    across = 6 if max(map(len, entries), default=0) < 14 else 3
    if entries:
        figure.legend(entries.values(), entries, loc="outside upper center", ncols=across)


def save(figure: Figure, stem: Path) -> str:
    """Write SVG and PDF, and return the SVG as a data URL."""
    picture = io.BytesIO()
    figure.savefig(picture, format="svg", metadata={"Date": None, "Creator": None})
    figure.set_layout_engine("none")  # it is laid out now; doing that again is half of the cost
    with atomic(stem.with_suffix(".svg")) as temporary:
        temporary.write_bytes(picture.getvalue())
    with atomic(stem.with_suffix(".pdf")) as temporary:
        figure.savefig(temporary, format="pdf", metadata={"CreationDate": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(picture.getvalue()).decode()}"
