"""An amplifier and headphones that are connected, on one clock."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from aadkit.core import limits
from aadkit.core.arguments import check_rate
from aadkit.core.attention import Array
from aadkit.core.channels import check_unique, numbered_names
from aadkit.core.errors import InputError, error_context
from aadkit.core.progress import log
from aadkit.listening.audio_output import AudioOutput
from aadkit.listening.monitor import ElectrodeMonitor
from aadkit.listening.settings import ListenSettings
from aadkit.listening.simulated import SimulatedClock, SimulatedListener
from aadkit.listening.stories import Stories
from aadkit.live import devices
from aadkit.live.sources import StreamDescription

SILENT = "none"  # the device that plays nothing
PATIENCE = 1.0  # seconds without EEG, after which the amplifier is lost
_SILENT_RATES = {False: 8000, True: 16000}  # without and with stories of the user's
_WAIT = 5.0


class Hardware:
    """The connected amplifier and headphones, with the stories and the electrode monitor.

    Parameters
    ----------
    settings
        They say whether a simulated listener takes the amplifier's place.
    eeg
        The name of the amplifier's LSL stream, and any source_id that it must have.
    device
        The headphones, or None for silence.
    stories
        The file of each story, or None for a simulated voice.
    fallback
        The channels' names, for a stream that gives none.
    sitting
        A number that keeps a simulation's noise apart from that of earlier sittings.

    Attributes
    ----------
    eeg
        The description of the EEG stream.
    audio, monitor
        The sound output, and the monitor of the electrodes.
    clock
        It gives the time in seconds on the clock of the EEG's timestamps.
    simulated
        The simulated listener, if any.
    """

    def __init__(
        self,
        settings: ListenSettings,
        eeg: tuple[str, str | None],
        device: devices.Device | None,
        stories: list[Path | None],
        fallback: Sequence[str],
        sitting: int,
    ) -> None:
        rate = device.rate if device else _SILENT_RATES[any(stories)]
        self.stories = Stories.of(stories, rate, settings.block, settings.seed)
        self.device, self.simulated = device, None
        self.clock: Callable[[], float]
        if settings.simulate:
            self.clock = time.monotonic if device else SimulatedClock(settings.speed)
            self.audio = AudioOutput(device, rate, self.clock)
            self.simulated = SimulatedListener(
                settings, self.audio, self.stories, sitting, self.clock()
            )
            self.eeg, self._pull = self.simulated.description, self.simulated.pull
            self.monitor = ElectrodeMonitor(self.eeg)
        else:
            self._open(*eeg, fallback, settings.network)
            self.audio = AudioOutput(device, rate, self.clock)
        self._last_received, self._delivered = self.clock(), False

    def _open(
        self, name: str, source_id: str | None, fallback: Sequence[str], network: bool
    ) -> None:
        from aadkit.live import lsl

        lsl.configure(network)
        sources = {name: source_id} if source_id else {}
        inlets = lsl.Inlets([name], sources, _WAIT, lambda line: log.info("%s", line), bool)
        with error_context(f"The stream {name}"):
            self.eeg = _labelled(inlets.descriptions[0], fallback)
            self.monitor = ElectrodeMonitor(self.eeg)
        inlets.open()
        self.clock, self._pull = lsl.clock, lambda now: inlets.pull()[0]

    def pull(self, cue: int | None) -> tuple[Array, Array]:
        """Return the new (time, channel) EEG and its timestamps, and show it to the monitor.

        ``cue`` is the side that a simulated listener is asked to attend, if any.
        """
        if isinstance(self.clock, SimulatedClock):
            self.clock.tick()
        self.audio.keep_up()
        now = self.clock()
        if self.simulated:
            self.simulated.follow(cue, now)
        samples, stamps = self._pull(now)
        if len(stamps):
            self._last_received, self._delivered = now, True
        self.monitor.add(samples)
        return samples, stamps

    @property
    def problem(self) -> str:
        """Why nothing can be recorded now; empty if all is well."""
        if self.clock() - self._last_received <= PATIENCE:
            return self.audio.problem
        fault = "has stopped" if self._delivered else "sends no EEG yet"
        return (
            f"The amplifier ({self.eeg.name}) {fault}. Check its cable, its battery and its "
            "program. A block, or listening, goes on by itself when it is back."
        )

    def state(self, electrodes: bool) -> dict[str, Any]:
        """Return the equipment's state for the page; the long traces only with ``electrodes``."""
        return {
            "about": f"{self.eeg.width} channels at {self.eeg.rate:g} Hz",
            "silent": self.device is None,
            "problem": self.problem,
            "delivers": self._delivered and self.clock() - self._last_received <= PATIENCE,
            "dropouts": self.audio.dropouts,
            "load": self.audio.load,
            "story_seconds": len(self.stories.samples) / self.stories.rate,
            "faults": self.monitor.faults(),
            "fix": self.monitor.advice(),
            "left_out": self.monitor.left_out,
            "electrodes": self.monitor.electrodes() if electrodes else [],
            "listener": self.simulated.state() if self.simulated else None,
        }


def find_headphones(wanted: str | None, settings: ListenSettings) -> devices.Device | None:
    """Find the output device with this name or number, or return None for silence.

    A simulation is silent if it runs fast, or if no device was named and there is none.
    """
    if wanted == SILENT or settings.speed > 1:
        return None
    try:
        return devices.find(wanted, "output", 2)
    except InputError:
        if wanted is None and settings.simulate:
            return None
        raise


def _labelled(eeg: StreamDescription, fallback: Sequence[str]) -> StreamDescription:
    """Check a stream's rate and width, and give every channel a name of its own."""
    check_rate("its rate", eeg.rate)
    limits.check("channels", eeg.width, limits.CHANNELS, "Choose the stream with the EEG.")
    given = fallback if len(fallback) == eeg.width else ()
    given = eeg.labels if len(eeg.labels) == eeg.width else given
    labels = [" ".join(label.split()) for label in given or [""] * eeg.width]
    labels = [
        label or number for label, number in zip(labels, numbered_names(eeg.width), strict=True)
    ]
    check_unique(labels, labels)
    return replace(eeg, labels=tuple(labels))
