"""The blind test, which scores a decoder against cues that switch at random times."""

from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd

from aadkit.core.attention import Array
from aadkit.core.evidence import Decisions
from aadkit.listening.cues import draw_cues, score
from aadkit.listening.decoders import InUse
from aadkit.listening.folder import Folder
from aadkit.listening.hardware import Hardware
from aadkit.listening.notes import Score
from aadkit.listening.settings import SIDES, Controls
from aadkit.listening.sounds import Sound
from aadkit.listening.steering import Steering


class BlindTest(Steering):
    """Cues the listener, decodes them, and notes the score.

    The sound stays plain and the decisions hidden, so that the listener has nothing but the cue to
    go by. While it is ``held``, as it is after any problem of the hardware, it waits; then it goes
    on where it was.

    Parameters
    ----------
    hardware, folder, used, sound, controls
        These are as for ``Steering``. The sound is playing from its start.
    seconds
        The length of the test.

    Attributes
    ----------
    failure
        Why it has no score, if it came to its end without enough evidence.
    """

    name, step_name = "blind test", "Listen"
    _condition = name

    def __init__(
        self,
        hardware: Hardware,
        folder: Folder,
        used: InUse,
        sound: Sound,
        controls: Controls,
        seconds: float,
    ) -> None:
        self._controls = controls.model_copy(update={"steered": False})
        super().__init__(hardware, folder, used, sound, controls)
        # A real listener must not be able to know the cues from an earlier sitting.
        seed = [folder.notes.seed, int(self._recording.name)] if hardware.simulated else None
        self._rng, self._seconds = np.random.default_rng(seed), seconds
        self._cues, self._decided = draw_cues(seconds, self._rng), list[Decisions]()
        self.held, self._playing, self._shown = False, True, -1
        self._show_cue()

    def adjust(self, controls: Controls) -> None:
        """Keep the controls with which the test began, so that its score is of one decoder."""
        super().adjust(self._controls)

    def hold(self, held: bool) -> None:
        """Pause the test, or let it go on."""
        self.held = held
        if held:
            self._playing = False
            self._hardware.audio.mute()

    def step(self, eeg: tuple[Array, Array]) -> None:
        if self.held or self._hardware.problem:
            self.hold(True)
        elif not self._playing:
            self._recording.mark_discontinuity()
            self._before = self._recording.seconds
            self.sound.play(self._before)
            self._begin(self._controls)
            self._playing = True
        else:
            super().step(eeg)
            self._show_cue()
            if self._time >= self._seconds:
                self._score()

    @property
    def _time(self) -> float:
        return self._before + float(self._session.time)

    def _score(self) -> None:
        self._hardware.audio.mute()
        decided, used = Decisions.join(self._decided), self.used
        if decided.valid.mean() < 0.5:
            self.failure = (
                "The blind test has no score: for most of it there was no usable EEG or sound. "
                "Check the cap, the amplifier and any microphones, and start it again."
            )
        else:
            series = decided.time, decided.probabilities
            found = Score(
                take=self._recording.name,
                time=datetime.now().astimezone().isoformat(timespec="seconds"),
                decoder=used.name,
                checksum=used.checksum,
                source=self.sound.name,
                **score(*series, used.decoder.hop, self._cues, self._seconds, self._rng),
            )
            self._folder.update_notes(scores=(*self._folder.notes.scores, found))
        self.close()

    def _note(self, decisions: Decisions) -> None:
        self._decided.append(decisions)

    def _show_cue(self) -> None:
        # The EEG may come in bursts, so the cue goes by the sound, which is played evenly.
        now = self._before + max(buffer.seconds for buffer in self._session.aligner.buffers)
        index = int(np.searchsorted(self._cues.onsets, now, "right")) - 1
        if index > self._shown:
            side = int(self._cues.at(np.array(now)))
            cue = {"onset": [self._cues.onsets[index]], "attended": [side + 1]}
            self._recording.log("cues", pd.DataFrame(cue))
            self.cue, self._shown = side, index

    def state(self) -> dict[str, Any]:
        """Return the cue and the progress for the page, and nothing of the decisions."""
        shown = {"seconds": self._time, "length": self._seconds, "held": self.held}
        return {"kind": "test", "cue": SIDES[self.cue or 0], **shown}
