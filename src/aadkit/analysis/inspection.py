"""Describes what a study holds and what looks wrong with it, before anything is trained."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from aadkit.core.attention import Array
from aadkit.core.study import table_of
from aadkit.core.trial import TrialInfo
from aadkit.frontend.data_warnings import noise_warnings, stimulus_artifact_warnings
from aadkit.frontend.facts import TrialFacts, usable_shares
from aadkit.frontend.settings import NOISY
from aadkit.io.manifest import is_read
from aadkit.pipeline.sharing import EEG, sharing_of

_MAX_LABEL_SHARE = 0.8
_NOTABLE_SHARE = 0.01  # of a trial
_MOST_NAMED = 12  # electrodes
_MOST_VALUES = 6  # values of one column


def seconds_attended(trial: TrialFacts) -> Array:
    """Return the (talker,) seconds for which each talker is attended."""
    return trial.attention.seconds(trial.duration, trial.talkers)


def _format_range(numbers: Iterable[float]) -> str:
    if not (distinct := sorted(set(numbers))):
        return "none"
    return f"{distinct[0]:g}" + (f"–{distinct[-1]:g}" if len(distinct) > 1 else "")


def _label_shares(trials: Sequence[TrialFacts]) -> Array:
    seconds = pd.DataFrame(map(seconds_attended, trials)).sum().to_numpy()
    return np.asarray(seconds / sum(trial.duration for trial in trials))


def by_subject(facts: Sequence[TrialFacts]) -> dict[str, list[TrialFacts]]:
    """Group the trials by listener."""
    groups = defaultdict(list)
    for trial in facts:
        groups[trial.info.subject].append(trial)
    return groups


def overview(facts: Sequence[TrialFacts]) -> pd.DataFrame:
    """Tabulate each listener's trials, rates and labels, as text."""
    rows = []
    for subject, trials in by_subject(facts).items():
        shares = _label_shares(trials)
        rows.append(
            {
                "Listener": subject,
                "Trials": len(trials),
                "Minutes": f"{sum(t.duration for t in trials) / 60:.1f}",
                "Channels": _format_range(len(t.channels) for t in trials),
                "EEG Hz": _format_range(t.eeg_rate for t in trials),
                "Stream Hz": _format_range(t.stream_rate for t in trials if t.features),
                "Switches": sum(len(t.attention.switches(t.duration)) for t in trials),
                "% on each talker": " / ".join(f"{100 * share:.0f}" for share in shares),
                "% unknown": f"{max(0, 100 - 100 * shares.sum()):.0f}",
            }
        )
    return pd.DataFrame(rows)


def group_counts(facts: Sequence[TrialFacts]) -> list[str]:
    """Return a line on the groups in stimulus, speakers, condition and the user's own columns."""
    lines, table = [], table_of(trial.info for trial in facts)
    for group in ["stimulus", "speakers", "condition", *(c for c in table if not is_read(c))]:
        counts = Counter(table[group])
        unnamed = counts.pop("", 0)
        line = f"{group}: {len(counts)} group(s)"
        line += f" of {_format_range(counts.values())} trials" if counts else ""
        if 0 < len(counts) <= _MOST_VALUES:  # so that a mistyped value shows
            line += ": " + ", ".join(f"{value} ({count})" for value, count in counts.items())
        lines.append(line + (f"; {unnamed} trials have none" if unnamed else ""))
    return lines


def electrode_lines(facts: Sequence[TrialFacts]) -> list[str]:
    """Return a line for each listener on how much of the time electrodes work, worst first."""
    lines = []
    for subject, shares in usable_shares(facts).items():
        best = max(shares.values())
        worse = sorted(
            (share, name) for name, share in shares.items() if share < best - _NOTABLE_SHARE
        )
        named = [f"{name} {share:.0%}" for share, name in worse[:_MOST_NAMED]]
        least = min(share for share in shares.values() if share >= best - _NOTABLE_SHARE)
        least = worse[_MOST_NAMED][0] if len(worse) > _MOST_NAMED else least
        rest = f"{'the others' if named else 'all'} {least:.0%}{' or more' * (least < 0.995)}"
        lines.append(f"Usable electrodes of {subject}: {', '.join([*named, rest])}")
    return lines


def stream_balance(facts: Sequence[TrialFacts]) -> list[float]:
    """Return the share of labelled time that each sound is attended, for sounds that recur."""
    plays = defaultdict(list)
    for trial in facts:
        seconds = seconds_attended(trial)
        for key, own in zip(trial.sounds, seconds, strict=False):
            if seconds.sum() and trial.talkers > 1:
                plays[key].append(own / seconds.sum())
    return [float(np.mean(shares)) for shares in plays.values() if len(shares) > 1]


def _overlapping_trials(facts: Sequence[TrialFacts]) -> list[tuple[TrialInfo, TrialInfo]]:
    """Pair each trial whose EEG overlaps an earlier trial's with the first such trial."""
    trials = sharing_of(facts)
    firsts = (int(trials.touching(EEG, [n]).argmax()) for n in range(len(facts)))
    return [(facts[n].info, facts[first].info) for n, first in enumerate(firsts) if first < n]


def warnings(facts: Sequence[TrialFacts]) -> list[str]:
    """Return sentences on what in these trials may spoil a result."""
    found = [*stimulus_artifact_warnings(facts), *noise_warnings(facts, NOISY)]

    def some(trials: Sequence[TrialFacts], problem: str) -> None:
        if trials:
            found.append(f"{len(trials)} trial(s), the first being {trials[0].info}, {problem}")

    some([t for t in facts if not seconds_attended(t).any()], "have no labels, and cannot train.")
    some([t for t in facts if len(set(t.stream_keys)) < t.talkers], "repeat a stream.")
    some(
        [trial for trial in facts if trial.lost > _NOTABLE_SHARE],
        "have gaps, or too few working electrodes, and give no evidence while that lasts.",
    )
    some([t for t in facts if t.silent], "have a stream that is silent from start to end.")
    if pairs := _overlapping_trials(facts):
        found.append(
            f"{len(pairs)} trial(s) repeat EEG samples of an earlier one, as {pairs[0][0]} does "
            f"of {pairs[0][1]}, and will not train each other's models. If that is not meant, "
            "check the columns eeg, occurrence, eeg_start and duration."
        )
    for subject, trials in by_subject(facts).items():
        if bads := sorted({name for trial in trials for name in trial.unusable}):
            found.append(f"Subject {subject} has bad or flat channels: {', '.join(bads)}.")
    if len({frozenset(trial.channels) for trial in facts}) > 1:
        found.append(
            "Trials differ in their channels; a model uses those that half of its trials have, "
            "and rebuilds them in the rest."
        )
    competing = [trial for trial in facts if trial.talkers > 1]
    shares = _label_shares(competing) if competing else np.zeros(1)
    if shares.max() > _MAX_LABEL_SHARE * shares.sum():
        found.append(
            f"Talker {shares.argmax() + 1} is attended {shares.max() / shares.sum():.0%} of the "
            "time, which a model that minds the talkers' order can exploit. Vary the order."
        )
    balance = stream_balance(facts)
    if balance and np.mean([max(share, 1 - share) > 0.9 for share in balance]) > 0.5:
        found.append(
            "Most sounds are nearly always attended or always ignored, which a model can "
            "memorise. The default split keeps a sound out of its own training where it can."
        )
    return found
