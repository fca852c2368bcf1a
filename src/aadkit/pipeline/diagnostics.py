"""Diagnostics of a decoded trial: its delay, its electrodes, and whether it follows anyone."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from aadkit.core.attention import Array
from aadkit.core.evidence import Decisions
from aadkit.core.progress import log
from aadkit.core.trial import Trial, first_seconds
from aadkit.frontend.caps import match_channels
from aadkit.frontend.delays import Delay
from aadkit.frontend.inputs import Inputs
from aadkit.models.windows import score_windows, whole_windows
from aadkit.pipeline.feature_store import preprocess
from aadkit.pipeline.scorer import Scorer
from aadkit.trackers import strength
from aadkit.trackers.calibrated import Calibrated

NOBODY = 0.8  # the probability above which the EEG is said to follow nobody
_NAMED = 0.05  # the share of a trial for which a fault lasts before it is named
_REACH, _ENOUGH = 0.25, 300.0  # seconds


def delay_of(decisions: Decisions) -> Delay | None:
    """Return the tracker's last estimate of the delay, or None if it infers none."""
    if not len(decisions) or "delay" not in decisions.extras:
        return None
    return Delay(*(float(decisions.extras[name][-1]) for name in ("delay", "delay_error")))


def decision_warnings(decisions: Decisions) -> list[str]:
    """Warn of a clear delay, and of EEG that follows nobody for a part of the trial."""
    found = []
    if (delay := delay_of(decisions)) and delay.clear:
        found.append(
            f"{delay}, against the decoder's training. That is allowed for, but mending the timing "
            "would decode better."
        )
    nobody = decisions.extras.get("nobody", np.zeros(0)) > NOBODY
    if nobody.sum() > _NAMED * len(decisions):
        found.append(
            f"the EEG follows nobody in {nobody.mean():.0%} of the windows. The listener may have "
            "drifted off, the cap may be off, or EEG and sound may not belong together."
        )
    return found


def warn_of_electrodes(inputs: Inputs, trial: Trial, rebuilt: Array) -> None:
    """Say if a trial is of another cap, and name the channels that were often interpolated.

    ``rebuilt`` is the (channel,) share of the time for which each of the model's was.
    """
    match = match_channels(inputs, trial.channels, trial.bads, trial.positions)
    if match.warning:
        log.warning("%s", match.warning)
        rebuilt = np.where(match.absent, 0, rebuilt)
    pairs = zip(inputs.channels, rebuilt, strict=True)
    if named := [f"{name} ({share:.0%})" for name, share in pairs if share > _NAMED]:
        log.warning(
            "%s: bad, flat or noisy for this share of the time, and rebuilt from the other "
            "electrodes while half of them work: %s.",
            *(trial.info, ", ".join(named)),
        )


def measure_delay(scorer: Scorer, trials: Iterable[Trial]) -> Delay:
    """Measure one listener's delay against any model's training, without labels.

    The first minutes of the trials are scored at each delay, and the default tracker infers it.
    """
    model, settings, tracker = scorer.model, scorer.settings, Calibrated(nobody=0.0)
    found, left = Delay(0.0, np.inf), _ENOUGH
    for trial in trials:
        seconds = max(left, settings.window)
        whole = preprocess(
            scorer.frontend,
            trial if scorer.learner.lookahead else first_seconds(trial, seconds + 1),
        )
        signals = whole.between(0, round(seconds * whole.rate))
        reach = round(_REACH * signals.rate)
        evidence = score_windows(model, settings, signals, *whole_windows(signals, settings), reach)
        if model.scores_are_logits:  # theirs have no natural zero
            shifted = strength.shifted(evidence)
            evidence = replace(evidence, shifted=shifted - shifted.mean(axis=(1, 2), keepdims=True))
        step = tracker.start()
        found = delay_of(tracker.decisions(evidence, step(evidence, True))) or found
        tracker, left = tracker.carried(step), left - trial.duration
        if left <= 0:
            break
    return found
