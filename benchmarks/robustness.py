"""The tables of docs/results.md on faults in the signal, as Markdown.

Run: python benchmarks/robustness.py MANIFEST

The default decoder is fitted on two thirds of each listener's clean trials, and decodes the rest
with a simulated fault. The variable JOBS sets how many listeners run at once; 2 by default.
"""

import logging
import os
import re
import sys
from logging.handlers import BufferingHandler

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from real_recordings import DEVELOPMENT, show

import aadkit
from aadkit.evaluation.measures.metrics import calibration
from aadkit.simulation import faults

FOLDS = 3
DELAYS = {
    "none": lambda trial, _: trial,
    "late by 30 ms": lambda trial, _: faults.late(trial, 0.03),
    "late by 60 ms": lambda trial, _: faults.late(trial, 0.06),
    "late by 200 ms": lambda trial, _: faults.late(trial, 0.2),
    "early by 60 ms": lambda trial, _: faults.late(trial, -0.06),
}
FAULTS = DELAYS | {
    "late by 0 to 50 ms, growing": lambda trial, _: faults.late(trial, 0, 0.05),
    "one electrode goes flat": lambda trial, some: faults.flat(trial, some[:1], 15),
    "eight go flat": lambda trial, some: faults.flat(trial, some[:8], 15),
    "one is at a rail a third of the time": lambda trial, some: faults.railed(trial, some[0]),
    "one is 30 times as noisy": lambda trial, some: faults.noisy(trial, some[:1]),
    "eight are 10 times as noisy": lambda trial, some: faults.noisy(trial, some[:8], 10),
    "30 ms lost every 1.5 s": lambda trial, _: faults.lossy(trial),
    "drifting offsets": lambda trial, _: faults.drifting(trial),
    "blinks": lambda trial, _: faults.blinking(trial),
    "muscle": lambda trial, _: faults.clenching(trial),
    "unrelated EEG": lambda trial, _: faults.unrelated(trial),
}


def windows(decoder: aadkit.Decoder, trials: list, **labels: str) -> pd.DataFrame:
    """The trials' decisions, decoded in turn, with the truth."""
    frames = []
    for trial in trials:
        decisions = decoder.decode(trial)
        truth = trial.attention.dominant(decisions.time, 1.0)
        frames.append(decisions.to_frame().assign(truth=truth, **labels))
    return pd.concat(frames)


def listener(trials: list, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """All of one listener's windows, and the error of each planted offset as it was reported."""
    rng, heard, frames, errors = np.random.default_rng(seed), BufferingHandler(10**6), [], []
    logging.getLogger("aadkit").handlers = [heard]
    picked = [rng.permutation(len(trial.channels)).tolist() for trial in trials]
    planted = {trial.trial: rng.uniform(-0.1, 0.1) for trial in trials}
    for fold in range(FOLDS):
        train = [trial for n, trial in enumerate(trials) if n % FOLDS != fold]
        test, decoder = trials[fold::FOLDS], aadkit.Decoder().fit(train)
        for name, fault in FAULTS.items():
            spoilt = list(map(fault, test, picked[fold::FOLDS]))
            frames.append(windows(decoder, spoilt, fault=name, way="alone"))
            if name in DELAYS:
                frames.append(windows(decoder.adapting(), spoilt, fault=name, way="carried"))
        heard.flush()
        decoder = aadkit.Decoder().fit([faults.late(t, planted[t.trial]) for t in train])
        said = " ".join(record.getMessage() for record in heard.buffer)
        reported = dict(re.findall(r"trial (\w+): ([-+]\d+)", said))
        off = np.array([int(reported.get(t.trial, 0)) - 1000 * planted[t.trial] for t in train])
        errors += [(trials[0].subject, ms) for ms in off - np.median(off)]
        frames.append(windows(decoder, test, fault="offsets in training", way="alone"))
    return pd.concat(frames), pd.DataFrame(errors, columns=["subject", "ms"])


def scores(rows: pd.DataFrame) -> pd.Series:
    chances, truth = rows[["p_1", "p_2"]].to_numpy(), rows["truth"].to_numpy()
    right = np.where(np.ptp(chances, axis=1) > 0, chances.argmax(axis=1) == truth, 0.5)
    return pd.Series(
        {
            "right": 100 * right.mean(),
            "unseen": 100 * right[~rows["subject"].isin(DEVELOPMENT)].mean(),
            "sure": 100 * np.mean(chances.max(axis=1) > 0.9),
            "nobody": 100 * rows["nobody"].mean(),
            "error": calibration(chances, truth)["calibration_error"],
        }
    )


def main(manifest: str) -> None:
    study = aadkit.load(manifest)
    jobs = (delayed(listener)(list(study.select(s)), n) for n, s in enumerate(study.subjects))
    frames, errors = map(
        pd.concat, zip(*Parallel(int(os.environ.get("JOBS", 2)))(jobs), strict=True)
    )
    found = frames.groupby(["way", "fault"], sort=False).apply(scores)
    alone, carried = found.loc["alone"], found.loc["carried"]
    table = {
        "Right": alone["right"],
        "Loss": alone["right"]["none"] - alone["right"],
        "Loss, the other four": alone["unseen"]["none"] - alone["unseen"],
        "Loss, carried on": carried["right"]["none"] - carried["right"],
        "Over 0.9": alone["sure"],
        "Nobody": alone["nobody"],
    }
    shown = pd.DataFrame(table, alone.index).round(1).assign(Calibration=alone["error"].round(3))
    show("Faults", shown.astype(object).fillna(""))
    print(f"\nCarried on, without a fault: {carried['right']['none']:.1f}")
    clean = frames[(frames["fault"] == "none") & (frames["way"] == "alone")]
    within = (errors["ms"].abs() <= 20).groupby(errors["subject"]).mean()
    right = clean.groupby("subject").apply(lambda rows: scores(rows.assign(subject=""))["right"])
    show("Offsets", pd.DataFrame({"Right": right, "Reported to 20 ms": 100 * within}).round(0))


if __name__ == "__main__":
    main(sys.argv[1])
