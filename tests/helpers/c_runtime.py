"""Builds the C runtime once, and runs any decoder's tables on it beside the package."""

import io
import subprocess
from dataclasses import replace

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


def both(program, decoder, trial, **gain):
    """The C runtime's table of decisions and gains for a trial, and the package's."""
    trial, settings, folder = in_float32(trial), GainSettings(**gain), program.parent
    tables = tables_of(decoder.parts, InputFormat.of(trial, trial.talkers), settings)
    (folder / "other.bin").write_bytes(tables.blob())
    found = run(program, "--gains", "--tables", folder / "other.bin", *write_raw(trial, folder))
    decisions = decoder.decode(trial)
    gains = GainControl(settings, trial.talkers, decoder.hop).step(decisions)
    expected = decisions.to_frame().assign(**{f"gain_{k}": g for k, g in enumerate(gains.T, 1)})
    assert list(found) == list(expected) and len(found) == len(expected)
    return found, expected


def differences(found, expected):
    """For each decision, the largest difference in every kind of column."""
    gaps = (found.iloc[:, 2:] - expected.iloc[:, 2:]).abs().fillna(np.inf)
    return gaps.T.groupby(lambda name: name.rstrip("_0123456789")).max().T
