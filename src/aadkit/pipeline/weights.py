"""A linear model's filters and patterns, as tables with named channels and lags in seconds."""

import numpy as np
import pandas as pd

from aadkit.core.arguments import expect
from aadkit.core.errors import InputError
from aadkit.core.lazy import read_all
from aadkit.frontend.signals import Signals
from aadkit.models.base import Lagged, LinearWeights
from aadkit.pipeline.scorer import Scorer


def filters(scorer: Scorer) -> pd.DataFrame:
    """Return the EEG's filters, with rows by component and lag and a column for each channel."""
    return _table(scorer, _weights(scorer).filters, _channels(scorer))


def speech_filters(scorer: Scorer) -> pd.DataFrame:
    """Return the speech's filters, with rows by component and lag and a column a feature."""
    features = pd.RangeIndex(scorer.frontend.features, name="feature")
    return _table(scorer, _weights(scorer).speech_filters, features)


def patterns(scorer: Scorer) -> pd.DataFrame:
    """Return the activation patterns, with rows by lag and a column for each channel."""
    return _table(scorer, _weights(scorer).pattern, _channels(scorer)).droplevel("component")


def reconstruction(scorer: Scorer, signals: Signals, feature: int) -> pd.DataFrame:
    """Return the table of ``Decoder.reconstruct``, with NaN where the EEG is lacking."""
    expect("feature", feature, int | np.integer, "an index from 0")
    features = read_all(signals.speech)
    if (speech := scorer.model.reconstruct(read_all(signals.eeg), features)) is None:
        raise _lacks(scorer, "reconstruction of speech")
    if not 0 <= feature < speech.shape[1]:
        raise InputError(f"feature is {feature}. Give an index from 0 to {speech.shape[1] - 1}.")
    # A sample is read from the EEG that follows it.
    ahead = pd.Series(signals.valid[::-1]).rolling(scorer.model.context + 1).min()[::-1] == 1
    talkers = {f"talker_{k}": own for k, own in enumerate(features[:, :, feature].T, 1)}
    return pd.DataFrame(
        {"reconstructed": np.where(ahead, speech[:, feature], np.nan), **talkers},
        pd.Index(np.arange(len(speech)) / signals.rate, name="time"),
    )


def _weights(scorer: Scorer) -> LinearWeights:
    if (found := scorer.model.linear_weights) is None:
        raise _lacks(scorer, "filters or patterns over lags")
    return found


def _lacks(scorer: Scorer, what: str) -> InputError:
    return InputError(
        f"Model {scorer.learner.model.label} has no {what}. Fit default, ridge, cca or a linear "
        "regressor."
    )


def _channels(scorer: Scorer) -> pd.Index:
    inputs = scorer.inputs
    if len(inputs.bands) == 1:
        return pd.Index(inputs.channels, name="channel")
    bands = [f"{low:g}-{high:g} Hz" for low, high in inputs.bands]
    return pd.MultiIndex.from_product([bands, inputs.channels], names=["band", "channel"])


def _table(scorer: Scorer, lagged: Lagged, columns: pd.Index) -> pd.DataFrame:
    lags, _, components = lagged.values.shape
    seconds = (lagged.first + np.arange(lags)) / scorer.settings.frontend.rate
    rows = pd.MultiIndex.from_product([range(components), seconds], names=["component", "lag"])
    return pd.DataFrame(
        np.moveaxis(lagged.values, 2, 0).reshape(len(rows), -1), rows, columns, float
    )
