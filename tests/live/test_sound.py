"""Live sound on a pretend clock, and then through real PortAudio on a card without hardware."""

import re
import signal
import uuid

import numpy as np
import pandas as pd
import pytest
import soundfile
from loopback import Card, programs, wait_for

import aadkit
from aadkit.audio.panning import BinauralPanner
from aadkit.live.audio_path import AudioPath, PlaybackBuffer
from aadkit.live.session import LiveSettings, Session
from aadkit.live.sources import StreamDescription

pytestmark = pytest.mark.slow
needs_card = pytest.mark.skipif(not Card.installed, reason="PulseAudio is not installed")


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("room")
    size = {"subjects": 1, "trials": 3, "duration": 40, "channels": 8, "switch_every": 0}
    manifest = aadkit.simulate(folder, **size, strength=12, room=0.2)
    aadkit.Decoder().fit(aadkit.load(manifest, sound="streams")[1:]).save(folder / "m.aad")
    return folder


def test_the_attended_talker_is_raised_and_a_stall_leaves_the_sound_neutral(study):
    trial, decoder = aadkit.load(study, sound="streams")[0], aadkit.Decoder.load(study / "m.aad")
    speech, eeg = np.hstack(trial.streams), StreamDescription("eeg", 128, 8, trial.channels)
    sound = AudioPath(BinauralPanner((), 8000, 2), 8000, 0.25, playback=PlaybackBuffer(speech))
    session, heard = Session(decoder, [eeg], LiveSettings(), print, 0.0, sound), []
    for n in range(120):
        heard.append(sound.render(np.zeros((1000, 0)), 50 + n / 8))
        if n < 80:  # and then the decoding stalls
            rows = np.arange(16 * n, 16 * n + 16)
            session.step([(trial.eeg[rows], 50 + rows / 128)], n / 8)
    heard, attended = np.concatenate(heard)[:, 0], trial.attention.talkers[0]
    for second, boost in [(9, 9), (14, 0)]:
        rows = slice(8000 * second, 8000 * (second + 1))
        gains = 20 * np.log10(np.linalg.lstsq(speech[rows], heard[rows])[0] / 0.25)
        assert gains[attended] - gains[1 - attended] == pytest.approx(boost, abs=0.1)
        assert 10 * np.log10(np.mean(10 ** (gains / 10))) == pytest.approx(0, abs=0.5)


@pytest.fixture
def card():
    with Card() as card:
        yield card


@pytest.fixture
def start(card, tmp_path):
    with programs(tmp_path, card.environment) as start:
        yield start


@needs_card
def test_microphones_reach_the_ears_and_a_vanished_device_comes_back(study, card, start, tmp_path):
    name, mixture = uuid.uuid4().hex, study / "audio/story01_microphones.wav"
    start("replay", study / "trials.csv", "--eeg", name, "--talker", f"{name}-unused")
    options = ["--microphones", 2, "--sound-rate", 16000, "--out", tmp_path / "log.csv"]
    live, log = start("live", study / "m.aad", "--eeg", name, *options, fresh=True)
    wait_for(lambda: "Sound:" in log.read_text(), 90)
    card.record(tmp_path / "ears.raw")
    card.play(mixture)
    found = wait_for(lambda: re.search(r"talkers at (\S+)° and (\S+)°", log.read_text()), 40)
    assert list(map(float, found.groups())) == pytest.approx([-45, 45], abs=10)
    wait_for(lambda: pd.read_csv(tmp_path / "log.csv")["valid"].any())
    card.unplug()
    heard = np.fromfile(tmp_path / "ears.raw", np.float32)
    assert 0.2 < heard.std() / soundfile.read(mixture)[0].std() < 1.1
    wait_for(lambda: "has stopped" in log.read_text())
    card.plug_in()
    wait_for(lambda: "is back" in log.read_text())
    live.send_signal(signal.SIGTERM)
    assert live.wait(20) == 0 and "dropouts" in log.read_text()
    assert "Traceback" not in log.read_text()


@needs_card
def test_talker_files_are_played_at_their_places_until_they_end(study, card, start, tmp_path):
    name, files = uuid.uuid4().hex, []
    for k, level in [(1, 1), (2, 0)]:
        wave = soundfile.read(study / f"audio/story01_talker{k}.wav")[0][:32000]
        soundfile.write(tmp_path / f"{k}.wav", level * wave, 8000)
        files += ["--talker-file", tmp_path / f"{k}.wav"]
    start("replay", study / "trials.csv", "--eeg", name, "--talker", f"{name}-unused")
    card.record(tmp_path / "ears.raw")
    live, log = start("live", study / "m.aad", "--eeg", name, *files, "--sound-rate", 16000)
    assert live.wait(90) == 0 and "Published" in log.read_text()
    left, right = np.fromfile(tmp_path / "ears.raw", "2f4").std(axis=0)
    assert left > 1.2 * right > 0


@needs_card
def test_devices_are_listed_and_a_wrong_one_is_named(study, start):
    files = [
        word for k in (1, 2) for word in ("--talker-file", study / f"audio/story01_talker{k}.wav")
    ]
    listing, table = start("devices")
    wrong, said = start("live", study / "m.aad", *files, "--output-device", "Studio 9")
    assert listing.wait(60) == 0 and re.search(r"0 +default +ALSA", table.read_text())
    assert wrong.wait(60) == 1
    assert re.search(r"no sound output 'Studio 9'.*0: default", said.read_text())
