"""Signals that stay on disk give what the arrays would."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aadkit.core.lazy import (
    LazyArray,
    SpillFile,
    concatenate_spilling,
    lazy_slice,
    map_rows,
    read_all,
    read_padded,
)

WHOLE = np.random.default_rng(0).standard_normal((5000, 2, 3))
EDGES = st.integers(-6000, 6000)


def on_disk(array=WHOLE):
    return concatenate_spilling(np.array_split(array, 7), SpillFile())


@given(EDGES, EDGES, EDGES, EDGES)
def test_a_slice_of_a_part_is_numpys(a, b, c, d):
    np.testing.assert_array_equal(lazy_slice(on_disk(), a, b)[c:d], WHOLE[a:b][c:d], strict=True)


@given(EDGES, st.integers(0, 6000))
def test_rows_outside_are_zero(first, count):
    wide = np.pad(WHOLE, ((6000, 7000), (0, 0), (0, 0)))
    expected = wide[6000 + first :][:count]
    np.testing.assert_array_equal(read_padded(on_disk(), first, first + count), expected)


def test_pieces_go_to_disk_only_once_they_are_many(small_blocks):
    few, many = (concatenate_spilling(np.array_split(array, 9)) for array in (WHOLE[:20], WHOLE))
    assert isinstance(few, np.ndarray) and isinstance(many, LazyArray)
    np.testing.assert_array_equal(few, WHOLE[:20])
    np.testing.assert_array_equal(read_all(many), WHOLE)


def test_signals_that_share_a_file_stay_apart():
    spool = SpillFile()
    first, second = (
        concatenate_spilling(np.array_split(sign * WHOLE, 3), spool) for sign in (1, -1)
    )
    np.testing.assert_array_equal(
        map_rows(np.subtract, first, lazy_slice(second, 0, 99))[:], 2 * WHOLE[:99]
    )


def test_numpy_cannot_read_a_signal_whole_unnoticed():
    with pytest.raises(TypeError, match="read_all"):
        np.mean(on_disk())


def test_another_process_gets_the_samples_themselves():
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(on_disk())), WHOLE, strict=True)
