"""Voice activity detection (VAD) by minimum statistics, for talkers who may leak into each other.

No threshold depends on a stream's scale. Where it cannot tell, it errs toward speech, since a
talker who counts as speaking is only treated as if there were no detector.
"""

import math
from typing import Any

import numpy as np
from scipy import ndimage

from aadkit.core.attention import Array
from aadkit.frontend.speech.gammatone import EXPONENT
from aadkit.frontend.stage import Stage

CANNOT_TELL = -1
_FRAME_RATE = 8.0  # Hz; syllables still show, and steady noise hardly varies
_FLOOR_SECONDS, _PEAK_SECONDS, _LEAK_SECONDS = 5.0, 10.0, 20.0
_CLICK_SECONDS = 0.25  # a sound as brief as this sets no peak
_DEPTH = 0.15  # of the floor; steady noise varies by less
_CLEAR, _CLEAR_SECONDS = 1.0, 60.0  # of the floor, about 10 dB; how lately some talker rose by that
_OF_RANGE = 0.1  # of the way from the floor to the peak; about 33 dB below a clean peak
_ABOVE_LEAK = 1.55  # times the level that leakage explains; about 6 dB
_APART = 0.42  # the product of two talkers' leakage into each other, at about 6 dB of separation
_HANGOVER_SECONDS = 0.375
_LOUDEST = 1e15  # so that no ratio of levels overflows


class SlidingExtreme:
    """The least or the greatest of the last ``count`` rows, for a signal that comes in chunks."""

    def __init__(self, count: int, greatest: bool = False) -> None:
        self._count = max(1, count)
        self._past: Array | None = None
        self._filter = ndimage.maximum_filter1d if greatest else ndimage.minimum_filter1d

    def __call__(self, chunk: Array) -> Array:
        """Return the extreme up to each of the next (time, ...) rows."""
        rows = chunk if self._past is None else np.concatenate([self._past, chunk])
        self._past = rows[-self._count :]
        found = self._filter(rows, self._count, 0, mode="nearest", origin=(self._count - 1) // 2)
        return np.asarray(found[len(rows) - len(chunk) :])


class FrameLevels(Stage):
    """Reduces (time, talker, column) streams to one level for each talker in each frame.

    For audio that is the compressed amplitude, as in an envelope. For features it is their mean.
    """

    lookahead, takes_batches = 0.0, True

    def __init__(self, rate: float, audio: bool) -> None:
        self._step, self._audio = max(1, round(rate / _FRAME_RATE)), audio
        self.rate, self.rate_out = rate, rate / self._step
        self._waiting: Array | None = None

    def __call__(self, chunk: Array) -> Array:
        samples = chunk.swapaxes(0, 1)
        if self._waiting is not None:
            samples = np.concatenate([self._waiting, samples], axis=1)
        talkers, rows, columns = samples.shape
        count = rows // self._step
        self._waiting = samples[:, count * self._step :].copy()
        whole = samples[:, : count * self._step]
        frames = np.array(whole, float, order="C").reshape(talkers, count, self._step * columns)
        if not -_LOUDEST < whole.min(initial=0) <= whole.max(initial=0) < _LOUDEST:
            frames[~(np.abs(frames) < _LOUDEST)] = 0
        levels = frames.mean(axis=2)
        if self._audio:
            frames -= levels[:, :, None]
            levels = (np.vecdot(frames, frames) / self._step) ** (EXPONENT / 2)
        return np.asarray(levels.T[:, :, None])

    def columns(self, given: int) -> int:
        return 1

    def describe(self) -> dict[str, Any]:
        return {
            "stage": "frame levels",
            "rule": "For each talker, cut the stream into frames of step samples, with 0 for any "
            "that is missing or beyond loudest. A frame's level is its standard deviation to the "
            "exponent if audio, and else the mean of all its values.",
            "step": self._step,
            "audio": self._audio,
            "exponent": EXPONENT,
            "loudest": _LOUDEST,
        }


class VoiceActivity(Stage):
    """Maps (frame, talker, 1) levels to 1 where a talker speaks, 0 where not, or ``CANNOT_TELL``.

    A talker speaks where their level is clear of two things. One is their noise floor, the least
    level of the last seconds; a stream that hardly leaves it is steady noise. The other is leakage,
    as a separator leaves it: the least recent ratio of their level to another talker's tells how
    much of that talker their stream holds. Two streams that are nearly the same explain nothing of
    each other, or their talkers would seem to take turns. It cannot tell where all streams
    have long been noisy or silent.
    """

    lookahead, takes_batches = 0.0, True

    def __init__(self, rate: float) -> None:
        super().__init__(rate)
        self._floor = SlidingExtreme(self._frames(_FLOOR_SECONDS))
        self._lasting = SlidingExtreme(self._frames(_CLICK_SECONDS) + 1)
        self._peak = SlidingExtreme(self._frames(_PEAK_SECONDS), greatest=True)
        self._leak = SlidingExtreme(self._frames(_LEAK_SECONDS))
        self._clear = SlidingExtreme(self._frames(_CLEAR_SECONDS), greatest=True)
        self._hangover = SlidingExtreme(self._frames(_HANGOVER_SECONDS) + 1, greatest=True)

    def _frames(self, seconds: float) -> int:
        return round(seconds * self.rate)

    def __call__(self, chunk: Array) -> Array:
        if not len(chunk):
            return chunk
        floor, peak = self._floor(chunk), self._peak(self._lasting(chunk))
        rise, size = np.maximum(peak - floor, (chunk - floor) / 2), np.abs(floor)
        is_clear = self._clear((rise > _CLEAR * size).any(axis=1, keepdims=True).astype(float)) > 0
        is_modulated = is_clear & (rise > _DEPTH * size)
        speech = is_modulated & (chunk - floor > _OF_RANGE * (peak - floor))
        own = chunk - np.minimum(floor, 0)  # a standardised envelope goes negative
        speech &= own > _ABOVE_LEAK * self._leakage(own)
        return np.where(is_clear, self._hangover(speech.astype(float)), CANNOT_TELL)

    def _leakage(self, levels: Array) -> Array:
        """Return how much of each (frame, talker, 1) level another talker could explain."""
        others = levels.swapaxes(1, 2) * (1 - np.eye(levels.shape[1]))
        ratios = np.divide(levels, others, np.full(others.shape, math.inf), where=others > 0)
        shares = self._leak(np.minimum(ratios, _LOUDEST))
        are_apart = shares * shares.swapaxes(1, 2) < _APART
        return np.asarray((shares * others * are_apart).max(axis=2, keepdims=True))

    def describe(self) -> dict[str, Any]:
        return {
            "stage": "voice activity",
            "rule": "For each talker's level x, floor is the least of the last floor_frames, and "
            "peak the greatest, over the last peak_frames, of the least of lasting_frames. With "
            "y = x - min(floor, 0), let c_kj be the least y_k / y_j in the last leak_frames where "
            "y_j > 0, and at most most_ratio. Talker k's leakage is the greatest c_kj * y_j of any "
            "other j for which c_kj * c_jk < apart. "
            "With rise = max(peak - floor, (x - floor) / 2), a frame has speech if "
            "any talker had rise > clear * |floor| in the last clear_frames, rise > depth * "
            "|floor|, x - floor > of_range * (peak - floor), and y > above_leak * leakage. The "
            "talker speaks if any of the last hangover_frames has speech. Where no talker had "
            "that clear rise, the output is -1.",
            "floor_frames": self._frames(_FLOOR_SECONDS),
            "peak_frames": self._frames(_PEAK_SECONDS),
            "lasting_frames": self._frames(_CLICK_SECONDS) + 1,
            "leak_frames": self._frames(_LEAK_SECONDS),
            "hangover_frames": self._frames(_HANGOVER_SECONDS) + 1,
            "depth": _DEPTH,
            "clear": _CLEAR,
            "clear_frames": self._frames(_CLEAR_SECONDS),
            "of_range": _OF_RANGE,
            "above_leak": _ABOVE_LEAK,
            "apart": _APART,
            "most_ratio": _LOUDEST,
        }
