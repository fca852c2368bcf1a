"""LSL that stays on this machine, and a sound card that is not there."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from forking import Forked, command

LSL = """\
[ports]
IPv6 = disable
[multicast]
ResolveScope = machine
MachineAddresses = {127.0.0.1}
ListenAddress = 127.0.0.1
[lab]
KnownPeers = {127.0.0.1}
[log]
level = -2
"""
_ALSA = """\
pcm.default { type pulse }
ctl.default { type pulse }
"""


def wait_for(condition, seconds=30):
    end = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < end, "it did not happen in time"
        time.sleep(0.05)
    return found


@contextmanager
def programs(folder, environment):
    """Gives a function that starts a command, and returns its process and its log. A ``fresh``
    one has an interpreter of its own, which begins and shuts down as a user's does."""
    started = []

    def start(*arguments, fresh=False, patches=()):
        (log := folder / f"{len(started)}.txt").touch()
        if fresh:
            words = [sys.executable, "-u", "-m", "aadkit", *map(str, arguments)]
            with log.open("w") as file:
                options = {"stdout": file, "stderr": file, "env": os.environ | environment}
                started.append(subprocess.Popen(words, **options))
        else:
            started.append(Forked(command, arguments, patches, log=log, environment=environment))
        return started[-1], log

    try:
        yield start
    finally:
        for process in started:
            process.kill()
            process.wait()


class Card:
    """A private PulseAudio on a Unix socket, which runs in real time. What is played to the sink
    "room" reaches the microphones, and the headphones are the sink "ears"."""

    installed = bool(shutil.which("pulseaudio"))

    def __init__(self, rate=16000):
        self.rate, self._folder = rate, tempfile.TemporaryDirectory()  # a socket's path is short
        self._socket = (home := Path(self._folder.name)) / "socket"
        (home / "asound.conf").write_text(_ALSA)
        (home / "lsl.cfg").write_text(LSL)
        (home / "client.conf").write_text("autospawn = no")
        self.environment = {
            "ALSA_CONFIG_PATH": str(home / "asound.conf"),
            "LSLAPICFG": str(home / "lsl.cfg"),
            "PULSE_CLIENTCONFIG": str(home / "client.conf"),
            "PULSE_SERVER": f"unix:{self._socket}",
            "PULSE_SINK": "ears",
            "PULSE_SOURCE": "room.monitor",
        }
        self._own = {
            **os.environ,
            **self.environment,
            "HOME": str(home),
            "XDG_RUNTIME_DIR": str(home),
        }
        self._children = []

    def _run(self, *command, **options):
        options |= {"env": self._own, "stderr": subprocess.DEVNULL}
        self._children.append(subprocess.Popen(list(map(str, command)), **options))
        return self._children[-1]

    def plug_in(self):
        self._socket.unlink(missing_ok=True)
        sink = f"module-null-sink rate={self.rate} format=float32le norewinds=1 sink_name="
        self._run(
            *("pulseaudio", "-n", "--exit-idle-time=-1", "--use-pid-file=no", "--disable-shm"),
            *("-L", f"{sink}room", "-L", f"{sink}ears"),
            *("-L", f"module-native-protocol-unix auth-anonymous=1 socket={self._socket}"),
        )
        wait_for(self._socket.exists)

    def unplug(self):
        for child in self._children:
            child.kill()
            child.wait()

    def play(self, path):
        return self._run("paplay", "--device=room", path)

    def record(self, path):
        """What the headphones get, as raw stereo float32."""
        with path.open("wb") as file:
            options = ["--format=float32le", f"--rate={self.rate}", "--latency-msec=50"]
            return self._run("parec", "--device=ears.monitor", *options, stdout=file)

    def __enter__(self):
        self.plug_in()
        return self

    def __exit__(self, *_):
        self.unplug()
        self._folder.cleanup()
