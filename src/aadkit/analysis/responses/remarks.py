"""The warnings and notes that go with the TRFs, as plain sentences."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import pandas as pd

from aadkit.analysis.responses.clusters import ALPHA
from aadkit.core.channels import MICROVOLTS
from aadkit.core.display import first_few
from aadkit.core.study import Fold
from aadkit.frontend.facts import TrialFacts
from aadkit.pipeline.protocols import AUTO, PROTOCOLS, apart
from aadkit.pipeline.sharing import sharing_of

_MAX_SD_RATIO = 100.0  # times as large; heads and amplifiers differ by far less
_PLAUSIBLE_SD = (0.05, 1000.0)  # µV; the standard deviation that band-passed EEG can have


@dataclass
class Remarks:
    """Warnings of what may have spoiled a result, and notes on what was left out and why."""

    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def on_sharing(splits: Sequence[tuple[Sequence[TrialFacts], Sequence[Fold]]]) -> Iterator[str]:
    """Warn if reconstruction is tested on audio that it trains on, given each listener's folds."""
    tested = heard = unavoidable = 0
    for facts, folds in splits:
        trials, everyone = sharing_of(facts), range(len(facts))
        for fold in folds:
            tested += len(fold.test)
            for n in trials.heard(fold.test, fold.train):
                heard += 1
                unavoidable += len(trials.heard([n], apart(trials, PROTOCOLS[AUTO], everyone, [n])))
    if heard:
        remedy = "No split of these trials" if unavoidable == heard else "The default split"
        yield (
            f"The audio of {heard} of {tested} test trials was heard in training. A decoder can "
            f"memorise it, which flatters the reconstruction of either role. {remedy} avoids that."
        )


def on_reconstruction(alone: Sequence[str], correlations: pd.DataFrame) -> Iterator[str]:
    """Note the listeners who have one trial ``alone``, and the trials that have no null."""
    if alone:
        yield (
            f"Speech is not reconstructed for subject {first_few(alone)}: one trial leaves "
            "nothing to train on. Cut it into several rows of the manifest."
        )
    if bare := len(correlations[correlations["p"].isna()].groupby(["subject", "trial"])):
        yield f"{bare} trial(s) have no shifted null: they are too short, or their speech repeats."


def shared_unit(facts: Sequence[TrialFacts], listeners: pd.DataFrame) -> str:
    """Return the unit that every trial states; "" if they differ or the EEG's size belies it."""
    unit = facts[0].unit if len({trial.unit for trial in facts}) == 1 else ""
    return (
        "" if unit == MICROVOLTS and not listeners["eeg_sd"].between(*_PLAUSIBLE_SD).all() else unit
    )


def on_sizes(facts: Sequence[TrialFacts], listeners: pd.DataFrame) -> Iterator[str]:
    """Warn if the EEG's amplitude does not suit its stated unit, or listeners differ in unit."""
    sizes = listeners.set_index("subject")["eeg_sd"]
    if sizes.max() > _MAX_SD_RATIO * sizes.min():
        yield (
            f"The EEG's standard deviation is {sizes.max():.3g} for subject {sizes.idxmax()} and "
            f"{sizes.min():.3g} for subject {sizes.idxmin()}. Their files likely differ in unit, "
            "and the larger rules every mean over listeners. Convert them to one unit."
        )
    elif len({trial.unit for trial in facts}) > 1:
        yield "The trials do not all state the same unit. Check that their EEG is in one."
    elif facts[0].unit != shared_unit(facts, listeners):
        yield (
            f"The EEG's standard deviation is {sizes.median():.3g}, which cannot be microvolts, so "
            "the weights have no unit. Its files state none, or a wrong one."
        )


def on_channels(subject: str, absent: Sequence[str], partial: Sequence[str]) -> Iterator[str]:
    """Note a listener's channels that have no TRF, and those that rest on fewer trials."""
    if absent:
        yield (
            f"Subject {subject} has no fit at {first_few(absent)}: bad, flat, noisy or not "
            "recorded."
        )
    if partial:
        yield (
            f"For subject {subject}, the fit at {first_few(partial)} leaves out the trials in "
            "which the channel was bad, flat or noisy."
        )


def on_noise(unknown: Sequence[str]) -> Iterator[str]:
    """Note the listeners whose TRFs have no null distribution."""
    if unknown:
        yield (
            f"The noise in the responses of subject {first_few(unknown)} is unknown, so neither "
            "they nor the mean over listeners can have a peak or a difference. It is found by "
            "shifting the speech, and their trials are too short for that. Give longer trials, or "
            "shorten --lags."
        )


def on_conditions(count: int) -> str:
    """Say how several conditions were treated."""
    return (
        f"Each of the {count} conditions has responses of its own, whose p-values are multiplied "
        f"by {count} (Bonferroni). The decoder that reconstructs the speech is trained on all of "
        "them."
    )


def on_group(listeners: int, shared: int, channels: int, joined: bool) -> Iterator[str]:
    """Note what limits the cluster test.

    Parameters
    ----------
    listeners
        The number of listeners.
    shared, channels
        The number of channels that all of them have, and that any has.
    joined
        Whether any of the shared channels are neighbours.
    """
    if listeners < 2:
        yield "There is no cluster test: it is over listeners, and there is only one."
        return
    if not shared:
        yield "There is no cluster test: the listeners have no channel in common. Name them alike."
        return
    if (least := 0.5 ** (listeners - 1)) >= ALPHA:
        yield (
            f"With {listeners} listeners the cluster test cannot give a p below {least:g}, "
            "however large the difference. It takes six."
        )
    if shared < channels:
        yield (
            f"The difference is taken on the {shared} of {channels} channels that all listeners "
            "have. Other means are over the listeners who have each channel."
        )
    if not joined:
        yield "Too few channels have a position to be neighbours, so clusters span only lags."
