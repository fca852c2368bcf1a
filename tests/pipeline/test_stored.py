"""What users stored with any format version must open, whole, in every later release.

The fixtures were made from simulated trials. Never regenerate them.
"""

import shutil

import numpy as np
import pandas as pd
import pytest
from places import RELEASE_0_2, V1, V2
from safetensors.numpy import load_file

from aadkit import Decoder, Results, Trial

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


def test_a_model_file_still_serves_as_a_prior():
    as_released = [[0.33358, -0.06112], [0.52533, 0.34244], [0.50376, 0.01167], [0.25853, 0.13067]]
    found = Decoder().fit([TRIAL], prior=V1 / "default.aad").evidence(TRIAL)
    np.testing.assert_allclose(found.scores, as_released, atol=1e-4)


@pytest.mark.parametrize("stored", [V1, RELEASE_0_2], ids=lambda folder: folder.name)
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
