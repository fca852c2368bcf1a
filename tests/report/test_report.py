import os
import shutil
from dataclasses import replace

import pandas as pd
import pytest
from browser import chromium, watched
from planted import SMALL, planted_trials

import aadkit
from aadkit.evaluation.results import Results
from aadkit.evaluation.runs import learners
from aadkit.report.sections import CHARTS

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("few_draws")]
HOSTILE = ["=1+1", "<script>alert(1)</script>", r"../\input{x} $_&"]
NAMES = ["Fz", "Cz", "Pz", "Oz", "T7", "T8", "C3", "C4"]
OF_DESIGNS = ["search", "learning_curve", "repeats", "held_out", "match_scores", "effects"]
SECTIONS = """verdict summary controls listeners differences delay steering window_length conditions
calibration timelines training patterns quality settings"""


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    """A study that supports every section, with names that want to be code."""
    trials = [
        replace(t, subject=HOSTILE[n % 3], condition=HOSTILE[n % 2], channels=NAMES)
        for n, t in enumerate(planted_trials(12, seconds=10, gain=0.4))
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("aadkit.report.page.FIGURES", CHARTS)
        return aadkit.evaluate(
            trials,
            tmp_path_factory.mktemp("full") / "out",
            model=["default", SMALL["escnet"]],
            tracker=["window", "sgad:epochs=1"],
            **{"window": [1, 2], "epochs": 2, "folds": 2},
        )


def test_the_page_shows_everything_and_fetches_nothing(full):
    with chromium() as browser:
        page = watched(browser, 1100, 800)
        page.goto((full.folder / "report.html").as_uri())
        assert [url for url in page.requests if not url.startswith("data:")] == [page.url]
        assert not page.complaints
        drawn = {path.stem for path in full.folder.glob("figures/*.svg")}
        assert set(CHARTS) - drawn == {"electrodes", "electrode_curve", "quality", *OF_DESIGNS}
        top = "[...document.querySelectorAll('#verdict, img, table')].map(e => e.tagName)"
        assert page.evaluate(top)[:3] == ["SECTION", "IMG", "TABLE"]
        assert page.eval_on_selector_all("section", "s => s.map(e => e.id)") == SECTIONS.split()
        assert page.evaluate("[...document.images].filter(i => i.naturalWidth > 0).length") == len(
            drawn
        )
        assert page.evaluate("document.documentElement.scrollWidth") <= 1100
        assert page.locator("script").count() == 0
        assert all(name in page.text_content("#listeners") for name in HOSTILE)


def test_names_stay_text_and_inside_the_folder(full):
    assert os.listdir(full.folder.parent) == ["out"]  # noqa: PTH208
    assert set(pd.read_csv(full.folder / "listeners.csv")["subject"]) == {"'=1+1", *HOSTILE[1:]}
    assert set(Results.load(full.folder).windows["subject"]) == set(HOSTILE)
    latex = (full.folder / "tables/listeners.tex").read_text()
    assert r"../\textbackslash input\{x\} \$\_\&" in latex and r"\input" not in latex
    assert "<script" not in (full.folder / "figures/conditions.svg").read_text()
    assert (full.folder / "figures/conditions.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.figures
def test_a_figure_appears_only_where_the_data_support_it(full, tmp_path):
    shutil.copytree(full.folder, tmp_path / "out")
    still = planted_trials(2, switch=False)
    aadkit.evaluate(still, tmp_path / "out", tracker="window", controls=False)
    figures = {path.stem for path in tmp_path.glob("out/figures/*")}
    assert figures == {"accuracy", "steering", "timelines", "overview", "patterns"}
    assert not (tmp_path / "out/comparisons.csv").exists()
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert "controls were not run" in page
    # Without switches, the first label that the baselines are given is the whole answer.
    assert "first label, never" not in page and "baselines without EEG are left out" in page
    assert "first label, never" in (full.folder / "report.html").read_text(encoding="utf-8")


def test_report_compares_runs_and_tries_trackers_without_training(cli, monkeypatch, tmp_path):
    trials = [replace(t, subject=str(n % 2)) for n, t in enumerate(planted_trials(6, gain=0.3))]
    a, b, c, both = (tmp_path / name for name in ("a", "b", "c", "both"))
    aadkit.evaluate(trials, a, model="ridge", tracker="window")
    expected = aadkit.evaluate(trials, b, model="ridge", tracker=["window", "ema"]).summary[
        "accuracy"
    ]
    aadkit.evaluate(trials, c, model="ridge", tracker="window", folds=2)
    aadkit.evaluate(trials[:4], fewer := tmp_path / "fewer", model="ridge", controls=False)
    monkeypatch.delattr(learners, "choose_and_fit")
    shutil.rmtree(a / "cache")

    cli("report", a, "--tracker", "ema")
    assert Results.load(a).summary["accuracy"].tolist() == pytest.approx(list(expected))
    assert "b: Ridge regression, then EMA" in cli("report", a, b, "--out", both)
    paired = Results.load(both).table("comparisons").set_index(["method", "baseline"])
    assert paired.loc[("b: ridge + ema", "a: ridge + ema"), "difference"] == 0
    cli("report", a, c, "--out", tmp_path / "other folds")
    (paired, *_) = Results.load(tmp_path / "other folds").table("comparisons")[1:].itertuples()
    assert (paired.method, paired.baseline) == ("c: ridge + window", "a: ridge + window")
    assert "tested on different trials" in cli("report", a, fewer, "--out", both, status=1)
    assert "would be lost" in cli("report", a, "--out", c, status=1)
    assert "would be lost" in cli("report", a, b, "--out", b, status=1)
    assert Results.load(both).summary["accuracy_high"].max() > 1
    assert " to 100.0" in (both / "tables/summary.tex").read_text()
