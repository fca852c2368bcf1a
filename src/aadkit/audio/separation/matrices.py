"""Linear algebra on small matrices, one for each frequency, as (..., row, column, bin).

With two to eight rows and thousands of bins, LAPACK spends its time between the matrices. Here each
step works on one entry of all of them.
"""

import numpy as np

from aadkit.core.attention import Array


def product(a: Array, b: Array) -> Array:
    """Return the matrix product ``a @ b`` in each bin."""
    total = a[..., :, 0, None, :] * b[..., None, 0, :, :]
    for n in range(1, b.shape[-3]):
        total += a[..., :, n, None, :] * b[..., None, n, :, :]
    return np.asarray(total)


def adjoint(a: Array) -> Array:
    """Return the conjugate transpose in each bin."""
    return np.asarray(a.swapaxes(-3, -2).conj())


def inverse(a: Array) -> Array:
    """Invert positive definite matrices by Gauss-Jordan elimination, which needs no pivoting."""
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
    """Return the (..., bin) traces of Hermitian matrices."""
    return np.asarray(np.einsum("...iif->...f", a.real))


def identity(size: int) -> Array:
    """Return the identity as (row, column, 1), which broadcasts over the bins."""
    return np.eye(size)[..., None]


def pack_hermitian(a: Array) -> Array:
    """Store Hermitian matrices as real ones of the same size.

    Sums carry over, and the trace of a product becomes the plain dot product.
    """
    return np.asarray(a.real + a.imag, np.float32)


def unpack_hermitian(a: Array) -> Array:
    """Undo ``pack_hermitian``."""
    return np.asarray(a * np.complex128(0.5 + 0.5j) + a.swapaxes(-3, -2) * (0.5 - 0.5j))
