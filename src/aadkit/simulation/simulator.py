"""Simulating a study, with speech-like audio and EEG that follows it as weakly as real EEG does."""

from collections.abc import Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import signal

from aadkit.audio.limiter import sanitise
from aadkit.core.arguments import as_path
from aadkit.core.attention import Array, Attention, written
from aadkit.core.errors import InputError
from aadkit.core.progress import with_progress
from aadkit.io.files import read_talkers
from aadkit.io.sound_output import write_sound
from aadkit.io.spreadsheet import read_csv, write_csv
from aadkit.simulation import rooms
from aadkit.simulation.listeners import (
    COMPRESSION,
    IGNORED_GAIN,
    MICROVOLTS,
    RESPONSE,
    Listener,
    montage,
)
from aadkit.simulation.script import draw_gates
from aadkit.simulation.settings import Simulation
from aadkit.simulation.voices import AUDIO_RATE, LEVEL, Voice, amplitude, speak
from aadkit.store.files import make_folder
from aadkit.store.output import Layout, claim

_MANIFEST = "trials.csv"
_SPEAKER_GROUPS = 3


def simulate(folder: str | PathLike[str], **options: Any) -> Path:
    """Write a simulated study's audio, EEG, events and manifest, and return the manifest's path.

    All arguments but the folder are keywords.

    Parameters
    ----------
    folder
        The folder to write to.
    subjects, trials, channels, talkers
        The number of each. ``trials`` is for each listener.
    duration, rate
        The seconds in a trial, and the sampling rate of the EEG in Hz.
    seed
        The seed of everything that is random.
    switch_every
        The mean seconds between switches, or 0 for none.
    switch_at
        The time of a single switch, in place of random ones.
    strength
        The strength of the response, where 1 is realistic.
    switch_trace
        The size, relative to the noise, of a burst of EEG that follows each switch.
    speech
        A sound file for each talker, from which the trials take one stretch after another.
    places
        The talkers' azimuths in degrees.
    room
        A reverberation time in seconds. With it there is also a mixture from a microphone at each
        ear.
    noise
        The noise in that mixture, in dB against the speech.
    conversations
        The talkers of each conversation, from 1, as in ``["1+3"]``. They take turns, and are
        attended together. In a room there must be two sides, and each side is one stream.
    turn
        The mean seconds of a turn.
    pause
        The seconds for which one talker or conversation falls silent, once in each trial.
    third_voice
        In a room, the azimuth of someone who speaks for 5 s, during any pause. They are in the
        mixture and in no stream.
    """
    design, root = Simulation.parse(options, "simulate"), as_path("folder", folder)
    layout = Layout("simulated study", list(_files(design)), recognise=_recognise)
    with (
        claim(root, layout, inputs=design.speech) as output,
        output.staged(obsolete=output.files) as staging,
    ):
        _write_study(design, staging)
    return root / _MANIFEST


def _sound_files(design: Simulation, trial: int) -> dict[str, str]:
    """Name a trial's sound files, by their column in the manifest. Trials count from 0."""
    story = f"audio/story{trial + 1:02}"
    streams = {f"stream_{k}": f"{story}_talker{k}.wav" for k in range(1, len(design.streams) + 1)}
    return streams | ({} if design.room is None else {"mixture": f"{story}_microphones.wav"})


def _listener_files(subject: int, trial: int) -> tuple[str, str]:
    """Name the files of a listener's EEG and events in a trial. Both count from 0."""
    name = f"S{subject + 1:02}_{trial + 1:02}"
    return f"eeg/{name}_eeg.fif", f"events/{name}.csv"


def _files(design: Simulation) -> Iterator[str]:
    yield _MANIFEST
    for trial in range(design.trials):
        yield from _sound_files(design, trial).values()
        for subject in range(design.subjects):
            yield from _listener_files(subject, trial)


def _recognise(folder: Path) -> list[str]:
    """Return a simulation's files, if the manifest names just those that one of its size writes."""
    try:
        table = read_csv(folder / _MANIFEST)
        design = Simulation(
            subjects=table["subject"].nunique(),
            trials=table["trial"].nunique(),
            talkers=table.filter(like="stream_").shape[1],
            room=0 if "mixture" in table else None,
        )
        named = table[["eeg", "attended", *_sound_files(design, 0)]].to_numpy().ravel()
        alike = set(table["origin"]) == {"simulated"} and {_MANIFEST, *named} == set(_files(design))
    except (OSError, KeyError, ValueError):
        return []
    return [_MANIFEST, *named] if alike else []


def _write_study(design: Simulation, root: Path) -> None:
    def generator(*key: int) -> np.random.Generator:
        return np.random.default_rng([design.seed, *key])

    names, smoothing = montage(design.channels)
    listeners = [
        Listener.draw(design.rate, smoothing, generator(0), generator(1, s))
        for s in range(design.subjects)
    ]
    rows, (own, rate) = {}, _own_speech(design)
    third = [] if design.third_voice is None else [design.third_voice]
    room = None
    if design.room is not None:
        room = rooms.responses(np.array([*design.azimuths, *third]), design.room, rate)
    heard = [*design.parties, *[(design.voices,)] * len(third)]
    labels = [
        written(k for k, stream in enumerate(design.streams) if stream[0] in party)
        for party in design.parties
    ]
    places = [np.take(design.places, stream).mean() for stream in design.streams if design.places]
    for t in with_progress(range(design.trials), "Simulating trials"):
        group, voices = 0 if own else t % _SPEAKER_GROUPS, []
        for k in range(design.voices + len(third)):
            if k < len(own):
                voices.append((own[k][t], amplitude(own[k][t], rate)))
            else:
                voice = Voice.draw(generator(2, group, k), high=bool(k % 2))
                voices.append(speak(voice, design.duration, generator(3, t, k), rate))
        gates = draw_gates(design, np.arange(len(voices[0][0])) / rate, generator(6, t))
        spoken, contours = (np.array(series) * gates for series in zip(*voices, strict=True))
        drives = [_drive(contours[list(party)].sum(axis=0), design) for party in heard]
        waves = [spoken[list(stream)].sum(axis=0) for stream in design.streams]
        if room is not None:
            waves.append(rooms.record(list(spoken), room, design.noise, generator(5, t)))
        sounds = _sound_files(design, t)
        for name, wave in zip(sounds.values(), waves, strict=True):
            write_sound(root / name, wave, rate)
        columns = {**sounds, **{f"place_{k}": place for k, place in enumerate(places, 1)}}
        for s, listener in enumerate(listeners):
            rng, (eeg_file, events_file) = generator(4, s, t), _listener_files(s, t)
            attention = _draw_attention(design, rng)
            eeg = _simulate_eeg(design, listener, drives, attention, rng)
            _write_eeg(root / eeg_file, eeg, design.rate, names)
            events = {"onset": attention.onsets, "attended": np.take(labels, attention.talkers)}
            write_csv(root / events_file, pd.DataFrame(events))
            rows[s, t] = {
                "subject": f"S{s + 1:02}",
                "trial": f"{t + 1:02}",
                "eeg": eeg_file,
                **columns,
                "attended": events_file,
                "stimulus": f"story{t + 1:02}",
                "speakers": f"group{group + 1}",
                "origin": "simulated",
            }
    write_csv(root / _MANIFEST, pd.DataFrame([rows[key] for key in sorted(rows)]))


def _own_speech(design: Simulation) -> tuple[list[Array], float]:
    """Read each talker's (trial, time) sound at the level of the simulated voices, and its rate."""
    if not design.speech:
        return [], AUDIO_RATE
    talkers, found = read_talkers([(path, None) for path in design.speech]), []
    rate = talkers[0].rate
    for path, talker in zip(design.speech, talkers, strict=True):
        wave = sanitise(talker.samples[: design.trials * round(design.duration * rate), 0])
        if len(wave) < design.trials * round(design.duration * rate) or not wave.any():
            raise InputError(
                f"{path} has {talker.duration * wave.any():.1f} s of sound, and {design.trials} "
                f"trials of {design.duration:g} s need more. Ask for fewer or shorter trials."
            )
        found.append(np.clip(LEVEL * wave / wave.std(), -1, 1).reshape(design.trials, -1))
    return found, rate


def _drive(contour: Array, design: Simulation) -> Array:
    """Return what the brain follows, which is the compressed amplitude at the EEG's rate."""
    drive = signal.resample(contour**COMPRESSION, round(design.duration * design.rate))
    return np.asarray(drive - drive.mean())


def _draw_attention(design: Simulation, rng: np.random.Generator) -> Attention:
    """Draw switches at least a tenth of the mean interval apart, or the one at ``switch_at``.

    The labels count the design's ``parties``.
    """
    count = len(design.parties)
    events = [(0.0, int(rng.integers(count)))]
    if design.switch_at:
        return Attention.of([*events, (design.switch_at, (events[0][1] + 1) % count)])
    while design.switch_every:
        onset, talker = events[-1]
        onset += max(0.1, design.switch_every * (0.1 + rng.exponential(0.9)))
        if onset >= design.duration:
            break
        talker = (talker + int(rng.integers(1, count))) % count
        events.append((round(onset, 2), talker))
    return Attention.of(events)


def _simulate_eeg(
    design: Simulation,
    listener: Listener,
    drives: Sequence[Array],
    attention: Attention,
    rng: np.random.Generator,
) -> Array:
    """Return one trial's (time, channel) EEG in microvolts, from each party's drive."""
    time = np.arange(len(drives[0])) / design.rate
    attended = attention.at(time)
    weighted = sum(np.where(attended == k, 1, IGNORED_GAIN) * d for k, d in enumerate(drives))
    response, eeg = listener.response(np.asarray(weighted)), listener.noise(len(time), rng)
    eeg += response * (RESPONSE * design.strength * listener.gain / response.std())
    for onset in attention.switches(design.duration):
        age = time - onset
        burst = np.where((age >= 0) & (age < 1), np.sin(np.pi * age) * np.sin(8 * np.pi * age), 0)
        eeg += design.switch_trace * np.outer(burst, listener.trace_pattern)
    return np.asarray(MICROVOLTS * eeg)


def _write_eeg(path: Path, microvolts: Array, rate: float, names: list[str]) -> None:
    import mne

    raw = mne.io.RawArray(microvolts.T * 1e-6, mne.create_info(names, rate, "eeg"), verbose="error")
    make_folder(path.parent)
    raw.save(path, verbose="error")
