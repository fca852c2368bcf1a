"""Decoding the codes in a trigger channel.

A parallel port's lines switch one by one, and other devices share the port, so not every change of
level is a code.
"""

from collections.abc import Iterable

import numpy as np

from aadkit.core.attention import Array

_PORT_MASK = 0xFFFF  # BioSemi keeps the amplifier's status above the sixteen inputs
_LOW_BYTE = 0xFF
_NEW_EPOCH_BIT = 16  # BioSemi's bit that is raised after a pause
_MIN_PULSE_SAMPLES = 3  # samples; a pulse of one to two samples' length is caught once or twice
_NOISE_SHARE = 0.25  # the share of samples above which changes are a signal, and not codes
# A line that changes at more than this share of the samples carries no codes.
_TOGGLING_SHARE = 0.05


def are_integers(values: Array) -> bool:
    """Tell whether the values are integers, apart from a file's rounding."""
    levels = np.unique(values)
    whole = np.rint(levels)
    return bool(np.abs(levels - whole).max() < 0.1 and np.all(np.diff(whole) > 0))


def run_length_encode(pieces: Iterable[Array]) -> tuple[Array, Array]:
    """Run-length encode a channel, so that hours of triggers take little memory.

    Parameters
    ----------
    pieces
        Successive (time,) blocks of the channel. Each block starts a new run.

    Returns
    -------
    levels, lengths : (run,)
        The level of each run, and how many samples it lasts.
    """
    levels, lengths = [], []
    for piece in map(np.nan_to_num, pieces):
        starts = np.flatnonzero(np.diff(piece, prepend=np.nan) != 0)
        levels.append(piece[starts])
        lengths.append(np.diff(starts, append=len(piece)))
    return np.concatenate(levels), np.concatenate(lengths)


def is_noise(values: Array, samples: int | None = None) -> bool:
    """Tell whether the values change too often, in so many ``samples``, to be trigger codes."""
    changes = np.count_nonzero(values[1:] != values[:-1])
    return bool(changes >= max(16, _NOISE_SHARE * (samples or len(values))))


def as_codes(microvolts: Array, step: float = 1.0) -> Array:
    """Convert a trigger channel's (time,) microvolts to integer codes.

    The codes may have been stored as volts, microvolts, an amplifier's counts of ``step``
    microvolts each, or millivolts. The first of those units that gives integers is taken.
    """
    values = np.nan_to_num(microvolts.astype(float))
    units = (1e6, 1.0, step, 1e3)
    # An analogue input is whole in no unit, and its volts are the best that there is.
    unit = next((unit for unit in units if are_integers(values / unit)), units[0])
    return np.asarray(np.rint(values / unit).astype(np.int64))


def find_pauses(codes: Array, lengths: Array | None = None) -> Array:
    """Return the samples at which BioSemi resumed. The arguments are as for ``find_triggers``."""
    raised, sign = (codes >> bit & 1 for bit in (_NEW_EPOCH_BIT, _NEW_EPOCH_BIT - 1))
    only_sign = np.array_equal(raised, sign)  # a negative 16-bit code raises both
    return np.asarray(_run_edges(codes, lengths)[1:-1][(np.diff(raised) > 0) & (not only_sign)])


def find_triggers(codes: Array, lengths: Array | None = None) -> list[tuple[int, tuple[int, ...]]]:
    """Find the trigger edges in a channel, without its glitches and its toggling lines.

    Parameters
    ----------
    codes : (run,)
        The channel's integer levels.
    lengths : (run,)
        How many samples each level lasts. By default each is one sample.

    Returns
    -------
    list
        The first sample of each trigger, with the codes that it may stand for, the likeliest first.
    """
    edges = _run_edges(codes, lengths)
    samples = int(edges[-1])
    codes = codes & _PORT_MASK & ~_toggling_bits(codes, samples)
    if is_noise(codes, samples):
        return []
    starts, levels = _merge_repeats(edges[:-1], codes)
    starts, levels = _merge_repeats(starts, _deglitch(levels, np.diff(starts, append=samples)))
    stuck = int(np.bitwise_and.reduce(levels))
    foreign = _other_device_bits(levels)
    own, others = levels & ~foreign, foreign & ~stuck
    found = []
    for n in _trigger_edges(starts, own):
        readings = (
            own[n],
            own[n] | others[n],
            levels[n],
            own[n] & ~stuck,
            _pulse_above_baseline(levels, n),
        )
        found.append((int(starts[n]), tuple(dict.fromkeys(int(r) for r in readings if r))))
    raised = others & ~np.r_[0, others[:-1]]
    found += [(int(starts[n]), (int(raised[n]),)) for n in np.flatnonzero(raised)]
    return sorted(found)


def _run_edges(codes: Array, lengths: Array | None) -> Array:
    """Return the first sample of each run, followed by the end of the last."""
    return np.arange(len(codes) + 1) if lengths is None else np.r_[0, np.cumsum(lengths)]


def _toggling_bits(codes: Array, samples: int) -> int:
    """Return a mask of the high bits that carry a clock or pick up noise."""
    flips = codes[1:] ^ codes[:-1]
    flips, most = flips[flips != 0], max(16, _TOGGLING_SHARE * samples)
    return sum(1 << bit for bit in range(8, 16) if np.count_nonzero(flips >> bit & 1) > most)


def _trigger_edges(starts: Array, levels: Array) -> list[int]:
    """Return the indices of the levels that begin a code.

    A code that goes on after one sample of another level does not begin again.
    """
    places, codes = _merge_repeats(np.arange(len(levels)), levels)
    lengths, new = np.diff(starts[places]), codes != 0
    new[2:] &= (codes[2:] != codes[:-2]) | (lengths[1:] > 1) | (lengths[:-1] == 1)
    return list(map(int, places[new]))


def _merge_repeats(starts: Array, levels: Array) -> tuple[Array, Array]:
    changed = np.diff(levels, prepend=-1) != 0
    return starts[changed], levels[changed]


def _deglitch(levels: Array, lengths: Array) -> Array:
    """Give each one-sample glitch the level that follows it. True one-sample codes stay."""
    places, brief = np.arange(len(levels)), lengths == 1
    before = levels[np.maximum.accumulate(np.where(brief, 0, places))]
    after = levels[_next_kept(~brief)]
    between = (before & after & ~levels == 0) & (levels & ~(before | after) == 0)
    transitional = between & (before != after) & (levels != before) & (levels != after)
    code = np.where(levels & _LOW_BYTE, levels & _LOW_BYTE, levels)
    spike = np.isin(code, code[lengths >= _MIN_PULSE_SAMPLES]) & (code != 0)
    baseline = np.bincount(levels, lengths).argmax()  # a port may rest high, and codes pull it down
    dip = (before == after) & (levels & ~before == 0) & (levels != before)
    dip &= (before != baseline) | (levels & _LOW_BYTE == 0)
    return np.asarray(levels[_next_kept(~(brief & (transitional | spike | dip)))])


def _next_kept(kept: Array) -> Array:
    """Return for each index the first kept one from there on, or the last if there is none."""
    places = np.where(kept, np.arange(len(kept)), len(kept) - 1)
    return np.minimum.accumulate(places[::-1])[::-1]


def _other_device_bits(levels: Array) -> Array:
    """Return each level's high bits that do not rise and fall together with the low byte."""
    moved = np.diff(levels & _LOW_BYTE, prepend=0, append=0) != 0
    foreign = np.zeros_like(levels)
    for bit in range(8, 16):
        edges = np.flatnonzero(np.diff(levels >> bit & 1, prepend=0, append=0))
        for rise, fall in edges.reshape(-1, 2):
            if fall - rise == len(levels) or not (moved[rise] and moved[fall]):
                foreign[rise:fall] |= 1 << bit
    return foreign


def _pulse_above_baseline(levels: Array, n: int) -> int:
    """Return pulse ``n`` without the higher bits that are held before and after it, or 0."""
    if not 0 < n < len(levels) - 1 or levels[n - 1] != levels[n + 1]:
        return 0
    baseline = int(levels[n - 1])
    pulse = int(levels[n]) - baseline
    return pulse if 0 < pulse < baseline & -baseline else 0
