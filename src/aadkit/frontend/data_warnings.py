"""Warnings about what examining the trials has found, as sentences for the user."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from aadkit.core.display import first_few
from aadkit.frontend.amplitudes import too_large, too_large_for_eeg
from aadkit.frontend.facts import TrialFacts, channels_with_stimulus_artifacts, picked_in
from aadkit.io.eeg.channel_types import listed

SEPARATION_COLUMNS = ["talker", "direction", "separated", "separation_db", "sir_gain_db"]


def left_out_warnings(trials: Sequence[TrialFacts]) -> list[str]:
    """Name the recordings' channels that are not used as EEG, if they have any."""
    others = {name: kind for trial in trials for name, kind in trial.left_out.items()}
    return [f"These channels are left out: {listed(others)}."] if others else []


def stimulus_artifact_warnings(
    trials: Sequence[TrialFacts], *, asked: Collection[str] | None = None
) -> list[str]:
    """Name the channels that carry the sound, and say whether each is left out or used.

    Parameters
    ----------
    trials
        The facts about the examined trials.
    asked
        The channels that the user chose by name, in lower case, which are used all the same. By
        default they are those that the trials pick.
    """
    found, asked = (
        channels_with_stimulus_artifacts(trials),
        picked_in(trials) if asked is None else asked,
    )
    outcomes = {
        False: "It would give the answer away, and is left out.",
        True: "It is used, since it was asked for by name, and may give the answer away. Take it "
        "out of the channels that you name.",
    }
    return [
        f"{first_few(names)}: in "
        f"{max(found[name] for name in names)} trial(s) this follows a talker far better than a "
        f"brain can. It is likely a copy of the sound, or picks it up. {outcome}"
        for is_used, outcome in outcomes.items()
        if (names := [name for name in found if (name.casefold() in asked) == is_used])
    ]


def noise_warnings(trials: Sequence[TrialFacts], noisy: float) -> list[str]:
    """Name, for each listener, the channels whose amplitude is too large for most of a trial."""
    problems = {
        too_large: "has noisy channels, which are rebuilt or left out: {}.",
        too_large_for_eeg: "has channels that are far too large for EEG: {}. They are noisy, or "
        "the files state a wrong unit. Check the reference and the ground.",
    }
    found: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for trial in trials:
        amplitudes = trial.amplitudes_of(trial.channels)
        for test, problem in problems.items():
            for name in compress(trial.channels, test(amplitudes, trial.unit, noisy)):
                found[trial.info.subject, problem][name] = None
    return [
        f"Subject {subject} {problem.format(', '.join(names))}"
        for (subject, problem), names in found.items()
    ]


def separation_rows(trials: Sequence[TrialFacts]) -> list[dict[str, Any]]:
    """Return a table row for each separated talker of each trial, with None in place of NaN."""
    return [
        {"subject": trial.info.subject, "trial": trial.info.trial}
        | {name: None if np.isnan(value) else round(value, 3) for name, value in row.items()}
        for trial in trials
        for row in trial.separation
    ]


def separation_warnings(rows: Sequence[Mapping[str, Any]]) -> list[str]:
    """Warn of trials that were not separated, or whose clean streams are in the wrong order."""

    def some(found: Sequence[Mapping[str, Any]], problem: str) -> list[str]:
        named = dict.fromkeys(f"subject {row['subject']}, trial {row['trial']}" for row in found)
        first = next(iter(named), "")
        return [f"In {len(named)} trial(s), the first being {first}, {problem}"] if named else []

    return some(
        [row for row in rows if row["separated"] < 0.5],
        "the talkers could not be separated for most of the time, so the microphones were passed "
        "through. Check the number of talkers, and that they are in different directions.",
    ) + some(
        [row for row in rows if row.get("stream", row["talker"]) != row["talker"]],
        "the clean streams are not in the order of the mixture. List them from left to right, as "
        "attended counts them, and check that the mixture's first channel is the left ear.",
    )


def by_talker(separation: pd.DataFrame) -> pd.DataFrame:
    """Average the table of ``separation_rows`` for each talker."""
    metrics = separation.reindex(columns=SEPARATION_COLUMNS).astype(float)
    return metrics.groupby("talker").mean().reset_index()
