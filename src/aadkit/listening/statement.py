"""The one statement about a listener: the accuracy to expect, its interval, a grade, and advice.

All four come from one posterior over d′, the strength of the response in single held-out windows.
Calibration blocks have no switch, so a tracker's accuracy on them would flatter. Blind tests are
simulated from that posterior instead. docs/listen.md gives the rule in words.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats

from aadkit.core.attention import Array
from aadkit.listening.cues import draw_cues
from aadkit.listening.notes import Assessment
from aadkit.trackers.strength import BETWEEN_TRIALS, D_PRIME_DEVIATION, USUAL_D_PRIME

# Seconds of calibration: the least without and with a prior, the most, and when a doubt is told.
_LEAST, _LEAST_WITH_PRIOR, MOST_SECONDS, _DOUBT = 120.0, 60.0, 480.0, 240.0
_MARGIN = 0.15  # by which the interval must clear chance at first; at the end, by nothing
# The probability of no response below which one is found, and above which it is withdrawn. The
# prior is even, so by Ville's inequality a false finding is that rare however often this is asked.
_FOUND, _WITHDRAWN = 0.05, 0.25
_D_PRIMES = np.geomspace(0.02, 12, 600)
_DRAWS = 2000
_REACTION = 1.25  # seconds from a cue until the scores follow it
_SWITCH_RATE = 1 / 40  # per second, as the default tracker believes it during a blind test
_CHECKS = (
    "the electrodes, that the headphones are the right way round, and that the listener follows "
    "the cued story"
)
_FINAL = {
    "usable": ("stop", "That is enough: the decoder works. Go on to Listen."),
    "weak": (
        "stop",
        "Stop here: the response is real but weak, and more blocks would add little. A blind test "
        "may not beat guessing, and the sound will often be left plain.",
    ),
    "at chance": (
        "check the cap",
        "Give up for today: this EEG shows no response to the stories, so it cannot steer the "
        f"sound. Before another try, check the cap: {_CHECKS}. Some people show no response.",
    ),
}
_MEANWHILE = {
    "usable": "Go on: the decoder beats guessing, and more blocks will make it better.",
    "weak": "Go on: there is a response, but it is weak so far.",
    "at chance": "Go on: no response has shown yet. It can take several minutes.",
}


class Response(NamedTuple):
    """What cross-validation measured of a listener: d′ in 1 s windows, and its standard error."""

    d_prime: float
    error: float


def state_of(
    response: Response, seconds: tuple[float, float], blocks: int, prior: bool, before: Assessment
) -> dict[str, Any]:
    """Apply the rule, and return the fields of an ``Assessment`` that it decides.

    Parameters
    ----------
    response
        What the blocks show.
    seconds
        The length of all the blocks together, and that of a blind test.
    blocks, prior
        The number of blocks, and whether the fit starts from a saved decoder.
    before
        The last assessment. Calibration that has ended stays so.
    """
    recorded, test = seconds
    none, d_primes = _posterior(response, rng := np.random.default_rng(0))
    accuracies = _blind_tests(d_primes, test, rng)
    low, high = np.quantile(accuracies, [0.025, 0.975])
    responds = none < (_WITHDRAWN if before.grade in ("usable", "weak") else _FOUND)
    low = low if responds else min(low, 0.5)
    grade = "usable" if low > 0.5 else "weak" if responds else "at chance"
    sure = low > 0.5 + _MARGIN * max(0, 1 - recorded / MOST_SECONDS)
    enough = sure and recorded >= (_LEAST_WITH_PRIOR if prior else _LEAST)
    # An even number of blocks has each side and each story equally often.
    ended = before.ended or ((enough or recorded >= MOST_SECONDS) and blocks % 2 == 0)
    figures = {"accuracy": float(accuracies.mean()), "low": float(low), "high": float(high)}
    return figures | {"test_seconds": test, "grade": grade, "ended": bool(ended)}


def _posterior(response: Response, rng: np.random.Generator) -> tuple[float, Array]:
    """Return the probability of no response, and (draw,) values of d′, which are 0 for none."""
    usual = special.softmax(-0.5 * (np.log(_D_PRIMES / USUAL_D_PRIME) / D_PRIME_DEVIATION) ** 2)
    d_primes = np.r_[0, _D_PRIMES]
    fit = stats.norm.logpdf(response.d_prime, d_primes, response.error)
    belief = special.softmax(np.log(np.r_[1, usual]) + fit)
    return float(belief[0]), rng.choice(d_primes, _DRAWS, p=belief)


def _blind_tests(d_primes: Array, seconds: float, rng: np.random.Generator) -> Array:
    """Simulate a blind test for each of (draw,) d′, and return the (draw,) accuracies.

    The scores are Gaussian, and the forward filter of a two-state Markov chain follows them.
    """
    middles = np.arange(math.floor(seconds)) + 0.5
    cues = [draw_cues(seconds, rng) for _ in d_primes]
    cued, followed = (
        np.array([2 * own.at(times) - 1 for own in cues]).T
        for times in (middles, np.maximum(middles - _REACTION, 0))
    )
    # The difference of the two talkers' scores has √2 times the noise of one.
    lead = d_primes * rng.lognormal(0, BETWEEN_TRIALS, len(d_primes)) / math.sqrt(2)
    expected = max(float(lead.mean()), 0.1)
    log_odds, right = np.zeros(len(lead)), np.zeros(len(lead))
    for cue, side in zip(cued, followed, strict=True):
        belief = _SWITCH_RATE + (1 - 2 * _SWITCH_RATE) * special.expit(log_odds)
        log_odds = special.logit(belief) + 2 * expected * rng.normal(side * lead)
        right += cue * log_odds > 0
    return right / len(middles)


def prediction(assessment: Assessment) -> list[str]:
    """Return the statement as a paragraph for a report, if there is one."""
    if assessment.accuracy is None or not assessment.test_seconds:
        return []
    figures = assessment.accuracy, assessment.low or 0, assessment.high or 0
    accuracy, low, high = (round(100 * figure) for figure in figures)
    return [
        f"The calibration grades the decoder as {assessment.grade}. It predicts {accuracy} % right "
        f"in a blind test, with a 95 % interval of {low} to {high} %."
    ]


def advice(assessment: Assessment, recorded: float) -> tuple[str, str]:
    """Return "go on", "stop" or "check the cap", and the same in words, after so many seconds."""
    if assessment.accuracy is None:
        found = "go on", "Go on: it takes two blocks to test the decoder on one it has not seen."
    elif assessment.ended:
        found = _FINAL[assessment.grade]
    elif assessment.grade == "at chance" and recorded >= _DOUBT:
        found = "go on", f"No response has shown yet. Check {_CHECKS}. Then go on."
    else:
        found = "go on", _MEANWHILE[assessment.grade]
    caveats = []
    if assessment.seen:
        caveats.append(
            f"The saved decoder was trained on {assessment.seen} of these blocks, so they give no "
            "figure."
        )
    if assessment.unchecked:
        caveats.append(
            "Whether the saved decoder was trained on these blocks is unchecked in its old file."
        )
    if assessment.heard:
        caveats.append("The stories repeat, so the tested audio was heard in training.")
    return found[0], " ".join([found[1], *caveats])
