"""Only EEG is decoded, the user is told, and a cap is known as a whole."""

from dataclasses import replace

import labs
import mne
import numpy as np
import pytest
from labs import EEG, NAMES, RATE, Session, manifest, saved
from planted import accuracy, planted_trial, planted_trials
from scipy.io import savemat

import aadkit
from aadkit import Decoder, InputError, Trial
from aadkit.core.study import Study
from aadkit.frontend.data_warnings import stimulus_artifact_warnings
from aadkit.frontend.stimulus_artifacts import stimulus_artifact_channels
from aadkit.io.eeg import montages
from aadkit.io.eeg.channel_types import named_kind
from aadkit.pipeline.fitting import survey
from aadkit.simulation import faults

OTHERS = (
    "AUD,Audio L,audio_in,Mic,Sound,StimTrak,Envelope,Erg1,EXG3,hEOG,VEO,IO1,EOG horizontal,ECG,"
    "EMG1,Counter,Packet Counter,Sample Index,Battery Level,Validation Indicator,AccX,ACC_Y,"
    "Accelerometer Z,Gyroscope X,GYROY,x_dir,Z,Q0,CQ_AF3,Right AUX,AUX_1,Photodiode,GSR1,Resp,"
    "STI 014,TRG,Status,Marker,Timestamp,Analog Channel 0,LeftAudio,StimAudio,Line In,Ergo1,EX1,"
    "PacketCounter,LSLTime,EventCode,Alpha_TP9,POW.AF3.Theta,EEG.RawCq,attended"
)
SCALP = "EXG Channel 0,EEG 001,EEG Fpz-Cz,EEG.AF3,RAW_TP9,Ch1,L4a,R8,ELA,ERG,M1,A2,CB1,REF,Cz..,17"


def montage(name):
    return mne.channels.make_standard_montage(name)


def test_names_tell_what_is_not_eeg():
    assert [name for name in OTHERS.split(",") if not named_kind(name)] == []
    standard = (m for m in mne.channels.get_builtin_montages() if not m.startswith("artinis"))
    names = {*SCALP.split(","), *(name for m in standard for name in montage(m).ch_names)}
    assert [name for name in names if named_kind(name)] == []


@pytest.mark.parametrize("name", sorted(set(labs.WRITERS) - {"s.txt"}))
def test_what_is_not_eeg_is_left_out_and_named(name, tmp_path):
    session = Session().adding("AUD", EEG[::-1, 0]).adding("Battery", EEG[::-1, 1])
    path = manifest(tmp_path, saved(tmp_path, name, session), {"eeg_start": 2})
    (trial,) = aadkit.load(path)
    assert trial.channels == NAMES
    assert {"AUD": "sound", "Battery": "device"}.items() <= trial.left_out.items()


@pytest.mark.parametrize("name", ["s.xdf", "s.set"])
def test_a_files_own_types_count(name, tmp_path):
    saved(tmp_path, name, Session(), types=("EEG",) * 6 + ("Audio", "EOG"))
    trial = aadkit.load(manifest(tmp_path, name))[0]
    assert (trial.channels, trial.left_out) == (NAMES[:6], {"C3": "sound", "C4": "eyes"})


def test_every_command_and_the_report_say_so(cli, tmp_path):
    path = manifest(tmp_path, saved(tmp_path, "s.vhdr", Session().adding("AUD", EEG[::-1, 0])))
    quick = ["--model", "ridge", "--tracker", "window"]
    for words in [
        ["inspect", path],
        ["fit", path, *quick, "--out", tmp_path / "m.aad"],
        ["decode", tmp_path / "m.aad", path, "--out", tmp_path / "d.csv"],
        ["evaluate", path, *quick, "--no-controls", "--jobs", 1, "--out", tmp_path / "out"],
    ]:
        assert "left out: AUD (sound)" in cli(*words)
    assert "left out: AUD (sound)" in (tmp_path / "out" / "report.html").read_text("utf-8")


def test_an_arrays_named_columns_follow_the_same_rule(tmp_path):
    np.save(tmp_path / "s.npy", EEG[: 10 * RATE])
    names = " ".join([*NAMES[:7], "AUD"])
    trial = aadkit.load(manifest(tmp_path, "s.npy", {"channels": names}, eeg_rate=RATE))[0]
    assert trial.bads == ("AUD",)


def leaking(seed, share=1.0):
    trial = planted_trial(seed, switch=False, gain=3, channels=8)
    trial.eeg[:, 2] += 10 * share * trial.streams[seed % 2][:, 0]
    return trial


def sound_alone(seed):
    """No response, and the attended talker on the third channel."""
    trial = planted_trial(seed, switch=False, gain=0, seconds=40, channels=8)
    trial.eeg[:, 2] += 5 * trial.streams[seed % 2][:, 0]
    return replace(trial, channels=NAMES)


def test_a_copy_of_the_sound_under_any_name_is_left_out(caplog, tmp_path):
    trials = [leaking(seed) for seed in range(3)]
    assert Decoder("ridge", tracker="window").fit(trials).channels == tuple("1245678")
    assert "3: in 3 trial(s) this follows a talker" in caplog.text and "left out" in caplog.text
    trials = [sound_alone(seed) for seed in range(4)]
    results = aadkit.evaluate(trials, tmp_path, model="ridge", tracker="window", controls=False)
    assert results.summary["accuracy"].item() < 0.62
    assert any("copy of the sound" in w and "left out" in w for w in results.warnings)
    assert set(aadkit.responses(trials).trf["channel"]) == set(NAMES) - {NAMES[2]}


def test_a_prior_does_not_bring_a_copy_of_the_sound_back():
    prior = Decoder().fit(planted_trials(3, lag=0.05, channels=8))
    trials = [replace(sound_alone(seed), channels=()) for seed in range(10, 14)]
    decoder, other = Decoder().fit(trials[:3], prior=prior), trials[3].eeg.copy()
    other[:, 2] = trials[0].eeg[:, 2]
    scores = [decoder.evidence(t).scores for t in (trials[3], replace(trials[3], eeg=other))]
    np.testing.assert_array_equal(*scores)


@pytest.mark.parametrize("how", ["settings", "picks", "named file", "array"])
def test_a_copy_of_the_sound_is_used_only_if_it_is_asked_for(caplog, tmp_path, how):
    trial, config = sound_alone(0), {"frontend": {"channels": NAMES}} if how == "settings" else {}
    trial.eeg[:, 2] *= 100
    raw = mne.io.RawArray(trial.eeg.T * 1e-6, mne.create_info(NAMES, 64, "eeg"), verbose="error")
    if how == "picks":
        trial = Trial.from_raw(raw, trial.streams, 64, 0, picks=NAMES)
    elif how != "settings":
        raw.save(tmp_path / "s_eeg.fif", verbose="error")
        for name, samples in zip("sab", [trial.eeg, *trial.streams], strict=True):
            np.save(tmp_path / f"{name}.npy", samples)
        eeg = "s.npy" if how == "array" else "s_eeg.fif"
        (tmp_path / "trials.csv").write_text(
            "subject,trial,eeg,eeg_rate,stream_1,stream_2,stream_rate,attended,channels\n"
            f"1,1,{eeg},64,a.npy,b.npy,64,1,{' '.join(NAMES)}\n"
        )
        trial = aadkit.load(tmp_path / "trials.csv")[0]
    decoder = Decoder("ridge", tracker="window", config=config).fit([trial])
    assert (NAMES[2] in decoder.channels) == ("asked for" in caplog.text) == (how != "array")


def test_sound_that_every_channel_picks_up_is_refused():
    trial = sound_alone(0)
    trial.eeg[:] += 3 * trial.streams[0]
    with pytest.raises(InputError, match="carries the sound"):
        Decoder("ridge", tracker="window").fit([trial])


def test_a_strong_response_is_no_copy_even_if_the_eeg_is_early(manifest):
    trials = [faults.late(trial, -0.1) for trial in aadkit.load(manifest)]
    assert not stimulus_artifact_warnings(survey(Study.of(trials)))


def test_a_trial_with_few_channels_does_not_cost_the_others_theirs(tmp_path):
    def trial_of(seed, kept=slice(None)):
        trial = planted_trial(seed, switch=False)
        trial.eeg[:, :3] = np.random.default_rng(seed).standard_normal((len(trial.eeg), 3))
        return replace(trial, eeg=trial.eeg[:, kept], channels=NAMES[kept])

    trials = [trial_of(0, slice(3)), *map(trial_of, range(1, 5))]
    Decoder("ridge", tracker="window").fit(trials).save(tmp_path / "model.aad")
    decoder = Decoder.load(tmp_path / "model.aad")
    assert decoder.channels == NAMES and accuracy(decoder, [trial_of(9)]) > 0.9
    marked = replace(trial_of(0), bads=NAMES[3:])
    np.testing.assert_allclose(*(decoder.evidence(t).scores for t in (trials[0], marked)))
    assert accuracy(decoder, [trial_of(9, slice(1, None))]) > 0.9
    quick = {"model": "ridge", "tracker": "window", "controls": False}
    windows = aadkit.evaluate(trials, tmp_path / "out", **quick).table("windows")
    right = (windows["decoded"] == windows["attended"]).groupby(windows["trial"]).mean()
    assert len(right) == 5 and right.drop("0").min() > 0.85


@pytest.mark.parametrize("kind", ["early", "late", "gaps", "a spike"])
def test_a_copy_of_the_sound_need_not_be_clean(kind):
    trial = planted_trial(0, seconds=30, gain=0.1)
    copy = np.roll(trial.streams[1][:, 0], {"early": -8, "late": 5}.get(kind, 0)) + 1e4
    copy[600:700] = np.nan if kind == "gaps" else copy[600:700]
    copy[999] += 500 * (kind == "a spike")
    trial.eeg[:, 3] = copy
    assert stimulus_artifact_channels(trial) == ("4",)


def test_a_waveform_on_a_channel_is_found_by_its_loudness():
    trial, rng = planted_trial(0, seconds=30, rate=512, gain=0), np.random.default_rng(0)
    sounds = [np.repeat(s[:, 0], 16) * rng.standard_normal(16 * len(s)) for s in trial.streams]
    trial.eeg[:, 5] = sounds[1][::16]
    assert stimulus_artifact_channels(Trial(trial.eeg, 512, sounds, 8192)) == ("6",)


def test_no_brain_is_taken_for_a_copy_of_the_sound(manifest, real):
    trials = [*planted_trials(4, gain=30), *aadkit.load(real / "dtu" / "segments.csv")[::6]]
    assert not any(map(stimulus_artifact_channels, trials)) and not stimulus_artifact_warnings(
        survey(aadkit.load(manifest))
    )


def test_columns_without_names_must_be_as_many_in_every_trial():
    trials = [planted_trial(0), planted_trial(1, channels=7), planted_trial(2, channels=9)]
    with pytest.raises(InputError, match=r"has 7 columns and that of .* has 8"):
        Decoder("ridge").fit(trials[:2])
    with pytest.raises(InputError, match="9 columns without names"):
        Decoder("ridge", tracker="window").fit(trials[:1]).decode(trials[2])


@pytest.mark.parametrize("name", ["biosemi128", "biosemi256", "GSN-HydroCel-128"])
def test_a_numbered_cap_is_known_as_a_whole(name):
    names = montage(name).ch_names
    assert montages.recognise(names) == montages.recognise(names[3:]) == name
    assert (
        montages.locate(dict.fromkeys(names[:32]))
        == montages.locate(dict.fromkeys(names[:96]))
        == {}
    )


def test_channels_that_are_counted_through_are_not_the_central_row():
    assert not montages.recognise([f"C{n}" for n in range(1, 9)])


def test_fieldtrips_header_gives_types_and_its_fields_may_be_variables(tmp_path):
    labels, kinds = np.array(NAMES, object), np.array(["unknown"] * 7 + ["eog"], object)
    fields = {"label": labels, "trial": EEG.T, "fsample": RATE}
    savemat(tmp_path / "s.mat", fields | {"hdr": {"label": labels, "chantype": kinds}})
    assert aadkit.load(manifest(tmp_path, "s.mat", {"eeg_start": 2}))[0].left_out == {"C4": "eyes"}


def reference_of(names, positions=None, reference="mastoids"):
    trial = replace(planted_trial(0, seconds=6, channels=len(names)), channels=names)
    config = {"frontend": {"reference": reference}}
    decoder = Decoder("ridge:max_lag=0.02", tracker="window", config=config)
    return decoder.fit([replace(trial, positions=positions or {})]).inputs.reference


def test_only_many_electrodes_that_lie_apart_are_averaged_by_default():
    spread = ("Fz", "C3", "Cz", "C4", "Pz", "PO7", "Oz", "PO8")
    patch = ("F1", "Fz", "F2", "FC1", "FCz", "FC2", "C1", "Cz", "C2")
    assert reference_of(spread, reference="auto") == spread
    assert reference_of(patch, reference="auto") == reference_of(spread[:5], None, "auto") == ()
    assert reference_of(patch[:3], reference="average") == patch[:3]


@pytest.mark.parametrize(("count", "chosen"), [(3, None), (6, None), (10, 3)])
def test_a_response_that_a_few_electrodes_share_is_kept(count, chosen):
    def trial_of(seed):
        trial = planted_trial(seed, channels=1)
        own = 0.3 * np.random.default_rng([seed, 1]).standard_normal((len(trial.eeg), count))
        return replace(trial, eeg=trial.eeg + own, channels=[f"EL{n}" for n in range(count)])

    decoder = Decoder("ridge", electrodes=chosen).fit(list(map(trial_of, range(3))))
    assert accuracy(decoder, [trial_of(8), trial_of(9)]) > 0.85


def test_the_mastoids_are_found_by_place_and_not_by_name():
    biosemi = montage("biosemi128")
    places = biosemi.get_positions()["ch_pos"]
    left, right = (places[name] for name in reference_of(biosemi.ch_names))
    assert left[0] < -0.06 and right[0] > 0.06 and max(*left[1:], *right[1:]) < 0.01
    assert len(reference_of(biosemi.ch_names[:32])) == 32  # an unknown cap: the average
    assert reference_of(["Fz", "Cz", "A1", "A2"]) == ("A1", "A2")
    own = {"a": (0, 0, 9), "b": (-8, -3, -3), "c": (0, 9, 0), "d": (8, -3, -3)}
    assert reference_of(list(own), own) == ("b", "d")


def test_a_files_positions_stand_over_names(tmp_path):
    raw = Session().raw().set_montage("colin27_1020")
    raw.rename_channels({"T7": "T8", "T8": "T7"}).save(tmp_path / "s_eeg.fif", verbose="error")
    trial = aadkit.load(manifest(tmp_path, "s_eeg.fif"))[0]
    assert (
        montages.locate(trial.positions)["T7"][0]
        > 0
        > montages.locate(dict.fromkeys(NAMES))["T7"][0]
    )
