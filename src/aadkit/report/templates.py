"""Fills the pages' templates. Each extends frame.html, and users' text stays text."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined


def render(template: str, **values: Any) -> str:
    """Fill a template. The macros of parts.html read the values ``tables`` and ``pictures``."""
    return _pages().get_template(template).render(**values)


@cache
def _pages() -> Environment:
    loader = PackageLoader("aadkit.report", ".")
    return Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
