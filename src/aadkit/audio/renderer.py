"""The renderer, which turns decisions and the talkers' sound into what the listener hears.

All steered sound comes from here: that of ``steer``, of ``decoder.stream()``, of ``live`` and of
``listen``.
"""

import math

import numpy as np

from aadkit.audio.gain import GainControl, GainCurve, GainSettings
from aadkit.audio.iir import leaky_sum
from aadkit.audio.limiter import Limiter, sanitise
from aadkit.core.attention import Array
from aadkit.core.evidence import Decisions

SOFT_START = 1.0  # seconds over which the sound fades in
_VOLUME_SECONDS = 0.1  # from silence to full volume
_LOUDNESS_SECONDS = 3.0  # over which a talker's power is averaged, so that pauses do not pump
_SILENT = 1e-20
_NEPERS_PER_DB = math.log(10) / 20
_HISTORY_SECONDS = 1.0  # of the gain curve that is kept, for a callback that is still under way


class Renderer:
    """Mixes the talkers at gains that follow the decisions, and limits the result.

    With ``constant_loudness`` all of the mix is turned down by as much as the gains would make it
    louder, which follows from each talker's recent power.

    Its clock is the sound that it has rendered. One thread may call ``render`` while another calls
    the other methods: each of those hands its result over in one assignment.

    Parameters
    ----------
    rate
        The sound's sampling rate in Hz.
    talkers
        The number of talkers.
    volume
        A factor on the whole mix. The attribute may be set at any time, and is followed smoothly.

    Attributes
    ----------
    control
        The gain control, whose ``settings`` may be changed at any time.
    bypassed
        While it is set, gains are still worked out, but each decision's ramp leads to 0 dB.
    """

    def __init__(self, rate: float, talkers: int, volume: float = 1.0) -> None:
        self._rate, self._talkers, self._rendered = rate, talkers, 0
        self._curve = GainCurve.neutral(talkers)
        self.volume = self._level = volume
        self._powers = leaky_sum(_LOUDNESS_SECONDS, rate, exact=True)
        self.start_control(GainSettings(), hop=1.0)
        self.fade_in()

    def start_control(self, settings: GainSettings, hop: float) -> None:
        """Begin to follow a new run of decisions, which come every ``hop`` seconds."""
        self.control, self.bypassed = GainControl(settings, self._talkers, hop), False

    def fade_in(self) -> None:
        """Fade the sound in from silence over the next ``SOFT_START`` seconds."""
        self.limiter = Limiter(self._rate, SOFT_START)

    @property
    def time(self) -> float:
        """The seconds of sound that have been rendered."""
        return self._rendered / self._rate

    def set_targets(self, decisions: Decisions, at_once: bool = False) -> Array:
        """Work out the gains for the next decisions, and schedule a ramp to each.

        A ramp starts when its decision exists, so a causal decoder steers causally. If that sound
        has been rendered already, it starts now.

        Parameters
        ----------
        decisions
            The decisions that follow the last ones given.
        at_once
            Whether every ramp starts now. Live, the decisions' clock is the EEG's and not the
            renderer's, and the sound that they speak of has always been played.

        Returns
        -------
        (decision, talker)
            The gains in dB.
        """
        control, now = self.control, self.time
        targets = control.step(decisions)
        starts = np.full(len(decisions), now) if at_once else available_at(decisions)
        curve = self._curve.since(now - _HISTORY_SECONDS)
        for start, gains in zip(starts, targets * (not self.bypassed), strict=True):
            curve = curve.toward(gains, max(start, now), control.settings, control.hop)
        self._curve = curve
        return targets

    def gains_at(self, times: Array) -> Array:
        """Return the (time, talker) gains in dB that are scheduled for these coming times."""
        return self._curve.at(times)

    def render(self, talkers: Array) -> Array:
        """Mix the next (time, talker, ear) sound, limit it, and return it as (time, ear)."""
        return self.limiter(self.mix(talkers))

    def mix(self, talkers: Array) -> Array:
        """Do as ``render`` does without the limiter and its fade-in, for a file to be scaled."""
        times = (self._rendered + np.arange(len(talkers))) / self._rate
        self._rendered += len(talkers)
        factors = np.exp(_NEPERS_PER_DB * self._curve.at(times))
        if self.control.settings.constant_loudness and talkers.size:
            powers = self._powers(np.square(sanitise(talkers)).sum(axis=2) + _SILENT)
            factors *= np.sqrt(powers.sum(axis=1) / np.vecdot(powers, factors**2))[:, None]
        total = np.zeros((len(talkers), talkers.shape[2]))
        for k in range(talkers.shape[1]):
            total += talkers[:, k] * factors[:, k, None]
        return total * self._volume_ramp(len(talkers))

    def _volume_ramp(self, count: int) -> Array | float:
        if (change := self.volume - self._level) == 0 or not count:
            return self._level
        most = np.arange(1, count + 1) / (_VOLUME_SECONDS * self._rate)
        levels = np.where(most < abs(change), self._level + np.sign(change) * most, self.volume)
        self._level = float(levels[-1])
        return levels[:, None]


def available_at(decisions: Decisions) -> Array:
    """Return the (decision,) seconds at which each can first steer the sound.

    That is its time plus its look-ahead. A decoder that sees the whole trial steers without delay.
    """
    return decisions.time + (decisions.lookahead if math.isfinite(decisions.lookahead) else 0.0)
