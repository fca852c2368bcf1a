"""A trial's facts, with those that take a look at every sample."""

from dataclasses import replace

import numpy as np

from aadkit.audio.separation.scores import summary
from aadkit.core.storage import Cache
from aadkit.core.trial import Trial, eyes_alone
from aadkit.frontend.assembly import Frontend
from aadkit.frontend.echoes import echoes
from aadkit.frontend.electrodes import Electrodes, judge_in
from aadkit.frontend.facts import TrialFacts
from aadkit.frontend.gaps import GapBridge
from aadkit.frontend.resample import Resample, common_delay
from aadkit.frontend.settings import NOISY, FrontendSettings
from aadkit.frontend.stage import Chain, Output

_USUAL = FrontendSettings()
_UNTIL_FLAT = 0.5  # seconds; an electrode is not known to be flat from its first sample


def examine(trial: Trial, likely: Frontend | None = None, cache: Cache | None = None) -> TrialFacts:
    """Describe a trial, and judge its electrodes as a new decoder's front end would.

    If the front end that is ``likely`` to take the trial judges just so, its own stages do that.
    Their output is left in the ``cache``, and the EEG is read and resampled only once.
    """
    carrying = echoes(trial) if trial.has_streams else ()
    if not (likely and cache and _judges_alike(likely, trial)):
        chain = _judging(trial)
        return _with_findings(TrialFacts.of(trial, chain, echoes=carrying), trial, judge_in(chain))
    chain, output = likely.eeg_head(trial), Output()
    facts = TrialFacts.of(trial, lambda block: output.add(*chain(block)), echoes=carrying)
    likely.keep_eeg(facts, chain, output.whole, cache)
    return _with_findings(facts, trial, judge_in(chain))


def _judging(trial: Trial) -> Chain:
    rate, bad = trial.eeg_rate, np.isin(trial.channels, trial.bads)
    resample = Resample(rate, _USUAL, common_delay([rate], _USUAL.rate))
    return Chain(
        [GapBridge(rate, False), resample, Electrodes(_USUAL.rate, bad & ~bad.all(), NOISY)]
    )


def _judges_alike(frontend: Frontend, trial: Trial) -> bool:
    settings, inputs, rate = frontend.settings, frontend.inputs, trial.eeg_rate
    return (
        (settings.rate, settings.noisy, settings.zero_phase) == (_USUAL.rate, NOISY, False)
        and inputs.channels == trial.channels
        and not (trial.bads or inputs.candidates or inputs.bands[0][0] == 0)
        and frontend.delay(rate, trial.stream_rate) == common_delay([rate], _USUAL.rate)
    )


def _with_findings(facts: TrialFacts, trial: Trial, judge: Electrodes) -> TrialFacts:
    seen = max(judge.seen, 1)
    flat = judge.flat >= max(seen - _UNTIL_FLAT * judge.rate, seen / 2)
    dead = flat | np.isin(trial.channels, trial.bads)
    eyes = eyes_alone(trial)
    return replace(
        facts,
        unusable=tuple(name for name, out in zip(trial.channels, dead, strict=True) if out),
        usable=tuple((~dead * (1 - (judge.rebuilt + judge.lost) / seen)).tolist()),
        lost=judge.lost / seen,
        eyes=TrialFacts.of(eyes) if eyes else None,
        separation=tuple(summary(trial.separated)) if trial.separated else (),
    )
