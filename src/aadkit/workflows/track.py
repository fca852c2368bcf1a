"""Runs a tracker on the scores of a user's own decoder."""

from pathlib import Path

import pandas as pd

from aadkit.core.errors import InputError, error_context
from aadkit.core.evidence import stack_decisions
from aadkit.core.progress import log, with_progress
from aadkit.evaluation.measures.summaries import decision_table
from aadkit.io.scores import read_scores
from aadkit.store.digests import digest
from aadkit.trackers.base import Tracker, labelled
from aadkit.trackers.selection import fit_tracker, warn_of_tracker

_LONGEST_HOP = 60.0  # seconds; the longest window in common use


def track_table(
    scores: Path, tracker: Tracker, train: Path | None, window: float | None, seed: int
) -> tuple[pd.DataFrame, float]:
    """Run a tracker on a table of scores.

    Parameters
    ----------
    scores
        The table to decide. Its labels are only copied.
    tracker
        The tracker before fitting.
    train
        Another table, with labels, which is all that the tracker learns from.
    window
        The seconds in a window, where windows overlap.
    seed
        The seed for fitting the tracker.

    Returns
    -------
    decisions
        One row for each row of ``scores``, in its order.
    hop
        The seconds from one of the table's windows to the next.
    """
    trials = read_scores(scores, window)
    held_out = [trial.evidence for trial in read_scores(train, window)] if train else []
    if train and not labelled(held_out):
        raise InputError(f"{train} has no labels to learn from. Fill in the column 'attended'.")
    if (hop := trials[0].evidence.hop) > _LONGEST_HOP:
        log.warning("%s: windows are %g s apart. The column 'time' must be seconds.", scores, hop)
    if {digest(e.scores) for e in held_out} & {digest(t.evidence.scores) for t in trials}:
        log.warning("%s has trials of %s in it, which flatters the result.", train, scores)
    with error_context(train or scores):
        fitted = fit_tracker(tracker, held_out, seed)
    warn_of_tracker(fitted, held_out, trials[0].evidence)
    frames = [
        decision_table(fitted, trial.evidence).iloc[trial.slots].set_axis(trial.rows)
        for trial in with_progress(trials, "Tracking trials")
    ]
    return stack_decisions(frames).sort_index().reset_index(drop=True), hop
