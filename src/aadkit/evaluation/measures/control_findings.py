"""Sentences on what a failed or inconclusive control means for a result."""

import math
from collections.abc import Iterator

import pandas as pd

from aadkit.evaluation.design import Design
from aadkit.evaluation.measures.bands import FAILED, INCONCLUSIVE
from aadkit.evaluation.measures.controls import EYES, PERMUTED, SHIFTED, UNRELATED
from aadkit.evaluation.measures.signal_findings import NOTE, WARNING, Finding
from aadkit.evaluation.naming import Names

_MEANINGS = {
    UNRELATED: "so it reads the audio or the talkers' order; testing on new audio, with balanced "
    "roles, avoids that",
    SHIFTED: "so it reads something other than speech tracking, such as gaze, an offset or a "
    "talker's identity; new listeners and new voices are the hardest to pass that way",
    PERMUTED: "so it knows each recording by its own fingerprint, a leak from having parts of one "
    "recording in both training and test; the default split keeps a recording together where its "
    "rows name one EEG file, or have one name in the column 'stimulus'",
    EYES: "so gaze or other eye activity goes with the label, and may be what it reads in the EEG "
    "too; no protocol avoids that, so record with a gaze that is independent of the attended side",
}
_TOO_FEW = "more trials or listeners would narrow it"
_NARROWED_BY = {
    PERMUTED: "more separate recordings of each talker, in mixed order, or more listeners would "
    "narrow it"
}
_TOO_SHORT = "it needs trials of several seconds whose talkers' sounds differ"
_NEEDS = {
    PERMUTED: "it needs each listener to attend each talker in several separate recordings, in "
    "mixed order, since otherwise the talker cannot be told from the recording",
    EYES: "it needs a model that can be fitted on those channels alone, and a signal in them",
}


def on_controls(design: Design, controls: pd.DataFrame, names: Names) -> Iterator[Finding]:
    """Yield a warning for each control that failed, and a note for each inconclusive one."""
    for row in controls.itertuples():
        if row.verdict == FAILED:
            yield Finding(
                level=WARNING,
                kind=row.control,
                finding=(
                    f'With {row.control}, "{names(row.fit)}" still gets {row.accuracy:.1%} of '
                    f"single windows where chance reaches {row.high:.1%}, "
                    f"{_MEANINGS[row.control]}."
                ),
            )
        elif row.verdict == INCONCLUSIVE:
            why = (
                f"its chance band of {row.low:.0%} to {row.high:.0%} could hide "
                f"a leak that matters for the result; {_NARROWED_BY.get(row.control, _TOO_FEW)}"
            )
            if math.isnan(row.accuracy) or (row.control, row.high) == (PERMUTED, 1):
                why = _NEEDS.get(row.control, _TOO_SHORT)
            if row.control in _NEEDS and design.fit(row.fit).saved:
                why = "it fits the model again, and a saved decoder's training trials are not here"
            said = f'The control with {row.control} is inconclusive for "{names(row.fit)}": {why}.'
            yield Finding(NOTE, INCONCLUSIVE, said)
