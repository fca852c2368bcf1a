"""Fitting a listener's decoder on their blocks, and saying whether those are enough."""

from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

from aadkit.core.attention import Array
from aadkit.core.progress import quietly
from aadkit.core.protocols import split
from aadkit.datasets import load
from aadkit.evaluation.measures.statistics import interval
from aadkit.listening.folder import Assessment, Notes, Row
from aadkit.pipeline.decoder import Decoder

_FEWEST, _FEWEST_WITH_PRIOR = 6, 2  # blocks
_NO_RESPONSE, _MOST = 8, 12
_STEADY_SECONDS = 10.0  # for which decisions hang together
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


def protocol_for(blocks: Sequence[Row]) -> str:
    """Where stories ran out, a passage must not train the decoder that is tested on it."""
    return "loto" if len({row.stimulus for row in blocks}) in (1, len(blocks)) else "loao"


def assess(
    manifest: Path,
    blocks: Sequence[Row],
    prior: Decoder | None,
    cache: str,
    wanted: Callable[[], bool],
) -> tuple[Decoder, Assessment]:
    """Fit on all the blocks, and test each on a fit to the others, as ``evaluate`` does.
    It gives up as soon as it is no longer ``wanted``."""
    protocol, accuracies = protocol_for(blocks), {}
    with quietly():
        trials = list(load(manifest))

        def fit(some: Sequence[int]) -> Decoder:
            if not wanted():
                raise CancelledError
            decoder = Decoder(config={"protocol": protocol})
            return decoder.fit([trials[n] for n in some], prior=prior, cache=cache)

        for fold in split([trial.info for trial in trials], protocol) if len(trials) > 1 else ():
            without = fit(fold.train)
            for n in fold.test:
                decisions = without.decode(trials[n])
                accuracies[n] = np.mean(decisions.decoded == trials[n].attention.at(decisions.time))
        decoder = fit(range(len(trials)))
    return decoder, Assessment(
        blocks=tuple(row.name for row in blocks),
        accuracies=tuple(accuracies[n] for n in sorted(accuracies)),
        grade=decoder.verdict.grade if decoder.verdict else "",
    )


def summary(notes: Notes, has_prior: bool) -> dict[str, Any]:
    """The held-out ``accuracy`` with its 95 % interval over blocks, and what to do next."""
    found = np.array(notes.assessment.accuracies)
    if not len(found):
        advice, words = _ADVICE["first"]
        return {"accuracy": None, "advice": advice, "words": words, "each": []}
    low, high = _interval(found, notes.block_seconds)
    advice, words = _ADVICE[_next(len(found), notes.assessment.grade, low, has_prior)]
    figures = {"accuracy": float(found.mean()), "low": low, "high": high, "each": found.tolist()}
    return figures | {"advice": advice, "words": words}


def _interval(accuracies: Array, seconds: float) -> tuple[float, float]:
    """The t interval over blocks. A few may agree by luck, so it is no narrower than a binomial
    one for as many decisions as are independent."""
    count = max(len(accuracies), round(len(accuracies) * seconds / _STEADY_SECONDS))
    least = stats.binomtest(round(accuracies.mean() * count), count).proportion_ci(method="wilson")
    low, high = interval(accuracies)
    return max(0.0, min(low, float(least.low))), min(1.0, max(high, float(least.high)))


def _next(blocks: int, grade: str, low: float, has_prior: bool) -> str:
    """The grade tests all windows' scores, which is keener than an interval from a few blocks.
    But it is asked after every block, so both must agree before calibration stops."""
    if grade == "at chance":
        return "none" if blocks >= _NO_RESPONSE else "more"
    if grade == "usable" and low > 0.5 and blocks >= (_FEWEST_WITH_PRIOR if has_prior else _FEWEST):
        return "even" if blocks % 2 else "enough"
    if blocks >= _MOST:
        return "enough" if grade == "usable" else "weak"
    return "more"
