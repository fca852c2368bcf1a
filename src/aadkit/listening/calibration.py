"""Fits a listener's decoder on their calibration blocks, and cross-validates it over them."""

from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from pathlib import Path

from aadkit.core.evidence import Evidence
from aadkit.core.progress import quietly
from aadkit.core.trial import Trial
from aadkit.datasets import load
from aadkit.evaluation.measures.metrics import window_accuracy
from aadkit.frontend.facts import TrialFacts
from aadkit.listening.notes import Assessment, Notes
from aadkit.listening.statement import Response, state_of
from aadkit.pipeline.decoder import Decoder
from aadkit.pipeline.protocols import AUTO, PROTOCOLS, split
from aadkit.pipeline.sharing import sharing_of
from aadkit.pipeline.verdict import cross_validated_error, usable_accuracy
from aadkit.trackers import strength
from aadkit.trackers.base import labelled


def assess(
    manifest: Path,
    notes: Notes,
    prior: Decoder | None,
    test: float,
    cache: Path,
    wanted: Callable[[], bool],
) -> tuple[Decoder, Assessment]:
    """Fit a decoder on all the blocks, and judge it by the folds that ``evaluate`` would take.

    Parameters
    ----------
    manifest, notes
        The manifest of the blocks, and the notes that it was made from.
    prior
        A decoder to start from. A block that it was trained on is not tested.
    test
        The seconds of the blind test that is to be predicted.
    cache
        The folder for the blocks' features.
    wanted
        It is asked before each fit. Once it returns False, ``CancelledError`` is raised.
    """
    with quietly():
        trials = list(load(manifest))

        def fit(some: Sequence[int]) -> Decoder:
            if not wanted():
                raise CancelledError
            # A fold gives only scores, so it needs no evidence of its own for a tracker.
            config = {} if len(some) == len(trials) else {"holdout": "none"}
            return Decoder(config=config).fit([trials[n] for n in some], prior=prior, cache=cache)

        unseen = [n for n, trial in enumerate(trials) if not (prior and prior.trained_on(trial))]
        held_out = _held_out(trials, unseen, fit)
        decoder = fit(range(len(trials)))
    verdict, fields = decoder.verdict, {}
    if len(held_out) > 1:
        measured = strength.measure(strength.align_delays(list(held_out.values())))
        response = Response(measured.d_prime, cross_validated_error(measured))
        seconds = len(trials) * notes.block_seconds, test
        fields = state_of(response, seconds, len(trials), bool(prior), notes.assessment)
    assessment = Assessment(
        blocks=tuple(row.name for row in notes.blocks),
        accuracies=tuple(
            window_accuracy([held_out[n]]) if n in held_out else None for n in range(len(trials))
        ),
        seen=len(trials) - len(unseen),
        heard=bool(verdict and verdict.heard),
        unchecked=bool(verdict and verdict.unchecked),
        **fields,
    )
    if verdict and assessment.grade:  # so that `live` and `steer` say of its file what the page did
        good = verdict.accuracy >= usable_accuracy(verdict.chance)
        graded = {"grade": assessment.grade, "too_few": good and assessment.grade == "at chance"}
        decoder = decoder.with_verdict(verdict.model_copy(update=graded))
    return decoder, assessment


def _held_out(
    trials: Sequence[Trial], tested: Sequence[int], fit: Callable[[Sequence[int]], Decoder]
) -> dict[int, Evidence]:
    """Score each ``tested`` block with a fit to the others. One without usable EEG is left out."""
    found: dict[int, Evidence] = {}
    shared = sharing_of([TrialFacts.of(trial) for trial in trials])
    for fold in split(shared, PROTOCOLS[AUTO]) if len(trials) > 1 else ():
        if own := [n for n in fold.test if n in tested]:
            without = fit(fold.train)
            found |= {n: without.evidence(trials[n]) for n in own}
    return {n: evidence for n, evidence in found.items() if labelled([evidence])}
