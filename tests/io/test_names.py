"""Names of files, channels and listeners, however a system spells them."""

import bz2
import gc
import gzip
import lzma
import tempfile
import unicodedata

import labs
import numpy as np
import pandas as pd
import pytest
from labs import NAMES, RATE, STARTS, Session, manifest, saved
from scipy.io import loadmat, savemat

import aadkit
from aadkit import InputError
from aadkit.io.eeg import formats
from aadkit.io.eeg.channel_types import not_eeg
from aadkit.io.eeg.formats import open_eeg
from aadkit.io.files import read_audio
from aadkit.io.scores import read_scores


def assert_second_trial(path):
    trial = aadkit.load(path)[0]
    np.testing.assert_allclose(trial.eeg, Session().expected(STARTS[1]), atol=1e-3)


@pytest.mark.parametrize("name", labs.WRITERS)
@pytest.mark.parametrize("change", ["upper", "gz"])
def test_an_extension_in_upper_case_or_a_compressed_file(name, change, tmp_path):
    saved(tmp_path, name, Session())
    for file in list(tmp_path.iterdir()):
        stem, _, extension = file.name.partition(".")
        if change == "upper":
            file.rename(file.with_name(f"{stem}.{extension.upper()}"))
        else:
            file.with_name(f"{file.name}.gz").write_bytes(gzip.compress(file.read_bytes()))
            file.unlink()
    assert_second_trial(manifest(tmp_path, name + ".gz" * (change == "gz"), {"eeg_start": 15}))


@pytest.mark.parametrize("named", ["S.FDT", "S.fdt"])
def test_an_eeglab_set_with_its_data_file_in_upper_case(named, tmp_path):
    fields = loadmat(tmp_path / saved(tmp_path, "s.set", Session()), appendmat=False)
    fields["data"].T.tofile(tmp_path / "S.FDT")
    fields = {key: value for key, value in fields.items() if not key.startswith("_")}
    (tmp_path / "s.set").unlink()
    savemat(tmp_path / "S.SET", fields | {"data": named}, appendmat=False)
    assert_second_trial(manifest(tmp_path, "S.SET", {"trigger": 7, "occurrence": 2}))


@pytest.mark.parametrize("module", [bz2, lzma])
def test_what_was_unpacked_goes_with_its_recording(module, monkeypatch, tmp_path):
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    packed = tmp_path / ("s.edf.xz" if module is lzma else "s.edf.bz2")
    packed.write_bytes(
        module.compress((tmp_path / saved(tmp_path, "s.edf", Session())).read_bytes())
    )
    assert open_eeg(packed).duration == 28 and any(temporary.iterdir())
    formats._open_cached.cache_clear()
    gc.collect()
    packed.write_bytes(packed.read_bytes()[:999])
    with pytest.raises(InputError, match="cut short"):
        open_eeg(packed)
    assert not any(temporary.iterdir())


def test_a_file_that_unpacks_without_end_is_refused(monkeypatch, tmp_path):
    monkeypatch.setattr("aadkit.core.limits.TABLE_BYTES", 2**20)
    (tmp_path / "s.edf.gz").write_bytes(gzip.compress(bytes(2**23)))
    with pytest.raises(InputError, match="over 200 times its size"):
        open_eeg(tmp_path / "s.edf.gz")


def test_an_egi_recording(tmp_path):
    labs.egi(tmp_path / "s.raw", Session())
    assert_second_trial(manifest(tmp_path, "s.raw", {"trigger": "DIN1", "occurrence": 2}))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("s.rec", "extension of a known EEG format"),
        ("s.bdf", "header of EDF. Rename it"),
        ("s.zip", "Unpack it"),
        ("s.fdt", "belongs with a .set file|extension of a known"),
        ("s.eeg", "belongs with a .vhdr file"),
        ("s.m4a", "Convert it"),
    ],
)
def test_an_intact_file_is_not_called_damaged(name, message, tmp_path):
    path = (tmp_path / saved(tmp_path, "s.edf", Session())).rename(tmp_path / name)
    with pytest.raises(InputError, match=message) as raised:
        (read_audio if name == "s.m4a" else open_eeg)(path)
    assert "damaged" not in str(raised.value).replace(str(tmp_path), "")


def test_a_file_that_was_never_fetched_says_so(tmp_path):
    (tmp_path / "s.edf").write_text("version https://git-lfs.github.com/spec/v1\nsize 9\n")
    (tmp_path / "t.edf").symlink_to(".git/annex/objects/x")
    for name in ("s.edf", "t.edf"):
        with pytest.raises(InputError, match="placeholder"):
            aadkit.load(manifest(tmp_path, name))[0]


@pytest.mark.parametrize(("stored", "typed"), [("NFD", "NFC"), ("NFC", "NFD")])
def test_accents_in_either_form(stored, typed, tmp_path):
    own, cell = (unicodedata.normalize(form, "Début") for form in (stored, typed))
    (tmp_path / own).mkdir()
    session = Session(names=(own, *NAMES[1:]), markers=((STARTS[1], own),))
    labs.text(tmp_path / own / f"{own}.csv", session)
    row = {"subject": own, "trigger": cell, "channels": " ".join([cell, *NAMES[1:]])}
    path = manifest(tmp_path, f"{cell}/{cell}.csv", row | {"bad_channels": cell})
    assert_second_trial(path)
    assert (
        aadkit.load(path, subjects=cell)[0].bads
        == aadkit.load(path, subjects=own)[0].bads
        == (own,)
    )


def test_a_type_before_a_name():
    others = [
        "DIG DTRIG",
        "SaO2 X9",
        "Ergo-Left",
        "Resp chest",
        "EOG left",
        "POL E",
        "EEG EXG1",
        "LOC-A2",
    ]
    eeg = ["EEG Fpz-Cz", "EEG T3-REF", "EEG 001", "EXG Channel 1", "ERG", "ERG-ERA", "ELA", "T 7"]
    assert list(not_eeg([*others, *eeg])) == others
    assert list(not_eeg(["EEG Cz", "EEG Fz", "Pz", "Flow nasal"])) == ["Flow nasal"]


@pytest.mark.parametrize("column", ["subject", "trial"])
def test_a_score_table_with_one_name_in_two_cases(column, tmp_path):
    table = pd.DataFrame(
        {"subject": "S", "trial": "1", "time": range(4), "score_1": 1, "score_2": 0}
    )
    table.assign(**{column: ["Anna", "ANNA"] * 2}).to_csv(tmp_path / "scores.csv", index=False)
    with pytest.raises(InputError, match=f"row 3, column {column}: 'ANNA' and 'Anna' differ"):
        read_scores(tmp_path / "scores.csv")


@pytest.mark.parametrize("text", ["+go", "-1", "=a,b", "@home", "'=x", "a:b", "none"])
def test_a_drafted_manifest_reads_back(cli, text, tmp_path):
    labs.fif(tmp_path / "-s_eeg.fif", Session(markers=tuple((n, text) for n in STARTS)))
    manifest(tmp_path, "")
    cli("inspect", tmp_path / "-s_eeg.fif", "--out", draft := tmp_path / "draft.csv")
    table = pd.read_csv(draft, dtype=str, keep_default_na=False)
    table.assign(stream_1="a.npy", stream_2="b.npy", stream_rate=RATE)[1:].to_csv(
        draft, index=False
    )
    assert_second_trial(draft)
    assert aadkit.load(draft).subjects == ["-s"]


def test_a_long_name_in_a_cnt_marks_no_bad_channel(tmp_path):
    assert not open_eeg(
        tmp_path / saved(tmp_path, "s.cnt", Session(names=("FCC3h", *NAMES[1:])))
    ).bads


def test_a_format_of_mnes_is_read_beside_its_own_files(monkeypatch, tmp_path):
    asked = []
    monkeypatch.setattr("mne.io.read_raw", lambda path, **_: asked.append(path) or Session().raw())
    for name in ("S.EEG", "s_eeg.fif.gz"):  # Nihon Kohden's events and a FIF's parts lie there
        (tmp_path / name).write_bytes(b"x")
        open_eeg(tmp_path / name)
        assert asked.pop() == tmp_path / name
