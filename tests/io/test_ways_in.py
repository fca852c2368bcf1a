"""Text tables, renamed and damaged files, DataFrames, and messages in our own words."""

import errno
import re
import shutil
import sys

import labs
import numpy as np
import pandas as pd
import pytest
from labs import EEG, NAMES, RATE, STARTS, Session, manifest, saved

import aadkit
from aadkit import InputError
from aadkit.core.errors import reading
from aadkit.io.eeg.formats import open_eeg

VALUES = EEG[: 10 * RATE] / 4
TABLE = pd.DataFrame(VALUES, columns=NAMES)
PLAIN = TABLE.to_csv(index=False, lineterminator="\n")
BODY = PLAIN.partition("\n")[2]
TEXTS = {
    "plain": PLAIN,
    "tabs": PLAIN.replace(",", "\t"),
    "spaces": PLAIN.replace(",", "  "),
    "semicolons and decimal commas": PLAIN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": TABLE.to_csv(index=False, decimal=","),
    "windows": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "a title and empty rows": "Pilot 2, left ear\n\n" + PLAIN.replace("\n", "\n,,,,,,,\n\n", 9),
    "a separator after every cell": PLAIN.replace("\n", ",\n"),
    "a row of units": PLAIN.replace("\n", "\n" + ",".join(["uV"] * 8) + "\n", 1),
    "pandas' index": TABLE.to_csv(),
    "numpy's header": "# " + PLAIN,
    "milliseconds": TABLE.assign(time=np.arange(len(TABLE)) * 1000 / RATE).to_csv(index=False),
    "no header": BODY,
    "numbered columns": pd.DataFrame(VALUES).to_csv(index=False),
}


def loaded(folder, content, **cells):
    (folder / "s.csv").write_bytes(content.encode())
    return aadkit.load(manifest(folder, "s.csv", {"eeg_rate": RATE} | cells))[0]


@pytest.mark.parametrize("form", TEXTS)
def test_a_table_of_eeg_as_people_save_it(form, tmp_path):
    names = {"channels": " ".join(NAMES)} if form in ("no header", "numbered columns") else {}
    trial = loaded(tmp_path, TEXTS[form], **names)
    assert (trial.channels, trial.eeg_rate) == (NAMES, RATE)
    np.testing.assert_array_equal(trial.eeg, VALUES)


def test_a_missing_sample_keeps_its_row(tmp_path):
    holed = TABLE.mask(TABLE.index.to_series().between(300, 309), axis=0)
    trial = loaded(tmp_path, holed.to_csv(index=False, na_rep="NaN"))
    np.testing.assert_array_equal(trial.eeg, holed)


def test_openbci_before_it_wrote_a_header_row(tmp_path):
    rows = (f"{n % 256}, {row}, 0.0, 10:00:01.5" for n, row in enumerate(BODY.splitlines()))
    head = "%OpenBCI Raw EEG Data\n%Number of channels = 8\n%Sample Rate = 128.0 Hz\n"
    trial = loaded(tmp_path, head + "\n".join(rows), eeg_rate="")
    np.testing.assert_array_equal(trial.eeg, VALUES)


@pytest.mark.parametrize(
    ("content", "cells", "message"),
    [
        (PLAIN, {"eeg_rate": ""}, "states no sampling rate"),
        (PLAIN.replace(".", ","), {}, "decimal commas"),
        (PLAIN + "1,2,3,4,5,6,7,8,9\n", {}, "line 1282 has more cells"),
        (PLAIN + "1,2,oops,4,5,6,7,8\n", {}, "column Pz has 'oops'"),
        (TABLE.T.to_csv(header=False), {}, "a row a sample"),
        (BODY, {"channels": "Fz Cz"}, "8 columns, and channels has 2"),
    ],
    ids=range(6),
)
def test_an_unclear_table_is_refused(content, cells, message, tmp_path):
    with pytest.raises(InputError, match=message):
        loaded(tmp_path, content, **cells)


@pytest.mark.parametrize("original_stays", [False, True])
def test_renamed_brainvision_files_are_read_and_not_those_that_they_name(original_stays, tmp_path):
    if original_stays:
        labs.brainvision(tmp_path / "old.vhdr", Session(-EEG, markers=()))
    saved(tmp_path, "s.vhdr", Session(), stem="old")
    trial = aadkit.load(manifest(tmp_path, "s.eeg"))[1]
    np.testing.assert_allclose(trial.eeg, Session().expected(STARTS[1]), atol=1e-3)


@pytest.mark.parametrize("bits", [16, 32])
@pytest.mark.parametrize("stated", [0, 1234, 10**6])
def test_a_cnt_file_with_a_wrong_count(bits, stated, tmp_path):
    path = manifest(tmp_path, saved(tmp_path, "s.cnt", Session(), bits=bits, stated=stated))
    np.testing.assert_allclose(aadkit.load(path)[1].eeg, Session().expected(STARTS[1]), atol=1e-3)


def test_a_dataframe_is_a_manifest(monkeypatch, tmp_path):
    path = manifest(tmp_path, saved(tmp_path, "s.cdt", Session()))
    table = pd.read_csv(path).rename(columns=str.title).assign(Eeg=tmp_path / "s.cdt")
    table = table.assign(Attended=[2, np.nan], Channels=[["Cz", "Pz"], None], Duration=pd.NA)
    monkeypatch.chdir(tmp_path)
    first, second = aadkit.load(table)
    assert (first.channels, first.attention.talkers) == (("Cz", "Pz"), (1,))
    np.testing.assert_allclose(second.eeg, Session().expected(STARTS[1]), atol=1e-3)
    with pytest.raises(InputError, match="DataFrame: row 1, column attended"):
        aadkit.load(table.assign(Attended=[1, 0]))


def test_inspect_drafts_a_manifest_that_only_lacks_the_talkers(cli, tmp_path):
    ends = Session(markers=(*Session().markers, *((n + 10 * RATE, "9") for n in STARTS)))
    draft = tmp_path / "lists" / "trials.csv"
    printed = cli("inspect", tmp_path / saved(tmp_path, "s.set", ends), "--out", draft)
    assert "s,2,../s.set,7,2,,,\n" in printed
    assert "exists" in cli("inspect", tmp_path / "s.set", "--out", draft, status=1)
    manifest(draft.parent.parent, "")
    filled = {"stream_1": "../a.npy", "stream_2": "../b.npy", "stream_rate": RATE}
    pd.read_csv(draft).assign(**filled).to_csv(draft, index=False)
    np.testing.assert_allclose(aadkit.load(draft)[1].eeg, ends.expected(STARTS[1]), atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("name", [*labs.WRITERS, "s.gdf", "s.docx"])
def test_a_damaged_file_gets_our_words(cli, name, tmp_path):
    path = tmp_path / name
    shutil.move(
        tmp_path / saved(tmp_path, name if name in labs.WRITERS else "s.edf", Session()), path
    )
    for content in (path.read_bytes()[:150], bytes(range(256)) * 9):
        path.write_bytes(content)
        printed = cli("inspect", path, status=1)
        assert name in printed and printed.count("\n") == 1
        assert not re.search(r"\w(Error|Exception)|<|0x|mne\.|b'", printed)


def test_a_format_that_needs_a_package_names_the_command(cli, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "antio", None)
    (tmp_path / "ant.cnt").write_bytes(b"RIFF" + bytes(999))
    assert "-m pip install antio" in cli("inspect", tmp_path / "ant.cnt", status=1)


@pytest.mark.parametrize("shortage", [MemoryError(), OSError(errno.ENOSPC, "No space left")])
def test_a_lack_of_memory_or_space_is_not_the_files_fault(monkeypatch, shortage, tmp_path):
    def parse(*_, **__):
        try:
            raise shortage
        except Exception:
            raise RuntimeError("not a CNT file") from None

    monkeypatch.setattr("mne.io.read_raw_cnt", parse)
    with pytest.raises(type(shortage)):
        open_eeg(tmp_path / saved(tmp_path, "s.cnt", Session()))
    with pytest.raises(InputError, match="cannot be read as EEG"), reading("file", "EEG"):
        raise AssertionError


REFUSED = {
    "biosemi_paused": "a pause",
    "cnd_unequal_lengths": "40 s of EEG",
    "npy_fewer_columns": "7 columns",
    "bids_duration_in_ms": "duration 15.625 s, and its stream lasts 40 s",
    "wrong_stream_rate": "20 s, and trigger '8' .* 40 s.* stream_rate",
    "xdf_stamps_leap": "timestamps jump",
    "xdf_two_clocks": "different clocks",
}
OPTIONS = {
    "cnd": {"streams": "A+B", "labels": "condIdxs"},
    "bids_d": {"trigger": "speech", "streams": "a_{trial}.npy+b_{trial}.npy", "stream_rate": 64},
}
NOT_EEG = {"AUD", "Mic", "IO1", "StimTrak", "Ergo-Left", "Ergo-Right", "DIG DTRIG", "SaO2 X9"}


@pytest.mark.slow
def test_the_reported_quirks_have_their_outcomes(real):
    folders = sorted(real.glob("quirks*/*"))
    for folder in folders:
        options = next((own for name, own in OPTIONS.items() if folder.name.startswith(name)), {})
        decoder = aadkit.Decoder("ridge", tracker="window")
        if cause := REFUSED.get(folder.name):
            with pytest.raises(InputError, match=cause):
                decoder.fit(aadkit.load(folder, **options))
            continue
        study = aadkit.load(folder, **options)
        decisions, trial = decoder.fit(study[:3]).decode(study[3]), study[3]
        right = decisions.decoded == trial.attention.dominant(decisions.time, 1)
        assert right.mean() > 0.9 and NOT_EEG.isdisjoint(decoder.channels), folder
        assert trial.duration > 39.9, folder
    assert len(folders) >= 35
