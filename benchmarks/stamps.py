"""What late timestamps cost a live session, on real EEG.

Each listener's decoder is fitted on five of their trials, and decodes the other five.

Run: python benchmarks/stamps.py MANIFEST
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import aadkit

sys.path.append(str(Path(__file__).parents[1] / "tests/helpers"))
from stamping import PATTERNS, decoded_live


def main(manifest: str) -> None:
    study, rows, rng = aadkit.load(manifest), [], np.random.default_rng(0)
    for subject in study.subjects:
        trials = study.select([subject])
        decoder = aadkit.Decoder().fit(trials[:5])
        for name, pattern in PATTERNS.items():
            for trial in trials[5:]:
                decided = decoded_live(decoder, trial, pattern, rng)
                right = decided.decoded == trial.attention.dominant(decided.time, 1)
                rows.append({"subject": subject, "stamps": name, "accuracy": 100 * right.mean()})
    table = pd.DataFrame(rows).pivot_table("accuracy", "stamps", "subject", sort=False)
    loss = table.loc["exact"] - table
    found = {"accuracy": table.mean(axis=1), "loss": loss.mean(axis=1), "worst": loss.max(axis=1)}
    print(pd.DataFrame(found).round(1))


if __name__ == "__main__":
    main(sys.argv[1])
