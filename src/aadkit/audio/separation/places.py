"""Keeping track of where the talkers are, from the direction of each frame.

A place is an index into ``ITD_GRID``, and a frame's vote is the place at which its GCC-PHAT peaks.
Frames are numbered as they come, about eight in a second.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import signal

from aadkit.audio.separation.doa import SMOOTHING
from aadkit.core.attention import Array

_MIN_MOVE, _MIN_SPACING = 3, 4  # steps of the grid, each about 2.3° straight ahead
_MIN_FRAMES_PER_SOURCE = 2  # frames that make a talker
_ESTABLISHED = 8  # frames at each place, from which the talkers are not given up for another voice
_CONTESTS = 2.5  # alternations with another talker, which that also takes
_MIN_MOVED_FRAMES = 4  # frames that make a new place
_AT_ONCE = 24  # frames between a talker's last at one place and their first at another
_BREATH, _CONFIRMED = 8, 20  # frames of silence that mean nothing; those that confirm a move
_TOGETHER, _SHARED_FRAMES = 40, 3  # so many strays in so many frames of a talker are another voice
_KEPT = 0.997  # of a frame's weight from one frame to the next, in telling who competes
_GONE, _NEWCOMER = 240, 24  # frames of silence after which a talker yields to so many of another


class _Move(NamedTuple):
    """A ``talker``'s new ``place``, its first frame, and whether another talker has ``stayed``."""

    talker: int
    place: int
    start: int
    stayed: bool


class Places:
    """The places of so many ``talkers``.

    People who take turns on one side sound like one talker who moves to and fro. Once a talker has
    come back to a place, all their places are kept, and that side is separated as a whole.

    Attributes
    ----------
    known : (place,)
        The places from left to right. There are fewer than the talkers until each has been heard.
    owners : (place,)
        The talker whom each belongs to.
    """

    def __init__(self, talkers: int) -> None:
        self._talkers, self.known, self.owners = talkers, np.zeros(0, int), np.zeros(0, int)
        self._left: dict[int, int] = {}  # the frame at which each former place was given up
        self._steps = np.zeros(SMOOTHING.shape)  # from one frame's vote to the next one's
        self._last_vote = 0

    @property
    def are_complete(self) -> bool:
        """Whether every talker has a place."""
        return len(self.known) >= self._talkers

    def of_frames(self, correlations: Array) -> Array:
        """Return each talker's likeliest place, as (talker, frame), for a (frame, ITD) GCC-PHAT."""
        own = (self.known[self.owners == talker] for talker in range(self._talkers))
        return np.array([places[correlations[:, places].argmax(axis=1)] for places in own])

    def update(self, votes: Array, times: Array) -> None:
        """Find the talkers among the peaks in the histogram of the (frame,) ``votes``.

        Places that are established only drift, however much a further voice says. A talker's
        further place is given up after a long silence. ``times`` are the frames' numbers.
        """
        support = SMOOTHING[votes].sum(axis=0)
        if len(self.known) > self._talkers:
            heard = np.where(_agree(votes, self.known), times[:, None], 0).max(axis=0)
            kept = heard >= np.minimum(
                times.max() - _GONE, self._by_talker(heard, np.maximum)[self.owners]
            )
            self.known = self.known[kept]
            self._share_out()
        if self._are_established(votes):
            near = np.abs(np.arange(len(support)) - self.known[:, None]) < _MIN_MOVE
            drifted = np.where(near, support, -1).argmax(axis=1)
            if np.diff(drifted).min() >= _MIN_SPACING:
                self.known = drifted
                return
        if len(self.known) <= self._talkers:
            height, padded = 0.8 * _MIN_FRAMES_PER_SOURCE, np.pad(support, 1)
            peaks = signal.find_peaks(padded, height=height, distance=_MIN_SPACING)[0] - 1
            self.known = np.sort(peaks[np.argsort(-support[peaks], kind="stable")[: self._talkers]])
            self.owners = np.arange(len(self.known))

    def _share_out(self) -> None:
        """Divide the places among the talkers, so that those who have competed are kept apart.

        Their votes alternate within a second, and those of people who take turns once a turn.
        """
        rivalry, every = np.sqrt(self._alternations()), np.arange(len(self.known))
        cuts = combinations(every[1:], self._talkers - 1)
        choices = [np.searchsorted(firsts, every, "right") for firsts in cuts]
        self.owners = max(choices, key=lambda owners: rivalry[owners[:, None] != owners].sum())

    def _alternations(self) -> Array:
        """Count as (place, place) how often the votes have lately stepped between each two."""
        near = _agree(np.arange(len(SMOOTHING)), self.known)
        return np.asarray(near.T @ (self._steps + self._steps.T) @ near)

    def _by_talker(self, values: Array, combine: np.ufunc) -> Array:
        """Combine the (place,) values of each talker's places."""
        return np.asarray(combine.reduceat(values, self.owners.searchsorted(range(self._talkers))))

    def _are_established(self, votes: Array) -> bool:
        """Tell whether each talker has been heard for a while, and against the others."""
        if not self.are_complete:
            return False
        counts = np.count_nonzero(_agree(votes, self.known), axis=0)
        contests = (self._alternations() * (self.owners[:, None] != self.owners)).sum(axis=1)
        is_known = self._by_talker(counts, np.add) >= _ESTABLISHED
        return bool((is_known & (self._by_talker(contests, np.add) >= _CONTESTS)).all())

    def follow_move(self, correlations: Array, times: Array) -> int | None:
        """Give up the places if the head has turned or a talker has moved, and return since when.

        Call this once for each new frame.

        Parameters
        ----------
        correlations : (frame, ITD)
            What ``GccPhat`` gave, summed over the bands.
        times : (frame,)
            Each frame's number in the recording.
        """
        vote = int(correlations[times.argmax()].argmax())
        self._steps *= _KEPT
        self._steps[self._last_vote, vote] += 1
        self._last_vote = vote
        # Until all have been heard, a new place is more likely a new talker than a turn.
        if not (self.are_complete and (move := self._find_move(correlations, times))):
            return None
        if self._is_former(move.place, move.start) or len(self.known) > self._talkers:
            at = int(self.known.searchsorted(move.place))
            if move.stayed and move.talker in self.owners[max(at - 1, 0) : at + 1]:
                self.known = np.insert(self.known, at, move.place)
                self._share_out()
                return None
            if times.max() - move.start < _BREATH:  # the others may only be drawing breath
                return None
        self._left |= dict.fromkeys(self.known.tolist(), move.start)
        self.known, self.owners = self.known[:0], self.owners[:0]
        return move.start

    def _is_former(self, place: int, now: int) -> bool:
        return any(abs(old - place) <= 1 and now - t < 2 * _GONE for old, t in self._left.items())

    def _find_move(self, correlations: Array, times: Array) -> _Move | None:
        """Look for a new place that a talker has moved to.

        Several frames must agree on that place while a known one is silent. A third voice does the
        same. But it begins well into a talker's pause, or while they still speak, whereas a talker
        who moves appears at the new place just as they fall silent at the old. Where that was
        misjudged, the talker's return to their former place mends it.
        """
        votes, strengths, now = correlations.argmax(axis=1), correlations.max(axis=1), times.max()
        heard = np.where(_agree(votes, self.known), times[:, None], 0).max(axis=0)
        last_heard = self._by_talker(heard, np.maximum)
        strays = np.abs(votes[:, None] - self.known).min(axis=1) >= _MIN_MOVE
        strays &= strengths > 0.7 * np.median(strengths)
        for talker in np.argsort(last_heard).tolist():
            since = last_heard[talker]
            new = strays & (times > since)
            new[new] = np.count_nonzero(_agree(votes[new], votes[new]), axis=1) > 1
            if (count := np.count_nonzero(new)) < _MIN_MOVED_FRAMES:
                break
            start, place = int(times[new].min()), int(np.bincount(votes[new]).argmax())
            move = _Move(talker, place, start, stayed=last_heard.max() > start)
            is_gone = now - since > _GONE and new[times.argmax()] and count >= _NEWCOMER
            if is_gone or self._is_former(place, start) or not self._are_established(votes):
                return move
            shared = strays & _agree(votes, votes[new]).any(axis=1)
            shared &= (times <= since) & (times > since - _TOGETHER)
            if np.count_nonzero(shared) < _SHARED_FRAMES and start - since <= _AT_ONCE:
                # A turn of the head moves everyone at once. One new place needs more proof.
                has_turned = not move.stayed and np.ptp(votes[new]) >= _MIN_SPACING
                if has_turned or now - max(since, start - _BREATH) >= _CONFIRMED:
                    return move
        return None


def _agree(votes: Array, places: Array) -> Array:
    """Tell as (vote, place) which are within one step of each other."""
    return np.asarray(np.abs(votes[:, None] - places) <= 1)


def nearest_place(votes: Array, places: Array) -> Array:
    """Return, for each of the (frame,) ``votes``, which of the ``places`` is nearest."""
    if not len(places):
        return np.zeros(len(votes), int)
    return np.asarray(np.abs(votes[:, None] - places).argmin(axis=1))
