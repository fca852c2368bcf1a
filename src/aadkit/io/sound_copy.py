"""Finding a trial's true start in a channel that recorded its sound, such as a StimTrak.

The channel's level and its loudness are cross-correlated with the talkers' envelopes. The level
serves for an input that was given the envelope, and the loudness for one that got the waveform.
"""

import re
from collections.abc import Sequence

import numpy as np
from scipy import signal

from aadkit.core.attention import Array
from aadkit.core.errors import InputError
from aadkit.core.lazy import Signal
from aadkit.core.progress import log
from aadkit.io.eeg.channel_types import AUXILIARY, SOUND
from aadkit.io.eeg.recording import Recording
from aadkit.io.envelopes import RATE, binned, syllable_band, talker_envelopes

_SECONDS, _FEWEST_SECONDS = 40.0, 5.0  # of a trial that are compared
_REACH = 5.0  # seconds by which the sound may be early or late
_ELECTRODE = re.compile(r"(?<![a-z])(exg?|bip|pol)(?![a-z])", re.IGNORECASE)  # these see the brain
# The least correlation. A spare input may hold an electrode, and must follow more closely.
_LEAST = {SOUND: 0.3, AUXILIARY: 0.5}
_CHANCE = 1.8  # over the root of the seconds, a correlation that unrelated sound does not reach
_UNIQUE, _PEAK_BINS = 1.5, 16  # a peak is so many times any other, beyond so many bins from it
_NEGLIGIBLE = 0.012  # seconds; an envelope gives the time no better
_SAME_START = 0.05  # seconds


def sound_delay(
    recording: Recording, start: float, streams: Sequence[Signal], rate: float, audio: bool
) -> float:
    """Return the seconds by which the recording's copy of the sound starts after ``start``.

    It is 0 if the recording has no clear copy. Talkers who are found at different times are
    refused.

    Parameters
    ----------
    recording, start
        The recording, and the time on its axis at which the streams are said to start.
    streams, rate, audio
        Each talker's (time, feature) stream, their rate in Hz, and whether they are waveforms.
    """
    kinds = {n: k for n, k in recording.non_eeg.items() if k in _LEAST and not _ELECTRODE.search(n)}
    seconds = min(_SECONDS, min(map(len, streams), default=0) / rate, recording.duration - start)
    if not kinds or seconds < _FEWEST_SECONDS or start < -_REACH:
        return 0.0
    count, reach = int(seconds * RATE), int(min(_REACH, seconds / 2) * RATE)
    first = round((start - reach / RATE) * recording.rate) / recording.rate
    copies = recording.lazy_read(list(kinds), first, (count + 2 * reach) / RATE)
    heard = talker_envelopes(streams, rate, count, audio)
    curves = _correlations(
        _levels_and_loudness(copies, recording.rate, count + 2 * reach),
        syllable_band(np.c_[heard, np.linalg.norm(heard, axis=1) if audio else heard.sum(axis=1)]),
    )
    least = np.tile([max(_LEAST[kind], _CHANCE / np.sqrt(seconds)) for kind in kinds.values()], 2)
    bins = [_peak(curve, least) for curve in curves]
    # A bin's mean lies in the middle of its samples, which is later where it has more of them.
    origin = (
        first - start + (max(0, 1 / RATE - 1 / recording.rate) - max(0, 1 / RATE - 1 / rate)) / 2
    )
    *talkers, mixture = (origin + found / RATE for found in bins)
    clear = {k: delay for k, delay in enumerate(talkers, 1) if not np.isnan(delay)}
    if clear and np.ptp(list(clear.values())) > _SAME_START:
        times = ", ".join(f"talker {k} at {delay:+.3f} s" for k, delay in clear.items())
        raise InputError(
            f"its copy of the sound shows that the talkers do not start together: {times}. Give "
            "each their own start, as in the column stream_start_2."
        )
    delay = float(np.mean(list(clear.values())) if clear else np.nan_to_num(mixture))
    if abs(delay) <= _NEGLIGIBLE:
        return 0.0
    log.info(
        "Trials start where the copy of the sound does, in the channel %s.", " or ".join(kinds)
    )
    return delay


def _levels_and_loudness(copies: Signal, rate: float, count: int) -> Array:
    """Return the (bin, 2 × channel) levels of (time, channel) samples, and then their loudness."""
    samples = np.array(copies[:], float)
    known = np.isfinite(samples)
    samples = np.where(known, samples, 0)
    samples -= known * samples.sum(axis=0) / np.maximum(known.sum(axis=0), 1)
    # A difference on each side, so that the loudness is neither early nor late.
    steps = np.abs(np.diff(samples, axis=0, prepend=samples[:1], append=samples[-1:]))
    both = np.hstack([samples, steps[1:] + steps[:-1]])
    return syllable_band(binned(both, rate, count, np.asarray))


def _correlations(channels: Array, talkers: Array) -> Array:
    """Return the (talker, lag, channel) size of the correlation at each lag."""
    products = [signal.fftconvolve(channels, own[::-1, None], "valid", axes=0) for own in talkers.T]
    energy = signal.fftconvolve(channels**2, np.ones((len(talkers), 1)), "valid", axes=0)
    return np.asarray(np.abs(products) / np.sqrt(np.maximum(energy, 1e-6)))


def _peak(curves: Array, least: Array) -> float:
    """Return the lag, in bins, of the highest peak in (lag, channel) correlations.

    It is NaN unless the peak is above its (channel,) ``least``, and no other lag comes near it.
    """
    channel = int((curves.max(axis=0) / least).argmax())
    curve = curves[:, channel]
    at = int(curve.argmax())
    elsewhere = curve[np.abs(np.arange(len(curve)) - at) > _PEAK_BINS].max()
    if curve[at] < max(least[channel], _UNIQUE * elsewhere) or not 0 < at < len(curve) - 1:
        return np.nan
    before, top, after = curve[at - 1 : at + 2]
    return float(at + (after - before) / (2 * (2 * top - before - after)))
