"""Short text and HTML summaries, with which values show themselves in a notebook."""

import re
from collections.abc import Iterable, Mapping
from html import escape


def natural_order(text: str) -> str:
    """Return a key that sorts "week 2" before "week 10"."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(9), text)


def counted(number: int, noun: str) -> str:
    """Put a number before a noun, as in "1 trial" and "2 trials"."""
    return f"{number} {noun}{'' if number == 1 else 's'}"


def capitalised(words: str) -> str:
    """Begin with a capital, and leave the other letters as they are."""
    return words[:1].upper() + words[1:]


def first_few(names: Iterable[object], most: int = 12, separator: str = ", ") -> str:
    """Join names for a message, and end a long list with "and 3 more"."""
    texts = list(map(str, names))
    more = f" and {len(texts) - most} more" if len(texts) > most else ""
    return separator.join(texts[:most]) + more


def html_card(title: str, facts: Mapping[str, object]) -> str:
    """Return an HTML table of a few named facts, in which users' text is escaped."""
    cell = '<{0} style="text-align: left">{1}</{0}>'.format
    rows = (
        f"<tr>{cell('th', escape(name))}{cell('td', escape(str(value)))}</tr>"
        for name, value in facts.items()
    )
    # The classes keep Jupyter from reading a pair of $ as mathematics.
    plain = '<div class="tex2jax_ignore mathjax_ignore">'
    return f"{plain}<strong>{escape(title)}</strong><table>{''.join(rows)}</table></div>"
