"""Symmetric and triangular band matrices, at a cost that is linear in their size.

A band of shape (size, width + 1) holds the entry ``[j + k, j]`` at ``[j, k]``. Its transpose is
LAPACK's lower form.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import lapack

from .._typing import Array

#: A narrow band is inverted in blocks of so many rows, so that each step repays its overhead.
_BLOCK = 32
#: From this width, a band's own square blocks are large enough.
_WIDE = 16


def positions(rows: Array, columns: Array, width: int) -> Array:
    """Return where some entries of a symmetric matrix lie in its flattened band."""
    return np.minimum(rows, columns) * (width + 1) + np.abs(rows - columns)


def _skewed(length: int, width: int) -> tuple[Array, Array]:
    """Return some rows of a band, and a view of them as rows of the upper triangle.

    With one place fewer in each row, the same memory has each row one place further right.
    """
    memory = np.zeros((length, length + width + 1))
    return memory[:, : width + 1], memory.ravel()[:-length].reshape(length, -1)


def solve_triangular(factor: Array, values: Array, transposed: bool = False) -> Array:
    """Return the product of some columns with the inverse of a lower triangular band."""
    return lapack.dtbtrs(factor.T, values, uplo="L", trans="T" if transposed else "N")[0]


@dataclass
class Cholesky:
    """A symmetric band matrix, by the band of its lower factor."""

    band: Array

    @classmethod
    def of(cls, band: Array) -> Self:
        """Factor a matrix. The result is NaN unless that is positive definite."""
        factor, failed = lapack.dpbtrf(band.T, lower=True)
        return cls(np.full_like(band, np.nan) if failed else factor.T)

    @property
    def width(self) -> int:
        return self.band.shape[1] - 1

    def _blocks(self, length: int) -> Iterator[tuple[Array, Array]]:
        """Yield each diagonal block of the upper factor, inverted, with the block to its right.

        The last comes first.
        """
        band, upper = _skewed(length, self.width)
        band[:, 0] = 1  # the identity fills the last block
        for start in range(0, len(self.band), length)[::-1]:
            rows = self.band[start : start + length]
            band[: len(rows)] = rows
            yield lapack.dtrtri(upper[:, :length])[0], upper[:, length:].copy()

    @cached_property
    def _square_blocks(self) -> list[tuple[Array, Array]]:
        return list(self._blocks(self.width))

    def solve(self, values: Array) -> Array:
        """Return the inverse's product with a vector or some columns.

        LAPACK takes one column at a time, so a wide band and several columns are quicker in blocks.
        """
        size, width = len(self.band), self.width
        if width < _WIDE or width * values.size < size * _WIDE**2:
            return lapack.dpbtrs(self.band.T, values, lower=True)[0]
        result = np.zeros((len(self._square_blocks) + 1, width, values.size // size))
        flat = result.reshape(-1, *values.shape[1:])[:size]
        flat[:] = values
        steps = list(zip(self._square_blocks, result[-2::-1], result[::-1]))
        for (root, right), own, following in reversed(steps):
            own[:] = root.T @ own
            following -= right.T @ own
        for (root, right), own, following in steps:
            own[:] = root @ (own - right @ following)
        return flat

    def inverse(self) -> Array:
        """Return the band of the inverse, by the recursion of Takahashi, Fagan and Chin (1973)."""
        size, width, result = len(self.band), self.width, np.empty_like(self.band)
        length = _BLOCK if width < _WIDE else width
        blocks = self._blocks(length) if width < _WIDE else self._square_blocks
        band, found = _skewed(length, width)
        for start, (root, right) in zip(range(0, size, length)[::-1], blocks):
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
    last_wanted = np.maximum.accumulate(np.where(is_wanted, index, -1))
    run_start = np.maximum.accumulate(index * begins)
    return last_wanted >= run_start
