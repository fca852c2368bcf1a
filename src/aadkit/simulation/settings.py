"""The settings of a simulated study."""

from pathlib import Path
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from aadkit.core import limits
from aadkit.core.options import Joined, Options

Azimuth = Annotated[float, Field(ge=-90, le=90)]


class Simulation(Options):
    """The options of ``simulate``, which describes them."""

    subjects: int = Field(4, ge=1, le=1000)
    trials: int = Field(6, ge=1, le=1000)
    duration: float = Field(60.0, ge=2, le=limits.TRIAL_SECONDS)
    channels: int = Field(64, ge=1, le=limits.CHANNELS)
    rate: float = Field(128.0, ge=32, le=8192)
    talkers: int | None = Field(None, ge=2, le=limits.TALKERS)
    seed: int = Field(0, ge=0)
    switch_every: float = Field(30.0, ge=0)
    switch_at: float | None = Field(None, gt=0)
    strength: float = Field(1.0, ge=0)
    switch_trace: float = Field(0.0, ge=0)
    room: float | None = Field(None, ge=0, le=2)
    places: tuple[Azimuth, ...] = ()
    noise: float = Field(-15.0, ge=-120, le=20)
    speech: tuple[Path, ...] = ()
    conversations: tuple[Joined[int], ...] = ()
    turn: float = Field(5.0, ge=0.5)
    pause: float = Field(0.0, ge=0)
    third_voice: Azimuth | None = None

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        named = [k for conversation in self.conversations for k in conversation]
        if not set(named) <= set(range(1, (most := min(self.voices, limits.TALKERS)) + 1)):
            raise ValueError(f"in a conversation, talkers count from 1 to {most}")
        if len(set(named)) < len(named):
            raise ValueError("name each talker in at most one conversation")
        if not {len(self.speech), len(self.places)} <= {0, self.voices}:
            raise ValueError(f"give speech and places for all {self.voices} talkers, or for none")
        if any(len(talkers) < 2 for talkers in self.conversations) or len(self.parties) < 2:
            raise ValueError("a conversation needs two talkers, as 1+3, and another to compete")
        if self.pause > self.duration / 2:
            raise ValueError("a pause may last at most half of the duration")
        if self.room is None and self.third_voice is not None:
            raise ValueError("only microphones hear a third voice, so give a room too")
        return self

    @model_validator(mode="after")
    def _fits_the_room(self) -> Self:
        if self.room is None:
            return self
        if list(self.places) != sorted(self.places):
            raise ValueError("in a room talkers count from the left, so give rising places")
        if len(self.parties) > 2 or sum(self.parties, ()) != tuple(range(self.voices)):
            raise ValueError(
                "the room has two microphones, which can separate only two talkers, or two "
                "conversations of neighbours, such as 1+2 and 3+4"
            )
        return self

    @property
    def voices(self) -> int:
        """The number of talkers: as given, or as the other settings imply."""
        named = max((k for conversation in self.conversations for k in conversation), default=2)
        alone = [len(conversation) for conversation in self.conversations] == [named]
        return self.talkers or max(len(self.speech), len(self.places)) or max(2, named + alone)

    @property
    def parties(self) -> list[tuple[int, ...]]:
        """The talkers, from 0, of each conversation. One who is in none is alone in theirs."""
        named = [tuple(sorted(k - 1 for k in talkers)) for talkers in self.conversations]
        alone = [(k,) for k in range(self.voices) if not any(k in talkers for talkers in named)]
        return sorted(named + alone)

    @property
    def streams(self) -> list[tuple[int, ...]]:
        """The talkers in each stream. In a room that is a side, as a separator would give it."""
        return [(k,) for k in range(self.voices)] if self.room is None else self.parties

    @property
    def azimuths(self) -> list[float]:
        """Each talker's place in a room, in degrees."""
        reach = 45 if self.voices == 2 else 60
        return list(self.places or np.linspace(-reach, reach, self.voices))
