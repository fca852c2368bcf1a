"""The settings of the front end."""

from typing import Literal, Self

from pydantic import Field, model_validator

from aadkit.core.options import Options

SUBBANDS = {
    "delta": (0.5, 4.0),
    "theta": (4.0, 8.0),
    "alpha": (8.0, 13.0),
    "beta": (13.0, 30.0),
    "gamma": (30.0, 50.0),
}
NOISY = 4.0  # times the typical amplitude, past which an electrode fails
NOT_STREAMABLE_ZERO_PHASE = "its filters run both ways, so turn frontend.zero_phase off"


class FrontendSettings(Options):
    """The table ``[frontend]`` of a config file. A model may have other defaults than these.

    Attributes
    ----------
    rate
        The working rate in Hz, to which EEG and speech are resampled.
    band, order
        The edges of the Butterworth band-pass in Hz, and its order. From 0 Hz it keeps offsets.
    subbands
        Whether the EEG is split into five bands, from delta to gamma, instead.
    reference
        The EEG's reference: "auto", "average", "mastoids", "none", or a list of the channels whose
        mean is subtracted.
    each_side
        Whether the left and the right electrodes each get only their own side's part of that
        reference, as for two earpieces. With "auto" or "none" it is each side's average.
    scaling, clip
        Whether the EEG is divided by one "running" spread, by one for each "channel", or by "none",
        and the standard deviations at which it is then clipped. With 0 nothing is clipped.
    noisy
        The ratio to the typical amplitude at which an electrode is bad. With 0 only flat ones are,
        and blinks are left in.
    centre
        The time constant in seconds of a running mean that is subtracted, or 0 for none.
    zero_phase
        Whether the filters run forward and backward, which looks ahead.
    speech
        The name of the speech feature.
    active_level
        For onsets: whether a talker's level is taken from while they speak, and not from all times.
    checkpoint, layer, components
        For wav2vec: the network, the layer that is read, and the number of principal components.
    revision, frame_step, frame_length
        For wav2vec: the hub's commit or a folder's checksum, and the samples at 16 kHz between two
        of its frames and in one. A fit reads them from the checkpoint; a revision may be given.
    channels, exclude
        The channels to use, by default all, and those to leave out. Where electrodes are chosen,
        ``channels`` are the candidates, and "ears" stands for those around the ears.
    """

    rate: float = Field(64.0, ge=8, le=1024)
    band: tuple[float, float] = (1.0, 9.0)
    order: int = Field(2, ge=1, le=8)
    subbands: bool = False
    reference: Literal["auto", "average", "mastoids", "none"] | tuple[str, ...] = "auto"
    each_side: bool = False
    scaling: Literal["running", "channel", "none"] = "running"
    clip: float = Field(5.0, ge=0)
    noisy: float = Field(NOISY, ge=0)
    centre: float = Field(0.0, ge=0)
    zero_phase: bool = False
    speech: str = "envelope"
    active_level: bool = True
    checkpoint: str = "facebook/wav2vec2-large-robust-ft-libri-960h"
    revision: str = ""
    frame_step: int = Field(320, ge=1)
    frame_length: int = Field(400, ge=1)
    layer: int = Field(14, ge=0)
    components: int = Field(64, ge=1)
    channels: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()

    @property
    def asked_reference(self) -> str | tuple[str, ...]:
        """The ``reference``, or the average where ``each_side`` needs one and none is named."""
        is_open = self.each_side and self.reference in ("auto", "none")
        return "average" if is_open else self.reference

    @model_validator(mode="after")
    def _band_fits(self) -> Self:
        if not 0 <= self.band[0] < self.band[1] < self.rate / 2:
            raise ValueError(f"band must rise and end below half the rate, {self.rate / 2:g} Hz")
        return self
