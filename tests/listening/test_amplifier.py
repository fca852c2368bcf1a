"""Streams that cannot serve as they are, over LSL on loopback."""

import uuid

import pytest
from amplifiers import LiveAmp
from loopback import wait_for

from aadkit.core.errors import InputError
from aadkit.listening.amplifier import Amplifier
from aadkit.live.identity import Wanted


class OnItsOwnClock(LiveAmp):
    offset = 1000

    def push(self, outlet, samples, true):
        outlet.push_chunk(samples, (true + self.offset).tolist())


class AtHalfItsRate(LiveAmp):
    def push(self, outlet, samples, true):
        outlet.push_chunk(samples[::2])


def pulled(amplifier):
    return amplifier.pull(amplifier.clock())


def test_samples_on_another_clock_are_refused_for_as_long_as_they_are(pylsl):
    with OnItsOwnClock(pylsl) as source:
        amplifier = Amplifier(Wanted(source.name), network=False)
        assert "far from LSL's clock" in wait_for(lambda: pulled(amplifier) or amplifier.refusal)
        source.offset = 0
        wait_for(lambda: pulled(amplifier))
        assert not amplifier.refusal


def test_a_rate_that_is_not_the_declared_one_is_told(pylsl, monkeypatch):
    monkeypatch.setattr("aadkit.listening.amplifier._COUNTED_SECONDS", 3)
    with AtHalfItsRate(pylsl) as source:
        amplifier = Amplifier(Wanted(source.name), network=False)
        assert "says 500 Hz, but delivers" in wait_for(
            lambda: pulled(amplifier) and amplifier.notice
        )


def test_sound_is_not_taken_for_eeg(pylsl):
    outlet = pylsl.StreamOutlet(pylsl.StreamInfo(name := uuid.uuid4().hex, "Audio", 2, 8000))
    with pytest.raises(InputError, match=f"{name}: its type is Audio.* Choose the EEG's stream"):
        Amplifier(Wanted(name), network=False)
    assert not outlet.have_consumers()
