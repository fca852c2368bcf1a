"""The facts about a trial that planning and fitting need, without its samples."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from aadkit.core.attention import Array, Attention
from aadkit.core.channels import Position
from aadkit.core.lazy import Signal, read_blocks
from aadkit.core.pauses import Pause, chance_level, pauses_in
from aadkit.core.trial import Trial, TrialInfo
from aadkit.core.turns import Turns
from aadkit.frontend.fingerprints import Fingerprint, is_constant, opening_digest
from aadkit.frontend.speech.conversations import TurnFinder
from aadkit.store.digests import SignalDigest


@dataclass(frozen=True)
class TrialFacts:
    """What is known of a trial once it has been read. Fields that a Trial has too mean the same.

    Those from ``unusable`` on are filled in by ``examine``.

    Attributes
    ----------
    key
        A hash of all of the trial's content.
    stream_keys
        A hash of each stream. A trial without streams still has a name for each talker here.
    sounds
        A hash of each stream's first seconds, which names a sound however its end was cut.
    eeg_hashes, audio_hashes
        The fingerprints of its EEG and of all its streams.
    silent
        Whether any stream is constant.
    turns
        Who speaks when, and with whom. There are none without streams.
    is_cut
        Whether only its first ``duration`` seconds are used.
    unusable
        The channels that are bad or flat from start to end.
    amplitudes
        Each channel's line length and amplitude, by name.
    usable
        For each channel, the share of the trial in which it works.
    lost
        The share of the trial in which too few channels work.
    stimulus_artifacts
        The channels that carry the sound itself.
    eyes
        The facts about its EOG channels alone, if it has any.
    separation
        For each talker who comes from a mixture, a row on how well they were separated.
    """

    info: TrialInfo
    key: str
    stream_keys: tuple[str, ...]
    sounds: tuple[str, ...]
    eeg_hashes: tuple[int, ...]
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
    mismatched: bool = False
    turns: Turns | None = field(default=None, compare=False)
    is_cut: bool = False
    unusable: tuple[str, ...] = ()
    amplitudes: Mapping[str, tuple[float, float]] = field(default_factory=dict, hash=False)
    usable: tuple[float, ...] = ()
    lost: float = 0.0
    stimulus_artifacts: tuple[str, ...] = ()
    eyes: "TrialFacts | None" = None
    separation: tuple[dict[str, float], ...] = field(default=(), hash=False)

    @classmethod
    def of(
        cls,
        trial: Trial,
        stimulus_artifacts: tuple[str, ...] = (),
        *on_eeg: Callable[[Array], None],
    ) -> "TrialFacts":
        """Hash and fingerprint a trial, and find its turns.

        Parameters
        ----------
        trial
            The trial.
        stimulus_artifacts
            The channels that carry the sound. They are the same whenever that sound is played, so
            they are no part of the EEG's fingerprint.
        *on_eeg
            Functions that are shown each block of the EEG, which spares reading it again.
        """
        streams = trial.stream_sources if trial.has_streams else ()
        voices = [Fingerprint(trial.stream_rate) for _ in streams]
        finder = TurnFinder(trial)
        stream_keys = tuple(
            stream_key(trial, stream, voice.add, partial(finder.add, talker))
            for talker, (stream, voice) in enumerate(zip(streams, voices, strict=True))
        )
        fingerprint, attention = Fingerprint.for_eeg(trial, stimulus_artifacts), trial.attention
        recorded = [trial.eeg_rate, trial.channels, trial.bads]
        labels = [attention.onsets, attention.talkers]
        eeg = _hash_blocks(trial.eeg_source, fingerprint.add, *on_eeg)
        return cls(
            info=trial.info,
            key=eeg.finish(*recorded, stream_keys, *labels, trial.subject, trial.trial),
            stream_keys=stream_keys or _talker_names(trial.talkers),
            sounds=tuple(opening_digest(stream, trial.stream_rate) for stream in streams),
            eeg_hashes=fingerprint.hashes,
            audio_hashes=tuple(value for voice in voices for value in voice.hashes),
            duration=trial.duration,
            attention=attention,
            channels=tuple(trial.channels),
            picked=tuple(trial.picked),
            unusable=tuple(trial.bads),
            silent=any(map(is_constant, streams)),
            eeg_rate=trial.eeg_rate,
            stream_rate=trial.stream_rate,
            audio=trial.audio,
            features=trial.features,
            positions=trial.positions,
            left_out=trial.left_out,
            unit=trial.unit,
            recording=trial.recording,
            eeg_start=trial.eeg_start,
            mismatched=trial.mismatched,
            stimulus_artifacts=stimulus_artifacts,
            turns=finder.turns(),
        )

    @property
    def talkers(self) -> int:
        """The number of candidate talkers."""
        return len(self.stream_keys)

    @property
    def pauses(self) -> tuple[Pause, ...]:
        """The spans in which a talker is silent; none among passages of one, who all share them."""
        return () if self.mismatched else pauses_in(self.turns)

    @property
    def chance(self) -> float:
        """The accuracy of guessing among those who speak."""
        return chance_level(self.attention, self.pauses, self.duration, self.talkers)

    def first(self, seconds: float) -> "TrialFacts":
        """Return the facts of its first seconds, whose features are those of the whole trial."""
        eyes = self.eyes and self.eyes.first(seconds)
        return replace(self, duration=seconds, is_cut=True, eyes=eyes)

    def without_streams(self, talkers: int) -> "TrialFacts":
        """Return the facts as if the trial had only labels, for so many ``talkers``."""
        return replace(
            self,
            stream_keys=_talker_names(talkers),
            sounds=(),
            audio_hashes=(),
            stream_rate=self.eeg_rate,
            audio=False,
            features=0,
            turns=None,
        )

    def amplitudes_of(self, channels: Sequence[str]) -> Array:
        """Return the (measure, channel) amplitudes for names in any case, or NaN if unknown."""
        known = {name.casefold(): pair for name, pair in self.amplitudes.items()}
        return np.transpose([known.get(name.casefold(), (np.nan, np.nan)) for name in channels])


def stream_key(trial: Trial, stream: Signal, *callbacks: Callable[[Array], None]) -> str:
    """Hash one of a trial's streams, and show each block to the ``callbacks`` on the way."""
    return _hash_blocks(stream, *callbacks).finish(trial.stream_rate, trial.audio)


def _hash_blocks(signal: Signal, *callbacks: Callable[[Array], None]) -> SignalDigest:
    hashed = SignalDigest(signal)
    for block in read_blocks(signal):
        for callback in (hashed.add, *callbacks):
            callback(block)
    return hashed


def _talker_names(talkers: int) -> tuple[str, ...]:
    return tuple(f"talker {k}" for k in range(1, talkers + 1))


def cap_of(trials: Sequence[TrialFacts]) -> dict[str, Position | None]:
    """Return every channel of these trials, with the first position that a file gives for it."""
    placed = {name: place for trial in trials[::-1] for name, place in trial.positions.items()}
    return {name: placed.get(name) for trial in trials for name in trial.channels}


def usable_shares(trials: Sequence[TrialFacts]) -> dict[str, dict[str, float]]:
    """Return, for each listener and channel, the share of the time in which it worked."""
    sums: dict[str, dict[str, Array]] = defaultdict(lambda: defaultdict(lambda: np.zeros(2)))
    for trial in trials:
        for name, share in zip(trial.channels, trial.usable, strict=False):
            sums[trial.info.subject][name] += [share * trial.duration, trial.duration]
    return {s: {n: round(float(a / b), 4) for n, (a, b) in own.items()} for s, own in sums.items()}


def channels_with_stimulus_artifacts(trials: Sequence[TrialFacts]) -> Counter[str]:
    """Count, for each channel that carries the sound, the trials in which it does.

    A channel counts only if that is so in a third of a listener's trials, since in a single one a
    strong response can look the same.
    """
    counts = Counter(trial.info.subject for trial in trials)
    seen = Counter((t.info.subject, name) for t in trials for name in t.stimulus_artifacts)
    found: Counter[str] = Counter()
    for (subject, name), count in seen.items():
        if 3 * count >= counts[subject]:
            found[name] += count
    return found


def picked_in(trials: Sequence[TrialFacts]) -> set[str]:
    """Return the channels that any of these trials picks by name, in lower case."""
    return {name.casefold() for trial in trials for name in trial.picked}
