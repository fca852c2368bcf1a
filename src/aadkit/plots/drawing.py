"""What all figures share: style, colours, and saving."""

import base64
import io
import textwrap
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

from aadkit.core.arguments import expect
from aadkit.core.display import first_few
from aadkit.core.errors import InputError
from aadkit.store.files import atomic

WIDTH = 8.5  # inches
MOST_PANELS = 48
GREY, PALE = "#8a8f98", "#e3e5e9"
# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, ORANGE = "#0072b2", "#d55e00"
_COLOURS = [BLUE, ORANGE, "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333"]
_MARKERS = "osD^v"
STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "legend.frameon": False,
    "lines.markersize": 4,
    "text.parse_math": False,  # users' names may contain $
    "svg.hashsalt": "aadkit",
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
}


@contextmanager
def styled() -> Iterator[None]:
    """Apply aadkit's Matplotlib style for a block, and leave the user's own settings alone."""
    with mpl.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def in_style(function: Callable[..., Figure], *values: Any, **options: Any) -> Figure:
    """Call a drawing function in aadkit's style, also on a user's ``ax``.

    The titles and ticks of a user's axes were made outside the style, and would otherwise read a
    name with dollar signs as mathematics.
    """
    given = [ax for ax in (*values, *options.values()) if isinstance(ax, Axes)]
    before = {text: text.get_text() for ax in given for text in ax.findobj(Text)}
    with styled():
        figure = function(*values, **options)
    for text, old in before.items():
        if "$" in text.get_text() and text.get_text() != old:
            text.set_parse_math(False)
    return figure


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
    """Return a figure and a (down, across) array of axes in it.

    Without ``ax`` the figure is new, and ``size`` is in inches. Otherwise the panels divide the
    place of the user's ``ax`` among them.
    """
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


def line_styles(names: Iterable[str]) -> dict[str, dict[str, Any]]:
    """Return a colour and a marker for each distinct name."""
    return {
        name: {
            "color": _COLOURS[n % len(_COLOURS)],
            "marker": _MARKERS[n // len(_COLOURS) % len(_MARKERS)],
        }
        for n, name in enumerate(dict.fromkeys(names))
    }


def jitter(count: int, most: float) -> Any:
    """Return a deterministic jitter within ± ``most``, in which neighbours lie far apart."""
    return most * (2 * ((0.5 + 0.618 * np.arange(count)) % 1) - 1)


def wrap_label(name: str, width: int = 38) -> str:
    """Wrap a user's label to at most three lines of ``width`` characters.

    Methods' names differ at either end, so a long one loses its middle.
    """
    lines = textwrap.wrap(name, width)
    return "\n".join(lines if len(lines) <= 3 else [lines[0], f"{lines[1]} …", name[-width:]])


def split_shown(names: Iterable[str], most: int | None = None) -> tuple[list[str], list[str]]:
    """Split the distinct names into the first ``most`` (default ``MOST_PANELS``) and the rest."""
    distinct, most = list(dict.fromkeys(names)), MOST_PANELS if most is None else most
    return distinct[:most], distinct[most:]


def left_out(names: Sequence[str], why: str) -> str:
    """Return a sentence that names what a figure does not show, and why."""
    return f"Not shown, {why}: {first_few(names, separator='; ')}."


def say_left_out(figure: Figure, names: Sequence[str], why: str = "for lack of room") -> None:
    """Write under a figure which names it does not show, if there are any."""
    if names:
        text = textwrap.fill(left_out(names, why), round(15 * figure.get_figwidth()))
        figure.legend([], [], loc="outside lower left", title=text, title_fontsize=8)


def figure_files(names: Iterable[str]) -> list[str]:
    """Return the files that ``save`` writes for these figures of a report."""
    return [f"figures/{name}.{suffix}" for name in names for suffix in ("svg", "pdf")]


def save(figure: Figure, stem: Path) -> str:
    """Write SVG and PDF, and return the SVG as a data URL."""
    # While a figure has a layout engine, even the one called "none", savefig draws it twice.
    if engine := figure.get_layout_engine():
        engine.execute(figure)
        figure.set_layout_engine(None)
    picture = io.BytesIO()
    figure.savefig(picture, format="svg", metadata={"Date": None, "Creator": None})
    with atomic(stem.with_suffix(".svg")) as temporary:
        temporary.write_bytes(picture.getvalue())
    with atomic(stem.with_suffix(".pdf")) as temporary:
        figure.savefig(temporary, format="pdf", metadata={"CreationDate": None})
    return data_url(picture.getvalue())


def data_url(svg: bytes) -> str:
    """Return a picture as a page holds it."""
    return f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"
