"""The default tracker against a textbook hidden Markov model with a dense transition matrix.

The model is written from its definition. It takes the tracker's fields and ``constants()``, and
none of its code. A state is a talker, a dwell stage, a delay, a d′ and a switch rate, where a d′
of 0 means that the EEG follows nobody.
"""

import itertools
import math
from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import linalg, special, stats

from aadkit import Evidence
from aadkit.trackers.calibrated import Calibrated

# Three numbers of the definition that ``constants()`` does not hold.
NEGLIGIBLE_D_PRIME = 0.015  # of the likeliest's prior, below which a d′ has no state
NEGLIGIBLE_RATE = math.exp(-25)  # likewise for a rate
ANOTHER_DELAY = 0.03  # the probability that the last trial's delay no longer holds

FITTED = {
    "power": 0.05,
    "d_prime": 0.9,
    "d_prime_error": 0.1,
    "switches": 150,
    "seconds": 3000.0,
    "temper": 0.8,
    "stages": 2,
    "common": 0.7,
    "common_noise": 0.6,
}


def normalised(weights):
    return weights / weights.sum()


class DenseHmm:
    """Every probability is an entry of a vector or a matrix over the listed ``states``."""

    def __init__(self, tracker, evidence):
        self.tracker, self.evidence = tracker, evidence
        self.c = SimpleNamespace(**tracker.constants())
        self.shifted = evidence.shifted is not None
        self.d_primes, self.d_prior = self.d_prime_prior()
        self.rates, rate_prior = self.rate_prior()
        delay_prior = self.usual_delays()
        if tracker.delays:
            delay_prior = ANOTHER_DELAY * delay_prior + (1 - ANOTHER_DELAY) * np.r_[tracker.delays]
        sizes = evidence.talkers, tracker.stages, len(delay_prior), len(self.d_primes)
        self.states = list(itertools.product(*map(range, (*sizes, len(self.rates)))))
        self.talker, self.stage, self.delay, self.d, self.rate = np.transpose(self.states)
        self.prior = normalised(
            delay_prior[self.delay] * self.d_prior[self.d] * rate_prior[self.rate]
        )

    def d_prime_prior(self):
        """What is usual, on a logarithmic grid, times the likelihood of the measured d′."""
        c, t = self.c, self.tracker
        usual = c.usual_d_prime * math.sqrt(self.evidence.window)
        prior = stats.norm(math.log(usual), c.d_prime_deviation).pdf(np.log(c.d_primes))
        if t.d_prime is not None:
            variance = t.d_prime_error**2 + (c.between_trials * t.d_prime) ** 2
            prior *= stats.norm(c.d_primes, math.sqrt(variance)).pdf(t.d_prime)
        prior = normalised(prior)
        if not self.shifted:
            return c.d_primes, prior
        below_median = np.where(prior.cumsum() < 0.5, c.d_primes, 0)
        prior = (1 - c.weaker) * prior + c.weaker * normalised(below_median)
        kept = prior > NEGLIGIBLE_D_PRIME * prior.max()
        return np.r_[0, c.d_primes[kept]], np.r_[t.nobody, (1 - t.nobody) * normalised(prior[kept])]

    def rate_prior(self):
        c, t = self.c, self.tracker
        if t.switch_every:
            return np.array([1 / t.switch_every]), np.ones(1)
        prior = stats.norm(math.log(c.usual_rate), c.rate_deviation).pdf(np.log(c.rates))
        if t.switches:
            deviation = math.sqrt(1 / t.switches + c.rate_drift**2)
            prior *= stats.norm(np.log(c.rates), deviation).pdf(math.log(t.switches / t.seconds))
        kept = prior > NEGLIGIBLE_RATE * prior.max()
        return c.rates[kept], prior[kept]

    def usual_delays(self):
        """A mixture of the training's timing and a Laplace distribution."""
        delays, scatter = self.evidence.delays, self.evidence.delay_scatter
        trained = stats.norm(0, scatter / 2).pdf(delays) if scatter else 1.0 * (delays == 0)
        other = stats.laplace(0, self.c.delay_width).pdf(delays)
        return self.c.on_time * normalised(trained) + (1 - self.c.on_time) * normalised(other)

    def transitions(self):
        """(from, to). Attention, the delay and d′ move independently, and the rate stays."""
        c, t, hop, talkers = self.c, self.tracker, self.evidence.hop, self.evidence.talkers
        usual = self.usual_delays()

        @cache
        def attention(talker, stage, rate, next_talker, next_stage):
            leave = min(t.stages * self.rates[rate] * hop, 0.5)
            if next_talker != talker:
                return leave / (talkers - 1) * (stage == t.stages - 1 and next_stage == 0)
            return {stage: 1 - leave, stage + 1: leave}.get(next_stage, 0)

        def delay_move(old, new):
            """A Metropolis step to a neighbour, or a new draw from the usual delays."""
            step = (abs(new - old) == 1) * 0.5 * min(1, usual[new] / usual[old])
            return step * hop / c.wander_seconds + usual[new] * hop / c.jump_seconds

        def d_prime_move(old, new):
            """A lapse ends at a fixed rate, and begins at the rate that keeps its prior share."""
            if not self.shifted or (old and new):
                return 0
            return self.d_prior[new] / (1 - t.nobody) * hop / c.lapse_seconds

        def markov(move, count):
            matrix = np.array([[move(a, b) * (a != b) for b in range(count)] for a in range(count)])
            return matrix + np.diag(1 - matrix.sum(axis=1))

        delays, d_primes = markov(delay_move, len(usual)), markov(d_prime_move, len(self.d_primes))
        matrix = np.zeros((len(self.states), len(self.states)))
        same_rate = [np.flatnonzero(self.rate == rate) for rate in range(len(self.rates))]
        for row, (talker, stage, delay, d, rate) in zip(matrix, self.states, strict=True):
            for to in same_rate[rate]:
                next_talker, next_stage, next_delay, next_d, _ = self.states[to]
                row[to] = attention(talker, stage, rate, next_talker, next_stage)
                row[to] *= delays[delay, next_delay] * d_primes[d, next_d]
        forget = hop / c.forget_seconds
        matrix = (1 - forget) * matrix + forget * self.prior
        np.testing.assert_allclose(matrix.sum(axis=1), 1)
        return matrix

    def standardised(self):
        """(window, delay, talker) scores over their running spread, with wild windows limited."""
        c, e, usual = self.c, self.evidence, self.tracker.power
        scores = np.array(e.shifted if self.shifted else e.scores[:, None])
        # The training's power stands for some seconds of windows before the first.
        powers = np.array([usual or 0.0])
        weights = np.array([c.power_prior_seconds / e.hop if usual else 0.0])
        for n in np.flatnonzero(e.valid):
            power = limited = np.var(scores[n], axis=1, ddof=1).mean()
            if weights.sum() > 4:
                limited = min(power, c.wildest**2 * (weights @ powers) / weights.sum())
            powers = np.append(powers, limited)
            weights = np.append(weights * math.exp(-e.hop / c.power_seconds), 1)
            scores[n] *= math.sqrt(limited / power / (weights @ powers / weights.sum()))
        return scores

    def log_emissions(self):
        """(window, state) tempered Gaussian log-densities, and 0 for a window that is invalid."""
        t, talkers, scores = self.tracker, self.evidence.talkers, self.standardised()

        @cache
        def density(talker, delay, d):
            d_prime, lead = self.d_primes[d], np.eye(talkers)[talker] - 1 / talkers
            if not self.shifted:  # only the contrasts count, and their total variance is 1
                contrasts, noise = linalg.helmert(talkers), 1 / (1 + d_prime**2 / talkers)
                law = stats.multivariate_normal(contrasts @ lead * d_prime * noise**0.5, noise)
                return law.logpdf(scores[:, 0] @ contrasts.T)
            # Contrasts have a variance of 1, and the talkers' mean has its own. Only the scores at
            # the true delay hold the response.
            covariance = np.eye(talkers) - 1 / talkers + (t.common_noise or 1 / talkers)
            means = np.zeros(scores.shape[1:])
            means[delay] = d_prime * (lead + (t.common or 1 / talkers))
            return stats.multivariate_normal(cov=covariance).logpdf(scores - means).sum(axis=1)

        densities = np.transpose([density(k, delay, d) for k, _, delay, d, _ in self.states])
        return t.temper * densities * self.evidence.valid[:, None]

    def talker_probabilities(self, belief):
        """A state that follows nobody counts for all talkers alike."""
        talkers, following = self.evidence.talkers, self.d_primes[self.d] > 0
        return belief @ np.where(following[:, None], np.eye(talkers)[self.talker], 1 / talkers)

    def alone(self, earlier, log_emission):
        """The talkers' probabilities from one window in full, and a faded ``earlier`` belief."""
        talkers, age = self.evidence.talkers, self.c.belief_age * self.evidence.window
        kept = self.tracker.carry * np.exp(-talkers / (talkers - 1) * self.rates[self.rate] * age)
        even = np.tile(earlier.reshape(talkers, -1).mean(axis=0), talkers)  # the talker is first
        prior = kept * earlier + (1 - kept) * even
        return self.talker_probabilities(normalised(prior * special.softmax(log_emission)))

    def decide(self):
        """The columns of the tracker's decisions, by name."""
        t, e = self.tracker, self.evidence
        matrix, log_emissions = self.transitions(), self.log_emissions()
        emissions = special.softmax(min(1, e.hop / e.window) * log_emissions, axis=1)
        filtered = [self.prior]  # so filtered[n + 1] is the belief after window n
        for emission in emissions:
            filtered.append(normalised(filtered[-1] @ matrix * emission))

        def backward(first, stop):
            messages = [np.ones(len(matrix))]
            for emission in emissions[first + 1 : stop][::-1]:
                messages.append(normalised(matrix @ (emission * messages[-1])))
            return messages[::-1]

        if t.lag == "inf":
            messages = backward(0, len(e))
        else:
            messages = [backward(n, n + 1 + int(t.lag // e.hop))[0] for n in range(len(e))]
        posteriors = np.array(list(map(normalised, np.multiply(filtered[1:], messages))))
        probabilities = self.talker_probabilities(posteriors)
        if not t.chain_only and (e.hop < e.window or t.carry < 1):
            share, apart = t.carry * min(1, float(t.lag) / e.window), math.ceil(e.window / e.hop)
            for n, chain in enumerate(probabilities):
                alone = self.alone(filtered[max(0, n + 1 - apart)], log_emissions[n])
                probabilities[n] = normalised(chain**share * alone ** (1 - share))
        if not self.shifted:
            return {"probabilities": probabilities}

        # The delay is the mean over the likeliest one and its two neighbours.
        of_delays = posteriors @ np.eye(len(e.delays))[self.delay]
        near = of_delays * (abs(np.arange(len(e.delays)) - of_delays.argmax(axis=1)[:, None]) <= 1)
        delay = near @ e.delays / near.sum(axis=1)
        variance = (of_delays * (e.delays - delay[:, None]) ** 2).sum(axis=1)
        return {
            "probabilities": probabilities,
            "nobody": posteriors @ (self.d == 0),
            "delay": delay,
            "delay_error": np.sqrt(variance + e.delay_step**2 / 12),
        }


def shifted_evidence(talkers, count=60, delays=3, **details):
    """A response that is one step late, switches, and lapses. Two gaps and an artefact spoil it."""
    rng, n = np.random.default_rng(talkers), np.arange(count)
    attended, valid = n // 13 % talkers, ~np.isin(n, [0, 20, 21, 22])
    shifted = 0.2 * rng.standard_normal((count, delays, talkers))
    shifted[n, delays // 2 + 1, attended] += 0.25 * (n % 60 < 40)
    shifted[30] *= 20
    shifted *= valid[:, None, None]
    time = details.get("window", 1) + details.get("hop", 1) * n
    scores = shifted[:, delays // 2]
    return Evidence(time, scores, valid, attended, shifted=shifted, delay_step=0.02, **details)


def assert_equals_dense_hmm(tracker, evidence):
    decisions, expected = tracker.track(evidence), DenseHmm(tracker, evidence).decide()
    found = {"probabilities": decisions.probabilities, **decisions.extras}
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values, rtol=0, atol=1e-9, err_msg=name)


CASES = {
    "filtering": ({}, {}),
    "a lag": ({"lag": 3}, {}),
    "smoothing": ({"lag": "inf"}, {}),
    "overlap": ({}, {"window": 2.0, "hop": 0.5}),
    "overlap and a lag": ({"lag": 1.2, "carry": 0.7}, {"window": 2.0, "hop": 0.75}),
    "overlap, by the chain alone": ({"chain_only": True}, {"hop": 0.25}),
    "long windows apart": ({"carry": 0.5, "stages": 3}, {"window": 4.0, "hop": 5.0}),
    "a known delay": (
        {"delays": (0.1, 0.05, 0.15, 0.6, 0.1), "switch_every": 8, "nobody": 0.1},
        {"delays": 5, "delay_scatter": 0.03},
    ),
}


@pytest.mark.parametrize("talkers", [2, 3])
@pytest.mark.parametrize("case", CASES)
def test_the_fitted_tracker_equals_a_dense_hmm(case, talkers):
    settings, details = CASES[case]
    assert_equals_dense_hmm(Calibrated(**FITTED | settings), shifted_evidence(talkers, **details))


def test_the_unfitted_tracker_equals_a_dense_hmm():
    assert_equals_dense_hmm(Calibrated(), shifted_evidence(2))


@pytest.mark.parametrize("lag", [0, 2, "inf"])
def test_without_shifted_scores_it_equals_a_dense_hmm(lag):
    evidence = replace(shifted_evidence(3), shifted=None)
    assert_equals_dense_hmm(Calibrated(**FITTED, lag=lag), evidence)


def test_a_trial_too_long_for_its_backward_messages_to_be_held_equals_a_dense_hmm():
    """The tracker holds about two million numbers at once, so this takes three blocks."""
    tracker = Calibrated(**FITTED, lag="inf")
    states = len(DenseHmm(tracker, shifted_evidence(2)).states)
    assert_equals_dense_hmm(tracker, shifted_evidence(2, count=4_400_000 // states))
