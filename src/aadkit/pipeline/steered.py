"""A stream that also gives the gains, and the sound that the listener is to hear."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from aadkit.audio.gain import GainControl, GainSettings
from aadkit.audio.mixing import Mixer
from aadkit.audio.panning import BinauralPanner
from aadkit.audio.separation.base import Scene
from aadkit.audio.separation.guarded import GuardedSeparator, choose_separator
from aadkit.core.attention import Array
from aadkit.core.errors import InputError
from aadkit.core.evidence import Decisions
from aadkit.core.trial import check_places
from aadkit.frontend.settings import Inputs
from aadkit.pipeline.streaming import Stream, checked


def check_hears(inputs: Inputs) -> None:
    """Refuse to give sound to a decoder that was fitted on something else."""
    if inputs.features and not inputs.audio:
        raise InputError(
            "This decoder was fitted on ready features, and cannot take sound. Fit one on the "
            "talkers' sound files."
        )


class SteeredStream(Stream):
    """After each ``push``, ``gains`` has the (decision, talker) dB for the decisions that it
    returned. ``sound`` has the (time, ear) steered sound for the samples that it took; it has one
    ear for talkers without places, and none for features.

    A gain starts to move at its decision's time, or when the EEG for it has come if that is later.
    """

    def __init__(
        self,
        settings: GainSettings,
        microphones: int | None,
        separator: Any,
        places: Sequence[float],
        *parts: Any,
        **options: Any,
    ) -> None:
        super().__init__(*parts, **options)
        rate, talkers = self._stream_rate, self._talkers
        self._source: GuardedSeparator | BinauralPanner
        if microphones is not None or len(places):
            check_hears(self._scorer.inputs)
        if microphones is None:
            self._source = BinauralPanner(check_places(places, talkers), rate, talkers)
        else:
            self._source = GuardedSeparator(choose_separator(separator), rate, microphones, talkers)
        self._audible = bool(microphones or len(places) or self._scorer.inputs.audio)
        self._settings, self._microphones, self._mixer = settings, microphones, Mixer(rate, talkers)
        self._control = GainControl(settings, talkers, self._scorer.settings.hop)
        self._ahead = [np.zeros((0, 1))] * talkers  # of talkers who came faster than the others
        self.gains, self.sound = np.zeros((0, talkers)), np.zeros((0, 0))

    @property
    def scene(self) -> Scene:
        """Where the talkers are, and how well they are separated."""
        return self._source.scene

    def push(self, eeg: Array | None, speech: Any = None) -> Decisions:
        if self._microphones:
            eeg = self._inputs[0].checked(eeg)  # so that a refused push changes nothing
            chunk = checked(speech, "the microphones", self._microphones)
            talkers = self._source(chunk)
            decisions = super().push(eeg, list(self._source.streams(chunk, talkers).T))
        else:
            decisions = super().push(eeg, speech)
            talkers = self._source(self._together(speech)) if self._audible else np.zeros((0, 0, 0))
        self._steer(decisions)
        self.sound = self._mixer(talkers)
        return decisions

    def finish(self) -> Decisions:
        self._steer(decisions := super().finish())
        self.sound = self.sound[:0]
        return decisions

    def _together(self, speech: Sequence[Array | None]) -> Array:
        pairs = zip(self._ahead, speech, strict=True)
        talkers = [np.concatenate([held, checked(chunk, "speech", 1)]) for held, chunk in pairs]
        count = min(map(len, talkers))
        self._ahead = [talker[count:] for talker in talkers]
        return np.hstack([talker[:count] for talker in talkers])

    def _steer(self, decisions: Decisions) -> None:
        self.gains = self._control.step(decisions.probabilities, decisions.valid)
        if self._audible:
            for time, gains in zip(decisions.time + decisions.lookahead, self.gains, strict=True):
                self._mixer.aim(gains, time, self._settings, self._scorer.settings.hop)
