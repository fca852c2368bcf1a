"""The hidden Markov trackers of Yashengjiang et al. (2026)."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import Field

from aadkit.core.attention import Array
from aadkit.core.evidence import Evidence
from aadkit.trackers import markov, strength
from aadkit.trackers.base import Step, Tracker

PAPER_RATE = 0.001  # switches per second
_SCALE_TOLERANCE, _RATE_TOLERANCE = 2, 10  # factors of error that earn a remark
_MIN_SWITCHES = 3


def switch_probability(rate: float, hop: float) -> float:
    """Return the probability of a switch within one hop, kept between 1e-12 and 0.5.

    Parameters
    ----------
    rate
        Switches per second.
    hop
        Seconds between windows.
    """
    return min(max(rate * hop, 1e-12), 0.5)


class Hmm(Tracker):
    """The forward filter of a hidden Markov model whose state is the attended talker.

    Attributes
    ----------
    rate
        Switches per second. The default is what CRF training learned, or else the paper's.
    scale
        The factor that turns the logits into log-likelihoods.
    calibrate
        Whether held-out evidence sets the ``scale``, and the ``rate`` if none is given.
    """

    probabilistic: ClassVar[bool] = True
    rate: float | None = Field(None, gt=0)
    scale: float = Field(1.0, gt=0)
    calibrate: bool = False

    @property
    def needs_fit(self) -> bool:
        return self.calibrate

    def fit(self, held_out: Sequence[Evidence], seed: int = 0) -> Self:
        if not self.calibrate:
            return self
        measured = strength.measure(held_out)
        # Half a switch is added, so that trials without any give a low rate and not zero.
        rate = self.rate or (measured.switches + 0.5) / measured.seconds
        scale = strength.calibrated_scale(measured, held_out[0])
        return self.model_copy(update={"scale": scale, "rate": rate})

    def remarks(self, held_out: Sequence[Evidence]) -> list[str]:
        measured, like = strength.measure(held_out), held_out[0]
        ratio, faults = self.scale / strength.calibrated_scale(measured, like), []
        if not 1 / _SCALE_TOLERANCE <= ratio <= _SCALE_TOLERANCE:
            way = "under half" if ratio < 1 else "over twice"
            faults.append(f"its scale is {way} the one that calibrates this model's scores")
        expected = (self.rate or like.switch_rate or PAPER_RATE) * measured.seconds
        if measured.switches >= max(_MIN_SWITCHES, _RATE_TOLERANCE * expected):
            faults.append(f"switches come over {_RATE_TOLERANCE} times as often as its rate says")
        remedy = "add the option calibrate=true, or use the tracker default"
        return [f"{fault}; {remedy}." for fault in faults]

    def sweep(self) -> dict[str, Self]:
        return self._varied("rate", (0.3, 0.1, 0.03, 0.01, 1e-3, 1e-4))

    def constants(self) -> dict[str, Any]:
        return {"paper_rate": PAPER_RATE}

    def _logits_and_switch(self, evidence: Evidence) -> tuple[Array, float]:
        rate = self.rate or evidence.switch_rate or PAPER_RATE
        return self.scale * evidence.logits, switch_probability(rate, evidence.hop)

    def start(self) -> Step:
        belief = None

        def step(evidence: Evidence, last: bool) -> Array:
            nonlocal belief
            posterior = markov.forward(*self._logits_and_switch(evidence), belief)
            belief = posterior[-1].copy() if len(posterior) else belief
            return posterior

        return step


class HmmLag(Hmm):
    """A fixed-lag smoother of the same hidden Markov model.

    Attributes
    ----------
    lag
        The seconds by which each window is decided later.
    """

    lag: float = Field(2.0, ge=0, le=600)

    @property
    def lookahead(self) -> float:
        return self.lag

    def start(self) -> Step:
        belief: Array | None = None
        pending: list[Array] = []

        def step(evidence: Evidence, last: bool) -> Array:
            nonlocal belief, pending
            new, switch = self._logits_and_switch(evidence)
            logits = np.concatenate([*pending, new])
            lag = math.floor(self.lag / evidence.hop + 1e-9)
            ready = len(logits) if last else max(0, len(logits) - lag)
            posterior = markov.fixed_lag(logits, switch, lag, belief)[:ready]
            if ready:
                belief = markov.forward(logits[:ready], switch, belief)[-1]
            pending = [logits[ready:]]
            return posterior

        return step


class HmmOffline(Hmm):
    """The forward-backward smoother over the whole trial."""

    @property
    def lookahead(self) -> float:
        return math.inf

    def _solve(self, logits: Array, switch: float) -> Array:
        return markov.smooth(logits, switch)

    def start(self) -> Step:
        pending = []

        def step(evidence: Evidence, last: bool) -> Array:
            logits, switch = self._logits_and_switch(evidence)
            pending.append(logits)
            return self._solve(np.concatenate(pending), switch) if last else logits[:0]

        return step


class Viterbi(HmmOffline):
    """The Viterbi path through the whole trial, given as probabilities of 0 and 1."""

    probabilistic: ClassVar[bool] = False

    def _solve(self, logits: Array, switch: float) -> Array:
        return np.eye(logits.shape[1])[markov.best_path(logits, switch)]
