"""The C runtime decides as the package does. These fail if one is changed without the other."""

import sys
from dataclasses import replace
from functools import partial
from importlib import import_module

import numpy as np
import pytest
from c_runtime import build, differences, in_c, in_python, study, usual_decoder
from places import ROOT
from planted import planted_trial, planted_trials
from scipy import signal
from talking import conversation, listening, table

import aadkit
from aadkit import Decoder
from aadkit.audio.gain_rules import Hold, Proportional
from aadkit.core.turns import Turns
from aadkit.frontend import blinks
from aadkit.simulation import faults

pytestmark = pytest.mark.slow

# float32 leaves differences of about 1e-6. Any slip of logic is far larger.
TOLERANCES = {"p": 1e-4, "nobody": 1e-4, "delay": 1e-5, "delay_error": 1e-5, "gain": 3e-3}


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build(usual_decoder(), tmp_path_factory.mktemp("c"))


def disagreements(found, expected):
    gaps, ranked = differences(found, expected), np.sort(expected.filter(regex="^p_"))
    lead = ranked[:, -1] - ranked[:, -2]
    gaps.loc[(lead > 1e-12) & (lead < TOLERANCES["p"]), "decoded"] = 0  # rounding may choose
    largest = gaps.max()
    return {name: gap for name, gap in largest.items() if not gap <= TOLERANCES.get(name, 1e-9)}


@pytest.fixture
def agree(program):
    def check(decoder, trial, **gain):
        expected = in_python(decoder, trial, **gain)
        assert disagreements(in_c(program, decoder, trial, **gain), expected) == {}
        return expected

    return check


def unseen():
    return study(trials=1, duration=60, seed=1)[0]


def with_sound(trial, change, rate=None):
    streams = tuple(change(np.array(stream), k) for k, stream in enumerate(trial.streams))
    return replace(trial, stream_sources=streams, stream_rate=rate or trial.stream_rate)


def overwritten(trial, start, stop, value=0.0, talkers=(0, 1)):
    def change(stream, k):
        if k in talkers:
            stream[round(start * trial.stream_rate) : round(stop * trial.stream_rate)] = value
        return stream

    return with_sound(trial, change)


def troubled(trial):
    """Many faults at once, for the cases that vary something else."""
    trial = faults.noisy(faults.flat(faults.blinking(trial), [2], 8, 20), [3], start=15, stop=25)
    return faults.flat(faults.lossy(trial), range(len(trial.channels)), 26.1, 28, np.nan)


def with_pops(trial):
    eeg, size = trial.eeg.copy(), trial.eeg.std()
    eeg[1000::900, 1] += 300 * size
    eeg[1400::2000] += 300 * size * np.arange(eeg.shape[1])
    return replace(trial, eeg_source=eeg)


EVERY = range(8)
FAULTS = {
    "none": lambda trial: trial,
    "late": partial(faults.late, seconds=0.1),
    "early": partial(faults.late, seconds=-0.06),
    "one flat": partial(faults.flat, columns=[2], start=15),
    "half flat": partial(faults.flat, columns=range(4), start=10, stop=40),
    "most flat": partial(faults.flat, columns=range(5), start=10, stop=30),
    "all flat": partial(faults.flat, columns=EVERY, start=15, stop=40),
    "all flat at first": partial(faults.flat, columns=EVERY, stop=20),
    "one missing at first": partial(faults.flat, columns=[1], stop=20, value=np.nan),
    "a long gap": partial(faults.flat, columns=EVERY, start=10.1, stop=33.3, value=np.nan),
    "short gaps": partial(faults.lossy, seconds=0.3, every=1.13),
    "one noisy": partial(faults.noisy, columns=[1]),
    "most noisy": partial(faults.noisy, columns=range(6), start=10),
    "most noisy throughout": partial(faults.noisy, columns=range(5)),
    "one faint": lambda trial: replace(trial, eeg_source=trial.eeg * [0.015, *[1] * 7]),
    "a rail": partial(faults.railed, column=3),
    "pops": with_pops,
    "drift": faults.drifting,
    "blinks": faults.blinking,
    "unrelated": faults.unrelated,
    "marked bad": lambda trial: replace(troubled(trial), bads=("Iz",)),
    "microvolts": lambda trial: replace(troubled(trial), eeg_source=1e6 * troubled(trial).eeg),
    "a tiny unit": lambda trial: replace(trial, eeg_source=1e-8 * faults.blinking(trial).eeg),
    "silence at first": partial(overwritten, start=0, stop=8),
    "silence later": partial(overwritten, start=10, stop=30),
    "one never speaks": partial(overwritten, start=0, stop=60, talkers=[1]),
    "lost sound": partial(overwritten, start=10, stop=12.2, value=np.nan, talkers=[0]),
    "sound with an offset": partial(with_sound, change=lambda sound, k: 32768 * (sound + 0.3)),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_with_each_fault(agree, fault):
    agree(usual_decoder(), FAULTS[fault](unseen()))


def frontend(**settings):
    return {"config": {"frontend": settings}}


SETTINGS = {
    "a hop of a window": {},
    "long windows": {"window": 5, "hop": 0.3},
    "a hop under a sample": {"window": 0.29, "hop": 0.01},
    "gaps between windows": {"window": 1 / 3, "hop": 3},
    "envelope": {"speech": "envelope"},
    "bands": {"speech": "gammatone"},
    "two electrodes": {"electrodes": 2},
    "one electrode": {"electrodes": 1},
    "no conversations": {"config": {"conversations": False}},
    "no delays": {"model": "default:max_delay=0"},
    "a fixed tracker": {"tracker": "default:switch_every=20,nobody=0"},
    "plain": frontend(noisy=0, centre=0, clip=0, active_level=False, scaling="channel"),
    "unscaled": frontend(scaling="none", order=3, reference="none"),
    "low-pass": frontend(band=(0, 9), rate=100),
    "earpieces": frontend(each_side=True),
}


@pytest.mark.parametrize("name", SETTINGS)
def test_with_other_settings(agree, name):
    agree(Decoder(**SETTINGS[name]).fit(study()), troubled(study(trials=1, seed=2)[0]))


@pytest.mark.parametrize(("eeg_rate", "rate"), [(64, 44100), (50, 16000), (499.7, 11025)])
def test_at_other_rates(agree, eeg_rate, rate):
    trial = with_sound(study()[0], lambda sound, k: signal.resample(sound, 30 * rate), rate)
    eeg = signal.resample(trial.eeg, round(29.99 * eeg_rate))  # the last window is just not whole
    agree(usual_decoder(), replace(trial, eeg_source=eeg, eeg_rate=eeg_rate))


def test_with_envelopes_that_go_negative_and_with_several_features(agree):
    centred = partial(with_sound, change=lambda stream, k: stream - stream.mean())
    # From any start but 0, the package scales its band-pass's first rounding up to a whole sample.
    wide = partial(with_sound, change=lambda stream, k: (stream - stream[0]) ** [1, 2])
    for change in (centred, wide):
        *trials, last = map(change, planted_trials(4, gain=0.2))
        agree(Decoder(hop=0.5).fit(trials), overwritten(last, 5, 6, np.nan, [1]))


def dinner():
    """Five talkers who leak, regroup, fall silent for over a minute, and are drowned in noise."""
    rng = np.random.default_rng(0)
    casts = [([(0, 2), (1, 3)], 70), ([(0, 1, 4), (2,)], 80), ([(3, 4)], 70), ([(0,), (4,)], 90)]
    acts = [table(groups, seconds, rng) for groups, seconds in casts]
    voices = np.hstack([np.pad(act, ((0, 5 - len(act)), (0, 0))) for act in acts])
    voices[:, 64 * 40 : 64 * 46] = 0
    streams = np.array(conversation(voices, rng, leak=-20))
    streams[:, 64 * 230 : 64 * 305] = 3 + 0.01 * rng.random((5, 64 * 75))
    return faults.lossy(listening(voices, {0, 2}, rng, 0.3, list(streams)), 12, 100)


@pytest.fixture(scope="module")
def guest():
    rng = np.random.default_rng(1)
    trials = [listening(table([(0,), (1,)], 30, rng), {n % 2}, rng, 0.3, trial=n) for n in range(4)]
    return Decoder(hop=0.5).fit(trials)


@pytest.mark.parametrize("rule", [Proportional(unsure=0.5), Hold(patience=3.2)], ids=repr)
def test_in_conversations_with_each_gain_rule(agree, guest, rule):
    expected = agree(guest, dinner(), gain_rule=rule, boost=12, ramp=2)
    assert (expected["group_1"] == expected["group_3"]).any() and (expected["group_1"] == 0).any()
    assert expected["gain_1"].max() == 12


def borderline(seed):
    """Three talkers and EEG, with many faults of random sizes around the detectors' limits."""
    rng = np.random.default_rng(seed)
    voices = table([(0, 2), (1,)], 90, rng)
    streams = np.array(conversation(voices, rng, rng.uniform(-15, 5), rng.uniform(-25, -5)))
    streams[rng.integers(3)] += 2 ** rng.uniform(0, 4)
    trial = listening(voices, {1}, rng, 0.3, list(streams))
    eeg = trial.eeg * 2 ** rng.uniform(-3, 3)
    for start in rng.integers(0, 88 * 64, 30) * np.arange(30).astype(bool):
        rows = slice(start, start + int(2 ** rng.uniform(2, 8)))
        factor = rng.choice([np.nan, 0, 2 ** rng.uniform(-7, -5), 2 ** rng.uniform(1, 5)])
        eeg[rows, rng.random(4) < rng.random()] *= factor
        eeg[rows.stop :] += np.isnan(factor) * rng.normal(size=4)
    return replace(trial, eeg_source=eeg)


@pytest.mark.parametrize("seed", range(20))
def test_near_the_limits_of_the_detectors(agree, guest, seed):
    agree(guest, borderline(seed))


def test_in_a_conversation_of_sound_with_dwell_stages(agree):
    decoder = usual_decoder()
    staged = decoder.with_tracker(decoder.parts.tracker.model_copy(update={"stages": 3}))
    expected = agree(staged, study("1+3", trials=1, duration=60, pause=8)[0])
    assert expected["group_1"].iloc[-1] == expected["group_3"].iloc[-1]


def test_a_newcomer_whose_first_score_is_only_rounding(agree):
    trial = study("1+3", "2+4", duration=90, trials=5, pause=8, seed=5)[4]
    assert np.flatnonzero(trial.streams[3])[0] / 8000 == pytest.approx(6.984, abs=1e-3)
    agree(usual_decoder(), trial)


def test_a_tracker_that_was_never_fitted_and_one_that_has_adapted(agree):
    decoder = usual_decoder()
    agree(decoder.with_tracker(type(decoder.parts.tracker)()), troubled(unseen()))
    (adapting := decoder.adapting()).decode(faults.late(unseen(), 0.05))
    assert adapting.parts.tracker.delays
    agree(adapting.with_tracker(adapting.parts.tracker), unseen())


@pytest.mark.parametrize("talkers", [2, 3])
def test_without_any_evidence_both_decode_the_first_talker(agree, talkers):
    trial = study(trials=1, talkers=talkers)[0]
    expected = agree(usual_decoder(), replace(trial, eeg_source=0 * trial.eeg))
    assert set(expected["decoded"]) == {1}


def test_minutes_of_digital_silence_are_no_evidence(agree):
    trial = overwritten(study(trials=1, duration=120)[0], 20, 110)
    nobody = agree(usual_decoder(), trial).set_index("time")["nobody"]
    assert nobody[110] < nobody[25] + 0.2


def test_a_stored_model_of_the_last_release(agree):
    decoder = Decoder.load(ROOT / "tests/fixtures/0.2.0/default.aad")
    inputs, rng = decoder.inputs, np.random.default_rng(0)
    eeg = rng.standard_normal((round(30 * inputs.eeg_rate), len(inputs.recorded)))
    streams = list(rng.random((inputs.talkers, round(30 * inputs.stream_rate))))
    trial = aadkit.Trial(
        eeg, inputs.eeg_rate, streams, inputs.stream_rate, channels=inputs.recorded
    )
    agree(decoder, troubled(trial))
    assert decoder.parts.tracker.faintest == 0


def test_an_hour_does_not_drift(agree):
    trial = planted_trial(9, seconds=3600, gain=0.1, rate=100)
    trial = faults.flat(faults.late(trial, 0, 0.1), range(8), 1000, 1700, np.nan)
    agree(Decoder(hop=0.7).fit(planted_trials(4, gain=0.1, rate=100)), trial)


def test_on_real_recordings(agree, real):
    *trials, last = aadkit.load(real / "dtu/trials.csv", subjects=["S01"])[:5]
    decoder = Decoder().fit(trials)
    for trial in (last, troubled(faults.drifting(last)), faults.noisy(last, range(20), 10)):
        agree(decoder, trial)


DECODING = [
    *(f"frontend.{name}" for name in ("gaps", "resample", "amplitudes", "bad_channels")),
    *(f"frontend.{name}" for name in ("blinks", "filters", "eeg", "interpolation")),
    *(f"frontend.speech.{name}" for name in ("gammatone", "onsets", "activity", "conversations")),
    *(f"trackers.{name}" for name in ("calibrated", "likelihood", "chain", "strength")),
    "core.turns",
]


def constants():
    """The name and the value of each real number that those modules define or import, but for
    those that set the number of bands, which a fitted model fixes."""
    modules = [import_module(f"aadkit.{name}") for name in DECODING]
    found = {(k, v) for m in modules for k, v in vars(m).items() if type(v) is float}
    return {(k, v) for k, v in found if k not in ("_LOWEST", "_HIGHEST", "_ERB_SPACING")}


def change_constants(monkeypatch, chosen, factor):
    for module in [m for name, m in sys.modules.items() if name.startswith("aadkit.")]:
        for name, value in list(vars(module).items()):
            if type(value) is float and (name, value) in chosen:
                monkeypatch.setattr(module, name, value * factor)
            elif hasattr(value, "cache_clear"):
                monkeypatch.setattr(module, name, value.__wrapped__)
    monkeypatch.setattr(Turns.in_windows, "__defaults__", (aadkit.core.turns.ECHO_SECONDS,))


@pytest.mark.parametrize("factor", [0.8, 1.2])
def test_the_runtime_follows_every_constant(agree, guest, monkeypatch, factor):
    cases = [(usual_decoder(), with_pops(troubled(unseen()))), (guest, dinner())]
    cases += [(guest, borderline(seed)) for seed in range(6)]
    before = [in_python(*case) for case in cases]
    assert len(constants()) > 60
    change_constants(monkeypatch, constants(), factor)
    for case, earlier in zip(cases, before, strict=True):
        assert disagreements(agree(*case), earlier)["p"] > 10 * TOLERANCES["p"]


def test_a_small_change_of_logic_is_noticed(program, monkeypatch):
    decoder, trial = usual_decoder(), troubled(unseen())
    monkeypatch.setattr(blinks, "_polarity", lambda samples: np.sign(samples[:, :1]))
    assert "p" in disagreements(in_c(program, decoder, trial), in_python(decoder, trial))
