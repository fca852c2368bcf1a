"""Tables of channel selection: how often and how steadily electrodes were chosen."""

import numpy as np
import pandas as pd

from aadkit.evaluation.measures.statistics import mean_scores

_MOST_NAMED = 8


def _choices(electrodes: pd.DataFrame, methods: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Return for each fit a (listener and run, channel) table of the selected channels."""
    if electrodes.empty:
        return {}
    keys = electrodes.columns.intersection(["subject", "fold", "repeat"])
    fits = electrodes.merge(methods[["method", "fit"]]).groupby("fit", sort=False)
    return {fit: pd.crosstab([own[key] for key in keys], own["channel"]) > 0 for fit, own in fits}


def shares(electrodes: pd.DataFrame, methods: pd.DataFrame) -> pd.DataFrame:
    """Tabulate the share of each fit's runs that chose each electrode, the most frequent first."""
    return pd.DataFrame(
        {"fit": fit, "channel": channel, "share": share}
        for fit, chosen in _choices(electrodes, methods).items()
        for channel, share in chosen.mean().sort_values(ascending=False, kind="stable").items()
    )


def stability(electrodes: pd.DataFrame, methods: pd.DataFrame) -> pd.DataFrame:
    """Measure how stable each fit's channel selection is.

    A row has the mean number of ``electrodes`` in a run, and the mean number that two runs have in
    common, ``within`` a listener and ``between`` listeners. These are NaN where there is no such
    pair. ``frequent`` names those that were chosen most often.
    """
    rows = []
    for fit, chosen in _choices(electrodes, methods).items():
        counts = chosen.to_numpy(float)
        common, subjects = counts @ counts.T, chosen.index.get_level_values("subject").to_numpy()
        same, other = subjects[:, None] == subjects, ~np.eye(len(counts), dtype=bool)
        size = counts.sum(axis=1).mean()
        rows.append(
            {
                "fit": fit,
                "electrodes": size,
                "within": pd.Series(common[same & other]).mean(),
                "between": pd.Series(common[~same]).mean(),
                "frequent": ", ".join(chosen.mean().nlargest(min(_MOST_NAMED, round(size))).index),
            }
        )
    return pd.DataFrame(rows)


def with_full_caps_joined(curve: pd.DataFrame) -> pd.DataFrame:
    """Put all listeners' full caps at one point of the curve, though some lack an electrode."""
    last = curve["electrodes"] == curve.groupby(["fit", "subject"])["electrodes"].transform("max")
    most = curve.groupby("fit")["electrodes"].transform("max")
    return curve.assign(electrodes=curve["electrodes"].mask(last, most))


def means(curve: pd.DataFrame) -> pd.DataFrame:
    """Average the listeners' accuracies for each fit and number of electrodes."""
    if curve.empty:
        return curve
    table = mean_scores(with_full_caps_joined(curve), ["fit", "electrodes"], "accuracy")
    return table.rename(columns={"low": "accuracy_low", "high": "accuracy_high"})
