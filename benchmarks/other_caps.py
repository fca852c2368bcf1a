"""What a decoder loses on another cap than it was fitted on.

Run: python benchmarks/other_caps.py [DATA_DIR]

It prints the loss between two simulated caps that have no name in common. With DATA_DIR, which
holds dtu/segments.csv, it also prints the loss on real EEG that lacks electrodes.
"""

import logging
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import mne
import numpy as np
import pandas as pd

import aadkit
from aadkit.evaluation.measures.metrics import window_accuracy
from aadkit.evaluation.measures.statistics import confidence_interval

CAPS = {"BioSemi 64": "biosemi64", "EGI 64": "GSN-HydroCel-64_1.0"}
SIMULATED = {"subjects": 8, "trials": 10, "duration": 60, "rate": 64}
MODELS = ["default", "ridge"]


def only(trial: aadkit.Trial, names: list[str]) -> aadkit.Trial:
    columns = [trial.channels.index(name) for name in names]
    return replace(trial, eeg=trial.eeg[:, columns], channels=names, bads=(), positions={})


def accuracy(decoder: aadkit.Decoder, trials: list[aadkit.Trial], names: list[str]) -> float:
    return 100 * window_accuracy([decoder.evidence(only(trial, names)) for trial in trials])


def fit(model: str, trials: list[aadkit.Trial], names: list[str]) -> aadkit.Decoder:
    return aadkit.Decoder(model, tracker="window").fit([only(trial, names) for trial in trials])


def show(title: str, rows: list[dict[str, object]]) -> None:
    """Print the means over listeners, and the paired loss with the half width of its interval."""
    print(f"\n{title}\n\n| Model | Tested on | Fitted on that | Fitted on the other | Loss |")
    print("|---|---|---|---|---|")
    for (model, cap), own in pd.DataFrame(rows).groupby(["model", "cap"], sort=False):
        means = own.groupby("subject")[["own", "other"]].mean()
        loss = (means["own"] - means["other"]).to_numpy()
        half = confidence_interval(loss)[1] - loss.mean()
        figures = f"{means['own'].mean():.1f} | {means['other'].mean():.1f}"
        print(f"| `{model}` | {cap} | {figures} | {loss.mean():.1f} ± {half:.1f} |", flush=True)


def simulated() -> None:
    """Each simulated listener wears both caps at once, so that the two see the same sources."""
    caps = {name: mne.channels.make_standard_montage(cap) for name, cap in CAPS.items()}
    places = np.vstack([list(cap.get_positions()["ch_pos"].values()) for cap in caps.values()])
    places /= np.linalg.norm(places, axis=1, keepdims=True)
    smoothing = np.exp(3 * (places @ places.T - 1))
    names = [name for cap in caps.values() for name in cap.ch_names]
    both, rows = (names, smoothing / np.linalg.norm(smoothing, axis=0)), []
    with tempfile.TemporaryDirectory() as folder:
        with patch("aadkit.simulation.simulator.montage", return_value=both):
            study = aadkit.load(aadkit.simulate(folder, channels=len(names), **SIMULATED))
        for subject in study.subjects:
            trials = list(study.select(subject))
            for model in MODELS:
                fitted = {name: fit(model, trials[:6], cap.ch_names) for name, cap in caps.items()}
                for name, other in zip(caps, reversed(caps), strict=True):
                    own, theirs = (
                        accuracy(fitted[n], trials[6:], caps[name].ch_names) for n in (name, other)
                    )
                    rows.append(
                        {
                            "subject": subject,
                            "model": model,
                            "cap": name,
                            "own": own,
                            "other": theirs,
                        }
                    )
    show("Simulated: % of single 1 s windows, after 6 minutes of training", rows)


def real(data: Path) -> None:
    """Each third of the story is tested in turn. The other cap is the whole one of 64."""
    study, rows = aadkit.load(data / "dtu" / "segments.csv"), []
    caps = {n: mne.channels.make_standard_montage(f"biosemi{n}").ch_names for n in (32, 16)}
    for subject in study.subjects:
        trials = list(study.select(subject))
        whole = list(trials[0].channels)
        parts = {f"BioSemi's {n}": names for n, names in caps.items()} | {
            "every other one": whole[::2]
        }
        for story in sorted({trial.stimulus for trial in trials}):
            train, test = (
                [t for t in trials if (t.stimulus == story) == side] for side in (False, True)
            )
            for model in MODELS:
                full = fit(model, train, whole)
                for cap, names in parts.items():
                    own, other = (
                        accuracy(d, test, names) for d in (fit(model, train, names), full)
                    )
                    rows.append(
                        {"subject": subject, "model": model, "cap": cap, "own": own, "other": other}
                    )
    show("Real: % of single 1 s windows, on unseen audio", rows)


if __name__ == "__main__":
    logging.getLogger("aadkit").setLevel(logging.ERROR)
    simulated()
    if sys.argv[1:]:
        real(Path(sys.argv[1]))
