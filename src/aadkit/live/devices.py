"""Sound devices, through PortAudio. No other module touches that library."""

import gc
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np

from aadkit.audio.convolution import block_size
from aadkit.core.attention import Array
from aadkit.core.errors import InputError, needs_extra
from aadkit.live.audio_path import AudioPath

_LOST_SECONDS = 1.5  # without a callback
_SWITCH_SECONDS = 2e-4  # for which another thread may keep the callback waiting; Python's is 5 ms
_TIMED = 6000  # callbacks whose duration is kept
_CLOSING_SECONDS = 3.0


@cache
def _portaudio() -> Any:
    try:
        with needs_extra("sounddevice", "audio"):
            import sounddevice
        return sounddevice
    except OSError as error:
        raise InputError(
            "sounddevice is installed, but cannot load the library PortAudio. Install that: on "
            "Debian or Ubuntu, `sudo apt install libportaudio2`."
        ) from error


class Device(NamedTuple):
    """A sound device, with its numbers of ``inputs`` and ``outputs`` and its own ``rate`` in Hz."""

    number: int
    name: str
    system: str
    inputs: int
    outputs: int
    rate: int


def listed() -> list[Device]:
    """List the devices that were there when the program began, or when it last looked again."""
    systems = _portaudio().query_hostapis()
    return [
        Device(
            *(d["index"], d["name"], systems[d["hostapi"]]["name"]),
            *(d["max_input_channels"], d["max_output_channels"], round(d["default_samplerate"])),
        )
        for d in _portaudio().query_devices()
    ]


def look_again() -> None:
    """Restart PortAudio, which lists devices only as it starts. This closes any open device."""
    _portaudio()._terminate()
    _portaudio()._initialize()


def find(wanted: str | None, kind: str, channels: int) -> Device:
    """Find the "input" or "output" device with this number or part of a name.

    By default it is the system's. It must have at least so many ``channels``.
    """
    known = [device for device in listed() if getattr(device, f"{kind}s")]
    text = str(_portaudio().default.device[kind] if wanted is None else wanted).strip().casefold()
    found = [d for d in known if text in (str(d.number), d.name.casefold())]
    found = found or [d for d in known if text in d.name.casefold() and not text.isdigit()]
    if len(found) != 1:
        names = "; ".join(f"{d.number}: {d.name} ({d.system})" for d in found or known)
        problem = f"Several sound {kind}s are" if found else f"There is no sound {kind}"
        raise InputError(
            f"{problem}{'' if wanted is None else f' {wanted!r}'}. "
            + (f"Give the number of one of these: {names}." if known else "Plug one in.")
        )
    if (has := getattr(found[0], f"{kind}s")) < channels:
        raise InputError(
            f"The sound device {found[0].name} has {has} {kind} channel(s), and {channels} are "
            "needed. Choose another from `aadkit devices`."
        )
    return found[0]


class Player:
    """Plays an audio path on a device, and opens that again if it vanishes and comes back.

    It plays inside a ``with`` block.

    Parameters
    ----------
    path
        Renders each block.
    output, source
        The device for the ears, and any for the microphones.
    clock
        Gives the time in seconds on which the sound is stamped.
    """

    def __init__(
        self, path: AudioPath, output: Device, source: Device | None, clock: Callable[[], float]
    ) -> None:
        self._path, self._devices, self._clock = path, (source, output), clock
        self._stream: Any = None
        self._closing, self._called = threading.Event(), time.monotonic()
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._durations, self._calls = np.zeros(_TIMED), 0
        self.dropouts, self.latency = 0, 0.0

    def __enter__(self) -> Self:
        self._open(*self._devices)
        self._interval = sys.getswitchinterval()
        sys.setswitchinterval(_SWITCH_SECONDS)
        gc.freeze()  # a full collection of all that was imported would outlast several blocks
        self._watcher.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._path.renderer.volume = 0
        time.sleep(0.15 + self.latency)  # so that it ends without a click
        self._closing.set()
        self._watcher.join(_CLOSING_SECONDS)
        sys.setswitchinterval(self._interval)
        gc.unfreeze()

    @property
    def problem(self) -> str:
        """The reason why nothing plays, for the user; empty if all is well."""
        if time.monotonic() - self._called < _LOST_SECONDS:
            return ""
        names = " or ".join(dict.fromkeys(device.name for device in self._devices if device))
        return f"The sound device {names} has stopped. Plug it in again, and the sound resumes."

    @property
    def load(self) -> float:
        """The share of its block that the callback took, at the 99th percentile of late."""
        return float(np.quantile(self._durations[: max(1, self._calls)], 0.99))

    def _open(self, source: Device | None, output: Device) -> None:
        path, portaudio = self._path, _portaudio()
        options = {
            "samplerate": path.rate,
            "blocksize": block_size(path.rate),
            "dtype": "float32",
        }
        path.renderer.fade_in()
        try:
            if source:
                numbers, channels = (source.number, output.number), (path.microphones, 2)
                self._stream = portaudio.Stream(
                    device=numbers,
                    channels=channels,
                    latency="low",
                    callback=self._duplex,
                    **options,
                )
            else:  # nothing is heard twice, so a longer buffer costs nothing
                self._stream = portaudio.OutputStream(
                    device=output.number, channels=2, latency=0.1, callback=self._play, **options
                )
            self.latency = float(np.sum(self._stream.latency))
            self._stream.start()
        except portaudio.PortAudioError as error:
            raise InputError(
                f"The sound device {output.name} cannot be opened at {path.rate:g} Hz "
                f"({error.args[0]}). Close other programs that use it, or choose another rate or "
                "another of `aadkit devices`."
            ) from error

    def _play(self, out: Array, count: int, times: Any, status: Any) -> None:
        self._duplex(out[:, :0], out, count, times, status)

    def _duplex(self, microphones: Array, out: Array, count: int, times: Any, status: Any) -> None:
        began = time.perf_counter()
        ahead = times.outputBufferDacTime - times.currentTime
        ahead = ahead if 0 < ahead < 2 else self.latency  # some systems give no times
        out[:] = self._path.render(microphones, self._clock() + ahead)
        self.dropouts += bool(status.output_underflow or status.input_overflow) and self._calls > 0
        self._durations[self._calls % _TIMED] = (
            (time.perf_counter() - began) * self._path.rate / count
        )
        self._calls, self._called = self._calls + 1, time.monotonic()

    def _watch(self) -> None:
        """Reopen a device that is lost, in a thread of its own, since a driver may then hang."""
        while not self._closing.wait(_LOST_SECONDS / 2):
            if self.problem:
                with suppress(InputError, _portaudio().PortAudioError):
                    self._reopen()
        self._stream.close()

    def _reopen(self) -> None:
        self._stream.close()
        look_again()  # their numbers may have changed
        now = {(device.name, device.system): device for device in listed()}
        source, output = (old and now.get((old.name, old.system)) for old in self._devices)
        if output and (source or not self._devices[0]):
            self._open(source, output)
