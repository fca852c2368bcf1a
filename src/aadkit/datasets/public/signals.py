"""Checks and channel choices that the readers of MATLAB datasets share."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from aadkit.core.attention import Array
from aadkit.core.errors import InputError
from aadkit.io import mat
from aadkit.io.eeg.channel_types import not_eeg, pick_channels
from aadkit.io.lengths import SLACK, check_lengths

SIDES = {"l": 0, "left": 0, "r": 1, "right": 1}


def header_labels(header: Mapping[str, Any]) -> list[str]:
    """Return the channel names in a KU Leuven ``FileHeader``, or [] if it has none."""
    channels = header.get("Channels")
    if not isinstance(channels, dict | list):
        return []
    return [mat.text(channel["Label"]) for channel in mat.structs(channels, "Label")]


def scalp_channels(
    eeg: Array, labels: Sequence[str], extra: int = 0
) -> tuple[Array, dict[str, Any]]:
    """Return the scalp columns of the EEG, and the keywords of a Trial that describe them.

    Parameters
    ----------
    eeg : (time, channel)
        All the recorded columns.
    labels
        Their names. Without any, only the documented width will do, which is BioSemi's 64.
    extra
        The number of further columns that may follow those 64.
    """
    width = eeg.shape[1]
    if not any(labels) and width in (64, 64 + extra):
        from mne.channels import make_standard_montage

        return eeg[:, :64], {"channels": make_standard_montage("biosemi64").ch_names}
    if len(labels) != width:
        raise InputError(
            f"The EEG has shape {eeg.shape} and {len(labels)} channel labels. It must be "
            "(time, channel), with a label for each column. Use the file as it was published."
        )
    others = not_eeg(labels)
    names = pick_channels(labels, others)
    return eeg[:, np.isin(labels, names)], {"channels": names, "left_out": others}


def crop_to_eeg(
    stream: Array, rate: float, eeg: Array, eeg_rate: float, name: str, tail: float | None = None
) -> Array:
    """Cut a stream to the length of the EEG, and refuse one that cannot belong to it.

    Parameters
    ----------
    stream, rate
        The (time, ...) stream, and its rate in Hz. One that ends well before the EEG is the wrong
        one.
    eeg, eeg_rate
        The (time, channel) EEG, and its rate in Hz.
    name
        What an error calls the stream.
    tail
        The seconds that the stream may run on, as for ``check_lengths``. More shows a wrong rate.
    """
    seconds = len(eeg) / eeg_rate
    if len(stream) / rate < seconds - SLACK:
        raise InputError(
            f"{name} lasts {len(stream) / rate:g} s, but the EEG lasts {seconds:g} s. "
            "Download or unpack it again."
        )
    check_lengths([seconds], [len(stream) / rate], eeg_rate, rate, tail=tail)
    return stream[: round(seconds * rate)]


def side(value: Any, field: str) -> int:
    """Return 0 for ``L`` or ``left``, and 1 for ``R`` or ``right``. Errors name the ``field``."""
    if (word := mat.text(value).lower()) not in SIDES:
        raise InputError(
            f"{field} is {word!r}, which is neither left nor right. Use the file as it was "
            "published."
        )
    return SIDES[word]
