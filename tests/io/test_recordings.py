"""A user's own files: every format gives the planted trial, and every fault a clear message."""

import mne
import numpy as np
import pandas as pd
import pytest
import soundfile
from edfio import Bdf, BdfSignal
from planted import planted_trial, planted_trials
from xdf import Stream, write_xdf

import aadkit
from aadkit import InputError

NAMES = ["Fz", "Cz", "Pz", "Oz", "T7", "T8", "C3", "C4"]
TRIAL = planted_trial(0, seconds=10)


def manifest_of(folder, *rows, **cells):
    """A valid manifest of arrays, with some cells changed."""
    np.save(folder / "eeg.npy", TRIAL.eeg)
    for name, stream in zip("ab", TRIAL.streams, strict=True):
        np.save(folder / f"{name}.npy", stream[:, 0])
    usual = {"subject": "S1", "trial": "01", "eeg": "eeg.npy", "eeg_rate": 64, "attended": 1}
    usual |= {"stream_1": "a.npy", "stream_2": "b.npy", "stream_rate": 64} | cells
    pd.DataFrame([usual | row for row in rows or [{}]]).to_csv(folder / "trials.csv", index=False)
    return folder / "trials.csv"


def session():
    """The trial 3 s into a longer recording, with an eye channel and annotations."""
    samples = np.pad(TRIAL.eeg, ((192, 128), (0, 1)), constant_values=1).T * 1e-6
    raw = mne.io.RawArray(samples, mne.create_info([*NAMES, "HEOG"], 64, "eeg"), verbose="error")
    return raw.set_annotations(mne.Annotations([1, 3], 0, ["Stimulus/S  7"] * 2))


def write_session(path):
    raw = session()
    if path.suffix == ".fif":
        raw.crop(0.5).save(path, verbose="error")  # so that its first sample is not number 0
    elif path.suffix == ".bdf":
        status = np.full(raw.n_times, 0x1FF00)
        status[[64, 65, 192, 193]] += 7
        channels = zip(raw.get_data() * 1e6, raw.ch_names, strict=True)
        signals = [
            BdfSignal(x, 64, label=n, physical_dimension="uV", physical_range=(-99, 99))
            for x, n in channels
        ]
        whole = (-(2**23), 2**23 - 1)
        Bdf([*signals, BdfSignal(status * 1.0, 64, label="Status", physical_range=whole)]).write(
            path
        )
    elif path.suffix == ".xdf":
        times = 500 + raw.times
        eeg = Stream("EEG", 64, times, raw.get_data().T * 1e6, raw.ch_names)
        write_xdf(path, eeg, Stream("Markers", 0, [501, 503], ["7", "7"]))
    else:
        raw.export(path, verbose="error")


@pytest.mark.parametrize("name", ["s.bdf", "s.edf", "s.vhdr", "s.set", "s_eeg.fif", "s.xdf"])
def test_a_trigger_finds_the_trial_in_every_format(name, tmp_path):
    write_session(tmp_path / name)
    trial = aadkit.load(manifest_of(tmp_path, eeg=name, trigger=7, occurrence=2))[0]
    assert list(trial.channels) == NAMES
    np.testing.assert_allclose(trial.eeg, TRIAL.eeg, atol=1e-3)
    for cells, message in [({"trigger": 7}, "occurs 2 time"), ({"trigger": 9}, "no trigger '9'")]:
        with pytest.raises(InputError, match=message):
            aadkit.load(manifest_of(tmp_path, eeg=name, **cells))[0]


def test_a_pause_in_an_xdf_stream_becomes_a_gap(tmp_path):
    times = np.arange(640) / 64 + 20 * (np.arange(640) >= 320)
    write_xdf(tmp_path / "s.xdf", Stream("EEG", 64, times, TRIAL.eeg, NAMES))
    trial = aadkit.load(manifest_of(tmp_path, eeg="s.xdf", eeg_start=20))[0]
    assert np.isnan(trial.eeg[:320]).all()
    np.testing.assert_allclose(trial.eeg[320:], TRIAL.eeg[320:], atol=1e-5)


def test_other_channels_are_used_when_asked_for(tmp_path):
    write_session(tmp_path / "s.edf")
    cells = {"eeg": "s.edf", "eeg_start": 3, "channels": "cz pz heog", "bad_channels": "PZ"}
    trial = aadkit.load(manifest_of(tmp_path, **cells))[0]
    assert (trial.channels, trial.bads) == (("Cz", "Pz", "HEOG"), ("Pz",))


def test_bad_flat_and_missing_samples_do_not_spoil_decoding():
    trials = planted_trials(4, gain=2, switch=False)
    for trial in trials:
        trial.eeg[:, 0] = 5
        trial.eeg[300:400] = np.nan
    trials[3].eeg[:, 1] = np.nan
    decoder = aadkit.Decoder("ridge", tracker="window").fit(trials[:3])
    decisions = decoder.decode(trials[3])
    assert "1" not in decoder.channels
    assert decisions.time[~decisions.valid].tolist() == [6]
    np.testing.assert_allclose(decisions.probabilities[5], 0.5)
    assert (decisions.decoded[7:] == 1).all()


@pytest.mark.parametrize("cells", [("mix.flac", "mix.flac"), ("mix.flac#1", "b.wav")])
def test_talkers_come_from_channels_and_from_any_rate(cells, tmp_path):
    def tone(hz, rate):
        return 0.5 * np.sin(2 * np.pi * hz * np.arange(10 * rate) / rate)

    soundfile.write(tmp_path / "mix.flac", np.c_[tone(200, 22050), tone(300, 22050)], 22050)
    soundfile.write(tmp_path / "b.wav", tone(300, 8000), 8000)
    path = manifest_of(tmp_path, stream_1=cells[0], stream_2=cells[1], stream_rate="")
    for stream, hz in zip(aadkit.load(path)[0].streams, (200, 300), strict=True):
        np.testing.assert_allclose(stream[99:-99, 0], tone(hz, 22050)[99:-99], atol=2e-3)


@pytest.mark.parametrize(
    "events",
    [
        "onset,attended\n6,2\n0,1\n4,\n",
        "onset\tduration\tattended\n0\t4\t1\n6\tn/a\t2\n",
        "onset\tduration\ttrial_type\n0\t4\tattend_1\n2\t0\tcough\n6\t4\tTalker 2\n",
        "onset\tduration\ttrial_type\tattended\n0\t4\tcue\t1\n2\t0\tcough\tn/a\n6\t0\tcue\t2\n",
    ],
)
def test_event_tables_agree(events, tmp_path):
    (tmp_path / "e.tsv").write_text(events)
    trial = aadkit.load(manifest_of(tmp_path, attended="e.tsv"))[0]
    assert trial.attention.at(np.arange(10)).tolist() == [0] * 4 + [-1] * 2 + [1] * 4


def test_onsets_that_may_count_from_the_recording_are_not_guessed(tmp_path):
    (tmp_path / "e.tsv").write_text("onset,attended\n4,1\n7,2\n")
    cells = {"attended": "e.tsv", "eeg_start": 4, "duration": 6}
    with pytest.raises(InputError, match="onsets_from"):
        aadkit.load(manifest_of(tmp_path, **cells))[0]
    trial = aadkit.load(manifest_of(tmp_path, onsets_from="recording", **cells))[0]
    assert trial.attention.onsets == (0, 3)


def test_one_recording_is_cut_together_with_its_sound_and_events(caplog, tmp_path):
    (tmp_path / "e.tsv").write_text("onset,attended\n0,1\n7,2\n")
    rows = [{"trial": n, "eeg_start": n, "duration": 5} for n in (0, 5)]
    rows = [row | {"stream_start": row["eeg_start"], "attended": "e.tsv"} for row in rows]
    with pytest.raises(InputError, match="onsets_from"):
        aadkit.load(manifest_of(tmp_path, *rows))[1]
    trial = aadkit.load(manifest_of(tmp_path, *rows, onsets_from="streams"))[1]
    np.testing.assert_array_equal(trial.eeg, TRIAL.eeg[320:])
    np.testing.assert_array_equal(trial.streams[1], TRIAL.streams[1][320:])
    assert trial.attention.at(np.arange(5)).tolist() == [0, 0, 1, 1, 1]
    assert not caplog.text


@pytest.mark.parametrize("starts", [(0, 3, 6), (0, 3.5, 7), (0, 1, 2), (6, 0, 3), (2, 7)])
def test_rows_that_cut_a_recording_need_their_stream_start(tmp_path, starts):
    rows = [{"trial": n, "eeg_start": n, "duration": 3} for n in starts]
    rows[-1] |= {"stream_1": "b.npy", "stream_2": "a.npy"}
    with pytest.raises(InputError, match=r"column stream_start.*eeg\.npy.*0 if") as refusal:
        aadkit.load(manifest_of(tmp_path, *rows))
    assert str(refusal.value).count("column stream_start") == len(starts) - 1
    for trial in aadkit.load(manifest_of(tmp_path, *rows, stream_start=0))[:-1]:
        np.testing.assert_array_equal(trial.streams[0], TRIAL.streams[0][:192])


@pytest.mark.parametrize(
    "rows",
    [
        [{"eeg_start": n} for n in (0, 4)],
        [{"eeg_start": n, "duration": 4} for n in (0, 4)],
        [{"eeg_start": n, "duration": 3} for n in (0, 5)],  # the sound has no room for both
        [{"trigger": 7, "occurrence": n, "eeg_start": n / 64, "duration": 1} for n in (1, 2)],
    ],
)
def test_rows_that_repeat_a_sound_need_none(tmp_path, rows):
    session().save(tmp_path / "s_eeg.fif", verbose="error")
    for name, stream in zip("cd", TRIAL.streams, strict=True):
        np.save(tmp_path / f"{name}.npy", stream[:256])
    cells = {"eeg": "s_eeg.fif", "stream_1": "c.npy", "stream_2": "d.npy"}
    rows = [row | {"trial": n} for n, row in enumerate(rows)]
    first, second = aadkit.load(manifest_of(tmp_path, *rows, **cells))
    np.testing.assert_array_equal(first.streams, second.streams)
    assert first.eeg_start < second.eeg_start


def test_a_slightly_wrong_rate_and_unused_columns_are_pointed_out(cli, tmp_path):
    printed = cli("inspect", manifest_of(tmp_path))
    assert "differ in length" not in printed and "not used" not in printed
    printed = cli("inspect", manifest_of(tmp_path, eeg_rate=62.5, start=0.5))
    assert (
        "EEG at 62.5 Hz and streams at 64 Hz differ" in printed
        and "describe the trials: start" in printed
    )


HEAD = "subject,trial,eeg,eeg_rate,eeg_start,duration,stream_1,stream_2,stream_rate,attended"
CLEAN = f"{HEAD}\nS1,01,./eeg.npy,64,0.5,8.25,a.npy,b.npy,64,2\n"
SAVED = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace("0.5;8.25", "0,5;8,25"),
    "quoted decimal commas": CLEAN.replace("0.5,8.25", '"0,5","8,25"'),
    "tabs": CLEAN.replace(",", "\t"),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n").replace("./eeg", ".\\EEG"),
    "case and spaces": CLEAN.replace(HEAD, HEAD.title().replace("_", " ")).replace(",", " , "),
    "title and empty rows": "My study; pilot, 2\n\n" + CLEAN.replace("\n", "\n,,,\n\n"),
    "whole numbers as floats": CLEAN.replace("64,2", "64.0,2.0"),
}


@pytest.mark.parametrize("form", [*SAVED, "xlsx"])
def test_a_table_as_people_save_it_gives_the_same_trial(form, tmp_path):
    path = manifest_of(tmp_path)
    path.write_bytes(SAVED.get(form, CLEAN).encode())
    if form == "xlsx":
        table, path = pd.read_csv(path, dtype={"trial": str}), path.with_suffix(".xlsx")
        table.to_excel(path, index=False, startrow=2, startcol=1)
    (trial,) = aadkit.load(path)
    assert (trial.subject, trial.trial, trial.attention.talkers) == ("S1", "01", (1,))
    np.testing.assert_array_equal(trial.eeg, TRIAL.eeg[32:560])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("0.5", "0,5").encode(), "Put quotes"),
        (CLEAN.replace(",", ";").replace(";64;0.5;8.25", ";1.024;0,5;8").encode(), "1.024 or 1024"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        (CLEAN.replace("eeg,", "file,").encode(), "no column eeg"),
        (b"", "is empty"),
    ],
)
def test_an_ambiguous_table_is_refused(content, message, tmp_path):
    manifest_of(tmp_path).write_bytes(content)
    with pytest.raises(InputError, match=message):
        aadkit.load(tmp_path)


def test_all_problems_come_together_by_row_and_column(tmp_path):
    rows = [{"attended": 0, "eeg": "gone.npy"}, {"stream_rate": "fast"}]
    with pytest.raises(InputError) as caught:
        aadkit.load(manifest_of(tmp_path, *rows))
    places = [line.split(":")[0].strip() for line in str(caught.value).splitlines()[1:]]
    columns = [(2, "eeg"), (2, "attended"), (3, "stream_rate"), (3, "trial")]
    assert places == [f"row {row}, column {column}" for row, column in columns]


def test_a_column_that_every_row_lacks_is_asked_for_once(tmp_path):
    path = manifest_of(tmp_path, {"trial": 1}, {"trial": 2})
    pd.read_csv(path).drop(columns="stream_rate").to_csv(path, index=False)
    with pytest.raises(InputError, match=r"csv: add the column stream_rate: in row 2, .* no rate"):
        aadkit.load(path)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"eeg": "cut.edf"}, "cut.edf has 5 s"),
        ({"eeg": "cut.npy"}, "cut.npy cannot be read"),
        ({"eeg": "empty.edf"}, "empty.edf is empty"),
        ({"eeg": "a.wav"}, "swapped"),
        ({"eeg": "a.npy", "stream_1": "eeg.npy"}, "swapped"),
        ({"stream_1": "s.edf", "stream_2": "a.wav"}, "s.edf cannot be read as audio"),
        ({"eeg": "turned.npy"}, "Transpose"),
        ({"eeg_rate": 128}, "Check eeg_rate"),
        ({"eeg": "s.edf", "eeg_rate": 500}, "at 64 Hz"),
        ({"eeg": "s.edf"}, "lengths disagree"),
        ({"duration": 11.5}, "lengths disagree"),
        ({"attended": 0}, "not from 0"),
        ({"eeg": "pickled.npy"}, "pickled objects are never loaded"),
        ({"eeg": "wide.npy"}, "over the limit of 512"),
        ({"duration": 1e6}, "over the limit"),
        ({"stream_start": 5000}, "stream_start is 5000 s"),
    ],
)
def test_a_faulty_file_gets_one_paragraph(cli, cells, message, tmp_path):
    path = manifest_of(tmp_path, **cells)
    write_session(tmp_path / "s.edf")
    edf = (tmp_path / "s.edf").read_bytes()
    header = int(edf[184:192])
    (tmp_path / "cut.edf").write_bytes(edf[: header + (len(edf) - header) // 3 + 9])
    (tmp_path / "cut.npy").write_bytes((tmp_path / "eeg.npy").read_bytes()[:999])
    (tmp_path / "empty.edf").touch()
    soundfile.write(tmp_path / "a.wav", np.zeros(80000), 8000)
    np.save(tmp_path / "turned.npy", TRIAL.eeg.T)
    np.save(tmp_path / "wide.npy", np.zeros((640, 513)))
    np.save(tmp_path / "pickled.npy", np.array([{}] * 9))
    printed = cli("fit", path, "--out", tmp_path / "m.aad", status=1)
    assert message in printed and "trials.csv" in printed and printed.count("\n") == 1


def test_files_from_other_programs_open_or_say_what_is_needed(cli, real):
    opens = {
        ".bdf": "2048 Hz",
        ".xdf": "8 EEG",
        **dict.fromkeys([".eeg", ".vhdr", ".vmrk"], "25 EEG"),
    }
    for path in (real / "formats").iterdir():
        if path.name.startswith("data"):
            assert "whole folder" in cli("inspect", path, status=1)
        elif path.suffix == ".mat":  # it holds MEG
            assert "column 'channels'" in cli("inspect", path, status=1)
        else:
            assert opens[path.suffix] in cli("inspect", path)


@pytest.mark.parametrize(("early", "verdict"), [(0, "125 ms after"), (1, "Add about +1.0")])
def test_inspect_finds_a_planted_offset(cli, early, verdict, tmp_path):
    trial = planted_trial(0, seconds=90, switch=False)
    path = manifest_of(tmp_path, eeg_start=2 - early)
    np.save(tmp_path / "eeg.npy", np.pad(trial.eeg, ((128, 0), (0, 0)), "reflect"))
    for name, stream in zip("ab", trial.streams, strict=True):
        np.save(tmp_path / f"{name}.npy", stream)
    printed = cli("inspect", path, "--alignment")
    assert verdict in printed and "1.5 minutes" in printed and "attended 100%" in printed
