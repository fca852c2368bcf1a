"""The default separator: independent vector analysis (IVA), applied as causal FIR filters.

It learns from the last seconds of sound. While a talker is quiet, the microphones show how the
others reach them. So each talker's frames are weighted by the inverse of their power, as in
auxiliary-function IVA, and the filters that follow from those covariances give better powers in
turn. docs/sound.md has the method and its limits.
"""

import math

import numpy as np
from scipy import fft

from aadkit.audio import head
from aadkit.audio.convolution import PartitionedConvolver
from aadkit.audio.separation import doa, matrices
from aadkit.audio.separation.base import Scene, Separator
from aadkit.audio.separation.causal_filters import nearest_causal
from aadkit.audio.separation.memory import FrameMemory
from aadkit.audio.separation.places import Places, nearest_place
from aadkit.core.attention import Array

DELAY = 0.005  # seconds
_HOP = 0.128  # seconds; a frame is twice that, to hold most of a room's response
_HIGHEST = 8000.0  # Hz; the little speech above it is shared evenly among the talkers
_BANDS = 16
_FRAMES = 128
_UPDATE_FRACTION, _MIN_NEW_FRAMES = (
    1 / 16,
    2,
)  # the share of the memory, and the frames, that call for an update
_ITERATIONS, _SQUARINGS = 3, 2
_SHARPNESS = 10  # of the first guess, in which direction alone shares a frame among the talkers
_OWN_BAND = 0.8  # the weight of a band's own power, beside that of the whole frame
_POWER_FLOOR = 0.04  # of a talker's mean power; quieter frames weigh no more
_DIAGONAL_LOADING = 1e-4
_MIN_SEPARATION = 0.5  # dB


class Iva(Separator):
    """Separates without training data. Its talkers add up to the ears, late by ``DELAY``."""

    def __init__(self, rate: float, microphones: int, talkers: int) -> None:
        super().__init__(rate, microphones, talkers)
        self._hop = hop = fft.next_fast_len(round(_HOP * rate), real=True)
        self._bins = int(min(_HIGHEST, rate / 2) * 2 * hop / rate) // _BANDS * _BANDS
        self._window = np.hanning(2 * hop + 1)[:-1] ** 0.6
        self._gcc_phat = doa.GccPhat(np.arange(self._bins) * rate / (2 * hop), _BANDS)
        self._memory = FrameMemory(_FRAMES, microphones, _BANDS, self._bins)
        self._waiting = [np.zeros((hop, microphones))]
        self._time = self._new_frames = 0  # frames
        self._places = Places(talkers)
        self._delay = int(DELAY * rate)
        self._share = np.tile(np.eye(2, microphones), (talkers, 1)) / talkers
        self._taps = np.zeros((2 * talkers, microphones, hop), np.float32)  # beside that share
        self._convolver = PartitionedConvolver(self._full_taps(), rate)
        self.scene = Scene((math.nan,) * talkers, math.nan, False)

    def __call__(self, chunk: Array) -> Array:
        return self._convolver(chunk).reshape(len(chunk), self.talkers, 2)

    def learn(self, chunk: Array) -> None:
        self._waiting.append(chunk)
        while sum(map(len, self._waiting)) >= 2 * self._hop:
            sound = np.concatenate(self._waiting)
            self._waiting = [sound[self._hop :]]
            self._add_frame(fft.rfft(sound[: 2 * self._hop].T * self._window)[:, : self._bins])

    def _add_frame(self, spectrum: Array) -> None:
        memory, self._time = self._memory, self._time + 1
        if (correlation := self._gcc_phat(spectrum)) is None:
            return
        memory.add(self._time, spectrum, correlation, self._places.known)
        self._new_frames += 1
        if time := self._places.follow_move(memory.correlations, memory.times):
            memory.forget_before(time)
            self._new_frames = _FRAMES
        if self._new_frames >= max(_MIN_NEW_FRAMES, _UPDATE_FRACTION * memory.count):
            self._new_frames = 0
            self._update()

    def _update(self) -> None:
        memory, was_separated = self._memory, self.scene.separated
        self._places.update(memory.votes, memory.times)
        directions, separation = np.full(self.talkers, np.nan), math.nan
        if self._places.are_complete:
            places, owners = self._places.known, self._places.owners
            azimuths = head.azimuth_of_itd(doa.ITD_GRID[places])
            directions = np.bincount(owners, azimuths) / np.bincount(owners)
            covariance = _mean_covariance(memory)
            filters, separation = _fit_demixing(memory, covariance, self._places)
        if separated := separation > _MIN_SEPARATION:
            wanted = filters[:, :2].reshape(*self._share.shape, -1) - self._share[..., None]
            self._taps = nearest_causal(wanted, covariance, self._taps, 2 * self._hop, self._delay)
        else:
            self._taps = np.zeros_like(self._taps)
        if separated or was_separated:
            self._convolver.set_taps(self._full_taps())
        self.scene = Scene(tuple(directions.tolist()), separation, separated)

    def _full_taps(self) -> Array:
        taps = self._taps.transpose(2, 0, 1).astype(float)
        taps[self._delay] += self._share
        return taps


def _mean_covariance(memory: FrameMemory) -> Array:
    (mean,) = memory.covariances(np.full((_BANDS, 1, memory.count), 1 / memory.count))
    return np.asarray(mean + 1e-7 * matrices.trace(mean).mean() * matrices.identity(len(mean)))


def _fit_demixing(memory: FrameMemory, covariance: Array, places: Places) -> tuple[Array, float]:
    """Return (talker, microphone, microphone, bin) filters, and their separation in dB.

    Each fit starts from the talkers' ITDs. Starting from the last filters would be quicker, but
    they feed on their own errors, and nothing would hold them to their side.
    """
    own = memory.correlations_at(places.of_frames(memory.correlations))
    fits = _SHARPNESS * (own.sum(axis=0) + _BANDS * own)  # a band counts as much as its frame
    shares = np.exp(fits - fits.max(axis=1, keepdims=True))
    whitening = matrices.identity(len(covariance)) / matrices.trace(covariance)
    powers = shares * memory.powers(whitening[None])
    for _ in range(_ITERATIONS):
        filters = _update_demixing(memory, covariance, powers)
        powers = _powers(memory, covariance, filters)
    dominant = places.owners[nearest_place(memory.votes, places.known)]
    return filters, _separation(powers.sum(axis=0), dominant)


def _powers(memory: FrameMemory, covariance: Array, filters: Array) -> Array:
    """Return the outputs' (band, talker, frame) powers, with all bins scaled to a like mean."""
    forms = matrices.product(matrices.adjoint(filters), filters)
    means = (forms * covariance.conj()).real.sum(axis=(1, 2)) + 1e-2 * matrices.trace(covariance)
    return memory.powers(forms * (1 / means)[:, None, None])


def _update_demixing(memory: FrameMemory, covariance: Array, powers: Array) -> Array:
    """Return new filters from the talkers' powers. They add up to the identity.

    The inverse of a talker's weighted covariance is largest in that talker's direction, so its
    share of the sum over talkers is a soft filter for them. Squaring the shares again and again
    ends in the exact solution. A few times leave the filters soft where the talkers are alike.
    """
    powers = powers**_OWN_BAND * powers.mean(axis=0) ** (1 - _OWN_BAND)
    weights = 1 / (powers / powers.mean(axis=2, keepdims=True) + _POWER_FLOOR)
    weighted = memory.covariances(weights / weights.sum(axis=2, keepdims=True))
    loading = _DIAGONAL_LOADING * matrices.trace(covariance) * matrices.identity(len(covariance))
    parts = matrices.inverse(weighted + loading)
    for _ in range(_SQUARINGS):
        parts = matrices.product(parts, _shares(parts))
    return _shares(parts)


def _shares(parts: Array) -> Array:
    return matrices.product(matrices.inverse(parts.sum(axis=0)), parts)


def _separation(powers: Array, talkers: Array) -> float:
    """Estimate the separation in dB of the talker who is separated worst.

    It is the dB by which an output gains on the others in the frames that its own talker dominates.
    ``powers`` is (talker, frame), and ``talkers`` says who dominates each frame, by its direction.
    """
    leads = 10 * np.log10(powers / (powers.sum(axis=0) - powers + 1e-12))
    ruled = talkers == np.arange(len(leads))[:, None]
    if not ruled.any(axis=1).all():
        return math.nan
    pairs = zip(leads, ruled, strict=True)
    return min(float(np.median(lead[own]) - np.median(lead[~own])) / 2 for lead, own in pairs)
