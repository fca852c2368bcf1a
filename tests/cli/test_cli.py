import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import aadkit

pytestmark = pytest.mark.usefixtures("few_draws")
TEXT = {"subject": str, "trial": str}
RIDGE = {"model": "ridge", "tracker": "window", "holdout": "none", "controls": False}


def test_help_imports_neither_torch_nor_mne():
    run = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "aadkit", "--help"],
        capture_output=True,
        text=True,
    )
    imported = {line.split("|")[-1].strip() for line in run.stderr.splitlines()}
    assert "evaluate" in run.stdout
    assert "typer" in imported and not imported & {"torch", "mne", "pandas"}


def test_evaluate_writes_the_fixed_files(cli, manifest, tmp_path):
    methods = ["--model", "ridge", "--tracker", "window", "--tracker", "hmm-offline"]
    printed = cli("evaluate", manifest, "--out", tmp_path, *methods, "--folds", 3, "--jobs", 1)
    assert "simulated" in printed and "offline HMM (looks ahead)" in printed
    windows = pd.read_csv(tmp_path / "windows.csv", dtype=TEXT)
    fixed = "subject trial time decoded p_1 p_2 method model objective window tracker fold attended"
    assert list(windows)[:13] == fixed.split()
    assert len(windows) == 2 * 12 * 20 and windows["trial"].iloc[0].startswith("0")
    np.testing.assert_allclose(windows["p_1"] + windows["p_2"], 1)
    assert ((windows["p_2"] > windows["p_1"]) + 1 == windows["decoded"]).all()
    right = (windows["decoded"] == windows["attended"]).groupby(windows["method"]).mean()
    summary = pd.read_csv(tmp_path / "summary.csv", index_col="method")
    assert summary["accuracy"].to_dict() == pytest.approx(right.to_dict())
    assert right["ridge + window"] > 0.8
    assert "simulated" in (tmp_path / "report.html").read_text()


@pytest.mark.slow
def test_fit_then_decode_without_labels(cli, manifest, tmp_path):
    assert "pooled" in cli("fit", manifest, "--tracker", "window", "--out", tmp_path / "m.aad")
    bare = manifest.with_name("unlabelled.csv")
    pd.read_csv(manifest, dtype=str)[:2].drop(columns="attended").to_csv(bare, index=False)
    cli("decode", tmp_path / "m.aad", bare, "--out", tmp_path / "d.csv")
    table, trial = pd.read_csv(tmp_path / "d.csv", dtype=TEXT), aadkit.load(manifest)[0]
    assert (table["decoded"][:20] - 1 == trial.attention.dominant(np.arange(1, 21), 1)).mean() > 0.7
    assert sorted(path.name for path in tmp_path.iterdir()) == ["d.csv", "m.aad"]
    assert "'attended'" in cli("fit", bare, "--out", tmp_path / "x.aad", status=1)


@pytest.mark.slow
def test_mistakes_end_in_a_message(cli, manifest, tmp_path):
    out = ("--out", tmp_path / "out")
    assert "does not exist" in cli("evaluate", tmp_path / "none.csv", *out, status=1)
    assert "Choose among: S01, S02" in cli("evaluate", manifest, "--subject", "S9", *out, status=1)
    assert "no device" in cli(
        "fit", manifest, "--model", "escnet", "--device", "tpu", *out, status=1
    )
    assert "with --subject" in cli("inspect", manifest, "--reader", "subjects=S01", status=1)
    assert "also an input" in cli("fit", manifest, "--out", manifest, status=1)
    assert "subjects = 0" in cli("simulate", tmp_path, "--subjects", 0, status=1)


@pytest.mark.slow
def test_the_simulator_is_as_hard_as_real_data(tmp_path):
    study = aadkit.load(aadkit.simulate(tmp_path / "data"))
    results = aadkit.evaluate(study, tmp_path, **RIDGE)
    assert 0.56 < results.summary["accuracy"].item() < 0.63


def test_ridge_decodes_real_recordings(real, tmp_path):
    """These three get 61.8 %, and all nine 61.4 %."""
    study = aadkit.load(real / "dtu/segments.csv", subjects=["S01", "S03", "S05"])
    results = aadkit.evaluate(study, tmp_path, **RIDGE, protocol="loao")
    assert results.summary["accuracy"].item() >= 0.605


@pytest.mark.slow
def test_only_earlier_output_is_replaced(cli, manifest, tmp_path):
    study = shutil.copytree(manifest.parent, tmp_path / "study")
    data, model, table = (study / "trials.csv", "--subject", "S01"), tmp_path / "m", tmp_path / "d"
    (study / "listeners.csv").write_text("subject,age\nS01,71\n")
    before = {path: path.read_bytes() for path in study.rglob("*.*")}
    for _ in range(2):
        assert "Model ridge" in cli("fit", *data, "--model", "ridge", "--out", model)
        cli("decode", model, *data, "--out", table)
    for command, out, message in [
        (("fit", *data), study / "eeg/S01_01_eeg.fif", "is not a model"),
        (("decode", model, *data), study / "events/S01_01.csv", "is not a table of decisions"),
        (("decode", model, *data), study / "d.xlsx", "ends in .csv"),
        (("evaluate", *data), study, "holds listeners.csv"),
        (("steer", model, *data), study / "trials.csv", "is a file"),
        (("decode", data[0], model), table, "Give the model first"),
    ]:
        assert message in cli(*command, "--out", out, status=1)
    assert {path: path.read_bytes() for path in study.rglob("*.*")} == before
    assert "Channels: Fp1" in cli("inspect", model)


def test_track_points_out_milliseconds_and_training_on_the_test_table(cli, tmp_path):
    scores = np.random.default_rng(0).normal(size=(20, 3))
    table = pd.DataFrame(scores, columns=["score_1", "score_2", "score_3"])
    table = table.assign(subject="S", trial=np.repeat([1, 2], 10), time=range(0, 4000, 200))
    table.loc[:9, "score_3"] = np.nan
    table.assign(attended=1).to_csv(path := tmp_path / "s.csv", index=False)
    printed = cli("track", path, "--train", path, "--tracker", "ema", "--out", tmp_path / "o.csv")
    assert "200 s apart. The column 'time' must be seconds" in printed and "flatters" in printed
    assert list(pd.read_csv(tmp_path / "o.csv"))[4:7] == ["p_1", "p_2", "p_3"]


@pytest.mark.parametrize(
    "words",
    [
        "evaluate trials.csv --out a --seed 0 --seed=1",
        "evaluate trials.csv --out a --out b --model ridge --model cca",
        "fit trials.csv --out a --model ridge --model cca",
        "responses trials.csv --out a --lags 0 1 --lags 0 2",
    ],
)
def test_a_repeated_option_that_takes_one_value_is_refused(cli, words):
    assert "is given 2 times" in cli(*words.split(), status=1)
