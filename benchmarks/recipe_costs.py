"""What `reproduce --dry-run` estimates for each recipe, on noise of its datasets' sizes.

Run: python benchmarks/recipe_costs.py [RECIPE]...

The variable DEVICE names another device than one core, such as cuda.
"""

import os
import sys
from functools import partial

import numpy as np

from aadkit import Trial
from aadkit.core.study import Entry, Study
from aadkit.core.trial import TrialInfo
from aadkit.recipes import RecipeChanges, read_recipe
from aadkit.workflows.reproduce import fit_costs

# Each listener's number of trials, their seconds, and the rates of the EEG and of the streams.
SIZES = {
    "avgc": ([6] * 2 + [7] + [8] * 10, 600, 128, 128),
    "kul": ([8] * 16, 392, 128, 44100),
    "ustc": ([19] * 4 + [20] * 14, 120, 128, 44100),
    "ms-aasd": ([60] * 13, 60, 500, 44100),
}
DATA = {
    "crf-dynamic": ["avgc"],
    "crf-static": ["kul", "ustc"],
    "crf-ablation": ["avgc"],
    "crf-tests": ["avgc", "kul", "ustc"],
    "sgad-main": ["ms-aasd"],
    "sgad-ablation": ["ms-aasd"],
}


def noise(seconds: int, eeg_rate: int, stream_rate: int) -> Trial:
    rng = np.random.default_rng(0)
    eeg = rng.standard_normal((seconds * eeg_rate, 64), np.float32)
    streams = list(rng.random((2, seconds * stream_rate), np.float32))
    return Trial(eeg, eeg_rate, streams, stream_rate, attended=0)


def study(dataset: str) -> Study:
    counts, *size = SIZES[dataset]
    infos = [
        TrialInfo(str(subject), str(n), stimulus=f"story {n}", speakers=f"pair {n % 3}")
        for subject, count in enumerate(counts)
        for n in range(count)
    ]
    return Study(tuple(Entry(info, partial(noise, *size)) for info in infos), dataset, dataset)


if __name__ == "__main__":
    device = os.environ.get("DEVICE", "cpu")
    changes = RecipeChanges.read(None, None, None, False, None, {"device": device})
    for name in sys.argv[1:] or DATA:
        costs = fit_costs(read_recipe(name), list(map(study, DATA[name])), changes).fits
        hours, size = costs["seconds"].sum() / 3600, costs["size"].sum() / 1e9
        print(f"{name}: {hours:.0f} h as one job on {device}, {size:.1f} GB", flush=True)
