"""Whether calibration predicts the blind test, over simulated listeners of strengths 0 to 2.

Each records blocks until the advice ends, and then takes a blind test. A quarter have no response.

Run: python benchmarks/calibration.py [LISTENERS] [FIRST_SEED] [CHANNELS] [BLOCK_SECONDS]
"""

import sys
import tempfile

import pandas as pd
from joblib import Parallel, delayed

import aadkit

STRENGTHS = [0, 0.5, 0.75, 1, 0, 1.25, 1.5, 2]


def sitting(seed: int, channels: int, block: int) -> dict:
    strength = STRENGTHS[seed % len(STRENGTHS)]
    settings = {"strength": strength, "channels": channels, "block": block, "seed": seed}
    with (
        tempfile.TemporaryDirectory() as folder,
        aadkit.Listening(folder, simulate=True, speed=1000, **settings) as steps,
    ):
        steps.connect()
        grades = []
        while (said := steps.state()["calibration"])["advice"] == "go on":
            steps.calibrate()
            steps.wait()
            grades.append(steps.state()["calibration"]["grade"])
        steps.test()
        steps.wait()
        (score,) = steps.state()["scores"]
    return {
        "strength": strength,
        **{name: said[name] for name in ("seconds", "accuracy", "low", "high", "grade")},
        "blind_test": score["accuracy"],
        "inside": said["low"] <= score["accuracy"] <= said["high"],
        "ever_found": bool({"usable", "weak"} & set(grades)),
        "works": said["grade"] == "usable",
    }


def main(listeners: int = 40, first: int = 0, channels: int = 16, block: int = 40) -> None:
    runs = (delayed(sitting)(seed, channels, block) for seed in range(first, first + listeners))
    table = pd.DataFrame(Parallel(2)(runs))
    print(table.sort_values("strength").round(2).to_string(index=False))
    print(table.drop(columns="grade").groupby("strength").mean().round(2))
    none = table[table["strength"] == 0]
    print(
        f"{table['inside'].sum()} of {len(table)} blind tests lie in the 95 % interval. Of "
        f"{len(none)} listeners with no response, {none['works'].sum()} were told that the decoder "
        f"works, and {none['ever_found'].sum()} after any block that there is a response."
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
