"""USTC, AASD and MS-AASD, on miniatures with planted responses."""

import pickle
import shutil

import numpy as np
import pandas as pd
import pytest
from miniatures import aasd, ms_aasd, ustc
from miniatures.cnt import RATE, SCALP, SECONDS, write_wav

import aadkit
from aadkit.core.errors import InputError

MINIATURES = {"ustc": ustc, "aasd": aasd, "ms-aasd": ms_aasd}


def assert_planted(study, truth, audio=True):
    assert len(study) == len(truth)
    for entry, planted in zip(study.entries, truth, strict=True):
        trial = entry.read()
        assert trial.info == entry.info
        assert (trial.eeg_rate, trial.duration) == (RATE, SECONDS)
        np.testing.assert_allclose(trial.eeg, planted.eeg, atol=0.03)
        streams = planted.audio if audio else ustc.envelopes(planted)
        np.testing.assert_allclose(np.hstack(trial.streams), streams, atol=1e-4)
        reports = np.column_stack([trial.attention.onsets, trial.attention.talkers])
        np.testing.assert_allclose(reports, planted.reports, atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "layout"),
    [
        ("ustc", {}),
        ("ustc", {"form": "preprocessed"}),
        ("aasd", {}),
        ("aasd", {"form": "processed"}),
        ("ms-aasd", {}),
    ],
)
def test_is_recognised_and_unseen_trials_are_decoded(tmp_path, name, layout):
    study = aadkit.load(tmp_path, **MINIATURES[name].write(tmp_path, **layout))
    assert study.dataset == name
    truth = MINIATURES[name].truth()
    assert_planted(pickle.loads(pickle.dumps(study)), truth, layout != {"form": "preprocessed"})
    assert layout or study[0].channels == tuple(SCALP)
    decoder = aadkit.Decoder("ridge", tracker="window").fit(study[:4])
    hits = {0: [], 1: []}
    for trial, planted in zip(study[4:], truth[4:], strict=True):
        decisions = decoder.decode(trial)
        stops = [onset for onset, _ in planted.reports[1:]] + [SECONDS]
        for part, ((onset, talker), stop) in enumerate(zip(planted.reports, stops, strict=True)):
            inside = (decisions.time > onset) & (decisions.time <= stop)
            hits[part] += list(decisions.decoded[inside] == talker)
    assert np.mean(hits[0]) >= 0.8
    assert name == "ustc" or np.mean(hits[1]) >= 0.8


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "layout"),
    [
        ("ustc", {"held": False, "stereo": False}),
        ("ustc", {"named": False}),
        ("ustc", {"named": False, "stereo": False}),
        ("aasd", {"form": "processed", "version": "7.3"}),
        ("aasd", {"form": "processed", "version": "7.3", "text": False}),
        ("aasd", {"form": "processed", "text": False, "through": True}),
        ("aasd", {"form": "processed", "fields": True}),
        ("aasd", {"form": "processed", "fields": True, "version": "7.3"}),
        ("ms-aasd", {"bits": 16}),
    ],
)
def test_other_layouts_give_the_same_trials(tmp_path, name, layout):
    options = MINIATURES[name].write(tmp_path, **layout)
    as_typed = {key: str(value) for key, value in options.items()}
    assert_planted(aadkit.load(tmp_path, dataset=name, **as_typed), MINIATURES[name].truth())


@pytest.mark.slow
@pytest.mark.parametrize("keep", [0.0, 0.6])
@pytest.mark.parametrize(
    ("name", "layout", "file"),
    [
        ("ustc", {}, "s16.cdt"),
        ("ustc", {}, "s16.cdt.dpa"),
        ("ustc", {}, "group1.xlsx"),
        ("ustc", {"form": "preprocessed"}, "s16.mat"),
        ("aasd", {}, "S14.cnt"),
        ("aasd", {"form": "processed"}, "S1.mat"),
    ],
)
def test_a_file_cut_short_is_named(tmp_path, name, layout, file, keep):
    options = MINIATURES[name].write(tmp_path, **layout)
    path = next(tmp_path.rglob(file))
    path.write_bytes(path.read_bytes()[: int(keep * path.stat().st_size)])
    with pytest.raises(InputError, match=file):
        list(aadkit.load(tmp_path, dataset=name, **options))


def test_ustc_reports_unmatched_audio_and_takes_a_table(tmp_path):
    ustc.write(tmp_path, named=False, stereo=False)
    with pytest.raises(InputError, match=r"新闻1_L\.wav.*--reader audio_table="):
        aadkit.load(tmp_path, dataset="ustc")
    rows = [("s16", k, f"新闻{k}_L.wav", f"Audio\\新闻{k}_R") for k in ustc.TRIALS]
    table = tmp_path / "audio.csv"
    pd.DataFrame(rows, columns=["subject", "trial", "left", "right"]).to_csv(table, index=False)
    study = aadkit.load(tmp_path, dataset="ustc", audio_table=str(table), keep_excluded="true")
    assert_planted(study, ustc.truth(excluded=True))
    assert study.entries[0].info.stimulus == "新闻1_L+新闻1_R"


def test_aasd_groups_repeated_speech_and_refuses_a_mixture(tmp_path):
    aasd.write(tmp_path)
    study = aadkit.load(tmp_path, dataset="aasd")
    infos = [entry.info for entry in study.entries]
    assert [info.trial for info in infos] == list("123456")
    assert [info.stimulus for info in infos] == [f"m{k}+f{k}" for k in (1, 0, 29, 0, 0, 29)]
    assert [info.condition for info in infos[2:4]] == ["male-left", "male-right"]
    assert list(study[0].attention.at(np.array([0.5, 1.5]))) == [-1, 0]
    write_wav(tmp_path / "Stimuli Audio/mixed_032.wav", aasd.truth()[0].audio[:, [0, 0]])
    with pytest.raises(InputError, match=r"mixed_032\.wav must hold two different talkers"):
        study[0]


def test_processed_aasd_warns_of_the_missing_spreadsheet_and_not_of_s14(tmp_path, caplog):
    aasd.write(data := tmp_path / "data", form="processed")
    folder = (data / "Processed EEG/S1").rename(data / "Processed EEG/S14")
    (folder / "S1.mat").rename(folder / "S14.mat")
    assert len({entry.info.stimulus for entry in aadkit.load(data).entries}) == 5
    assert "only an unseen mixture" in caplog.text and "S14" not in caplog.text
    caplog.clear()
    aasd.write(tmp_path / "whole")
    shutil.copy(tmp_path / "whole/Original EEG/StimList.xlsx", data)
    assert len({entry.info.stimulus for entry in aadkit.load(data).entries}) == 3
    assert not caplog.text


def test_ms_aasd_reports_its_codes_and_does_not_guess(tmp_path):
    options = ms_aasd.write(tmp_path) | {"dataset": "ms-aasd"}
    hint = "--reader male_key=201 --reader female_key=202 --reader first_code=21"
    with pytest.raises(InputError, match=rf"21 \(1×\).*Voice A, Voice B.*{hint}"):
        aadkit.load(tmp_path, dataset="ms-aasd")
    with pytest.raises(InputError, match="no trials with both keys"):
        aadkit.load(tmp_path, **options | {"male_key": 179})
    study = aadkit.load(tmp_path, **options, pairs="1-2+6/3-5")
    assert [e.info.speakers for e in study.entries[:3]] == [f"male{k}+female{k}" for k in "211"]
    shutil.rmtree(tmp_path / ".cnt")
    with pytest.raises(InputError, match=r"\.cnt\.zip"):
        aadkit.load(tmp_path, **options)


def test_ms_aasd_follows_its_spreadsheet_and_finds_the_sample_width(tmp_path):
    ms_aasd.write(tmp_path, columns=("Trigger", "MaleFile", "FemaleFile"), stated=1234)
    options = {"dataset": "ms-aasd", "male_key": "202", "female_key": "201"}
    assert_planted(aadkit.load(tmp_path, **options), ms_aasd.truth())
    assert_planted(aadkit.load(tmp_path, **options, sample_bits="32"), ms_aasd.truth())
