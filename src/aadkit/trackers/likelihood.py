"""The default tracker's emission models, with the priors and transitions of their states.

Those states are what it considers besides the talker and the switch rate. Log-likelihoods are laid
out as (talker, delay, d′).
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from aadkit.audio.iir import moving_average
from aadkit.core.attention import Array
from aadkit.core.evidence import Evidence
from aadkit.core.turns import has_turn, together
from aadkit.frontend.filters import safe_divide
from aadkit.trackers import strength
from aadkit.trackers.strength import D_PRIMES

POWER_SECONDS, POWER_PRIOR_SECONDS = 300.0, 20.0
WILDEST = 4.0  # deviations; a wilder window is more likely an artefact than strong evidence
ON_TIME, DELAY_WIDTH = 0.6, 0.4  # the prior of no delay, and the seconds over which the rest falls
WANDER_SECONDS, JUMP_SECONDS = 120.0, 1200.0  # until a delay moves by one step, or to any other
ANOTHER_DELAY = 0.03  # the chance that a delay does not carry over from one trial to the next
LAPSE_SECONDS = 150.0  # for which the EEG follows nobody
BALANCE_SECONDS, MOST_IMBALANCE = 15.0, 4.0  # the memory of a conversation's power; its ratio
WEAKER = 0.05  # the prior that the evidence is weaker than it was measured to be
_NEGLIGIBLE = 0.015  # of the likeliest d′
_SETTLED = 4.0  # windows, after which the usual power is known


class Scale(NamedTuple):
    """The numbers that a likelihood needs; see ``Calibrated`` and ``strength.Strength``."""

    power: float | None
    temper: float
    common: float | None
    common_noise: float | None
    faintest: float


class _Power:
    """The running mean power of the scores, which limits a wild window."""

    def __init__(self, usual: float | None, hop: float) -> None:
        self._keep = math.exp(-hop / POWER_SECONDS)
        self._count = POWER_PRIOR_SECONDS / hop if usual else 0.0
        self._total = self._count * (usual or 0.0)

    def factor(self, power: float, filled: float = 1.0) -> float:
        """Take a window's power, and return what brings its scores to a usual power of 1.

        A window counts by the share of it that is ``filled`` with speech, so a pause leaves the
        usual power as it is.
        """
        most = (
            WILDEST**2 * filled * self._total / self._count if self._count > _SETTLED else math.inf
        )
        self._count = self._keep * self._count + filled
        self._total = self._keep * self._total + min(power, most)
        return math.sqrt(min(1, most / power) * self._count / self._total)

    def describe(self) -> dict[str, Any]:
        return {
            "wildest": WILDEST**2,
            "settled": _SETTLED,
            "prior_windows": self._count,
            "prior_power": self._total / (self._count or 1),
            "power_keep": self._keep,
        }


class _Balance:
    """Brings the shifted scores of all conversations to one running power, once any has formed.

    A stream's features are scaled by its level, which leakage in its silences makes seem lower. So
    a pair's scores are larger than one talker's, and would win more often even on unrelated EEG.
    """

    def __init__(self, hop: float, faintest: float) -> None:
        self._keep, self._faintest = math.exp(-hop / BALANCE_SECONDS), faintest
        self._average = moving_average(self._keep)

    def describe(self) -> dict[str, Any]:
        return {"most_imbalance": MOST_IMBALANCE, "balance_keep": self._keep}

    def __call__(self, evidence: Evidence) -> Evidence:
        if evidence.groups is None or evidence.talkers < 3:
            return evidence
        scores, said = strength.shifted(evidence), strength.speech_shares(evidence)
        terms = [np.square(scores).mean(axis=1) * (said > 0), said * evidence.valid[:, None]]
        powers = safe_divide(*np.hsplit(self._average(np.hstack(terms)), 2))
        counted = has_turn(evidence.groups) & (powers > self._faintest)
        usual = safe_divide(np.vecdot(powers, counted), counted.sum(axis=1))[:, None]
        factors = np.sqrt(np.clip(safe_divide(usual, powers), 1 / MOST_IMBALANCE, MOST_IMBALANCE))
        is_grouped = together(evidence.groups).sum(axis=(1, 2)) > evidence.talkers
        factors = np.where(is_grouped[:, None], factors, 1)
        return replace(evidence, shifted=scores * factors[:, None])


class Contrast:
    """The Gaussian emissions for evidence in which only differences between talkers count.

    Scores are divided by their running spread. For each d′ they are then Gaussian, with the
    attended talker's lifted and a total variance of 1. Only those who speak are compared, and if
    the attended talker is silent, no score is lifted.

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
        counts = np.maximum(np.arange(like.talkers + 1), 1)[:, None]  # of those who speak
        free, precision = counts - 1, 1 + D_PRIMES**2 / counts
        self._gain = scale.temper * D_PRIMES * np.sqrt(precision)
        self._per_power = -0.5 * scale.temper * free * precision
        self._constant = 0.5 * scale.temper * free * np.log(precision)
        self._of_speech = -0.5 * scale.temper * free * D_PRIMES**2 / counts
        self._power = _Power(scale.power, like.hop)
        self.prior, self.listening = belief[None], np.ones(len(belief))

    def windows(self, evidence: Evidence) -> Iterator[Array]:
        """Yield each window's (talker, delay, d′) log-likelihood."""
        counts, speaks = strength.contenders(evidence).sum(axis=1), strength.speech_shares(evidence)
        rows = zip(*strength.centred(evidence), evidence.valid, counts, speaks > 0, strict=True)
        for scores, power, valid, n, speaking in rows:
            if not (valid and power > 0):
                yield np.zeros((evidence.talkers, *self.prior.shape))
                continue
            factor = self._power.factor(power)
            found = self._gain[n] * (factor * scores[:, None, None])
            found += self._of_speech[n] * speaking[:, None, None]
            yield found + (self._per_power[n] * factor**2 * power + self._constant[n])


class Shifted:
    """The Gaussian emissions for evidence at several delays, in which 0 means no link.

    Its attributes are those of ``Contrast``, and its first d′ is 0: the EEG follows nobody. At the
    true delay the attended talker's score stands out, and the talkers' mean rises. That mean is
    what tells following nobody from not knowing whom. A talker's score is expected to stand out by
    as much as they speak, so a silent one's says nothing for or against them.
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
        self._scale, self._gain = scale, scale.temper * d_primes
        self._cost = -0.5 * scale.temper * d_primes**2
        self._power = _Power(scale.power, like.hop)
        self._balance = _Balance(like.hop, scale.faintest)

    def windows(self, evidence: Evidence) -> Iterator[Array]:
        """Yield each window's (talker, delay, d′) log-likelihood, against following nobody."""
        evidence = self._balance(evidence)
        powers, filled = (series.tolist() for series in strength.shifted_power(evidence))
        rows = zip(*self._statistics(evidence), powers, filled, evidence.valid, strict=True)
        for scores, energies, power, share, valid in rows:
            if valid and power > self._scale.faintest:
                gain = self._power.factor(power, share) * self._gain
                yield scores[:, :, None] * gain + energies[:, None, None] * self._cost
            else:
                yield np.zeros((evidence.talkers, *self.prior.shape))

    def describe(self) -> dict[str, Any]:
        """Return the numbers that it runs on, before its first window."""
        return {
            **self._power.describe(),
            **self._balance.describe(),
            "gains": self._gain,
            "costs": self._cost,
            "common": self._scale.common,
            "common_noise": self._scale.common_noise,
            "faintest": self._scale.faintest,
        }

    def _statistics(self, evidence: Evidence) -> tuple[Array, Array]:
        """Return both terms of a matched filter for the pattern of scores that each talker gives.

        Returns
        -------
        matches : (window, talker, delay)
            The talker's score, together with a share of all the scores.
        energies : (window, talker)
            The pattern's squared length.
        """
        said, counted = strength.speech_shares(evidence), strength.contenders(evidence)
        present = has_turn(strength.groups_of(evidence)).sum(axis=1, keepdims=True)
        even = 1 / np.maximum(present, 2)
        common, noise = self._scale.common or even, self._scale.common_noise or even
        share = (common / noise - 1) * even
        scores = strength.shifted(evidence).swapaxes(1, 2) * (said > 0)[:, :, None]
        matches = scores + share[:, None] * (counted[:, None] @ scores)
        others = np.vecdot(said, counted)[:, None] - said / even
        return matches, (1 - even + common**2 / noise) * said + share**2 * others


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
