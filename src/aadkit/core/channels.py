"""What describes an EEG channel: its name, its position and its unit."""

import math
from collections.abc import Iterable, Sequence

from aadkit.core.errors import InputError

Position = tuple[float, float, float]  # metres to the right, the front and the top
MICROVOLTS = "µV"
_VOLTAGES = {
    1.0: ("µv", "μv", "uv", "microvolt"),  # the micro sign, and the Greek letter
    1e3: ("mv", "millivolt"),
    1e6: ("v", "volt"),
}


def microvolts_in(unit: str) -> float:
    """Return how many microvolts make one of this unit, or NaN if it is no known voltage."""
    name = unit.strip().lower().removesuffix("s")
    return next((scale for scale, names in _VOLTAGES.items() if name in names), math.nan)


def numbered_names(count: int) -> tuple[str, ...]:
    """Return "1", "2" and so on, which are the names of columns that have none."""
    return tuple(str(n) for n in range(1, count + 1))


def are_unnamed(names: Sequence[str]) -> bool:
    """Tell whether channels have only the numbers of their columns for names."""
    return bool(names) and tuple(names) == numbered_names(len(names))


def fold_case(names: Iterable[str]) -> set[str]:
    """Return the set of these names in lower case, since one system's FP1 is another's Fp1."""
    return {name.casefold() for name in names}


def check_unique(used: Sequence[str], labels: Sequence[str]) -> None:
    """Refuse ``labels`` that give one of the ``used`` names to several channels, in any case."""
    folded = [label.casefold() for label in labels]
    if twice := [name for name in used if folded.count(name.casefold()) > 1]:
        raise InputError(f"it labels several channels {twice[0]}. Give each its own label.")
