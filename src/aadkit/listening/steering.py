"""Listening with a decoder, which steers the sound."""

import math
from collections import deque
from dataclasses import replace
from functools import partial
from typing import Any

from aadkit.audio.gain import GainSettings
from aadkit.audio.gain_rules import make_gain_rule
from aadkit.core.attention import Array
from aadkit.core.evidence import Decisions
from aadkit.core.progress import log
from aadkit.listening.decoders import InUse
from aadkit.listening.folder import Folder
from aadkit.listening.hardware import PATIENCE, Hardware
from aadkit.listening.notes import Row
from aadkit.listening.recording import RecordingWriter
from aadkit.listening.settings import Controls
from aadkit.listening.sounds import Sound
from aadkit.live.session import LiveSettings, Session
from aadkit.pipeline.diagnostics import delay_of
from aadkit.trackers.base import Tracker

_SHOWN = 60.0  # seconds of decisions
_MIN_LISTED_SECONDS = 3.0  # after which a recording is long enough for the manifest
_MAX_DELAY_ERROR = 0.03  # seconds of error
_OVERDUE = 3.0  # seconds after which a decision is no longer shown as the present one


def _varied(tracker: Tracker, responsiveness: str) -> Tracker:
    """Return a "quick" or a "steady" variant of a tracker, if it has any."""
    variants = list(tracker.sweep().values())
    if responsiveness == "usual" or not variants:
        return tracker
    return variants[len(variants) // 4 if responsiveness == "quick" else -1]


class Steering:
    """Decodes the EEG against whatever is playing, steers that sound, and records both.

    Parameters
    ----------
    hardware, folder
        The connected equipment, and the listener's folder.
    used
        The decoder, which can stream. The attribute stays, whatever is fitted later.
    sound
        What the listener hears, which is playing.
    controls
        The boost, the gain rule, the responsiveness, and whether the sound is steered.
    """

    cue: int | None = None
    failure = ""
    _condition = "listening"

    def __init__(
        self, hardware: Hardware, folder: Folder, used: InUse, sound: Sound, controls: Controls
    ) -> None:
        self._hardware, self._folder, self.used, self.sound = hardware, folder, used, sound
        self.is_over = False
        self._history = deque[tuple[float, float, bool]](maxlen=int(_SHOWN / used.decoder.hop) + 1)
        self._delay: float | None = None
        self._nobody, self._decided_at = 0.0, math.inf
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
            self.used.decoder,
            [hardware.eeg],
            LiveSettings(patience=PATIENCE),
            tell,
            hardware.clock(),
            hardware.audio.path,
        )
        self._responsiveness = "usual"
        self.adjust(controls)

    @property
    def is_full(self) -> bool:
        """Whether the recording has reached its size limit."""
        return self._recording.is_full

    def adjust(self, controls: Controls) -> None:
        """Take a new boost, gain rule or responsiveness, or change between plain and steered."""
        rule, self._gain_rule = make_gain_rule(controls.gain_rule), controls.gain_rule
        self._session.renderer.control.settings = GainSettings(boost=controls.boost, gain_rule=rule)
        self._session.renderer.bypassed = not controls.steered
        if controls.responsiveness != self._responsiveness:
            self._responsiveness = controls.responsiveness
            tracker = _varied(self.used.decoder.parts.tracker, controls.responsiveness)
            self._session.stream.change_tracker(tracker)

    def step(self, eeg: tuple[Array, Array]) -> None:
        """Decode and record the new (time, channel) EEG, given with its (time,) timestamps."""
        session = self._session
        update = session.step([eeg], self._hardware.clock())
        self._recording.add(session.aligned[0], session.aligned[1])
        if len(update.decisions):
            decisions = replace(update.decisions, time=update.decisions.time + self._before)
            rows = update._replace(decisions=decisions).to_frame()
            steered = int(not session.renderer.bypassed)
            rows = rows.assign(
                steered=steered, responsiveness=self._responsiveness, gain_rule=self._gain_rule
            )
            self._recording.log("decisions", rows)
            self._note(decisions)
        if not self._listed and self._recording.seconds >= _MIN_LISTED_SECONDS:
            row = Row(
                name=self._recording.name,
                condition=self._condition,
                cued=self.cue is not None,
                source=self.sound.name,
            )
            self._folder.update_notes(listened=(*self._folder.notes.listened, row))
            self._listed = True

    def _note(self, decisions: Decisions) -> None:
        series = decisions.time, decisions.probabilities[:, 1], decisions.valid
        self._history.extend(zip(*(values.tolist() for values in series), strict=True))
        self._nobody = float(decisions.extras.get("nobody", [0])[-1])
        self._decided_at, delay = self._hardware.clock(), delay_of(decisions)
        self._delay = delay.seconds if delay and delay.error < _MAX_DELAY_ERROR else None

    def close(self) -> None:
        """Close the recording, and leave the sound playing."""
        self.is_over = True
        self._recording.close()

    def state(self) -> dict[str, Any]:
        """Return the newest decision, the gains and the recent history, for the page."""
        session, scene = self._session, self._hardware.audio.path.source.scene
        now, overdue = float(session.time), self._hardware.clock() - self._decided_at > _OVERDUE
        return {
            "kind": "listening",
            "seconds": now,
            "probabilities": session.probabilities.tolist(),
            "gains": (session.gains * (not session.renderer.bypassed)).tolist(),
            "valid": self._history[-1][2] and not overdue if self._history else None,
            "nobody": bool(session.notices.nobody),
            "doubt": self._nobody,
            "delay": self._delay,
            "history": [[round(t - now, 2), round(p, 3), v] for t, p, v in self._history],
            "conversations": session.conversations,
            "dead_microphones": scene.dead,
            "separated": bool(scene.separated),
            "directions": [None if math.isnan(d) else round(d) for d in scene.directions],
        }
