"""What a speech feature is: a list of stages for one talker's stream."""

from collections.abc import Callable
from dataclasses import dataclass

from aadkit.frontend.filters import BandPass, normalisation
from aadkit.frontend.resample import Resample
from aadkit.frontend.settings import FrontendSettings
from aadkit.frontend.stage import Stage
from aadkit.store.cache import Cache
from aadkit.store.digests import digest


@dataclass(frozen=True)
class StreamFormat:
    """A talker's stream as it arrives. ``delay`` is the one that resampling gives it and the EEG
    alike, in samples of the working rate."""

    settings: FrontendSettings
    rate: float
    columns: int
    audio: bool
    delay: int = 0


def settings_key(source: StreamFormat) -> str:
    """Stands for all settings, since most stages depend on several."""
    return digest(source.settings.model_dump(), source.delay)


@dataclass(frozen=True, eq=False)
class Feature:
    """How to get one kind of feature.

    Attributes:
        stages: from the stream to the working rate.
        needs_audio: if so, streams that are features already pass as they are.
        lookahead: seconds; results are marked with it.
        key: stands for what its stages compute, up to any that is fitted.
        cache: where to keep that, if not with the run.
        slowest: the lowest rate on the way, which the resampler's delay must suit.
        name: what files call it, if it is not registered.
    """

    stages: Callable[[StreamFormat], list[Stage]]
    needs_audio: bool = False
    lookahead: float = 0.0
    key: Callable[[StreamFormat], str] = settings_key
    cache: Callable[[], Cache] | None = None
    slowest: Callable[[StreamFormat], float] = lambda source: source.rate
    name: str = ""


def with_eeg_filters(source: StreamFormat, *first: Stage) -> list[Stage]:
    """These stages, and then the resampling, band-pass and scaling that the EEG gets."""
    settings = source.settings
    return [
        *first,
        Resample(first[-1].rate_out if first else source.rate, settings, source.delay),
        BandPass(settings, (settings.band,)),
        *normalisation(settings),
    ]


PASS_THROUGH = Feature(with_eeg_filters)
NO_SPEECH = Feature(lambda source: [])  # for a model that reads no speech
