"""Fills the pages' templates. Each extends frame.html, and users' text stays text."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined


def render(template: str, **values: Any) -> str:
    """The macros of parts.html read ``tables`` and ``pictures`` among the values."""
    loader = PackageLoader("aadkit.report", ".")
    pages = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    return pages.get_template(template).render(**values)
