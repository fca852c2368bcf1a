"""The description of a live stream, and the checks that it suits the decoder."""

from collections.abc import Sequence
from dataclasses import dataclass

from aadkit.core import limits
from aadkit.core.arguments import check_rate
from aadkit.core.channels import check_unique, fold_case
from aadkit.core.errors import InputError, error_context
from aadkit.core.progress import log
from aadkit.core.trial import AUDIO_RATE
from aadkit.frontend.inputs import Inputs, describe_streams


@dataclass(frozen=True)
class StreamDescription:
    """What a live stream says about itself.

    Attributes
    ----------
    name, rate, width
        Its name, its nominal sampling rate in Hz, and its number of channels.
    labels, bads
        The channels' names, if it has any, and those that it marks as bad.
    unit
        The unit of its samples. EEG that states none is in microvolts, by LSL's convention.
    """

    name: str
    rate: float
    width: int
    labels: tuple[str, ...] = ()
    bads: tuple[str, ...] = ()
    unit: str = ""


def eeg_channels(eeg: StreamDescription, inputs: Inputs, bads: Sequence[str]) -> tuple[str, ...]:
    """Return the name of each column of an EEG stream, checked against the model's inputs."""
    with error_context(f"The stream {eeg.name}"):
        check_rate("its rate", eeg.rate)
        channels = eeg.labels or inputs.recorded
        if len(channels) != eeg.width:
            names = "its description labels" if eeg.labels else "no labels; the model's EEG had"
            raise InputError(
                f"it has {eeg.width} channels, and {names} {len(channels)}. "
                "Label each channel in the stream's description."
            )
        check_unique(inputs.channels, channels)
        if strangers := [name for name in bads if name.casefold() not in fold_case(channels)]:
            raise InputError(
                f"--bad-channel {strangers[0]} is not in it. Choose from: {', '.join(channels)}."
            )
    if not eeg.labels:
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
