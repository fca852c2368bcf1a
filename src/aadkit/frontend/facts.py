"""What is known of a trial once it has been read, without keeping its samples."""

import uuid
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any

import numpy as np

from aadkit.core.attention import Array, Attention
from aadkit.core.channels import Position
from aadkit.core.trial import Trial, TrialInfo
from aadkit.frontend.amplitudes import too_large, too_large_for_eeg
from aadkit.frontend.fingerprints import Fingerprint, is_constant, opening_digest, overheard
from aadkit.io.eeg.channel_types import listed
from aadkit.store.digests import digest


@dataclass(frozen=True)
class TrialFacts:
    """``key`` stands for all of a trial's content, ``stream_keys`` for each stream's, and
    ``sounds`` for each stream's opening, which names a sound however its end was cut.
    ``eeg_marks`` and ``audio_hashes`` are the fingerprints of its EEG and of all its streams. One
    without streams has no ``features`` and no ``sounds``, and still a stream key for each talker.

    The last seven are known once it has been examined: the channels that are ``unusable`` from
    start to end, the ``sizes`` of each (its step and its swing), the share of the trial in which
    each is ``usable``, the share that is ``lost`` for all, the ``stimulus_artifacts``, which carry the sound,
    the facts of its ``eyes`` alone, if it has any, and a row on the ``separation`` of each talker,
    if they come from a mixture."""

    info: TrialInfo
    key: str
    stream_keys: tuple[str, ...]
    sounds: tuple[str, ...]
    eeg_marks: tuple[int, ...]
    audio_hashes: tuple[int, ...]
    duration: float
    attention: Attention
    channels: tuple[str, ...]
    silent: bool
    eeg_rate: float
    stream_rate: float
    audio: bool
    features: int
    positions: Mapping[str, Position] = field(default_factory=dict, hash=False)
    left_out: Mapping[str, str] = field(default_factory=dict, hash=False)
    unit: str = ""
    recording: str = ""
    eeg_start: float = 0.0
    picked: tuple[str, ...] = ()
    unusable: tuple[str, ...] = ()
    sizes: Mapping[str, tuple[float, float]] = field(default_factory=dict, hash=False)
    usable: tuple[float, ...] = ()
    lost: float = 0.0
    stimulus_artifacts: tuple[str, ...] = ()
    eyes: "TrialFacts | None" = None
    separation: tuple[dict[str, float], ...] = field(default=(), hash=False)

    @classmethod
    def of(
        cls,
        trial: Trial,
        *listeners: Callable[[Array], object],
        stimulus_artifacts: tuple[str, ...] = (),
    ) -> "TrialFacts":
        """Describe and fingerprint a trial. The ``listeners`` are given each (time, channel) block
        of its EEG in turn, which spares them reading it again. Channels that are ``stimulus_artifacts`` are the
        same whenever a sound is played, so they are no part of the EEG's fingerprint."""
        heard = trial.unread_streams if trial.has_streams else ()
        voices = [Fingerprint(trial.stream_rate) for _ in heard]
        streams = tuple(
            digest(overheard(stream, [voice.take]), trial.stream_rate, trial.audio)
            for stream, voice in zip(heard, voices, strict=True)
        )
        marks, attention = Fingerprint.for_eeg(trial, stimulus_artifacts), trial.attention
        eeg = overheard(trial.unread_eeg, [marks.take, *listeners])
        recorded = [trial.eeg_rate, trial.channels, trial.bads]
        labels = [attention.onsets, attention.talkers]
        key = digest(eeg, *recorded, streams, *labels, trial.subject, trial.trial)
        return replace(
            cls.outline(trial),
            key=key,
            stream_keys=streams or _places(trial.talkers),
            sounds=tuple(opening_digest(stream, trial.stream_rate) for stream in heard),
            eeg_marks=marks.marks,
            audio_hashes=tuple(mark for voice in voices for mark in voice.marks),
            silent=any(map(is_constant, heard)),
            stimulus_artifacts=stimulus_artifacts,
        )

    @classmethod
    def outline(cls, trial: Trial) -> "TrialFacts":
        """Only what takes no look at the samples. Its key is like no other."""
        return cls(
            info=trial.info,
            key=uuid.uuid4().hex,
            stream_keys=_places(trial.talkers),
            sounds=(),
            eeg_marks=(),
            audio_hashes=(),
            duration=trial.duration,
            attention=trial.attention,
            channels=tuple(trial.channels),
            picked=tuple(trial.picked),
            unusable=tuple(trial.bads),
            silent=False,
            eeg_rate=trial.eeg_rate,
            stream_rate=trial.stream_rate,
            audio=bool(trial.audio),
            features=trial.features,
            positions=trial.positions,
            left_out=trial.left_out,
            unit=trial.unit,
            recording=trial.recording,
            eeg_start=trial.eeg_start,
        )

    def without_streams(self, talkers: int) -> "TrialFacts":
        """As if it had been given only labels, for this many talkers."""
        return replace(
            self,
            stream_keys=_places(talkers),
            sounds=(),
            audio_hashes=(),
            stream_rate=self.eeg_rate,
            audio=False,
            features=0,
        )

    def sizes_of(self, channels: Sequence[str]) -> Array:
        """(measure, channel) for these names in any letter case, with NaN for an unknown one."""
        known = {name.casefold(): size for name, size in self.sizes.items()}
        return np.transpose([known.get(name.casefold(), (np.nan, np.nan)) for name in channels])


def _places(talkers: int) -> tuple[str, ...]:
    return tuple(f"talker {k}" for k in range(1, talkers + 1))


def cap_of(trials: Sequence[TrialFacts]) -> dict[str, Position | None]:
    """Every channel of these trials, with the first position that a file gives for it."""
    placed = {name: place for trial in trials[::-1] for name, place in trial.positions.items()}
    return {name: placed.get(name) for trial in trials for name in trial.channels}


def usable_shares(trials: Sequence[TrialFacts]) -> dict[str, dict[str, float]]:
    """For each listener and channel, the share of the time in which it was usable."""
    sums: dict[str, dict[str, Array]] = defaultdict(lambda: defaultdict(lambda: np.zeros(2)))
    for trial in trials:
        for name, share in zip(trial.channels, trial.usable, strict=False):
            sums[trial.info.subject][name] += [share * trial.duration, trial.duration]
    return {s: {n: round(float(a / b), 4) for n, (a, b) in own.items()} for s, own in sums.items()}


def left_out_warnings(trials: Sequence[TrialFacts]) -> list[str]:
    """A sentence that names the recordings' other channels, if they have any."""
    others = {name: kind for trial in trials for name, kind in trial.left_out.items()}
    return [f"These channels are left out: {listed(others)}."] if others else []


def channels_with_stimulus_artifacts(trials: Sequence[TrialFacts]) -> Counter[str]:
    """The channels that carry the sound in a third of a listener's trials, each with its number of
    such trials. In a single one, a strong response can look like that."""
    counts = Counter(trial.info.subject for trial in trials)
    seen = Counter((t.info.subject, name) for t in trials for name in t.stimulus_artifacts)
    found: Counter[str] = Counter()
    for (subject, name), count in seen.items():
        if 3 * count >= counts[subject]:
            found[name] += count
    return found


def picked_in(trials: Sequence[TrialFacts]) -> set[str]:
    """The channels that any of these trials picks by name, in lower case."""
    return {name.casefold() for trial in trials for name in trial.picked}


def stimulus_artifact_warnings(
    trials: Sequence[TrialFacts], *, asked: Collection[str] | None = None
) -> list[str]:
    """A sentence on the channels that carry the sound and are left out, and one on those that are
    ``asked`` for, in lower case. By default those are the ones that the trials pick."""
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
        f"{', '.join(names[:8])}{' and others' * (len(names) > 8)}: in "
        f"{max(found[name] for name in names)} trial(s) this follows a talker far better than a "
        f"brain can. It is likely a copy of the sound, or picks it up. {outcome}"
        for is_used, outcome in outcomes.items()
        if (names := [name for name in found if (name.casefold() in asked) == is_used])
    ]


def noise_warnings(trials: Sequence[TrialFacts], noisy: float) -> list[str]:
    """For each listener, sentences on the electrodes that are too large for most of a trial."""
    problems = {
        too_large: "has noisy channels, which are rebuilt or left out: {}.",
        too_large_for_eeg: "has channels that are far too large for EEG: {}. They are noisy, or the "
        "files state a wrong unit. Check the reference and the ground.",
    }
    found: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for trial in trials:
        sizes = trial.sizes_of(trial.channels)
        for test, problem in problems.items():
            for name in compress(trial.channels, test(sizes, trial.unit, noisy)):
                found[trial.info.subject, problem][name] = None
    return [
        f"Subject {subject} {problem.format(', '.join(names))}"
        for (subject, problem), names in found.items()
    ]


def separation_rows(trials: Sequence[TrialFacts]) -> list[dict[str, Any]]:
    """For a table, with None in place of NaN."""
    return [
        {"subject": trial.info.subject, "trial": trial.info.trial}
        | {name: None if np.isnan(value) else round(value, 3) for name, value in row.items()}
        for trial in trials
        for row in trial.separation
    ]


def separation_warnings(rows: Sequence[Mapping[str, Any]]) -> list[str]:
    """Warnings from those rows."""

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
