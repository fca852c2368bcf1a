"""The main effect of Yashengjiang et al. (2026) at their size, in simulation, with two controls.

Run: python benchmarks/crf_effect.py OUT_DIR [LISTENERS] [JOBS]    it resumes from OUT_DIR

Each listener has 600 s trials with one switch, as in AV-GC. Five train ESCNet as published, except
at 64 Hz with halved kernels; one calibrates a control; three are the test.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from joblib import Parallel, delayed
from real_recordings import show, spread

import aadkit
from aadkit.core.options import merge
from aadkit.evaluation.measures import metrics, statistics
from aadkit.recipes import read_recipe
from aadkit.trackers.base import decide
from aadkit.trackers.selection import make_tracker

MODEL = "escnet:published=true,eeg_kernel=33,first_kernel=17,second_kernel=33"
SETTINGS = merge(read_recipe("crf-ablation").settings, {"frontend": {"rate": 64}})
PAPER = {  # AV-GC, 1 s: single windows, causal, offline, causal delay
    "cross-entropy": (55.7, 77.5, 84.3, 9.3),
    "CRF": (56.4, 86.5, 92.4, 23.3),
}
TRACKERS = {"Raw": "window", "Causal": "hmm", "Offline": "hmm-offline"}


def listener(out: Path, number: int) -> pd.DataFrame:
    if (done := out / f"{number}.csv").exists():
        return pd.read_csv(done)
    torch.set_num_threads(1)
    size = {"subjects": 1, "trials": 9, "duration": 600, "rate": 64, "switch_at": 300}
    study = aadkit.load(aadkit.simulate(out / f"data{number}", seed=number, **size))
    train, calibration, test = study[:5], study[5], list(study[6:])

    def fit(objective: str, **training: int) -> aadkit.Decoder:
        config = merge(SETTINGS, {"training": {"warmup": 10, **training}})
        return aadkit.Decoder(MODEL, objective, "window", config=config).fit(
            train, cache=out / "cache"
        )

    plain = fit("ce")
    fits = {
        "cross-entropy": (plain, ""),
        "CRF": (fit("crf"), ""),
        "cross-entropy, stopped after 10 epochs": (fit("ce", epochs=10), ""),
        "cross-entropy, calibrated logits": (plain, ":calibrate=true,rate=0.001"),
    }
    rows = []
    for name, (decoder, options) in fits.items():
        evidence, held_out = list(map(decoder.evidence, test)), [decoder.evidence(calibration)]
        for column, spec in TRACKERS.items():
            tracker = make_tracker(spec + options * (spec != "window")).fit(held_out)
            found = metrics.rates(
                metrics.tally(e.time, decide(tracker, e).probabilities, e.attended, e.hop)
                for e in evidence
            )
            learned = {"scale": getattr(tracker, "scale", 1), "rate": evidence[0].switch_rate}
            rows.append(
                {"listener": number, "training": name, "tracker": column, **found, **learned}
            )
    pd.DataFrame(rows).to_csv(done, index=False)
    print(f"Listener {number} is done.", flush=True)
    return pd.DataFrame(rows)


def report(rows: pd.DataFrame) -> None:
    accuracy = rows.pivot(index="listener", columns=["training", "tracker"], values="accuracy")
    causal = rows[rows["tracker"] == "Causal"].groupby("training", sort=False)
    table = {}
    for name, own in causal:
        gains = (accuracy[name, "Causal"] - accuracy["cross-entropy", "Causal"]).to_numpy()
        tested = (
            f"{spread(gains)} (p = {statistics.paired_test(gains)['p']:.2f})" if gains.any() else ""
        )
        figures = [spread(accuracy[name, column]) for column in TRACKERS]
        table[name] = [*figures, f"{own['switch_delay'].mean():.1f}", tested]
    for name, figures in PAPER.items():
        gain = figures[1] - PAPER["cross-entropy"][1]
        table[f"the paper, on AV-GC: {name}"] = [*figures, f"{gain:.1f}" if gain else ""]
    columns = [*TRACKERS, "Delay s", "Causal, less HMM-post"]
    show(f"Simulated, {len(accuracy)} listeners", pd.DataFrame(table, index=columns).T)
    for name in [name for name, _ in causal][2:]:
        for column in TRACKERS:
            print(
                f"CRF less {name}, {column}:",
                spread(accuracy["CRF", column] - accuracy[name, column]),
            )
    print(f"Learned rate: {rows['rate'].mean():.2g} per second")
    print(f"Calibrating scale: {np.median(rows.loc[rows['scale'] != 1, 'scale']):.2f}")


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    count = int(sys.argv[2]) if sys.argv[2:] else 6
    jobs = int(sys.argv[3]) if sys.argv[3:] else 2
    report(pd.concat(Parallel(jobs)(delayed(listener)(folder, n) for n in range(1, count + 1))))
