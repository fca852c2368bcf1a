import numpy as np
import pandas as pd
import pytest
import soundfile
from planted import simulating

from aadkit.pipeline.config import Config
from aadkit.workflows import demo

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("few_draws")]


def test_the_demos_figures_follow_from_the_events_that_it_simulated(cli, monkeypatch, tmp_path):
    small = {"subjects": 2, "trials": 4, "duration": 20, "channels": 8, "switch_every": 10}
    monkeypatch.setattr(demo, "simulate", simulating(**small, strength=12))
    monkeypatch.setattr(demo, "Config", lambda **given: Config(**given | {"epochs": 1}))
    printed = cli("demo", "--out", tmp_path, "--jobs", 1)
    windows = pd.read_csv(tmp_path / "windows.csv", dtype={"trial": str})
    for (subject, trial), rows in windows.groupby(["subject", "trial"]):
        events = pd.read_csv(tmp_path / f"data/events/{subject}_{trial}.csv")
        heard = events["attended"].to_numpy()[
            np.searchsorted(events["onset"], rows["time"] - 0.5, "right") - 1
        ]
        windows.loc[rows.index, "right"] = (rows["decoded"] == heard).astype(float)
    expected = windows.groupby("method")["right"].mean()
    summary = pd.read_csv(tmp_path / "summary.csv", index_col="method")["accuracy"]
    assert summary.to_dict() == pytest.approx(expected.to_dict()) and len(summary) == 10
    assert expected["default + default"] > 0.8 and "simulated" in printed
    plain, steered = (soundfile.read(path)[0] for path in sorted(tmp_path.glob("audio/*.wav")))
    assert steered.std() == pytest.approx(plain.std(), rel=0.1)
    assert (steered - plain).std() > 0.25 * plain.std()  # one talker is up to 9 dB above the other


def test_without_torch_it_compares_the_linear_models(cli, monkeypatch, tmp_path):
    monkeypatch.setattr(demo, "simulate", simulating(subjects=1, trials=4, duration=6, channels=4))
    monkeypatch.setattr(demo, "find_spec", lambda name: None)
    assert "PyTorch is not installed" in cli("demo", "--out", tmp_path, "--jobs", 1)
    assert set(pd.read_csv(tmp_path / "summary.csv")["model"]) == {"default", "ridge"}
