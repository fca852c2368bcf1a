"""Fits a listener's decoder on their calibration blocks, and says whether those are enough."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

from aadkit.core.attention import Array
from aadkit.core.progress import quietly
from aadkit.core.ties import hits
from aadkit.core.trial import Trial
from aadkit.datasets import load
from aadkit.evaluation.measures.statistics import confidence_interval
from aadkit.frontend.facts import TrialFacts
from aadkit.listening.notes import Assessment, Notes, Row
from aadkit.pipeline.decoder import Decoder
from aadkit.pipeline.protocols import AUTO, PROTOCOLS, split
from aadkit.pipeline.sharing import sharing_of

_MIN_BLOCKS, _MIN_BLOCKS_WITH_PRIOR = 6, 2  # blocks
_MAX_BLOCKS_AT_CHANCE, _MAX_BLOCKS = 8, 12
_CORRELATION_SECONDS = 10.0  # for which decisions hang together
_ADVICE = {
    "first": (
        "go on",
        "Go on: it takes two blocks to test the decoder on one that it has not seen.",
    ),
    "more": ("go on", "Go on: more blocks will make the decoder better, and this figure surer."),
    "even": ("go on", "Nearly there. One more block balances left and right."),
    "enough": ("stop", "That is enough: the decoder works. Go on to Listen."),
    "weak": (
        "stop",
        "Stop here: the response is real but weak, and more blocks would add little. The sound "
        "will often be left plain. Better contact of the electrodes, or a prior, may help.",
    ),
    "none": (
        "check the cap",
        "Check the cap: this EEG shows no response to the stories, so it cannot steer the sound. "
        "Look at the electrodes, that the headphones are the right way round, and that the "
        "listener follows the cued story. In some people the response takes longer to show.",
    ),
}


def assess(
    manifest: Path,
    blocks: Sequence[Row],
    prior: Decoder | None,
    cache: Path,
    wanted: Callable[[], bool],
) -> tuple[Decoder, Assessment]:
    """Fit a decoder on all the blocks, and cross-validate it over them as ``evaluate`` does.

    Parameters
    ----------
    manifest, blocks
        The manifest of the blocks, and their rows in the same order.
    prior
        A decoder to start from. A block that it was trained on gets no accuracy.
    cache
        The folder for the blocks' features.
    wanted
        It is asked before each fit. Once it returns False, ``CancelledError`` is raised.
    """
    with quietly():
        trials = list(load(manifest))
        accuracies: list[float | None] = [None] * len(trials)

        def fit(some: Sequence[int]) -> Decoder:
            if not wanted():
                raise CancelledError
            return Decoder().fit([trials[n] for n in some], prior=prior, cache=cache)

        shared = sharing_of([TrialFacts.of(trial) for trial in trials])
        for fold in split(shared, PROTOCOLS[AUTO]) if len(trials) > 1 else ():
            if unseen := [n for n in fold.test if not (prior and prior.trained_on(trials[n]))]:
                without = fit(fold.train)
                for n in unseen:
                    accuracies[n] = _accuracy(without, trials[n])
        decoder = fit(range(len(trials)))
    verdict = decoder.verdict
    return decoder, Assessment(
        blocks=tuple(row.name for row in blocks),
        accuracies=tuple(accuracies) if len(trials) > 1 else (),
        grade=verdict.grade if verdict else "",
        heard=bool(verdict and verdict.heard),
        unchecked=bool(verdict and verdict.unchecked),
    )


def _accuracy(decoder: Decoder, trial: Trial) -> float:
    decisions = decoder.decode(trial)
    return float(hits(decisions.probabilities, trial.attention.at(decisions.time)).mean())


def summary(notes: Notes, has_prior: bool) -> dict[str, Any]:
    """Return the held-out ``accuracy``, its 95 % confidence interval, and advice on going on.

    The accuracy is None until two blocks have one.
    """
    assessment = notes.assessment
    found = np.array([accuracy for accuracy in assessment.accuracies if accuracy is not None])
    if len(found) < 2:
        advice, words = _ADVICE["first"]
        words = " ".join([words, *_caveats(assessment)])
        return {"accuracy": None, "advice": advice, "words": words, "each": []}
    low, high = _confidence_interval(found, notes.block_seconds)
    advice, words = _ADVICE[_advice_key(len(found), assessment.grade, low, has_prior)]
    figures = {"accuracy": float(found.mean()), "low": low, "high": high}
    words = " ".join([words, *_caveats(assessment)])
    return figures | {"each": list(assessment.accuracies), "advice": advice, "words": words}


def _caveats(assessment: Assessment) -> Iterator[str]:
    if seen := assessment.accuracies.count(None):
        yield f"The saved decoder was trained on {seen} of these blocks, so they give no figure."
    if assessment.unchecked:
        yield "Whether the saved decoder was trained on these blocks is unchecked in its old file."
    if assessment.heard:
        yield "The stories repeat, so the tested audio was heard in training."


def _confidence_interval(accuracies: Array, seconds: float) -> tuple[float, float]:
    """Return the t interval over blocks of so many ``seconds``, widened to Wilson's if need be.

    A few blocks may agree by luck, so it is no narrower than the binomial interval for as many
    decisions as are independent.
    """
    count = max(len(accuracies), round(len(accuracies) * seconds / _CORRELATION_SECONDS))
    wilson = stats.binomtest(round(accuracies.mean() * count), count).proportion_ci(method="wilson")
    low, high = confidence_interval(accuracies)
    return max(0.0, min(low, float(wilson.low))), min(1.0, max(high, float(wilson.high)))


def _advice_key(blocks: int, grade: str, low: float, has_prior: bool) -> str:
    """Apply the stopping rule, given the number of blocks and the interval's ``low`` end.

    The grade tests all windows' scores, which is keener than an interval from a few blocks. But it
    is asked after every block, so both must agree before calibration stops early.
    """
    if grade == "at chance":
        return "none" if blocks >= _MAX_BLOCKS_AT_CHANCE else "more"
    if (
        grade == "usable"
        and low > 0.5
        and blocks >= (_MIN_BLOCKS_WITH_PRIOR if has_prior else _MIN_BLOCKS)
    ):
        return "even" if blocks % 2 else "enough"
    if blocks >= _MAX_BLOCKS:
        return "enough" if grade == "usable" else "weak"
    return "more"
