import itertools
import shlex
import shutil
import stat
import time
import zipfile
from email.utils import formatdate
from types import SimpleNamespace

import pytest
from zenodo_site import AVGC, EEG, serving, zipped

from aadkit.datasets import zenodo
from aadkit.store.output import Layout, claim


def contents(folder):
    found = {p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file()}
    return found - {"zenodo-record.json", ".aadkit.json"}


@pytest.fixture(autouse=True)
def site(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with serving() as server:
        yield server


@pytest.fixture
def out(tmp_path):
    return tmp_path / "it's my data"


def dtu(site, archive):
    site.number, site.files = 1199011, {"DATA_preproc.zip": archive, "EEG.zip": b"raw"}


def test_a_good_file_with_its_terms_and_the_next_command(cli, site, out):
    printed = cli("download", "AV-GC-AAD", "--subject", "1", "--out", out)
    assert contents(out) == {AVGC(1)} and (out / AVGC(1)).read_bytes() == EEG
    assert "Size: 2.5 MB" in printed and "Licence: cc-by-4.0" in printed
    assert "First lab; Second lab (2024). Two [talkers]." in printed
    command = next(line for line in printed.splitlines() if line.startswith("aadkit "))
    assert shlex.split(command) == ["aadkit", "evaluate", str(out), "--out", "results/avgc"]


@pytest.mark.parametrize(
    ("name", "number", "needed", "unpacked"),
    [
        ("KUL", 4004271, {"S2.mat": None, "stimuli.zip": ["stimuli/a.wav"]}, {"stimuli/a.wav"}),
        (
            "dtu",
            1199011,
            {"DATA_preproc.zip": ["S2_data_preproc.mat", "S12_data_preproc.mat"]},
            {"S2_data_preproc.mat"},
        ),
        (
            "aasd",
            17413336,
            {
                "Processed EEG.zip": ["Processed EEG/S1/S1.mat", "Processed EEG/S2/S2.mat"],
                "Stimuli Audio.zip": ["Stimuli Audio/a.wav", "__MACOSX/._a.wav"],
            },
            {"Processed EEG/S2/S2.mat", "Stimuli Audio/a.wav"},
        ),
        (
            "ms-aasd",
            17149387,
            {
                ".cnt.zip": [".cnt/S1.cnt", ".cnt/S2.cnt"],
                "Male_wav.zip": ["Male_wav/a.wav"],
                "Female_wav.zip": ["Female_wav/a.wav"],
                "StimList.xlsx": None,
            },
            {".cnt/S2.cnt", "Male_wav/a.wav", "Female_wav/a.wav"},
        ),
    ],
)
def test_only_what_is_needed_arrives(cli, site, tmp_path, name, number, needed, unpacked):
    site.number, site.files = number, {"S1.mat": b"1", "Original EEG.zip": b"raw"}
    for key, members in needed.items():
        site.files[key] = zipped({m: m for m in members}) if members else b"plain"
    cli("download", name, "--subject", "s02")
    folder = tmp_path / "data" / name.lower()
    assert contents(folder) == set(needed) | unpacked
    assert all((folder / member).read_text() == member for member in unpacked)


@pytest.mark.parametrize(
    "sent", [EEG[::-1], EEG + b"more", EEG[:9]], ids=["other", "long", "short"]
)
def test_a_wrong_checksum_leaves_nothing(cli, site, out, sent):
    site.instead = {AVGC(1): sent}
    assert "checksum" in cli("download", "avgc", "--out", out, status=1)
    assert contents(out) == set()


@pytest.mark.parametrize("ranges", [True, False])
def test_a_broken_transfer_goes_on(cli, site, out, ranges):
    site.cut, site.ranges = 2_000_000, ranges
    assert "connection failed or broke" in cli("download", "av-gc", "--out", out, status=1)
    assert contents(out) == {f"{AVGC(1)}.part"}
    site.cut = None
    cli("download", "av-gc", "--out", out)
    assert site.asked[1] == (AVGC(1), "bytes=2000000-")
    assert contents(out) == {AVGC(1), AVGC(3)} and (out / AVGC(1)).read_bytes() == EEG


@pytest.fixture
def waits(monkeypatch):
    slept = []
    monkeypatch.setattr(zenodo, "time", SimpleNamespace(sleep=slept.append))
    return slept


def test_a_busy_server_is_waited_for(cli, site, out, waits):
    date = formatdate(time.time() + 200, usegmt=True)
    site.refusals = iter([(429, "7"), (503, date), None, (403, "2"), (429, "soon"), (429, None)])
    printed = cli("download", "avgc", "--subject", 1, "--out", out)
    assert waits == [7, pytest.approx(150, abs=50), 2, 15, 15] and "Waiting 7 s" in printed
    assert (out / AVGC(1)).read_bytes() == EEG


@pytest.mark.parametrize(
    ("refusal", "waited", "message"),
    [((429, "1"), [1] * 4, "429"), ((429, "3600"), [], "wait 60 min"), ((403, None), [], "403")],
)
def test_the_waiting_is_bounded(cli, site, out, waits, refusal, waited, message):
    site.refusals = itertools.repeat(refusal)
    assert message in cli("download", "avgc", "--out", out, status=1)
    assert waits == waited


@pytest.mark.parametrize("member", ["../x", "a/../../x", "..\\x", "C:x", "{tmp}/x", "link"])
def test_an_unsafe_member_stops_the_unpacking(cli, site, out, tmp_path, member):
    info = zipfile.ZipInfo(member.format(tmp=tmp_path))
    info.external_attr = (stat.S_IFLNK if member == "link" else stat.S_IFREG) << 16
    dtu(site, zipped({"S1_data_preproc.mat": "1", info: ".."}))
    printed = cli("download", "dtu", "--out", out, status=1)
    assert ("is a link" if member == "link" else "points outside") in printed
    assert contents(out) == {"DATA_preproc.zip"} and list(tmp_path.iterdir()) == [out]


def test_a_damaged_member_leaves_none_unpacked(cli, site, out):
    archive = zipped({"S1_data_preproc.mat": "first", "S2_data_preproc.mat": "second"})
    dtu(site, archive.replace(b"second", b"SECOND"))
    assert "cannot be read" in cli("download", "dtu", "--out", out, status=1)
    assert contents(out) == {"DATA_preproc.zip"}


def test_a_full_disk_is_refused_beforehand(cli, site, out, monkeypatch):
    dtu(site, zipped({"S1_data_preproc.mat": bytes(5000)}))
    free = iter([10, 10_000, 4999])
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=next(free)))
    assert "Downloading dtu needs" in cli("download", "dtu", "--out", out, status=1)
    assert site.asked == []
    assert "DATA_preproc.zip needs 5.0 kB" in cli("download", "dtu", "--out", out, status=1)
    assert contents(out) == {"DATA_preproc.zip"}


@pytest.mark.parametrize("prefix", ["../", "..\\", "{tmp}/"])
def test_a_file_name_that_is_a_path(cli, site, out, tmp_path, prefix):
    site.files = {prefix.format(tmp=tmp_path) + AVGC(1): b"1"}
    assert "a path" in cli("download", "avgc", "--out", out, status=1)
    assert site.asked == [] and not list(tmp_path.iterdir())


def test_a_second_run_needs_no_server(cli, site, out, tmp_path):
    dtu(site, zipped({"S1_data_preproc.mat": "1", "S2_data_preproc.mat": "2"}))
    cli("download", "dtu", "--subject", "S1", "--out", out)
    site.stop()
    assert "Licence: cc-by-4.0" in cli("download", "dtu", "--out", out)
    assert (out / "S2_data_preproc.mat").read_text() == "2"
    assert "no subject S3" in cli("download", "dtu", "--subject", "3", "--out", out, status=1)
    assert "another dataset" in cli("download", "kul", "--out", out, status=1)
    assert "Check the network" in cli("download", "dtu", "--out", tmp_path / "new", status=1)


def test_a_file_that_differs_is_reported_and_kept(cli, out):
    out.mkdir()
    (out / AVGC(3)).write_text("THREE")
    assert "Move or delete" in cli("download", "avgc", "--out", out, status=1)
    assert (out / AVGC(3)).read_text() == "THREE"


def test_a_file_with_the_name_of_a_member_is_kept(cli, site, out):
    dtu(site, zipped({"S1_data_preproc.mat": "first", "S2_data_preproc.mat": "second"}))
    out.mkdir()
    (out / "S2_data_preproc.mat").write_text("my own file")
    assert "holds S2_data_preproc.mat" in cli("download", "dtu", "--out", out, status=1)
    assert contents(out) == {"DATA_preproc.zip", "S2_data_preproc.mat"}
    assert (out / "S2_data_preproc.mat").read_text() == "my own file"


def test_a_running_download_is_left_alone(cli, site, out):
    with claim(out, Layout("download")):
        assert "Another download" in cli("download", "avgc", "--out", out, status=1)
    assert site.asked == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["USTC"], "no known public record"),
        (["cnd"], "file format"),
        (["other"], "avgc, kul, dtu, ms-aasd, aasd"),
        (["avgc", "--subject", "sub02"], "no subject sub02. Choose among: sub01, sub03"),
        (["kul", "--subject", "first"], "Write S1 or 1"),
        (["kul"], "404"),
    ],
)
def test_mistakes_are_explained(cli, site, arguments, message):
    assert message in cli("download", *arguments, status=1)
    assert site.asked == []


@pytest.mark.parametrize("is_last", [True, False])
def test_a_newer_version_is_named(cli, is_last, site, out):
    site.metadata = {"version": "2.0", "relations": {"version": [{"index": 1, "is_last": is_last}]}}
    for _ in range(2):  # the second time from the saved record
        printed = cli("download", "avgc", "--subject", "3", "--out", out)
        assert ("newer version than this one (2.0)" in printed) != is_last


def test_a_record_that_is_not_open_says_so(cli, site, out):
    site.metadata, site.files = {"access_right": "restricted"}, {}
    assert "is restricted" in cli("download", "avgc", "--out", out, status=1)
