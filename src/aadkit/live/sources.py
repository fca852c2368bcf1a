"""The description of a live stream, and the checks that it suits the decoder."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from aadkit.core import limits
from aadkit.core.arguments import check_rate
from aadkit.core.channels import check_unique, fold_case, microvolts_in
from aadkit.core.errors import InputError, error_context
from aadkit.core.progress import log
from aadkit.core.trial import AUDIO_RATE
from aadkit.frontend.inputs import Inputs, describe_streams
from aadkit.io.eeg.channel_types import SOUND, TRIGGER, named_kind, not_eeg

_NEVER_EEG = (SOUND, TRIGGER, "heart", "motion")  # kinds of stream


@dataclass(frozen=True)
class StreamDescription:
    """What a live stream says about itself.

    Attributes
    ----------
    name, rate, width
        Its name, its nominal sampling rate in Hz, and its number of channels.
    labels, bads
        The channels' names, if it has any, and those that it marks as bad.
    units, types
        Each channel's declared unit and type, if it has any. EEG that states no unit is in
        microvolts, by LSL's convention, and an inlet converts any other voltage to those.
    kind
        LSL's content type, such as "EEG".
    """

    name: str
    rate: float
    width: int
    labels: tuple[str, ...] = ()
    bads: tuple[str, ...] = ()
    units: tuple[str, ...] = ()
    types: tuple[str, ...] = ()
    kind: str = ""

    def not_eeg(self, names: Sequence[str]) -> dict[str, str]:
        """Map each channel that is not EEG to its kind, given the ``names`` of all.

        Its name and its type tell, as in a file. So does a unit such as g among voltages.
        """
        others = not_eeg(names, self.types)
        voltages = [not math.isnan(microvolts_in(unit)) for unit in self.units]
        for name, unit, is_voltage in zip(names, self.units, voltages, strict=False):
            if unit and not is_voltage and any(voltages):
                others.setdefault(name, f"in {unit}")
        return others


def may_be_eeg(kind: str) -> bool:
    """Tell whether a stream of this content type could carry EEG. Makers use many words for it."""
    return named_kind(kind) not in _NEVER_EEG or kind.casefold().startswith("eeg")


def check_eeg(eeg: StreamDescription) -> None:
    """Refuse a stream that cannot be EEG."""
    if not may_be_eeg(eeg.kind):
        raise InputError(f"its type is {eeg.kind}, so it carries no EEG. Choose the EEG's stream.")
    check_rate("its rate", eeg.rate)


def column_names(names: Sequence[str], width: int) -> tuple[str, ...]:
    """Name each of so many columns, of which those with no name, or past the last, are not EEG."""
    if len(names) > width:
        raise InputError(f"it has {width} channels, and {len(names)} are named. Name no more.")
    given = [*names, *[""] * (width - len(names))]
    return tuple(name or f"Not used {n}" for n, name in enumerate(given, 1))


def eeg_channels(
    eeg: StreamDescription, inputs: Inputs, bads: Sequence[str], names: Sequence[str] = ()
) -> tuple[str, ...]:
    """Return the name of each column of an EEG stream, checked against the model's inputs.

    The user's ``names`` for its first columns take the place of its labels.
    """
    with error_context(f"The stream {eeg.name}"):
        check_eeg(eeg)
        channels = column_names(names, eeg.width) if names else eeg.labels or inputs.recorded
        if len(channels) != eeg.width:
            raise InputError(
                f"it has {eeg.width} channels and no labels, and the model's EEG had "
                f"{len(channels)}. Name its columns in order with --channels. If the model's come "
                f'first, that is --channels "{",".join(channels)}".'
            )
        check_unique(inputs.channels, channels)
        if strangers := [name for name in bads if name.casefold() not in fold_case(channels)]:
            raise InputError(
                f"--bad-channel {strangers[0]} is not in it. Choose from: {', '.join(channels)}."
            )
    if not (eeg.labels or names):
        log.warning("%s has no labels. Taking its channels to be in the training order.", eeg.name)
    _note_rate(eeg, inputs.eeg_rate)
    return channels


def count_talkers(streams: Sequence[StreamDescription], inputs: Inputs) -> int:
    """Count the talkers that these streams carry, checked against the model's inputs."""
    first, wanted = streams[0], describe_streams(inputs.audio, inputs.features)
    for stream in streams:
        with error_context(f"The stream {stream.name}"):
            waveform = check_rate("its rate", stream.rate) >= AUDIO_RATE
            other_kind = waveform != inputs.audio and stream.rate != inputs.stream_rate
            if other_kind or stream.width % inputs.features:
                raise InputError(
                    f"it has {stream.width} channel(s) at {stream.rate:g} Hz, and the model was "
                    f"fitted on {wanted} at {inputs.stream_rate:g} Hz. Send that for each talker."
                )
            if stream.rate != first.rate:
                raise InputError(
                    f"it runs at {stream.rate:g} Hz, and {first.name} at {first.rate:g} Hz. "
                    "Send all talkers at one rate."
                )
    talkers = sum(stream.width for stream in streams) // inputs.features
    limits.check("talkers", talkers, limits.TALKERS, "Send only the talkers' channels.")
    if talkers < 2:
        raise InputError(f"The stream {first.name} carries one talker. Give --talker for each.")
    if talkers != inputs.talkers:
        log.warning("There are %d talkers; the model was fitted on %d.", talkers, inputs.talkers)
    _note_rate(first, inputs.stream_rate)
    return talkers


def _note_rate(stream: StreamDescription, fitted: float) -> None:
    if stream.rate != fitted:
        log.warning(
            "%s runs at %g Hz; the model was fitted at %g Hz. Resampling.",
            stream.name,
            stream.rate,
            fitted,
        )
