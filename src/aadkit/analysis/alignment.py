"""Finds the lag at which the EEG follows the sound, by cross-correlation.

A timing offset is the usual cause of results at chance.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
from scipy import signal, stats

from aadkit.analysis.inspection import by_subject
from aadkit.core.attention import UNKNOWN, Array
from aadkit.core.errors import InputError
from aadkit.core.lazy import read_all
from aadkit.core.progress import with_progress
from aadkit.core.study import Entry, Study
from aadkit.core.trial import GIVE_STREAMS
from aadkit.frontend.assembly import Frontend
from aadkit.frontend.delays import Delay
from aadkit.frontend.facts import TrialFacts
from aadkit.frontend.inputs import resolve_inputs
from aadkit.frontend.settings import FrontendSettings
from aadkit.frontend.signals import LazyList, Signals
from aadkit.frontend.speech import FEATURES
from aadkit.frontend.speech.gammatone import ENVELOPE
from aadkit.models.linear import offsets
from aadkit.models.linear.cross_covariance import CrossCovariance, Whitener
from aadkit.models.linear.forward import FRONTEND, ForwardOptions
from aadkit.models.linear.model import solve_shrunk
from aadkit.pipeline.protocols import AUTO, PROTOCOLS, inner_split
from aadkit.pipeline.sharing import sharing_of

_RESPONSE_LAGS = (0.0, 0.3)  # seconds after the sound, where cortical responses lie
_TYPICAL_LATENCY = 0.12
_LATENCY_SD = 0.02  # seconds by which listeners' own responses differ
_PEAK_THRESHOLD = 6.0  # robust deviations above the other lags


@dataclass(frozen=True)
class LagSweep:
    """The multiple correlation of the speech with all EEG channels, at each lag.

    Attributes
    ----------
    lags : (lag,)
        The seconds of EEG after the sound.
    curves
        The (lag,) correlation of each listener.
    """

    lags: Array
    curves: dict[str, Array]

    @property
    def mean(self) -> Array:
        """The (lag,) mean of the listeners' curves."""
        return np.asarray(np.mean(list(self.curves.values()), axis=0))

    def verdict(self, curve: Array) -> str:
        """Say where a (lag,) curve peaks, and what to do about it."""
        lag = self.lags[curve.argmax()]
        if curve.max() - np.median(curve) <= _PEAK_THRESHOLD * stats.median_abs_deviation(
            curve, scale="normal"
        ):
            return (
                "no clear peak; the response is weak, there is too little data, a sampling rate is "
                "slightly wrong, or the files do not belong together."
            )
        if _RESPONSE_LAGS[0] <= lag <= _RESPONSE_LAGS[1]:
            return (
                f"tracking peaks {1000 * lag:.0f} ms after the sound. That is where responses lie, "
                "but an offset of up to 150 ms would not show in it."
            )
        return (
            f"tracking peaks at {1000 * lag:+.0f} ms, not 0 to 300 ms after the sound. "
            f"Add about {lag - _TYPICAL_LATENCY:+.2f} s to eeg_start."
        )


def sweep_lags(study: Study, facts: list[TrialFacts], reach: float = 3.0) -> LagSweep:
    """Cross-correlate each listener's EEG with the attended speech, within ± ``reach`` seconds.

    Where attention is unknown, the mean of all talkers stands for the attended one. ``facts`` are
    those of the study's trials, in their order.
    """
    if not all(trial.features for trial in facts):
        raise InputError(
            f"{study.source} has no streams to align the EEG with. {GIVE_STREAMS}, or leave out "
            "--alignment."
        )
    settings = FrontendSettings()
    max_lag = round(reach * settings.rate)
    entries = {trial.key: entry for trial, entry in zip(facts, study.entries, strict=True)}
    curves = {}
    for subject, trials in with_progress(by_subject(facts).items(), "Sweeping listeners"):
        frontend = Frontend(settings, resolve_inputs(trials, settings), ENVELOPE)
        cross, covariance, power = np.zeros(()), np.zeros(()), 0.0
        for trial in trials:
            signals = frontend.run(entries[trial.key].read())
            talkers, labels = read_all(signals.speech).mean(axis=2), signals.labels
            speech = talkers[np.arange(len(labels)), labels]
            speech = np.where(labels == UNKNOWN, talkers.mean(axis=1), speech) * signals.valid
            eeg = read_all(signals.eeg).astype(float)
            padded = np.pad(eeg, ((max_lag, max_lag), (0, 0)))
            cross = cross + signal.fftconvolve(padded, speech[::-1, None], "valid", axes=0)
            covariance, power = covariance + eeg.T @ eeg, power + float(speech @ speech)
        explained = (solve_shrunk(covariance, cross.T, 0.01) * cross.T).sum(axis=0)
        curves[subject] = np.sqrt(explained / max(power, 1e-30))
    return LagSweep(np.arange(-max_lag, max_lag + 1) / settings.rate, curves)


def relative_offsets(study: Study, facts: Sequence[TrialFacts]) -> list[str]:
    """Estimate relative timing offsets, and return them as sentences.

    Each recording is compared with its listener's others. If all trials have the same channels and
    kind of streams, each listener is also compared with the other listeners.
    """
    settings, options = FrontendSettings.parse(FRONTEND), ForwardOptions()
    lags, reach = options.lags(settings.rate), round(options.max_delay * settings.rate)
    entries = {trial.key: entry for trial, entry in zip(facts, study.entries, strict=True)}
    same_inputs = (
        len({(frozenset(trial.channels), trial.audio, trial.features) for trial in facts}) == 1
    )
    lines, covariances, whitener = [], {}, None
    for subject, trials in with_progress(by_subject(facts).items(), "Comparing recordings"):
        inputs = resolve_inputs(facts if same_inputs else trials, settings)
        frontend = Frontend(settings, inputs, FEATURES[settings.speech])
        signals = LazyList(
            [cache(partial(_preprocess, frontend, entries[trial.key])) for trial in trials]
        )
        folds = inner_split(sharing_of(trials), PROTOCOLS[AUTO])
        found = offsets.find(signals, [trial.info for trial in trials], lags, reach, folds)[0]
        lines += [
            f"Late (+) or early (-) against the listener's others: {offset}." for offset in found
        ]
        if same_inputs and (whitener := whitener or Whitener.of(signals, lags, reach)):
            named = {offset.trial: offset for offset in found}
            aligned = (
                offsets.shift_speech(trial, named.get(trial.info.trial)) for trial in signals
            )
            covariances[subject] = CrossCovariance.pooled(
                list(map(whitener.cross_covariance, aligned))
            )
    lines = lines or ["No labelled recording's timing clearly differs from its listener's others'."]
    if whitener and len(covariances := {s: own for s, own in covariances.items() if own.rows}) > 1:
        rows = offsets.measure(whitener, list(covariances.values())) / settings.rate
        delays = (Delay(start, float(np.hypot(error, _LATENCY_SD))) for start, _, error in rows)
        pairs = zip(covariances, delays, strict=True)
        lines += [
            f"{s}, against the other listeners: {delay}." for s, delay in pairs if delay.clear
        ]
    return [*lines, "An offset that all share shows only against a decoder: add --against MODEL."]


def _preprocess(frontend: Frontend, entry: Entry) -> Signals:
    return frontend.run(entry.read())
