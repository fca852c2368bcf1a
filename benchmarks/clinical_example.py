"""The figures and the picture of docs/clinical-study.md, whose visits, groups and ages are made up.

Run: python benchmarks/clinical_example.py DATA_DIR/dtu/trials.csv OUT_DIR
"""

import sys
from dataclasses import replace
from pathlib import Path

from real_recordings import show

import aadkit

AGES = (34, 61, 47, 72, 25, 55, 66, 39, 58)


def main(manifest: str, out: str) -> None:
    study, trials = aadkit.load(manifest), []
    for n, (subject, age) in enumerate(zip(study.subjects, AGES, strict=True)):
        own = {"group": ("control", "patient")[n % 2], "age": age}
        for k, trial in enumerate(study.select(subject)):
            trials.append(replace(trial, columns=own | {"visit": ("first", "second")[k // 5]}))
    effects = {"compare": ["visit", "group", "age"], "adjust": "age"}
    visits = aadkit.evaluate(trials, Path(out, "visits"), split="visit", **effects)
    visits.plot("effects").savefig(Path(out, "effects.png"), dpi=110)
    minutes = {"minutes": [1, 2, 4], "controls": False}
    curve = aadkit.evaluate(trials, Path(out, "calibration"), split="visit", **minutes)
    accuracy = ["accuracy", "accuracy_low", "accuracy_high", "window_accuracy"]
    show("Visits", visits.summary[[*accuracy, "significant_listeners"]].round(3))
    show("Controls", visits.table("controls").round(3))
    show("Baselines", visits.table("baselines")[["baseline", "accuracy"]].round(3))
    show("Effects", visits.table("effects").round(4))
    show("Minutes", curve.summary[["minutes", "accuracy"]].round(3))


if __name__ == "__main__":
    main(*sys.argv[1:])
