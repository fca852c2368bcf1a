from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure
from planted import planted_trial, planted_trials
from sklearn.tree import DecisionTreeRegressor

from aadkit import Decoder, InputError

NAMES = ["Fz", "Cz", "Pz", "Oz", "T7", "T8", "C3", "C4"]


def named(trial):
    return replace(trial, channels=NAMES)


def fitted(model, **settings):
    trials = map(named, planted_trials(4, gain=3))
    return Decoder(model, tracker="window", config={"holdout": "none", **settings}).fit(trials)


@pytest.mark.parametrize("model", ["default", "ridge", "cca"])
def test_the_pattern_has_the_planted_lag_and_channels(model):
    patterns = fitted(model).patterns
    assert list(patterns) == NAMES
    assert patterns.std(axis=1).idxmax() == 0.125
    assert np.corrcoef(patterns.loc[0.125], np.cos(np.arange(8) * 2.0))[0, 1] > 0.98


@pytest.mark.parametrize("model", ["default", "ridge", "cca"])
def test_the_filters_at_their_lags_give_the_models_components(model):
    decoder = fitted(model)
    scorer, at = decoder.parts.scorer, 500
    signals = scorer.frontend.run(named(planted_trial(9)))
    response, sound = scorer.model.components(signals.eeg, signals.speech)
    sides = [
        (decoder.filters, signals.eeg, 1, response),
        (decoder.speech_filters, signals.speech[:, 1], -1, sound[:, 1]),
    ]
    for table, series, sign, components in sides:
        rows = at + sign * np.round(table.index.get_level_values("lag") * 64).astype(int)
        by_hand = (table * series[rows]).sum(axis=1).groupby("component").sum()
        np.testing.assert_allclose(by_hand, components[at + scorer.model.speech_delay], atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["default", "ridge", "cca", DecisionTreeRegressor(max_depth=3)])
def test_the_reconstruction_follows_the_attended_talker_without_delay(model):
    trial = named(planted_trial(9, gain=3, switch=False))
    table = fitted(model).reconstruct(replace(trial, attended=None)).dropna()
    r = [table["reconstructed"].shift(n).corr(table["talker_2"]) for n in range(-8, 9)]
    assert np.argmax(r) == 8
    assert max(r) > 0.7
    assert abs(table["reconstructed"].corr(table["talker_1"])) < 0.25


def test_the_reconstruction_is_empty_where_the_eeg_after_it_is_missing():
    trial = named(planted_trial(9))
    trial.eeg[640:768] = np.nan
    decoder = fitted("ridge")
    known = decoder.reconstruct(trial)["reconstructed"].notna()
    assert known[1:9.5].all()
    assert not known[9.7:11.9].any()
    assert not known[19.7:].any()
    with pytest.raises(InputError, match="feature is 1"):
        decoder.reconstruct(trial, 1)


def test_bands_are_told_apart_and_other_models_say_that_they_have_no_filters():
    patterns = fitted("ridge", frontend={"subbands": True}).patterns
    assert list(patterns["4-8 Hz"]) == NAMES
    with pytest.raises(InputError, match="has no filters"):
        fitted(DecisionTreeRegressor(max_depth=2)).plot()


def test_a_plot_has_one_curve_for_each_channel():
    decoder, ax = fitted("ridge"), Figure().subplots()
    assert decoder.plot("filters", ax) is ax.figure
    np.testing.assert_allclose(ax.lines[1].get_ydata(), decoder.filters["Cz"])
    assert decoder.plot().axes[1].get_title() == "125 ms"
    assert "8 EEG channels" in decoder._repr_html_()
