"""A trial that is too long for memory is taken in blocks, and gives the same numbers."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import soundfile
from planted import planted_trial

import aadkit
from aadkit import Decoder
from aadkit.core.lazy import LazyArray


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
    request.getfixturevalue("small_blocks")
    found = results(files, tmp_path if on_disk else None, **settings)
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize(
    "settings", [{"model": "csp"}, {"config": {"frontend": {"zero_phase": True}}}]
)
def test_parts_that_need_a_whole_trial_still_get_it(files, tmp_path, request, settings):
    expected = results(files, None, **settings)
    request.getfixturevalue("small_blocks")
    np.testing.assert_allclose(results(files, tmp_path, **settings), expected, atol=1e-4)


@pytest.mark.parametrize("model", ["default", "ridge"])
def test_memory_grows_far_more_slowly_than_the_trial(small_blocks, model):
    """Holding the EEG whole, even once and as float32, would show in the peak of allocations."""

    def noise(rows, columns):
        def fetch(first, stop):
            return np.random.default_rng([columns, first]).random((stop - first, columns), "f4")

        return LazyArray((rows, columns), np.dtype("f4"), fetch)

    def peak(seconds):
        rows = 64 * seconds
        trial = aadkit.Trial(noise(rows, 32), 64, [noise(rows, 1), noise(rows + 1, 1)], 64, 0)
        tracemalloc.start()
        Decoder(model, tracker="window", hop=4).fit([trial]).decode(trial)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    peak(10)  # whatever is imported on first use
    eeg_bytes = (900 - 300) * 64 * 32 * 4
    assert peak(900) - peak(300) < eeg_bytes / 2
