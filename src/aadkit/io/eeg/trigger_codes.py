"""Decoding the codes in a trigger channel.

A parallel port's lines switch one by one, and other devices share the port, so not every change of
level is a code.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from aadkit.core.attention import Array

_PORT_MASK = 0xFFFF  # BioSemi keeps the amplifier's status above the sixteen inputs
_LOW_BYTE = 0xFF
_NEW_EPOCH_BIT = 16  # BioSemi's bit that is raised after a pause
_SETTLING_SECONDS = 0.001  # within which a port's lines have all switched
# A brief pulse is a code if the others of that code are up to twice as long, and a glitch if they
# are five times as long. In between it is in doubt.
_DOUBT_RATIO, _GLITCH_RATIO = 2, 5
_PULSE_SECONDS = 1.0  # for which another line may be on without ending a code
_TOGETHER_SECONDS = 0.1  # for which it may be on if it rose together with the code
_NOISE_SHARE = 0.25  # the share of samples above which changes are a signal, and not codes
# A line that changes at more than this share of the samples carries no codes.
_TOGGLING_SHARE = 0.05


class Trigger(NamedTuple):
    """The start of a code in a channel.

    Attributes
    ----------
    sample
        Its first sample.
    names
        The codes that it may stand for, the likeliest first. A glitch has that word before it.
    doubt
        Why it may not be what the experimenter sent, if there is a reason.
    """

    sample: int
    names: tuple[str, ...]
    doubt: str = ""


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


def find_triggers(codes: Array, rate: float, lengths: Array | None = None) -> list[Trigger]:
    """Find where codes start in a channel, without its toggling lines.

    Parameters
    ----------
    codes : (run,)
        The channel's integer levels.
    rate
        Its sampling rate in Hz.
    lengths : (run,)
        How many samples each level lasts. By default each is one sample.
    """
    edges = _run_edges(codes, lengths)
    samples, brief = int(edges[-1]), max(1, int(_SETTLING_SECONDS * rate))
    codes = codes & _PORT_MASK & ~_toggling_bits(codes, samples)
    if is_noise(codes, samples):
        return []
    starts, levels = _merge_repeats(edges[:-1], codes)
    starts, levels = _merge_repeats(
        starts, _settled(levels, np.diff(starts, append=samples), brief)
    )
    shortness = _shortness(starts, levels, samples, brief)
    glitch, doubtful = shortness >= _GLITCH_RATIO, set(starts[shortness > _DOUBT_RATIO].tolist())
    found = [
        Trigger(int(starts[n]), (f"glitch {levels[n] & _LOW_BYTE or levels[n]}",))
        for n in np.flatnonzero(glitch)
    ]
    starts, levels = _merge_repeats(starts, levels[_next_kept(~glitch)])
    stuck = int(np.bitwise_and.reduce(levels))
    foreign = _other_device_bits(levels)
    own, others = levels & ~foreign, foreign & ~stuck
    places, lines = _merge_repeats(np.arange(len(own)), own & ~stuck)
    for run, parts, doubt in _code_starts(lines, np.r_[starts[places], samples], rate):
        n = places[run]
        readings = (own[n], own[n] | others[n], levels[n], lines[run], *parts)
        doubt = "it is much briefer than the others" if starts[n] in doubtful else doubt
        if own[n]:
            names = tuple(dict.fromkeys(str(code) for code in readings if code))
            found.append(Trigger(int(starts[n]), names, doubt))
    raised = others & ~np.r_[0, others[:-1]]
    found += [Trigger(int(starts[n]), (str(raised[n]),)) for n in np.flatnonzero(raised)]
    return sorted(found)


def _run_edges(codes: Array, lengths: Array | None) -> Array:
    """Return the first sample of each run, followed by the end of the last."""
    return np.arange(len(codes) + 1) if lengths is None else np.r_[0, np.cumsum(lengths)]


def _toggling_bits(codes: Array, samples: int) -> int:
    """Return a mask of the high bits that carry a clock or pick up noise."""
    flips = codes[1:] ^ codes[:-1]
    flips, most = flips[flips != 0], max(16, _TOGGLING_SHARE * samples)
    return sum(1 << bit for bit in range(8, 16) if np.count_nonzero(flips >> bit & 1) > most)


def _code_starts(
    levels: Array, edges: Array, rate: float
) -> Iterator[tuple[int, tuple[int, ...], str]]:
    """Yield each run that starts a code, with any codes that it is the sum of, and any doubt.

    A code whose lines have stayed high does not start again when another line falls. That does not
    hold for a port that keeps each code until the next, and so never rests at 0.

    Parameters
    ----------
    levels : (run,)
        The levels, of which each differs from the last.
    edges : (run + 1,)
        The first sample of each, and the end of the last.
    rate
        The sampling rate in Hz.
    """
    lengths, rests, known = np.diff(edges), 0 in levels[1:-1], set(levels.tolist())
    commonest = np.bincount(levels, lengths).argmax()
    high_rest = commonest if commonest == np.bitwise_or.reduce(levels) and not rests else 0
    parts = _overlaid_codes(levels, lengths / rate, rests)
    held: dict[int, int] = {}  # the codes whose lines are still high, and when each was last seen
    for n, level in enumerate(levels.tolist()):
        if level in (0, high_rest):
            held = {}
            yield n, (), ""
            continue
        if not lengths[n] == 1 < lengths[n - 1]:  # one sample of another level ends no code
            held = {code: seen for code, seen in held.items() if code & level == code}
        away = (edges[n] - held.get(level, -np.inf)) / rate
        if away == np.inf or (away >= _PULSE_SECONDS and not rests):
            yield n, parts[n], ""
        elif away >= _PULSE_SECONDS and levels[n - 1] & ~level not in known:
            yield n, (), f"its lines had stayed high under another code for {away:.3g} s"
        held |= dict.fromkeys((level, *parts[n]), edges[n + 1])


def _overlaid_codes(levels: Array, seconds: Array, rests: bool) -> list[tuple[int, ...]]:
    """Return, for each run, the codes that start in it while they share the port with another.

    The port shows that a level is such a sum when one of the two parts goes on alone after it.
    """
    before, after = np.r_[0, levels[:-1]], np.r_[levels[1:], 0]
    rose, fell = levels & ~before, levels & ~after
    on_top = (before != 0) & (before & levels == before) & ((after == before) | (after == rose))
    on_top &= rests | (seconds < _PULSE_SECONDS)
    briefly = (seconds < _TOGETHER_SECONDS) & (2 * seconds < np.r_[seconds[1:], 0])
    briefly &= np.bitwise_count(np.maximum(fell, after)) == 1  # a detector has one high line
    together = (rose == levels) & (after != 0) & (after & levels == after)
    together &= briefly | np.isin(fell, rose[on_top])
    return [
        (int(rose[n]),) if on_top[n] else (int(after[n]), int(fell[n])) if together[n] else ()
        for n in range(len(levels))
    ]


def _merge_repeats(starts: Array, levels: Array) -> tuple[Array, Array]:
    changed = np.diff(levels, prepend=-1) != 0
    return starts[changed], levels[changed]


def _settled(levels: Array, lengths: Array, most: int) -> Array:
    """Give the following level to each brief one that lies between two others, or is a dip.

    A brief level lasts at ``most`` so many samples.
    """
    places, brief = np.arange(len(levels)), lengths <= most
    before = levels[np.maximum.accumulate(np.where(brief, 0, places))]
    after = levels[_next_kept(~brief)]
    between = (before & after & ~levels == 0) & (levels & ~(before | after) == 0)
    transitional = between & (before != after) & (levels != before) & (levels != after)
    baseline = np.bincount(levels, lengths).argmax()  # a port may rest high, and codes pull it down
    dip = (before == after) & (levels & ~before == 0) & (levels != before)
    dip &= (before != baseline) | (levels & _LOW_BYTE == 0)
    return np.asarray(levels[_next_kept(~(brief & (transitional | dip)))])


def _shortness(starts: Array, levels: Array, samples: int, most: int) -> Array:
    """Return for each brief run how many times as long its code usually lasts, and 0 for others.

    A brief one has at ``most`` so many samples. The runs have these (run,) ``starts`` among so many
    ``samples``.
    """
    low = np.where(levels & _LOW_BYTE, levels & _LOW_BYTE, levels)
    firsts, codes = _merge_repeats(starts, low)  # another device's lines do not cut a pulse
    lengths, ratios = np.diff(firsts, append=samples), np.zeros(len(codes))
    brief = (lengths <= most) & (codes != 0)
    for code in np.intersect1d(codes[brief], codes[~brief]):
        own, others = brief & (codes == code), lengths[~brief & (codes == code)]
        if len(others) > 1 or np.count_nonzero(own) == 1:  # one long pulse outvotes no two others
            ratios = np.where(own, np.quantile(others, 0.25, method="lower") / lengths, ratios)
    return np.asarray(ratios[np.searchsorted(firsts, starts, "right") - 1])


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
