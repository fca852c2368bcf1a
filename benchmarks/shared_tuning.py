"""What sharing the tuning among many folds does to accuracy, and to false findings.

Run: python benchmarks/shared_tuning.py DATA_DIR/dtu/trials.csv [STUDIES]

Each real recording is cut in two, which gives a listener 20 folds. The meaningless studies are
those of false_findings.py that have 30 trials.
"""

import logging
import sys
from dataclasses import replace
from unittest.mock import patch

import pandas as pd
from false_findings import SIZES, meaningless
from joblib import Parallel, delayed
from real_recordings import show, spread

import aadkit
from aadkit.evaluation.runs import splits
from aadkit.report.verdict import verdict_on

METRICS = ["accuracy", "window_accuracy", "calibration_error"]


def halves(trial: aadkit.Trial) -> list[aadkit.Trial]:
    parts, seconds = [], trial.duration // 2
    for n, start in enumerate((0, seconds)):
        eeg, *streams = (
            signal[round(start * rate) :][: round(seconds * rate)]
            for signal, rate in [(trial.eeg, trial.eeg_rate)]
            + [(stream, trial.stream_rate) for stream in trial.streams]
        )
        events = zip(trial.attention.onsets, trial.attention.talkers, strict=True)
        labels = {max(0, onset - start): k for onset, k in events if onset < start + seconds}
        own = {"trial": f"{trial.trial}{'ab'[n]}", "stimulus": "", "eeg_start": start}
        parts.append(replace(trial, eeg=eeg, streams=streams, attended=[*labels.items()], **own))
    return parts


def evaluated(trials: list[aadkit.Trial], shared: bool = True) -> aadkit.Results:
    logging.getLogger("aadkit").setLevel("ERROR")
    with patch.object(splits, "_MANY_FOLDS", splits._MANY_FOLDS if shared else len(trials)):
        return aadkit.evaluate(trials, protocol="loto", controls=False, jobs=1)


def real(manifest: str, subject: str, shared: bool) -> pd.Series:
    trials = [half for trial in aadkit.load(manifest, subjects=[subject]) for half in halves(trial)]
    return evaluated(trials, shared).summary[METRICS].iloc[0]


def is_decoded(number: int, manifest: str) -> bool:
    finding = verdict_on(evaluated(meaningless(number, manifest))).finding
    return finding.startswith("Attention was decoded")


def main(manifest: str, studies: str = "100") -> None:
    subjects, run = aadkit.load(manifest).subjects, Parallel(2)
    own, shared = (
        pd.DataFrame(run(delayed(real)(manifest, name, share) for name in subjects))
        for share in (False, True)
    )
    rows = {"each fold's own": own, "shared": shared, "difference": shared - own}
    show("Tuning, in percent", pd.DataFrame({k: v.apply(spread) for k, v in rows.items()}).T)
    numbers = range(len(SIZES) - 1, len(SIZES) * int(studies), len(SIZES))
    found = run(delayed(is_decoded)(number, manifest) for number in numbers)
    print(f"\n{sum(found)} of {len(found)} meaningless studies are called decoded.")


if __name__ == "__main__":
    main(*sys.argv[1:])
