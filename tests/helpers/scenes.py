"""Talkers in rooms, and the measures by which their separation is judged."""

from functools import cache

import numpy as np
import soundfile
from scipy import signal

from aadkit.simulation import rooms
from aadkit.simulation.voices import Voice, speak

READERS = ("2033", "3080", "3331")


@cache
def voices(seconds, talkers=2, seed=0):
    """(time, talker) at 8 kHz."""
    rng = np.random.default_rng(seed)
    return np.column_stack(
        [speak(Voice.draw(rng, bool(k % 2)), seconds, rng)[0] for k in range(talkers)]
    )


def in_room(speech, places, reverberation=0.2, rate=8000):
    """(time, talker, ear) images in the simulator's room."""
    return heard(speech, rooms.responses(np.array(places), reverberation, rate))


def heard(speech, paths):
    return signal.oaconvolve(speech[..., None], paths, axes=0)[: len(speech)]


def read_speech(data, readers, seconds, start=0):
    """(time, talker) at 16 kHz, equally loud. A reader who runs out begins again."""
    files = [soundfile.read(data / f"sound/speech_{READERS[n]}.flac")[0] for n in readers]
    speech = np.column_stack(
        [np.resize(np.roll(x, -16000 * start), 16000 * seconds) for x in files]
    )
    return 0.03 * speech / speech.std(axis=0)


def measured(data, speech, places, room="office", turn=0, at=20):
    """Images in a measured room. The head turns right by ``turn`` degrees in 0.1 s."""
    paths = np.load(data / f"sound/{room}.npy").transpose(2, 0, 1)
    before, after = (heard(speech, paths[:, (np.add(places, 90) - d) // 5]) for d in (0, turn))
    turned = np.clip((np.arange(len(speech)) / 16000 - at) / 0.1, 0, 1)[:, None, None]
    return before + turned * (after - before)


def noisy(images, level=-15):
    mixture = images.sum(axis=1)
    noise = np.random.default_rng(0).standard_normal(mixture.shape)
    return mixture + noise * mixture.std() * 10 ** (level / 20)


def si_sdr(estimate, reference):
    """Le Roux et al. (2019), along the first axis."""
    target = reference * (estimate * reference).sum(axis=0) / np.square(reference).sum(axis=0)
    return 10 * np.log10(np.square(target).sum(axis=0) / np.square(estimate - target).sum(axis=0))


def gain(talkers, mixture, images, rate, start, stop=None, delay=0.005):
    """dB over the microphones, as a mean over talkers and ears."""
    late = int(delay * rate)
    rows = slice(round(start * rate), (round(stop * rate) if stop else len(mixture)) - late)
    plain = si_sdr(mixture[rows, None, :2], images[rows])
    return float(np.mean(si_sdr(talkers[late:][rows], images[rows]) - plain))


def during(seconds, start, stop, rate=16000):
    """(time,) factors that fade to 1 between two times."""
    time = np.arange(seconds * rate) / rate
    return np.clip(np.minimum(time - start, stop - time) / 0.05, 0, 1)


def panned(speech, angles):
    """Images from a mixing desk, with each talker from 0 (left) to 90 degrees (right)."""
    angles = np.radians(angles)
    return speech[..., None] * np.column_stack([np.cos(angles), np.sin(angles)]).round(12)


def on_wrong_output(talkers, images, rate, start, stop):
    """For each second in which a talker speaks, whether another output has more of them."""
    late, found = int(0.005 * rate), []
    usual = np.square(images).sum(axis=2).max(axis=1).mean()
    for second in range(start, stop):
        own = images[second * rate - late : (second + 1) * rate - late]
        shares = np.einsum("toe,tke->ko", talkers[second * rate : (second + 1) * rate], own)
        speaks = np.square(own).sum(axis=2).mean(axis=0) > 0.05 * usual
        found += (shares.argmax(axis=1) != np.arange(len(shares)))[speaks].tolist()
    return found
