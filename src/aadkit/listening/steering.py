"""Listening with a decoder: freely, or in a blind test."""

import math
from collections import deque
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from aadkit.audio.gain import GainSettings
from aadkit.core.attention import Array, Attention
from aadkit.core.evidence import Decisions
from aadkit.core.progress import log
from aadkit.evaluation.measures.metrics import rates, tally
from aadkit.listening.folder import Folder
from aadkit.listening.hardware import Hardware
from aadkit.listening.notes import Row, Score
from aadkit.listening.recording import RecordingWriter
from aadkit.listening.settings import SIDES, Controls
from aadkit.live.session import LiveSettings, Session
from aadkit.pipeline.decoder import Decoder
from aadkit.pipeline.diagnostics import delay_of

_SHOWN = 60.0  # seconds of decisions
_MIN_LISTED_SECONDS = 3.0  # after which a recording is long enough for the manifest
_MAX_DELAY_ERROR = 0.03  # seconds of error
# Seconds between cues: the least, the mean beyond that, and the most.
_DWELL_SECONDS = (10.0, 10.0, 35.0)
_DRAWS = 999


def with_responsiveness(decoder: Decoder, responsiveness: str) -> Decoder:
    """Give a decoder a "quick" or a "steady" tracker, if its own can be varied."""
    variants = list(decoder.parts.tracker.sweep().values())
    if responsiveness == "usual" or not variants:
        return decoder
    return decoder.with_tracker(variants[len(variants) // 4 if responsiveness == "quick" else -1])


class Steering:
    """Decodes the EEG against whatever is playing, steers that sound, and records both.

    Parameters
    ----------
    hardware, folder
        The connected equipment, and the listener's folder.
    decoder
        A fitted decoder that can stream.
    controls
        The boost, the responsiveness, and whether the sound is steered.
    """

    cue: int | None = None
    _condition = "listening"

    def __init__(
        self, hardware: Hardware, folder: Folder, decoder: Decoder, controls: Controls
    ) -> None:
        self._hardware, self._folder, self.is_over = hardware, folder, False
        self._history: deque[tuple[float, float, bool]] = deque(
            maxlen=int(_SHOWN / decoder.hop) + 1
        )
        self._delay: float | None = None
        self._decoder = with_responsiveness(decoder, controls.responsiveness)
        self._begin(controls)
        self._before = 0.0  # seconds that were recorded before this session began
        self._recording, self._listed = (
            RecordingWriter(folder.next_recording(), hardware.eeg, hardware.audio.rate),
            False,
        )

    def _begin(self, controls: Controls) -> None:
        hardware, tell = self._hardware, partial(log.info, "%s")
        hardware.audio.path.pull()  # what was played before is not part of this
        self._session = Session(
            self._decoder,
            [hardware.eeg],
            LiveSettings(),
            tell,
            hardware.clock(),
            hardware.audio.path,
        )
        self.adjust(controls)

    @property
    def is_full(self) -> bool:
        """Whether the recording has reached its size limit."""
        return self._recording.is_full

    def adjust(self, controls: Controls) -> None:
        """Take a new boost, or change between plain and steered."""
        self._session.renderer.control.settings = GainSettings(boost=controls.boost)
        self._session.renderer.bypassed = not controls.steered

    def step(self, eeg: tuple[Array, Array]) -> None:
        """Decode and record the new (time, channel) EEG, given with its (time,) timestamps."""
        session = self._session
        update = session.step([eeg], self._hardware.clock())
        self._recording.add(session.aligned[0], session.aligned[1])
        if len(update.decisions):
            decisions = replace(update.decisions, time=update.decisions.time + self._before)
            rows = update._replace(decisions=decisions).to_frame()
            self._recording.log(
                "decisions", rows.assign(steered=int(not session.renderer.bypassed))
            )
            self._note(decisions)
        if not self._listed and self._recording.seconds >= _MIN_LISTED_SECONDS:
            row = Row(
                name=self._recording.name, condition=self._condition, cued=self.cue is not None
            )
            self._folder.update_notes(listened=(*self._folder.notes.listened, row))
            self._listed = True

    def _note(self, decisions: Decisions) -> None:
        series = decisions.time, decisions.probabilities[:, 1], decisions.valid
        self._history.extend(zip(*(values.tolist() for values in series), strict=True))
        delay = delay_of(decisions)
        self._delay = delay.seconds if delay and delay.error < _MAX_DELAY_ERROR else None

    def close(self) -> None:
        """Close the recording, and leave the sound playing."""
        self.is_over = True
        self._recording.close()

    def state(self) -> dict[str, Any]:
        """Return the newest decision, the gains and the recent history, for the page."""
        session, scene = self._session, self._hardware.audio.path.source.scene
        now = float(session.time)
        return {
            "kind": "listening",
            "seconds": now,
            "probabilities": session.probabilities.tolist(),
            "gains": (session.gains * (not session.renderer.bypassed)).tolist(),
            "valid": self._history[-1][2] if self._history else None,
            "nobody": bool(session.notices.nobody),
            "delay": self._delay,
            "history": [[round(t - now, 2), round(p, 3), v] for t, p, v in self._history],
            "separated": bool(scene.separated),
            "directions": [None if math.isnan(d) else round(d) for d in scene.directions],
        }


class BlindTest(Steering):
    """Scores the decoder against cues that switch at random times.

    The sound stays plain and the decisions hidden, so that the listener has nothing but the cue to
    go by. While it is ``held``, as it is after any problem of the hardware, it waits; then it goes
    on where it was.

    Parameters
    ----------
    hardware, folder, decoder, controls
        These are as for ``Steering``.
    seconds
        The length of the test.
    start
        The second of the stories from which they are playing.
    """

    name, step_name = "blind test", "Listen"
    _condition = name

    def __init__(
        self,
        hardware: Hardware,
        folder: Folder,
        decoder: Decoder,
        controls: Controls,
        seconds: float,
        start: float,
    ) -> None:
        super().__init__(hardware, folder, decoder, controls)
        # A real listener must not be able to know the cues from an earlier sitting.
        seed = [folder.notes.seed, int(self._recording.name)] if hardware.simulated else None
        self._rng, self._seconds, self._start = np.random.default_rng(seed), seconds, start
        self._cues, self._decided = draw_cues(seconds, self._rng), list[Decisions]()
        self.held, self._playing, self._shown = False, True, -1
        self._show_cue()

    def adjust(self, controls: Controls) -> None:
        self._controls = controls.model_copy(update={"steered": False})
        super().adjust(self._controls)

    def hold(self, held: bool) -> None:
        """Pause the test, or let it go on."""
        self.held = held
        if held:
            self._playing = False
            self._hardware.audio.mute()

    def step(self, eeg: tuple[Array, Array]) -> None:
        hardware = self._hardware
        if self.held or hardware.problem:
            self.hold(True)
        elif not self._playing:
            self._recording.mark_discontinuity()
            self._before = self._recording.seconds
            hardware.audio.play(hardware.stories.samples, self._start + self._before)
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
        decided = Decisions.join(self._decided)
        time, values = decided.time, decided.probabilities
        found = score(time, values, self._decoder.hop, self._cues, self._seconds, self._rng)
        self._folder.update_notes(
            scores=(*self._folder.notes.scores, Score(take=self._recording.name, **found))
        )
        self.close()

    def _note(self, decisions: Decisions) -> None:
        self._decided.append(decisions)

    def _show_cue(self) -> None:
        now = self._before + self._session.aligner.seconds
        index = int(np.searchsorted(self._cues.onsets, now, "right")) - 1
        if index > self._shown:
            cue = {"onset": [self._cues.onsets[index]], "attended": [self._cues.talkers[index] + 1]}
            self._recording.log("cues", pd.DataFrame(cue))
            self.cue, self._shown = self._cues.talkers[index], index

    def state(self) -> dict[str, Any]:
        """Return the cue and the progress for the page, and nothing of the decisions."""
        shown = {"seconds": self._time, "length": self._seconds, "held": self.held}
        return {"kind": "test", "cue": SIDES[self.cue or 0], **shown}


def draw_cues(seconds: float, rng: np.random.Generator) -> Attention:
    """Draw cues for so many seconds, which alternate between left and right at random times.

    The dwell times are exponential within limits, and no switch comes too late to be followed.
    """
    least, beyond, most = _DWELL_SECONDS
    stays = np.minimum(least + rng.exponential(beyond, int(seconds / least)), most).round(1)
    onsets = np.r_[0, np.cumsum(stays)]
    onsets = onsets[onsets <= seconds - least / 2]
    sides = (rng.integers(2) + np.arange(len(onsets))) % 2
    return Attention(tuple(onsets.tolist()), tuple(sides.tolist()))


def score(
    time: Array,
    values: Array,
    hop: float,
    cues: Attention,
    seconds: float,
    rng: np.random.Generator,
) -> dict[str, Any]:
    """Score a blind test with a randomisation test, and return the numbers of a ``Score``.

    The null distribution is what the same decisions get against other cues from ``draw_cues``. So
    the test is exact, however the decisions depend on each other.

    Parameters
    ----------
    time : (window,)
        The end of each window in seconds.
    values : (window, talker)
        The probabilities.
    hop
        The seconds from one window to the next.
    cues, seconds
        The cues that were shown, and the length of the test.
    rng
        The source of the other cues.
    """

    def against(cues: Attention) -> tuple[float, float]:
        found = rates([tally(time, values, cues.at(time - hop / 2), hop)])
        return found["accuracy"], found["switch_delay"]

    accuracy, delay = against(cues)
    accuracies, delays = np.array([against(draw_cues(seconds, rng)) for _ in range(_DRAWS)]).T
    return {
        "switches": len(cues.onsets) - 1,
        "accuracy": accuracy,
        "chance": accuracies.mean(),
        "chance_high": np.quantile(accuracies, 0.95),
        "p": (1 + np.count_nonzero(accuracies >= accuracy)) / (1 + _DRAWS),
        "delay": delay,
        "chance_delay": delays.mean(),
    }
