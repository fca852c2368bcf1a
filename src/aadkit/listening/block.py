"""One block of calibration: a cue, the two stories, and their recording."""

import math
from typing import Any

import numpy as np
import pandas as pd

from aadkit.core.attention import Array
from aadkit.listening.folder import Folder
from aadkit.listening.hardware import PATIENCE, Hardware
from aadkit.listening.notes import Assessment, Row
from aadkit.listening.recording import RecordingWriter
from aadkit.listening.settings import SIDES
from aadkit.live.timing import Aligner

# The side to follow, and the story that is there. Each two blocks have both sides and both stories,
# and each four have every pairing, so that neither tells the label.
_COUNTERBALANCING = [(0, 0), (1, 1), (1, 0), (0, 1)]
_READY, _FADE_IN = 3.0, 1.0  # seconds from the cue to the recording, of which the last has sound


class Block:
    """Cues one side, plays both stories, and records the EEG with them.

    While it is ``held``, or the hardware has a problem, it waits; then it goes on where it was.

    Parameters
    ----------
    hardware, folder
        The connected equipment, and the listener's folder.
    number
        The block's number, from 0. Once it is finished, it replaces any earlier block with that
        number.
    seconds
        Its length.

    Attributes
    ----------
    cue
        The side to attend: 0 is left, and 1 is right.
    is_over
        Whether it is finished or closed.
    failure
        Why it does not count, if it came to its end without enough EEG.
    """

    name, step_name = "block", "Calibrate"

    def __init__(self, hardware: Hardware, folder: Folder, number: int, seconds: float) -> None:
        self._hardware, self._folder, self._number, self._seconds = (
            hardware,
            folder,
            number,
            seconds,
        )
        self.cue, self._story = _COUNTERBALANCING[number % len(_COUNTERBALANCING)]
        self._passage = number % hardware.stories.passages
        self._recording = RecordingWriter(
            folder.next_recording(), hardware.eeg, hardware.audio.rate
        )
        self._recording.log("cues", pd.DataFrame({"onset": [0], "attended": [self.cue + 1]}))
        self.held, self.is_over, self._trouble = False, False, ""
        self._due, self._playing, self._logged = math.inf, False, -math.inf
        self._aligner: Aligner | None = None
        self._before = 0.0  # seconds that were recorded before this aligner began
        self._usable, self.failure = 0.0, ""  # seconds of EEG that were neither lost nor flat

    def step(self, eeg: tuple[Array, Array]) -> None:
        """Advance the block, given the new (time, channel) EEG and its (time,) timestamps."""
        hardware, now = self._hardware, self._hardware.clock()
        talkers = hardware.audio.path.pull()
        if self.held or hardware.problem:
            self._pause()
        elif self._aligner:
            self._record(self._aligner, [eeg, talkers], now)
        else:
            self._count_down(now)

    def _count_down(self, now: float) -> None:
        hardware, self._due, self._trouble = self._hardware, min(self._due, now + _READY), ""
        if not self._playing and now >= self._due - _FADE_IN:
            talkers = hardware.stories.samples[:, :: 1 if self._story == self.cue else -1]
            self._recording.mark_discontinuity(self._seconds)
            hardware.audio.play(talkers, self._passage * self._seconds + self._recording.seconds)
            self._playing = True
        elif now >= self._due:
            sources = (hardware.eeg, hardware.audio.path.description)
            self._aligner = Aligner(sources, 2 * PATIENCE, now)  # the hardware tells a loss first
            self._before = self._recording.seconds

    def _record(self, aligner: Aligner, pulled: list[tuple[Array, Array]], now: float) -> None:
        eeg, talkers = aligner.align(pulled, now)
        if aligner.problem:
            self.held, self._trouble = True, aligner.problem
            return
        self._recording.add(eeg, talkers, self._seconds)
        if not self._hardware.monitor.is_flat:
            self._usable += np.isfinite(eeg).any(axis=1).sum() / self._hardware.eeg.rate
        if (time := self._recording.seconds) > self._before and time >= self._logged + 1:
            self._logged, stamp = time, aligner.buffers[0].origin + time - self._before
            self._recording.log("timing", pd.DataFrame({"time": [time], "timestamp": [stamp]}))
        if time >= self._seconds:
            self._keep()
            self.close()

    def _keep(self) -> None:
        if self._usable < self._seconds / 2:
            self.failure = (
                f"Block {self._number + 1} does not count: for most of it the EEG was flat or "
                "lost. Check the cap and the amplifier, and record it again."
            )
            return
        notes, silent = self._folder.notes, self._hardware.is_dry_run
        passage = f"passage-{notes.stories_key}-{self._passage + 1}"
        condition = "dry run" if silent else "calibration"
        row = Row(name=self._recording.name, condition=condition, stimulus=passage)
        blocks = notes.blocks_beside(silent)
        assessment = notes.assessment if blocks else Assessment()
        blocks = (*blocks[: self._number], row, *blocks[self._number + 1 :])
        self._folder.update_notes(blocks=blocks, silent=silent, assessment=assessment)

    def hold(self, held: bool) -> None:
        """Pause the block, or let it go on."""
        self.held = held
        if held:
            self._pause()

    def _pause(self) -> None:
        self._hardware.audio.mute()
        self._aligner, self._due, self._playing, self._logged = None, math.inf, False, -math.inf

    def close(self) -> None:
        """Mute the sound, and close the recording."""
        self.is_over = True
        self._hardware.audio.mute()
        self._recording.close()

    def state(self) -> dict[str, Any]:
        """Return the cue and the progress, for the page."""
        waits = self.held or bool(self._hardware.problem)
        return {
            "kind": "block",
            "number": self._number + 1,
            "cue": SIDES[self.cue],
            "story": self._story + 1,
            "phase": "paused" if waits else "playing" if self._aligner else "ready",
            "held": self.held,
            "trouble": self._trouble,
            "countdown": math.ceil(min(_READY, max(0, self._due - self._hardware.clock()))),
            "seconds": self._recording.seconds,
            "length": self._seconds,
        }
