"""How values show themselves in a notebook.

Figures and tables are made above the values that they show, and Matplotlib is slow to load. So a
method names the function that does its work, which is imported when it is first called.
"""

from collections.abc import Mapping, Sequence
from html import escape
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def late(function: str) -> Any:
    """``module:name`` of ``aadkit``, imported now."""
    return resolve_name(f"aadkit.{function}")


def draw(function: str, *values: Any, **options: Any) -> "Figure":
    """Call ``module:name`` of ``aadkit.plots`` in the report's style."""
    figure: Figure = late("plots.drawing:in_style")(late(f"plots.{function}"), *values, **options)
    return figure


def counted(number: int, noun: str) -> str:
    """As in "1 trial" and "2 trials"."""
    return f"{number} {noun}{'' if number == 1 else 's'}"


def some(names: Sequence[str], most: int = 8) -> str:
    """The first few, and how many there are if that is more."""
    rest = f", … ({len(names)} in all)" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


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
