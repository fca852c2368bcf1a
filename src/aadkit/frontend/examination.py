"""A trial's facts, with those that take a look at every sample."""

import math
from dataclasses import replace

import numpy as np

from aadkit.audio.separation.crosstalk import summary
from aadkit.core.attention import Array
from aadkit.core.lazy import (
    Signal,
    block_slices,
    changed,
    lazy_column,
    lazy_slice,
    map_rows,
    unread,
)
from aadkit.core.trial import Trial, no_streams
from aadkit.frontend.amplitudes import AmplitudeMeter, baseline_amplitudes
from aadkit.frontend.assembly import Frontend
from aadkit.frontend.bad_channels import BadChannelDetector, Measuring
from aadkit.frontend.facts import TrialFacts
from aadkit.frontend.gaps import GapBridge
from aadkit.frontend.resample import Resample, common_delay
from aadkit.frontend.settings import NOISY, FrontendSettings
from aadkit.frontend.stage import Chain, Output
from aadkit.frontend.stimulus_artifacts import stimulus_artifact_channels
from aadkit.io.eeg.channel_types import EYES, named_kind
from aadkit.store.cache import Cache

_USUAL = FrontendSettings()
_UNTIL_FLAT = 0.5  # seconds; an electrode is not known to be flat from its first sample


def examine(trial: Trial, likely: Frontend | None = None, cache: Cache | None = None) -> TrialFacts:
    """Describe a trial, measure its electrodes, and judge each against its own size in it.

    If the front end that is ``likely`` to take the trial resamples just so, its own stages do that.
    Their output is left in the ``cache``, and the EEG is read and resampled only once.
    """
    likely = likely if likely and cache and _resamples_alike(likely, trial) else None
    head = likely.eeg_head(trial) if likely else _resampling(trial.eeg_rate)
    meter, output = AmplitudeMeter(_USUAL.rate, len(trial.channels)), Output()
    chain = Chain([*head.stages, Measuring(_USUAL.rate, meter)])
    carrying = stimulus_artifact_channels(trial) if trial.has_streams else ()
    facts = TrialFacts.of(
        trial, lambda block: output.add(*chain(block)), stimulus_artifacts=carrying
    )
    resampled = output.whole
    if likely and cache:
        likely.keep_eeg(trial, facts, resampled, cache)
    bad = np.isin(trial.channels, trial.bads)
    sizes = np.where(bad, np.nan, meter.sizes())
    own = baseline_amplitudes([(sizes, trial.unit)], NOISY)
    judge = _after(BadChannelDetector(_USUAL.rate, bad & ~bad.all(), NOISY, own), *resampled)
    named = dict(zip(trial.channels, map(tuple, sizes.T.tolist()), strict=True))
    return _with_findings(replace(facts, sizes=named), trial, judge)


def eyes_alone(trial: Trial) -> Trial | None:
    """The trial with its eye channels for EEG, and no streams. None if it has no such channel."""
    named = (item for item in enumerate(trial.channels) if named_kind(item[1]) == EYES)
    eyes = {name: lazy_column(trial.unread_eeg, n) for n, name in named} | dict(
        unread(trial, "eyes")
    )
    if not eyes:
        return None
    eeg = map_rows(lambda *columns: np.column_stack(columns), *eyes.values())
    eeg = lazy_slice(eeg, 0, math.ceil(trial.duration * trial.eeg_rate))
    silent = no_streams(trial.talkers)
    return changed(trial, eeg=eeg, streams=silent, channels=tuple(eyes), bads=(), eyes={})


def _resampling(rate: float) -> Chain:
    resample = Resample(rate, _USUAL, common_delay([rate], _USUAL.rate))
    return Chain([GapBridge(rate, False), resample])


def _resamples_alike(frontend: Frontend, trial: Trial) -> bool:
    settings, inputs, rate = frontend.settings, frontend.inputs, trial.eeg_rate
    return (
        (settings.rate, settings.zero_phase) == (_USUAL.rate, False)
        and inputs.channels == trial.channels
        and not (trial.bads or inputs.bands[0][0] == 0)
        and frontend.delay(rate, trial.stream_rate) == common_delay([rate], _USUAL.rate)
    )


def _after(judge: BadChannelDetector, samples: Signal, valid: Array) -> BadChannelDetector:
    """The judge, once it has seen these (time, channel) samples."""
    for rows in block_slices(samples):
        judge.process(samples[rows].astype(float), valid[rows])
    return judge


def _with_findings(facts: TrialFacts, trial: Trial, judge: BadChannelDetector) -> TrialFacts:
    seen = max(judge.seen, 1)
    flat = judge.flat >= max(seen - _UNTIL_FLAT * judge.rate, seen / 2)
    dead = flat | np.isin(trial.channels, trial.bads)
    eyes = eyes_alone(trial)
    return replace(
        facts,
        unusable=tuple(name for name, out in zip(trial.channels, dead, strict=True) if out),
        usable=tuple((~dead * judge.working / seen).tolist()),
        lost=judge.lost / seen,
        eyes=TrialFacts.of(eyes) if eyes else None,
        separation=tuple(summary(trial.separated)) if trial.separated else (),
    )
