"""Examining a trial: its facts, with the quality of each electrode and any stimulus artifact."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from aadkit.audio.separation.crosstalk import separation_summary
from aadkit.core.lazy import LazyArray, lazy_column, lazy_slice, map_rows, read_all
from aadkit.core.trial import Trial, no_streams
from aadkit.frontend.amplitudes import AmplitudeMeter, nominal_amplitudes
from aadkit.frontend.eeg import PickChannels, quality_chain
from aadkit.frontend.facts import TrialFacts
from aadkit.frontend.settings import FrontendSettings
from aadkit.frontend.stage import Chain, Chunk, Collector, MaskedSignal
from aadkit.frontend.stimulus_artifacts import stimulus_artifact_channels
from aadkit.io.eeg.channel_types import EYES, named_kind
from aadkit.store.cache import Cache
from aadkit.store.digests import digest

_SETTINGS = FrontendSettings()
_UNTIL_FLAT = 0.5  # seconds; an electrode is not known to be flat from its first sample


def examine(trial: Trial, cache: Cache | None = None) -> TrialFacts:
    """Gather all the facts about a trial, in one pass over its samples.

    Each electrode is judged against its own amplitude in this trial, with the front end's default
    settings, so the findings are the same whichever model is fitted later. A long trial's resampled
    EEG is left in any ``cache``, for ``take_resampled``.
    """
    bad = np.isin(trial.channels, trial.bads)
    resampling, detector = quality_chain(_SETTINGS, trial.eeg_rate, bad & ~bad.all())
    meter = AmplitudeMeter(_SETTINGS.rate, len(bad))
    chain, collector = resampling + Chain([meter]), Collector()
    facts = TrialFacts.of(
        trial,
        stimulus_artifact_channels(trial) if trial.has_streams else (),
        lambda block: collector.add(chain.process(Chunk.of(block))),
    )
    resampled = collector.signal
    if cache and isinstance(trial.eeg_source, LazyArray):
        entry = {"samples": resampled.samples, "valid": resampled.valid}
        cache.put(f"examined {facts.key}", entry, {"stages": _signature(resampling)})
    amplitudes = np.where(bad, np.nan, meter.amplitudes())
    detector.nominal = nominal_amplitudes([(amplitudes, trial.unit)], _SETTINGS.noisy)
    for chunk in resampled.chunks():
        detector.process(chunk._replace(samples=chunk.samples.astype(float)))
    seen, eyes = max(detector.seen, 1), eyes_alone(trial)
    dead = bad | (detector.flat >= max(seen - _UNTIL_FLAT * detector.rate, seen / 2))
    return replace(
        facts,
        amplitudes=dict(zip(trial.channels, map(tuple, amplitudes.T.tolist()), strict=True)),
        unusable=tuple(name for name, out in zip(trial.channels, dead, strict=True) if out),
        usable=tuple((~dead * detector.working_share).tolist()),
        lost=detector.lost / seen,
        eyes=TrialFacts.of(eyes) if eyes else None,
        separation=tuple(separation_summary(trial.separated)) if trial.separated else (),
    )


@contextmanager
def take_resampled(facts: TrialFacts, chain: Chain, cache: Cache) -> Iterator[MaskedSignal | None]:
    """Yield what ``examine`` left of a trial if it is this chain's output, and then delete it."""
    pick, *stages = chain.stages
    found = cache.entry(key := f"examined {facts.key}")
    every_channel = list(range(len(facts.channels)))
    is_whole = isinstance(pick, PickChannels) and list(pick.indices) == every_channel
    if found and is_whole and found[1]["stages"] == _signature(Chain(stages)):
        yield MaskedSignal(found[0]["samples"], read_all(found[0]["valid"]))
    else:
        yield None
    cache.drop(key)


def _signature(chain: Chain) -> str:
    """Hash what the stages do. Their arrays follow from their other numbers."""
    plain = str | float | int
    return digest([[v for v in own.values() if isinstance(v, plain)] for own in chain.describe()])


def eyes_alone(trial: Trial) -> Trial | None:
    """Return the trial with its EOG channels for EEG and no streams, or None if it has none."""
    named = (item for item in enumerate(trial.channels) if named_kind(item[1]) == EYES)
    eyes = {**{name: lazy_column(trial.eeg_source, n) for n, name in named}, **trial.eye_sources}
    if not eyes:
        return None
    eeg = map_rows(lambda *columns: np.column_stack(columns), *eyes.values())
    return replace(
        trial,
        eeg_source=lazy_slice(eeg, 0, math.ceil(trial.duration * trial.eeg_rate)),
        stream_sources=no_streams(trial.talkers),
        channels=tuple(eyes),
        bads=(),
        eye_sources={},
    )
