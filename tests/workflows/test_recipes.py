import re
from dataclasses import replace
from itertools import count
from types import SimpleNamespace

import pandas as pd
import pytest
from planted import SMALL, planted_trials

import aadkit
from aadkit.core.study import Study
from aadkit.evaluation.runs import costs
from aadkit.evaluation.runs.plan import check_plan
from aadkit.evaluation.runs.runner import folds_of, run_study
from aadkit.evaluation.runs.workers import Workers
from aadkit.recipes import RecipeChanges, built_in, read_recipe
from aadkit.report.columns import show
from aadkit.report.sections import analyse
from aadkit.report.sections.overview import _published_rows
from aadkit.workflows.reproduce import fit_costs

pytestmark = pytest.mark.usefixtures("few_draws")
# Each recipe's methods for one backbone, over its windows or protocols.
ROWS = {
    "crf-dynamic": 3 * 6,
    "crf-static": 4,
    "crf-ablation": 11 + 5,
    "crf-tests": 3 * 4,
    "sgad-main": 6 * 4,
    "sgad-ablation": 5,
}


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")
    (folder / "quick.toml").write_text("[trackers.sgad]\nepochs = 1\n")
    return aadkit.simulate(folder, subjects=2, trials=3, duration=5, channels=4, switch_every=3)


def backbone(name):
    return SMALL["escnet" if name.startswith("crf") else "multiband"].replace("published=true,", "")


@pytest.mark.parametrize("name", built_in())
def test_every_recipe_plans_its_methods_and_their_folds(tiny, name):
    study, narrowing = aadkit.load(tiny), RecipeChanges([backbone(name)])
    experiments = read_recipe(name).experiments(study.dataset, True, narrowing)
    check_plan(experiments)
    methods = [method.name for experiment in experiments for method in experiment.methods]
    assert len(methods) == len(set(methods)) == ROWS[name]
    assert all(folds_of(study, experiment) for experiment in experiments)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "fewer", "rows"),
    [
        ("crf-dynamic", "--folds=2 --subject=S01", 3 * 6),
        ("crf-static", "--folds=2", 4),
        ("crf-ablation", "--subject=S01", 11 + 5),
        ("sgad-main", "--protocol=loto --protocol=loao --subject=S01", 2 * 4),
        ("sgad-ablation", "--no-controls", 5),
    ],
)
def test_a_recipe_runs_narrowed(cli, tiny, name, fewer, rows, tmp_path):
    """The next test runs crf-tests."""
    narrow = ["--model", backbone(name), "--epochs=1", "--speech=envelope", *fewer.split()]
    config = tiny.with_name("quick.toml")
    cli("reproduce", name, tiny, "--out", tmp_path, "--config", config, "--jobs=1", *narrow)
    summary = pd.read_csv(tmp_path / "summary.csv")
    assert summary["method"].is_unique and len(summary) == rows
    windows = pd.read_csv(tmp_path / "windows.csv").dropna(subset="attended")
    right = (windows["decoded"] == windows["attended"]).groupby(
        [windows["method"], windows["subject"]]
    )
    expected = right.mean().groupby("method").mean()[summary["method"]]
    assert summary["accuracy"].tolist() == pytest.approx(expected.tolist())
    assert (summary["lookahead"] > 0).all()  # both papers filter forwards and backwards
    assert set(summary["training"]) == {"as published"}
    assert not (tmp_path / "published.csv").exists()
    assert (tmp_path / "mesd.csv").exists() == (name == "crf-dynamic")


@pytest.mark.slow
def test_three_studies_make_the_eight_tests(cli, tiny, tmp_path):
    narrow = ("--model", SMALL["escnet"], "--epochs", 1, "--folds", 2, "--jobs", 1, "--no-controls")
    cli("reproduce", "crf-tests", tiny, tiny, tiny, "--out", tmp_path, *narrow)
    tests = pd.read_csv(tmp_path / "comparisons.csv")
    assert len(tests) == 8 and tests["steady_p_holm"].notna().all()
    assert (tmp_path / "figures/gain_boxes.svg").read_text().count('id="ytick_') == 8


def test_a_dry_run_lists_the_fits_even_for_a_device_that_is_not_here(cli, tiny):
    printed = cli("reproduce", "crf-dynamic", tiny, "--dry-run", "--device", "cuda:99")
    assert "attn-gru 4 s crf" in printed and f"{4 * 3 * 2 * 6} fits in all" in printed
    assert "no estimate" in printed and "no device 'cuda:99'" in printed


@pytest.mark.parametrize("name", ["crf-ablation", "sgad-ablation"])
def test_a_dry_run_estimates_time_and_disk_space(cli, tiny, name):
    narrow = ("--model", SMALL["escnet"], "--protocol", "loto", "--jobs", 1)
    printed = cli("reproduce", name, tiny, "--dry-run", *narrow)
    assert re.search(
        r"With 1 job on this machine's cpu they take about [\d.]+ \w+ and [\d.]+ .B", printed
    )


def test_an_estimate_counts_every_epoch_and_a_shared_warm_up_once(tiny, monkeypatch):
    """On a clock by which all that is timed takes a second, as does training on one window."""
    monkeypatch.setattr(costs, "_rehearse", lambda *_: costs._Pace(1, 0, 0, 0))
    monkeypatch.setattr(costs, "time", SimpleNamespace(process_time=count().__next__))
    study = aadkit.load(tiny)

    def seconds(epochs):
        narrowing = RecipeChanges(["escnet"], [1], settings={"controls": False, "epochs": epochs})
        return fit_costs(read_recipe("crf-dynamic"), [study], narrowing).fits["seconds"]

    trained = 2 * len(study) * int(study[0].duration)  # each trial trains in two of three folds
    assert list(seconds(20) - seconds(10)) == pytest.approx([10 * trained, 8 * trained])


@pytest.mark.parametrize("name", built_in())
def test_every_published_figure_finds_its_method(name):
    recipe = read_recipe(name)
    for dataset in {entry.dataset for entry in recipe.published}:
        experiments = recipe.experiments(dataset, True, RecipeChanges())
        summary = pd.DataFrame({"method": [m.name for e in experiments for m in e.methods]})
        metrics = ["accuracy", "steady_accuracy", "switch_delay", "switch_f1", "detection_latency"]
        found = recipe.beside_published(dataset, summary.assign(**dict.fromkeys(metrics, 0.5)))
        assert len(found) == sum(len(e.figures) for e in recipe.published if e.dataset == dataset)
        shown = show(_published_rows(None, found), ["metric", "ours"]).cells
        assert set(shown.loc[shown["Metric"] == "Accuracy %", "Ours"]) == {"50.00"}


def test_released_settings_are_chosen_by_name():
    def escnet(released):
        narrowing = RecipeChanges(["escnet"], released=released)
        return read_recipe("crf-static").experiments("kul", True, narrowing)[0].settings

    assert (escnet(False).options["first_kernel"], escnet(False).training.learning_rate) == (
        35,
        3e-3,
    )
    assert (escnet(True).options["first_kernel"], escnet(True).training.learning_rate) == (15, 1e-3)


def fits(name, dataset="avgc", **narrowing):
    experiments = read_recipe(name).experiments(dataset, True, RecipeChanges(**narrowing))
    return {experiment.name: experiment for experiment in experiments}


def test_recipes_keep_the_papers_sizes_and_training():
    escnet = fits("crf-dynamic")["escnet 1 s crf"].settings
    assert list(escnet.options.values())[:3] == [65, 35, 65] and escnet.samples == 128
    training = escnet.training
    assert (training.epochs, training.warmup_epochs, training.weight_decay) == (50, 10, 1e-4)
    assert not (training.batch or training.negatives or training.average or training.patience)
    sgad = fits("sgad-main", "ms-aasd")["cnnt loto ce"]
    assert (sgad.settings.options["depth"], sgad.settings.frontend.clip) == (10, 0)
    assert sgad.settings.training.batch == sgad.methods[-1].tracker.batch == 64


@pytest.mark.parametrize("dataset", ["avgc", "simulated"])
def test_released_follows_the_code_on_any_data(dataset):
    text, code = (fits("crf-dynamic", dataset, released=flag) for flag in (False, True))

    def per_window(found, name):
        return found[name].methods[1].tracker.rate * found[name].settings.hop

    assert per_window(code, "escnet 4 s ce") == pytest.approx(0.00076)
    assert per_window(code, "lstm 4 s ce") == pytest.approx(0.001)
    assert code["lstm 4 s crf"].settings.training.switch_rate * 4 == pytest.approx(0.001)
    assert text["lstm 4 s crf"].settings.training.switch_rate == 0.001
    assert code["lstm 4 s crf"].methods[1].tracker.rate is None  # it takes the learned one
    for name, setting, expected in [
        ("attn-gru 1 s ce", "units", [128, 32]),
        ("attn-gru 1 s crf", "units", [128, 128]),
        ("attn-gru 1 s crf", "initial", ["torch", "xavier"]),
        ("aadnet 1 s ce", "initial", ["xavier", "torch"]),
        ("lstm 1 s ce", "scale", [1, "random"]),
    ]:
        assert [found[name].settings.options[setting] for found in (text, code)] == expected
    assert [found["escnet 1 s crf"].settings.training.learn_rate for found in (text, code)] == [
        True,
        False,
    ]
    borrowed = fits("crf-ablation", dataset, released=True)["escnet 1 s ce"].methods[3]
    assert borrowed.rate_from and borrowed.tracker.rate is None


def test_the_early_control_stops_where_the_crf_loss_begins():
    for epochs, expected in [(None, 10), (20, 4)]:
        found = fits("crf-ablation", settings={"epochs": epochs})["escnet 1 s ce stopped early"]
        assert found.settings.training.epochs == expected


@pytest.mark.slow
def test_sgads_windows_begin_at_the_first_key_press(tmp_path):
    trials = [replace(t, attended=[(1.37, 0), (3, 1)]) for t in planted_trials(3, seconds=5)]
    changes = {"epochs": 1, "controls": False, "frontend": {"speech": "envelope"}}
    found = fits("sgad-main", models=[SMALL["multiband"]], protocols=["loto"], settings=changes)
    experiment = next(replace(fit, methods=fit.methods[:1]) for fit in found.values())
    windows = analyse(run_study(Study.of(trials), [experiment], tmp_path, Workers())).windows
    assert windows["time"][:2].tolist() == [2.37, 2.57] and windows["attended"].notna().all()


@pytest.mark.slow
def test_a_study_too_small_for_our_control_still_gets_the_papers_ablation(cli, tiny, tmp_path):
    narrow = ["--subject", "S01", "--model", SMALL["escnet"], "--epochs", 1, "--folds", 2]
    printed = cli("reproduce", "crf-ablation", tiny, "--out", tmp_path, *narrow, "--jobs", 1)
    assert "ce calibrated is left out" in printed and "CRF no warm-up causal" in printed


def test_a_protocol_may_be_in_capitals_and_a_recipe_may_borrow(tiny):
    (plain, _), (borrowing, _) = (
        fits("crf-static", models=["escnet"], protocols=["LOTO"], settings=changed).values()
        for changed in ({}, {"borrow": True})
    )
    assert plain.entry().protocol == "loto" and len(folds_of(aadkit.load(tiny), plain)) == 6
    assert borrowing.splitter.borrow and borrowing.name == "escnet 1 s borrowed ce"


def test_a_dry_run_counts_a_shared_fit_once_and_says_what_to_narrow(cli, tiny, monkeypatch):
    monkeypatch.setattr(costs, "_rehearse", lambda *_: costs._Pace(1, 0, 0, 0))
    changes = RecipeChanges(["cnnt"], [1], ["loso", "losso"])
    fits, narrowed = fit_costs(read_recipe("sgad-main"), [aadkit.load(tiny)], changes)
    assert fits["seconds"][0] > 1000 and fits["seconds"][1] == pytest.approx(0, abs=1e-6)
    assert narrowed == {
        "protocol": pytest.approx(dict.fromkeys(["loso", "losso"], fits["seconds"][0]))
    }
    printed = cli("reproduce", "sgad-main", tiny, "--dry-run")
    assert re.search(r"--model: cnnt [\d.]+ \w+, multiband .*\n  --protocol: loto ", printed)
