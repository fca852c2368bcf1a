"""Signals that stay on disk give what the arrays would."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import load_file

from aadkit.core import stored
from aadkit.core.stored import Spool, Stored, gathered, mapped, padded, part
from aadkit.store.arrays import write_arrays
from aadkit.store.cache import Cache
from aadkit.store.digests import digest

WHOLE = np.random.default_rng(0).standard_normal((5000, 2, 3))
EDGES = st.integers(-6000, 6000)


def on_disk(array=WHOLE):
    return gathered(np.array_split(array, 7), Spool())


@given(EDGES, EDGES, EDGES, EDGES)
def test_a_slice_of_a_part_is_numpys(a, b, c, d):
    np.testing.assert_array_equal(part(on_disk(), a, b)[c:d], WHOLE[a:b][c:d], strict=True)


@given(EDGES, st.integers(0, 6000))
def test_rows_outside_are_zero(first, count):
    wide = np.pad(WHOLE, ((6000, 7000), (0, 0), (0, 0)))
    expected = wide[6000 + first :][:count]
    np.testing.assert_array_equal(padded(on_disk(), first, first + count), expected)


def test_pieces_go_to_disk_only_once_they_are_many(small_blocks):
    few, many = (gathered(np.array_split(array, 9)) for array in (WHOLE[:20], WHOLE))
    assert isinstance(few, np.ndarray) and isinstance(many, Stored)
    np.testing.assert_array_equal(few, WHOLE[:20])
    np.testing.assert_array_equal(many, WHOLE)


def test_signals_that_share_a_spool_stay_apart():
    spool = Spool()
    first, second = (gathered(np.array_split(sign * WHOLE, 3), spool) for sign in (1, -1))
    np.testing.assert_array_equal(mapped(np.subtract, first, part(second, 0, 99)), 2 * WHOLE[:99])


def test_another_process_gets_the_samples_themselves():
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(on_disk())), WHOLE, strict=True)


def test_a_key_does_not_depend_on_where_the_samples_are(small_blocks):
    changed = WHOLE.copy()
    changed[-1, -1, -1] = 0
    assert digest(on_disk()) == digest(np.asfortranarray(WHOLE)) != digest(on_disk(changed))


def test_any_sample_of_a_long_signal_changes_its_key():
    samples = np.zeros((400_001, 2))
    keys = {digest(samples)}
    for row in (rows := [0, 8191, 131_071, 131_072, 400_000]):
        samples[row, 1] = 1e-300
        keys.add(digest(samples))
    assert len(keys) == 1 + len(rows) and digest(on_disk(samples)) in keys


def test_the_safetensors_library_reads_what_is_written(small_blocks, tmp_path):
    arrays = {
        "flags": np.array([True, False, True]),
        "swapped": np.arange(5, dtype=">i2"),
        "transposed": WHOLE.astype(np.float32).T,
        "empty": np.zeros((4, 0)),
        "number": np.array(2.5),
    }
    write_arrays(tmp_path / "arrays", arrays | {"long": on_disk()}, {})
    found = load_file(tmp_path / "arrays")
    assert len(found) == len(arrays) + 1
    for name, array in (arrays | {"long": WHOLE}).items():
        assert found[name].shape == array.shape and found[name].itemsize == array.itemsize
        np.testing.assert_array_equal(found[name], array)


@pytest.mark.parametrize("in_folder", [True, False])
def test_a_cache_leaves_long_arrays_on_disk(small_blocks, tmp_path, in_folder):
    cache = Cache.at(tmp_path if in_folder else None)
    cache.put("key", {"long": on_disk(), "short": WHOLE[:5]})
    opened, (read, _) = cache.open("key"), cache.get("key")
    assert isinstance(opened["long"], Stored) and isinstance(opened["short"], np.ndarray)
    assert len(list(stored.blocks(opened["long"]))) > 1
    np.testing.assert_array_equal(opened["long"][77:4000], WHOLE[77:4000])
    np.testing.assert_array_equal(read["long"], WHOLE, strict=True)
