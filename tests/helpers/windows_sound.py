"""A model of sounddevice and PortAudio on Windows, from their source. None of it ran on Windows.

Devices are numbered anew at each start. Only the thread that started PortAudio may use it. Input
and output must share a host API. Callbacks come in bursts, DirectSound's times leave out its
buffer, and no underflow is ever flagged. A folder steers it, so that it can run in another process.
"""

import os
import threading
import time
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from scenes import voices

SYSTEMS = ("MME", "Windows DirectSound", "Windows WASAPI")
RATE, _BURST, _LATENCY = 8000, 3, 0.1


class Desk:
    """What is plugged in, and what has happened."""

    def __init__(self, folder, *plugged):
        self.folder = Path(folder)
        if plugged:
            self.folder.mkdir()
            self.plug(*plugged)
            (self.folder / "log").touch()

    def plug(self, *names):
        (self.folder / "next").write_text("\n".join(names))
        (self.folder / "next").replace(self.folder / "plugged")

    @property
    def plugged(self):
        return (self.folder / "plugged").read_text().splitlines()

    def note(self, line):
        with (self.folder / "log").open("a") as file:
            print(line, file=file)

    @property
    def log(self):
        return (self.folder / "log").read_text().splitlines()


class PortAudioError(Exception):
    pass


class Library:
    PortAudioError = PortAudioError

    def __init__(self, desk):
        self.desk, self._streams = desk, []
        self._initialize()

    def _check_thread(self):
        if threading.current_thread() is not self._thread:
            self.desk.note("used from another thread")
            raise PortAudioError("Unanticipated host error")

    def _initialize(self):
        self._thread = threading.current_thread()
        rows = [(api, name) for api in range(len(SYSTEMS)) for name in self.desk.plugged]
        self._devices = [
            {
                "index": index,
                "name": name,
                "hostapi": api,
                "max_input_channels": 2 * ("Mic" in name),
                "max_output_channels": 2 * ("Mic" not in name),
                "default_samplerate": 48000 if "Studio" in name else RATE,
            }
            for index, (api, name) in enumerate(rows)
        ]
        self.default = SimpleNamespace(device={k: self._first(k, 0) for k in ("input", "output")})

    def _first(self, kind, api):
        own = (d for d in self._devices if d["hostapi"] == api and d[f"max_{kind}_channels"])
        return next((device["index"] for device in own), -1)

    def _terminate(self):
        self._check_thread()
        for stream in self._streams:
            stream.close()

    def query_devices(self):
        self._check_thread()
        return self._devices

    def query_hostapis(self):
        self._check_thread()
        return [
            {
                "name": name,
                **{f"default_{k}_device": self._first(k, n) for k in ("input", "output")},
            }
            for n, name in enumerate(SYSTEMS)
        ]

    def check_input_settings(self, device, channels, dtype, samplerate):
        self._check_thread()
        if self._devices[device]["default_samplerate"] != samplerate:
            raise PortAudioError("Invalid sample rate")

    def OutputStream(self, device, callback, **options):
        return self.Stream([device], lambda _, *rest, **__: callback(*rest), **options)

    def Stream(self, device, callback, blocksize, **_):
        self._check_thread()
        used = [self._devices[number] for number in device]
        if len({own["hostapi"] for own in used}) > 1:
            raise PortAudioError("Illegal combination of I/O devices")
        if not {own["name"] for own in used} <= set(self.desk.plugged):
            raise PortAudioError("Device unavailable")
        self._streams.append(_Stream(self, used, callback, blocksize))
        return self._streams[-1]


class _Stream:
    def __init__(self, library, used, callback, block):
        self._library, self._callback, self._block = library, callback, block
        self._names, self._system = [own["name"] for own in used], SYSTEMS[used[0]["hostapi"]]
        self.latency = (0.02, _LATENCY) if used[1:] else _LATENCY
        self._room = (voices(20) @ [[1, 0.3], [0.3, 1]]).astype(np.float32)
        self._closed = threading.Event()

    def start(self):
        self._library._check_thread()
        self._library.desk.note(f"opened {' and '.join(self._names)} on {self._system}")
        threading.Thread(target=self._run, daemon=True).start()

    def close(self):
        self._library._check_thread()
        self._closed.set()

    def _run(self):
        desk, block, flags = self._library.desk, self._block, {"output_underflow": False}
        status, start, count = SimpleNamespace(**flags, input_overflow=False), time.monotonic(), 0
        while set(self._names) <= set(desk.plugged):
            if (stall := desk.folder / "stall").exists():
                start += float(stall.read_text())
                stall.unlink()
            if self._closed.wait(max(0, start + count / RATE - time.monotonic())):
                return
            for n in range(_BURST):
                now, out = time.monotonic(), np.zeros((block, 2), np.float32)
                heard = start + count / RATE + _LATENCY
                if self._system.endswith("DirectSound"):
                    heard = now + n * block / RATE
                times = SimpleNamespace(currentTime=now, outputBufferDacTime=heard)
                rows = np.arange(count, count := count + block) % len(self._room)
                self._callback(self._room[rows], out, block, times, status)
            if (ears := (np.abs(out).max(axis=0) > 1e-3).tolist()) != [False, False]:
                (desk.folder / "ears-next").write_text(str(ears))
                (desk.folder / "ears-next").replace(desk.folder / "ears")


@cache
def library():
    """Takes the place of ``aadkit.live.portaudio._library``, for the desk that SOUND_DESK names."""
    return Library(Desk(os.environ["SOUND_DESK"]))
