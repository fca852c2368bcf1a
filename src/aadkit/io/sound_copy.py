"""Finding a trial's true start in a channel that recorded its sound, such as a StimTrak.

The channel's level and its loudness are cross-correlated with the talkers' envelopes. The level
serves for an input that was given the envelope, and the loudness for one that got the waveform.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import signal

from aadkit.core.attention import Array
from aadkit.core.errors import InputError
from aadkit.core.lazy import Signal, lazy_slice
from aadkit.core.progress import log
from aadkit.core.series import parabolic_peak
from aadkit.io.eeg.channel_types import AUXILIARY, SOUND
from aadkit.io.eeg.recording import Recording
from aadkit.io.envelopes import RATE, binned, syllable_band, talker_envelopes

_SECONDS, _FEWEST_SECONDS = 40.0, 5.0  # of a trial that are compared
_END_SECONDS = 10.0  # at each end of a trial, which must show the same delay
_REACH = 10.0  # seconds by which the sound may be early or late
_ELECTRODE = re.compile(r"(?<![a-z])(exg?|bip)(?![a-z])", re.IGNORECASE)  # these see the brain
# The least correlation. A spare input may hold an electrode, and must follow more closely.
_LEAST = {SOUND: 0.3, AUXILIARY: 0.5}
_CHANCE = 2.0  # over the root of the seconds, a correlation that unrelated sound does not reach
_UNIQUE, _PEAK_BINS = 1.5, 16  # a peak is so many times any other, beyond so many bins from it
_NEGLIGIBLE = 0.012  # seconds; an envelope gives the time no better
_SAME_START = 0.1  # seconds
_FAR = 1.0  # seconds; a talker who is found further off may be the only one who started then
_OWN_DELAY = 0.06  # seconds by which a feature's filters, or an envelope follower's, may be off
_DRIFT = 3e-4  # between the clocks of a sound card and an amplifier


class Copy(NamedTuple):
    """How late a recording's copy of the sound is.

    Attributes
    ----------
    delay
        The seconds from the stated start of the streams to that of the copy.
    is_waveform
        Whether waveforms were compared. An envelope or a feature may have a delay of its own.
    talkers
        Those who were found in it, as indices.
    """

    delay: float
    is_waveform: bool
    talkers: Sequence[int]


class _Peak(NamedTuple):
    lag: float  # in bins
    channel: int
    height: float


def correction(copy: Copy | None, others: Sequence[Copy | None] = ()) -> float:
    """Return the seconds by which a trial with this ``copy`` of its sound is to be moved.

    A small delay between envelopes may be their own. It counts only if it differs from the delays
    in ``others`` of the recording's trials.
    """
    if not copy or abs(copy.delay) <= _NEGLIGIBLE:
        return 0.0
    varies = any(other and abs(other.delay - copy.delay) > _NEGLIGIBLE for other in others)
    if abs(copy.delay) <= _OWN_DELAY and not (copy.is_waveform or varies):
        return 0.0
    log.info(
        "Trials start where the recorded copy of their sound does. To keep the stated starts, list "
        "that channel in bad_channels."
    )
    return copy.delay


def inputs_of(recording: Recording) -> dict[str, str]:
    """Return the kind of each channel that may hold a copy of the sound, by its name."""
    spare = {name: kind for name, kind in recording.non_eeg.items() if kind in _LEAST}
    return {n: k for n, k in spare.items() if n not in recording.bads and not _ELECTRODE.search(n)}


def find_copy(
    recording: Recording, start: float, streams: Sequence[Signal], rate: float, audio: bool
) -> Copy | None:
    """Find a trial's sound in its recording, if that clearly has a copy.

    The trial is refused if the copy shows that its talkers start apart, or that its sound slips.

    Parameters
    ----------
    recording, start
        The recording, and the time on its axis at which the streams are said to start.
    streams, rate, audio
        Each talker's (time, feature) stream, their rate in Hz, and whether they are waveforms.
    """
    seconds = min(min(map(len, streams), default=0) / rate, recording.duration - start)
    if not (inputs := inputs_of(recording)) or seconds < _FEWEST_SECONDS or start < -_REACH:
        return None

    whole = _find(recording, start, min(_SECONDS, seconds), streams, rate, audio)
    if whole and len(streams) > 1 and len(whole.talkers) == 1 and abs(whole.delay) > _FAR:
        raise InputError(
            f"its copy of the sound has talker {whole.talkers[0] + 1} at {whole.delay:+.3f} s, and "
            "shows no other. Add that to eeg_start if all started then, or else give that talker "
            "their own start, as in the column stream_start_2."
        )
    heard, delays = whole.talkers if whole else range(len(streams)), [whole.delay] if whole else []
    for first in (0, int(seconds - _END_SECONDS)) if seconds >= 2 * _END_SECONDS else ():
        cut = [lazy_slice(streams[k], round(first * rate)) for k in heard]
        if end := _find(recording, start + first, _END_SECONDS, cut, rate, audio):
            delays.append(end.delay)
    if delays and np.ptp(delays) > _SAME_START + _DRIFT * seconds:
        raise InputError(
            f"its copy of the sound is {min(delays):+.3f} s off in one part of the trial, and "
            f"{max(delays):+.3f} s in another. The sound stalled, or a rate is wrong. Correct the "
            "rate, or split the row there."
        )
    if not whole and (named := [name for name, kind in inputs.items() if kind == SOUND]):
        log.warning(
            "The streams of some trials are not found in the channel %s. If that holds the sound, "
            "check their files, rates and starts.",
            " or ".join(named),
        )
    return whole


def _find(
    recording: Recording,
    start: float,
    seconds: float,
    streams: Sequence[Signal],
    rate: float,
    audio: bool,
) -> Copy | None:
    """Find the streams' first ``seconds``. The other arguments are as for ``find_copy``."""
    inputs = inputs_of(recording)
    count, reach = int(seconds * RATE), int(min(_REACH, seconds / 2) * RATE)
    first = round((start - reach / RATE) * recording.rate) / recording.rate
    # A bin's mean lies in the middle of its samples, which is later where it has more of them.
    middles = [max(0, 1 / RATE - 1 / own) / 2 for own in (recording.rate, rate)]
    origin = first - start + middles[0] - middles[1]
    copies = recording.lazy_read(list(inputs), first, (count + 2 * reach) / RATE)
    channels = _levels_and_loudness(copies, recording.rate, count + 2 * reach)
    heard = talker_envelopes(streams, rate, count, audio)
    mixed = np.linalg.norm(heard, axis=1) if audio else heard.sum(axis=1)
    *talkers, mixture = syllable_band(np.c_[heard, mixed]).T
    chance = _CHANCE / np.sqrt(seconds)
    least = np.tile([max(_LEAST[kind], chance) for kind in inputs.values()], 2)
    peaks = {k: peak for k, own in enumerate(talkers) if (peak := _peak(channels, own, least))}
    of_all = _peak(channels, mixture, least)

    def copy_at(peak: _Peak, found: Sequence[int]) -> Copy:
        return Copy(origin + peak.lag / RATE, audio and peak.channel >= len(inputs), found)

    if not peaks:
        return of_all and copy_at(of_all, range(len(talkers)))
    main = min(peaks, key=lambda k: abs(peaks[k].lag - reach))
    lag, channel, height = peaks[main]
    # The others are sought in what that talker leaves unexplained, where they stand out more.
    rest = channels[:, [channel]]
    explained = rest[round(lag) :][:count, 0]
    explained -= talkers[main] * (talkers[main] @ explained)
    sought = ((k, own) for k, own in enumerate(talkers) if k != main)
    others = {k: peak for k, own in sought if (peak := _peak(rest, own, np.array([chance])))}
    for k, other in others.items():
        if abs(other.lag - lag) > _SAME_START * RATE:
            raise InputError(
                "its copy of the sound shows that the talkers do not start together: talker "
                f"{main + 1} at {origin + lag / RATE:+.3f} s, and talker {k + 1} at "
                f"{origin + other.lag / RATE:+.3f} s. Give each their own start, as in the column "
                "stream_start_2."
            )
    if of_all and of_all.height > height:
        return copy_at(of_all, range(len(talkers)))
    return copy_at(peaks[main], [main, *others])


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


def _peak(channels: Array, talker: Array, least: Array) -> _Peak | None:
    """Find where in the (bin, channel) signals a shorter (bin,) envelope correlates most.

    The peak must pass its channel's ``least`` correlation, and no other lag may come near it.
    """
    products = signal.fftconvolve(channels, talker[::-1, None], "valid", axes=0)
    energy = signal.fftconvolve(channels**2, np.ones((len(talker), 1)), "valid", axes=0)
    curves = np.abs(products) / np.sqrt(np.maximum(energy, 1e-6))
    channel = int((curves.max(axis=0) / least).argmax())
    curve = curves[:, channel]
    at = int(curve.argmax())
    elsewhere = curve[np.abs(np.arange(len(curve)) - at) > _PEAK_BINS].max()
    if curve[at] < max(least[channel], _UNIQUE * elsewhere) or not 0 < at < len(curve) - 1:
        return None
    return _Peak(at + parabolic_peak(curve, at), channel, float(curve[at]))
