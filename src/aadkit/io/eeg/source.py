"""What a format's reader is given."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple


class Source(NamedTuple):
    """A file, with what the manifest says of it: the ``stream`` to read, and its ``rate`` in Hz."""

    path: Path
    stream: str = ""
    rate: float | None = None


def unique_names(labels: Sequence[str]) -> list[str]:
    """Channel names: a number for one that has none, and as MNE does, -0, -1 for repeated ones."""
    names = [label or str(n) for n, label in enumerate(labels, 1)]
    counts = Counter(names)
    return [
        f"{name}-{names[:n].count(name)}" if counts[name] > 1 else name
        for n, name in enumerate(names)
    ]
