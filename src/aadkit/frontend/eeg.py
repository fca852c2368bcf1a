"""The chains of stages that preprocess the EEG, in their order."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from aadkit.core.attention import Array
from aadkit.core.channels import Position, fold_case
from aadkit.core.errors import InputError
from aadkit.frontend.bad_channels import BadChannelDetector
from aadkit.frontend.blinks import RemoveBlinks
from aadkit.frontend.caps import MapChannels, match_channels
from aadkit.frontend.filters import BandPass, RemoveRunningMean, normalisation
from aadkit.frontend.gaps import GapBridge
from aadkit.frontend.inputs import Inputs
from aadkit.frontend.interpolation import InterpolateBads
from aadkit.frontend.resample import Resample, common_delay
from aadkit.frontend.settings import FrontendSettings
from aadkit.frontend.stage import Chain, Stage


class QualityChain(NamedTuple):
    """The one way in which electrodes are judged: in decoding, by ``inspect`` and on the page.

    Attributes
    ----------
    resampling
        Bridges gaps, and resamples the raw EEG to the working rate.
    detector
        Finds the bad channels in what that gives.
    """

    resampling: Chain
    detector: BadChannelDetector


def quality_chain(
    settings: FrontendSettings,
    rate: float,
    known_bad: Array,
    *,
    delay: int | None = None,
    keep_offset: bool = False,
) -> QualityChain:
    """Make fresh stages that judge the electrodes of one recording.

    Parameters
    ----------
    settings
        They give the working rate, and the factor at which an electrode is noisy.
    rate
        The recording's sampling rate in Hz.
    known_bad : (channel,)
        True for the channels that are bad from the start.
    delay
        The resampler's delay in working samples. By default it is the least that ``rate`` needs.
    keep_offset
        Whether each channel keeps its DC offset.
    """
    delay = common_delay([rate], settings.rate) if delay is None else delay
    resampling = Chain([GapBridge(rate, keep_offset), Resample(rate, settings, delay)])
    return QualityChain(resampling, BadChannelDetector(settings.rate, known_bad, settings.noisy))


class EegChains(NamedTuple):
    """One recording's stages, in three chains that depend more and more on the training trials.

    Attributes
    ----------
    resampling
        Picks the channels, bridges gaps and resamples, and maps another cap's channels to the
        model's. No fold changes it.
    filtering
        Detects bad channels, against their amplitudes in training, and band-passes.
    cleaning
        Interpolates the bad channels and removes blinks, both by the training covariance. Then it
        re-references and normalises.
    detector
        The stage of ``filtering`` that knows the state of each electrode.
    """

    resampling: Chain
    filtering: Chain
    cleaning: Chain
    detector: BadChannelDetector

    @property
    def whole(self) -> Chain:
        """All the stages, from the raw EEG to what a model reads."""
        return self.resampling + self.filtering + self.cleaning


def eeg_chains(
    settings: FrontendSettings,
    inputs: Inputs,
    precision: Array | None,
    *,
    channels: Sequence[str],
    bads: Sequence[str],
    positions: Mapping[str, Position] | None,
    rate: float,
    delay: int,
) -> EegChains:
    """Make fresh stages that take one recording's EEG to what a model reads.

    Parameters
    ----------
    settings, inputs
        Those of the front end.
    precision : (band, channel, channel) or None
        The inverse covariance of the training EEG, if it has been fitted.
    channels, bads, positions
        The name of each column of the recording, those that are known to be bad, and any positions
        from its file.
    rate
        The recording's sampling rate in Hz.
    delay
        The resampler's delay in working samples.
    """
    match = match_channels(inputs, channels, bads, positions)
    top = max(high for _, high in inputs.bands)
    if rate < min(2 * top, inputs.eeg_rate):
        raise InputError(
            f"The EEG is at {rate:g} Hz, and the model uses frequencies up to {top:g} Hz. "
            "Check the rate, or fit a model on recordings at this rate."
        )
    bad = _among(inputs.channels, inputs.ignored) | match.absent
    if match.matrix is None:
        bad |= _among(channels, bads)[match.columns]
    if bad.all():
        raise InputError("Every EEG channel is marked bad. Check the file, and bad_channels.")
    keep_offset = inputs.bands[0][0] == 0
    resampling, detector = quality_chain(settings, rate, bad, delay=delay, keep_offset=keep_offset)
    detector.nominal = np.transpose(inputs.sizes) if inputs.sizes else None
    if match.matrix is None:
        columns = np.where(bad, match.columns[bad.argmin()], match.columns)
    else:  # a failing electrode is replaced first, since the splines would spread it over the cap
        columns, sound = match.columns, np.zeros(len(match.columns), bool)
        mapping = [
            BadChannelDetector(settings.rate, sound, settings.noisy),
            InterpolateBads(settings.rate, None),
            MapChannels(settings.rate, match.matrix),
        ]
        resampling += Chain(mapping)
    removes_blinks = settings.noisy and len(inputs.bands) == 1
    cleaning = [
        InterpolateBads(settings.rate, precision),
        *([RemoveBlinks(settings.rate, precision)] if removes_blinks else []),
        Rereference(settings.rate, inputs),
        *([RemoveRunningMean(settings)] if settings.centre else []),
        *normalisation(settings, pooled=settings.scaling == "running"),
    ]
    return EegChains(
        Chain([PickChannels(rate, columns)]) + resampling,
        Chain([detector, BandPass(settings, inputs.bands)]),
        Chain(cleaning),
        detector,
    )


class PickChannels(Stage):
    """Selects the model's channels, given the (channel,) ``indices`` of their columns."""

    lookahead = 0.0

    def __init__(self, rate: float, columns: Array) -> None:
        super().__init__(rate)
        in_order = np.array_equal(columns, np.arange(len(columns)))
        self.indices, self._columns = columns, slice(len(columns)) if in_order else columns

    def __call__(self, chunk: Array) -> Array:
        return np.ascontiguousarray(chunk[:, self._columns], np.float64)

    def columns(self, given: int) -> int:
        return len(self.indices)

    def describe(self) -> None:
        """Describe nothing, since the export lists the channels itself."""


def _among(names: Sequence[str], chosen: Sequence[str]) -> Array:
    """Return a mask of the ``names`` that are chosen, in any letter case."""
    folded = fold_case(chosen)
    return np.array([name.casefold() in folded for name in names])


class Rereference(Stage):
    """Subtracts, in each band, the mean of the reference channels from every channel.

    A channel that is among one of the inputs' ``sides`` gets the mean of that side's alone.
    """

    lookahead = 0.0

    def __init__(self, rate: float, inputs: Inputs) -> None:
        super().__init__(rate)
        self._names = inputs.reference
        self._among = np.isin(inputs.channels, inputs.reference).astype(float)[:, None]
        self._count = len(set(inputs.reference))
        self._sides = inputs.sides
        self._own = [np.isin(inputs.channels, side) for side in inputs.sides]

    def __call__(self, chunk: Array) -> Array:
        if not self._names:
            return chunk
        bands = chunk.reshape(-1, len(self._among))
        referenced = bands - bands.dot(self._among) / self._count
        for own in self._own:
            among = self._among * own[:, None]
            referenced[:, own] = bands[:, own] - bands.dot(among) / among.sum()
        # Rounding must not leave a trace in an emptied channel, for scaling would amplify it.
        referenced[np.abs(referenced) < 1e-9 * np.abs(bands)] = 0
        return np.asarray(referenced.reshape(chunk.shape))

    def describe(self) -> dict[str, Any]:
        return {
            "stage": "reference",
            "rule": "In each band, subtract the mean of these channels, if there are any, from "
            "every channel. For a channel in one of the sides, take only those of the same side.",
            "channels": self._names,
            "sides": self._sides,
        }
