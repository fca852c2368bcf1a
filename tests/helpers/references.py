"""The outputs that tests/fixtures/references.npz holds, and the trials that they come from.

The trials are made here from seeded noise, so a change to the simulator leaves them as they are.
To renew some references after a change that is meant to alter them, name them:

    python tests/helpers/references.py steer stream
"""

import sys
import tempfile
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import soundfile
from scipy import signal

import aadkit
from aadkit.audio.gain import GainSettings
from aadkit.audio.panning import BinauralPanner
from aadkit.core.study import Study
from aadkit.live.audio_path import AudioPath, PlaybackBuffer
from aadkit.live.session import LiveSettings, Session
from aadkit.live.sources import StreamDescription
from aadkit.workflows import steer as steering

FILE = Path(__file__).parents[1] / "fixtures" / "references.npz"
EEG_RATE, SOUND_RATE, SECONDS, PLACES = 250, 8000, 16, (-60, 45)
CHANNELS = ("Fp1", "Fp2", "F3", "F4", "C3", "C4", "P3", "P4", "T7", "T8")
KEPT = np.s_[::61]  # of the samples of a sound

# A network learns so slowly here that rounding, which differs among processors, does not grow.
_BARELY = {"epochs": 1, "config": {"training": {"learning_rate": 1e-5, "updates": 0}}}
DECODERS = {
    "default": {"hop": 0.5},
    "default-lag": {"tracker": "default:lag=2"},
    "default-electrodes": {"electrodes": 4},
    "ridge": {"model": "ridge", "tracker": "hmm"},
    "ridge-mel": {"model": "ridge", "speech": "mel", "tracker": "hmm-offline"},
    "ridge-zero-phase": {"model": "ridge", "config": {"frontend": {"zero_phase": True}}},
    "cca": {"model": "cca", "speech": "gammatone", "tracker": "ema"},
    "csp": {"model": "csp"},
    "escnet": {"model": "escnet:dropout=0", "objective": "crf", "tracker": "hmm", **_BARELY}
    | {"epochs": 2},
    "escnet-sgad": {"model": "escnet:dropout=0", "tracker": "sgad:epochs=2", **_BARELY},
    **{
        name: {"model": f"{name}:dropout=0", "tracker": "hmm", **_BARELY}
        for name in ("aadnet", "lstm", "attn-gru", "multiband")
    },
    "cnnt": {"model": "cnnt", "tracker": "hmm", **_BARELY},
}


@cache
def trial(seed):
    """Two talkers of noise bursts, and EEG that follows one and then the other."""
    rng, count = np.random.default_rng(seed), SECONDS * EEG_RATE
    smooth = partial(signal.lfilter, np.hanning(25) / 12, 1, axis=0)
    syllables = rng.random((SECONDS * 5, 2)) * (rng.random((SECONDS * 5, 2)) < 0.55)
    levels = smooth(np.repeat(syllables, EEG_RATE // 5, axis=0))
    sound = np.repeat(levels, SOUND_RATE // EEG_RATE, axis=0)
    sound = 0.1 * sound * rng.standard_normal(sound.shape)
    attended = (seed + (np.arange(count) >= count // 2)) % 2
    response = np.roll(levels[np.arange(count), attended], 25)
    noise = signal.lfilter([1], [1, -0.9], rng.standard_normal((count, len(CHANNELS))), axis=0)
    eeg = 3 * noise + 6 * np.outer(response, np.linspace(-1, 1.5, len(CHANNELS)))
    events = [(0, seed % 2), (SECONDS / 2, (seed + 1) % 2)]
    if not seed:  # the trial under test has a flat electrode, a noisy one, blinks and a gap
        eeg[500:1500, 4] = eeg[500, 4]
        eeg[2500:3000, 7] *= 40
        eeg[:, :2] += 200 * smooth(np.arange(count) % 700 == 350)[:, None]
        eeg[3100:3400] = np.nan
    details = {"channels": CHANNELS, "trial": seed, "places": PLACES}
    return aadkit.Trial(eeg, EEG_RATE, list(sound.T), SOUND_RATE, events, **details)


@cache
def decoder(name="default"):
    return aadkit.Decoder(**DECODERS[name]).fit([trial(seed) for seed in range(1, 5)])


def microphones():
    """The talkers of the trial under test at two ears, each earlier and louder at the nearer."""
    left, right = (stream[:, 0] for stream in trial(0).streams)
    return np.column_stack([left + 0.6 * np.roll(right, 3), 0.6 * np.roll(left, 4) + right])


def chunks(sound, seconds=0.1):
    """The time at which each chunk of the trial under test begins, its EEG and its sound."""
    count = round(SECONDS / seconds)
    parts = np.split(trial(0).eeg, count), np.split(sound, count)
    return zip(seconds * np.arange(count), *parts, strict=True)


def decided(name):
    decisions = decoder(name).decode(trial(0))
    found = {"probabilities": decisions.probabilities, "valid": decisions.valid}
    return found | dict(decisions.extras) | {"scores": decoder(name).evidence(trial(0)).scores}


def adapted():
    adapting = decoder().adapting()
    return {f"trial {seed}": adapting.decode(trial(seed)).probabilities for seed in (5, 0)}


def separated():
    found = aadkit.separate(microphones(), SOUND_RATE)
    assert found.scene["separated"].mean() > 0.5
    return {"talkers": found.talkers[KEPT], "streams": np.hstack(found.streams)[KEPT]}


def steered():
    """What ``aadkit steer`` writes: for placed talkers, for separated ones, and with a lag."""
    apart = aadkit.separate(microphones(), SOUND_RATE)
    mixed = replace(trial(0), streams=(), places=(), separated=apart)
    cases = {"placed": ("default", trial(0)), "separated": ("default", mixed)}
    cases |= {"lag": ("default-lag", trial(0)), "offline": ("ridge-mel", trial(0))}
    found = {}
    for case, (name, given) in cases.items():
        with tempfile.TemporaryDirectory() as folder, steering.claim_steering(Path(folder)) as out:
            row = steering.steer_into(decoder(name), Study.of(given), out, GainSettings()).iloc[0]
            for kind in ("mixture", "steered"):
                found[f"{case} {kind}"] = soundfile.read(Path(folder, row[kind]))[0][KEPT]
            found[f"{case} benefit"] = row[["attended_gain_db", "wrong_seconds"]].to_numpy(float)
    return found


def streamed():
    """The gains and the sound of ``decoder.stream()``, for placed talkers and for microphones."""
    cases = {
        "placed": (decoder().stream(places=PLACES), np.hstack(trial(0).streams)),
        "microphones": (decoder().stream(microphones=2), microphones()),
    }
    found = {}
    for case, (stream, sound) in cases.items():
        gains, heard = [], []
        for _, eeg, chunk in chunks(sound):
            stream.push(eeg, list(chunk.T) if case == "placed" else chunk)
            gains.append(stream.gains)
            heard.append(stream.sound)
        found |= {f"{case} gains": np.vstack(gains), f"{case} sound": np.vstack(heard)[KEPT]}
    return found


def live():
    """The gains of ``aadkit live`` and what it plays, with a loop in place of LSL and a device."""
    talkers = np.hstack(trial(0).streams)
    sound = AudioPath(
        BinauralPanner(PLACES, SOUND_RATE, 2), SOUND_RATE, 0.5, playback=PlaybackBuffer(talkers)
    )
    amplifier = StreamDescription("eeg", EEG_RATE, len(CHANNELS), CHANNELS)
    session = Session(decoder(), [amplifier], LiveSettings(), print, 0.0, sound)
    gains, heard = [], []
    for time, eeg, chunk in chunks(talkers):
        heard.append(sound.render(chunk[:, :0], time))
        update = session.step([(eeg, time + np.arange(len(eeg)) / EEG_RATE)], time + 0.1)
        gains.append(update.gains)
    return {"gains": np.vstack(gains), "sound": np.vstack(heard)[KEPT]}


CASES = {name: partial(decided, name) for name in DECODERS}
CASES |= {"adapt": adapted, "separate": separated, "steer": steered, "stream": streamed}
CASES |= {"live": live}

if __name__ == "__main__":
    stored = dict(np.load(FILE)) if FILE.exists() else {}
    for case in sys.argv[1:]:
        stored |= {f"{case}/{name}": np.float32(array) for name, array in CASES[case]().items()}
    np.savez_compressed(FILE, **stored)
