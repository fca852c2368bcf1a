"""Matching a recording's electrodes to those of a model: by name, or else by position."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import compress
from typing import NamedTuple

import numpy as np

from aadkit.core.attention import Array
from aadkit.core.channels import Position, are_unnamed, fold_case
from aadkit.core.display import first_few
from aadkit.core.errors import InputError
from aadkit.frontend.inputs import Inputs
from aadkit.frontend.stage import Stage
from aadkit.io.eeg import montages, splines
from aadkit.io.eeg.channel_types import not_eeg

_ENOUGH_SHARE, _ENOUGH_COUNTS = 0.25, (4, 16)  # of a model's electrodes, within these numbers
_SMALLEST_NUMBERED_CAP = 54  # electrodes; fewer are not recognised as one
_SAME_PLACE = 0.03  # metres; one name that lies further apart on two caps is two electrodes
_REACH = 0.05  # metres; a place that is further from every electrode is not interpolated


class ChannelMatch(NamedTuple):
    """How a model's channels are had from one recording.

    Attributes
    ----------
    columns
        The recording's columns that are read: one for each of the model's channels, unless there
        is a ``matrix``.
    matrix : (column, channel) or None
        The spherical-spline interpolation from those columns to the model's channels.
    absent : (channel,)
        True for the model's channels that the recording does not give. They count as bad.
    warning
        A sentence for the user, if the recording is of another cap than the training was.
    """

    columns: Array
    matrix: Array | None
    absent: Array
    warning: str = ""


def fewest_electrodes(channels: int) -> int:
    """Return how many of a model's electrodes a recording must give."""
    return min(channels, int(np.clip(math.ceil(_ENOUGH_SHARE * channels), *_ENOUGH_COUNTS)))


def match_channels(
    inputs: Inputs,
    channels: Sequence[str],
    bads: Sequence[str] = (),
    positions: Mapping[str, Position] | None = None,
) -> ChannelMatch:
    """Find a model's channels in a recording, or refuse one that has too few of them.

    Parameters
    ----------
    inputs
        What the model reads.
    channels, bads, positions
        The recording's channels, those that are known to be bad, and any positions from its file.
    """
    return _match(inputs, tuple(channels), tuple(bads), tuple((positions or {}).items()))


@lru_cache(maxsize=64)
def _match(
    inputs: Inputs,
    channels: tuple[str, ...],
    bads: tuple[str, ...],
    positions: tuple[tuple[str, Position], ...],
) -> ChannelMatch:
    wanted, cap = inputs.channels, dict.fromkeys(channels) | dict(positions)
    columns = np.array([_column(name, channels) for name in wanted])
    absent = columns < 0
    lacking = [name for name in compress(wanted, absent) if name not in inputs.optional]
    unnamed = are_unnamed(channels) and are_unnamed(inputs.recorded)
    if unnamed and (len(channels) > len(inputs.recorded) or lacking):
        raise InputError(
            f"The EEG has {len(channels)} columns without names, and the model was fitted on "
            f"{len(inputs.recorded)}, so nothing says which are the same channels. Give it the "
            "same columns."
        )
    fewest = fewest_electrodes(len(wanted)) if lacking else 1
    if np.count_nonzero(~absent) >= fewest and not _names_mislead(inputs, channels, cap):
        warning = (
            f"The EEG lacks {len(lacking)} of the decoder's {len(wanted)} electrodes "
            f"({first_few(lacking)}). They are rebuilt from the others, which costs some accuracy."
        )
        return ChannelMatch(columns, None, absent, warning if lacking else "")
    if found := _by_position(inputs, channels, bads, montages.locate(cap)):
        return found
    raise InputError(
        f"The EEG lacks {np.count_nonzero(absent)} of the model's {len(wanted)} channels "
        f"({first_few(compress(wanted, absent))}). It needs {fewest_electrodes(len(wanted))} "
        f"of them, or as many with known positions near them. {_channel_remedy(channels, wanted)}"
    )


def _column(name: str, channels: Sequence[str]) -> int:
    """Return a channel's column, or -1. It may be spelt as in an EDF file, like ``EEG Cz-REF``."""
    is_a_place = not montages.plain_name(name).isdecimal()  # EEG 1 need not be the first column
    for key in (str.casefold, montages.plain_name) if is_a_place else (str.casefold,):
        if len(found := [n for n, given in enumerate(channels) if key(given) == key(name)]) == 1:
            return found[0]
    return -1


def _places_of(inputs: Inputs) -> dict[str, Position]:
    """Return the positions of the model's cap: as they were stored, or else from its names."""
    return dict(inputs.places) or montages.locate(dict.fromkeys(inputs.recorded))


def _names_mislead(inputs: Inputs, channels: Sequence[str], cap: montages.Cap) -> bool:
    """Tell whether the same names are other electrodes, as A5 is on BioSemi's 128 and 256."""
    given, recorded = fold_case(channels), fold_case(inputs.recorded)
    smaller, larger = sorted([given, recorded], key=len)
    if given in (recorded, fold_case(inputs.channels)) or len(larger) < _SMALLEST_NUMBERED_CAP:
        return False
    if smaller < larger and len(smaller) < _SMALLEST_NUMBERED_CAP:  # a pick from the same cap
        return False
    if montages.numbered_cap(channels) == montages.numbered_cap(inputs.recorded):
        return False
    ours, theirs = _places_of(inputs), montages.locate(cap)
    gaps = [math.dist(place, theirs[name]) for name, place in ours.items() if name in theirs]
    return bool(gaps) and float(np.median(gaps)) > _SAME_PLACE


def _by_position(
    inputs: Inputs, channels: Sequence[str], bads: Sequence[str], places: Mapping[str, Position]
) -> ChannelMatch | None:
    """Interpolate the model's channels, or return None if too few lie near known electrodes."""
    wanted, ours, fewest = (
        inputs.channels,
        _places_of(inputs),
        fewest_electrodes(len(inputs.channels)),
    )
    sources = [name for name in channels if name in places and name not in bads]
    if min(len(sources), len(set(wanted) & set(ours))) < fewest:
        return None
    theirs, ours = splines.on_sphere(places), splines.on_sphere(ours)
    known = np.array([theirs[name] for name in sources])
    near = np.array(
        [n in ours and np.linalg.norm(known - ours[n], axis=1).min() <= _REACH for n in wanted]
    )
    if np.count_nonzero(near) < fewest:
        return None
    matrix = np.zeros((len(sources), len(wanted)))
    matrix[:, near] = splines.interpolation(
        known, np.array([ours[n] for n in compress(wanted, near)])
    )
    rest = "" if near.all() else ", and the rest are rebuilt from those"
    warning = (
        f"The EEG is from another cap than the decoder's. {np.count_nonzero(near)} of the "
        f"decoder's {len(wanted)} electrodes are interpolated by position from its {len(sources)}"
        f"{rest}, which costs some accuracy."
    )
    return ChannelMatch(np.array(list(map(channels.index, sources))), matrix, ~near, warning)


class MapChannels(Stage):
    """Interpolates one cap's channels from another's, with a (source, target) matrix."""

    lookahead = 0.0

    def __init__(self, rate: float, matrix: Array) -> None:
        super().__init__(rate)
        self._matrix = matrix

    def __call__(self, chunk: Array) -> Array:
        return np.asarray(chunk @ self._matrix)

    def columns(self, given: int) -> int:
        return int(self._matrix.shape[1])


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
