"""Each figure holds the numbers of its table, in a figure of its own or in a user's axes."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from places import V1
from planted import planted_trial
from scipy import stats

import aadkit
from aadkit.evaluation.measures import electrodes
from aadkit.plots import marks
from aadkit.report.sections import supported

NAMES = ["Fz", "Cz", "Pz", "Oz", "T7", "T8", "C3", "C4"]
SUBJECTS, CONDITIONS = ["S1", "S2", r"_$\x$"], ["_quiet", r"$\y$"]
GAINS = [0.0, 0.3, 0.6]  # the first listener's EEG follows nobody


@pytest.fixture(scope="module")
def results():
    trials = [
        replace(
            planted_trial(n, gain=GAINS[n // 4], subject=SUBJECTS[n // 4]),
            condition=CONDITIONS[n // 2 % 2],
            channels=NAMES,
        )
        for n in range(12)
    ]
    settings = {"window": [1, 2], "electrodes": 3, "folds": 2, "controls": False}
    return aadkit.evaluate(trials, model=["ridge", "cca"], tracker="window", **settings)


def labelled(ax, label):
    return [line for line in ax.lines if line.get_label().strip() == label]


def rows_of(results, method, name="listeners"):
    table = results.table(name)
    return table[table["method"] == method]


def test_the_leading_figure_has_listeners_means_and_chance(results):
    (ax,) = results.plot().axes
    means = [line.get_xdata()[0] for line in labelled(ax, marks.MEAN)]
    np.testing.assert_allclose(means, 100 * results.summary["accuracy"])
    table = results.table("listeners")
    for label, rows in [("a listener above chance", "p <= 0.05"), ("not above chance", "p > 0.05")]:
        drawn = np.concatenate([line.get_xdata() for line in labelled(ax, label)])
        np.testing.assert_allclose(np.sort(drawn), 100 * np.sort(table.query(rows)["accuracy"]))
    reach = [bar.get_x() + bar.get_width() for bar in ax.patches]
    np.testing.assert_allclose(reach, 100 * results.summary["chance_high"])
    assert list(labelled(ax, "chance")[0].get_xdata()) == [50, 50]


def test_each_listener_has_a_chance_line_of_their_own(results):
    ax, method = results.plot("listeners").axes[0], results.summary["method"][0]
    own = rows_of(results, method).set_index("subject")
    names = [label.get_text() for label in ax.get_xticklabels()]
    tops = {names[round(bar.get_center()[0])]: bar.get_y() + bar.get_height() for bar in ax.patches}
    assert tops == pytest.approx((100 * own["chance_high"]).to_dict())


def test_the_models_share_a_panel_against_window_length(results):
    (ax,) = results.plot("window_length").axes
    for n, model in enumerate(["ridge", "cca"]):
        methods = results.summary.query("model == @model")
        (mean,) = (line for line in ax.lines if line.get_label().strip().lower().startswith(model))
        np.testing.assert_allclose(mean.get_ydata(), 100 * methods["accuracy"])
        own = rows_of(results, methods["method"].iloc[0])["accuracy"]
        interval = np.clip(stats.ttest_1samp(own, 0).confidence_interval(), 0, 1)
        np.testing.assert_allclose(ax.collections[n].get_segments()[0][:, 1], 100 * interval)
        thin = [x for x in ax.lines if x.get_color() == mean.get_color() and x is not mean]
        np.testing.assert_allclose([line.get_ydata()[0] for line in thin], 100 * own)
    assert list(labelled(ax, "chance")[0].get_ydata()) == [50, 50]


def test_conditions_are_joined_for_each_listener(results):
    ax, method = results.plot("conditions").axes[0], results.summary["method"][0]
    own = rows_of(results, method, "condition_listeners")
    wide = own.pivot(index="subject", columns="condition", values="accuracy")
    order = [label.get_text() for label in ax.get_xticklabels()]
    drawn = [line.get_ydata() for line in labelled(ax, "a listener")]
    np.testing.assert_allclose(drawn, 100 * wide[order])
    (ax,) = results.plot("condition_differences").axes
    dots = [line.get_xdata()[0] for line in labelled(ax, "mean over listeners")]
    np.testing.assert_allclose(dots, 100 * results.table("condition_tests")["difference"])


def test_chosen_electrodes_lie_where_they_are_on_the_head(results):
    picks = [("S1", "a", "Fz T7"), ("S1", "b", "Fz T7"), ("S2", "c", "Fz Oz")]
    table = pd.DataFrame(
        {"method": results.summary["method"][0], "subject": subject, "fold": fold, "channel": name}
        for subject, fold, names in picks
        for name in names.split()
    )
    shares = electrodes.shares(table, results.summary)
    planted = replace(results, tables=results.tables | {"electrode_shares": shares})
    bars, head = planted.plot("electrodes").axes
    assert [bar.get_height() for bar in bars.patches] == pytest.approx([100, 200 / 3, 100 / 3])
    spots = {text.get_text(): text.xy for text in head.texts}
    assert spots["Fz"][1] > 0.3 and spots["Oz"][1] < -0.5 and spots["T7"][0] < -0.5
    (stable,) = electrodes.stability(table, results.summary).itertuples()
    assert (stable.electrodes, stable.within, stable.between) == (2, 2, 1)


def test_the_electrode_curve_is_the_mean_over_listeners(results):
    (ax,) = results.plot("electrode_curve").axes
    for fit, own in results.table("electrode_curve").groupby("fit"):
        expected = 100 * own.groupby("electrodes")["accuracy"].mean()
        np.testing.assert_allclose(labelled(ax, results.names(fit))[0].get_ydata(), expected)


def test_nothing_is_coloured_before_the_first_decision(results):
    slow = results.summary[results.summary["window"] == 2]
    results = replace(results, tables=results.tables | {"summary": slow})
    (image,) = results.plot("overview").axes[0].images
    pixels = image.get_array()
    ends = np.linspace(*image.get_extent()[:2], pixels.shape[1] + 1)
    assert pixels.mask[:, ends[1:] <= 2].all() and not pixels.mask[:, ends[:-1] >= 2].any()
    for ax in results.plot("timelines").axes:
        assert ax.get_xlim()[0] == 0
        assert min(area.get_paths()[0].vertices[:, 0].min() for area in ax.collections) == 2


@pytest.mark.parametrize(("listeners", "expected"), [(3, [-100, 84]), (2, [np.nan, np.nan])])
def test_an_interval_stays_within_what_is_possible(results, listeners, expected):
    wild = results.table("comparisons")[:1].assign(low=-1.16, high=0.84, listeners=listeners)
    (ax,) = replace(results, tables=results.tables | {"comparisons": wild}).plot("differences").axes
    np.testing.assert_allclose(ax.lines[1].get_xdata(), expected)


@pytest.mark.parametrize("name", ["accuracy", "conditions", "overview"])
def test_a_figure_keeps_to_the_place_of_an_ax_and_names_stay_text(results, name):
    figure = Figure((14, 5))
    other, ax = figure.subplots(1, 2)
    assert results.plot(name, ax=ax) is figure
    assert not (other.has_data() or figure.legends)
    assert all(panel.get_position().x0 > 0.5 for panel in figure.axes if panel is not other)
    figure.draw_without_rendering()  # which would fail on the names as mathematics


def test_a_refusal_names_the_figures_that_there_are(results):
    for name, why in [("training", "do not support"), ("nonsense", "There is no")]:
        with pytest.raises(aadkit.InputError, match=f"{why}.*Choose one of: accuracy, listeners"):
            results.plot(name)
    with pytest.raises(aadkit.InputError, match="one Matplotlib Axes"):
        results.plot(ax=Figure())


def test_a_folder_of_the_first_release_draws_its_stored_accuracies():
    old = aadkit.Results.load(V1 / "results")
    drawn = {name: old.plot(name) for name in supported(old)}
    assert {"accuracy", "controls", "listeners", "timelines"} <= set(drawn)
    (ax,) = drawn["accuracy"].axes
    lines = [*labelled(ax, "a listener above chance"), *labelled(ax, "not above chance")]
    dots = np.concatenate([line.get_xdata() for line in lines])
    stored = pd.read_csv(V1 / "results/listeners.csv")
    np.testing.assert_allclose(np.sort(dots), 100 * np.sort(stored["accuracy"]))
