"""How values show themselves in a notebook.

Figures and tables are made above the values that they show, and Matplotlib is slow to load. So a
``plot`` method names its drawing function, which is imported when it is first called.
"""

from collections.abc import Mapping
from html import escape
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def draw(function: str, *values: Any, **options: Any) -> "Figure":
    """Call ``module:name`` of ``aadkit.plots`` in the report's style."""
    with resolve_name("aadkit.plots.drawing:styled")():
        figure: Figure = resolve_name(f"aadkit.plots.{function}")(*values, **options)
    return figure


def card(title: str, facts: Mapping[str, object]) -> str:
    """HTML for a few named facts. Users' text stays text."""
    cell = '<{0} style="text-align: left">{1}</{0}>'.format
    rows = (
        f"<tr>{cell('th', escape(name))}{cell('td', escape(str(value)))}</tr>"
        for name, value in facts.items()
    )
    # The classes keep Jupyter from reading a pair of $ as mathematics.
    plain = '<div class="tex2jax_ignore mathjax_ignore">'
    return f"{plain}<strong>{escape(title)}</strong><table>{''.join(rows)}</table></div>"
