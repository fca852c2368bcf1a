"""The C runtime keeps the promises of its header, whatever it is given."""

import hashlib
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from c_runtime import WARNINGS, make, study, tables_for, usual_decoder
from planted import planted_trials

import aadkit
from aadkit.audio.gain_rules import Hold
from aadkit.export.c.cost import array_bytes
from aadkit.export.c.tables import VERSION

pytestmark = pytest.mark.slow

SANITIZERS = "-fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all -O1 -g"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    aadkit.export_c(usual_decoder(), folder := tmp_path_factory.mktemp("c"))
    return folder


@pytest.fixture(scope="module")
def hostile(folder):
    sources = [path for path in folder.glob("src/*.c") if path.name != "setup.c"]
    words = ["cc", "-std=c99", *SANITIZERS.split(), "-Iinclude", "-Isrc", "-o", "hostile"]
    driver = Path(__file__).with_name("hostile.c")
    subprocess.run([*words, driver, *sources, "-lm"], cwd=folder, check=True)
    return folder / "hostile"


def of_sound():
    return tables_for(usual_decoder(), study()[0])


def of_four_envelopes():
    trials = planted_trials(3, seconds=10, talkers=4, channels=5)
    decoder = aadkit.Decoder(hop=0.3).fit(trials)
    decoder = decoder.with_tracker(decoder.parts.tracker.model_copy(update={"stages": 2}))
    return tables_for(decoder, trials[0], gain_rule=Hold())


def of_unscaled_features():
    trials = planted_trials(3, seconds=10, channels=3, rate=50)
    trials = [replace(t, stream_sources=tuple(np.tile(s, 2) for s in t.streams)) for t in trials]
    config = {"conversations": False, "frontend": {"scaling": "none", "noisy": 0, "centre": 0}}
    return tables_for(aadkit.Decoder(config=config).fit(trials), trials[0])


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("case", [of_sound, of_four_envelopes, of_unscaled_features])
def test_hostile_signals_arguments_and_tables(hostile, tmp_path, case, seed):
    (blob := tmp_path / "tables.bin").write_bytes((tables := case()).blob())
    done = subprocess.run([hostile, blob, str(seed)], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    said = {name: int(count) for name, count in map(str.split, done.stdout.splitlines())}
    assert said["array_bytes"] == array_bytes(tables)
    assert said["decisions"] >= 60 and said["recovered"] and said["forgeries_that_ran"] > 50


def test_the_host_programs_are_clean_too(folder):
    assert "decisions agree" in make(folder, "test", f"CFLAGS={SANITIZERS} {WARNINGS}")


@pytest.mark.parametrize("compiler", ["cc", "clang"])
def test_it_needs_no_heap_no_io_and_no_globals(folder, compiler):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    make(
        folder, "libaad.a", f"CC={compiler}", f"CFLAGS=-O2 -fno-stack-protector -fno-pic {WARNINGS}"
    )
    listed = subprocess.check_output(["nm", "-P", folder / "libaad.a"], text=True)
    symbols = [(name.lstrip("_"), kind) for name, kind in re.findall(r"(?m)^(\S+) (\w)\b", listed)]
    needed = {name for name, kind in symbols if kind == "U" and not name.startswith("aad_")}
    assert {"expf"} <= needed <= {"expf", "logf", "sqrtf", "memcpy", "memmove", "memset", "bzero"}
    assert not [name for name, kind in symbols if kind in "bBdDC"]
    assert all(name.startswith("aad_") for name, kind in symbols if kind in "TR")


def test_the_runtime_has_no_doubles_and_refuses_fast_math(folder):
    assert not [path for path in folder.glob("src/*") if re.search(r"\bdouble\b", path.read_text())]
    with pytest.raises(AssertionError, match="without -ffast-math"):
        make(folder, "test", "CFLAGS=-ffast-math")


def test_another_layout_of_the_tables_has_another_version(folder):
    """Devices in the field read tables by position. If this fails, raise both versions."""
    fields = [
        (title, name, value.dtype.str, value.ndim)
        for case in (of_sound, of_four_envelopes, of_unscaled_features)
        for title, section in case().items()
        for name, value in section.fields.items()
    ]
    assert (VERSION, hashlib.sha256(repr(fields).encode()).hexdigest()[:12]) == (1, "c4108fd9d38b")
    assert f"#define AAD_TABLES_VERSION {VERSION}\n" in (folder / "include/aad.h").read_text()
