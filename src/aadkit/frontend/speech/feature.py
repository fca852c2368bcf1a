"""The definition of a speech feature: the stages that compute it from one talker's stream."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from aadkit.core.attention import Array
from aadkit.frontend.filters import BandPass, normalisation
from aadkit.frontend.resample import Resample
from aadkit.frontend.settings import FrontendSettings
from aadkit.frontend.stage import Stage
from aadkit.store.arrays import Arrays


@dataclass(frozen=True)
class StreamFormat:
    """A talker's stream as it arrives, with the settings for its preprocessing.

    Attributes
    ----------
    settings
        Those of the front end.
    rate, columns, audio
        The stream's sampling rate in Hz, its width, and whether it is a waveform.
    delay
        The delay that resampling gives it and the EEG alike, in samples of the working rate.
    device
        The torch device for a feature that has a network.
    """

    settings: FrontendSettings
    rate: float
    columns: int
    audio: bool
    delay: int = 0
    device: str = "cpu"


def all_settings(source: StreamFormat) -> tuple[object, ...]:
    """Return every setting and the delay as JSON values, since most stages depend on several."""
    return source.settings.model_dump(), source.delay


@dataclass(frozen=True, eq=False)
class Feature:
    """The recipe for one kind of speech feature.

    Attributes
    ----------
    stages
        Makes the stages that learn nothing. Without a ``tail`` they end at the working rate.
    needs_audio
        If so, streams that are features already pass through in its place.
    lookahead
        The seconds of later sound that it depends on. Results are marked with it.
    learn, tail
        For a feature that is fitted inside the fold: the function that estimates arrays from blocks
        of the output of ``stages``, and the one that makes the last stages from those arrays.
    depends_on
        Lists, as JSON values, all that the output of ``stages`` depends on besides the stream.
    cache_folder
        Gives the folder for that output, if it is to outlast the run.
    pin
        Fills in the settings that come from outside, such as a checkpoint's revision, for a fit.
    uses_device
        Whether it computes on a torch device.
    lowest_rate
        Gives the lowest sampling rate on the way in Hz, which the resampler's delay must suit.
    name
        What model files call it, if it is not registered.
    """

    stages: Callable[[StreamFormat], list[Stage]]
    needs_audio: bool = False
    lookahead: float = 0.0
    learn: Callable[[FrontendSettings, Iterable[Array]], Arrays] | None = None
    tail: Callable[[StreamFormat, Arrays], list[Stage]] | None = None
    depends_on: Callable[[StreamFormat], tuple[object, ...]] = all_settings
    cache_folder: Callable[[], Path] | None = None
    pin: Callable[[FrontendSettings], FrontendSettings] | None = None
    uses_device: bool = False
    lowest_rate: Callable[[StreamFormat], float] = lambda source: source.rate
    name: str = ""


def with_eeg_filters(source: StreamFormat, *first: Stage) -> list[Stage]:
    """Return these stages, and then the resampling, band-pass and normalisation of the EEG."""
    settings = source.settings
    return [
        *first,
        Resample(first[-1].rate_out if first else source.rate, settings, source.delay),
        # Of a constant stream only rounding is left, which the normalisation brings to full scale.
        BandPass(settings, (settings.band,), exact=True),
        *normalisation(settings),
    ]


PASS_THROUGH = Feature(with_eeg_filters)
NO_SPEECH = Feature(lambda source: [])  # for a model that reads no speech
