"""Playing an audio path on a sound device."""

import gc
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self

import numpy as np

from aadkit.audio.convolution import block_size
from aadkit.core.attention import Array
from aadkit.core.errors import InputError
from aadkit.live import devices, portaudio
from aadkit.live.audio_path import AudioPath
from aadkit.live.clock import SampleClock
from aadkit.live.devices import Device

_LOST_SECONDS = 1.5  # without a callback
_SWITCH_SECONDS = 2e-4  # for which another thread may keep the callback waiting; Python's is 5 ms
_TIMED = 6000  # callbacks whose duration is kept
_CLOSING_SECONDS = 3.0
_DROPOUT = 0.018  # seconds, under two blocks; the latency that PulseAudio reports wanders by one


class Player:
    """Plays an audio path on a device, and opens that same device again if it comes back.

    It plays inside a ``with`` block.

    Parameters
    ----------
    path
        Renders each block.
    output, source
        The device for the ears, and any for the microphones.
    clock
        Gives the time in seconds on which the sound is stamped.
    patient
        Whether it waits for a device that cannot be opened at first, as for one that is lost.

    Attributes
    ----------
    latency
        The seconds that the sound spends in the device's buffers.
    """

    def __init__(
        self,
        path: AudioPath,
        output: Device,
        source: Device | None,
        clock: Callable[[], float],
        patient: bool = False,
    ) -> None:
        self._path, self._output, self._source = path, output, source
        self._clock, self._patient, self._block = clock, patient, block_size(path.rate)
        self._stream: Any = None
        self._closing, self._called = threading.Event(), time.monotonic()
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._durations, self._calls = np.zeros(_TIMED), 0
        self._stamps, self._blocks = deque[float](), SampleClock(path.rate / self._block, _DROPOUT)
        self._flagged, self.latency, self._output_latency = 0, 0.0, 0.0

    def __enter__(self) -> Self:
        with suppress(*[InputError] * self._patient):
            portaudio.call(self._open)
        self._interval = sys.getswitchinterval()
        sys.setswitchinterval(_SWITCH_SECONDS)
        gc.freeze()  # a full collection of all that was imported would outlast several blocks
        self._called = time.monotonic()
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
        names = " or ".join(dict.fromkeys(d.name for d in (self._source, self._output) if d))
        return f"The sound device {names} has stopped. Plug it in again, and the sound resumes."

    @property
    def dropouts(self) -> int:
        """The number of breaks in the sound. Some host APIs flag none, so the stamps count too."""
        return max(self._flagged, self._blocks.gaps)

    @property
    def load(self) -> float:
        """The share of its block that the callback took, at the 99th percentile of late."""
        return float(np.quantile(self._durations[: max(1, self._calls)], 0.99))

    def _open(self, library: Any) -> None:
        path, output = self._path, devices.present_number(library, self._output, "output")
        options = {"samplerate": path.rate, "blocksize": self._block, "dtype": "float32"}
        path.renderer.fade_in()
        try:
            if self._source:
                self._stream = library.Stream(
                    device=(devices.present_number(library, self._source, "input"), output),
                    channels=(path.microphones, 2),
                    latency="low",
                    callback=self._duplex,
                    **options,
                )
            else:  # nothing is heard twice, so a longer buffer costs nothing
                self._stream = library.OutputStream(
                    device=output, channels=2, latency=0.1, callback=self._play, **options
                )
            latencies = np.atleast_1d(self._stream.latency)
            self.latency, self._output_latency = float(latencies.sum()), float(latencies[-1])
            self._stream.start()
        except library.PortAudioError as error:
            self._close(library)
            names = " with ".join(dict.fromkeys(d.name for d in (self._output, self._source) if d))
            raise InputError(
                f"The sound device {names} cannot be opened at {path.rate:g} Hz "
                f"({error.args[0]}). Close other programs that use it, or choose another."
            ) from error

    def _close(self, library: Any) -> None:
        stream, self._stream = self._stream, None
        if stream:
            stream.close()

    def _play(self, out: Array, count: int, times: Any, status: Any) -> None:
        self._duplex(out[:, :0], out, count, times, status)

    def _duplex(self, microphones: Array, out: Array, count: int, times: Any, status: Any) -> None:
        began = time.perf_counter()
        stamp = self._clock() + self._ahead(times)
        out[:] = self._path.render(microphones, stamp)
        self._stamps.append(stamp)
        self._flagged += bool(status.output_underflow or status.input_overflow) and self._calls > 0
        self._durations[self._calls % _TIMED] = (
            (time.perf_counter() - began) * self._path.rate / count
        )
        self._calls, self._called = self._calls + 1, time.monotonic()

    def _ahead(self, times: Any) -> float:
        """Return the seconds until a block is heard.

        Some host APIs give no times, and DirectSound's leave out the buffer. There the stream's
        latency stands for it.
        """
        ahead = float(times.outputBufferDacTime - times.currentTime)
        if self._output.system.endswith("DirectSound"):
            return self._output_latency + min(max(ahead, 0), self._output_latency)
        return ahead if 0 < ahead < 2 else self._output_latency

    def _watch(self) -> None:
        """Count dropouts, and reopen a device that is lost."""
        while not self._closing.wait(_LOST_SECONDS / 2):
            stamps = np.array([self._stamps.popleft() for _ in range(len(self._stamps))])
            self._blocks.push(stamps, stamps)
            if self.problem:
                with suppress(InputError):
                    portaudio.call(self._close)
                    devices.listed(look_again=True)
                    portaudio.call(self._open)
                    self._closing.wait(_LOST_SECONDS)  # for its first callback
        with suppress(InputError):
            portaudio.call(self._close)
