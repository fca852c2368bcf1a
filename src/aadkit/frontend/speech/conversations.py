"""Finding conversations without labels: talkers who take turns seldom hold the floor together."""

from typing import Any

import numpy as np

from aadkit.audio.iir import forgetting, leaky_sum
from aadkit.core import lazy
from aadkit.core.attention import Array
from aadkit.core.trial import Trial
from aadkit.core.turns import ABSENT, Turns
from aadkit.frontend.speech.activity import CANNOT_TELL, FrameLevels, SlidingExtreme, VoiceActivity
from aadkit.frontend.stage import Chain, Chunk, Stage

_FRAMES_AT_ONCE = 2048
_TURN_SECONDS = 0.8  # over which a talker's share of speech is averaged
_HOLDS_FLOOR = 0.62  # of that share; an interjection stays below it
_MEMORY_SECONDS, _RECENT_SECONDS = 60.0, 5.0
_OF_CHANCE = 0.6  # the overlap, as a share of independent talkers', that parts two talkers
_CLEARLY = 0.25  # seconds of overlap, by which that must be missed or passed
_COMPETING = 3.0  # seconds of recent overlap that part them whatever came before
_ABSENT_SECONDS = 60.0  # of silence after any speech
_ABSENT_AT_FIRST = 1.5  # seconds of silence from the first voice on


class Conversations(Stage):
    """Maps (frame, talker, 1) voice activity to (frame, talker, 2): the same, and the groups.

    Each pair of talkers is compared with two who speak as much but independently. Those who hold
    the floor together far less than such a pair are joined, unless that would put two in one
    conversation who compete. Its memory is a few numbers for each pair. ``core/turns.py`` says how
    groups are written.
    """

    lookahead, takes_batches = 0.0, True

    def __init__(self, rate: float, talkers: int) -> None:
        super().__init__(rate)
        self._share = leaky_sum(_TURN_SECONDS, rate, forgetting(_TURN_SECONDS, rate), exact=True)
        self._seconds = leaky_sum(_MEMORY_SECONDS, rate, 1 / rate, exact=True)
        self._recent = leaky_sum(_RECENT_SECONDS, rate, 1 / rate, exact=True)
        self._heard = SlidingExtreme(round(_ABSENT_SECONDS * rate), greatest=True)
        self._lately_unheard = SlidingExtreme(round(_ABSENT_AT_FIRST * rate), greatest=True)
        self._relations = np.zeros((talkers, talkers))
        self._together = np.eye(talkers, dtype=bool)

    def __call__(self, chunk: Array) -> Array:
        if not len(chunk):
            return np.zeros((*chunk.shape[:2], 2))
        speaking, talkers = np.maximum(chunk[:, :, 0], 0), np.arange(chunk.shape[1])
        share, heard = self._share(speaking), self._heard(speaking) > 0
        together = self._grouped(*self._compare(share > _HOLDS_FLOOR))
        # Without any voice to go by, all talkers are taken to speak.
        unheard = ~heard.any(axis=1, keepdims=True) | (chunk[:, 0] == CANNOT_TELL)
        early = self._lately_unheard(unheard.astype(float)) > 0
        present = (together & heard[:, None]).any(axis=2) | early
        turns = np.where(together, share[:, None], -1).argmax(axis=2)
        groups = np.where(present, np.where(unheard, talkers, turns), ABSENT)
        return np.stack([np.maximum(speaking, unheard), groups], axis=2)

    def _compare(self, holding: Array) -> tuple[Array, Array]:
        """Judge each pair by who holds the floor in the next (frame, talker).

        Returns
        -------
        relations : (frame, talker, talker)
            It is 1 for two who take turns, −1 for two who compete, and 0 where that is open.
        spared : (frame, talker, talker)
            The seconds by which their overlap stays below the threshold.
        """
        with_clock = np.column_stack([np.ones(len(holding)), holding])
        both = with_clock[:, :, None] * with_clock[:, None]
        sums = self._seconds(both)
        by_chance = sums[:, 1:, :1] * sums[:, :1, 1:] / sums[:, :1, :1]
        spared = _OF_CHANCE * by_chance - sums[:, 1:, 1:]
        competing = (spared < -_CLEARLY) | (self._recent(both[:, 1:, 1:]) > _COMPETING)
        return np.where(competing, -1, spared > _CLEARLY), spared

    def _grouped(self, relations: Array, spared: Array) -> Array:
        """Tell as (frame, talker, talker) who belongs together, which changes only with those."""
        before = np.concatenate([self._relations[None], relations[:-1]])
        changed, self._relations = (relations != before).any(axis=(1, 2)), relations[-1]
        states = [self._together]
        for frame in np.flatnonzero(changed):
            states.append(_regrouped(states[-1], relations[frame], spared[frame]))
        self._together = states[-1]
        return np.asarray(np.array(states)[np.cumsum(changed)])

    def columns(self, given: int) -> int:
        return 2

    def describe(self) -> dict[str, Any]:
        return {
            "stage": "conversations",
            "rule": "A talker's share is the exponential average of speaking over turn_seconds, "
            "from 0. They hold the floor where it is above holds_floor. Sum, with a decay over "
            "memory_seconds, the seconds T that have passed, H_j for which j holds it, and O_jk "
            "for which both do; spared = of_chance * H_j * H_k / T - O_jk. Two compete if spared < "
            "-clearly, or if O_jk with a decay over recent_seconds > competing; else they take "
            "turns if spared > clearly. Whenever that changes for any pair, start from single "
            "talkers, and go through the pairs that were together and then those that take turns, "
            "each by falling spared: join their groups unless any two talkers in them compete. "
            "The talker with the greatest share has a group's turn. A group that has not spoken "
            "in the last absent_seconds is absent. If nobody has, or the input is -1, which counts "
            "as 0 above, all are alone and speaking, and none is absent for absent_at_first.",
            "turn_seconds": _TURN_SECONDS,
            "holds_floor": _HOLDS_FLOOR,
            "memory_seconds": _MEMORY_SECONDS,
            "recent_seconds": _RECENT_SECONDS,
            "of_chance": _OF_CHANCE,
            "clearly": _CLEARLY,
            "competing": _COMPETING,
            "absent_seconds": _ABSENT_SECONDS,
            "absent_at_first": _ABSENT_AT_FIRST,
        }


def _regrouped(before: Array, relations: Array, spared: Array) -> Array:
    """Group the talkers afresh, by agglomerative clustering in which no two may compete.

    All arrays are (talker, talker). Pairs who were together ``before`` are joined first, so that a
    newcomer breaks up no conversation.
    """
    together = np.eye(len(before), dtype=bool)
    pairs = np.argwhere(np.triu(before | (relations > 0), 1))
    for j, k in sorted(map(tuple, pairs), key=lambda pair: (not before[pair], -spared[pair])):
        if (relations[np.ix_(together[j], together[k])] >= 0).all():
            joined = together[j] | together[k]
            together |= np.outer(joined, joined)
    return together


def turns_chain(rate: float, audio: bool, talkers: int) -> Chain:
    """Make the stages from (time, talker, column) streams at ``rate`` Hz to their turns."""
    levels = FrameLevels(rate, audio)
    return Chain([levels, VoiceActivity(levels.rate_out), Conversations(levels.rate_out, talkers)])


def turns_of(chain: Chain, frames: Array, first: int = 0) -> Turns:
    """Wrap the (frame, talker, 2) output of a ``turns_chain``, less its ``first`` frames."""
    speaking, groups = frames[:, :, 0] > 0, frames[:, :, 1].astype(np.int8)
    return Turns(chain.stages[-1].rate_out, speaking, groups, first)


class TurnFinder:
    """Finds the turns in a whole trial as an engine would, from one talker's stream at a time."""

    def __init__(self, trial: Trial) -> None:
        self._chain = turns_chain(trial.stream_rate, trial.audio, trial.talkers)
        streams = trial.stream_sources if trial.has_streams else ()
        self._meters = [FrameLevels(trial.stream_rate, trial.audio) for _ in streams]
        self._levels: list[list[Array]] = [[] for _ in streams]

    def add(self, talker: int, block: Array) -> None:
        """Take one talker's next (time, column) samples."""
        self._levels[talker].append(self._meters[talker](block[:, None]))

    def turns(self) -> Turns | None:
        """Return the turns in all that was added. There are none without streams."""
        if not self._levels:
            return None
        each = list(map(np.concatenate, self._levels))
        levels = np.hstack([own[: min(map(len, each))] for own in each])
        chain, blocks = Chain(self._chain.stages[1:]), range(0, len(levels) or 1, _FRAMES_AT_ONCE)
        chunks = (chain.process(Chunk.of(levels[n : n + _FRAMES_AT_ONCE])) for n in blocks)
        return turns_of(chain, np.concatenate([chunk.samples.astype(np.int8) for chunk in chunks]))


def find_turns(trial: Trial) -> Turns | None:
    """Read a whole trial's streams, and find their turns."""
    finder = TurnFinder(trial)
    for talker, stream in enumerate(trial.stream_sources if trial.has_streams else ()):
        for block in lazy.read_blocks(stream):
            finder.add(talker, block)
    return finder.turns()
