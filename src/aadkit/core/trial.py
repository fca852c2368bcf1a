"""The input of the pipeline: one stretch of EEG, with the sound of each talker."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from types import MappingProxyType
from typing import Any

import numpy as np

from aadkit.core import limits
from aadkit.core.arguments import as_list, as_names, as_numbers, check_rate, expect, refuse
from aadkit.core.attention import Array, Attended, Attention
from aadkit.core.channels import Position, numbered_names
from aadkit.core.columns import IDENTITY, column_name
from aadkit.core.display import counted, first_few, html_card
from aadkit.core.errors import InputError, error_context
from aadkit.core.lazy import (
    LazyArray,
    Signal,
    lazy_slice,
    map_rows,
    read_for_user,
)
from aadkit.core.progress import log
from aadkit.core.separated import Separated

AUDIO_RATE = 4000.0  # Hz; a one-column stream at this rate or above is taken for a waveform
_NOT_GIVEN: Any = ...
_EMPTY: Mapping[str, Any] = MappingProxyType({})
GIVE_STREAMS = (
    "Give each talker's sound in the manifest's columns stream_1 and stream_2 (in Python: streams)"
)


@dataclass(frozen=True)
class TrialInfo:
    """A trial's identity, its groups, and the other ``columns`` of its manifest, all as text.

    In a group, ``+`` joins members: ``story1+story2``.
    """

    subject: str
    trial: str
    stimulus: str = ""
    speakers: str = ""
    condition: str = ""
    columns: Mapping[str, str] = field(default_factory=dict, hash=False)

    @property
    def cells(self) -> dict[str, str]:
        """Its row of the table of trials."""
        return {**{name: getattr(self, name) for name in IDENTITY}, **self.columns}

    def __str__(self) -> str:
        return f"subject {self.subject}, trial {self.trial}"


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Trial:
    """One stretch of listening: EEG, the sound of each talker, and who is attended.

    The EEG and the streams start together, and the shortest of them sets the length.

    Parameters
    ----------
    eeg : (time, channel)
        The EEG, in any unit. NaN marks a gap.
    eeg_rate
        Its sampling rate in Hz.
    streams
        One array for each talker: a waveform (time,) or features (time, feature). Without any,
        only a model that reads no speech can use the trial. Each talker that the labels count up
        to then has a stream of no features, (time, 0).
    stream_rate
        Their sampling rate in Hz.
    attended
        A talker's index from 0, or (onset in seconds, index) pairs in which an index of None
        starts an unknown span. A set such as ``{0, 2}`` in place of an index names a conversation.
        None if nothing is known; a single talker is then attended throughout.
    channels
        The channels' names, by default "1", "2" and so on.
    bads
        The names of channels to ignore.
    picked
        The channels that were asked for by name. Any other is left out if it carries the sound.
    audio
        Whether the streams are waveforms. By default, one column at 4 kHz or more is.
    subject, trial, stimulus, speakers, condition
        The trial's identity and the groups that protocols keep apart, as text.
    columns
        Anything else that is known of it by name, such as a visit or the listener's age. Values are
        kept as text. ``evaluate`` can split and compare by them.
    positions
        Where electrodes lie, by name, in metres to the right, the front and the top.
    left_out
        The recording's other channels, each with what it is, to tell the user.
    unit
        The EEG's unit, if it is known. As "µV", "mV" or "V" it helps to tell noisy electrodes.
    eyes
        The (time,) samples of any EOG channels, by name, timed as the EEG. No model reads them;
        a control does.
    recording, eeg_start
        What the EEG was cut from, and how many seconds into that. Controls keep the trials of one
        recording together.
    places
        Each talker's azimuth in degrees, negative to the left, for steering in stereo.
    separated
        What ``aadkit.separate`` made of the microphones. Its ``streams`` are the default.
    mismatched
        Whether the streams that are not attended are other passages of the one talker, which
        aadkit has put there to compete.
    eeg_source, stream_sources, eye_sources
        The signals as a trial holds them, which is how ``dataclasses.replace`` hands them on
        without reading them. Each counts only where ``eeg``, ``streams`` or ``eyes`` is not given.

    Notes
    -----
    A long trial from ``aadkit.load`` leaves its signals in their files, and fitting and decoding
    read them in blocks. Its properties ``eeg``, ``streams`` and ``eyes`` give a read-only copy
    of a whole signal, which is read at their first use.
    """

    eeg_source: Signal
    eeg_rate: float
    stream_sources: Sequence[Signal]
    stream_rate: float
    attended: Attended
    channels: Sequence[str]
    bads: Sequence[str]
    picked: Sequence[str]
    audio: bool
    subject: str
    trial: str
    stimulus: str
    speakers: str
    condition: str
    columns: Mapping[str, str]
    positions: Mapping[str, Position]
    left_out: Mapping[str, str]
    unit: str
    eye_sources: Mapping[str, Signal]
    recording: str
    eeg_start: float
    places: Sequence[float]
    separated: Separated | None
    mismatched: bool

    def __init__(
        self,
        eeg: Signal = _NOT_GIVEN,
        eeg_rate: float = 0.0,
        streams: Sequence[Signal] | None = _NOT_GIVEN,
        stream_rate: float = 0.0,
        attended: Attended = None,
        *,
        channels: Sequence[str] = (),
        bads: Sequence[str] = (),
        picked: Sequence[str] = (),
        audio: bool | None = None,
        subject: str = "1",
        trial: str = "1",
        stimulus: str = "",
        speakers: str = "",
        condition: str = "",
        columns: Mapping[str, object] = _EMPTY,
        positions: Mapping[str, Position] = _EMPTY,
        left_out: Mapping[str, str] = _EMPTY,
        unit: str = "",
        eyes: Mapping[str, Signal] = _NOT_GIVEN,
        recording: str = "",
        eeg_start: float = 0.0,
        places: Sequence[float] = (),
        separated: Separated | None = None,
        mismatched: bool = False,
        eeg_source: Signal | None = None,
        stream_sources: Sequence[Signal] = (),
        eye_sources: Mapping[str, Signal] = _EMPTY,
    ) -> None:
        put = vars(self).update  # a frozen class refuses plain assignment
        put(subject=str(subject), trial=str(trial), stimulus=str(stimulus), speakers=str(speakers))
        put(condition=str(condition), unit=str(unit), recording=str(recording))
        put(columns=_columns(columns))
        with error_context(self.info):
            put(eeg_rate=check_rate("eeg_rate", eeg_rate), attended=Attention.of(attended))
            given = eeg_source if eeg is _NOT_GIVEN else eeg
            eeg = _matrix("The EEG", given, "channel", limits.CHANNELS)
            streams = check_streams(stream_sources if streams is _NOT_GIVEN else streams)
            expect("separated", separated, Separated | None, "what aadkit.separate returns")
            if separated and not streams:
                streams, stream_rate = check_streams(separated.stream_sources), separated.rate
            if not any(stream.shape[1] for stream in streams):
                named = min(max(self.attention.named, default=0) + 1, limits.TALKERS)
                streams = no_streams(max(2, len(streams), named), len(eeg))
                stream_rate, audio = self.eeg_rate, False
            if len(streams) == 1 and not self.attention.onsets:
                put(attended=Attention.of(0))
            put(eeg_source=eeg, stream_sources=streams, separated=separated, mismatched=mismatched)
            put(stream_rate=check_rate("stream_rate", stream_rate))
            put(places=check_places(places, self.talkers), positions=_positions(positions))
            put(eye_sources=_eyes(eye_sources if eyes is _NOT_GIVEN else eyes, len(eeg)))
            put(channels=as_names("channels", channels) or numbered_names(eeg.shape[1]))
            put(bads=as_names("bads", bads), picked=as_names("picked", picked))
            expect("eeg_start", eeg_start, Real, "seconds, as a number")
            expect("left_out", left_out, Mapping, "a mapping from channel to what it is")
            put(audio=are_waveforms(streams, self.stream_rate, audio))
            put(eeg_start=eeg_start, left_out=dict(left_out))
            self._check()

    def _check(self) -> None:
        widths = [stream.shape[1] for stream in self.stream_sources]
        if len(set(widths)) > 1 or (self.audio and widths[0] > 1):
            raise InputError(
                f"The streams have {widths} columns. Give every talker the same features, "
                "or one channel of audio."
            )
        distinct = len({name.casefold() for name in self.channels})
        if not distinct == len(self.channels) == (columns := self.eeg_source.shape[1]):
            raise InputError(
                f"The EEG has {columns} columns and {distinct} distinct channel names. "
                "Give one name for each column of a (time, channel) array."
            )
        if strangers := set(self.bads) - set(self.channels):
            raise InputError(f"The bad channels {sorted(strangers)} are not in the EEG.")
        if wrong := [k for k in sorted(self.attention.named) if not 0 <= k < self.talkers]:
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
        """Make a trial from an MNE ``Raw``, or from ``Epochs`` with one epoch.

        Parameters
        ----------
        raw
            The recording. Its EEG is converted to microvolts.
        streams, stream_rate, attended
            As for the constructor. Without streams, the trial runs to the recording's end.
        start
            The seconds into the recording, or after the epoch's time 0, at which the trial begins.
        picks
            The names of the channels to use. By default they are the EEG channels.
        **details
            The constructor's keywords, such as ``subject``.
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
        """Make one trial for each of MNE's ``Epochs``, named 1, 2 and so on.

        Parameters
        ----------
        epochs
            The epochs. Their EEG is converted to microvolts.
        streams, attended
            For each epoch, what the constructor takes under that name.
        stream_rate
            The streams' sampling rate in Hz.
        **details
            The keywords of ``from_raw``.
        """
        from aadkit.io.eeg.excerpts import trials_of_epochs

        return trials_of_epochs(epochs, streams, stream_rate, attended, details)

    @property
    def info(self) -> TrialInfo:
        """The trial's identity and groups, without its signals."""
        return TrialInfo(*(getattr(self, name) for name in (*IDENTITY, "columns")))

    @property
    def eeg(self) -> Array:
        """The (time, channel) EEG. That of a long trial is read whole, and is read-only."""
        return read_for_user(self.eeg_source)

    @property
    def streams(self) -> tuple[Array, ...]:
        """Each talker's (time, feature) stream. Those of a long trial are read whole."""
        return tuple(map(read_for_user, self.stream_sources))

    @property
    def eyes(self) -> dict[str, Array]:
        """Each EOG channel's (time,) samples. Those of a long trial are read whole."""
        return {name: read_for_user(signal) for name, signal in self.eye_sources.items()}

    @property
    def features(self) -> int:
        """The number of columns in each stream."""
        return int(self.stream_sources[0].shape[1])

    @property
    def attention(self) -> Attention:
        """The labels, which say who is attended when."""
        return Attention.of(self.attended)

    @property
    def talkers(self) -> int:
        """The number of candidate streams."""
        return len(self.stream_sources)

    @property
    def has_streams(self) -> bool:
        """Whether it holds the talkers' sound or features of it."""
        return any(stream.shape[1] for stream in self.stream_sources)

    @property
    def duration(self) -> float:
        """The seconds for which there is both EEG and every stream."""
        heard = min(map(len, self.stream_sources)) / self.stream_rate
        return min(len(self.eeg_source) / self.eeg_rate, heard)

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
    """Return a (samples, 0) stream for each talker, so that talkers without sound still count."""
    return (np.zeros((samples, 0)),) * talkers


def are_waveforms(streams: Sequence[Signal], rate: float, audio: bool | None) -> bool:
    """Tell whether (time, feature) streams at ``rate`` Hz are waveforms, unless ``audio`` says."""
    expect("audio", audio, int | np.bool_ | None, "True, False or None")
    return bool(rate >= AUDIO_RATE and streams[0].shape[1] == 1 if audio is None else audio)


def first_seconds(trial: Trial, seconds: float) -> Trial:
    """Cut a trial to its first ``seconds`` without reading it. Its EOG channels are dropped."""
    eeg = lazy_slice(trial.eeg_source, 0, math.ceil(seconds * trial.eeg_rate))
    count = math.ceil(seconds * trial.stream_rate)
    cut = [lazy_slice(stream, 0, count) for stream in trial.stream_sources]
    streams = cut if trial.has_streams else no_streams(trial.talkers)
    return replace(trial, eeg_source=eeg, stream_sources=streams, eye_sources={})


def check_places(places: Sequence[float], talkers: int) -> tuple[float, ...]:
    """Return the talkers' azimuths as floats, if there is a plausible one for each, or none."""
    found = as_numbers("places", places).ravel()
    if len(found) not in (0, talkers) or not (np.abs(found) <= 90).all():
        raise InputError(
            f"The places are {found.tolist()}, for {talkers} talkers. Give each an azimuth in "
            "degrees, from -90 (left) to 90 (right)."
        )
    return tuple(found.astype(float).tolist())


def _columns(given: Mapping[str, object]) -> dict[str, str]:
    expect("columns", given, Mapping, "a mapping from a column's name to this trial's value")
    cells = {column_name(str(k)): "" if v is None else str(v) for k, v in given.items()}
    if taken := set(cells) & set(IDENTITY):
        raise InputError(f"columns has {min(taken)!r}. Give that as an argument of its own.")
    return cells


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


def check_streams(streams: Sequence[Signal] | None) -> tuple[Signal, ...]:
    """Return each talker's stream as (time, feature) floats, or refuse them."""
    takes = "a list with one array for each talker"
    given = [] if streams is None else as_list("streams", streams, takes)
    limits.check("talkers", len(given), limits.TALKERS, "Give one array a talker.")
    if all(isinstance(stream, np.ndarray) and stream.shape[1:] == (0,) for stream in given):
        return tuple(given)
    return tuple(_matrix("A stream", stream, "feature") for stream in given)


def _matrix(what: str, values: Signal | None, column: str, most: int = limits.FEATURES) -> Signal:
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
