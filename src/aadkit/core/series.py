"""Small operations on arrays along time, which several layers share."""

import numpy as np

from aadkit.core.attention import Array


def runs_of(marked: Array) -> Array:
    """Return the first index and the index past the last of each run of true, as (run, 2)."""
    return np.flatnonzero(np.diff(marked, prepend=False, append=False)).reshape(-1, 2)


def sliding_view(rows: Array, count: int) -> Array:
    """Return a (start, count, ...) view of every run of ``count`` rows of a contiguous array.

    NumPy's ``sliding_window_view`` gives the same, but takes longer than a stream's short chunk.
    """
    shape = (len(rows) - count + 1, count, *rows.shape[1:])
    return np.ndarray(shape, rows.dtype, rows, 0, (rows.strides[0], *rows.strides))


def parabolic_peak(values: Array, index: int) -> float:
    """Return how far from ``index`` the parabola through it and its neighbours peaks."""
    if not 0 < index < len(values) - 1:
        return 0.0
    before, at, after = values[index - 1 : index + 2]
    curvature = before - 2 * at + after
    return float(np.clip((before - after) / (2 * curvature), -0.5, 0.5)) if curvature < 0 else 0.0
