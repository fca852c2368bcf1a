"""The talkers mixed at changing gains, and what that does for the listener."""

import math
from dataclasses import dataclass

import numpy as np

from aadkit.audio.gain import GainControl, GainSettings
from aadkit.audio.limiter import CEILING, Limiter
from aadkit.audio.panning import BinauralPanner
from aadkit.audio.separation.crosstalk import Crosstalk
from aadkit.core.attention import UNKNOWN, Array
from aadkit.core.evidence import Decisions
from aadkit.core.trial import Trial

SOFT_START = 1.0  # seconds
_STALE = 1.0  # seconds by which a decision may be overdue before the gains return to neutral
_VOLUME_SECONDS = 0.1  # from silence to full volume
_NEPERS = math.log(10) / 20
_CREST = 30  # the most by which speech peaks above its loudest hundredth
_AUDIBLE = 1.0  # dB by which a wrong talker must lead to count as raised
_STEP = 0.01  # seconds between the times at which the benefit is measured


@dataclass(frozen=True)
class GainCurve:
    """(knot, talker) gains in dB at increasing ``times``, joined by straight lines."""

    times: Array
    gains: Array

    @classmethod
    def of(cls, decisions: Decisions, hop: float, settings: GainSettings) -> "GainCurve":
        """Each ramp starts when its decision exists, so a causal decoder steers causally."""
        talkers = decisions.probabilities.shape[1]
        reached = GainControl(settings, talkers, hop).step(decisions.probabilities, decisions.valid)
        gains = np.repeat(np.vstack([np.zeros(talkers), reached]), 2, axis=0)[:-1]
        starts = decisions.time + (decisions.lookahead if math.isfinite(decisions.lookahead) else 0)
        knots = np.column_stack([starts, starts + min(hop, settings.ramp)]).ravel()
        return cls(np.maximum.accumulate(np.concatenate([[0], knots])), gains)

    def at(self, times: Array, talker: int) -> Array:
        """One talker's gain in dB."""
        return np.asarray(np.interp(times, self.times, self.gains[:, talker]))

    def toward(self, gains: Array, start: float, settings: GainSettings, hop: float) -> "GainCurve":
        """As it is until ``start``, then a ramp to these gains. If nothing follows them, they
        return to 0 dB."""
        here = np.array([self.at(np.array(start), k) for k in range(len(gains))])
        slowest = np.abs(gains - here).max() / settings.boost * settings.ramp
        reached = start + max(min(hop, settings.ramp), slowest)
        times = [start, reached, reached + hop + _STALE, reached + hop + _STALE + settings.ramp]
        kept = self.times < start
        return GainCurve(
            np.r_[self.times[kept], times],
            np.vstack([self.gains[kept], here, gains, gains, 0 * here]),
        )

    def since(self, time: float) -> "GainCurve":
        """Without the knots that only earlier times need."""
        first = max(0, int(np.searchsorted(self.times, time)) - 1)
        return GainCurve(self.times[first:], self.gains[first:])

    def mix(self, talkers: Array, times: Array) -> Array:
        """(time, talker, ear) sound at these times, to (time, ear)."""
        total = np.zeros((len(talkers), talkers.shape[2]))
        for k in range(talkers.shape[1]):
            total += talkers[:, k] * np.exp(_NEPERS * self.at(times, k))[:, None]
        return total


class Mixer:
    """Steers sound that is being played. One thread may call it while another aims it."""

    def __init__(self, rate: float, talkers: int, volume: float = 1.0) -> None:
        self._rate, self._played = rate, 0
        self._curve = GainCurve(np.zeros(1), np.zeros((1, talkers)))
        self.volume = self._level = volume  # a factor, which may be set at any time
        self.restart()

    def restart(self) -> None:
        """Fade in again."""
        self.limiter = Limiter(self._rate, SOFT_START)

    @property
    def time(self) -> float:
        """Seconds of sound so far."""
        return self._played / self._rate

    def aim(self, gains: Array, start: float, settings: GainSettings, hop: float) -> None:
        """Move to (talker,) gains in dB from ``start`` on, or at once if that is past."""
        now = self.time
        self._curve = self._curve.since(now - 1).toward(gains, max(start, now), settings, hop)

    def __call__(self, talkers: Array) -> Array:
        """The next (time, talker, ear), to (time, ear)."""
        times = (self._played + np.arange(len(talkers))) / self._rate
        self._played += len(talkers)
        return self.limiter(self._curve.mix(talkers, times) * self._levels(len(talkers)))

    def _levels(self, count: int) -> Array | float:
        if (change := self.volume - self._level) == 0 or not count:
            return self._level
        most = np.arange(1, count + 1) / (_VOLUME_SECONDS * self._rate)
        levels = np.where(most < abs(change), self._level + np.sign(change) * most, self.volume)
        self._level = float(levels[-1])
        return levels[:, None]


def mixtures(trial: Trial, curve: GainCurve) -> tuple[Array, Array]:
    """The plain and the steered sound: (time, ear), or (time,) for talkers without places. One
    factor keeps both from clipping, so that the limiter has nothing to distort."""
    count, rate = round(trial.duration * trial.stream_rate), trial.stream_rate
    if trial.separated:
        talkers, plain = trial.separated.talkers[:count], trial.separated.mixture[:count]
    else:
        clean = np.hstack([stream[:count] for stream in trial.streams])
        talkers = BinauralPanner(trial.places, rate, trial.talkers)(clean)
        plain = talkers.sum(axis=1)
    steered = curve.mix(talkers, np.arange(len(talkers)) / rate)
    factor = CEILING / max(CEILING, _usual_peak(plain), _usual_peak(steered))
    plain, steered = (np.squeeze(Limiter(rate)(factor * sound)) for sound in (plain, steered))
    return plain, steered


def _usual_peak(sound: Array) -> float:
    """One wild sample is the limiter's work, and must not silence the rest."""
    levels = np.abs(sound)
    return float(min(levels.max(), _CREST * np.quantile(levels[::16], 0.99)))


def benefit(trial: Trial, curve: GainCurve) -> dict[str, float]:
    """Over the labelled time: the attended talker's mean gain above the other talkers' mean, as
    asked for and as heard, and for how long another was raised above them. What was heard of
    separated talkers is unknown without references."""
    time = np.arange(_STEP / 2, trial.duration, _STEP)
    attended = trial.attention.at(time)
    time, attended = time[attended != UNKNOWN], attended[attended != UNKNOWN]
    heard = gains = np.column_stack([curve.at(time, talker) for talker in range(trial.talkers)])
    if trial.separated:
        leakage = Crosstalk.of(trial.separated)
        heard = leakage.heard(time, gains) if leakage else gains * np.nan
    wrong = np.count_nonzero(gains.max(axis=1) > gains[np.arange(len(time)), attended] + _AUDIBLE)
    return {
        "labelled_seconds": len(time) * _STEP,
        "attended_gain_db": _lead(gains, attended),
        "benefit_db": _lead(heard, attended),
        "wrong_seconds": wrong * _STEP if len(time) else math.nan,
    }


def _lead(gains: Array, attended: Array) -> float:
    own = gains[np.arange(len(gains)), attended]
    lead = own - (gains.sum(axis=1) - own) / (gains.shape[1] - 1)
    return float(lead.mean()) if len(lead) else math.nan
