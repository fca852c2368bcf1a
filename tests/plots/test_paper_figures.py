"""The figures hold the results' own numbers, and drop nothing in silence."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from planted import planted_trials
from scipy import stats

import aadkit
from aadkit.plots import drawing, gains, tracking

pytestmark = pytest.mark.slow
MODELS = [f"ridge:shrinkage={n}" for n in (1, 2, 3)]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    trials = [replace(t, subject=f"S{n % 3}") for n, t in enumerate(planted_trials(6, gain=0.25))]
    settings = {"tracker": ["window", "ema"], "window": [1, 2], "controls": False}
    return aadkit.evaluate(trials, tmp_path_factory.mktemp("run"), model=MODELS, **settings)


def said(figure):
    return " ".join(" ".join(box.get_title().get_text().split()) for box in figure.legends)


def test_every_fit_has_its_panel(results):
    figure = tracking.delay(results)
    assert len(figure.axes) == 6 and not said(figure).strip()


def test_what_finds_no_room_is_named(results, monkeypatch):
    monkeypatch.setattr(drawing, "MOST_PANELS", 5)
    monkeypatch.setattr(gains, "MOST_GAINS", 2)
    assert "Ridge regression (shrinkage=3), 2 s windows, then EMA." in said(tracking.delay(results))
    assert "Not shown, for lack of room: Ridge" in said(gains.by_listener(results))


def test_delay_is_joined_across_windows(results):
    ema = tracking.delay_by_window(results).axes[1]
    own = results.summary.query("tracker == 'ema' and model == @MODELS[2]")
    assert ema.get_title("left") == "EMA" and len(ema.lines) == 3
    np.testing.assert_allclose(
        ema.lines[2].get_xydata(), own[["delay_from_switch", "accuracy_at_decision"]] * [1, 100]
    )
    assert (np.diff(ema.collections[2].get_sizes()) > 0).all()


def gain_by(results, *keys):
    first = results.windows[results.windows["method"].str.startswith(f"{MODELS[0]} 1 s")]
    right = (first["decoded"] == first["attended"]).astype(float)
    table = right.groupby([first[key] for key in (*keys, "tracker")]).mean().unstack()
    return 100 * (table["ema"] - table["window"])


def test_bars_are_listeners_and_dots_are_folds(results, monkeypatch):
    monkeypatch.setattr(gains, "MOST_GAINS", 1)
    ax = gains.by_listener(results).axes[0]
    np.testing.assert_allclose(
        [bar.get_height() for bar in ax.patches], gain_by(results, "subject"), atol=1e-9
    )
    np.testing.assert_allclose(
        ax.lines[0].get_ydata(), gain_by(results, "subject", "fold"), atol=1e-9
    )


def test_boxes_show_every_listener_of_every_test(results):
    ax = gains.boxes(results).axes[0]
    points = [line.get_xdata() for line in ax.lines if line.get_label() == "a listener"]
    assert len(points) == len(results.table("comparisons"))
    np.testing.assert_allclose(points[0], gain_by(results, "subject"), atol=1e-9)


def test_steady_state_accuracy_is_tested_too(results):
    test = results.table("comparisons").iloc[0]
    steady = pd.pivot(
        results.table("listeners"), index="subject", columns="method", values="steady_accuracy"
    )
    expected = stats.ttest_rel(
        steady[test["method"]], steady[test["baseline"]]
    ).confidence_interval()
    assert test[["steady_low", "steady_high"]].tolist() == pytest.approx(list(expected))
    assert "Difference" in (results.folder / "tables/steady_comparisons.tex").read_text()
