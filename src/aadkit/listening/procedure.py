"""The five steps of ``aadkit listen``: from connecting the equipment to keeping the data.

The page only calls what is here.
"""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Self

from aadkit.core.arguments import as_list, as_path
from aadkit.core.attention import Array
from aadkit.core.errors import InputError, choose, explain, on_failure
from aadkit.core.options import merge
from aadkit.listening.blind_test import BlindTest
from aadkit.listening.block import Block
from aadkit.listening.choices import available_equipment
from aadkit.listening.decoders import InUse
from aadkit.listening.folder import KINDS, STORIES
from aadkit.listening.hardware import Hardware
from aadkit.listening.listener import Listener
from aadkit.listening.settings import Controls, ListenSettings
from aadkit.listening.sound_check import SoundCheck
from aadkit.listening.sounds import Sound, sound_from
from aadkit.listening.steering import Steering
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
        self._listener, self._controls = listener, Controls()
        self._microphones: str | None = None
        self._failure = ""  # why the last activity stopped, until another begins or it goes on
        self._listened = 0.0  # seconds of the stories that free listening has played

    def new_listener(self, subject: str) -> None:
        """Disconnect, and begin the listener with the code ``subject`` on the same stories.

        Their folder is new, lies beside this one, and is named after their code.
        """
        self._check_free()
        last, successor = self._listener, self._listener.successor(subject, self._given)
        with on_failure(successor.close):
            self.disconnect()
        self._set_listener(successor)
        last.close()

    def choices(self) -> dict[str, Any]:
        """List the EEG ``streams`` on LSL, and the sound ``outputs`` and ``inputs``."""
        if self._hardware and not self._activity:
            self._hardware.look_again()
        return available_equipment(self._given, self._hardware.device if self._hardware else None)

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
        known = self._hardware and not self._hardware.channels.guessed
        electrodes = self._hardware.channels.electrodes if self._hardware and known else ()
        self._listener.handed.add(kind, source, name or source.name, electrodes)
        if kind in STORIES:
            self.disconnect()
        elif self._hardware:
            self._listener.keep(self._hardware.channels)

    def remove_decoder(self) -> None:
        """Do without the saved decoder.

        Once the folder is connected, its copy is deleted, and the blocks are fitted without it.
        """
        self._listener.handed.remove_decoder()
        if self._hardware:
            self._listener.keep(self._hardware.channels)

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
            The LSL source_id that the stream must have. Once anything is recorded, it is by default
            that of the recordings.
        device
            The headphones' label from ``choices``, their number or part of their name; or "none" to
            play nothing. By default they are the system's.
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
            hardware.close()

    def choose_channels(self, names: Sequence[str]) -> None:
        """Say which of the stream's channels are electrodes, before anything is recorded.

        ``names`` has the name of each, in the stream's order. A channel whose name is empty, or
        that comes after the last, is recorded but not decoded.
        """
        self._listener.choose_channels(
            self._connected(), as_list("names", names, "a list of names")
        )

    def take_up(self, source_id: str) -> None:
        """Go on with an amplifier whose program has restarted under this new source_id.

        ``state()["rig"]["newcomers"]`` lists the streams that could be it.
        """
        if not (amplifier := self._connected().amplifier):
            raise InputError("A simulated listener has no stream to take up.")
        amplifier.take_up(source_id)
        self._listener.folder.update_notes(source_id=source_id)

    def check(self, side: str) -> None:
        """Play a few seconds of the stories on the ``side`` "left", "right" or "both"."""
        self._activity = SoundCheck(self._begin(), side)

    def calibrate(self, repeat: int | None = None) -> None:
        """Begin the next calibration block, or ``repeat`` the one with this number, from 1."""
        folder, seconds = self._listener.folder, self._listener.settings.block
        hardware = self._connected()
        if hardware.is_dry_run and folder.notes.blocks_beside(silent=False):
            raise InputError(
                "The listener would hear nothing, which would spoil their blocks. Connect again "
                "with headphones."
            )
        hardware.check_electrodes()
        done = len(folder.notes.blocks_beside(hardware.is_dry_run))
        if repeat is not None and repeat not in range(1, done + 1):
            raise InputError(f"There is no block {repeat} to repeat: {done} are finished.")
        self._activity = Block(
            self._begin(), folder, done if repeat is None else repeat - 1, seconds
        )

    def pause(self, paused: bool = True) -> None:
        """Hold the block or the blind test, or with ``paused=False`` let it go on."""
        if protected := self._protected:
            protected.hold(paused)
            self._failure *= paused

    def discard(self) -> None:
        """Give up whatever is under way. A block that is not finished does not count."""
        broken_off = isinstance(self._activity, BlindTest)
        self._end()
        self._failure = "The blind test was broken off, and is not scored." * broken_off

    def refit(self) -> None:
        """Fit the decoder again, as after a fit that failed."""
        self._listener.decoders.refit()

    def listen(self, microphones: str | None = None) -> None:
        """Begin to decode the EEG, and to play the steered sound.

        Parameters
        ----------
        microphones
            The input device whose two talkers are separated and steered. By default the stories
            play. A simulation has its own microphones, in a room, and takes any name.
        """
        folder, hardware = self._listener.folder, self._connected()
        start = folder.notes.calibrated_seconds + self._listened
        used, sound = self._prepare(microphones, lambda: hardware.stories.samples)
        with on_failure(hardware.audio.rest):
            sound.play(start)
            self._activity = Steering(hardware, folder, used, sound, self._controls)

    def test(self, microphones: str | None = None) -> None:
        """Begin a blind test, whose score is appended to ``state()["scores"]`` when it ends.

        ``microphones`` is as for ``listen``. Of the stories, it plays a part that no block used.
        """
        folder, hardware = self._listener.folder, self._connected()
        notes, seconds = folder.notes, self._listener.settings.test
        earlier = sum(row.cued for row in notes.listened)
        part = partial(hardware.stories.for_test, notes.calibrated_seconds, seconds, earlier)
        used, sound = self._prepare(microphones, part)
        with on_failure(hardware.audio.rest):
            sound.play(0)
            self._activity = BlindTest(hardware, folder, used, sound, self._controls, seconds)

    def _prepare(
        self, microphones: str | None, stories: Callable[[], Array]
    ) -> tuple[InUse, Sound]:
        """Find the decoder and the sound, and end whatever is playing."""
        self._check_free()
        if not (used := self._listener.decoders.in_use):
            raise InputError("There is no decoder yet. Calibrate, or hand in a saved one.")
        self._connected().check_electrodes()
        if microphones is not None:  # they may have been plugged in since PortAudio last looked
            self._begin().look_again()
        sound = sound_from(self._connected(), microphones, stories)
        self._begin()
        self._microphones = microphones
        return used, sound

    def adjust(self, **controls: Any) -> None:
        """Change the listener's controls, at any time.

        Parameters
        ----------
        **controls
            Any of ``volume`` and ``boost`` in dB; ``steered``, which is False for the plain sound;
            ``responsiveness``, which is "quick", "usual" or "steady"; and ``gain_rule``, which is
            "default" or "hold".
        """
        self._controls = Controls.parse(merge(self._controls.model_dump(), controls), "Controls")
        if self._hardware:
            self._hardware.audio.set_volume(self._controls.volume)
        if isinstance(self._activity, Steering):
            self._activity.adjust(self._controls)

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

    def _connected(self) -> Hardware:
        if not self._hardware:
            raise InputError("Nothing is connected. Connect first.")
        return self._hardware

    def _begin(self) -> Hardware:
        hardware = self._connected()
        self._check_free()
        self._end()
        self._failure = ""
        return hardware

    def _end(self) -> None:
        activity, self._activity = self._activity, None
        if activity:
            self.mute()
            activity.close()
            if type(activity) is Steering and self._microphones is None:
                self._listened += activity.state()["seconds"]
            self._connected().audio.rest()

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
                self._record(self._hardware)
            self._listener.step()
        except OSError as error:
            raise InputError(f"{explain(error)} What was recorded is kept.") from None

    def _record(self, hardware: Hardware) -> None:
        activity = self._activity
        try:
            eeg = hardware.pull(activity.cue if activity else None)
            if activity:
                activity.step(eeg)
            if type(activity) is Steering and activity.is_full:  # it goes on in a new recording
                activity.close()
                given = self._listener.folder, activity.used, activity.sound, self._controls
                self._activity = Steering(hardware, *given)
        except Exception as error:
            self.stop()
            self._failure = f"The recording has stopped. {explain(error)}"
            raise
        if self._activity and self._activity.is_over:
            self._failure = self._activity.failure
            self._end()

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
        hardware, listener, activity = self._hardware, self._listener, self._activity
        used = activity.used if isinstance(activity, Steering) else listener.decoders.in_use
        state = listener.state()
        state["notices"] += [
            *filter(None, [self._failure]),
            *(hardware.notices() if hardware else ()),
        ]
        return state | {
            "controls": self._controls.model_dump(),
            "rig": hardware.state(electrodes) if hardware else None,
            "doing": activity.state() if activity else None,
            "decoder": listener.decoders.describe(used) if used else None,
            "microphones": self._microphones,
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
