"""How often the controls of `csp` warn on clean simulated studies, and catch planted leaks.

python benchmarks/side_controls.py [SEEDS]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from aadkit.core.study import Study
from aadkit.evaluation.runs.plan import plan
from aadkit.evaluation.runs.runner import run_study
from aadkit.evaluation.runs.workers import Workers
from aadkit.pipeline.config import Config
from aadkit.report.sections import analyse

sys.path.append(str(Path(__file__).parents[1] / "tests/helpers"))
from sided import sided_trials

CASES = {
    "noise": {"parts": 2, "gaze": 0},
    "a real side": {"parts": 2, "gaze": 0, "side": 1},
    "a real side, fingerprints kept apart": {"seconds": 20, "side": 2, "fingerprint": 0.3},
    "a faint fingerprint": {"parts": 3, "fingerprint": 0.3},
    "a fingerprint": {"parts": 3, "fingerprint": 0.8},
    "gaze": {"parts": 2, "gaze": 0.3, "side": 1},
}


def controls(seed, planted):
    """Of one listener with eight recordings, four of each side, in four folds that split them."""
    labels = np.random.default_rng(seed).permutation([0, 1] * 4).tolist()
    study = Study.of(sided_trials(seed, labels, **planted))
    config = Config(tracker="window", holdout="none", protocol="loto", folds=4, seed=seed)
    with tempfile.TemporaryDirectory() as folder:
        results = analyse(run_study(study, plan(config, "csp"), Path(folder), Workers()))
    return results.table("controls").assign(own=results.summary["accuracy"].item())


def main(seeds=10):
    for name, planted in CASES.items():
        table = pd.concat(controls(seed, planted) for seed in range(seeds))
        for control, rows in table.groupby("control"):
            print(
                f"{name}: {rows['own'].mean():.0%}; {control}: {rows['accuracy'].mean():.0%}, "
                f"band to {rows['high'].mean():.0%}, {rows['verdict'].value_counts().to_dict()}",
                flush=True,
            )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
