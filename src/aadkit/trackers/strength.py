"""Statistics of labelled, held-out evidence: its d′, its noise, and how the listener switches.

The trackers set their priors and scales from these. Each trial that is given must have a window
that is ``instructive``. Talkers who take turns count once, and those who are silent not at all.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special, stats

from aadkit.core import turns
from aadkit.core.attention import UNKNOWN, Array
from aadkit.core.evidence import Evidence
from aadkit.frontend.delays import response_log_odds

# d′ is how far attention lifts a talker's score, in deviations of the noise.
D_PRIMES = np.geomspace(0.02, 12, 20)
USUAL_D_PRIME, D_PRIME_DEVIATION = 0.45, 0.9  # for 1 s windows; the prior deviation of its log
BETWEEN_TRIALS = 0.15  # relative deviation of d′ among trials and listeners
MEMORY_WINDOWS, TEMPER_PRIOR_WINDOWS = 2, 300
MOST_STAGES, FEWEST_DWELL_TIMES = 4, 8
_FULL_CARRY = 0.9  # a carry above this is within what a few trials scatter by
_DELAY_DEVIATION = 0.06  # seconds; the standard deviation of delays that is tried
# The log odds by which scattered delays must beat no response, and a response that is on time.
# Picking delays flatters noise, so the first is more than noise reaches once in a hundred.
_MIN_RESPONSE_LOG_ODDS, _MIN_GAIN_LOG_ODDS = 7.0, 2.0


@dataclass(frozen=True)
class Strength:
    """How strong a model's evidence is, and how often its labels switch.

    Attributes
    ----------
    power
        The mean power of the centred scores, for each degree of freedom.
    d_prime, d_prime_error
        The attended talker's lead in standard deviations of the noise, and its standard error.
    switches, seconds
        The number of switches, and the labelled time in which they were counted.
    temper
        The share of its nominal weight that the evidence deserves.
    common
        How far attention lifts the talkers' mean score, as a share of the attended talker's lead.
        Only shifted scores give it.
    common_noise
        The power of that mean, as a share of ``power``. Only shifted scores give it.
    """

    power: float
    d_prime: float
    d_prime_error: float
    switches: int
    seconds: float
    temper: float
    common: float | None = None
    common_noise: float | None = None


def groups_of(evidence: Evidence) -> Array:
    """Return the (window, talker) groups, in which all are alone if none were looked for."""
    return turns.apart(*evidence.scores.shape) if evidence.groups is None else evidence.groups


def speech_shares(evidence: Evidence) -> Array:
    """Return the (window, talker) share of each window in which a talker's conversation speaks."""
    return np.ones(evidence.scores.shape) if evidence.speaking is None else evidence.speaking


def contenders(evidence: Evidence) -> Array:
    """Mark, as (window, talker), one talker of each conversation that speaks."""
    return np.asarray(turns.has_turn(groups_of(evidence)) & (speech_shares(evidence) > 0))


def instructive(evidence: Evidence) -> Array:
    """Tell for each window whether it has evidence on an attended talker who has a competitor."""
    own = speech_shares(evidence)[np.arange(len(evidence)), evidence.attended]
    contested = (own > 0) & (contenders(evidence).sum(axis=1) > 1)
    return np.asarray(evidence.valid & (evidence.attended != UNKNOWN) & contested)


def centred(evidence: Evidence) -> tuple[Array, Array]:
    """Subtract the mean over those who speak from each window's scores.

    Returns
    -------
    scores : (window, talker)
        The centred scores, and 0 for those who are silent.
    power : (window,)
        Their sum of squares, divided by the degrees of freedom. It is 0 unless two compete.
    """
    counted = contenders(evidence)
    count = counted.sum(axis=1)
    mean = (evidence.scores * counted).sum(axis=1) / np.maximum(count, 1)
    scores = (evidence.scores - mean[:, None]) * (speech_shares(evidence) > 0)
    return scores, np.square(scores * counted).sum(axis=1) / np.maximum(count - 1, 1)


def shifted(evidence: Evidence) -> Array:
    """Return the (window, delay, talker) scores, with one delay if the evidence has no others."""
    return evidence.scores[:, None] if evidence.shifted is None else evidence.shifted


def shifted_power(evidence: Evidence) -> tuple[Array, Array]:
    """Measure the variance of the scores over the conversations, averaged over the delays.

    Most delays are wrong, so this is nearly the power of the noise. A silent conversation scores 0,
    and one that is alone is compared with silence.

    Returns
    -------
    power : (window,)
        The variance.
    filled : (window,)
        The share of the window in which a conversation speaks, on average. The power grows with it.
    """
    scores, counted = shifted(evidence), contenders(evidence)
    count = np.maximum(turns.has_turn(groups_of(evidence)).sum(axis=1), 2)
    mean = np.vecdot(scores, counted[:, None]) / count[:, None]
    spoken = np.vecdot(np.square(scores - mean[:, :, None]), counted[:, None])
    silent = (count - counted.sum(axis=1))[:, None] * np.square(mean)
    filled = np.vecdot(speech_shares(evidence), counted) / count
    return (spoken + silent).mean(axis=1) / (count - 1), filled


def measure_shifted(held_out: Sequence[Evidence]) -> Strength:
    """Estimate the ``Strength`` of shifted evidence, with the noise taken from all its delays."""
    unshifted, parts = measure(held_out), []
    for evidence in held_out:
        rows, counted = np.flatnonzero(instructive(evidence)), contenders(evidence)
        count, said = counted.sum(axis=1)[rows], speech_shares(evidence)[rows]
        weights = counted[rows] / count[:, None]
        means = np.vecdot(shifted(evidence)[rows], weights[:, None])
        series = [
            _leads(evidence, rows),
            np.vecdot(evidence.scores[rows], weights),
            (means**2).mean(axis=1),
            said[np.arange(len(rows)), evidence.attended[rows]],
            np.vecdot(said, weights),
            *(own[rows] for own in shifted_power(evidence)),
            1 / count,
        ]
        parts.append(np.array(series))
    lift, level, level_power, own_share, share, power, filled, even = np.hstack(parts).mean(axis=1)
    # Scores and their power grow with the speech in a window. These are for a window that is full.
    lift, level = lift / own_share, level / share
    level_power, power = level_power / share, power / filled
    d_prime = lift / math.sqrt(power := max(power, 1e-300))
    trust = d_prime**2 / (d_prime**2 + (3 * unshifted.d_prime_error) ** 2) if lift > 0 else 0.0
    common = even + trust * (level / (lift or 1) - even)
    return replace(
        unshifted,
        power=float(power),
        d_prime=float(d_prime),
        common=float(np.clip(common, even / 2, 2)),
        common_noise=float(max(level_power / power, even / 4)),
    )


def fresh_share(evidence: Evidence) -> float:
    """Return the share of a window that does not overlap the window before it."""
    return min(1.0, evidence.hop / evidence.window)


def measure(held_out: Sequence[Evidence]) -> Strength:
    """Estimate the ``Strength`` of the evidence from its unshifted scores."""
    lifts, powers, evens, independent, seconds, switches = [], [], [], 0.0, 0.0, 0
    for evidence in held_out:
        known, used = evidence.attended != UNKNOWN, np.flatnonzero(instructive(evidence))
        lifts.append(_leads(evidence, used))
        powers.append(centred(evidence)[1][used])
        evens.append(1 / contenders(evidence)[used].sum(axis=1))
        independent += (1 - evens[-1]).sum() * fresh_share(evidence)
        seconds += known.sum() * evidence.hop
        switches += int(np.count_nonzero(np.diff(evidence.attended[known])))
    lift, power, even = (np.concatenate(series).mean() for series in (lifts, powers, evens))
    noise = max(power - lift**2 * even, 1e-3 * power, 1e-300)
    return Strength(
        power=float(power),
        d_prime=float(lift / math.sqrt(noise)),
        d_prime_error=1 / math.sqrt(independent),
        switches=switches,
        seconds=float(seconds),
        temper=_temper(held_out, lift),
    )


def _leads(evidence: Evidence, rows: Array) -> Array:
    """Return the attended talker's lead over the mean of the others, in ``instructive`` rows."""
    count = contenders(evidence)[rows].sum(axis=1)
    return np.asarray(centred(evidence)[0][rows, evidence.attended[rows]] / (1 - 1 / count))


def d_prime_belief(window: float, measured: float | None, error: float) -> Array:
    """Return the probability of each of ``D_PRIMES``: a log-normal prior times any measurement.

    Parameters
    ----------
    window
        The length of a window in seconds. The usual d′ grows with its square root.
    measured, error
        The measured d′, if there is one, and its standard error.
    """
    usual = USUAL_D_PRIME * math.sqrt(window)
    belief = -0.5 * (np.log(D_PRIMES / usual) / D_PRIME_DEVIATION) ** 2
    if measured is not None:
        measured = min(measured, D_PRIMES[-1])
        belief -= 0.5 * ((D_PRIMES - measured) / math.hypot(error, BETWEEN_TRIALS * measured)) ** 2
    return np.asarray(special.softmax(belief))


def calibrated_scale(strength: Strength, like: Evidence) -> float:
    """Return the factor that turns logits into the log-likelihoods of independent windows.

    Minutes of data measure d′ poorly, so it is shrunk toward what is usual.

    Parameters
    ----------
    strength
        What ``measure`` found.
    like
        Any of that evidence, for its window, hop, talkers and kind of score.
    """
    d_prime = D_PRIMES @ d_prime_belief(like.window, strength.d_prime, strength.d_prime_error)
    noise = math.sqrt(max(strength.power, 1e-300) / (1 + d_prime**2 / like.talkers))
    per_score = d_prime / noise * strength.temper * fresh_share(like)
    return float(per_score if like.scores_are_logits else per_score / 2)


def carry(held_out: Sequence[Evidence], strength: Strength) -> float:
    """Estimate the labels' autocorrelation two windows apart, as a share of a Markov chain's.

    The chain has the switch rate in ``strength``. The result falls below 1 where windows are not
    much shorter than the dwell times.
    """
    like, same = held_out[0], []
    steps = math.ceil(2 * like.window / like.hop - 1e-9)
    for evidence in held_out:
        before, after = evidence.attended[:-steps], evidence.attended[steps:]
        same.append((before == after)[(before != UNKNOWN) & (after != UNKNOWN)])
    if not len(agree := np.concatenate(same)):
        return 1.0
    spread = like.talkers / (like.talkers - 1)
    expected = math.exp(-spread * strength.switches / strength.seconds * steps * like.hop)
    ratio = (1 - spread * (1 - agree.mean())) / max(expected, 1e-9)
    return 1.0 if ratio > _FULL_CARRY else max(float(ratio), 0.0)


def _temper(held_out: Sequence[Evidence], lift: float) -> float:
    """Estimate the share of its nominal weight that the evidence deserves.

    Noise that lasts longer than a window is seen again in the next ones. Its autocorrelation tells
    how many windows make one independent observation. The result is shrunk toward 1.
    """
    non_overlap = fresh_share(held_out[0])
    max_lag = math.ceil(MEMORY_WINDOWS / non_overlap)
    autocovariance, count = np.zeros(max_lag + 1), 0
    for evidence in held_out:
        used, counted = instructive(evidence), contenders(evidence)
        attended = turns.together(groups_of(evidence))[np.arange(len(used)), evidence.attended]
        expected = attended - 1 / np.maximum(counted.sum(axis=1, keepdims=True), 1)
        noise = (centred(evidence)[0] - lift * expected) * counted * used[:, None]
        autocovariance += [
            np.vdot(noise[lag:], noise[: max(0, len(noise) - lag)]) for lag in range(max_lag + 1)
        ]
        count += used.sum()
    if autocovariance[0] <= 0:
        return 1.0
    variance_inflation = max(1.0, 1 + 2 * autocovariance[1:].sum() / autocovariance[0])
    trust = count * non_overlap / (count * non_overlap + TEMPER_PRIOR_WINDOWS)
    return float((variance_inflation * non_overlap) ** -trust)


def dwell_stages(held_out: Sequence[Evidence]) -> int:
    """Fit an Erlang distribution to the dwell times, and return its number of stages.

    One stage is the plain Markov chain. More say that a switch is unlikely soon after another. Only
    dwell times that begin with a switch count, so the time since the start is never learned.
    """
    completed: list[float] = []
    censored: list[float] = []
    for evidence in held_out:
        labels = evidence.attended[evidence.attended != UNKNOWN]
        dwell_times = np.diff([*(np.flatnonzero(np.diff(labels)) + 1), len(labels)]) * evidence.hop
        completed, censored = [*completed, *dwell_times[:-1]], [*censored, *dwell_times[-1:]]
    if len(completed) < FEWEST_DWELL_TIMES:
        return 1
    means = np.mean(completed) * np.geomspace(0.7, 5, 30)[:, None]
    penalised_fits = []
    for count in range(1, MOST_STAGES + 1):
        erlang = stats.gamma(count, scale=means / count)
        penalised_fits.append(
            (erlang.logpdf(completed).sum(axis=1) + erlang.logsf(censored).sum(axis=1)).max()
            - count
        )
    return int(np.argmax(penalised_fits)) + 1


def align_delays(held_out: Sequence[Evidence]) -> list[Evidence]:
    """Score each trial at its own delay, if the trials clearly hold a response at differing ones.

    Scored as if they were on time, such trials would hide a response that the default tracker would
    find. Each trial's scores become a mean over its delays, weighted by their posterior
    probability. Other evidence is returned unchanged.
    """
    if any(len(evidence.delays) < 2 for evidence in held_out):
        return list(held_out)
    z_scores, delays = list(map(_delay_z_scores, held_out)), held_out[0].delays
    prior = special.softmax(-0.5 * (delays / _DELAY_DEVIATION) ** 2)
    (scattered, size), (on_time, _) = (response_log_odds(z_scores, p) for p in (prior, delays == 0))
    if scattered < max(_MIN_RESPONSE_LOG_ODDS, on_time + _MIN_GAIN_LOG_ODDS):
        return list(held_out)
    posteriors = special.softmax(size * np.array(z_scores) + np.log(prior), axis=1)
    return [
        replace(evidence, scores=posterior @ shifted(evidence))
        for evidence, posterior in zip(held_out, posteriors, strict=True)
    ]


def _delay_z_scores(evidence: Evidence) -> Array:
    """Return the (delay,) sum of the attended talker's scores, in standard deviations of noise."""
    rows, scores = np.flatnonzero(instructive(evidence)), shifted(evidence)
    power = np.square(scores[rows].swapaxes(1, 2)[contenders(evidence)[rows]]).mean()
    power *= len(rows) / fresh_share(evidence)
    total = scores[rows, :, evidence.attended[rows]].sum(axis=0)
    return np.asarray(total / math.sqrt(max(power, 1e-300)))
