"""Notices and progress, through ``logging``, so that they also suit a cluster's log files."""

import logging
import threading
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")
log = logging.getLogger("aadkit")
_QUIET_SECONDS, _MOST_QUIET = 5.0, 60.0
_UNITS = {"days": 86400, "h": 3600, "min": 60, "s": 1}


@contextmanager
def quietly() -> Iterator[None]:
    """Drop this thread's notices, for work whose outcome is told in another way."""
    own = threading.get_ident()

    def of_others(record: logging.LogRecord) -> bool:
        return record.thread != own

    log.addFilter(of_others)
    try:
        yield
    finally:
        log.removeFilter(of_others)


def rough_time(seconds: float) -> str:
    """Word an estimated duration to two digits, in the largest unit of which it has two."""
    name = next((name for name, unit in _UNITS.items() if seconds >= 2 * unit), "s")
    return f"{float(f'{seconds / _UNITS[name]:.2g}'):g} {name}"


def with_progress(items: Iterable[T], doing: str, total: int | None = None) -> Iterator[T]:
    """Yield the items, and report how far the work has come: soon, and then ever more rarely."""
    if total is None and isinstance(items, Collection):
        total = len(items)
    start = reported = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        now = time.monotonic()
        if (
            total
            and done < total
            and now - reported >= min(_MOST_QUIET, max(_QUIET_SECONDS, reported - start))
        ):
            reported = now
            left = rough_time((now - start) / done * (total - done))
            log.info("%s: %d of %d, about %s left", doing, done, total, left)
