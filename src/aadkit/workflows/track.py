"""Runs a tracker on the scores of a user's own decoder."""

from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from aadkit.core.arguments import as_path
from aadkit.core.errors import InputError, error_context
from aadkit.core.evidence import stack_decisions
from aadkit.core.progress import log, with_progress
from aadkit.evaluation.measures.summaries import by_listener, decision_table
from aadkit.io.scores import read_scores
from aadkit.pipeline.config import Config, ConfigSource
from aadkit.store.digests import digest
from aadkit.trackers.base import Tracker, labelled
from aadkit.trackers.selection import fit_tracker, make_tracker, tracker_label, warn_of_tracker

_LONGEST_HOP = 60.0  # seconds; the longest window in common use


class Tracked(NamedTuple):
    """What ``aadkit.track`` returns.

    Attributes
    ----------
    decisions
        One row for each row of the scores, in their order.
    summary
        One row of metrics as a mean over listeners, or none if the scores have no labels.
    hop
        The seconds from one of the table's windows to the next.
    """

    decisions: pd.DataFrame
    summary: pd.DataFrame
    hop: float


def track(
    scores: str | PathLike[str],
    *,
    tracker: Any = None,
    train: str | PathLike[str] | None = None,
    window: float | None = None,
    seed: int | None = None,
    config: ConfigSource = None,
) -> Tracked:
    """Run a tracker on a table of your own decoder's scores.

    Parameters
    ----------
    scores
        The file to decide. Its labels are only copied and scored.
    tracker
        A name or a ``Tracker``, as for ``Decoder``.
    train
        Another such file, with labels, which is all that the tracker learns from.
    window
        The seconds in a window, where windows overlap.
    seed, config
        The seed for fitting the tracker, and its settings.

    Returns
    -------
    Tracked
        The table of ``decisions``, and their ``summary`` where there are labels.
    """
    chosen = Config.read(config, seed=seed)
    given = chosen.one("tracker") if tracker is None else tracker
    rule = make_tracker(given, chosen.trackers)
    other = None if train is None else as_path("train", train)
    table, hop = track_table(as_path("scores", scores), rule, other, window, chosen.seed)
    if table["attended"].isna().all():
        return Tracked(table.drop(columns="attended"), pd.DataFrame(), hop)
    method = {"method": tracker_label(given), "hop": hop, "probabilistic": rule.probabilistic}
    ordered = table.sort_values("time", kind="stable").assign(method=method["method"])
    means = by_listener(ordered, pd.DataFrame([method])).mean(numeric_only=True)
    return Tracked(table, pd.DataFrame([{**method, **means, "lookahead": rule.lookahead}]), hop)


def track_table(
    scores: Path, tracker: Tracker, train: Path | None, window: float | None, seed: int
) -> tuple[pd.DataFrame, float]:
    """Return the ``decisions`` and the ``hop`` of ``track``, for a tracker that has been built."""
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
