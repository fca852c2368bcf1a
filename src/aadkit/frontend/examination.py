"""A trial's facts, with those that take a look at every sample."""

from dataclasses import replace

import numpy as np

from aadkit.audio.separation.scores import summary
from aadkit.core.trial import Trial, eyes_alone
from aadkit.frontend.echoes import echoes
from aadkit.frontend.electrodes import Electrodes
from aadkit.frontend.facts import TrialFacts
from aadkit.frontend.gaps import GapBridge
from aadkit.frontend.resample import Resample, common_delay
from aadkit.frontend.settings import NOISY, FrontendSettings
from aadkit.frontend.stage import Chain

_UNTIL_FLAT = 0.5  # seconds; an electrode is not known to be flat from its first sample


def examine(trial: Trial) -> TrialFacts:
    """Describe a trial, and judge its electrodes as a new decoder's front end would."""
    settings, bad = FrontendSettings(), np.isin(trial.channels, trial.bads)
    judge = Electrodes(settings.rate, bad & ~bad.all(), NOISY)
    delay = common_delay([trial.eeg_rate], settings.rate)
    stages = [GapBridge(trial.eeg_rate, False), Resample(trial.eeg_rate, settings, delay), judge]
    Chain(stages)(trial.eeg)
    seen = max(judge.seen, 1)
    dead = bad | (judge.flat >= max(seen - _UNTIL_FLAT * settings.rate, seen / 2))
    eyes = eyes_alone(trial)
    return replace(
        TrialFacts.of(trial),
        unusable=tuple(name for name, out in zip(trial.channels, dead, strict=True) if out),
        usable=tuple((~dead * (1 - (judge.rebuilt + judge.lost) / seen)).tolist()),
        lost=judge.lost / seen,
        echoes=echoes(trial) if trial.has_streams else (),
        eyes=TrialFacts.of(eyes) if eyes else None,
        separation=tuple(summary(trial.separated)) if trial.separated else (),
    )
