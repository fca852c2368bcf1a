"""Which of a stream's channels are electrodes, and the names under which all are recorded."""

from collections.abc import Sequence
from typing import NamedTuple

from aadkit.core.channels import check_unique, numbered_names
from aadkit.core.errors import InputError, error_context
from aadkit.io.eeg.channel_types import unique_names
from aadkit.listening.notes import Notes
from aadkit.live.sources import StreamDescription, column_names

_LONGEST_NAME = 40


class Channels(NamedTuple):
    """The channels of a connection.

    Attributes
    ----------
    names
        The name of every channel, in the stream's order.
    electrodes
        Those of them that are EEG. There are none while the user has yet to choose.
    guessed
        Whether nothing but the stream's type says that they are.
    """

    names: tuple[str, ...]
    electrodes: tuple[str, ...]
    guessed: bool = False


def channels_of(eeg: StreamDescription, last: Notes, decoder: Sequence[str]) -> Channels:
    """Work out a stream's channels.

    Parameters
    ----------
    eeg
        What the stream declares.
    last
        The notes of the last connection, whose choice holds for the same stream.
    decoder
        The columns that a saved decoder was fitted on. They name as many that have no labels.
    """
    given = eeg.labels or (decoder if len(decoder) == eeg.width else ())
    names = tuple(unique_names(given)) or numbered_names(eeg.width)
    is_same = (eeg.name, eeg.labels, eeg.width) == (last.eeg, last.labels, len(last.channels))
    if (last.electrodes or last.blocks) and (is_same or names == last.channels):
        return Channels(last.channels, last.electrodes or last.eeg_by_name)
    with error_context(f"The stream {eeg.name}"):
        check_unique(names, names)
    others, guessed = eeg.not_eeg(names), not (given or eeg.types)
    if guessed and eeg.kind.casefold() != "eeg":
        return Channels(names, (), guessed)
    return Channels(names, tuple(name for name in names if name not in others), guessed)


def chosen(eeg: StreamDescription, names: Sequence[str]) -> Channels:
    """Take the user's ``names`` for a stream's first channels. One with no name is not EEG."""
    names = [" ".join(name.split()) for name in names]
    if len(electrodes := tuple(filter(None, names))) < 2:
        raise InputError("Choose two electrodes or more.")
    if odd := [name for name in electrodes if len(name) > _LONGEST_NAME or {*name} & {*",;"}]:
        raise InputError(
            f"{odd[0]!r} cannot name an electrode. Give each a short name such as Cz, without a "
            "comma or a semicolon."
        )
    with error_context(f"The stream {eeg.name}"):
        every = column_names(names, eeg.width)
        labels = unique_names(eeg.labels) or every
        every = tuple(
            label if name not in electrodes and label not in electrodes else name
            for name, label in zip(every, labels, strict=True)
        )
    if twice := [name for name in every if sum(name.casefold() == o.casefold() for o in every) > 1]:
        raise InputError(f"Several channels are named {twice[0]}. Give each a name of its own.")
    return Channels(every, electrodes)
