"""Pieces of the sentences in ``methods.md``, which is Markdown with Pandoc's citations."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import pandas as pd

from aadkit.evaluation.design import Design, FitEntry
from aadkit.evaluation.naming import fit_words, model_words

T = TypeVar("T")
_TESTS = {
    "paired t-test": "a paired t-test",
    "Welch's t-test": "Welch's t-test",
    "ANCOVA with HC3 errors": "an analysis of covariance with heteroscedasticity-consistent (HC3) "
    "standard errors",
    "linear regression": "linear regression over listeners",
    "t-test of the listeners' slopes": "a t-test of the listeners' own slopes",
}


def plain(text: object) -> str:
    """Escape a user's text, so that Markdown shows it as it is."""
    return re.sub(r"([\\`*_\[\]<>@$#|~^&])", r"\\\1", " ".join(str(text).split()))


def joined(items: Iterable[str]) -> str:
    """Join the distinct items as "a, b and c"."""
    *others, last = list(dict.fromkeys(items)) or [""]
    return f"{', '.join(others)} and {last}" if others else last


def of_fits(design: Design, fits: Sequence[FitEntry], sentence: str) -> str:
    """Begin a sentence with the fits that it holds for, unless it holds for all."""
    if len(fits) == len(design.fits):
        return sentence
    names = joined(f'"{plain(model_words(fit.model))}"' for fit in fits)
    if {fit.model for fit in fits} & {fit.model for fit in design.fits if fit not in fits}:
        names = joined(f'"{plain(fit_words(fit))}"' for fit in fits)
    return f"For {names}, {sentence[0].lower()}{sentence[1:]}"


def by_value(design: Design, value: Callable[[FitEntry], T]) -> list[tuple[T, list[FitEntry]]]:
    """Group the fits by a value, and leave out those for which it is empty."""
    values = [value(fit) for fit in design.fits]
    distinct = [own for n, own in enumerate(values) if own and own not in values[:n]]
    return [(own, [fit for fit in design.fits if value(fit) == own]) for own in distinct]


def on_effects(tests: pd.DataFrame, score: str) -> list[str]:
    """Say how the effect of each column on a score was tested."""
    said, done = [], tests[tests["test"].isin(_TESTS)]
    for column, rows in done.groupby("column", sort=False):
        how, covariates = (
            joined(map(_TESTS.__getitem__, rows["test"])),
            rows["adjusted_for"].iloc[0],
        )
        adjusted = f", adjusted for {plain(covariates)}" if covariates else ""
        said.append(f"The effect of {plain(column)} on {score} was tested by {how}{adjusted}.")
    unit = "The listener was the unit of these tests, which used statsmodels [@seabold2010]."
    several = len(done) > done["method"].nunique()
    holm = "Their p-values were also corrected for their number by Holm's method [@holm1979]."
    return [*said, unit, *[holm] * several] if said else []
