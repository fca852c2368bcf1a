"""Choosing the channels, the reference and the bands of a model, from its training trials."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import compress

import numpy as np

from aadkit.core.channels import Position, are_unnamed, fold_case
from aadkit.core.errors import InputError
from aadkit.core.options import Options
from aadkit.core.progress import log
from aadkit.frontend.amplitudes import nominal_amplitudes, too_large
from aadkit.frontend.facts import TrialFacts, cap_of, channels_with_stimulus_artifacts, picked_in
from aadkit.frontend.settings import SUBBANDS, FrontendSettings
from aadkit.io.eeg import montages
from aadkit.io.eeg.montages import Cap

_EARS = "ears"  # among ``channels``, it stands for the electrodes around them
_FOR_AVERAGE = 8  # electrodes; the mean of fewer holds much of what each of them sees
_NEAR_MASTOIDS = [("p9", "p10"), ("tp7", "tp8"), ("t7", "t8")]


class Inputs(Options):
    """The kind of recording that a model was made for, and the settings that follow from it.

    Attributes
    ----------
    channels
        The EEG channels that the model reads. If they were chosen, they are in the order of that
        choice.
    candidates
        The channels among which they were chosen, if they were.
    recorded
        All the columns of the training EEG.
    places
        The name and the position of each of those, where it is known.
    optional
        The channels that a training recording lacked too.
    ignored
        The channels that are always interpolated: a prior reads them, and for this listener they
        carry a stimulus artifact.
    sizes
        For each channel, the nominal line length and amplitude against which it is judged.
    reference
        The channels whose mean is subtracted from all.
    sides
        The left and the right channels, if each side subtracts only its own reference channels.
    bands
        The edges of each pass band in Hz.
    eeg_rate, stream_rate
        The training recordings' sampling rates in Hz.
    audio, features, talkers
        Whether the streams were waveforms, their number of columns, and their number. A model that
        reads no speech has no ``features``.
    """

    channels: tuple[str, ...]
    recorded: tuple[str, ...] = ()
    places: tuple[tuple[str, Position], ...] = ()
    candidates: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()
    sizes: tuple[tuple[float, float], ...] = ()
    reference: tuple[str, ...]
    sides: tuple[tuple[str, ...], ...] = ()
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
        """The same inputs for recordings that may lack the candidates that were not chosen."""
        return self.model_copy(update={"candidates": ()})

    def narrowed(self, chosen: Sequence[str]) -> "Inputs":
        """Return the inputs for some of the candidates, which include any named reference."""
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
    """Find the channels, the reference and the bands that suit all of a fit's trials.

    Parameters
    ----------
    trials
        The facts about the training trials.
    settings
        What the user asked for.
    electrodes
        How many of the channels the model will read, if not all of them.
    """
    first = trials[0]
    check_one_kind_of_stream(trials)
    check_unnamed_widths(trials)
    recorded = _recorded(trials)
    channels = _usable_channels(trials, recorded, settings)
    reference = _reference(channels, settings.asked_reference, cap_of(trials), electrodes)
    if settings.each_side and electrodes:
        raise InputError(
            "electrodes cannot be chosen with frontend.each_side. Name them in frontend.channels."
        )
    return Inputs(
        channels=channels,
        recorded=recorded,
        places=tuple(montages.locate(cap_of(trials)).items()),
        optional=_optional(trials, channels),
        sizes=nominal_amplitudes_in(trials, channels, settings),
        reference=reference,
        sides=_sides(channels, reference, cap_of(trials)) if settings.each_side else (),
        bands=_bands(settings, min(settings.rate, *(trial.eeg_rate for trial in trials))),
        eeg_rate=first.eeg_rate,
        stream_rate=first.stream_rate,
        audio=first.audio,
        features=first.features,
        talkers=first.talkers,
    )


def inherit_inputs(
    prior: Inputs, trials: Sequence[TrialFacts], settings: FrontendSettings
) -> Inputs:
    """Take over a prior's channels, reference and bands for a new listener's trials."""
    first, stimulus_artifacts = trials[0], _unwanted_artifacts(trials, settings)
    own = {
        "recorded": _recorded(trials),
        "optional": _optional(trials, prior.channels),
        "ignored": tuple(name for name in prior.channels if name.casefold() in stimulus_artifacts),
        "sizes": nominal_amplitudes_in(trials, prior.channels, settings),
        "eeg_rate": first.eeg_rate,
        "stream_rate": first.stream_rate,
        "talkers": first.talkers,
    }
    return prior.settled.model_copy(update=own)


def channels_asked_for(trials: Sequence[TrialFacts], settings: FrontendSettings) -> set[str]:
    """Return, in lower case, the channels that the settings or else the trials choose by name.

    They are used even if they carry a stimulus artifact.
    """
    return (fold_case(settings.channels) or picked_in(trials)) - fold_case(settings.exclude)


def check_one_kind_of_stream(trials: Sequence[TrialFacts]) -> None:
    """Refuse trials of which some have audio and others features, or other features."""
    kinds = {describe_streams(t.audio, t.features): t.info for t in trials[::-1]}
    if len(kinds) > 1:
        (kind, one), (other_kind, other), *_ = sorted(kinds.items())
        raise InputError(
            f"The streams of {one} are {kind}, and those of {other} are {other_kind}. Give all "
            "trials one kind."
        )


def check_unnamed_widths(trials: Sequence[TrialFacts]) -> None:
    """Refuse EEG without names whose trials differ in width: nothing says which column lacks."""
    widths = {len(t.channels): t.info for t in trials[::-1] if are_unnamed(t.channels)}
    if len(widths) > 1:
        (few, one), *_, (many, other) = sorted(widths.items(), key=lambda item: item[0])
        raise InputError(
            f"The EEG of {one} has {few} columns and that of {other} has {many}, without names, so "
            "nothing says which channels are missing. Name the columns in the manifest's column "
            "'channels', or with channels= in Python."
        )


def nominal_amplitudes_in(
    trials: Sequence[TrialFacts], channels: Sequence[str], settings: FrontendSettings
) -> tuple[tuple[float, float], ...]:
    """Return the nominal line length and amplitude of each of these channels while it works.

    There are none if the trials have not been examined, or if no electrode is to be called noisy.
    """
    recordings = [
        (trial.amplitudes_of(channels), trial.unit) for trial in trials if trial.amplitudes
    ]
    if not (recordings and settings.noisy):
        return ()
    return tuple(map(tuple, np.transpose(nominal_amplitudes(recordings, settings.noisy)).tolist()))


def _recorded(trials: Sequence[TrialFacts]) -> tuple[str, ...]:
    """Return the channels of the first trial that has the most."""
    return max((trial.channels for trial in trials), key=len)


def _trial_counts(trials: Sequence[TrialFacts]) -> Counter[str]:
    """Count the trials that have each channel, by its name in lower case."""
    return Counter(name.casefold() for trial in trials for name in trial.channels)


def _optional(trials: Sequence[TrialFacts], channels: Sequence[str]) -> tuple[str, ...]:
    """Return the channels that some of the trials have and others lack."""
    held = _trial_counts(trials)
    return tuple(name for name in channels if 0 < held[name.casefold()] < len(trials))


def _unwanted_artifacts(trials: Sequence[TrialFacts], settings: FrontendSettings) -> set[str]:
    return fold_case(channels_with_stimulus_artifacts(trials)) - channels_asked_for(
        trials, settings
    )


def _usable_channels(
    trials: Sequence[TrialFacts], recorded: Sequence[str], settings: FrontendSettings
) -> tuple[str, ...]:
    """Return the channels that the settings ask for and that half of the trials have.

    Any that never work, or that carry a stimulus artifact, are left out.
    """
    held = _trial_counts(trials)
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
    kept = wanted - dropped - _unwanted_artifacts(trials, settings)
    if lacking := [trial.info for trial in trials if kept.isdisjoint(fold_case(trial.channels))]:
        raise InputError(
            f"The trials have no usable EEG channel in common: in {lacking[0]}, each is absent, "
            "bad, flat or noisy, or carries the sound. Check the files with `aadkit inspect`, and "
            "name their channels alike."
        )
    order = dict.fromkeys(name.casefold() for name in [*recorded, *cap_of(trials)])
    return tuple(spelt[name] for name in order if name in kept)


def _working(trial: TrialFacts, noisy: float) -> set[str]:
    large = too_large(trial.amplitudes_of(trial.channels), trial.unit, noisy)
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


def _sides(
    channels: Sequence[str], reference: Sequence[str], cap: Cap
) -> tuple[tuple[str, ...], ...]:
    """Return the left and the right channels, if each side that has any has a reference."""
    known = montages.sides(cap)
    found = {
        s: tuple(n for n in channels if known.get(n) == s) for s in (montages.LEFT, montages.RIGHT)
    }
    if not any(found.values()):
        raise InputError(
            "frontend.each_side needs to know the electrodes' sides. Give them positions, or names "
            "such as ELA and ERA, L1 and R1, or T7 and T8."
        )
    for side, names in found.items():
        if names and (len(names) < 2 or set(names).isdisjoint(reference)):
            raise InputError(
                f"frontend.each_side needs a reference and another electrode on the {side}, among "
                f"{' '.join(names)}. Change frontend.reference or frontend.channels."
            )
    return tuple(filter(None, found.values()))


def _mastoids(named: Mapping[str, str], cap: Cap) -> tuple[str, ...]:
    """Find the channels at the mastoids, or else beside them. ``named`` is keyed in lower case."""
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
