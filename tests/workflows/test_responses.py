"""`aadkit responses`: its folder, its page, its figures and its refusals."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from responding import CAP, PEAKS, group, responding, weights
from scipy import stats

import aadkit
from aadkit.analysis.responses.result import FIGURES
from aadkit.io.spreadsheet import read_csv

NAME = "=<b>$x^$"


@pytest.fixture(scope="module")
def found():
    return aadkit.responses(group(2, seconds=12, channels=CAP, unit="µV"))


@pytest.fixture
def one_figure(monkeypatch, plain_fonts):
    monkeypatch.setattr("aadkit.report.responses.FIGURES", ["topomaps"])


@pytest.mark.slow
@pytest.mark.figures
def test_the_command_writes_the_tables_and_a_page_that_stands_alone(cli, manifest, tmp_path):
    printed = cli("responses", manifest, "--out", tmp_path, "--lags", -0.125, 0.375, "--rate", 64)
    trf = pd.read_csv(tmp_path / "trf.csv")
    assert list(trf) == ["subject", "role", "feature", "channel", "lag", "weight"]
    assert len(trf) == 2 * 2 * 8 * 33 and np.isfinite(trf["weight"]).all()
    assert set(trf["role"]) == {"attended", "ignored"}
    assert (trf["lag"].min(), trf["lag"].max()) == (-0.125, 0.375)
    sizes = trf.groupby("role")["weight"].std()
    assert sizes["attended"] > 2 * sizes["ignored"]  # the simulator's are 1 to 0.3
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert page.count("<img") == 6 and not re.findall(r'(?:src|href)="(?!data:)', page)
    assert "µV per unit" in printed and "simulated" in page


@pytest.mark.usefixtures("one_figure")
def test_names_stay_text_and_a_cap_needs_no_positions(tmp_path):
    trials = [responding(0, seconds=12, subject=NAME, channels=[NAME, "b"])]
    found = aadkit.responses(trials, tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<b>" not in page + found._repr_html_() and "no scalp maps" in page
    assert "µV" not in page
    assert (tmp_path / "trf.csv").read_text().splitlines()[1].startswith(f"'{NAME},")
    assert set(read_csv(tmp_path / "trf.csv")["subject"]) == {NAME}
    assert found.plot("listeners")._repr_png_()


@pytest.mark.usefixtures("one_figure")
def test_a_run_replaces_an_earlier_one_and_nothing_else(tmp_path):
    aadkit.responses([responding(0, seconds=12, channels=CAP)], own := tmp_path / "own")
    assert list(own.glob("figures/*"))
    aadkit.responses([responding(0, seconds=12)], own)
    assert not list(own.glob("figures/*"))
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(aadkit.InputError, match=r"holds report\.html.*another folder"):
        aadkit.responses([responding(0)], tmp_path)
    assert (tmp_path / "report.html").read_text() == "mine"


@pytest.mark.slow
@pytest.mark.parametrize("kind", FIGURES)
def test_each_figure_goes_where_it_is_told(found, kind):
    figure = Figure()
    mine, given = figure.subplots(2)
    assert found.plot(kind, subject="S2", ax=given) is figure
    assert not mine.has_data() and any(ax.has_data() for ax in figure.axes)


def test_the_figures_show_the_table(found):
    left = found.plot(subject="S2").axes[0]
    expected = weights(found, "attended", subject="S2")
    np.testing.assert_allclose(
        left.lines[0].get_xydata(), np.c_[1e3 * expected.index, expected[CAP[0]]]
    )
    power = found.plot("gfp").axes[0].lines[0].get_ydata()
    np.testing.assert_allclose(power, weights(found, "attended").std(axis=1, ddof=0))
    assert "µV" in left.get_ylabel() and len(repr(found)) < 80
    with pytest.raises(aadkit.InputError, match="Choose among: S1, S2"):
        found.plot(subject="S3")


@pytest.mark.slow
@pytest.mark.figures
def test_noise_is_neither_listed_nor_marked_nor_captioned(tmp_path):
    trials = group(6, 1, seconds=12, channels=CAP, peaks={"attended": [(0.1, 0.0)]})
    found = aadkit.responses(trials, tmp_path)
    assert len(found.clusters) and not found.clusters["significant"].any()
    assert pd.read_csv(tmp_path / "peaks.csv").empty
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert page.count("none clear of the noise") == 2 and "do not show that" in page
    for claim in ("Latency (ms)", "Sum of t", "Shaded lags", "nearest the peaks"):
        assert claim not in page
    assert not found.plot("gfp").axes[0].texts
    waves, image = found.plot("difference").axes[:2]
    assert not waves.patches and not image.lines[0].get_xydata().size


def test_the_marked_peaks_are_those_of_the_table(found):
    mean = found.peaks[found.peaks["subject"] == ""]
    marked = [text.get_text() for text in found.plot("gfp").axes[0].texts]
    assert marked == [f"{1000 * lag:.0f}" for lag in mean["lag"]] and len(marked) == 3
    assert f"{marked[0]}, {marked[1]} ms" in found._repr_html_()


def test_a_unit_that_cannot_be_right_is_not_shown():
    trial = responding(0, seconds=12, unit="µV")
    found = aadkit.responses([replace(trial, eeg=1e6 * trial.eeg)])
    assert not found.run["unit"] and "cannot be microvolts" in " ".join(found.run["warnings"])


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"subject": ""}, {}, "no subject"),
        ({"attended": None}, {}, "who is attended"),
        ({"streams": np.ones((2, 768))}, {}, "silent"),
        ({"attended": [(0, 0), (0.3, None)]}, {}, "shorten --lags"),
        ({}, {"lags": (-100, 500)}, "seconds"),
        ({}, {"lags": (0.4, 0.1)}, "must rise"),
        ({}, {"ridge": -1}, "ridge"),
        ({}, {"band": (1, 40)}, "half the rate"),
        ({}, {"protocol": "loso"}, "each listener alone"),
        ({}, {"speech": "envelop"}, "envelope"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(tmp_path, change, options, message):
    with pytest.raises(aadkit.InputError, match=message):
        aadkit.responses([replace(responding(0, seconds=12), **change)], tmp_path, **options)
    assert not list(tmp_path.iterdir())


def two_conditions():
    """In quiet the response is the usual one, and in noise it has the other sign."""
    flipped = {role: [(at, -height) for at, height in peaks] for role, peaks in PEAKS.items()}
    kinds = [("quiet", PEAKS, 1.0), ("noise", flipped, 4.0)] * 2
    return [
        responding(4 * s + n, 15, peaks=peaks, noise=noise, subject=f"S{s}", condition=name)
        for s in range(3)
        for n, (name, peaks, noise) in enumerate(kinds)
    ]


@pytest.mark.figures
@pytest.mark.slow
def test_conditions_are_kept_apart_and_can_be_compared(tmp_path):
    trials = two_conditions()
    found = aadkit.responses(trials, tmp_path, ridge=0.1, compare="condition")
    alone = aadkit.responses([t for t in trials if t.condition == "quiet"], ridge=0.1)
    quiet, noise = (weights(found, "attended", condition=name) for name in ("quiet", "noise"))
    np.testing.assert_allclose(quiet, weights(alone, "attended"), atol=1e-4)
    assert np.corrcoef(quiet.stack(), noise.stack())[0, 1] < -0.9
    np.testing.assert_allclose(
        found.of_condition("quiet").gfp["p"], (2 * alone.gfp["p"]).clip(0, 1)
    )
    pooled = aadkit.responses(trials, ridge=0.1, pool_conditions=True)
    assert (
        "condition" not in pooled.trf
        and weights(pooled, "attended").std().max() < quiet.std().max() / 2
    )

    r = found.reconstruction.query("role == 'attended'").pivot_table("r", "subject", "condition")
    effect = read_csv(tmp_path / "effects.csv").iloc[0]
    assert effect["p"] == pytest.approx(stats.ttest_rel(r["quiet"], r["noise"]).pvalue)
    drawn = {path.stem for path in tmp_path.glob("figures/*.svg")}
    assert {"conditions", "effects", "butterfly-1", "butterfly-2"} <= drawn
    assert (
        found.plot("gfp", condition="quiet").axes
        and "Peaks, attended, in noise" in found._repr_html_()
    )


def test_one_talker_has_the_planted_response_and_nobody_ignored():
    trials = [responding(seed, talkers=1) for seed in range(3)]
    found = aadkit.responses(trials, ridge=1e-3)
    assert found.roles == ["attended"] and set(found.reconstruction["role"]) == {"attended"}
    np.testing.assert_allclose(
        found.peaks.query("subject == ''")["lag"], [0.0625, 0.1875], atol=0.01
    )
    with pytest.raises(aadkit.InputError, match="Subject 1 has one talker throughout"):
        aadkit.responses([*trials, responding(5, subject="2")])
