"""How often `responses` finds what is not there, and whether it still finds what is.

Run: python benchmarks/false_responses.py DATA_DIR [PART]...
DATA_DIR holds dtu/trials.csv and dtu/segments.csv. The parts are listed at the end.

Those listeners heard one talker, and the same passage in every trial. The "ignored" talker is a
shifted copy of it, so trials and listeners are not independent draws of the speech.
"""

import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from real_recordings import show

import aadkit

sys.path.append(str(Path(__file__).parents[1] / "tests/helpers"))
from responding import group, unheard

ROLES = ("attended", "ignored")
Trials = Sequence[aadkit.Trial]


def findings(trials: Trials) -> dict[str, float]:
    """Whether the study has each finding, and the share of its trials that beat their null."""
    found = aadkit.responses(trials)
    peaks, trial_p = found.peaks, found.reconstruction.groupby("role")["p"]
    mean = peaks[peaks["subject"] == ""]
    return {
        "any peak": len(peaks) > 0,
        **{f"{role} peak": (peaks["role"] == role).any() for role in ROLES},
        **{f"{role} peak in the mean": (mean["role"] == role).any() for role in ROLES},
        "cluster": found.clusters["significant"].any(),
        **{f"{role} trials": (p.dropna() < 0.05).mean() for role, p in trial_p},
    }


def count(title: str, studies: Iterable[Trials]) -> None:
    each = pd.DataFrame(map(findings, studies)).astype(float)
    show(f"{title}: % of {len(each)} studies", (100 * each.mean()).round(1).to_frame("").T)


def listeners(manifest: Path) -> list[list[aadkit.Trial]]:
    study = aadkit.load(manifest)
    return [list(study.select([name])) for name in study.subjects]


def sets(manifest: Path, size: int) -> Iterator[Trials]:
    for chosen in combinations(listeners(manifest), size):
        yield [trial for own in chosen for trial in own]


def triples(data: Path) -> None:
    count("Three listeners of trials.csv", sets(data / "dtu/trials.csv", 3))


def segments(data: Path) -> None:
    count("Three listeners of segments.csv", sets(data / "dtu/segments.csv", 3))


def alone(data: Path) -> None:
    everyone = listeners(data / "dtu/trials.csv")
    count("One listener", everyone)
    count("One trial", ([trial] for own in everyone for trial in own))


def strangers(data: Path) -> None:
    """All nine listeners, with two talkers whom nobody heard in every trial."""
    trials = list(aadkit.load(data / "dtu/trials.csv"))
    count("Real EEG, unheard talkers", (unheard(trials, seed) for seed in range(30)))


def noise(_: Path) -> None:
    def study(seed: int) -> Trials:
        rng = np.random.default_rng(seed)
        sizes = {"seconds": rng.choice([4, 12, 40]), "channels": int(rng.choice([1, 4, 32]))}
        trials = group(rng.choice([1, 3, 7]), rng.choice([1, 4]), **sizes)
        return [replace(trial, eeg=rng.standard_normal(trial.eeg.shape)) for trial in trials]

    count("White noise", map(study, range(200)))


def simulated(_: Path) -> None:
    def study(seed: int) -> Trials:
        sizes = {"subjects": (1, 3, 7)[seed % 3], "trials": 2, "duration": 30, "channels": 16}
        with TemporaryDirectory() as folder:
            return list(aadkit.load(aadkit.simulate(folder, strength=0, seed=seed, **sizes)))

    count("The simulator at strength 0", map(study, range(30)))


PARTS = {part.__name__: part for part in (triples, segments, alone, strangers, noise, simulated)}

if __name__ == "__main__":
    for name in sys.argv[2:] or PARTS:
        PARTS[name](Path(sys.argv[1]))
