"""Checks of whether a network has learned anything.

Accuracies are pairwise, against one competitor, so chance is ½ for any number of talkers.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from aadkit.core.attention import UNKNOWN
from aadkit.core.evidence import Evidence

_NEAR_CHANCE, _MEMORISED = 0.53, 0.9
# Unseen windows must keep this share of training's lead over chance, or the network has memorised.
_MIN_GENERALISED_SHARE = 0.2


def kept_epoch(curve: Sequence[Mapping[str, float]]) -> Mapping[str, float]:
    """Return the curve's row for the epoch whose weights were kept, or {} if none is marked."""
    return next((row for row in curve if row.get("kept")), {})


def pairwise_accuracy(evidence: Sequence[Evidence]) -> float:
    """Return the share of competitors that the attended talker outscores, with a tie as a half.

    Only valid, labelled windows count. Without any, the result is NaN.
    """
    shares = []
    for trial in evidence:
        rows = np.flatnonzero(trial.valid & (trial.attended != UNKNOWN))
        lead = trial.scores[rows, trial.attended[rows], None] - trial.scores[rows]
        shares += (0.5 + 0.5 * np.sign(lead).sum(axis=1) / (trial.talkers - 1)).tolist()
    return float(np.mean(shares)) if shares else np.nan


def diagnose(training: float, unseen: float) -> str:
    """Return the end of a sentence on what is wrong with a network, or "" if nothing is.

    ``training`` and ``unseen`` are its pairwise accuracies on such windows. NaN means unknown.
    """
    figures = f"{training:.0%} of its training windows"
    figures += "" if np.isnan(unseen) else f" and {unseen:.0%} of unseen ones"
    if training > _MEMORISED and unseen - 0.5 < _MIN_GENERALISED_SHARE * (training - 0.5):
        return (
            f"has mostly memorised: it gets {figures}. Give it more data or a prior, train it with "
            "aadkit's defaults, or use the model default."
        )
    if (training if np.isnan(unseen) else unseen) < _NEAR_CHANCE:
        return (
            f"has not learned: it gets {figures}. Give it more epochs or data, and check with the "
            "model default that the EEG follows the speech."
        )
    return ""
