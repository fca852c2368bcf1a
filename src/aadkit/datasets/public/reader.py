"""What a reader of a public dataset is."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from aadkit.datasets.study import Entry
from aadkit.options import Options


@dataclass(frozen=True)
class Reader:
    """``recognise`` tells from a folder's files, hidden ones included, whether they are this
    dataset. ``entries`` lists its trials, given the same files and validated ``options``."""

    options: type[Options]
    recognise: Callable[[Sequence[Path]], bool]
    entries: Callable[[Sequence[Path], Any], list[Entry]]
