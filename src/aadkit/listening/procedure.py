"""The five steps, from connecting to keeping the data. The page only calls what is here."""

import math
import time
from contextlib import closing
from os import PathLike
from pathlib import Path
from typing import Any, Self

from aadkit.core.arguments import as_path
from aadkit.core.errors import InputError, choose, explain, on_failure
from aadkit.core.options import merge
from aadkit.listening.block import Block
from aadkit.listening.choices import available_equipment
from aadkit.listening.folder import KINDS, STORIES
from aadkit.listening.hardware import Hardware
from aadkit.listening.listener import Listener
from aadkit.listening.settings import Controls, ListenSettings
from aadkit.listening.sound_check import SoundCheck
from aadkit.listening.steering import BlindTest, Steering
from aadkit.live import devices
from aadkit.live.polling import poll

_PACE = 0.04  # seconds between steps; each competes with the sound callback


class Listening:
    """Calibrates a listener, and lets them hear the steered sound. All goes to the folder ``out``,
    from which a later one goes on.

    ``settings`` are ``network``, ``simulate``, ``speed``, ``strength``, ``channels``, ``seed``, and
    the seconds of a ``block`` and of a blind ``test``. Methods only begin things. Time passes in
    ``wait``, or in a loop of your own that calls ``step``. Call it from one thread at a time;
    ``mute`` is safe from any. Only ``discard`` and ``close`` give up a block or a blind test:
    whatever else would end one is refused.
    """

    def __init__(
        self, out: str | PathLike[str], subject: str | None = None, **settings: Any
    ) -> None:
        self._given = ListenSettings.parse(settings, "listen")
        self._hardware: Hardware | None = None
        self._activity: SoundCheck | Block | Steering | None = None
        self._set_listener(Listener(as_path("out", out), subject, self._given))

    def _set_listener(self, listener: Listener) -> None:
        self._listener, self._controls, self._stopped_by = listener, Controls(), ""
        self._microphones: str | None = None

    def new_listener(self, subject: str) -> None:
        """Leave this listener, and begin another with the same stories. Their folder is new, lies
        beside this one, and is named after their code."""
        self.disconnect()
        last = self._listener
        self._set_listener(last.successor(subject, self._given))
        last.close()

    def choices(self) -> dict[str, Any]:
        """The EEG ``streams`` on LSL, and the sound ``outputs`` and ``inputs``."""
        return available_equipment(
            self._given, look_again=not (self._hardware and self._hardware.device)
        )

    def hand(self, kind: str, path: str | PathLike[str], name: str | None = None) -> None:
        """Give the file of ``story_1`` or ``story_2``, before connecting; or a saved ``decoder``,
        which is also the prior. ``name`` is what to call it. It is copied into the folder once
        that is connected."""
        kind, source = choose("file", kind, {own: own for own in KINDS}), as_path("path", path)
        if kind in STORIES:
            self._check_free()
        channels = self._hardware.eeg.labels if self._hardware else ()
        self._listener.handed.add(kind, source, name or source.name, channels)
        if kind in STORIES:
            self.disconnect()
        elif self._hardware:
            self._listener.keep(channels)

    def remove_decoder(self) -> None:
        """Do without the saved decoder. Once the folder is connected, its copy is deleted, and the
        blocks are fitted without it."""
        self._listener.handed.remove_decoder()
        if self._hardware:
            self._listener.keep(self._hardware.eeg.labels)

    def connect(
        self,
        eeg: str | None = None,
        source_id: str | None = None,
        device: str | None = None,
        subject: str | None = None,
    ) -> None:
        """Open the LSL stream ``eeg`` and the headphones for the listener with the code
        ``subject``; the ``device`` "none" plays nothing. If it fails, nothing is connected."""
        self.disconnect()
        self._hardware = self._listener.connect(eeg, source_id, device, subject)
        self._hardware.audio.set_volume(self._controls.volume)

    def disconnect(self) -> None:
        """Let go of the amplifier and the headphones."""
        self._check_free()
        self._end()
        if hardware := self._hardware:
            self._hardware = None
            hardware.audio.close()

    def check(self, side: str) -> None:
        """Play a few seconds on the "left", on the "right" or on "both" sides."""
        self._activity = SoundCheck(self._begin(), side)

    def calibrate(self, repeat: int | None = None) -> None:
        """Begin the next block, or ``repeat`` the one with this number, from 1."""
        folder, seconds = self._listener.folder, self._listener.settings.block
        done = len(folder.notes.blocks)
        if repeat is not None and repeat not in range(1, done + 1):
            raise InputError(f"There is no block {repeat} to repeat: {done} are finished.")
        self._activity = Block(
            self._begin(), folder, done if repeat is None else repeat - 1, seconds
        )

    def pause(self, paused: bool = True) -> None:
        """Hold the block or the blind test, or let it go on."""
        if protected := self._protected:
            protected.hold(paused)

    def discard(self) -> None:
        """Give up whatever is under way. A block that is not finished does not count."""
        self._end()

    def listen(self, microphones: str | None = None) -> None:
        """Play the steered stories; or what the input device ``microphones`` hears. A simulation
        has its own, in a room, and takes any name."""
        decoder, hardware = self._listener.decoders.best(), self._begin()
        if microphones is None:
            self._play_stories(hardware)
        elif hardware.simulated:
            hardware.audio.separate(hardware.simulated.in_room())
        elif hardware.device:
            hardware.audio.separate(devices.find(microphones, "input", 2))
        else:
            raise InputError("Microphones need headphones. Connect with a sound device.")
        self._microphones = microphones
        with on_failure(self.mute):
            self._activity = Steering(hardware, self._listener.folder, decoder, self._controls)

    def test(self) -> None:
        """Begin a blind test. Its score comes to the end of ``state()["scores"]``."""
        listener = self._listener
        decoder, hardware = listener.decoders.best(), self._begin()
        span = (listener.settings.test, self._play_stories(hardware))
        with on_failure(self.mute):
            self._activity = BlindTest(hardware, listener.folder, decoder, self._controls, *span)

    def _play_stories(self, hardware: Hardware) -> float:
        """From where the calibration and the listening so far may have left off, which it gives."""
        notes, settings = self._listener.folder.notes, self._listener.settings
        heard = len(notes.blocks) * settings.block + len(notes.listened) * settings.test
        hardware.audio.play(hardware.stories.samples, heard)
        return heard

    def adjust(self, **controls: Any) -> None:
        """Set the ``volume`` or the ``boost`` in dB, ``steered``, or the ``responsiveness``:
        "quick", "usual" or "steady"."""
        old = self._controls
        self._controls = Controls.parse(merge(old.model_dump(), controls), "Controls")
        if self._hardware:
            self._hardware.audio.set_volume(self._controls.volume)
        if isinstance(self._activity, Steering):
            self._activity.adjust(self._controls)
            if self._controls.responsiveness != old.responsiveness:
                self._next_recording()

    def _next_recording(self) -> None:
        """Go on listening in a new recording, without a break in the sound."""
        if self._hardware and type(self._activity) is Steering:
            self._activity.close()
            folder, decoder = self._listener.folder, self._listener.decoders.best()
            with on_failure(self._end):
                self._activity = Steering(self._hardware, folder, decoder, self._controls)

    def mute(self) -> None:
        """Fade the sound out at once."""
        if hardware := self._hardware:
            hardware.audio.mute()

    def stop(self) -> None:
        """Silence. A block or a blind test is held, and anything else ends."""
        self.mute()
        if self._protected:
            self.pause()
        else:
            self._end()

    def simulate(self, event: str) -> None:
        """Make the simulated listener "switch"; or begin or end being "distracted", a dead
        "electrode" or an "unplugged" amplifier."""
        if not (self._hardware and self._hardware.simulated):
            raise InputError("No simulated listener is connected.")
        self._hardware.simulated.act(event)

    def report(self) -> None:
        """Begin to evaluate the blocks into ``results/``."""
        self._listener.reporter.start()

    @property
    def _protected(self) -> Block | BlindTest | None:
        """What is under way, if ending it would lose the listener's work."""
        return self._activity if isinstance(self._activity, Block | BlindTest) else None

    def _check_free(self) -> None:
        if doing := self._protected:
            raise InputError(
                f"A {doing.name} is under way. Finish it, or discard it, under {doing.step_name}."
            )

    def _begin(self) -> Hardware:
        if not self._hardware:
            raise InputError("Nothing is connected. Connect first.")
        self._check_free()
        self._end()
        self._stopped_by = ""
        return self._hardware

    def _end(self) -> None:
        activity, self._activity = self._activity, None
        if isinstance(activity, BlindTest):
            self._stopped_by = "The blind test was broken off, and is not scored. Start it again."
        if activity:
            self.mute()
            activity.close()

    @property
    def pace(self) -> float:
        """A simulation hurries only while something plays, and otherwise leaves time for a fit."""
        return _PACE if not self._activity else min(_PACE, 0.25 / self._listener.settings.speed)

    def step(self) -> None:
        """Do what is due. Call it every ``pace`` seconds. If recording fails, as on a full disk,
        the sound is stopped and the error is raised."""
        try:
            if self._hardware:
                with on_failure(self.stop):
                    self._record(self._hardware)
            self._listener.step()
        except OSError as error:
            raise InputError(f"{explain(error)} What was recorded is kept.") from None

    def _record(self, hardware: Hardware) -> None:
        activity = self._activity
        eeg = hardware.pull(activity.cue if activity else None)
        if activity:
            activity.step(eeg)
            self._activity = None if activity.is_over else activity
            if isinstance(activity, Steering) and activity.is_full:
                self._next_recording()

    def wait(self, seconds: float | None = None) -> None:
        """Let so many seconds pass on the amplifier's clock; or by default until nothing is left
        that ends by itself: a check, a block or a test that is not held, a fit or a report."""
        clock = self._hardware.clock if self._hardware else time.monotonic
        end = math.inf if seconds is None else clock() + seconds

        def is_done() -> bool:
            return clock() >= end or (seconds is None and not self._is_busy())

        poll(self.step, lambda: self.pace, is_done)

    def _is_busy(self) -> bool:
        ends = (
            not activity.held
            if (activity := self._protected)
            else isinstance(self._activity, SoundCheck)
        )
        return ends or self._listener.is_busy

    def state(self, electrodes: bool = False) -> dict[str, Any]:
        """All that the page shows, as plain data; docs/listen.md lists it."""
        hardware = self._hardware
        return {
            **self._listener.state(),
            "controls": self._controls.model_dump(),
            "rig": hardware.state(electrodes) if hardware else None,
            "doing": self._activity.state() if self._activity else None,
            "microphones": self._microphones,
            "stopped_by": self._stopped_by,
        }

    @property
    def report_page(self) -> Path:
        """Where the report is, once it is ready."""
        return self._listener.reporter.page

    @property
    def scratch(self) -> Path:
        """A place for temporary files inside the listener's folder. It goes when that is closed."""
        return self._listener.folder.scratch

    def close(self) -> None:
        """Stop the sound, and let go of the folder."""
        with closing(self._listener):
            self._end()
            self.disconnect()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
