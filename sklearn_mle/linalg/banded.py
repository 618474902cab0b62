"""Symmetric and triangular band matrices, at a cost that is linear in their size.

A band of shape (size, width + 1) holds the entry ``[j + k, j]`` at ``[j, k]``. Its transpose is
LAPACK's lower form.
"""

from collections.abc import Iterator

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


def _skewed(length: int, width: int) -> tuple[Array, Array]:
    """Return some rows of a band, and a view of them as rows of the upper triangle.

    With one place fewer in each row, the same memory has each row one place further right.
    """
    memory = np.zeros((length, length + width + 1))
    return memory[:, : width + 1], memory.ravel()[:-length].reshape(length, -1)


def _blocks(factor: Array, length: int, starts: range) -> Iterator[tuple[Array, Array]]:
    """Yield the inverse of each diagonal block of the upper factor, and the block to its right."""
    band, upper = _skewed(length, factor.shape[1] - 1)
    for start in starts:
        rows = factor[start : start + length]
        band[len(rows) :] = np.arange(band.shape[1]) == 0  # the identity fills the last block
        band[: len(rows)] = rows
        yield lapack.dtrtri(upper[:, :length])[0], upper[:, length:].copy()


def solve(factor: Array, values: Array) -> Array:
    """Return the inverse's product with a vector or some columns, given the `cholesky` factor.

    LAPACK takes one column at a time, so a wide band and many columns are quicker in blocks.
    """
    size, width = len(factor), factor.shape[1] - 1
    if min(width, values.size // size) < _BLOCK // 2:
        return lapack.dpbtrs(factor.T, values, lower=True)[0]
    starts, result = range(0, size, width), np.pad(values, ((0, 2 * width), (0, 0)))
    blocks = list(_blocks(factor, width, starts))
    parts = [result[start : start + width] for start in range(0, size + width, width)]
    steps = list(zip(blocks, parts, parts[1:]))
    for (root, right), own, following in steps:
        own[:] = root.T @ own
        following -= right.T @ own
    for (root, right), own, following in reversed(steps):
        own[:] = root @ (own - right @ following)
    return result[:size]


def solve_triangular(factor: Array, values: Array, transposed: bool = False) -> Array:
    """Return the product of some columns with the inverse of a lower triangular band."""
    return lapack.dtbtrs(factor.T, values, uplo="L", trans="NT"[transposed])[0]


def inverse(factor: Array) -> Array:
    """Return the band of the inverse, by the recursion of Takahashi, Fagan and Chin (1973)."""
    size, width = len(factor), factor.shape[1] - 1
    length = max(width, _BLOCK)
    starts, result = range(0, size, length)[::-1], np.empty_like(factor)
    band, found = _skewed(length, width)
    for start, (root, right) in zip(starts, _blocks(factor, length, starts)):
        regression = root @ right
        found[:, length:] = between = -regression @ found[:width, :width]
        found[:, :length] = root @ root.T - between @ regression.T
        result[start : start + length] = band[: size - start]
    return result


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
