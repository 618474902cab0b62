"""Symmetric and triangular band matrices, at a cost that is linear in their size.

A band of shape (size, width + 1) holds the entry ``[j + k, j]`` at ``[j, k]``. Its transpose is
LAPACK's lower form.
"""

import numpy as np
from scipy.linalg import lapack

from .._typing import Array

#: A narrow band is inverted in blocks of so many rows, so that each step repays its overhead.
_BLOCK = 32


def positions(rows: Array, columns: Array, width: int) -> Array:
    """Return where some entries of a symmetric matrix lie in its flattened band."""
    return np.minimum(rows, columns) * (width + 1) + np.abs(rows - columns)


def cholesky(band: Array) -> Array:
    """Return the lower factor, which is NaN unless the matrix is positive definite."""
    factor, failed = lapack.dpbtrf(band.T, lower=True)
    return np.full_like(band, np.nan) if failed else factor.T


def solve(factor: Array, values: Array) -> Array:
    """Return the inverse's product with a vector or some columns, given the `cholesky` factor."""
    return lapack.dpbtrs(factor.T, values, lower=True)[0]


def solve_triangular(factor: Array, values: Array, transposed: bool = False) -> Array:
    """Return the product of some columns with the inverse of a lower triangular band."""
    return lapack.dtbtrs(factor.T, values, uplo="L", trans="NT"[transposed])[0]


def inverse(factor: Array) -> Array:
    """Return the band of the inverse, by the recursion of Takahashi, Fagan and Chin (1973)."""
    size, width = len(factor), factor.shape[1] - 1
    length = max(width, _BLOCK)
    result = np.zeros((-(-size // length) * length, width + 1))
    result[:size], result[size:, 0] = factor, 1
    # With one place fewer in each row, the same memory holds those rows of the whole matrix.
    bands = np.zeros((2, length, length + width + 1))
    upper, found = bands.reshape(2, -1)[:, :-length].reshape(2, length, -1)
    for block in result.reshape(-1, length, width + 1)[::-1]:
        bands[0, :, : width + 1] = block
        root = lapack.dtrtri(upper[:, :length])[0]
        regression = root @ upper[:, length:]
        found[:, length:] = between = -regression @ found[:width, :width]
        found[:, :length] = root @ root.T - between @ regression.T
        block[:] = bands[1, :, : width + 1]
    return result[:size]


def needed(factor: Array, places: Array) -> Array:
    """Mark the rows that a transposed `solve_triangular` needs, to be right at some places.

    The matrix may fall apart into independent runs. Each is needed from its first such place on.
    """
    index, is_wanted = np.arange(len(factor)), np.zeros(len(factor), bool)
    is_wanted[places] = True
    reach = index + factor.shape[1] - 1 - np.argmax(factor[:, ::-1] != 0, axis=1)
    begins = np.append(True, np.maximum.accumulate(reach)[:-1] < index[1:])
    return np.maximum.accumulate(np.where(is_wanted, index, -1)) >= np.maximum.accumulate(
        index * begins
    )
