"""A trial that is too long for memory is taken in blocks, and gives the same numbers."""

import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import soundfile
from planted import planted_trial

import aadkit
from aadkit import Decoder
from aadkit.core import lazy
from aadkit.core.lazy import LazyArray

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Three trials with sound. The first has a gap, and an electrode that is flat for a while."""
    folder, rows = tmp_path_factory.mktemp("long"), []
    for n in range(3):
        trial, rng = planted_trial(n, seconds=30, rate=250, switch=False), np.random.default_rng(n)
        if not n:
            trial.eeg[2000:2600], trial.eeg[4000:6000, 3] = np.nan, 5
        np.save(folder / f"{n}.npy", trial.eeg)
        sound = np.repeat(np.hstack(trial.streams), 32, axis=0) * rng.uniform(
            -0.1, 0.1, (240000, 2)
        )
        soundfile.write(folder / f"{n}.wav", sound, 8000)
        rows.append([1, n, f"{n}.npy", 250, f"{n}.wav#1", f"{n}.wav#2", n % 2 + 1])
    columns = ["subject", "trial", "eeg", "eeg_rate", "stream_1", "stream_2", "attended"]
    pd.DataFrame(rows, columns=columns).to_csv(folder / "trials.csv", index=False)
    return folder / "trials.csv"


def results(files, cache, **settings):
    study = aadkit.load(files)
    decoder = Decoder(**settings).fit(study, cache=cache)
    found = [decoder.evidence(study[0]).scores, decoder.decode(study[0]).probabilities]
    if not settings:
        found.append(decoder.adapting().decode(study[0]).probabilities)
    return np.array(found)


@pytest.fixture
def whole_reads(small_blocks, monkeypatch):
    """The shape of each signal that is too large for memory, and is read whole all the same: by
    ``read_all``, or in one slice. Models take 4096 rows at a time, which is all of a short signal,
    so for those only a slice without an end counts. The test of memory below has longer ones."""
    shapes, sliced, read_all = [], LazyArray.__getitem__, lazy.read_all

    def noted(signal, found):
        large = isinstance(signal, LazyArray) and not lazy.fits_in_memory(signal.nbytes)
        if large and len(found) == len(signal):
            shapes.append(signal.shape)
        return found

    def watched(signal, rows):
        found = sliced(signal, rows)
        return noted(signal, found) if rows.stop is None or len(found) > 4096 else found

    monkeypatch.setattr(LazyArray, "__getitem__", watched)
    for name, module in list(sys.modules.items()):
        if name.startswith("aadkit.") and vars(module).get("read_all") is read_all:
            monkeypatch.setattr(module, "read_all", lambda signal: noted(signal, read_all(signal)))
    return shapes


@pytest.mark.parametrize(
    ("on_disk", "settings"),
    [
        (True, {}),
        (False, {}),
        (True, {"model": "cca"}),
        (True, {"model": "ridge", "electrodes": 4}),
    ],
)
def test_blocks_give_what_the_whole_does(files, tmp_path, request, on_disk, settings):
    expected = results(files, None, **settings)
    whole_reads = request.getfixturevalue("whole_reads")
    found = results(files, tmp_path if on_disk else None, **settings)
    np.testing.assert_allclose(found, expected, atol=1e-4)
    assert not whole_reads


@pytest.mark.parametrize(
    "settings", [{"model": "csp"}, {"config": {"frontend": {"zero_phase": True}}}]
)
def test_parts_that_need_a_whole_trial_still_get_it(files, tmp_path, request, settings):
    expected = results(files, None, **settings)
    whole_reads = request.getfixturevalue("whole_reads")
    np.testing.assert_allclose(results(files, tmp_path, **settings), expected, atol=1e-4)
    assert whole_reads or "model" not in settings  # CSP shows that they are noticed


@pytest.mark.parametrize("model", ["default", "ridge"])
def test_memory_grows_far_more_slowly_than_the_trial(small_blocks, model):
    """Holding the EEG whole, even once and as float32, would show in the peak of allocations."""

    def noise(rows, columns):
        def fetch(first, stop):
            return np.random.default_rng([columns, first]).random((stop - first, columns), "f4")

        return LazyArray((rows, columns), np.dtype("f4"), fetch)

    def peaks(seconds):
        rows = 64 * seconds
        trial = aadkit.Trial(noise(rows, 32), 64, [noise(rows, 1), noise(rows + 1, 1)], 64, 0)
        tracemalloc.start()
        decoder = Decoder(model, tracker="window", hop=4).fit([trial])
        _, fitting = tracemalloc.get_traced_memory()
        tracemalloc.reset_peak()
        decoder.decode(trial)
        _, decoding = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return np.array([fitting, decoding])

    Decoder(model).fit([planted_trial(0, seconds=4)]).decode(planted_trial(1, seconds=4))  # imports
    eeg_bytes = (260 - 130) * 64 * 32 * 4  # a fit's blocks reach their full size by 128 s
    assert (peaks(260) - peaks(130) < eeg_bytes / 2).all()
