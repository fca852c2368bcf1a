"""What users stored with any format version must open, whole, in every later release.

The fixtures were made from simulated trials. Never regenerate them.
"""

import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from places import RELEASE_0_2, RELEASE_0_3, V1, V2
from safetensors.numpy import load_file

import aadkit
from aadkit import Decoder, InputError, Results, Trial
from aadkit.evaluation.record import ControlDraws, Record
from aadkit.io.spreadsheet import read_csv
from aadkit.store.arrays import read_arrays, write_arrays

STORED = load_file(V1 / "trial.safetensors")
TRIAL = Trial(
    STORED["eeg"],
    100,
    list(STORED["sound"].astype("f")),
    8000,
    0,
    channels=["Fp1", "P5", "FT8", "O2"],
)


@pytest.mark.parametrize("name", ["default", "cca", "escnet"])
def test_a_model_file_gives_the_decisions_that_it_gave(name):
    found = Decoder.load(V1 / f"{name}.aad").decode(TRIAL)
    np.testing.assert_allclose(found.probabilities, STORED[name], atol=1e-4)


@pytest.mark.parametrize("name", ["default", "ridge"])
def test_a_file_of_version_2_decides_a_faulty_trial_as_it_did(name):
    stored, decoder = load_file(V2 / "trial.safetensors"), Decoder.load(V2 / f"{name}.aad")
    found = decoder.decode(Trial(stored["eeg"], 64, list(stored["envelopes"]), 64))
    columns = np.column_stack([found.probabilities, *found.extras.values()])
    np.testing.assert_allclose(columns, stored[name], atol=1e-4)
    assert decoder.verdict.grade == "usable" and Decoder.load(V1 / "default.aad").verdict is None


@pytest.mark.parametrize("name", ["default", "ridge_mel"])
def test_a_file_of_version_2_decides_raw_audio_as_it_did(name):
    stored = load_file(RELEASE_0_2 / "trial.safetensors")
    channels = ["Fp1", "C5", "PO3", "F2", "C6", "O2"]
    trial = Trial(stored["eeg"], 128, list(stored["sound"] / 32768), 8000, channels=channels)
    found = Decoder.load(RELEASE_0_2 / f"{name}.aad").decode(trial)
    columns = np.column_stack([found.probabilities, *found.extras.values()])
    np.testing.assert_allclose(columns, stored[name], atol=1e-4)


@pytest.mark.parametrize("name", ["default", "ridge", "escnet"])
def test_a_file_of_version_3_decides_a_faulty_conversation_as_it_did(name):
    stored = load_file(RELEASE_0_3 / "trial.safetensors")
    channels = ["Fp1", "C5", "PO3", "F2", "C6", "O2"]
    trial = Trial(stored["eeg"], 128, list(stored["sound"] / 32768), 8000, channels=channels)
    found = (decoder := Decoder.load(RELEASE_0_3 / f"{name}.aad")).decode(trial)
    columns = np.column_stack([found.probabilities, *found.extras.values()])
    np.testing.assert_allclose(columns, stored[name], atol=1e-4)
    assert decoder.verdict.accuracy > 0.6 and decoder.trained_on(trial) is False


def test_a_model_file_still_serves_as_a_prior():
    as_released = [[0.33358, -0.06112], [0.52533, 0.34244], [0.50376, 0.01167], [0.25853, 0.13067]]
    found = Decoder().fit([TRIAL], prior=V1 / "default.aad").evidence(TRIAL)
    np.testing.assert_allclose(found.scores, as_released, atol=1e-4)


def test_a_model_file_is_saved_again_in_todays_format(tmp_path):
    Decoder.load(V1 / "default.aad").save(path := tmp_path / "again.aad")
    again = Decoder.load(path)
    np.testing.assert_allclose(again.decode(TRIAL).probabilities, STORED["default"], atol=1e-4)
    assert read_arrays(path)[1]["format_version"] == 3 and again.trained_on(TRIAL) is None


def test_the_tracker_of_version_1_keeps_to_its_chain_though_0_2_0_saved_it_again(tmp_path):
    arrays, header = read_arrays(V1 / "default.aad")
    header["tracker"]["fitted"] |= {"carry": None, "nobody": None}
    write_arrays(tmp_path / "again.aad", arrays, header | {"format_version": 2})
    for path in (V1 / "default.aad", tmp_path / "again.aad"):
        assert Decoder.load(path).parts.tracker.chain_only
    assert not Decoder.load(V2 / "default.aad").parts.tracker.chain_only


def test_a_damaged_model_file_is_refused(tmp_path):
    Decoder.load(V1 / "escnet.aad").save(path := tmp_path / "model.aad")
    whole = path.read_bytes()
    for start in range(0, len(whole) - 4096, len(whole) // 40):
        path.write_bytes(whole[:start] + bytes(4096) + whole[start + 4096 :])
        with pytest.raises(
            InputError, match=r"model\.aad.* (damaged|cannot be read).*fit it again"
        ):
            Decoder.load(path)


def each_of(*releases):
    return pytest.mark.parametrize("stored", releases, ids=lambda folder: folder.name)


FOLDERS = each_of(V1, RELEASE_0_2, RELEASE_0_3)
VERSION_1_FOLDERS = each_of(V1, RELEASE_0_2)  # which have no list of files, and other fingerprints


@FOLDERS
def test_a_result_folder_gives_every_stored_value_and_todays_columns(stored):
    results = Results.load(folder := stored / "results")
    for name in json.loads((folder / "run.json").read_text())["tables"]:
        table = read_csv(folder / f"{name}.csv", text=["age"])  # a user's column stays as typed
        pd.testing.assert_frame_equal(results.table(name)[table.columns], table, check_dtype=False)
    assert results.summary[["accuracy_at_decision", "chance_high"]].notna().all(axis=None)
    assert results.table("controls")["verdict"].notna().all()
    for path in folder.glob("records/*"):
        if path.stem.endswith("controls"):
            assert list(ControlDraws.load(path).accuracy) == ["unrelated EEG", "shifted speech"]
        else:
            assert (Record.load(path).settings.frontend.noisy == 0) == (stored == V1)


@pytest.mark.slow
@VERSION_1_FOLDERS
def test_a_users_files_in_a_result_folder_of_an_earlier_release_stay(cli, stored, tmp_path):
    folder = shutil.copytree(stored / "results", tmp_path / "results")
    (own := folder / "electrodes.csv").write_text("a table that this run did not have")
    assert "holds electrodes.csv" in cli("report", folder, "--tracker", "ema", status=1)
    assert not list(folder.glob(".*"))
    cli("report", folder)  # which writes no table
    assert own.read_text().startswith("a table") and (folder / "report.html").exists()


@pytest.mark.slow
@FOLDERS
def test_a_result_folder_opens_and_its_records_take_new_trackers(cli, stored, tmp_path):
    shutil.copytree(stored / "results", tmp_path / "results")
    cli("report", tmp_path / "results", "--tracker", "ema:alpha=0")
    before, after = Results.load(stored / "results"), Results.load(tmp_path / "results")
    assert set(before.tables) <= set(after.tables)
    kept = after.summary.set_index("method").loc[before.summary["method"]].reset_index()
    pd.testing.assert_frame_equal(kept[before.summary.columns], before.summary)
    # An average without memory is the single window, so the stored evidence is read rightly.
    accuracy = after.summary.pivot(index="fit", columns="tracker", values="accuracy")
    np.testing.assert_allclose(accuracy["ema:alpha=0"], accuracy["window"])
    assert "simulated" in (tmp_path / "results/report.html").read_text()


@pytest.mark.slow
@pytest.mark.figures
def test_without_a_list_a_figure_or_table_is_aadkits_only_if_the_page_shows_it(cli, tmp_path):
    folder = shutil.copytree(RELEASE_0_2 / "results", tmp_path / "results")
    cli("report", folder)
    (folder / ".aadkit.json").unlink()
    own = [
        "figures/accuracy.pdf",
        "figures/accuracy.svg",
        "figures/training.pdf",
        "methods.md",
        "tables/mesd.tex",
    ]
    for name in own[1:]:
        (folder / name).write_text(r"\begin{tabular} 12.345")
    assert f"holds {', '.join(own)}, which" in cli("report", folder, status=1)


@pytest.mark.slow
@pytest.mark.usefixtures("few_draws")
@VERSION_1_FOLDERS
def test_a_result_folder_pairs_with_a_new_one_of_the_same_trials(cli, stored, tmp_path):
    old, rng = Results.load(stored / "results"), np.random.default_rng(0)
    trials = [
        Trial(
            rng.standard_normal((round(64 * entry.duration), 3)),
            64,
            list(rng.random((2, round(64 * entry.duration)))),
            64,
            entry.attention,
            subject=entry.subject,
            trial=entry.trial,
        )
        for entry in old.design.trials
    ]
    split = {"model": "cca", "tracker": "window", "protocol": "loto", "folds": 2}
    aadkit.evaluate(trials, tmp_path / "new", **split)
    for order in (1, -1):
        both = [stored / "results", tmp_path / "new"][::order]
        said = cli("report", *both, "--out", tmp_path, "--verbose")
        tests = Results.load(tmp_path).table("comparisons")
        pairs = set(map(frozenset, zip(tests["method"], tests["baseline"], strict=True)))
        assert any("cca + window" in pair for pair in pairs) and "EEG is the same is unch" in said
    aadkit.evaluate([replace(trials[0], attended=0), *trials[1:]], tmp_path / "new", **split)
    assert "different trials" in cli(
        "report", old.folder, tmp_path / "new", "--out", tmp_path, status=1
    )


@pytest.mark.slow
def test_a_stored_list_of_files_tells_aadkits_from_those_that_the_user_changed(tmp_path):
    folder = shutil.copytree(RELEASE_0_3 / "responses", tmp_path / "responses")
    (folder / "peaks.csv").write_text("mine")
    with pytest.raises(InputError, match=r"holds peaks\.csv, changed after aadkit wrote it"):
        aadkit.responses([TRIAL], folder)
