"""Judging by held-out evidence whether a fit gave a decoder that is worth using."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict
from scipy import stats

from aadkit.core.attention import UNKNOWN, Array
from aadkit.core.evidence import Evidence
from aadkit.trackers import strength
from aadkit.trackers.base import Tracker, decide, labelled
from aadkit.trackers.strength import align_delays

# Of listeners who have no response, about this share is called above chance. Each pair of folds
# shares its luck, which makes chance √2 times as wide.
FINDING_LEVEL, _MUTUAL = 0.02, math.sqrt(2)
_USABLE = 0.4  # of the way from chance to certainty: 70 % for two talkers
_NO_CONTEST = 0.85  # a chance level at which the sound alone gives the answer
_ADVICE = {
    "usable": "This decoder is usable.",
    "weak": "This decoder is above chance, but too weak to steer sound. Give it more data, or a "
    "prior from other listeners.",
    "at chance": "This decoder is at chance, and is not usable: attention was not decoded. Check "
    "the electrodes, labels and timing with `aadkit inspect --alignment`, or give it more data.",
}
_TOO_FEW = (
    "This decoder is at chance as far as can be shown, and is not usable: the data are too few to "
    "tell it from luck. Give it more trials."
)


class Verdict(BaseModel):
    """How a decoder did on training trials that it was fitted without.

    Attributes
    ----------
    grade
        Whether it is usable, weak or at chance.
    accuracy, window_accuracy, chance
        The accuracy of its decisions, of single windows, and of guessing.
    windows
        The number of windows that were held out.
    too_few
        Whether it is at chance on data that could not have shown a usable decoder.
    heard
        The share of held-out trials whose audio was in their own training.
    unchecked
        Whether a prior may have been trained on those trials.
    simulated
        Whether the trials say that they are simulated.
    """

    model_config = ConfigDict(frozen=True)

    grade: Literal["usable", "weak", "at chance"]
    accuracy: float
    window_accuracy: float
    chance: float
    windows: int
    too_few: bool = False
    heard: float = 0.0
    unchecked: bool = False
    simulated: bool = False

    def __str__(self) -> str:
        data = " on simulated data" * self.simulated
        if self.heard:
            share = "" if self.heard == 1 else f" for {self.heard:.0%} of the trials"
            data += f", with audio that was heard in training{share}"
        unchecked = (
            " Whether the prior was trained on these trials is unchecked, since its file does not "
            "say. If it was, this figure is too high."
        )
        advice = _TOO_FEW if self.too_few else _ADVICE[self.grade]
        if self.grade == "at chance" and self.chance > _NO_CONTEST:
            advice = (
                "The talkers hardly compete, so this shows nothing. Give trials in which they do."
            )
        return (
            f"Held-out accuracy{data}: {self.accuracy:.0%} of {self.windows} windows "
            f"({self.window_accuracy:.0%} without the tracker), where chance is {self.chance:.0%}. "
            f"{advice}{unchecked * self.unchecked}"
        )


def usable_accuracy(chance: float) -> float:
    """Return the least accuracy at which decisions are worth steering sound with."""
    return chance + _USABLE * (1 - chance)


def cross_validated_error(measured: strength.Strength) -> float:
    """Return the standard error of a d′ that was measured on folds that trained each other."""
    return _MUTUAL * measured.d_prime_error / math.sqrt(measured.temper)


def judge(
    fit: Callable[[Sequence[Evidence]], Tracker],
    held_out: Sequence[Evidence],
    chance: float,
    stretches: Mapping[tuple[str, str], int] | None = None,
) -> Verdict | None:
    """Test held-out evidence against chance and grade it, or return None if it has no labels.

    The test is on the scores' d′, since a tracker's decisions depend on each other for many
    seconds.

    Parameters
    ----------
    fit
        Gives the tracker for some evidence. Each half is decided by the other half's tracker.
    held_out
        The evidence of each held-out trial.
    chance
        The accuracy of guessing in those trials.
    stretches
        For a model of the EEG alone, each trial's stretch, by listener and trial.
    """
    if not (trials := labelled(held_out)):
        return None
    first, second = _halves(trials)
    trackers = [(fit(second or first), first), (fit(first), second)]
    decided = [_known(decide(t, e).probabilities, e) for t, half in trackers for e in half]
    accuracy = np.concatenate(decided)
    measured = strength.measure(align_delays(trials))
    luck = stats.norm.isf(FINDING_LEVEL) * cross_validated_error(measured)
    clear = measured.d_prime > luck and (not stretches or _leads_in_stretches(trials, stretches))
    good = accuracy.mean() >= usable_accuracy(chance)
    blind = luck > strength.USUAL_D_PRIME * math.sqrt(trials[0].window)
    return Verdict(
        grade="at chance" if not clear else "usable" if good else "weak",
        accuracy=accuracy.mean(),
        window_accuracy=np.concatenate([_known(e.contending, e) for e in trials]).mean(),
        chance=chance,
        windows=len(accuracy),
        too_few=bool(not clear and (good or blind)),
    )


def _halves(trials: Sequence[Evidence]) -> tuple[list[Evidence], list[Evidence]]:
    """Split into every other trial; or a single one into its start and end, if both have labels."""
    if len(trials) == 1:
        middle = len(trials[0]) // 2
        trials = labelled([trials[0][:middle], trials[0][middle:]])
    return list(trials[::2]), list(trials[1::2])


def _leads_in_stretches(
    trials: Sequence[Evidence], stretches: Mapping[tuple[str, str], int]
) -> bool:
    """Tell whether a t test over stretches finds the attended talker ahead.

    A model of the EEG alone leans to one talker through a whole stretch of a recording, so its
    windows are not independent.
    """
    leads = defaultdict(list)
    for evidence in trials:
        rows = np.flatnonzero(evidence.valid & (evidence.attended != UNKNOWN))
        own = strength.centred(evidence)[0][rows, evidence.attended[rows]]
        leads[stretches[evidence.subject, evidence.trial]].append(own)
    means = np.array([np.concatenate(own).mean() for own in leads.values()])
    if len(means) < 2:
        return False
    return bool(
        means.mean() > stats.t.isf(FINDING_LEVEL, len(means) - 1) * _MUTUAL * stats.sem(means)
    )


def _known(values: Array, evidence: Evidence) -> Array:
    """Tell for each labelled window whether the attended talker leads."""
    return np.asarray(evidence.hits(values)[evidence.attended != UNKNOWN])
