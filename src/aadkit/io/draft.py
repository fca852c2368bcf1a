"""Drafting a manifest from what recordings hold, for the user to finish."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from aadkit.io import bids
from aadkit.io.eeg import unpacking
from aadkit.io.eeg.recording import Recording
from aadkit.io.manifest import REQUIRED, STREAMS
from aadkit.io.paths import relative
from aadkit.io.triggers import display_name, likely_starts, occurrences, unambiguous

# A channel with more codes than this counts something, and marks no trials.
_MAX_TRIGGER_NAMES = 200


def of_recording(
    path: Path, recording: Recording, triggers: Sequence[str], folder: Path
) -> pd.DataFrame:
    """Draft a manifest row for each trial of one recording.

    Parameters
    ----------
    path, recording
        The file and its opened content.
    triggers
        The triggers that start a trial. Without any, each epoch or likely start makes a row.
    folder
        The folder that the rows' paths are relative to.
    """
    positions: list[dict[str, str]] = [
        {"epoch": str(n)} for n in range(1, len(recording.epochs) + 1)
    ]
    if triggers or len(positions) < 2:
        starts = sorted(
            (event.time, name, n)
            for name in triggers or _guess_triggers(recording)
            for n, event in enumerate(occurrences(recording.all_events, name), 1)
        )
        positions = [{"trigger": name, "occurrence": str(n)} for _, name, n in starts] or [{}]
    eeg = {"subject": bids.subject_of(Path(unpacking.stem(path))), "eeg": relative(path, folder)}
    return tidy([eeg | {"trial": str(n)} | cells for n, cells in enumerate(positions, 1)])


def _guess_triggers(recording: Recording) -> list[str]:
    """Guess the triggers that start trials, from the first source that has likely ones.

    Several sources may hold the same events, so the one with the most is tried first. It is named
    with the trigger if that would count otherwise in all of them.
    """
    counts = Counter(event.source for event in recording.all_events)
    for source, _ in counts.most_common():
        events = [(e.time, display_name(e)) for e in recording.all_events if e.source == source]
        if len({name for _, name in events}) <= _MAX_TRIGGER_NAMES and (
            found := likely_starts(events)
        ):
            return [unambiguous(recording.all_events, source, name) for name in sorted(found)]
    return []


def tidy(rows: Sequence[Mapping[str, str]]) -> pd.DataFrame:
    """Make a table of the rows, with the columns that are filled and those that must be."""
    table = pd.DataFrame(rows).fillna("")
    filled = [column for column in table if (table[column] != "").any()]
    columns = dict.fromkeys([*REQUIRED, *filled, *STREAMS, "attended"])
    return table.reindex(columns=list(columns), fill_value="")
