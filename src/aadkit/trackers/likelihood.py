"""The default tracker's emission models, with the priors and transitions of their states.

Those states are what it considers besides the talker and the switch rate. Log-likelihoods are laid
out as (talker, delay, d′).
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

from aadkit.core.attention import Array
from aadkit.core.evidence import Evidence
from aadkit.trackers import strength
from aadkit.trackers.strength import D_PRIMES

POWER_SECONDS, POWER_PRIOR_SECONDS = 300.0, 20.0
WILDEST = 4.0  # deviations; a wilder window is more likely an artefact than strong evidence
ON_TIME, DELAY_WIDTH = 0.6, 0.4  # the prior of no delay, and the seconds over which the rest falls
WANDER_SECONDS, JUMP_SECONDS = 120.0, 1200.0  # until a delay moves by one step, or to any other
ANOTHER_DELAY = 0.03  # the chance that a delay does not carry over from one trial to the next
LAPSE_SECONDS = 150.0  # for which the EEG follows nobody
WEAKER = 0.05  # the prior that the evidence is weaker than it was measured to be
_NEGLIGIBLE = 0.015  # of the likeliest d′


class Scale(NamedTuple):
    """The fitted numbers that a likelihood needs; see ``strength.Strength``."""

    power: float | None
    temper: float
    common: float | None
    common_noise: float | None


class _Power:
    """The running mean power of the scores, which limits a wild window."""

    def __init__(self, usual: float | None, hop: float) -> None:
        self._keep = math.exp(-hop / POWER_SECONDS)
        self._count = POWER_PRIOR_SECONDS / hop if usual else 0.0
        self._total = self._count * (usual or 0.0)

    def factor(self, power: float) -> float:
        """Take a window's power. Returns what brings its scores to a usual power of 1."""
        most = WILDEST**2 * self._total / self._count if self._count > 4 else math.inf
        self._count = self._keep * self._count + 1
        self._total = self._keep * self._total + min(power, most)
        return math.sqrt(min(1, most / power) * self._count / self._total)


class Contrast:
    """The Gaussian emissions for evidence in which only differences between talkers count.

    Scores are divided by their running spread. For each d′ they are then Gaussian, with the
    attended talker's lifted and a total variance of 1.

    Attributes
    ----------
    prior : (delay, d′)
        The prior probability of each state.
    listening : (d′,)
        It is 0 where the EEG follows nobody, and otherwise 1.
    transitions
        The (to, from) matrices for one hop of the delay and of d′, if those change.
    """

    transitions: tuple[Array, Array] | None = None

    def __init__(self, scale: Scale, belief: Array, like: Evidence) -> None:
        talkers, free = like.talkers, like.talkers - 1
        precision = 1 + D_PRIMES**2 / talkers
        self._gain = scale.temper * D_PRIMES * np.sqrt(precision)
        self._per_power = -0.5 * scale.temper * free * precision
        self._constant = 0.5 * scale.temper * free * (np.log(precision) - D_PRIMES**2 / talkers)
        self._power = _Power(scale.power, like.hop)
        self.prior, self.listening = belief[None], np.ones(len(belief))

    def windows(self, evidence: Evidence) -> Iterator[Array]:
        """Yield each window's (talker, delay, d′) log-likelihood."""
        for scores, power, valid in zip(*strength.centred(evidence), evidence.valid, strict=True):
            if not (valid and power > 0):
                yield np.zeros((evidence.talkers, *self.prior.shape))
                continue
            factor = self._power.factor(power)
            found = self._gain * (factor * scores[:, None, None])
            yield found + (self._per_power * factor**2 * power + self._constant)


class Shifted:
    """The Gaussian emissions for evidence at several delays, in which 0 means no link.

    Its attributes are those of ``Contrast``, and its first d′ is 0: the EEG follows nobody. At the
    true delay the attended talker's score stands out, and the talkers' mean rises. That mean is
    what tells following nobody from not knowing whom.
    """

    def __init__(
        self, scale: Scale, belief: Array, like: Evidence, nobody: float, known: Array
    ) -> None:
        weaker = D_PRIMES * (np.cumsum(belief) < 0.5)
        belief = (1 - WEAKER) * belief + WEAKER * weaker / (weaker.sum() or 1)
        kept = belief > _NEGLIGIBLE * belief.max()
        d_primes, attentive = np.r_[0, D_PRIMES[kept]], np.r_[0, belief[kept] / belief[kept].sum()]
        self.listening = np.sign(d_primes)
        usual = delay_prior(like)
        fits = len(known) == len(usual)
        delays = (1 - ANOTHER_DELAY) * known + ANOTHER_DELAY * usual if fits else usual
        self.prior = np.outer(delays, (1 - nobody) * attentive + nobody * (1 - self.listening))
        self.transitions = (
            _delay_transitions(usual, like.hop),
            _lapse_transitions(attentive, nobody, like.hop),
        )
        even = 1 / like.talkers
        common, noise = scale.common or even, scale.common_noise or even
        self._gain = scale.temper * d_primes
        # A talker's score counts together with so much of the talkers' mean.
        self._lift = np.eye(like.talkers) + (common / noise - 1) * even
        self._constant = -0.5 * scale.temper * d_primes**2 * (1 - even + common**2 / noise)
        self._power = _Power(scale.power, like.hop)

    def windows(self, evidence: Evidence) -> Iterator[Array]:
        """Yield each window's (talker, delay, d′) log-likelihood, against following nobody."""
        shifted = strength.shifted(evidence)
        lifted, powers = (shifted @ self._lift).swapaxes(1, 2), strength.shifted_power(evidence)
        for scores, power, valid in zip(lifted, powers.tolist(), evidence.valid, strict=True):
            if valid and power > 0:
                gain = self._power.factor(power) * self._gain
                yield scores[:, :, None] * gain + self._constant
            else:
                yield np.zeros((evidence.talkers, *self.prior.shape))


def delay_prior(like: Evidence) -> Array:
    """Return the (delay,) prior: mostly no delay, as far as the training had one timing."""
    width = max(like.delay_scatter / 2, 1e-6)
    near = special.softmax(-0.5 * (like.delays / width) ** 2)
    far = special.softmax(-np.abs(like.delays) / DELAY_WIDTH)
    return np.asarray(ON_TIME * near + (1 - ON_TIME) * far)


def _delay_transitions(prior: Array, hop: float) -> Array:
    count, (wander, jump) = len(prior), (min(0.25, hop / s) for s in (WANDER_SECONDS, JUMP_SECONDS))
    beside = np.eye(count, k=1) + np.eye(count, k=-1)
    # Steps are taken so that the prior stays as it is: a delay that is known stays the likeliest.
    transitions = (
        wander / 2 * beside * np.minimum(1, prior[:, None] / prior) + jump * prior[:, None]
    )
    return np.asarray(transitions + np.diag(1 - transitions.sum(axis=0)))


def _lapse_transitions(attentive: Array, nobody: float, hop: float) -> Array:
    back = min(0.5, hop / LAPSE_SECONDS)
    transitions = np.zeros((len(attentive), len(attentive)))
    transitions[:, 0], transitions[0, 1:] = back * attentive, back * nobody / (1 - nobody)
    return np.asarray(transitions + np.diag(1 - transitions.sum(axis=0)))
