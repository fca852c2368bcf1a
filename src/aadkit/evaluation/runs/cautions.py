"""Sentences on where a study's runs differ from what the user may expect."""

from collections.abc import Iterator, Sequence

import numpy as np

from aadkit.core.display import counted, first_few
from aadkit.core.errors import InputError, error_context
from aadkit.core.trial import TrialInfo
from aadkit.evaluation.design import FitEntry
from aadkit.evaluation.runs.pools import Pools
from aadkit.evaluation.runs.splits import falls_short
from aadkit.frontend.caps import match_channels
from aadkit.frontend.facts import TrialFacts
from aadkit.frontend.inputs import Inputs
from aadkit.pipeline.sharing import EEG


def on_caps(inputs: Inputs, trials: Sequence[TrialFacts]) -> Iterator[tuple[str, str]]:
    """Yield a sentence for each test trial of another cap, and what it is matched by.

    That is "name" or "position". A trial that has too little in common with the model is refused.
    """
    for trial in trials:
        with error_context(trial.info):
            match = match_channels(inputs, trial.channels, (), trial.positions)
        if match.warning:
            yield match.warning, "name" if match.matrix is None else "position"


def on_trained_on(fit: FitEntry, trials: Sequence[TrialInfo], among: int) -> Iterator[str]:
    """Say which trials a saved decoder was fitted on, and refuse a study that has no others."""
    if len(trials) == among:
        raise InputError(
            f"{fit.saved} was fitted on all of these trials, so a score on them would say nothing. "
            "Test it on other recordings, or cross-validate these without --decoder."
        )
    if trials:
        yield (
            f"The saved decoder was fitted on {counted(len(trials), 'trial')} of these, which are "
            f"left out of every test: {first_few([f'{t.subject}/{t.trial}' for t in trials])}."
        )
    if fit.unchecked:
        yield (
            f"Whether {fit.saved} was fitted on these trials, listeners or sounds is unchecked, "
            "since an older file does not say. If it was, its accuracy is too high."
        )


def on_both_sets(pools: Pools) -> Iterator[str]:
    """Say where a separate test set has EEG of the training set, and under whose names."""
    if pools.tested == pools.training:
        return
    shared = pools.trials.pairs(EEG, pools.tested)[:, pools.training]
    pairs = [(pools.subject(i), pools.subject(pools.training[j])) for i, j in np.argwhere(shared)]
    if pairs:
        yield (
            f"The test set has the EEG of {counted(shared.any(axis=0).sum(), 'training trial')}. "
            "No model is trained on the EEG that it is tested on, so those are left out there."
        )
    if renamed := [f"{new} and {old}" for new, old in dict.fromkeys(pairs) if new != old]:
        yield (
            f"The test set and the training set have the same EEG under two names, as with "
            f"{renamed[0]}, who are taken for two people. Give each listener one name in both."
        )


def on_minutes(fit: FitEntry) -> Iterator[str]:
    """Name the listeners who have fewer minutes to train on than were asked for."""
    if fit.minutes and (short := [f for f in fit.folds if falls_short(f.minutes, fit.minutes)]):
        yield (
            f"Some folds of {first_few(dict.fromkeys(fold.subject for fold in short))} have under "
            f"{fit.minutes:g} minutes to train on, and use all that they have, which is "
            f"{min(fold.minutes for fold in short):.3g} at the least."
        )
