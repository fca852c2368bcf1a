"""What the front end does, and what it expects to be given."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import compress
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from aadkit.core.channels import are_unnamed
from aadkit.core.errors import InputError
from aadkit.core.options import Options
from aadkit.core.progress import log
from aadkit.frontend.amplitudes import baseline_amplitudes, too_large
from aadkit.frontend.facts import TrialFacts, cap_of, channels_with_stimulus_artifacts, picked_in
from aadkit.io.eeg import montages
from aadkit.io.eeg.montages import Cap

SUBBANDS = {
    "delta": (0.5, 4.0),
    "theta": (4.0, 8.0),
    "alpha": (8.0, 13.0),
    "beta": (13.0, 30.0),
    "gamma": (30.0, 50.0),
}
NOISY = 4.0  # times as restless as usual, past which an electrode fails
NOT_STREAMABLE_ZERO_PHASE = "its filters run both ways, so turn frontend.zero_phase off"
_EARS = "ears"  # among ``channels``, it stands for the electrodes around them
_FOR_AVERAGE = 8  # electrodes; the mean of fewer holds much of what each of them sees
_NEAR_MASTOIDS = [("p9", "p10"), ("tp7", "tp8"), ("t7", "t8")]


class FrontendSettings(Options):
    """The table ``[frontend]``. docs/settings.md explains each field."""

    rate: float = Field(64.0, ge=8, le=1024)
    band: tuple[float, float] = (1.0, 9.0)
    order: int = Field(2, ge=1, le=8)
    subbands: bool = False
    reference: Literal["auto", "average", "mastoids", "none"] | tuple[str, ...] = "auto"
    scaling: Literal["running", "channel", "none"] = "running"
    clip: float = Field(5.0, ge=0)
    noisy: float = Field(NOISY, ge=0)
    centre: float = Field(0.0, ge=0)
    zero_phase: bool = False
    speech: str = "envelope"
    checkpoint: str = "facebook/wav2vec2-large-robust-ft-libri-960h"
    layer: int = Field(14, ge=0)
    components: int = Field(64, ge=1)
    channels: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _band_fits(self) -> Self:
        if not 0 <= self.band[0] < self.band[1] < self.rate / 2:
            raise ValueError(f"band must rise and end below half the rate, {self.rate / 2:g} Hz")
        return self

    def asked_for(self, trials: Sequence[TrialFacts]) -> set[str]:
        """The channels that the user has chosen by name, here or else in the trials, in lower
        case. They are used even if they carry the sound."""
        return (fold_case(self.channels) or picked_in(trials)) - fold_case(self.exclude)


class Inputs(Options):
    """The recordings that a model was made for, and the settings that follow from them.

    ``recorded`` are the training EEG's columns, of which the model reads ``channels``. If those
    were chosen among ``candidates``, they are in the order of that choice. A model that reads no
    speech has no ``features``. A recording may lack the ``optional`` channels, as one in the
    training did. The ``ignored`` ones are always rebuilt: a prior reads them, and for this listener
    they carry the sound. ``sizes`` has the step and the swing that each channel is judged against.
    """

    channels: tuple[str, ...]
    recorded: tuple[str, ...] = ()
    candidates: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()
    sizes: tuple[tuple[float, float], ...] = ()
    reference: tuple[str, ...]
    bands: tuple[tuple[float, float], ...]
    eeg_rate: float
    stream_rate: float
    audio: bool
    features: int
    talkers: int

    @property
    def averaged(self) -> bool:
        """Whether the reference is the mean of whichever channels are read."""
        return set(self.reference) == set(self.channels)

    @property
    def settled(self) -> "Inputs":
        """For recordings that need have none of the candidates that were not chosen."""
        return self.model_copy(update={"candidates": ()})

    def narrowed(self, chosen: Sequence[str]) -> "Inputs":
        """For some of the candidates, which include any named reference."""
        reference = tuple(chosen) if self.averaged else self.reference
        sizes = tuple(self.sizes[self.channels.index(name)] for name in chosen if self.sizes)
        update = {"channels": tuple(chosen), "reference": reference, "sizes": sizes}
        return self.model_copy(update=update)


def describe_streams(audio: bool, features: int) -> str:
    """Name a kind of stream for a message."""
    return "audio" if audio else f"arrays of {features} feature(s)"


def resolve_inputs(
    trials: Sequence[TrialFacts], settings: FrontendSettings, electrodes: int | None = None
) -> Inputs:
    """Find the channels, reference and bands that suit all these trials, for a model that reads
    all of the channels or so many ``electrodes`` among them."""
    first = trials[0]
    for other in trials:
        if (other.audio, other.features) != (first.audio, first.features):
            raise InputError(
                f"The streams of {first.info} are {describe_streams(first.audio, first.features)}"
                f", and those of {other.info} are {describe_streams(other.audio, other.features)}"
                ". Give one model one kind."
            )
    check_columns(trials)
    recorded = _recorded(trials)
    channels = _usable_channels(trials, recorded, settings)
    return Inputs(
        channels=channels,
        recorded=recorded,
        optional=_optional(trials, channels),
        sizes=sizes_in(trials, channels, settings),
        reference=_reference(channels, settings.reference, cap_of(trials), electrodes),
        bands=_bands(settings, min(settings.rate, *(trial.eeg_rate for trial in trials))),
        eeg_rate=first.eeg_rate,
        stream_rate=first.stream_rate,
        audio=first.audio,
        features=first.features,
        talkers=len(first.stream_keys),
    )


def inherit_inputs(
    prior: Inputs, trials: Sequence[TrialFacts], settings: FrontendSettings
) -> Inputs:
    """A prior's channels, reference and bands, for recordings like these of a new listener."""
    first, stimulus_artifacts = trials[0], _unwanted_echoes(trials, settings)
    own = {
        "recorded": _recorded(trials),
        "optional": _optional(trials, prior.channels),
        "ignored": tuple(name for name in prior.channels if name.casefold() in stimulus_artifacts),
        "sizes": sizes_in(trials, prior.channels, settings),
        "eeg_rate": first.eeg_rate,
        "stream_rate": first.stream_rate,
        "talkers": len(first.stream_keys),
    }
    return prior.settled.model_copy(update=own)


def check_columns(trials: Sequence[TrialFacts]) -> None:
    """Refuse EEG without names whose trials differ in width: nothing says which column lacks."""
    widths = {len(t.channels): t.info for t in trials[::-1] if are_unnamed(t.channels)}
    if len(widths) > 1:
        (few, one), *_, (many, other) = sorted(widths.items(), key=lambda item: item[0])
        raise InputError(
            f"The EEG of {one} has {few} columns and that of {other} has {many}, without names, so "
            "nothing says which channels are missing. Name the columns in the manifest's column "
            "'channels', or with channels= in Python."
        )


def fold_case(names: Iterable[str]) -> set[str]:
    """Channel names match in any letter case: caps write FP1 or Fp1."""
    return {name.casefold() for name in names}


def sizes_in(
    trials: Sequence[TrialFacts], channels: Sequence[str], settings: FrontendSettings
) -> tuple[tuple[float, float], ...]:
    """The step and the swing of each of these channels while it works. There are none if the
    trials have not been examined, or no electrode is to be called noisy."""
    recordings = [(trial.sizes_of(channels), trial.unit) for trial in trials if trial.sizes]
    if not (recordings and settings.noisy):
        return ()
    return tuple(map(tuple, np.transpose(baseline_amplitudes(recordings, settings.noisy)).tolist()))


def _recorded(trials: Sequence[TrialFacts]) -> tuple[str, ...]:
    """The columns of the first trial that has most."""
    return max((trial.channels for trial in trials), key=len)


def _held(trials: Sequence[TrialFacts]) -> Counter[str]:
    """How many of the trials have each channel, by its name in lower case."""
    return Counter(name.casefold() for trial in trials for name in trial.channels)


def _optional(trials: Sequence[TrialFacts], channels: Sequence[str]) -> tuple[str, ...]:
    """Those that some of the trials have, and others lack."""
    held = _held(trials)
    return tuple(name for name in channels if 0 < held[name.casefold()] < len(trials))


def _unwanted_echoes(trials: Sequence[TrialFacts], settings: FrontendSettings) -> set[str]:
    return fold_case(channels_with_stimulus_artifacts(trials)) - settings.asked_for(trials)


def _usable_channels(
    trials: Sequence[TrialFacts], recorded: Sequence[str], settings: FrontendSettings
) -> tuple[str, ...]:
    """Those that the settings ask for and that half of the trials have, less any that never work
    or that carry the sound."""
    held = _held(trials)
    common = {name for name, count in held.items() if 2 * count >= len(trials)}
    named = fold_case(settings.channels)
    if _EARS in named - set(held):
        named = named - {_EARS} | fold_case(montages.around_ears(cap_of(trials))) & common
    if absent := named - common:
        raise InputError(
            f"frontend.channels (or --candidates) names {sorted(absent)}, which most trials lack. "
            f"Choose among: {', '.join(sorted(common))}."
        )
    if absent := fold_case(settings.exclude) - set(held):
        log.warning("frontend.exclude names %s, which no trial has.", ", ".join(sorted(absent)))
    wanted = (named or set(held)) - fold_case(settings.exclude)
    spelt = {name.casefold(): name for name in [*cap_of(trials), *recorded]}
    working = set.union(*(_working(trial, settings.noisy) for trial in trials))
    working |= fold_case(
        channels_with_stimulus_artifacts(trials)
    )  # however large, these have a rule of their own
    if dropped := wanted - (common & working):
        names = ", ".join(sorted(spelt[name] for name in dropped))
        log.warning("Leaving out absent, bad, flat or noisy channels: %s.", names)
    kept = wanted - dropped - _unwanted_echoes(trials, settings)
    if lacking := [trial.info for trial in trials if kept.isdisjoint(fold_case(trial.channels))]:
        raise InputError(
            f"The trials have no usable EEG channel in common: in {lacking[0]}, each is absent, "
            "bad, flat or noisy, or carries the sound. Check the files with `aadkit inspect`, and "
            "name their channels alike."
        )
    order = dict.fromkeys(name.casefold() for name in [*recorded, *cap_of(trials)])
    return tuple(spelt[name] for name in order if name in kept)


def _working(trial: TrialFacts, noisy: float) -> set[str]:
    large = too_large(trial.sizes_of(trial.channels), trial.unit, noisy)
    return fold_case(compress(trial.channels, ~large)) - fold_case(trial.unusable)


def _reference(
    channels: tuple[str, ...], reference: str | tuple[str, ...], cap: Cap, electrodes: int | None
) -> tuple[str, ...]:
    named = {name.casefold(): name for name in channels}
    if not isinstance(reference, str):
        if absent := fold_case(reference) - set(named):
            raise InputError(f"frontend.reference names {sorted(absent)}, which the EEG lacks.")
        return tuple(named[name.casefold()] for name in reference)
    if reference == "auto":
        few = (electrodes or len(channels)) < _FOR_AVERAGE
        return () if few or montages.are_close(cap, channels) else channels
    if reference == "mastoids":
        if found := _mastoids(named, cap):
            return found
        log.warning("No channels at or near the mastoids: the reference is the average.")
    # Subtracting the average from one or two channels would erase most of the signal.
    return () if reference == "none" or len(channels) < 3 else channels


def _mastoids(named: Mapping[str, str], cap: Cap) -> tuple[str, ...]:
    """The channels at the mastoids, or else beside them. ``named`` is keyed in lower case."""
    ears = [] if montages.is_numbered(cap) else [("a1", "a2")]
    for pair in [("m1", "m2"), *ears, ("tp9", "tp10")]:
        if set(pair) <= set(named):
            return tuple(named[name] for name in pair)
    standard = (pair for pair in _NEAR_MASTOIDS if set(pair) <= set(named))
    near = tuple(map(named.__getitem__, next(standard, ()))) or montages.near_mastoids(cap, named)
    if near:
        log.warning("No mastoid channels: the reference is %s and %s.", *near)
    return near


def _bands(settings: FrontendSettings, rate: float) -> tuple[tuple[float, float], ...]:
    if not settings.subbands:
        return (settings.band,)
    if above := [name for name, (_, high) in SUBBANDS.items() if high >= rate / 2]:
        log.warning("Leaving out bands past %g Hz (Nyquist): %s.", rate / 2, ", ".join(above))
    return tuple(band for name, band in SUBBANDS.items() if name not in above)
