"""What goes into the pipeline: one stretch of EEG, with any sound of each talker."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from itertools import compress
from numbers import Real
from typing import Any

import numpy as np

from aadkit.core import limits
from aadkit.core.arguments import as_list, as_names, as_numbers, check_rate, expect, refuse
from aadkit.core.attention import UNKNOWN, Array, Attended, Attention
from aadkit.core.channels import Position, numbered_names
from aadkit.core.display import counted, first_few, html_card
from aadkit.core.errors import InputError, error_context
from aadkit.core.lazy import (
    LazyArray,
    Signal,
    changed,
    lazy_slice,
    loads,
    map_rows,
    read_blocks,
    unread,
)
from aadkit.core.progress import log
from aadkit.core.separated import Separated

AUDIO_RATE = 4000.0  # Hz; a one-column stream at this rate or above is taken for a waveform
GIVE_STREAMS = (
    "Give each talker's sound in the manifest's columns stream_1 and stream_2 (in Python: streams)"
)


@dataclass(frozen=True)
class TrialInfo:
    """A trial's identity and groups. In a group, ``+`` joins members: ``story1+story2``."""

    subject: str
    trial: str
    stimulus: str = ""
    speakers: str = ""
    condition: str = ""

    def __str__(self) -> str:
        return f"subject {self.subject}, trial {self.trial}"


@loads("eeg", "streams", "eyes")
@dataclass(frozen=True, eq=False, repr=False)
class Trial:
    """One stretch of listening. EEG and streams start together; the shortest sets the length.

    Args:
        eeg: (time, channel), in any unit. NaN marks a gap.
        eeg_rate: Hz.
        streams: one array for each talker: a waveform (time,) or features (time, feature).
            Without any, only a model that reads no speech can use the trial. Each talker that the
            labels count up to then has a stream of no features, (time, 0).
        stream_rate: Hz.
        attended: a talker's index from 0, or (onset in seconds, index) pairs in which an index
            of None starts an unknown span. None if nothing is known.
        channels: names, by default "1", "2" and so on.
        bads: names of channels to ignore.
        picked: channels that were asked for by name. Any other is left out if it carries the sound.
        audio: whether the streams are waveforms. By default, one column at 4 kHz or more is.
        positions: where electrodes lie, by name: metres to the right, the front and the top.
        left_out: the recording's other channels, each with what it is, to tell the user.
        unit: the EEG's, if it is known. As "µV", "mV" or "V" it helps to tell noisy electrodes.
        eyes: (time,) samples of any eye channels, by name, timed as the EEG. No model reads them;
            a control does.
        recording, eeg_start: what the EEG was cut from, and how many seconds into that. Controls
            keep the trials of one recording together.
        places: each talker's azimuth in degrees, negative to the left, for steering in stereo.
        separated: what ``aadkit.separate`` made of the microphones. Its ``streams`` are the
            default.

    A long trial from ``aadkit.load`` leaves its signals in their files. Fitting and decoding take
    them in blocks, and ``eeg``, ``streams`` and ``eyes`` are read whole at their first use.
    """

    eeg: Array
    eeg_rate: float
    streams: Sequence[Array] = ()
    stream_rate: float = 0.0
    attended: Attended = None
    _: KW_ONLY
    channels: Sequence[str] = ()
    bads: Sequence[str] = ()
    picked: Sequence[str] = ()
    audio: bool | None = None
    subject: str = "1"
    trial: str = "1"
    stimulus: str = ""
    speakers: str = ""
    condition: str = ""
    positions: Mapping[str, Position] = field(default_factory=dict)
    left_out: Mapping[str, str] = field(default_factory=dict)
    unit: str = ""
    eyes: Mapping[str, Array] = field(default_factory=dict)
    recording: str = ""
    eeg_start: float = 0.0
    places: Sequence[float] = ()
    separated: Separated | None = None

    def __post_init__(self) -> None:
        def put(name: str, value: object) -> None:
            object.__setattr__(self, name, value)

        for name in ("subject", "trial", "stimulus", "speakers", "condition", "unit", "recording"):
            put(name, str(getattr(self, name)))
        with error_context(self.info):
            put("eeg_rate", check_rate("eeg_rate", self.eeg_rate))
            put("eeg", _matrix("The EEG", self.unread_eeg, "channel", limits.CHANNELS))
            put("attended", Attention.of(self.attended))
            put("streams", check_streams(self.unread_streams))
            expect("separated", self.separated, Separated | None, "what aadkit.separate returns")
            if self.separated and not self.talkers:
                put("streams", check_streams(self.separated.unread_streams))
                put("stream_rate", self.separated.rate)
            if not self.has_streams:
                named = min(max(self.attention.talkers, default=0) + 1, limits.TALKERS)
                put("streams", no_streams(max(2, self.talkers, named), len(self.unread_eeg)))
                put("stream_rate", self.eeg_rate)
            put("stream_rate", check_rate("stream_rate", self.stream_rate))
            put("places", check_places(self.places, self.talkers))
            put("eyes", _eyes(unread(self, "eyes"), len(self.unread_eeg)))
            expect("eeg_start", self.eeg_start, Real, "seconds, as a number")
            unnamed = numbered_names(self.unread_eeg.shape[1])
            put("channels", as_names("channels", self.channels) or unnamed)
            put("bads", as_names("bads", self.bads))
            put("picked", as_names("picked", self.picked))
            put("positions", _positions(self.positions))
            expect("left_out", self.left_out, Mapping, "a mapping from channel to what it is")
            expect("audio", self.audio, int | np.bool_ | None, "True, False or None")
            self._check()
        if self.audio is None or not self.has_streams:
            put("audio", self.stream_rate >= AUDIO_RATE and self.features == 1)

    def _check(self) -> None:
        if self.talkers < 2:
            raise InputError(f"There is {self.talkers} stream. Give at least two talkers.")
        widths = [stream.shape[1] for stream in self.unread_streams]
        if len(set(widths)) > 1 or (self.audio and widths[0] > 1):
            raise InputError(
                f"The streams have {widths} columns. Give every talker the same features, "
                "or one channel of audio."
            )
        distinct = len({name.casefold() for name in self.channels})
        if not distinct == len(self.channels) == (columns := self.unread_eeg.shape[1]):
            raise InputError(
                f"The EEG has {columns} columns and {distinct} distinct channel names. "
                "Give one name for each column of a (time, channel) array."
            )
        if strangers := set(self.bads) - set(self.channels):
            raise InputError(f"The bad channels {sorted(strangers)} are not in the EEG.")
        if wrong := [k for k in self.attention.talkers if not UNKNOWN <= k < self.talkers]:
            raise InputError(
                f"attended is {wrong[0]}, but in Python talkers count from 0 to {self.talkers - 1}."
            )
        limits.check("seconds", self.duration, limits.TRIAL_SECONDS, "Split the trial.")

    @classmethod
    def from_raw(
        cls,
        raw: Any,
        streams: Sequence[Array] = (),
        stream_rate: float = 0.0,
        attended: Attended = None,
        *,
        start: float = 0.0,
        picks: Sequence[str] | None = None,
        **details: Any,
    ) -> "Trial":
        """Take the EEG, in microvolts, from an MNE ``Raw``, or from ``Epochs`` with one epoch.

        The streams begin ``start`` seconds into it, or after the epoch's time 0; without any, the
        trial runs from there to the end. Only EEG channels are used unless ``picks`` names others.
        ``details`` are the constructor's keywords, such as ``subject``.
        """
        from aadkit.io.eeg.excerpts import trial_of_raw

        return trial_of_raw(raw, streams, stream_rate, attended, start, picks, details)

    @classmethod
    def from_epochs(
        cls,
        epochs: Any,
        streams: Sequence[Sequence[Array]] | None = None,
        stream_rate: float = 0.0,
        attended: Sequence[Attended] | None = None,
        **details: Any,
    ) -> "list[Trial]":
        """One trial for each of MNE's ``Epochs``, with an item of any ``streams`` and
        ``attended`` for each. Trials are named 1, 2 and so on. ``details`` are as for
        ``from_raw``."""
        from aadkit.io.eeg.excerpts import trials_of_epochs

        return trials_of_epochs(epochs, streams, stream_rate, attended, details)

    @property
    def info(self) -> TrialInfo:
        """Identity and groups, without the signals."""
        return TrialInfo(self.subject, self.trial, self.stimulus, self.speakers, self.condition)

    @property
    def unread_eeg(self) -> Signal:
        """``eeg``, without reading it."""
        samples: Signal = unread(self, "eeg")
        return samples

    @property
    def unread_streams(self) -> Sequence[Signal]:
        """``streams``, without reading them."""
        streams: Sequence[Signal] = unread(self, "streams")
        return streams

    @property
    def features(self) -> int:
        """The columns of each stream."""
        return int(self.unread_streams[0].shape[1])

    @property
    def attention(self) -> Attention:
        """Who is attended when."""
        return Attention.of(self.attended)

    @property
    def talkers(self) -> int:
        """The number of candidate streams."""
        return len(self.unread_streams)

    @property
    def has_streams(self) -> bool:
        """Whether it holds anything of the talkers' sound."""
        return any(stream.shape[1] for stream in self.unread_streams)

    @property
    def duration(self) -> float:
        """Seconds for which there is both EEG and every stream."""
        heard = min(map(len, self.unread_streams)) / self.stream_rate
        return min(len(self.unread_eeg) / self.eeg_rate, heard)

    @cached_property
    def unusable(self) -> tuple[str, ...]:
        """Channels that are marked bad, or are flat or missing from start to end."""
        bad = np.isin(self.channels, self.bads)
        high = low = np.full(len(bad), np.nan)
        for block in read_blocks(self.unread_eeg):
            high, low = np.fmax(high, np.fmax.reduce(block)), np.fmin(low, np.fmin.reduce(block))
            if (bad | (high > low)).all():
                break
        return tuple(compress(self.channels, bad | ~(high > low)))

    def __repr__(self) -> str:
        return (
            f"<Trial {self.info}: {self.duration:g} s, {len(self.channels)} channels "
            f"at {self.eeg_rate:g} Hz, {self.talkers} talkers>"
        )

    def _repr_html_(self) -> str:
        labelled = self.attention.seconds(self.duration, self.talkers)
        attended = [f"talker {k} for {s:.4g} s" for k, s in enumerate(labelled, 1) if s]
        form = "audio" if self.audio else counted(self.features, "feature")
        given = f"as {form} at {self.stream_rate:g} Hz" if self.has_streams else "without streams"
        facts = {
            "Duration": f"{self.duration:g} s",
            "EEG": f"{self.eeg_rate:g} Hz; {first_few(self.channels)}",
            "Bad channels": first_few(self.bads),
            "Talkers": f"{self.talkers}, {given}",
            "Attended": ", ".join(attended) or "unknown",
            "Stimulus": self.stimulus,
            "Condition": self.condition,
        }
        return html_card(f"Trial {self.info}", {name: fact for name, fact in facts.items() if fact})


def no_streams(talkers: int, samples: int = 0) -> tuple[Array, ...]:
    """What stands for the talkers where there is no sound, so that they are counted alike."""
    return (np.zeros((samples, 0)),) * talkers


def first_seconds(trial: Trial, seconds: float) -> Trial:
    """The EEG and the streams of a trial's first seconds, still unread."""
    eeg = lazy_slice(trial.unread_eeg, 0, math.ceil(seconds * trial.eeg_rate))
    count = math.ceil(seconds * trial.stream_rate)
    heard = [lazy_slice(stream, 0, count) for stream in trial.unread_streams]
    streams = heard if trial.has_streams else no_streams(trial.talkers)
    return changed(trial, eeg=eeg, streams=streams, eyes={})


def check_places(places: Sequence[float], talkers: int) -> tuple[float, ...]:
    """Return the talkers' azimuths as floats, if there is a plausible one for each, or none."""
    found = as_numbers("places", places).ravel()
    if len(found) not in (0, talkers) or not (np.abs(found) <= 90).all():
        raise InputError(
            f"The places are {found.tolist()}, for {talkers} talkers. Give each an azimuth in "
            "degrees, from -90 (left) to 90 (right)."
        )
    return tuple(found.astype(float).tolist())


def _positions(given: Mapping[str, Position]) -> dict[str, Position]:
    takes = "a mapping from channel to (x, y, z)"
    expect("positions", given, Mapping, takes)
    places = as_numbers("positions", list(given.values()) or np.zeros((0, 3)))
    if places.shape[1:] != (3,) or not np.isfinite(places).all():
        refuse("positions", given, takes)
    return dict(zip(given, map(tuple, places.tolist()), strict=True))


def _signal(what: str, values: Any) -> Signal:
    return values if isinstance(values, LazyArray) else as_numbers(what, values)


def _eyes(given: Mapping[str, Signal], samples: int) -> dict[str, Signal]:
    takes = "a mapping from an eye channel's name to its (time,) samples"
    expect("eyes", given, Mapping, takes)
    eyes = {str(name): _signal("eyes", values) for name, values in given.items()}
    if any(len(values.shape) != 1 for values in eyes.values()):
        refuse("eyes", given, takes)
    # Not an error: `replace(trial, eeg=...)` may cut the EEG of a trial that was read with them.
    if any(len(values) != samples for values in eyes.values()):
        log.warning("The eye channels are not as long as the EEG, and are dropped. Cut both alike.")
        return {}
    return eyes


def check_streams(streams: Sequence[Signal] | None) -> tuple[Any, ...]:
    takes = "a list with one array for each talker"
    given = [] if streams is None else as_list("streams", streams, takes)
    limits.check("talkers", len(given), limits.TALKERS, "Give one array a talker.")
    if all(isinstance(stream, np.ndarray) and stream.shape[1:] == (0,) for stream in given):
        return tuple(given)
    return tuple(_matrix("A stream", stream, "feature") for stream in given)


def _matrix(what: str, values: Signal, column: str, most: int = limits.FEATURES) -> Signal:
    samples = _signal(what, values)
    shape = (len(samples), 1) if len(samples.shape) == 1 else samples.shape
    if len(shape) != 2 or 0 in shape:
        raise InputError(f"{what} has shape {shape}. Give real numbers as (time, {column}).")
    remedy = f"Its shape is {shape}; if that is ({column}, time), transpose it."
    limits.check(f"{column}s", shape[1], most, remedy)
    return map_rows(_floats, samples) if isinstance(samples, LazyArray) else _floats(samples)


def _floats(samples: Array) -> Array:
    matrix = samples[:, None] if samples.ndim == 1 else samples
    return matrix if matrix.dtype.kind == "f" else matrix.astype(np.float64)
