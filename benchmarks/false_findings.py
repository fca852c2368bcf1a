"""How often `fit` and `evaluate` find something in meaningless data: the table of docs/results.md.

Run: python benchmarks/false_findings.py MANIFEST [STUDIES [MODEL]]

The manifest lends real EEG, which is paired with simulated speech that nobody heard. The other
studies are white noise, and the simulator at strength 0. The variable JOBS sets how many run at
once; 2 by default.
"""

import logging
import os
import sys
from logging.handlers import BufferingHandler
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from real_recordings import show
from scipy import signal

import aadkit
from aadkit.report.verdict import verdict_on
from aadkit.simulation.voices import Voice, speak

RATE = 64
KINDS = ("real EEG, unheard speech", "white noise", "the simulator at strength 0")
SIZES = ((3, 50), (4, 20), (6, 40), (8, 10), (10, 50), (15, 16), (30, 16))  # trials, seconds
CHANNELS = (8, 16, 32, 64)


def envelope(rng: np.random.Generator, seconds: int, high: bool) -> np.ndarray:
    contour = speak(Voice.draw(rng, high=high), seconds, rng)[1]
    return signal.resample(contour, seconds * RATE)


def meaningless(number: int, manifest: str) -> list[aadkit.Trial]:
    """One listener's trials. Every other study has a switch in each trial."""
    rng, kind = np.random.default_rng(number), KINDS[number % len(KINDS)]
    (count, seconds), channels = SIZES[number % len(SIZES)], int(rng.choice(CHANNELS))
    if kind == KINDS[2]:
        size = {"trials": count, "duration": seconds, "channels": channels, "seed": number}
        with TemporaryDirectory() as folder:
            return list(aadkit.load(aadkit.simulate(folder, subjects=1, strength=0, **size)))
    eeg = rng.standard_normal((count, seconds * RATE, channels))
    if kind == KINDS[0]:
        study = aadkit.load(manifest)
        recordings = [trial.eeg for trial in study.select(str(rng.choice(study.subjects)))]
        length, columns = seconds * RATE, rng.permutation(recordings[0].shape[1])[:channels]
        pieces = [r[n * length :][:length] for r in recordings for n in range(len(r) // length)]
        eeg = [pieces[n][:, columns] for n in rng.permutation(len(pieces))[:count]]
    trials = []
    for n, own in enumerate(eeg):
        first = int(rng.integers(2))
        events = [(0, first), (rng.uniform(0.2, 0.8) * seconds, 1 - first)][: 1 + number % 2]
        speech = [envelope(rng, seconds, high) for high in (False, True)]
        trials.append(aadkit.Trial(own, RATE, speech, RATE, events, trial=str(n)))
    return trials


def findings(number: int, manifest: str, model: str) -> dict[str, object]:
    trials, heard = meaningless(number, manifest), BufferingHandler(10**6)
    logging.getLogger("aadkit").handlers = [heard]
    verdict = aadkit.Decoder(model).fit(trials).verdict
    named = any("was corrected" in record.getMessage() for record in heard.buffer)
    results = aadkit.evaluate(trials, model=model, folds=3, controls=False)
    return {
        "Data": KINDS[number % len(KINDS)],
        "Studies": 1,
        "fit: above chance": bool(verdict and verdict.grade != "at chance"),
        "fit: an offset": named,
        "evaluate: decoded": verdict_on(results).finding.startswith("Attention was decoded"),
        "evaluate: an offset": "timing" in set(results.table("findings")["kind"]),
    }


def main(manifest: str, studies: str = "200", model: str = "default") -> None:
    jobs = (delayed(findings)(number, manifest, model) for number in range(int(studies)))
    found = pd.DataFrame(Parallel(int(os.environ.get("JOBS", 2)))(jobs)).groupby("Data").sum()
    found.loc["all"] = found.sum()
    show(f"The model {model} on meaningless data", found)


if __name__ == "__main__":
    main(*sys.argv[1:])
