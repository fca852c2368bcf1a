"""The five steps, from connecting to keeping the data. The page only calls what is here."""

import math
import time
from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from typing import Any, Self

from aadkit.core.arguments import as_path
from aadkit.core.errors import InputError, choose, undone
from aadkit.core.options import merge
from aadkit.listening import stories
from aadkit.listening.block import Block
from aadkit.listening.choices import offered
from aadkit.listening.decoders import Decoders, opened
from aadkit.listening.folder import Folder
from aadkit.listening.reporting import Reporter
from aadkit.listening.rig import SILENT, Rig, output
from aadkit.listening.settings import Controls, ListenSettings
from aadkit.listening.sound_check import SoundCheck
from aadkit.listening.steering import BlindTest, Steering
from aadkit.live import devices

_PACE = 0.04  # seconds between steps; each competes with the sound callback


class Listening:
    """Calibrates one listener, and lets them hear the steered sound. All goes to the folder
    ``out``, from which a later one goes on.

    ``settings`` are ``simulate``, ``speed``, ``strength``, ``channels``, ``seed``, and the seconds
    of a ``block`` and of a blind ``test``. Methods only begin things. Time passes in ``wait``, or
    in a loop of your own that calls ``step``. Call it from one thread at a time; ``hush`` is safe
    from any.
    """

    def __init__(
        self, out: str | PathLike[str], subject: str | None = None, **settings: Any
    ) -> None:
        self._settings = given = ListenSettings.parse(settings, "listen")
        with ExitStack() as parts:
            self._folder = Folder(as_path("out", out), subject, given.simulate, given.seed)
            parts.callback(self._folder.close)
            # Blocks of one length share no sound, and weigh alike.
            notes = self._folder.notes
            self._folder.note(block_seconds=notes.block_seconds if notes.blocks else given.block)
            self._settings = given.model_copy(update={"block": self._folder.notes.block_seconds})
            self._decoders, self._reporter = Decoders(self._folder), Reporter(self._folder)
            parts.callback(self._decoders.close)
            parts.callback(self._reporter.close)
            self._parts = parts.pop_all()
        self._controls, self._stopped_by = Controls(), ""
        self._rig: Rig | None = None
        self._doing: SoundCheck | Block | Steering | None = None
        self._microphones: str | None = None

    def choices(self) -> dict[str, Any]:
        """The EEG ``streams`` on LSL, and the sound ``outputs`` and ``inputs``."""
        return offered(self._settings, look_again=not (self._rig and self._rig.device))

    def hand(self, kind: str, path: str | PathLike[str], name: str | None = None) -> None:
        """Give the file of ``story_1`` or ``story_2``, before connecting; or a saved ``decoder``,
        which is also the prior. It is copied into the folder. ``name`` is what to call it."""
        kind = choose("file", kind, {name: name for name in (*stories.KINDS, "decoder")})
        source = as_path("path", path)
        name = name or source.name
        try:
            if kind == "decoder":
                decoder = opened(source)
                self._folder.keep(kind, source, name)
                self._decoders.bring(decoder)
            else:
                stories.read(source, self._settings.block)
                self._folder.keep(kind, source, name)
                self.disconnect()
        except InputError as error:
            raise InputError(str(error).replace(str(source), name)) from error

    def connect(
        self,
        eeg: str | None = None,
        source_id: str | None = None,
        device: str | None = None,
        subject: str | None = None,
    ) -> None:
        """Open the LSL stream ``eeg`` and the headphones; the ``device`` "none" plays nothing."""
        settings, folder = self._settings, self._folder
        files, eeg = list(map(folder.handed, stories.KINDS)), eeg or folder.notes.eeg
        if not settings.simulate and not (eeg and all(files)):
            lack = "a sound file for each of the two stories" if eeg else "the amplifier's stream"
            raise InputError(f"Choose {lack} first.")
        folder.claim(subject)
        self.disconnect()
        brought, headphones = self._decoders.brought, output(device, settings)
        usual, sitting = brought.inputs.recorded if brought else (), int(folder.next_take().name)
        rig = Rig(settings, (eeg, source_id), headphones, files, usual, sitting)
        with undone(rig.ears.close):
            folder.claim(subject, channels=rig.eeg.labels)
            folder.note(eeg=rig.eeg.name, device=headphones.name if headphones else SILENT)
        rig.ears.set_volume(self._controls.volume)
        self._rig = rig

    def disconnect(self) -> None:
        """Let go of the amplifier and the headphones."""
        self._end()
        if rig := self._rig:
            self._rig = None
            rig.ears.close()

    def check(self, side: str) -> None:
        """Play a few seconds on the "left", on the "right" or on "both" sides."""
        self._doing = SoundCheck(self._begin(), side)

    def calibrate(self, repeat: int | None = None) -> None:
        """Begin the next block, or ``repeat`` the one with this number, from 1."""
        done = len(self._folder.notes.blocks)
        if repeat is not None and repeat not in range(1, done + 1):
            raise InputError(f"There is no block {repeat} to repeat: {done} are finished.")
        number = done if repeat is None else repeat - 1
        self._doing = Block(self._begin(), self._folder, number, self._settings.block)

    def pause(self, paused: bool = True) -> None:
        """Hold the block, or let it go on."""
        if isinstance(self._doing, Block):
            self._doing.held = paused

    def discard(self) -> None:
        """Give up whatever is under way. A block that is not finished does not count."""
        self._end()

    def listen(self, microphones: str | None = None) -> None:
        """Play the steered stories; or what the input device ``microphones`` hears. A simulation
        has its own, in a room, and takes any name."""
        decoder, rig = self._decoders.best(), self._begin()
        if microphones is None:
            self._play_stories(rig)
        elif rig.simulated:
            rig.ears.separate(rig.simulated.in_room())
        elif rig.device:
            rig.ears.separate(devices.find(microphones, "input", 2))
        else:
            raise InputError("Microphones need headphones. Connect with a sound device.")
        self._microphones = microphones
        with undone(self.hush):
            self._doing = Steering(rig, self._folder, decoder, self._controls)

    def test(self) -> None:
        """Begin a blind test. Its score comes to the end of ``state()["scores"]``."""
        decoder, rig = self._decoders.best(), self._begin()
        self._play_stories(rig)
        with undone(self.hush):
            self._doing = BlindTest(rig, self._folder, decoder, self._controls, self._settings.test)

    def _play_stories(self, rig: Rig) -> None:
        """From where the calibration and the listening so far may have left off."""
        notes, settings = self._folder.notes, self._settings
        heard = len(notes.blocks) * settings.block + len(notes.listened) * settings.test
        rig.ears.play(rig.stories.samples, heard)

    def adjust(self, **controls: Any) -> None:
        """Set the ``volume`` or the ``boost`` in dB, ``steered``, or the ``responsiveness``:
        "quick", "usual" or "steady"."""
        old = self._controls
        self._controls = Controls.parse(merge(old.model_dump(), controls), "Controls")
        if self._rig:
            self._rig.ears.set_volume(self._controls.volume)
        if isinstance(self._doing, Steering):
            self._doing.adjust(self._controls)
            if self._controls.responsiveness != old.responsiveness:
                self._next_take()

    def _next_take(self) -> None:
        """Go on listening in a new recording, without a break in the sound."""
        if self._rig and type(self._doing) is Steering:
            self._doing.close()
            self._doing = Steering(self._rig, self._folder, self._decoders.best(), self._controls)

    def hush(self) -> None:
        """Fade the sound out at once."""
        if rig := self._rig:
            rig.ears.hush()

    def stop(self) -> None:
        """Silence. A block is held, and anything else ends."""
        self.hush()
        if isinstance(self._doing, Block):
            self.pause()
        else:
            self._end()

    def simulate(self, event: str) -> None:
        """Make the simulated listener "switch"; or begin or end being "distracted", a dead
        "electrode" or an "unplugged" amplifier."""
        if not (self._rig and self._rig.simulated):
            raise InputError("No simulated listener is connected.")
        self._rig.simulated.act(event)

    def report(self) -> None:
        """Begin to evaluate the blocks into ``results/``."""
        self._reporter.start()

    def _begin(self) -> Rig:
        if not self._rig:
            raise InputError("Nothing is connected. Connect first.")
        if isinstance(self._doing, Block):
            raise InputError("A block is under way. Finish it, or discard it, under Calibrate.")
        self._end()
        self._stopped_by = ""
        return self._rig

    def _end(self) -> None:
        doing, self._doing = self._doing, None
        if isinstance(doing, BlindTest):
            self._stopped_by = "The blind test was broken off, and is not scored. Start it again."
        if doing:
            self.hush()
            doing.close()

    @property
    def pace(self) -> float:
        """A simulation hurries only while something plays, and otherwise leaves time for a fit."""
        return _PACE if not self._doing else min(_PACE, 0.25 / self._settings.speed)

    def step(self) -> None:
        """Do what is due. Call it every ``pace`` seconds."""
        self._decoders.step()
        if not (rig := self._rig):
            return
        doing = self._doing
        eeg = rig.pull(doing.cue if doing else None)
        if isinstance(doing, BlindTest) and rig.problem:
            self._end()
        elif doing:
            doing.step(eeg)
            self._doing = None if doing.is_over else doing
            if isinstance(doing, Steering) and doing.is_full:
                self._next_take()

    def wait(self, seconds: float | None = None) -> None:
        """Let so many seconds pass on the amplifier's clock; or by default until nothing is left
        that ends by itself: a check, a block that is not held, its fit, a test or a report."""
        clock = self._rig.clock if self._rig else time.monotonic
        end = math.inf if seconds is None else clock() + seconds
        while clock() < end and (seconds is not None or self._is_busy()):
            time.sleep(self.pace)
            self.step()

    def _is_busy(self) -> bool:
        doing = self._doing
        ends = (
            not doing.held if isinstance(doing, Block) else type(doing) in (SoundCheck, BlindTest)
        )
        return ends or self._decoders.is_fitting or self._reporter.is_running

    def state(self, electrodes: bool = False) -> dict[str, Any]:
        """All that the page shows, as plain data; docs/listen.md lists it."""
        notes, rig = self._folder.notes, self._rig
        return {
            **notes.model_dump(include={"subject", "simulated", "eeg", "device", "handed"}),
            "folder": str(self._folder.path),
            "settings": self._settings.model_dump(),
            "controls": self._controls.model_dump(),
            "rig": rig.state(electrodes) if rig else None,
            "doing": self._doing.state() if self._doing else None,
            "microphones": self._microphones,
            "stopped_by": self._stopped_by,
            "calibration": self._decoders.state(),
            "listened": len(notes.listened),
            "scores": [score.model_dump() for score in notes.scores],
            "report": self._reporter.state(),
        }

    @property
    def report_page(self) -> Path:
        """Where the report is, once it is ready."""
        return self._reporter.page

    def close(self) -> None:
        """Stop the sound, and let go of the folder."""
        with self._parts:
            self.disconnect()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
