"""Noticing a microphone that has died, as by a pulled cable or an empty battery."""

from collections import deque

import numpy as np

from aadkit.core.attention import Array

_DROP = 5e-3  # of a microphone's usual share of the power; a head's shadow gives about a tenth
_FIRST_SHARE, _PACE = 1e-2, 0.05  # that usual share at the start, and how far a block moves it
_FALL = 0.1  # of its own usual power; otherwise it is another microphone that has become loud
_COHERENT = 0.9  # of its power, which the loudest channel explains
_RISE = 10.0  # times its power after a drop, at which a microphone hears something again
_SILENT = 1e-12  # a power at which no microphone hears anything
_DEAD_BLOCKS = 10  # in which others hear sound and it does not
_HISTORY, _BRIEF_DROPS = 600, 3  # so many brief drops within so many blocks show a mixing desk


class MicrophoneMonitor:
    """Judges each of so many ``microphones`` against the loudest, in blocks of 50 ms.

    In a room, whatever one microphone hears the others hear too. A talker who is panned hard to one
    side also leaves a channel empty, but briefly and often, in each gap between words. No channel
    of such a mixture counts as dead.

    Attributes
    ----------
    dead
        The indices of the dead microphones.
    """

    def __init__(self, microphones: int) -> None:
        self._usual = np.full(microphones, _FIRST_SHARE)
        self._level = np.zeros(microphones)  # its usual power
        self._missed = np.zeros(microphones, int)  # blocks of sound since each one's drop
        self._hiss = np.zeros(microphones)  # its power in the last of those
        self._drops: deque[bool] = deque(maxlen=_HISTORY)
        self.dead: tuple[int, ...] = ()

    def trusts(self, block: Array) -> bool:
        """Take the next (time, microphone) block, and tell whether all microphones work in it."""
        powers = block.var(axis=0)  # a dead input may still have an offset
        if powers.max() < _SILENT:
            return not self.dead
        shares, was_dead = powers / powers.max(), np.isin(np.arange(len(powers)), self.dead)
        has_fallen = (powers < _FALL * self._level) | (shares < _DROP * _FIRST_SHARE)
        misses = has_fallen & (shares < _DROP * self._usual)
        if misses.any():  # a faint copy of the loudest channel is crosstalk, and no fault
            centred = block - block.mean(axis=0)
            shared = np.square(centred[:, powers.argmax()] @ centred / len(block))
            misses &= shared <= _COHERENT * powers * powers.max()
        rises = ~misses & (self._missed > 0) & (powers > _RISE * self._hiss)
        self._drops.append(bool((rises & ~was_dead).any()))
        self._missed, self._hiss = (
            self._missed * ~rises + misses,
            np.where(misses, powers, self._hiss),
        )
        self._usual += _PACE * (shares - self._usual) * (self._missed == 0)
        self._level += _PACE * (powers - self._level) * (self._missed == 0)
        is_panned = sum(self._drops) >= _BRIEF_DROPS
        is_dead = (self._missed >= _DEAD_BLOCKS) & (was_dead | (not is_panned))
        self.dead = tuple(np.flatnonzero(is_dead).tolist())
        return not self.dead and (is_panned or not misses.any())
