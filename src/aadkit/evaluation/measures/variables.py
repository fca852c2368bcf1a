"""Reads a column of the manifest as a variable of a statistical test: a number, or levels."""

from collections.abc import Iterator, Sequence

import pandas as pd

from aadkit.core.columns import check_column
from aadkit.core.display import counted, first_few, natural_order
from aadkit.core.errors import InputError, error_context
from aadkit.io.tables import is_number, lacks_value, read_numbers

_MOST_LEVELS = 12


def on_missing(
    trials: pd.DataFrame, compare: Sequence[str], adjust: Sequence[str]
) -> Iterator[str]:
    """Yield a sentence on each column that some trials have no value in."""
    for name in dict.fromkeys([*compare, *adjust]):
        if len(bare := trials.loc[trials[name].map(lacks_value), "subject"]):
            yield (
                f"Column {name} has no value in {counted(len(bare), 'trial')} of "
                f"{first_few(bare.unique())}, which the tests that use it leave out."
            )


def read_column(trials: pd.DataFrame, name: str) -> pd.Series:
    """Read a column of text as numbers, or else as ordered levels. An empty cell is NaN.

    Two distinct numbers are levels too. Levels are the same in any letter case.
    """
    check_column(name, trials.columns)
    if name == "subject":
        raise InputError("The listener is the unit of every test, so subject cannot be compared.")
    cells = trials[name].mask(trials[name].map(lacks_value))
    distinct = list(cells.dropna().unique())
    numbers = [cell for cell in distinct if is_number(cell)]
    if len(numbers) == len(distinct):
        with error_context(f"Column {name}"):
            values = cells.map(dict(zip(distinct, read_numbers(distinct), strict=True)))
        names = {value: f"{value:g}" for value in sorted(values.dropna().unique())}
        if len(names) != 2:
            return _checked(trials, name, values.astype(float))
    elif len(numbers) > max(2, len(distinct) - len(numbers)):
        texts = first_few([repr(cell) for cell in distinct if cell not in numbers])
        raise InputError(
            f"Column {name} has numbers, and also {texts}. Write each as a number, or leave its "
            "cell empty."
        )
    else:
        values = cells.str.casefold()
        spelt = {cell.casefold(): cell for cell in reversed(distinct)}
        names = {level: spelt[level] for level in sorted(spelt, key=natural_order)}
    if len(names) > _MOST_LEVELS:
        raise InputError(
            f"Column {name} has {len(names)} different texts, such as {distinct[0]!r}. Write "
            f"numbers without a unit, or give at most {_MOST_LEVELS} groups."
        )
    levels = values.map(names).astype(pd.CategoricalDtype(list(names.values()), ordered=True))
    return _checked(trials, name, levels)


def _checked(trials: pd.DataFrame, name: str, values: pd.Series) -> pd.Series:
    if values.nunique() < 2:
        raise InputError(
            f"Column {name} has under two different values. Fill it in, or leave it out."
        )
    own = values.groupby(trials["subject"], sort=False)
    partly = (own.count() > 0) & (own.count() < own.size())
    if own.nunique().max() == 1 and partly.any():
        raise InputError(
            f"Column {name} seems to describe the listener, and is empty in some rows of "
            f"{partly.idxmax()}. Fill it in on every row of a listener, or on none."
        )
    return values


def regressors(trials: pd.DataFrame, name: str) -> pd.DataFrame:
    """Return a covariate as one column of numbers, or as an indicator for each level but one.

    Their names begin with ``+``, which no other column of the cells does.
    """
    values = read_column(trials, name)
    if not isinstance(values.dtype, pd.CategoricalDtype):
        return values.to_frame(f"+{name}")
    indicators = pd.get_dummies(values, f"+{name}", "\0", drop_first=True, dtype=float)
    return indicators.mask(values.isna(), axis=0)
