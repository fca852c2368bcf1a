"""An amplifier and headphones that are connected, on one clock."""

import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from aadkit.core.attention import Array
from aadkit.core.errors import InputError, on_failure
from aadkit.listening.amplifier import Amplifier
from aadkit.listening.audio_output import AudioOutput
from aadkit.listening.channels import Channels
from aadkit.listening.monitor import ElectrodeMonitor
from aadkit.listening.settings import ListenSettings
from aadkit.listening.simulated import SimulatedClock, SimulatedListener
from aadkit.listening.stories import Stories
from aadkit.live import devices
from aadkit.live.identity import Wanted
from aadkit.live.sources import StreamDescription

SILENT = "none"  # the device that plays nothing
PATIENCE = 1.5  # seconds without EEG, after which the amplifier is lost
_SILENT_RATES = {False: 8000, True: 16000}  # without and with stories of the user's
_NO_SOUND = (
    "No headphones are connected, so the listener hears nothing. Blocks are only a dry run, and "
    "give way to the first one with sound."
)
_NO_ELECTRODES = (
    "Nothing says which of the stream's channels are EEG. Choose them under Electrodes."
)
_FLAT = "Most electrodes are flat, so there is no EEG to use. Check the cap's cable."


class Hardware:
    """The connected amplifier and headphones, with the stories and the electrode monitor.

    Parameters
    ----------
    settings
        They say whether a simulated listener takes the amplifier's place.
    wanted
        The amplifier's LSL stream.
    device
        The headphones, or None for silence.
    stories
        The file of each story, or None for a simulated voice.
    channels_of
        It gives the channels for what the stream declares.
    sitting
        A number that keeps a simulation's noise apart from that of earlier sittings.

    Attributes
    ----------
    amplifier, simulated
        The source of the EEG, which is one or the other.
    declared, channels
        What the stream says about itself, and its channels as they are taken.
    eeg
        Its description with those channels, in which all but the electrodes are bad.
    microphones
        The input devices that can be opened together with a real listener's headphones.
    audio, monitor
        The sound output, and the monitor of the electrodes.
    clock
        It gives the time in seconds on the clock of the EEG's timestamps.
    """

    def __init__(
        self,
        settings: ListenSettings,
        wanted: Wanted,
        device: devices.Device | None,
        stories: list[Path | None],
        channels_of: Callable[[StreamDescription], Channels],
        sitting: int,
    ) -> None:
        rate = device.rate if device else _SILENT_RATES[any(stories)]
        self.stories, self.device = Stories.of(stories, rate, settings), device
        self.amplifier = None if settings.simulate else Amplifier(wanted, settings.network)
        self.simulated: SimulatedListener | None = None
        self.clock: Callable[[], float] = time.monotonic
        if self.amplifier or not device:
            self.clock = self.amplifier.clock if self.amplifier else SimulatedClock(settings.speed)
        with on_failure(self._leave_stream):
            self.microphones = devices.microphones_for(device) if device and self.amplifier else []
            self.audio = AudioOutput(device, rate, self.clock)
        with on_failure(self.close):
            self._source = self.amplifier or self._simulate(settings, sitting)
            self.declared = self._source.description
            self.use(channels_of(self.declared))
        self._last_received, self._delivered = self.clock(), False

    def _simulate(self, settings: ListenSettings, sitting: int) -> SimulatedListener:
        self.simulated = SimulatedListener(
            settings, self.audio, self.stories, sitting, self.clock()
        )
        return self.simulated

    def look_again(self) -> None:
        """Look for microphones anew, for which the headphones are closed for a moment."""
        if self.device and self.amplifier:
            self.audio.restart()
            self.microphones = devices.microphones_for(self.device)

    def use(self, channels: Channels) -> None:
        """Take the stream's channels as these. Until any is an electrode, all are monitored."""
        shown = channels.electrodes or channels.names
        renamed = dict(zip(self.declared.labels, channels.names, strict=False))
        bads = [renamed[label] for label in self.declared.bads if label in renamed]
        bads += [name for name in channels.names if name not in shown and name not in bads]
        self.channels = channels
        self.eeg = replace(self.declared, labels=channels.names, bads=tuple(bads))
        self.monitor = ElectrodeMonitor(self.eeg, shown)

    def check_electrodes(self) -> None:
        """Refuse to go on while no channel is known to be an electrode."""
        if not self.channels.electrodes:
            raise InputError(f"{_NO_ELECTRODES} In Python, call choose_channels.")

    @property
    def is_dry_run(self) -> bool:
        """Whether there is a real listener, who hears nothing."""
        return not (self.device or self.simulated)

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
        if not (pulled := self._source.pull(now)):
            return np.zeros((0, self.eeg.width), np.float32), np.zeros(0)
        self._last_received, self._delivered = now, True
        self.monitor.add(pulled[0])
        return pulled

    @property
    def delivers(self) -> bool:
        """Whether EEG is coming."""
        return self._delivered and self.clock() - self._last_received <= PATIENCE

    @property
    def problem(self) -> str:
        """Why nothing can be recorded now; empty if all is well."""
        if self.amplifier and self.amplifier.refusal:
            return self.amplifier.refusal
        if self.clock() - self._last_received <= PATIENCE:
            return self.audio.problem
        if self.amplifier and self.amplifier.newcomers:
            return (
                f"The amplifier ({self.eeg.name}) has stopped, and a stream of that name has begun "
                "under another source_id. Take it up only if it is this listener's amplifier."
            )
        fault = "has stopped" if self._delivered else "sends no EEG yet"
        return f"The amplifier ({self.eeg.name}) {fault}. Check its cable, battery and program."

    def notices(self) -> list[str]:
        """Say what spoils a recording now, though it does not stop one."""
        found = [
            _NO_SOUND * self.is_dry_run,
            _NO_ELECTRODES * (not self.channels.electrodes),
            _FLAT * (self.delivers and self.monitor.is_flat and bool(self.channels.electrodes)),
            self.amplifier.notice if self.amplifier and self.delivers else "",
        ]
        return list(filter(None, found))

    def state(self, electrodes: bool) -> dict[str, Any]:
        """Return the equipment's state for the page; the long lists only with ``electrodes``."""
        newcomers = self.amplifier.newcomers if self.amplifier else []
        return {
            "about": f"{self.eeg.width} channels at {self.eeg.rate:g} Hz",
            "silent": self.device is None,
            "dry_run": self.is_dry_run,
            "alias": bool(self.device and self.device.is_alias),
            "microphones": [{"label": d.label, "name": d.name} for d in self.microphones],
            "problem": self.problem,
            "newcomers": [{"source_id": o.source_id, "about": o.origin} for o in newcomers],
            "delivers": self.delivers,
            "dropouts": self.audio.dropouts,
            "load": self.audio.load,
            "passages": self.stories.passages,
            "faults": self.monitor.faults(),
            "fix": self.monitor.advice() if self.delivers else "",
            "unchosen": self.channels.guessed or not self.channels.electrodes,
            "unit": self.monitor.unit,
            "channels": self._channel_rows() if electrodes else [],
            "electrodes": self.monitor.electrodes() if electrodes else [],
            "listener": self.simulated.state() if self.simulated else None,
        }

    def _channel_rows(self) -> list[dict[str, Any]]:
        """Give each channel's ``name``, whether it is ``used``, and what the stream says of it."""
        said = [field for field in (self.declared.types, self.declared.units) if field]
        return [
            {
                "name": name,
                "used": name in self.channels.electrodes,
                "about": ", ".join(field[n] for field in said if field[n]),
            }
            for n, name in enumerate(self.channels.names)
        ]

    def _leave_stream(self) -> None:
        if self.amplifier:
            self.amplifier.close()

    def close(self) -> None:
        """Release the headphones, and leave the amplifier's stream."""
        self.audio.close()
        self._leave_stream()


def find_headphones(wanted: str | None, settings: ListenSettings) -> devices.Device | None:
    """Find the output device with this label, name or number, or return None for silence.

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
