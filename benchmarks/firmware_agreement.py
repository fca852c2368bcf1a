"""How closely the C runtime follows ``decode``, on real EEG with faults and on simulated sound.

Run: python benchmarks/firmware_agreement.py MANIFEST

Each listener's decoder is fitted on their first six trials, and decodes the rest with every fault
of robustness.py. Both sides get the same float32 samples. It needs a C compiler.
"""

import logging
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from robustness import FAULTS

import aadkit

sys.path.append(str(Path(__file__).parents[1] / "tests/helpers"))
import c_runtime

HOP, TRAINING_TRIALS = 0.25, 6
SCENES = [(), ("1+3",), ("1+3", "2+4")]


def cases(manifest: str) -> Iterator[tuple[str, aadkit.Decoder, aadkit.Trial]]:
    study, rng = aadkit.load(manifest), np.random.default_rng(0)
    for subject in study.subjects:
        trials = list(study.select([subject]))
        decoder = aadkit.Decoder(hop=HOP).fit(trials[:TRAINING_TRIALS])
        for trial in trials[TRAINING_TRIALS:]:
            for name, fault in FAULTS.items():
                kind = "real EEG" if name == "none" else "real EEG, with simulated faults"
                yield kind, decoder, fault(trial, rng.permutation(len(trial.channels)))
    for seed, scene in enumerate(SCENES * 3):
        trials = c_runtime.study(*scene, duration=90, trials=6, pause=8, seed=seed)
        decoder = aadkit.Decoder(hop=HOP).fit(trials[:4])
        for trial in trials[4:]:
            yield "simulated sound, with pauses and conversations", decoder, trial
    hour = c_runtime.study(duration=3600, trials=1)[0]
    yield "an hour of simulated sound", c_runtime.usual_decoder(), hour


def summary(gaps: pd.DataFrame) -> dict[str, str]:
    return {
        "decisions": f"{len(gaps):,}",
        "equal": f"{100 * (gaps['decoded'] == 0).mean():.3f} %",
        "within 1e-3": f"{100 * (gaps['p'] <= 1e-3).mean():.3f} %",
        "99th percentile": f"{gaps['p'].quantile(0.99):.0e}",
        "largest": f"{gaps['p'].max():.0e}",
        "in the last tenth": f"{gaps['p'].tail(len(gaps) // 10).max():.0e}",
        "gain, dB": f"{gaps['gain'].max():.0e}",
    }


if __name__ == "__main__":
    logging.getLogger("aadkit").setLevel(logging.ERROR)
    found = []
    with tempfile.TemporaryDirectory() as folder:
        program = c_runtime.build(c_runtime.usual_decoder(), Path(folder))
        for kind, *case in cases(sys.argv[1]):
            tables = c_runtime.in_c(program, *case), c_runtime.in_python(*case)
            found.append(c_runtime.differences(*tables).assign(kind=kind))
    rows = {kind: summary(gaps) for kind, gaps in pd.concat(found).groupby("kind", sort=False)}
    print(pd.DataFrame(rows).T.to_string())
