"""Channel selection: choosing a fit's electrodes from its training trials alone."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from aadkit.core.errors import InputError
from aadkit.core.trial import GIVE_STREAMS
from aadkit.frontend.assembly import Frontend
from aadkit.frontend.facts import TrialFacts
from aadkit.frontend.inputs import Inputs, resolve_inputs
from aadkit.models.linear import forward_selection
from aadkit.pipeline.config import Learner
from aadkit.pipeline.feature_store import FeatureStore
from aadkit.pipeline.scorer import shape_of
from aadkit.store.arrays import Arrays
from aadkit.store.cache import Cache
from aadkit.store.digests import digest

_MAX_INTERPOLATED = 0.1  # of a listener's time


def inputs_for(learner: Learner, trials: Sequence[TrialFacts]) -> Inputs:
    """Return the inputs that suit these trials, with candidates if electrodes are to be chosen."""
    count = learner.settings.electrodes
    inputs = resolve_inputs(_as_read(learner, trials), learner.settings.frontend, count)
    if count is None:
        return inputs
    if count > len(inputs.channels):
        raise InputError(
            f"electrodes is {count}, and there are only {len(inputs.channels)} to choose from: "
            f"{' '.join(inputs.channels)}. Ask for fewer, or name more candidates."
        )
    if inputs.averaged and count == 1:  # its own mean would erase it
        inputs = inputs.model_copy(update={"reference": ()})
    if count < fewest(inputs):
        raise InputError(
            f"electrodes is {count}, and the reference takes {len(inputs.reference)} of them. Ask "
            "for more, or change frontend.reference."
        )
    return inputs.model_copy(update={"candidates": inputs.channels})


def _as_read(learner: Learner, trials: Sequence[TrialFacts]) -> Sequence[TrialFacts]:
    """Return the trials with the streams that the model needs, or without those that it ignores."""
    if not learner.model.family.reads_speech:
        if single := [trial.info for trial in trials if trial.mismatched]:
            raise InputError(
                f"Model {learner.model.label} tells talkers apart from the EEG alone, and "
                f"{single[0]} has only one. Choose a model that reads speech, such as default."
            )
        return [trial.without_streams(trial.talkers) for trial in trials]
    if bare := [trial.info for trial in trials if not trial.features]:
        own = " If yours does so too, declare reads_speech = False." if learner.model.own else ""
        raise InputError(
            f"Model {learner.model.label} compares the EEG with speech, and {bare[0]} has no "
            f"streams. {GIVE_STREAMS}, or decode the side from the EEG alone with --model csp.{own}"
        )
    return trials


def fewest(inputs: Inputs) -> int:
    """Return the least number of electrodes that gives a signal under the inputs' reference."""
    return 2 if inputs.averaged else len(inputs.reference) + 1


def choose_electrodes(
    learner: Learner, frontend: Frontend, groups: Sequence[Sequence[TrialFacts]], cache: Cache
) -> Frontend:
    """Choose electrodes by greedy forward selection, and return the front end for them.

    Parameters
    ----------
    learner
        Its settings give the number of electrodes. If they ask for none, nothing is chosen.
    frontend
        The front end for all the candidates.
    groups
        Groups of prepared trials. The electrodes are those that best serve a model for each group.
    cache
        The cache of the feature store.
    """
    inputs, count = frontend.inputs, learner.settings.electrodes
    if not (count and inputs.candidates):
        return frontend
    store = FeatureStore(FeatureStore(frontend, cache).fit(groups[0]).for_training, cache)
    shape = shape_of(learner.settings, store.frontend)
    criterion = (
        forward_selection.tracking_criterion
        if learner.model.family.reads_speech
        else forward_selection.contrast_criterion
    )

    def search() -> Arrays:
        criteria = [criterion(store.each(group), shape, cache) for group in groups]
        # One that is interpolated as the mean of the others would pass for an ideal reference.
        shares = [np.mean(list(map(store.interpolated, group)), axis=0) for group in groups]
        sound = np.max(shares, axis=0) <= _MAX_INTERPOLATED
        first = [] if inputs.averaged else list(map(inputs.channels.index, inputs.reference))
        order = forward_selection.forward_select(
            criteria, count, first=first, averaged=inputs.averaged, sound=sound
        )
        return {"order": np.array(order)}

    trials = sorted(sorted(store.each(group).keys) for group in groups)
    key = digest("electrodes", trials, count, criterion.__name__)
    return narrowed(frontend, [inputs.channels[n] for n in cache.memo(key, search)["order"]])


def narrowed(frontend: Frontend, channels: Sequence[str]) -> Frontend:
    """Return the front end for some of its candidates."""
    return replace(frontend, inputs=frontend.inputs.narrowed(channels))
