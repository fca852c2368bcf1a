"""Building, naming, fitting and checking the tracker that a user asks for."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from aadkit.core.attention import UNKNOWN
from aadkit.core.devices import CPU
from aadkit.core.errors import InputError
from aadkit.core.evidence import Evidence
from aadkit.core.progress import log
from aadkit.core.turns import has_turn, together
from aadkit.trackers import TRACKERS
from aadkit.trackers.base import Tracker, copied, decide, labelled, unlabelled

_PROBE_WINDOWS = 40  # windows


def make_tracker(given: Any, configured: Mapping[str, Mapping[str, Any]] | None = None) -> Tracker:
    """Build a tracker from what a user gave.

    Parameters
    ----------
    given
        A Tracker, its class, a registered name or ``module:Name``. The last two may be followed by
        options, which override the configured ones.
    configured
        A config's ``[trackers]`` tables, by the tracker's name.
    """
    return TRACKERS.build(given, Tracker, configured)


def tracker_name(tracker: Tracker) -> str:
    """Return a tracker's name in the registry, or else the name of its class."""
    return TRACKERS.name_of(type(tracker)) or type(tracker).__name__


def tracker_label(given: Any) -> str:
    """Return a tracker's label in results: as it was typed, or its name and changed settings."""
    if isinstance(given, str):
        typed = given.replace(" ", "")
        return typed.lower() if typed.lower().partition(":")[0] in TRACKERS else typed
    return TRACKERS.label(make_tracker(given))


def fit_tracker(
    tracker: Tracker, held_out: Sequence[Evidence], seed: int = 0, device: str = CPU
) -> Tracker:
    """Fit a tracker on those held-out trials that have labels, and return the fitted one.

    Without such trials it is returned as it is, or refused if it needs fitting.
    """
    usable = labelled(held_out)
    if tracker.needs_fit and not usable:
        raise InputError(
            f"Tracker {tracker_name(tracker)} must be fitted on labelled evidence that the model "
            "did not train on, and there is none. Give more training trials (with `track`: "
            '--train), set holdout = "trial" in a config file, or choose a tracker that needs no '
            "fitting, such as default."
        )
    fitted = tracker.fit_on(device, list(map(_for_fitting, usable)), seed) if usable else tracker
    if not isinstance(fitted, Tracker):
        raise InputError(
            f"{tracker_name(tracker)}.fit returned {type(fitted).__name__}. Return the fitted "
            "tracker, as in self.model_copy(update={...})."
        )
    return fitted


def _for_fitting(evidence: Evidence) -> Evidence:
    """Copy evidence, with each label widened to the conversation that it was found to be in.

    Labels that follow the turns of a conversation would otherwise seem to switch at each.
    """
    if evidence.groups is None or has_turn(evidence.groups).all():
        return copied(evidence)
    known = evidence.attended != UNKNOWN
    members = together(evidence.groups)[np.arange(len(evidence)), evidence.attended]
    members = members & known[:, None] | (False if evidence.members is None else evidence.members)
    attended = np.where(known, members.argmax(axis=1), UNKNOWN)
    return replace(copied(evidence), attended=attended, members=members)


def advice(tracker: Tracker, held_out: Sequence[Evidence]) -> list[str]:
    """Return a fitted tracker's remarks on its own settings, given the held-out trials."""
    usable = labelled(held_out)
    return tracker.remarks(list(map(_for_fitting, usable))) if usable else []


def warn_of_tracker(tracker: Tracker, held_out: Sequence[Evidence], like: Evidence) -> None:
    """Log the tracker's ``advice`` on ``held_out``, and its ``broken_promises`` on ``like``."""
    for remark in advice(tracker, held_out):
        log.warning("Tracker %s: %s", tracker_name(tracker), remark)
    for remark in broken_promises(tracker, like):
        log.warning("%s", remark)


def broken_promises(tracker: Tracker, like: Evidence) -> list[str]:
    """Return a sentence for each way in which a user's fitted tracker breaks the contract.

    It is run on the first windows of the trial ``like``. Its rows must be probabilities, and must
    depend on no window beyond its ``lookahead``.
    """
    if TRACKERS.name_of(type(tracker)) in TRACKERS.built_in:  # the tests hold these to it
        return []
    name, evidence, problems = tracker_name(tracker), unlabelled(like[:_PROBE_WINDOWS]), []
    whole = decide(tracker, evidence).probabilities
    if (whole < -1e-6).any() or not np.allclose(whole.sum(axis=1), 1, atol=1e-3):
        problems.append(f"{name} returns rows that are not probabilities: they must sum to 1.")
    half = len(evidence) // 2
    start = decide(tracker, evidence[:half]).probabilities if half else whole[:0]
    settled = evidence.time[:half] + tracker.lookahead <= evidence.time[:half].max(initial=0)
    if not np.allclose(start[settled], whole[:half][settled], atol=1e-4):
        problems.append(
            f"{name} decides differently once it has seen later windows, and does not say so. Use "
            "only earlier ones, or give it a property lookahead."
        )
    return problems
