"""Whether a fit gave a decoder that is worth using."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict

from aadkit.core.attention import UNKNOWN, Array
from aadkit.core.evidence import Evidence
from aadkit.trackers import strength
from aadkit.trackers.base import Tracker, decide, labelled

# In standard errors. Each pair of folds shares its luck, which makes chance √2 times as wide, so
# this passes about one listener in fifty who has no response.
_CLEAR = 2.9
_USABLE = 0.4  # of the way from chance to certainty: 70 % for two talkers
_ADVICE = {
    "usable": "This decoder is usable.",
    "weak": "This decoder is above chance, but too weak to steer sound. Give it more data, or a "
    "prior from other listeners.",
    "at chance": "This decoder is at chance, and is not usable: luck alone could give its "
    "scores. Check the electrodes, labels and timing with `aadkit inspect --alignment`, or give "
    "it more data.",
}


class Verdict(BaseModel):
    """On training trials that the model was fitted without: the ``accuracy`` of its decisions and
    of single windows, that of guessing, and how many ``windows`` there were."""

    model_config = ConfigDict(frozen=True)

    grade: Literal["usable", "weak", "at chance"]
    accuracy: float
    window_accuracy: float
    chance: float
    windows: int

    def __str__(self) -> str:
        return (
            f"Held-out accuracy: {self.accuracy:.0%} of {self.windows} windows "
            f"({self.window_accuracy:.0%} without the tracker), where chance is {self.chance:.0%}. "
            f"{_ADVICE[self.grade]}"
        )


def judge(tracker: Tracker, held_out: Sequence[Evidence]) -> Verdict | None:
    """None without labelled evidence. The test is on the scores, since a tracker's decisions
    depend on each other for many seconds."""
    trials = labelled(held_out)
    if not trials:
        return None
    accuracy = np.concatenate([_hits(decide(tracker, e).probabilities, e) for e in trials])
    single = np.concatenate([_hits(e.scores, e) for e in trials])
    chance, measured = float(np.mean([1 / e.talkers for e in trials])), strength.measure(trials)
    clear = measured.d_prime * math.sqrt(measured.temper) > _CLEAR * measured.d_prime_error
    good = accuracy.mean() >= chance + _USABLE * (1 - chance)
    return Verdict(
        grade="at chance" if not clear else "usable" if good else "weak",
        accuracy=accuracy.mean(),
        window_accuracy=single.mean(),
        chance=chance,
        windows=len(accuracy),
    )


def _hits(values: Array, evidence: Evidence) -> Array:
    """For each labelled window, whether the attended talker leads. A tie is shared."""
    rows = np.flatnonzero(evidence.attended != UNKNOWN)
    best = values[rows] == values[rows].max(axis=1, keepdims=True)
    return np.asarray(best[np.arange(len(rows)), evidence.attended[rows]] / best.sum(axis=1))
