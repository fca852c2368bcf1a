"""A folder that MNE-BIDS wrote goes from ``inspect`` to a report."""

import labs
import mne
import mne_bids
import numpy as np
import pandas as pd
import pytest
from labs import NAMES, RATE, STARTS, Session, manifest
from planted import planted_trial

import aadkit
from aadkit import InputError

TRIALS = [planted_trial(n, seconds=12, rate=RATE, gain=3, switch=False) for n in range(4)]
STREAMS = "streams=t{trial}_a.npy+t{trial}_b.npy"
OPTIONS = {"trigger": "left+right", "attended": "trial_type", "codes": "left+right"}
OPTIONS |= {"streams": STREAMS.partition("=")[2], "stream_rate": RATE}


def write(root, subject="01", form="BrainVision", **entities):
    eeg = np.vstack([np.pad(trial.eeg, ((2 * RATE, 0), (0, 0)), "reflect") for trial in TRIALS])
    info = mne.create_info([*NAMES[:7], "X1"], RATE, ["eeg"] * 7 + ["eog"])
    raw = mne.io.RawArray(eeg.T * 1e-6, info, verbose="error").set_montage("colin27_1020")
    raw.info["bads"] = ["Cz"]
    onsets, names = [2, 16, 20, 30, 44], ["left", "right", "key", "left", "right"]
    raw.set_annotations(mne.Annotations(onsets, 0, names))
    path = mne_bids.BIDSPath(subject, task="listen", root=root, **entities)
    mne_bids.write_raw_bids(raw, path, format=form, allow_preload=True, verbose="error")
    (root / "stimuli").mkdir(exist_ok=True)
    for n, trial in enumerate(TRIALS, 1):
        for letter, stream in zip("ab", trial.streams, strict=True):
            np.save(root / "stimuli" / f"t{n}_{letter}.npy", stream)
    return next((root / f"sub-{subject}").rglob("*_events.tsv"))


def assert_planted(study):
    for trial, planted in zip(study, TRIALS, strict=True):
        assert (trial.channels, trial.bads, trial.left_out) == (NAMES[:7], ("Cz",), {"X1": "eyes"})
        assert trial.attention.at(np.arange(12)).tolist() == [planted.attention.talkers[0]] * 12
        np.testing.assert_allclose(trial.eeg, planted.eeg[:, :7], atol=2e-3)
        np.testing.assert_array_equal(trial.streams, planted.streams)


@pytest.mark.parametrize("form", ["BrainVision", "EDF", "EEGLAB"])
def test_options_say_where_the_trials_are(form, tmp_path):
    write(tmp_path, form=form)
    study = aadkit.load(tmp_path, **OPTIONS)
    assert_planted(study)
    assert study[0].positions["T7"][0] < -0.05


@pytest.mark.slow
def test_from_inspect_to_a_report(cli, tmp_path):
    for subject in ("01", "02"):
        write(tmp_path, subject)
    printed = cli("inspect", tmp_path)
    assert "2 listener(s)" in printed and "'left' ×2 from 2 s" in printed
    assert "with 8 trial(s)" in printed and "events.tsv:right,2,listen,,," in printed
    flags = [word for key, value in OPTIONS.items() for word in ("--reader", f"{key}={value}")]
    assert "8 trials" in cli("inspect", tmp_path, *flags, "--out", tmp_path / "trials.csv")
    assert_planted(aadkit.load(tmp_path, subjects="02"))
    quick = ["--model", "ridge", "--tracker", "window", "--no-controls", "--jobs", 1]
    cli("evaluate", tmp_path, *flags, *quick, "--out", tmp_path / "results")
    assert aadkit.Results.load(tmp_path / "results").summary["accuracy"][0] > 0.9


def test_the_events_own_columns_need_no_options_and_may_switch(tmp_path):
    events = write(tmp_path)
    table = pd.read_csv(events, sep="\t").assign(attended=[1, 2, 1, 1, 2])
    for k, letter in enumerate("ab", 1):
        table[f"stream_{k}"] = [f"t{n}_{letter}.npy" if n else "n/a" for n in (1, 2, 0, 3, 4)]
    table.to_csv(events, sep="\t", index=False)
    study = aadkit.load(tmp_path, stream_rate=RATE)
    assert [trial.attention.switches(12) for trial in study] == [[], [4], [], []]


def test_patterns_take_the_events_columns_as_pandas_writes_them(tmp_path):
    events = write(tmp_path)
    table = pd.read_csv(events, sep="\t").assign(trial=[4, 3, np.nan, 2, 1])
    table = table.assign(word=["a", "b", "?", "c", "d"], **{"Story Name": list("vwxyz")})
    events.write_text(table.to_csv(sep="\t", index=False, na_rep="n/a").replace("?", '"Oh'))
    study = aadkit.load(tmp_path, **OPTIONS, stimulus="Story Name")
    assert [trial.stimulus for trial in study] == list("vwyz")
    np.testing.assert_array_equal(study[0].streams, TRIALS[3].streams)


def test_a_labs_own_table_is_no_sidecar(tmp_path):
    (tmp_path / "s_events.tsv").write_text("trial\tstart\n1\t2\n")
    assert (
        aadkit.load(manifest(tmp_path, labs.saved(tmp_path, "s.edf", Session())))[0].duration == 10
    )


def test_runs_and_sessions_name_the_trials(tmp_path):
    for session in "ab":
        write(tmp_path, session=session)
    assert [e.info.trial for e in aadkit.load(tmp_path, **OPTIONS).entries][3:5] == ["a-4", "b-1"]
    assert_planted(aadkit.load(tmp_path, session="b", **OPTIONS))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"streams": ()}, "no trial with its talkers"),
        ({"trigger": ()}, "which of its events start a trial.*left, right, key"),
        ({"codes": ()}, "codes=left\\+right"),
        ({"codes": "left+up"}, "'right' is not one of the codes"),
        ({"streams": "{story}.wav+b.wav"}, "no column story"),
        ({"trigger": "up"}, "no events.tsv has up.*left, right, key"),
        ({"streams": "story+b.wav"}, "no column story"),
        ({"task": "rest"}, "no task rest"),
    ],
)
def test_what_is_not_said_is_asked_for(changes, message, tmp_path):
    write(tmp_path)
    with pytest.raises(InputError, match=message):
        aadkit.load(tmp_path, **OPTIONS | changes)


def test_sidecars_serve_a_manifest_too_and_may_lie_above(tmp_path):
    (folder := tmp_path / "sub-01" / "eeg").mkdir(parents=True)
    session = Session(markers=((0, "1"),), cuts=((5 * RATE, 6 * RATE),))
    labs.eeglab(folder / "sub-01_task-a_eeg.set", session)
    rows = ["2\t0\tgo\t7.0", "3\t0.5\tBAD_move\tn/a", "5\t128\tboundary\tn/a", "14\t0\tgo\t7.0"]
    events = folder / "sub-01_task-a_events.tsv"
    events.write_text("\n".join(["onset\tduration\ttrial_type\tvalue", *rows]))
    (tmp_path / "task-a_channels.tsv").write_text("name\ttype\tstatus\nOz\tEEG\tbad\n")
    path = manifest(tmp_path, "sub-01/eeg/sub-01_task-a_eeg.set")
    first, second = aadkit.load(path)
    np.testing.assert_allclose(second.eeg, session.expected(STARTS[1]), atol=1e-3)
    assert first.bads == ("Oz",) and np.isnan(first.eeg[:, 0]).sum() == 1.5 * RATE
    (tmp_path / "task-a_channels.tsv").write_text("name\ttype\nEEG Oz\tEOG\n")
    with pytest.raises(InputError, match="lists EEG Oz, which the recording lacks"):
        aadkit.load(path)[0]


def test_trials_get_their_session_and_their_participants_columns(tmp_path):
    for subject, session in [("01", "pre"), ("01", "post"), ("02", "pre")]:
        write(tmp_path, subject, session=session)
    rows = ["participant_id\tAge\tduration", "sub-01\t61\t2", "sub-02\tn/a\t7"]
    (tmp_path / "participants.tsv").write_text("\n".join(rows))
    study = aadkit.load(tmp_path, **OPTIONS)
    found = study.table[["subject", "session", "age", "participant_duration"]].drop_duplicates()
    expected = [["01", "post", "61", "2"], ["01", "pre", "61", "2"], ["02", "pre", "", "7"]]
    assert found.to_numpy().tolist() == expected
    assert (study[0].duration, study[0].columns["age"]) == (12, "61")
