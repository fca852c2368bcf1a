"""Small matrices, one for each frequency, as (..., row, column, bin) arrays.

With two to eight rows and thousands of bins, LAPACK spends its time between the matrices. Here
each step works on one entry of all of them.
"""

import numpy as np

from aadkit.core.attention import Array


def product(a: Array, b: Array) -> Array:
    """``a @ b`` in each bin."""
    total = a[..., :, 0, None, :] * b[..., None, 0, :, :]
    for n in range(1, b.shape[-3]):
        total += a[..., :, n, None, :] * b[..., None, n, :, :]
    return np.asarray(total)


def adjoint(a: Array) -> Array:
    """The conjugate transpose."""
    return np.asarray(a.swapaxes(-3, -2).conj())


def inverse(a: Array) -> Array:
    """Of positive definite matrices, for which elimination needs no pivoting."""
    a = a.copy()
    for n in range(a.shape[-2]):
        pivot, column = 1 / a[..., n, n, None, :].real, a[..., :, n, None, :].copy()
        a[..., :, n, :] = 0
        a[..., n, n, :] = 1
        row = a[..., n, :, :] * pivot
        a -= column * row[..., None, :, :]
        a[..., n, :, :] = row
    return a


def trace(a: Array) -> Array:
    """(..., bin), of Hermitian matrices."""
    return np.asarray(np.einsum("...iif->...f", a.real))


def identity(size: int) -> Array:
    """(row, column, 1)."""
    return np.eye(size)[..., None]


def packed(a: Array) -> Array:
    """Hermitian matrices as real ones of the same size. Sums carry over, and the trace of a
    product becomes the plain dot product."""
    return np.asarray(a.real + a.imag, np.float32)


def unpacked(a: Array) -> Array:
    """The inverse of ``packed``."""
    return np.asarray(a * np.complex128(0.5 + 0.5j) + a.swapaxes(-3, -2) * (0.5 - 0.5j))
