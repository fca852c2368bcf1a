"""Builds the C runtime once, and runs any decoder's tables on it beside the package."""

import io
import subprocess
import tempfile
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

import aadkit
from aadkit.audio.gain import GainControl, GainSettings
from aadkit.export.c.listener import tables_of
from aadkit.pipeline.engine import InputFormat

WARNINGS = "-Wall -Wextra -Wpedantic -Wconversion -Wdouble-promotion -Wshadow -Wvla -Werror"


def make(folder, *words):
    done = subprocess.run(["make", "-C", folder, *words], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def build(decoder, folder, **device):
    """Export a decoder, and return its host program."""
    aadkit.export_c(decoder, folder, **device)
    make(folder, "aad_decode", f"CFLAGS=-O2 {WARNINGS}")
    return folder / "aad_decode"


def in_float32(trial):
    """Both sides get the same samples."""
    streams = tuple(np.float32(stream) for stream in trial.streams)
    return replace(trial, eeg_source=np.float32(trial.eeg), stream_sources=streams)


def write_raw(trial, folder):
    paths = [folder / f"{n}.f32" for n in range(1 + trial.talkers)]
    for path, samples in zip(paths, [trial.eeg, *trial.streams], strict=True):
        samples.astype("<f4").tofile(path)
    return paths


def run(program, *words):
    done = subprocess.run([program, *map(str, words)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return pd.read_csv(io.StringIO(done.stdout))


def tables_for(decoder, trial, **gain):
    return tables_of(decoder.parts, InputFormat.of(trial, trial.talkers), GainSettings(**gain))


def in_c(program, decoder, trial, **gain):
    """The runtime's table of decisions and gains for a trial."""
    (blob := program.with_name("other.bin")).write_bytes(tables_for(decoder, trial, **gain).blob())
    return run(program, "--gains", "--tables", blob, *write_raw(trial, program.parent))


def in_python(decoder, trial, **gain):
    decisions = decoder.decode(in_float32(trial))
    gains = GainControl(GainSettings(**gain), trial.talkers, decoder.hop).step(decisions)
    return decisions.to_frame().assign(**{f"gain_{k}": own for k, own in enumerate(gains.T, 1)})


def differences(found, expected):
    """For each decision, the largest difference in every kind of column."""
    assert list(found) == list(expected) and len(found) == len(expected)
    gaps = (found.iloc[:, 2:] - expected.iloc[:, 2:]).abs().fillna(np.inf)
    return gaps.T.groupby(lambda name: name.rstrip("_0123456789")).max().T


@cache
def study(*conversations, duration=30, trials=3, **more):
    """Simulated trials of one listener, with eight channels at 250 Hz and sound at 8 kHz."""
    size = {"duration": duration, "trials": trials, "channels": 8, "rate": 250, "strength": 2}
    with tempfile.TemporaryDirectory() as folder:
        manifest = aadkit.simulate(folder, subjects=1, conversations=conversations, **size, **more)
        return [in_float32(trial) for trial in aadkit.load(manifest)]


@cache
def usual_decoder():
    return aadkit.Decoder(hop=0.25).fit(study())
