"""A real amplifier, whose program sends the EEG over Lab Streaming Layer."""

import math

from aadkit.core import limits
from aadkit.core.attention import Array
from aadkit.core.errors import InputError, error_context, on_failure
from aadkit.core.progress import log
from aadkit.live.identity import StreamInfo, Wanted
from aadkit.live.sources import check_eeg
from aadkit.live.timing import OTHER_CLOCK

_WAIT = 5.0  # seconds to look for the stream
_BACKLOG_SECONDS = 130.0
_COUNTED_SECONDS, _RATE_TOLERANCE = 10.0, 0.15  # over which samples are counted, and may be off


class Amplifier:
    """Reads the stream that is ``wanted``, on this machine or on the ``network``.

    Attributes
    ----------
    description
        What the stream says about itself.
    clock
        It gives the time in seconds on the clock of the timestamps.
    refusal
        Why samples that arrive cannot be used; empty if they can.
    notice
        What is amiss with samples that are used; empty if nothing is.
    """

    def __init__(self, wanted: Wanted, network: bool) -> None:
        from aadkit.live import lsl
        from aadkit.live.inlets import Inlets

        lsl.configure(network)
        self._inlets = Inlets([wanted], _WAIT, lambda line: log.info("%s", line), bool)
        (self.description,), (self._tracker,) = self._inlets.descriptions, self._inlets.trackers
        with on_failure(self.close), error_context(f"The stream {wanted.name}"):
            check_eeg(self.description)
            width = self.description.width
            limits.check("channels", width, limits.CHANNELS, "Choose the stream with the EEG.")
            self._inlets.open()
        self.clock, self.refusal, self.notice = lsl.clock, "", ""
        self._count, self._counted_from, self._heard = 0, math.nan, -math.inf

    @property
    def source_id(self) -> str:
        """The source_id of the stream that is read now."""
        return self._tracker.stream.source_id

    @property
    def newcomers(self) -> list[StreamInfo]:
        """The streams that may be this one's restart under another source_id."""
        return self._tracker.newcomers

    def sees(self, name: str, source_id: str) -> bool:
        """Tell whether this other stream is on offer too."""
        return any((o.name, o.source_id) == (name, source_id) for o in self._inlets.available())

    def take_up(self, source_id: str) -> None:
        """Go on with the one of the ``newcomers`` that has this source_id."""
        if len(found := [o for o in self.newcomers if o.source_id == source_id]) != 1:
            raise InputError(
                f"No stream with the source_id {source_id} has taken the amplifier's place. Wait "
                "until its program is running again, or connect again."
            )
        self._inlets.take_up(0, found[0])

    def pull(self, now: float) -> tuple[Array, Array] | None:
        """Return any new (time, channel) samples and their (time,) timestamps, if they will do."""
        try:
            ((samples, stamps),) = self._inlets.pull()
        except InputError as error:
            self.refusal = str(error)
            return None
        if not len(stamps):
            return None
        self._measure_rate(len(stamps), now)
        ahead = stamps[-1] - now
        # A backlog comes a second at a time, so its stamps may be as old as the inlet's buffer.
        behind = _BACKLOG_SECONDS if len(stamps) >= self.description.rate else OTHER_CLOCK
        if -behind <= ahead <= OTHER_CLOCK:
            self.refusal = ""
            return samples, stamps
        self.refusal = (
            f"The timestamps of {self.description.name} are far from LSL's clock, so its EEG "
            "cannot be matched to the sound. Have its program stamp with LSL's own clock."
        )
        return None

    def _measure_rate(self, count: int, now: float) -> None:
        self._count += count
        if (span := now - self._counted_from) >= _COUNTED_SECONDS and now - self._heard < 1:
            rate, nominal = self._count / span, self.description.rate
            self.notice = (
                f"The amplifier says {nominal:g} Hz, but delivers {rate:.0f} samples a second. "
                "Check its rate in its program, and any wireless link."
            ) * (abs(rate / nominal - 1) > _RATE_TOLERANCE)
        if span >= _COUNTED_SECONDS or now - self._heard >= 1:
            self._count, self._counted_from = 0, now
        self._heard = now

    def close(self) -> None:
        """Leave the stream."""
        self._inlets.close()
