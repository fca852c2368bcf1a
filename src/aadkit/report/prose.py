"""Pieces of the sentences in ``methods.md``, which is Markdown with Pandoc's citations."""

import re
from collections.abc import Iterable

import pandas as pd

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
