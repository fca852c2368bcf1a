"""Keeping track of where the talkers are, from the direction of each frame.

A place is an index into ``ITD_GRID``, and a frame's vote is the place at which its GCC-PHAT peaks.
Frames are numbered as they come, about eight in a second.
"""

import numpy as np
from scipy import signal

from aadkit.audio.separation.doa import SMOOTHING
from aadkit.core.attention import Array

_MIN_MOVE, _MIN_SPACING = 3, 4  # steps of the grid, each about 2.3° straight ahead
_MIN_FRAMES_PER_SOURCE = 2  # frames that make a talker
_ESTABLISHED = 8  # frames at each place, from which the talkers are not given up for another voice
_MIN_MOVED_FRAMES = 4  # frames that make a new place
_AT_ONCE = 24  # frames between a talker's last at one place and their first at another
_BESIDE, _BEYOND = 8, 16  # frames of silence that confirm a move; see _confirmation
_TOGETHER, _SHARED_FRAMES = 40, 3  # so many strays in so many frames of a talker are another voice
_GONE, _NEWCOMER = 240, 24  # frames of silence after which a talker yields to so many of another


class Places:
    """The places of so many ``talkers``.

    Attributes
    ----------
    known : (talker,)
        The places from left to right. There are fewer than the talkers until each has been heard.
    """

    def __init__(self, talkers: int) -> None:
        self._talkers, self.known = talkers, np.zeros(0, int)
        self._former, self._left_at = self.known, 0  # the places before the last move; its frame

    @property
    def are_complete(self) -> bool:
        """Whether every talker has a place."""
        return len(self.known) == self._talkers

    def update(self, votes: Array) -> None:
        """Find the talkers among the peaks in the histogram of the (frame,) ``votes``.

        Places that are established only drift, however much a further voice says.
        """
        support = SMOOTHING[votes].sum(axis=0)
        if self._are_established(votes):
            near = np.abs(np.arange(len(support)) - self.known[:, None]) < _MIN_MOVE
            drifted = np.where(near, support, 0).argmax(axis=1)
            if np.diff(drifted).min() >= _MIN_SPACING:
                self.known = drifted
                return
        height = 0.8 * _MIN_FRAMES_PER_SOURCE
        peaks = signal.find_peaks(np.pad(support, 1), height=height, distance=_MIN_SPACING)[0] - 1
        self.known = np.sort(peaks[np.argsort(-support[peaks], kind="stable")[: self._talkers]])

    def _are_established(self, votes: Array) -> bool:
        counts = np.count_nonzero(_agree(votes, self.known), axis=0)
        return self.are_complete and counts.min() >= _ESTABLISHED

    def follow_move(self, correlations: Array, times: Array) -> int | None:
        """Give up the places if the head has turned or a talker has moved, and return since when.

        Parameters
        ----------
        correlations : (frame, ITD)
            What ``GccPhat`` gave, summed over the bands.
        times : (frame,)
            Each frame's number in the recording.
        """
        # Until all have been heard, a new place is more likely a new talker than a turn.
        if not self.are_complete or (start := self._moved_at(correlations, times)) is None:
            return None
        if self._are_established(correlations.argmax(axis=1)):
            self._former, self._left_at = self.known, start
        self.known = self.known[:0]
        return start

    def _moved_at(self, correlations: Array, times: Array) -> int | None:
        """Return the first frame at a new place that a talker has moved to, if there is any.

        Several frames must agree on that place while a known one is silent. A third voice does the
        same. But it begins well into a talker's pause, or while they still speak, whereas a talker
        who moves appears at the new place just as they fall silent at the old. Where that was
        misjudged, the talker's return to their former place mends it.
        """
        votes, strengths, now = correlations.argmax(axis=1), correlations.max(axis=1), times.max()
        last_heard = np.where(_agree(votes, self.known), times[:, None], 0).max(axis=0)
        strays = np.abs(votes[:, None] - self.known).min(axis=1) >= _MIN_MOVE
        strays &= strengths > 0.7 * np.median(strengths)
        for talker in np.argsort(last_heard):
            since = last_heard[talker]
            new = strays & (times > since)
            new[new] = np.count_nonzero(_agree(votes[new], votes[new]), axis=1) > 1
            if (count := np.count_nonzero(new)) < _MIN_MOVED_FRAMES:
                break
            start, back = int(times[new].min()), np.count_nonzero(_agree(votes[new], self._former))
            is_gone = now - since > _GONE and new[times.argmax()] and count >= _NEWCOMER
            is_back = back >= _MIN_MOVED_FRAMES and now - self._left_at < 2 * _GONE
            if is_gone or is_back or not self._are_established(votes):
                return start
            shared = strays & _agree(votes, votes[new]).any(axis=1)
            shared &= (times <= since) & (times > since - _TOGETHER)
            if np.count_nonzero(shared) < _SHARED_FRAMES and start - since <= _AT_ONCE:
                is_nearest = np.mean(nearest_talker(votes[new], self.known) == talker) >= 0.5
                if now - since >= _confirmation(last_heard - start, bool(is_nearest)):
                    return start
        return None


def _agree(votes: Array, places: Array) -> Array:
    """Tell as (vote, place) which are within one step of each other."""
    return np.asarray(np.abs(votes[:, None] - places) <= 1)


def nearest_talker(votes: Array, places: Array) -> Array:
    """Return, for each of the (frame,) ``votes``, which of the ``places`` is nearest."""
    if not len(places):
        return np.zeros(len(votes), int)
    return np.asarray(np.abs(votes[:, None] - places).argmin(axis=1))


def _confirmation(last_heard: Array, is_nearest: bool) -> int:
    """Return the frames for which a talker must be silent before a new place is taken for theirs.

    A wrong guess costs most if the new place lies beyond another talker, which would exchange the
    outputs, or if another talker pauses, who would be forgotten.

    Parameters
    ----------
    last_heard : (talker,)
        Each talker's last frame, counted from the first at the new place.
    is_nearest
        Whether no other talker is nearer to the new place.
    """
    if last_heard.min() < -_AT_ONCE:
        return _AT_ONCE
    if last_heard.max() < 0:  # all places have fallen silent at once, so the head has turned
        return 0
    return _BESIDE if is_nearest else _BEYOND
