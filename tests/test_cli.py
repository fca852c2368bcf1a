import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import aadkit

TEXT = {"subject": str, "trial": str}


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
    printed = cli(
        *("evaluate", manifest, "--out", tmp_path, "--model", "ridge", "--jobs", 1),
        *("--tracker", "window", "--tracker", "hmm-offline", "--folds", 3),
    )
    assert "simulated" in printed and "hmm-offline (looks ahead)" in printed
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


def test_fit_then_decode_without_labels(cli, manifest, tmp_path):
    assert "pooled" in cli("fit", manifest, "--tracker", "window", "--out", tmp_path / "m.aad")
    bare = manifest.with_name("unlabelled.csv")
    pd.read_csv(manifest, dtype=str).drop(columns="attended").to_csv(bare, index=False)
    cli("decode", tmp_path / "m.aad", bare, "--out", tmp_path / "d.csv")
    table, trial = pd.read_csv(tmp_path / "d.csv", dtype=TEXT), aadkit.load(manifest)[0]
    assert (table["decoded"][:20] - 1 == trial.attention.dominant(np.arange(1, 21), 1)).mean() > 0.7
    assert sorted(path.name for path in tmp_path.iterdir()) == ["d.csv", "m.aad"]
    assert "'attended'" in cli("fit", bare, "--out", tmp_path / "x.aad", status=1)


def test_mistakes_end_in_a_message(cli, manifest, tmp_path):
    out = ("--out", tmp_path / "out")
    assert "does not exist" in cli("evaluate", tmp_path / "none.csv", *out, status=1)
    assert "Choose among: S01, S02" in cli("evaluate", manifest, "--subject", "S9", *out, status=1)
    assert "no device" in cli(
        "fit", manifest, "--model", "escnet", "--device", "tpu", *out, status=1
    )
    assert "also an input" in cli("fit", manifest, "--out", manifest, status=1)
    assert "subjects = 0" in cli("simulate", tmp_path, "--subjects", 0, status=1)


def test_the_simulator_is_as_hard_as_real_data(tmp_path):
    study = aadkit.load(aadkit.simulate(tmp_path / "data"))
    results = aadkit.evaluate(study, tmp_path, model="ridge", tracker="window", holdout="none")
    assert 0.56 < results.summary["accuracy"].item() < 0.63


def test_ridge_decodes_real_recordings(real, tmp_path):
    study = aadkit.load(real / "dtu/segments.csv")
    results = aadkit.evaluate(
        study, tmp_path, model="ridge", tracker="window", protocol="loao", holdout="none"
    )
    assert results.summary["accuracy"].item() >= 0.60
