"""The default tracker: the forward filter of a hidden Markov model with hidden parameters.

Besides the attended talker, it infers how good the evidence is (d′), how often this listener
switches, by how much the EEG is late, and whether it follows anyone. docs/methods.md has the model.
"""

import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import lru_cache, partial
from typing import Any, ClassVar, Literal, Self, cast

import numpy as np
from pydantic import Field, field_validator
from scipy import special

from aadkit.core.attention import Array
from aadkit.core.evidence import Evidence
from aadkit.core.turns import ABSENT, together
from aadkit.frontend.delays import likeliest_delay
from aadkit.trackers import likelihood, strength
from aadkit.trackers.base import Step, Tracker
from aadkit.trackers.chain import CASTS, FORGET_SECONDS, Cast, Chain, Observation, floored_exp
from aadkit.trackers.likelihood import Contrast, Scale, Shifted
from aadkit.trackers.strength import D_PRIMES

_RATES = np.geomspace(1 / 2000, 1 / 4, 16)  # switches per second
_USUAL_RATE, _RATE_DEVIATION, _RATE_DRIFT = 1 / 60, 1.6, 0.2  # the last two are of its logarithm
_RULED_OUT = 25.0  # the log odds against a rate at which it is not even considered
_BELIEF_AGE = 1.5  # windows; a belief trails the last window that it has seen by about half of one


class Calibrated(Tracker):
    """Filters the attended talker, d′, the switch rate and any delay together.

    Attributes
    ----------
    switch_every
        Fixes the expected seconds between switches: fewer follow faster, and more hold steadier.
    lag
        Decides each window so many seconds later by fixed-lag smoothing, or with "inf" at the end.
    nobody
        The prior that the EEG follows nobody. It counts only for evidence with shifted scores.
    delays
        Any belief about the delay that is carried over from earlier trials.
    chain_only
        Whether the chain's belief alone decides a window, however much windows overlap.
    faintest
        The power of shifted scores up to which a window is no evidence. Speech gives about 0.01,
        and digital silence only what the filters leave of their rounding.
    power, d_prime, d_prime_error, switches, seconds, temper, common, common_noise
        What ``fit`` measures, as ``strength.Strength`` explains. Without them it has wide priors.
    stages, carry
        The stages of the Erlang distribution of dwell times, and the share of a belief that carries
        over to the next window. ``fit`` measures these too.
    """

    probabilistic: ClassVar[bool] = True
    also_defined_in: ClassVar[tuple[str, ...]] = tuple(
        f"aadkit.trackers.{name}" for name in ("strength", "likelihood", "chain")
    )
    switch_every: float | None = Field(None, gt=0)
    lag: float | Literal["inf"] = 0.0
    power: float | None = Field(None, ge=0)
    d_prime: float | None = None
    d_prime_error: float = Field(1.0, gt=0)
    switches: int = Field(0, ge=0)
    seconds: float = Field(0.0, ge=0)
    temper: float = Field(1.0, gt=0)
    stages: int = Field(1, ge=1, le=16)
    carry: float = Field(1.0, ge=0, le=1)
    nobody: float = Field(0.3, ge=0, le=0.5)
    common: float | None = Field(None, gt=0)
    common_noise: float | None = Field(None, gt=0)
    delays: tuple[float, ...] = ()
    chain_only: bool = False
    faintest: float = Field(1e-8, ge=0)

    @field_validator("lag", mode="before")
    @classmethod
    def _seconds_or_all(cls, lag: Any) -> Any:
        if str(lag).lower() == "inf":
            return "inf"
        if not 0 <= float(str(lag)) <= 600:
            raise ValueError("give 0 to 600 seconds, or inf for the whole trial")
        return lag

    @property
    def lookahead(self) -> float:
        return float(self.lag)

    def fit(self, held_out: Sequence[Evidence], seed: int = 0) -> Self:
        shifted = self._is_shifted(held_out[0])
        held_out = strength.align_delays(held_out) if shifted else held_out
        measured = (strength.measure_shifted if shifted else strength.measure)(held_out)
        switching = {
            "delays": (),
            "stages": strength.dwell_stages(held_out),
            "carry": strength.carry(held_out, measured),
        }
        return self.model_copy(update=asdict(measured) | switching)

    def sweep(self) -> dict[str, Self]:
        return self._varied("switch_every", (4, 15, 60, 500))

    def constants(self) -> dict[str, Any]:
        return {
            "d_primes": D_PRIMES,
            "usual_d_prime": strength.USUAL_D_PRIME,
            "d_prime_deviation": strength.D_PRIME_DEVIATION,
            "between_trials": strength.BETWEEN_TRIALS,
            "rates": _RATES,
            "usual_rate": _USUAL_RATE,
            "rate_deviation": _RATE_DEVIATION,
            "rate_drift": _RATE_DRIFT,
            "memory_windows": strength.MEMORY_WINDOWS,
            "temper_prior_windows": strength.TEMPER_PRIOR_WINDOWS,
            "most_stages": strength.MOST_STAGES,
            "fewest_dwell_times": strength.FEWEST_DWELL_TIMES,
            "forget_seconds": FORGET_SECONDS,
            "power_seconds": likelihood.POWER_SECONDS,
            "power_prior_seconds": likelihood.POWER_PRIOR_SECONDS,
            "balance_seconds": likelihood.BALANCE_SECONDS,
            "most_imbalance": likelihood.MOST_IMBALANCE,
            "wildest": likelihood.WILDEST,
            "on_time": likelihood.ON_TIME,
            "delay_width": likelihood.DELAY_WIDTH,
            "wander_seconds": likelihood.WANDER_SECONDS,
            "jump_seconds": likelihood.JUMP_SECONDS,
            "lapse_seconds": likelihood.LAPSE_SECONDS,
            "weaker": likelihood.WEAKER,
            "belief_age": _BELIEF_AGE,
        }

    def reports(self, like: Evidence) -> tuple[str, ...]:
        return ("nobody", "delay", "delay_error") if self._is_shifted(like) else ()

    def _is_shifted(self, like: Evidence) -> bool:
        return like.shifted is not None

    def _likelihood(self, like: Evidence) -> Contrast | Shifted:
        scale = Scale(self.power, self.temper, self.common, self.common_noise, self.faintest)
        belief = strength.d_prime_belief(like.window, self.d_prime, self.d_prime_error)
        if not self._is_shifted(like):
            return Contrast(scale, belief, like)
        return Shifted(scale, belief, like, self.nobody, np.array(self.delays))

    def _rates(self) -> tuple[Array, Array]:
        """Return the switch rates to consider, per second, and their prior."""
        rates = np.array([1 / self.switch_every]) if self.switch_every else _RATES
        rate = -0.5 * (np.log(rates / _USUAL_RATE) / _RATE_DEVIATION) ** 2
        if self.switches:  # trials without any say nothing of how often a listener would switch
            deviation = math.hypot(1 / math.sqrt(self.switches), _RATE_DRIFT)
            rate -= 0.5 * (np.log(rates * self.seconds / self.switches) / deviation) ** 2
        kept = rate > rate.max() - _RULED_OUT
        return rates[kept], special.softmax(rate[kept])

    def start(self) -> Step:
        return _Steps(lambda like: _Trial(self, self._likelihood(like), *self._rates(), like))

    def describe(self, like: Evidence) -> dict[str, Any]:
        """Return all the numbers that it runs on for such shifted evidence, for the C runtime."""
        fit = self._likelihood(like)
        assert isinstance(fit, Shifted)
        return fit.describe() | _Trial(self, fit, *self._rates(), like).describe()

    def carried(self, step: Step) -> Self:
        known = step.trial.delays() if isinstance(step, _Steps) and step.trial else ()
        return self.model_copy(update={"delays": tuple(known)}) if len(known) > 1 else self


class _Steps:
    """The step function, which sets the chain up once the first evidence shows its shape."""

    def __init__(self, begin: Callable[[Evidence], "_Trial"]) -> None:
        self._begin, self.trial = begin, cast("_Trial | None", None)

    def __call__(self, evidence: Evidence, last: bool) -> Array:
        self.trial = self.trial or self._begin(evidence)
        return self.trial.decide(evidence, last)


class _Trial:
    """The chain's run through one trial.

    The chain takes overlapping windows at a fraction of their weight each, and so trails them.
    And where ``carry`` is under 1, it expects too much of the past. A window is then decided by
    its own likelihood in full, with the chain's belief from before it began. A lag makes up for
    the trailing, so the longer that is, the more the chain's own answer counts again.
    """

    def __init__(
        self,
        tracker: Calibrated,
        fit: Contrast | Shifted,
        rates: Array,
        rate_prior: Array,
        like: Evidence,
    ) -> None:
        prior = rate_prior[:, None, None] * fit.prior
        self._chain = Chain(tracker.stages, rates, prior, fit.transitions, like)
        self._likelihood, self._delays, self._talkers = fit, like.delays, like.talkers
        self._marginals = lru_cache(CASTS)(
            partial(_marginals, self._chain.prior.shape[1:], fit.listening)
        )
        self._reports = len(tracker.reports(like))
        self._lag = tracker.lookahead / like.hop + 1e-9  # windows
        self._waiting: deque[Observation] = deque()
        self._apart = math.ceil(like.window / like.hop - 1e-9)  # hops to a window without overlap
        self._beliefs = deque([self._chain.prior], maxlen=self._apart + 1)
        carry, spread = tracker.carry, like.talkers / (like.talkers - 1)
        kept = carry * np.exp(-spread * rates * _BELIEF_AGE * like.window)
        # What is not kept of the belief from before is spread evenly over the talkers.
        self._shares, self._chain_share = np.array([kept, (1 - kept) / like.talkers]), 1.0
        if not tracker.chain_only and (self._apart > 1 or carry < 1):
            self._chain_share = min(1, tracker.lookahead / like.window) * carry

    def describe(self) -> dict[str, Any]:
        """Return the chain's numbers, and those by which a window is decided from it."""
        own = {"kept": self._shares[0], "chain_share": self._chain_share, "apart": self._apart}
        return self._chain.describe() | own

    def decide(self, evidence: Evidence, last: bool) -> Array:
        """Take the next windows, and return the output rows of those that are due."""
        decided = []
        groups, speech = strength.groups_of(evidence), strength.speech_shares(evidence).sum(axis=1)
        casts = map(Cast, map(tuple, groups.tolist()), (speech == 0).tolist())
        for found, who in zip(self._likelihood.windows(evidence), casts, strict=True):
            self._waiting.append(Observation(found - np.maximum.reduce(found, axis=None), who))
            if len(self._waiting) > self._lag:
                later = list(self._waiting)[1:]
                decided.append(self._next(next(self._chain.messages(later)) if later else None))
        if last and self._waiting:
            decided += map(self._next, self._chain.messages(list(self._waiting)[1:]))
        return np.array(decided).reshape(-1, evidence.talkers + self._reports)

    def delays(self) -> list[float]:
        """Return the probability of each delay, after the windows so far."""
        return list(self._beliefs[-1].sum(axis=(0, 1, 2, 4)).tolist())

    def _next(self, message: Array | None) -> Array:
        """Decide the oldest waiting window, given the message from those after it."""
        own = self._waiting.popleft()
        self._beliefs.append(belief := self._chain.forward(self._beliefs[-1], own))
        posterior = belief if message is None else belief * message
        marginals: Array = self._marginals(own.cast.groups).dot(np.add.reduce(posterior).ravel())
        marginals /= np.add.reduce(marginals[self._talkers + 1 :])
        chances, nobody = marginals[: self._talkers], marginals[self._talkers]
        if self._chain_share < 1:
            chances = chances**self._chain_share * self._direct(own) ** (1 - self._chain_share)
        chances /= np.add.reduce(chances)
        if not self._reports:
            return chances
        delay = likeliest_delay(self._delays, marginals[self._talkers + 1 :])
        return np.array([*chances.tolist(), nobody, *delay])

    def _direct(self, window: Observation) -> Array:
        """Weigh the belief from before a window began by its whole likelihood, for each talker."""
        before = self._beliefs[0]
        parts = self._shares.dot(before.reshape(len(before), -1)).reshape(2, *before.shape[1:])
        states = parts[0] + np.add.reduce(parts[1], axis=1, keepdims=True)
        states *= floored_exp(window.log_likelihood)
        weights: Array = self._marginals(window.cast.groups)[: self._talkers].dot(states.ravel())
        return weights


def _marginals(shape: tuple[int, ...], listening: Array, groups: tuple[int, ...]) -> Array:
    """Return the matrix that sums the (dwell stage, talker, delay, d′) states into marginals.

    Its rows give each talker's conversation, then following nobody, then each delay. ``listening``
    is 0 for a d′ that follows nobody, which counts for all conversations alike. The states of an
    absent talker are left out; they only wait for that talker to speak.
    """
    _, talker, delay, d_prime = np.indices(shape).reshape(4, -1)
    same = together(np.array(groups))
    once, follows = (np.array(groups) != ABSENT) / same.sum(axis=0), listening[d_prime]
    talkers = same[:, talker] * follows + (1 - follows) / once.sum()
    return np.asarray(np.vstack([talkers, 1 - follows, np.eye(shape[2])[:, delay]]) * once[talker])
