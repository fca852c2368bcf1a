"""Sentences on faults of the signals: artifacts, gaps, bad electrodes and timing."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from aadkit.core.display import first_few
from aadkit.evaluation.design import Design
from aadkit.frontend.data_warnings import separation_warnings
from aadkit.frontend.delays import Delay
from aadkit.models.base import Offset, offset_warning
from aadkit.pipeline.diagnostics import NOBODY

WARNING, NOTE = "warning", "note"
_NOTABLE_SHARE = 0.1  # of the time, for which an electrode fails or a listener follows nobody


class Finding(NamedTuple):
    """A row of the table of findings: "warning" or "note", its kind, and the sentence."""

    level: str
    kind: str
    finding: str


def on_signal(design: Design, windows: pd.DataFrame, offsets: pd.DataFrame) -> list[Finding]:
    """Return the findings on the signals, from the tables of windows and of corrected offsets."""
    found = [Finding(WARNING, "sound in the EEG", leak) for leak in design.leaks]
    found += [
        Finding(WARNING, "separation", said) for said in separation_warnings(design.separation)
    ]
    found += [
        *_without_evidence(windows),
        *_bad_electrodes(design),
        *_corrected_timing(design, offsets),
    ]
    inferred = windows.dropna(subset="nobody") if "nobody" in windows else windows[:0]
    return found + (
        [*_test_delays(inferred), *_following_nobody(inferred)] if len(inferred) else []
    )


def _without_evidence(windows: pd.DataFrame) -> Iterator[Finding]:
    lacking = 1 - windows.groupby("subject", sort=False)["valid"].mean()
    if lacking.any():
        yield Finding(
            level=WARNING if lacking.max() > 0.05 else NOTE,
            kind="no evidence",
            finding=(
                f"Gaps, or too few working electrodes, leave {lacking.max():.1%} of subject "
                f"{lacking.idxmax()}'s windows without evidence, where a tracker keeps its belief "
                "and a tie counts as a guess; `aadkit inspect` shows where."
            ),
        )


def _bad_electrodes(design: Design) -> Iterator[Finding]:
    poor = [
        f"{channel} of {subject} ({share:.0%} usable)"
        for subject, shares in design.usable.items()
        for channel, share in shares.items()
        if share < max(shares.values()) - _NOTABLE_SHARE
    ]
    if poor:
        said = "These electrodes were bad, flat or noisy, and were rebuilt or left out"
        yield Finding(NOTE, "electrodes", f"{said}: {first_few(poor)}.")


def _corrected_timing(design: Design, offsets: pd.DataFrame) -> Iterator[Finding]:
    """Note the recordings that, in any one fit, most folds that trained on them corrected."""
    usual = {}
    for fit in design.fits if len(offsets) else ():
        trained = (design.trials[i] for fold in fit.folds for i in fold.train)
        folds = Counter((trial.subject, trial.trial) for trial in trained)
        for name, rows in offsets[offsets["fit"] == fit.name].groupby(["subject", "trial"]):
            if 2 * len(rows) > folds[name]:
                usual[name] = Offset(*name, *rows[["start", "end", "error"]].median())
    if usual:
        yield Finding(NOTE, "timing", offset_warning(list(usual.values())))


def _test_delays(windows: pd.DataFrame) -> Iterator[Finding]:
    last = windows.groupby(["subject", "trial"], sort=False)[["delay", "delay_error"]].last()
    delays = {name: Delay(*row) for name, row in zip(last.index, last.to_numpy(), strict=True)}
    named = [
        f"{s}, trial {t} ({1000 * d.seconds:+.0f} ms)" for (s, t), d in delays.items() if d.clear
    ]
    if named:
        said = "In these test trials the default decoder found the EEG late (+) or early (-)"
        yield Finding(NOTE, "timing", f"{said}, and allowed for it: {first_few(named)}.")


def _following_nobody(windows: pd.DataFrame) -> Iterator[Finding]:
    shares = (windows["nobody"] > NOBODY).groupby(windows["subject"], sort=False).mean()
    if named := [
        f"{subject} ({share:.0%})" for subject, share in shares.items() if share > _NOTABLE_SHARE
    ]:
        said = "The default decoder found that the EEG follows nobody for this share of the time"
        yield Finding(NOTE, "nobody", f"{said}: {first_few(named)}.")
