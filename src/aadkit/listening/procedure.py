"""The five steps of ``aadkit listen``: from connecting the equipment to keeping the data.

The page only calls what is here.
"""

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
    """Calibrates a listener, and lets them hear the steered sound.

    Methods only begin things. Time passes in ``wait``, or in a loop of your own that calls
    ``step``. Call it from one thread at a time; ``mute`` is safe from any. Only ``discard`` and
    ``close`` give up a block or a blind test: whatever else would end one is refused. Use it in a
    ``with`` block, or call ``close``. docs/listen.md has an example.

    Parameters
    ----------
    out
        The listener's folder. Everything goes there, and a later ``Listening`` goes on from it.
    subject
        The listener's code. By default it is the folder's, or S01.
    **settings
        ``block`` and ``test`` are the seconds of a calibration block and of a blind test. With
        ``network``, the amplifier may be on another machine. With ``simulate``, a simulated
        listener runs at ``speed`` times real time, with a response of this ``strength`` on so many
        ``channels``, from this ``seed``.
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
        """Disconnect, and begin the listener with the code ``subject`` on the same stories.

        Their folder is new, lies beside this one, and is named after their code.
        """
        self.disconnect()
        last = self._listener
        self._set_listener(last.successor(subject, self._given))
        last.close()

    def choices(self) -> dict[str, Any]:
        """List the EEG ``streams`` on LSL, and the sound ``outputs`` and ``inputs``."""
        return available_equipment(
            self._given, look_again=not (self._hardware and self._hardware.device)
        )

    def hand(self, kind: str, path: str | PathLike[str], name: str | None = None) -> None:
        """Give a story or a saved decoder, which is copied into the folder once that is connected.

        Parameters
        ----------
        kind
            "story_1" or "story_2", which are given before connecting and end any connection; or
            "decoder", which is also the prior.
        path
            The sound file or the model file.
        name
            What to call it. By default it is the file's name.
        """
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
        """Do without the saved decoder.

        Once the folder is connected, its copy is deleted, and the blocks are fitted without it.
        """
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
        """Open the amplifier and the headphones. If that fails, nothing is connected.

        Parameters
        ----------
        eeg
            The name of the LSL stream. By default it is the folder's last, and a simulation needs
            none.
        source_id
            The LSL source_id that the stream must have, if any.
        device
            The number or part of the name of the headphones, or "none" to play nothing. By default
            they are the system's.
        subject
            The listener's code. By default it stays as it is.
        """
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
        """Play a few seconds of the stories on the ``side`` "left", "right" or "both"."""
        self._activity = SoundCheck(self._begin(), side)

    def calibrate(self, repeat: int | None = None) -> None:
        """Begin the next calibration block, or ``repeat`` the one with this number, from 1."""
        folder, seconds = self._listener.folder, self._listener.settings.block
        done = len(folder.notes.blocks)
        if repeat is not None and repeat not in range(1, done + 1):
            raise InputError(f"There is no block {repeat} to repeat: {done} are finished.")
        self._activity = Block(
            self._begin(), folder, done if repeat is None else repeat - 1, seconds
        )

    def pause(self, paused: bool = True) -> None:
        """Hold the block or the blind test, or with ``paused=False`` let it go on."""
        if protected := self._protected:
            protected.hold(paused)

    def discard(self) -> None:
        """Give up whatever is under way. A block that is not finished does not count."""
        self._end()

    def listen(self, microphones: str | None = None) -> None:
        """Begin to decode the EEG, and to play the steered sound.

        Parameters
        ----------
        microphones
            The input device whose two talkers are separated and steered. By default the stories
            play. A simulation has its own microphones, in a room, and takes any name.
        """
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
        """Begin a blind test, whose score is appended to ``state()["scores"]`` when it ends."""
        listener = self._listener
        decoder, hardware = listener.decoders.best(), self._begin()
        span = (listener.settings.test, self._play_stories(hardware))
        with on_failure(self.mute):
            self._activity = BlindTest(hardware, listener.folder, decoder, self._controls, *span)

    def _play_stories(self, hardware: Hardware) -> float:
        """Play the stories from about where earlier recordings left off, and return that second."""
        notes, settings = self._listener.folder.notes, self._listener.settings
        heard = len(notes.blocks) * settings.block + len(notes.listened) * settings.test
        hardware.audio.play(hardware.stories.samples, heard)
        return heard

    def adjust(self, **controls: Any) -> None:
        """Change the listener's controls, at any time.

        Parameters
        ----------
        **controls
            Any of ``volume`` and ``boost`` in dB; ``steered``, which is False for the plain sound;
            and ``responsiveness``, which is "quick", "usual" or "steady".
        """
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
        """Silence the sound. A block or a blind test is held, and anything else ends."""
        self.mute()
        if self._protected:
            self.pause()
        else:
            self._end()

    def simulate(self, event: str) -> None:
        """Make something happen to the simulated listener.

        Parameters
        ----------
        event
            "switch" turns them to the other talker. "distracted", "electrode" (a dead one) and
            "unplugged" (the amplifier) each begin that fault, or end it.
        """
        if not (self._hardware and self._hardware.simulated):
            raise InputError("No simulated listener is connected.")
        self._hardware.simulated.act(event)

    def report(self) -> None:
        """Begin to evaluate the blocks into ``results/``."""
        self._listener.reporter.start()

    @property
    def _protected(self) -> Block | BlindTest | None:
        """The activity that is under way, if ending it would lose the listener's work."""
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
        """The seconds to wait between two calls of ``step``.

        A simulation hurries only while something plays, and otherwise leaves time for a fit.
        """
        return _PACE if not self._activity else min(_PACE, 0.25 / self._listener.settings.speed)

    def step(self) -> None:
        """Pull the new EEG, and advance whatever is under way. Call it every ``pace`` seconds.

        If recording fails, as on a full disk, the sound is stopped and the error is raised.
        """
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
        """Call ``step`` in a loop while time passes.

        Parameters
        ----------
        seconds
            How long, on the amplifier's clock. By default it waits until nothing is left that ends
            by itself: a check, a block or a test that is not held, a fit or a report.
        """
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
        """Return all that the page shows, as plain data. docs/listen.md lists the keys.

        Parameters
        ----------
        electrodes
            Whether to include each electrode's position and recent trace, which are many numbers.
        """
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
        """The path of the report, which exists once that is ready."""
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
