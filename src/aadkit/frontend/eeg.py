"""The stages for EEG, in order."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from aadkit.core.attention import Array
from aadkit.core.channels import are_unnamed
from aadkit.core.errors import InputError
from aadkit.frontend.bad_channels import BadChannelDetector, Blank
from aadkit.frontend.filters import BandPass, RemoveRunningMean, normalisation
from aadkit.frontend.gaps import GapBridge
from aadkit.frontend.interpolation import InterpolateBads, RemoveBlinks
from aadkit.frontend.resample import Resample
from aadkit.frontend.settings import FrontendSettings, Inputs, fold_case
from aadkit.frontend.stage import Stage
from aadkit.io.eeg.channel_types import not_eeg


def eeg_stages(
    settings: FrontendSettings,
    inputs: Inputs,
    *,
    channels: Sequence[str],
    bads: Sequence[str],
    rate: float,
    delay: int,
) -> list[Stage]:
    """From a recording with these ``channels`` at this ``rate``, to what a model reads."""
    unnamed = are_unnamed(channels) and are_unnamed(inputs.recorded)
    if unnamed and len(channels) > len(inputs.recorded):
        raise InputError(
            f"The EEG has {len(channels)} columns without names, and the model was fitted on "
            f"{len(inputs.recorded)}, so nothing says which are the same channels. Give it the "
            "same columns."
        )
    columns = _find_columns(channels, inputs.channels, inputs.optional)
    top = max(high for _, high in inputs.bands)
    if rate < min(2 * top, inputs.eeg_rate):
        raise InputError(
            f"The EEG is at {rate:g} Hz, and the model uses frequencies up to {top:g} Hz. "
            "Check the rate, or fit a model on recordings at this rate."
        )
    unused = fold_case([*bads, *inputs.ignored])
    bad = np.array([name.casefold() in unused for name in inputs.channels]) | (columns < 0)
    if bad.all():
        raise InputError("Every EEG channel is marked bad. Check the file, and bad_channels.")
    sizes = np.transpose(inputs.sizes) if inputs.sizes else None
    band_pass = BandPass(settings, inputs.bands)
    electrodes = BadChannelDetector(
        settings.rate, bad, settings.noisy, sizes, band_pass.why_not_streamable
    )
    return [
        PickChannels(rate, np.where(bad, columns[bad.argmin()], columns)),
        GapBridge(rate, keep_offset=inputs.bands[0][0] == 0),
        Resample(rate, settings, delay),
        electrodes,
        band_pass,
        Blank(electrodes),
        InterpolateBads(settings.rate, len(bad)),
        *([RemoveBlinks(settings.rate)] if settings.noisy and len(inputs.bands) == 1 else []),
        Rereference(settings.rate, inputs),
        *([RemoveRunningMean(settings)] if settings.centre else []),
        *normalisation(settings, pooled=settings.scaling == "running"),
    ]


class PickChannels(Stage):
    """Takes some of the columns."""

    lookahead = 0.0

    def __init__(self, rate: float, columns: Array) -> None:
        super().__init__(rate)
        in_order = np.array_equal(columns, np.arange(len(columns)))
        self._count, self._columns = len(columns), slice(len(columns)) if in_order else columns

    def __call__(self, chunk: Array) -> Array:
        return np.ascontiguousarray(chunk[:, self._columns], np.float64)

    def columns(self, given: int) -> int:
        return self._count

    def describe(self) -> None:
        """The export lists the channels itself."""


class Rereference(Stage):
    """Re-references each band."""

    lookahead = 0.0

    def __init__(self, rate: float, inputs: Inputs) -> None:
        super().__init__(rate)
        self._names, self._among = inputs.reference, np.isin(inputs.channels, inputs.reference)

    def __call__(self, chunk: Array) -> Array:
        if not self._names:
            return chunk
        bands = chunk.reshape(-1, len(self._among)).astype(float)
        referenced = bands - (bands @ self._among / self._among.sum())[:, None]
        # Rounding must not leave a trace in an emptied channel, for scaling would amplify it.
        referenced[np.abs(referenced) < 1e-9 * np.abs(bands)] = 0
        return np.asarray(referenced.reshape(chunk.shape))

    def describe(self) -> dict[str, Any]:
        return {
            "stage": "reference",
            "rule": "In each band, subtract the mean of these channels, if there are any, from "
            "every channel.",
            "channels": self._names,
        }


def _find_columns(given: Sequence[str], wanted: Sequence[str], optional: Sequence[str]) -> Array:
    """(wanted,) the column of each, or −1 for an ``optional`` one that is absent."""
    column = {name.casefold(): i for i, name in enumerate(given)}
    absent = [name for name in wanted if name.casefold() not in column]
    if len(absent) == len(wanted) or not set(absent) <= set(optional):
        raise InputError(
            f"The EEG lacks {len(absent)} of the model's {len(wanted)} channels "
            f"({', '.join(absent[:8])}{', ...' if len(absent) > 8 else ''}). "
            + _channel_remedy(given, wanted)
        )
    return np.array([column.get(name.casefold(), -1) for name in wanted])


def _channel_remedy(given: Sequence[str], wanted: Sequence[str]) -> str:
    naming = "in the manifest's column 'channels', or with channels= in Python"
    if all(name.isdecimal() for name in given) and not wanted[0].isdecimal():
        return f"Its columns have no names. Give them {naming}."
    if all(name.isdecimal() for name in wanted) and not given[0].isdecimal():
        return f"The model was fitted on columns without names. Name them {naming}, and fit again."
    if others := set(not_eeg(wanted)) - set(given):
        return f"{min(others)} is not taken for EEG. Fit again, or name all the channels {naming}."
    return (
        "Give a recording that has them, or fit a model on those it has, with frontend.channels "
        "in a --config file."
    )
