import subprocess
import sys
import tracemalloc
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from marks import slow_but
from planted import planted_trial, small_decoder

from aadkit import Decisions, Decoder, InputError, Trial
from aadkit.models import MODELS
from aadkit.simulation import faults
from aadkit.trackers import TRACKERS

BOUNDED = [name for name, kind in TRACKERS.items() if np.isfinite(kind().lookahead)]
PAIRS = [(model, "hmm") for model in MODELS if model != "default"]
PAIRS += [("default", tracker) for tracker in BOUNDED]
PAIRS += [("escnet", "sgad"), ("adapting", "default"), ("default", "default:lag=1")]


@cache
def recording(seed):
    """Audio at an awkward rate, and EEG with a large offset and every kind of fault."""
    trial, rng = planted_trial(seed, seconds=24, rate=250), np.random.default_rng(seed)
    sounds = [np.repeat(s[:, 0], 18) * rng.standard_normal(24 * 4500) for s in trial.streams]
    trial = faults.unrelated(faults.drifting(faults.late(trial, 0.06 * (seed == 2))), 18)
    trial = faults.flat(faults.flat(trial, [0], 0, 3), [3], 4, 5.5, np.nan)
    trial = faults.lossy(
        faults.flat(faults.noisy(trial, [5], 900, 7, 9), range(8), 11, 12.5, np.nan)
    )
    trial = faults.railed(trial, 6) if seed == 2 else trial
    return replace(trial, streams=sounds, stream_rate=4500, audio=True)


@cache
def fitted(model, tracker):
    spec = "sgad:epochs=1" if tracker == "sgad" else tracker
    decoder = small_decoder(model.replace("adapting", "default"), tracker=spec, epochs=1, hop=0.3)
    return decoder.fit([recording(0), recording(1)])


def unused(model, tracker):
    return fitted(model, tracker).adapting() if model == "adapting" else fitted(model, tracker)


@cache
def offline(model, tracker):
    return unused(model, tracker).decode(recording(2))


@pytest.mark.parametrize(("model", "tracker"), slow_but([("default", "default")], PAIRS))
@settings(max_examples=4)
@given(seed=st.integers(0, 999), pushes=st.integers(1, 150))
def test_any_chunking_gives_the_offline_result(model, tracker, seed, pushes):
    trial, rng = recording(2), np.random.default_rng(seed)
    pieces = [
        np.split(series, np.sort(rng.integers(len(series), size=pushes - 1)))
        for series in (trial.eeg, *trial.streams)
    ]
    stream = unused(model, tracker).stream()
    parts = [stream.push(eeg, speech) for eeg, *speech in zip(*pieces, strict=True)]
    found, expected = Decisions.join([*parts, stream.finish()]), offline(model, tracker)
    assert found.time.tolist() == expected.time.tolist()
    assert found.valid.tolist() == expected.valid.tolist() and not found.valid.all()
    np.testing.assert_allclose(found.probabilities, expected.probabilities, atol=1e-5, rtol=0)
    for name, series in expected.extras.items():
        np.testing.assert_allclose(found.extras[name], series, atol=1e-4, rtol=0)


def test_a_decision_comes_with_the_sample_that_completes_its_window():
    stream, trial = fitted("default", "hmm").stream(), recording(2)
    assert len(stream.push(trial.eeg[:249], trial.streams)) == 0
    assert stream.push(trial.eeg[249:250], [None, None]).time.tolist() == [1.0]


@pytest.mark.slow
@pytest.mark.parametrize("adapt", [False, True])
def test_memory_stays_flat(adapt):
    decoder, trial = fitted("default", "default"), recording(2)
    stream, held = (decoder.adapting() if adapt else decoder).stream(), []
    tracemalloc.start()
    for _ in range(8):
        stream.push(trial.eeg, trial.streams)
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert max(held[4:]) < max(held[:4]) + 65_000


@pytest.mark.parametrize("lag", [0, 2])
def test_another_tracker_goes_on_as_if_it_had_been_there_from_the_start(lag):
    decoder = Decoder(tracker=f"default:lag={lag}").fit([planted_trial(n) for n in range(3)])
    trial, steady = planted_trial(5), list(decoder.parts.tracker.sweep().values())[-1]
    stream, parts = decoder.stream(), []
    for rows in (slice(0, 640), slice(640, None)):
        parts.append(stream.push(trial.eeg[rows], [own[rows] for own in trial.streams]))
        stream.change_tracker(steady)
    after, expected = (
        Decisions.join([parts[1], stream.finish()]),
        decoder.with_tracker(steady).decode(trial),
    )
    np.testing.assert_allclose(
        after.probabilities, expected.probabilities[len(parts[0]) :], atol=1e-5
    )


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ({"tracker": "viterbi"}, "hmm-lag"),
        ({"config": {"frontend": {"zero_phase": True}}}, "zero_phase"),
    ],
)
def test_a_decoder_that_looks_ahead_without_bound_is_refused(options, remedy):
    with pytest.raises(InputError, match=remedy):
        Decoder(**options).fit([planted_trial(0)]).stream()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"bads": ["Cz"]}, "bad channels.*Cz"),
        ({"channels": [*"12345678", "8"]}, "argument channels.*8"),
        ({"stream_rate": 64}, "waveform, not an envelope"),
        ({"steer": True, "places": 60}, "places"),
    ],
)
def test_a_format_that_a_trial_would_refuse_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        fitted("default", "hmm").stream(**arguments)


def test_a_wrong_chunk_is_refused_and_nothing_is_lost():
    decoder, trial = fitted("default", "hmm"), recording(2)
    stream = decoder.stream()
    with pytest.raises(InputError, match=r"\(time, 1\)"):
        stream.push(trial.eeg, [trial.streams[0], np.zeros((9, 2))])
    found = stream.push(trial.eeg, trial.streams)
    np.testing.assert_allclose(found.probabilities, decoder.decode(trial).probabilities, atol=1e-5)


def test_the_latency_budget_matches_a_measured_delay():
    decoder = Decoder("ridge", config={"frontend": {"scaling": "none"}}).fit(
        [planted_trial(0, rate=250)]
    )
    budget = decoder.latency()
    assert (budget["window"], budget["lags"], budget["lookahead"]) == (1, 0.375, 0)
    time = np.arange(2500) / 250
    burst = np.exp(-0.5 * ((time - 5) / 0.5) ** 2) * np.sin(2 * np.pi * 4 * time)
    power = (
        decoder.parts.scorer.frontend.run(
            Trial(np.outer(time, range(8)), 250, [burst] * 2, 250)
        ).speech[:, 0, 0]
        ** 2
    )
    centre = np.average(np.arange(len(power)) / 64, weights=power)
    assert centre - 5 == pytest.approx(budget["resampling"] + budget["filters"], abs=0.003)


@pytest.mark.slow
def test_the_default_decoder_streams_without_torch(tmp_path):
    fitted("default", "default").save(tmp_path / "m.aad")
    script = "import aadkit, sys; aadkit.Decoder.load(sys.argv[1]).latency()"
    script += "; print('torch' in sys.modules)"
    assert (
        subprocess.check_output([sys.executable, "-c", script, tmp_path / "m.aad"]).strip()
        == b"False"
    )
