"""methods.md describes the run and nothing else, and reports speak in words."""

import re
import shutil
from dataclasses import replace

import pytest
from places import ROOT, V1
from planted import SMALL, planted_trials

import aadkit
from aadkit.report import methods

pytestmark = pytest.mark.usefixtures("few_draws")


def written(folder):
    text, references = ((folder / name).read_text("utf-8") for name in methods.FILES)
    cited = set(re.findall(r"(?<!\\)@([\w-]+)", text))
    assert cited == set(re.findall(r"^@\w+\{([\w-]+),", references, re.MULTILINE))
    return text, cited


def test_a_plain_run_mentions_nothing_that_it_did_not_do(tmp_path):
    settings = {"model": "ridge:max_lag=0.2", "tracker": "window", "window": 2, "controls": False}
    aadkit.evaluate(planted_trials(3, switch=False), tmp_path, **settings)
    text, cited = written(tmp_path)
    assert cited == {"aadkit", "osullivan2015"}
    for fact in (
        "3 trials of 1 listener",
        "8 electrodes",
        "1 to 9 Hz",
        "lag = 0.2",
        "Windows of 2 s",
    ):
        assert fact in text
    assert not re.search("control|Wilcoxon|Markov|switch delay|simulated|seeds|search|null", text)


def test_what_holds_for_one_model_names_it(tmp_path):
    trials, settings = planted_trials(5, seconds=8), {"controls": False, "tracker": "window"}
    models = ["ridge", "cca:max_lag=0.2"]
    aadkit.evaluate(
        trials[:3], tmp_path, test=trials[3:], model=models, search="max_lag=0.1,0.3", **settings
    )
    text, _ = written(tmp_path)
    assert 'For "Ridge regression", each fold chose max' in text
    assert "tested on 2 trials" in text and "Training drew on 3 trials of 1 listener" in text


@pytest.mark.slow
def test_a_rich_run_names_its_methods_in_words_and_keeps_users_text_as_text(cli, tmp_path):
    column = "<b>@x*"
    trials = [
        replace(trial, subject=f"S{n % 6}", columns={column: n // 6})
        for n, trial in enumerate(planted_trials(12, seconds=6, channels=4))
    ]
    settings = {"objective": "crf", "epochs": 2, "tracker": ["window", "hmm"], "compare": column}
    aadkit.evaluate(trials, tmp_path, model=SMALL["escnet"], **settings)
    text, cited = written(tmp_path)
    assert {"yashengjiang2026", "wilcoxon1945", "holm1979"} <= cited and "ding2026" not in cited
    assert "CRF sequence loss" in text and "<b>" not in text

    brief, verbose = cli("report", tmp_path), cli("report", tmp_path, "--verbose")
    assert re.search(r"ESCNet \(.*\) with CRF training, then HMM", brief)
    assert brief.splitlines()[0].endswith(".") and "decoded" in brief.splitlines()[0]
    assert len(brief.splitlines()) < 14 and "Note:" not in brief and "Paired" not in brief
    assert "Note:" in verbose and "p (Holm)" in verbose


def test_a_test_that_cannot_reach_significance_is_left_out(tmp_path):
    trials = [
        replace(t, subject=f"S{n % 3}") for n, t in enumerate(planted_trials(6, switch=False))
    ]
    results = aadkit.evaluate(trials, tmp_path, model="ridge", tracker=["window", "ema"])
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "No test is shown: with 3 listeners" in page and "<b>Accuracy %</b>: the share" in page
    assert not re.search(r">(p|p \(Holm\)|Above chance)</th>", page)
    assert results.table("comparisons")["p"].notna().all()


@pytest.mark.parametrize("old", [V1, ROOT / "tests/fixtures/0.2.0"])
def test_an_old_folder_gets_its_methods_and_names(old, tmp_path):
    shutil.copytree(old / "results", tmp_path / "old")
    results = aadkit.make_report(tmp_path / "old", tmp_path / "new")
    assert "were simulated" in written(tmp_path / "new")[0]
    for fit in results.design.fits:
        assert " ".join(fit.parts.values()) == fit.name and "tag" not in fit.parts
