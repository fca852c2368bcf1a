"""Array files, keys and the cache: what is read back is what was written, or damage is found."""

import stat

import numpy as np
import pytest
from safetensors.numpy import load_file

from aadkit import InputError
from aadkit.core import lazy
from aadkit.core.lazy import LazyArray, SpillFile, concatenate_spilling, read_blocks
from aadkit.store.arrays import read_arrays, write_arrays
from aadkit.store.cache import Cache
from aadkit.store.digests import SignalDigest, digest

WHOLE = np.random.default_rng(0).standard_normal((5000, 2, 3))


def on_disk(array=WHOLE):
    return concatenate_spilling(np.array_split(array, 7), SpillFile())


def key_by_blocks(signal):
    hashed = SignalDigest(signal)
    for block in read_blocks(signal):
        hashed.add(block)
    return hashed.finish()


def test_a_key_does_not_depend_on_where_the_samples_are(small_blocks):
    changed = WHOLE.copy()
    changed[-1, -1, -1] = 0
    assert (
        key_by_blocks(on_disk())
        == digest(np.asfortranarray(WHOLE))
        != key_by_blocks(on_disk(changed))
    )


def test_any_sample_of_a_long_signal_changes_its_key():
    samples = np.zeros((400_001, 2))
    keys = {digest(samples)}
    for row in (rows := [0, 8191, 131_071, 131_072, 400_000]):
        samples[row, 1] = 1e-300
        keys.add(digest(samples))
    assert len(keys) == 1 + len(rows) and key_by_blocks(on_disk(samples)) in keys


def test_the_safetensors_library_reads_what_is_written(tmp_path):
    arrays = {
        "flags": np.array([True, False, True]),
        "swapped": np.arange(5, dtype=">i2"),
        "transposed": WHOLE.astype(np.float32).T,
        "empty": np.zeros((4, 0)),
        "number": np.array(2.5),
    }
    write_arrays(tmp_path / "arrays", arrays, {})
    found = load_file(tmp_path / "arrays")
    assert len(found) == len(arrays)
    for name, array in arrays.items():
        assert found[name].shape == array.shape and found[name].itemsize == array.itemsize
        np.testing.assert_array_equal(found[name], array)


@pytest.mark.parametrize("in_folder", [True, False])
def test_a_cache_leaves_long_arrays_on_disk(small_blocks, tmp_path, in_folder):
    cache = Cache.at(tmp_path if in_folder else None)
    cache.put("key", {"long": on_disk(), "short": WHOLE[:5]})
    opened, (read, _) = cache.open("key"), cache.get("key")
    assert isinstance(opened["long"], LazyArray) and isinstance(opened["short"], np.ndarray)
    assert len(list(lazy.read_blocks(opened["long"]))) > 1
    np.testing.assert_array_equal(opened["long"][77:4000], WHOLE[77:4000])
    np.testing.assert_array_equal(read["long"], WHOLE, strict=True)


def test_a_change_of_any_byte_is_found_or_changes_nothing(tmp_path):
    arrays, header = {"a": np.arange(6.0), "b": np.ones((2, 2), "i4")}, {"rate": 64, 10: 1, 2: 0}
    write_arrays(path := tmp_path / "arrays", arrays, header)
    whole, refused = path.read_bytes(), 0
    for position in range(len(whole)):
        damaged = bytearray(whole)
        damaged[position] ^= 1
        path.write_bytes(damaged)
        try:
            found, read = read_arrays(path)
        except InputError:
            refused += 1
        else:  # the damage hit a key that aadkit's header or its checksum stands under
            assert not read or read.items() > {"rate": 64, "10": 1, "2": 0}.items()
            np.testing.assert_equal(found, arrays)
    assert refused >= len(whole) - len("aadkit" + "checksum")


def test_an_array_file_is_as_readable_as_any_other(tmp_path):
    write_arrays(tmp_path / "arrays", {}, {})
    (tmp_path / "plain").touch()
    assert len({stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()}) == 1


@pytest.mark.parametrize("suffix", ["safetensors", "npy"])
def test_a_damaged_entry_is_computed_again(small_blocks, tmp_path, suffix):
    cache = Cache(tmp_path)
    cache.put("key", {"long": on_disk(), "short": WHOLE[:50]})
    (path,) = tmp_path.glob(f"*.{suffix}")
    path.write_bytes(path.read_bytes()[:-100] + bytes(100))
    assert not cache.has("key")
    np.testing.assert_array_equal(cache.memo("key", lambda: {"x": WHOLE})["x"], WHOLE)
    cache.drop("key")
    assert not list(tmp_path.iterdir())
