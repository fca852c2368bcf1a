"""The readers of AV-GC-AAD, KUL, DTU and CND, on miniatures with a known answer."""

import pickle
import struct

import numpy as np
import pytest
from miniatures import avgc, cnd, dtu, kul
from miniatures.matfiles import VERSIONS, write_mat

import aadkit
from aadkit.core.errors import InputError

both_versions = pytest.mark.parametrize("version", VERSIONS)
MINIATURES = {"avgc": avgc, "kul": kul, "dtu": dtu, "cnd": cnd}


def heard(trial, attended=True):
    """The samples of the stream that the labels point to, or of the other one."""
    streams = np.hstack(trial.streams)
    rows = np.arange(len(streams))
    labels = trial.attention.at(rows / trial.stream_rate)
    return streams[rows, labels if attended else 1 - labels]


def assert_planted(trial, eeg, attended, ignored):
    count = len(trial.streams[0])
    np.testing.assert_allclose(trial.eeg, eeg, atol=1e-5)
    np.testing.assert_allclose(heard(trial), attended[:count], atol=1e-9)
    np.testing.assert_allclose(heard(trial, False), ignored[:count], atol=1e-9)


def assert_decodes(study, switch=8):
    decoder = aadkit.Decoder("ridge", tracker="window").fit(study[:3])
    decisions = decoder.decode(study[3])
    hits = decisions.decoded == study[3].attention.dominant(decisions.time, 1.0)
    assert hits[decisions.time <= switch].mean() > 0.8
    assert hits[decisions.time > switch].mean() > 0.8


@both_versions
def test_avgc_by_side(tmp_path, version, caplog):
    study = aadkit.load(tmp_path, **avgc.write(tmp_path, version))
    assert (study.dataset, study.subjects) == ("avgc", ["sub01", "sub16"])
    for k, trial in enumerate(study.select("sub01")):
        assert_planted(trial, *avgc.truth(1, k))
        first = int(avgc.SIDES[k] == "right")
        assert trial.attention.talkers == (first, 1 - first)
        assert trial.attention.onsets == (0, avgc.SWAP)
        assert trial.stimulus == f"a_b {k}_10min+één {k}_10min"
        assert (trial.channels, trial.bads) == (tuple(avgc.SCALP), ())
    assert (study[1].trial, study[1].condition) == ("FixedVideo1", "FixedVideo")
    assert "disagrees" not in caplog.text
    short = study.select("sub16")
    assert (short[0].channels, short[0].bads) == (("Fp1", "P1", "P7", "PO7", "Oz", "Cz"), ("P1",))
    np.testing.assert_allclose(short[0].eeg[:, 3], avgc.truth(16, 0)[0][:, 4], atol=1e-5)
    assert_decodes(short)


def test_other_listeners_are_read_only_to_borrow_from_them(tmp_path):
    dtu.write(tmp_path)
    study = aadkit.load(tmp_path, subjects="S10")
    assert [study.subjects, study.with_others().subjects] == [["S10"], ["S10", "S2"]]
    with pytest.raises(InputError, match=r"no subject S3\. Choose among: S2, S10"):
        aadkit.load(tmp_path, subjects=["S2", "S3"])
    (tmp_path / "S2_data_preproc.mat").write_bytes(b"damaged")
    assert_planted(aadkit.load(tmp_path, subjects="S10")[1], *dtu.truth(10, 1))


def test_avgc_by_talker_in_recorded_order(tmp_path):
    avgc.write(tmp_path, subjects=[1])
    study = aadkit.load(tmp_path, view="talker", order="recorded")
    for k, trial in zip((3, 2, 1, 0), study, strict=True):
        assert_planted(trial, *avgc.truth(1, k))
        assert trial.attention.talkers == (int(avgc.SIDES[k] == "right"),)


def test_avgc_does_not_join_by_position(tmp_path):
    variables = avgc.variables(1)
    for plan in variables["randomization"]:
        del plan["conditionID"]
    write_mat(avgc.path(tmp_path, 1), variables)
    trial = aadkit.load(tmp_path)[0]
    assert (trial.stimulus, trial.attention.onsets) == ("", (0, avgc.SWAP))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda v: v.update(initAttention=["right"] * 4), "not the one in attendedEnvelopes"),
        (lambda v: v.update(data=[x.T for x in v["data"]]), r"\(time, channel\)"),
        (lambda v: v.pop("metadata"), "0 channel labels"),
        (lambda v: v.pop("stimulus"), "lacks 'stimulus'"),
        (lambda v: v["stimulus"].update(leftEnvelopes=[np.ones(64)] * 4), "lasts 1 s"),
    ],
)
def test_avgc_refuses_what_does_not_fit(tmp_path, change, message):
    variables = avgc.variables(1)
    change(variables)
    write_mat(avgc.path(tmp_path, 1), variables)
    with pytest.raises(InputError, match=f"sub01_preprocessed.mat.*{message}"):
        aadkit.load(tmp_path)[0]


@both_versions
def test_kul_raw(tmp_path, version):
    study = aadkit.load(tmp_path, **kul.write(tmp_path, version))
    assert study.dataset == "kul"
    for trial, (part, _, ear, condition, _) in zip(study, kul.DESIGN[:4], strict=True):
        eeg, attended, _ = kul.truth(part)
        np.testing.assert_array_equal(trial.eeg, eeg)
        loudness = np.abs(heard(trial))[:: kul.AUDIO_RATE // 64] / 0.02
        np.testing.assert_allclose(loudness, attended[: len(eeg)], atol=0.01)
        assert trial.attention.talkers == ("LR".index(ear),)
        assert (trial.condition, trial.channels) == (condition, tuple(kul.CHANNELS))
    assert_decodes(study)
    everything = aadkit.load(tmp_path, repetitions="true")
    assert everything[4].stimulus == everything[0].stimulus == "story1+story2"
    assert [trial.speakers for trial in study] == 2 * ["narrator1+narrator2"] + 2 * [
        "narrator3+narrator4"
    ]


@both_versions
def test_kul_preprocessed(tmp_path, version):
    study = aadkit.load(tmp_path, **kul.write(tmp_path, version, "preprocessed"))
    for trial, (part, *_) in zip(study, kul.DESIGN[:4], strict=True):
        assert_planted(trial, *kul.truth(part))
    assert_decodes(study)
    kul.write(tmp_path, trials=1)
    assert aadkit.load(tmp_path)[0].audio
    assert not aadkit.load(tmp_path, form="preprocessed")[0].audio


def test_kul_needs_audio_and_a_track_that_fits_the_ear(tmp_path):
    variables = kul.variables()
    write_mat(tmp_path / "S1.mat", variables)
    with pytest.raises(InputError, match=r"part1_track2_dry\.wav is missing.*stimuli\.zip"):
        aadkit.load(tmp_path)
    variables["trials"][0]["attended_track"] = 2
    write_mat(tmp_path / "S1.mat", variables)
    with pytest.raises(InputError, match="attended_track is 2"):
        aadkit.load(tmp_path)


@both_versions
def test_dtu_puts_the_male_talker_first(tmp_path, version):
    study = aadkit.load(tmp_path, **dtu.write(tmp_path, version))
    assert (study.dataset, study.subjects) == ("dtu", ["S2", "S10"])
    for k, trial in enumerate(study.select("S10")):
        assert_planted(trial, *dtu.truth(10, k))
        assert trial.attention.talkers == (dtu.SEXES[k] - 1,)
        assert trial.channels == tuple(dtu.CHANNELS)
    assert_decodes(study)


def test_raw_dtu_points_to_the_preprocessed_files(tmp_path):
    write_mat(tmp_path / "S1.mat", {"data": {"eeg": [np.ones((9, 73))]}})
    # A MATLAB table is a matrix of the opaque class, 17, which has no dimensions.
    table = struct.pack("<4I", 6, 8, 17, 0)
    for word in (b"expinfo", b"MCOS", b"table"):
        table += struct.pack("<2I8s", 1, len(word), word)
    with (tmp_path / "S1.mat").open("ab") as file:
        file.write(struct.pack("<2I", 14, len(table)) + table)
    with pytest.raises(InputError, match=r"S1\.mat is a raw DTU.*DATA_preproc\.zip"):
        aadkit.load(tmp_path)


@pytest.mark.slow
@both_versions
@pytest.mark.parametrize("kind", cnd.OPTIONS)
def test_cnd(tmp_path, version, kind):
    study = aadkit.load(tmp_path, **cnd.write(tmp_path, version, kind))
    for k, trial in enumerate(study):
        eeg, attended, ignored = cnd.truth(k)
        assert_planted(trial, eeg, attended[::2], ignored[::2])
        assert trial.attention.switches(20) == ([cnd.SWITCH] if kind == "labels" else [])
        assert (trial.subject, trial.stimulus) == ("3", str(11 + k))
        assert (trial.condition, trial.channels) == (("Quiet", "Babble")[k // 2], (*cnd.CHANNELS,))
    assert sorted(trial.attention.talkers[0] for trial in study) == [0, 0, 1, 1]
    assert_decodes(study)


def test_cnd_with_a_wrong_rate_is_refused_and_its_other_channels_are_left_out(
    monkeypatch, tmp_path
):
    monkeypatch.setattr(cnd, "CHANNELS", [*cnd.CHANNELS[:5], "Audio"])
    options, path = cnd.write(tmp_path), tmp_path / "dataCND" / "dataSub3.mat"
    assert aadkit.load(tmp_path, **options)[0].left_out == {"Audio": "sound"}
    write_mat(path, {"neural": {"data": [cnd.truth(k)[0] for k in range(4)], "fs": 50}}, "5")
    with pytest.raises(InputError, match=r"25\.6 s of EEG at 50 Hz, and 20 s .* tail=SECONDS"):
        aadkit.load(tmp_path, **options)
    assert len(aadkit.load(tmp_path, **options, tail=6)) == 4


def test_cnd_does_not_guess(tmp_path):
    options = cnd.write(tmp_path, first_code=0)
    with pytest.raises(InputError, match=r"1 'Anna'.*3 'Bert'.*Quiet, Babble.*streams="):
        aadkit.load(tmp_path)
    with pytest.raises(InputError, match="no single feature 'Carl'"):
        aadkit.load(tmp_path, streams="Anna+Carl")
    with pytest.raises(InputError, match="values such as 0, 1"):
        aadkit.load(tmp_path, **options)
    assert aadkit.load(tmp_path, **options, codes="0+1")[1].attention.talkers == (1, 0)
    by_condition = aadkit.load(tmp_path, streams=[1, 3], labels="condIdxs")
    assert [trial.attention.talkers for trial in by_condition] == [(0,), (0,), (1,), (1,)]


def test_real_cnd_and_fieldtrip_files(real, tmp_path):
    with pytest.raises(InputError, match=r"Speech Envelope Vectors.*'Spectrogram' \(16 wide\)"):
        aadkit.load(real / "formats")
    study = aadkit.load(real / "formats", streams="1+2", attended=1)
    assert (len(study), study[0].eeg.shape, study[0].channels[0]) == (20, (11, 4), "A1")
    (tmp_path / "S1_data_preproc.mat").symlink_to(real / "formats" / "fieldtrip_raw_v73.mat")
    with pytest.raises(InputError, match=r"not laid out as a file of DTU.*manifest"):
        aadkit.load(tmp_path)


@both_versions
@pytest.mark.parametrize("name", MINIATURES)
def test_a_file_of_one_trial_can_be_sent_to_a_worker(tmp_path, name, version):
    study = aadkit.load(tmp_path, **MINIATURES[name].write(tmp_path, version, trials=1))
    assert len(study) == len(study.subjects)
    sent = pickle.dumps(study.entries[0].read)
    trial = pickle.loads(sent)()
    assert len(sent) < 2000
    assert (trial.info, trial.channels[0]) == (study.entries[0].info, "Fp1")
    assert trial.duration >= 16


@both_versions
@pytest.mark.parametrize("share", [0, 0.5])
@pytest.mark.parametrize("name", MINIATURES)
def test_a_damaged_file_is_named(tmp_path, name, version, share):
    options = MINIATURES[name].write(tmp_path, version, trials=1)
    path = max(tmp_path.rglob("*.mat"))
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match=path.name):
        list(aadkit.load(tmp_path, **options))


def test_two_copies_of_a_listener_are_refused(tmp_path):
    dtu.write(tmp_path / "a", trials=1)
    dtu.write(tmp_path / "b", trials=1)
    with pytest.raises(InputError, match="same listener"):
        aadkit.load(tmp_path)


@both_versions
@pytest.mark.parametrize(
    ("padded", "fields", "seconds"),
    [
        (0, {"processingPipeline": ["LPF", "PaddingRemoval"]}, None),
        (cnd.PADDING, {"processingPipeline": ["LPF", "HPF"]}, None),
        (cnd.PADDING, {"paddingStartSample": np.full(4, cnd.PADDING)}, None),
        (0, {}, 0),
        (cnd.PADDING, {"paddingStartSample": 4 * cnd.PADDING}, 0.5),
    ],
)
def test_cnd_padding_is_cut_once_or_refused(tmp_path, version, padded, fields, seconds):
    options = cnd.write(tmp_path, version, padded=padded, **fields)
    if seconds is not None:
        with pytest.raises(InputError, match=r"paddingStartSample .* padding=SECONDS"):
            aadkit.load(tmp_path, **options)
    trial = aadkit.load(tmp_path, **options, padding=seconds)[1]
    np.testing.assert_array_equal(trial.eeg, cnd.truth(1)[0])
