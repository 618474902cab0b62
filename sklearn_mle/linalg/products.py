"""Weighted cross-products of dense, sparse and coded columns."""

from itertools import product

import numpy as np

from .._typing import Array, Matrix
from .coded import Part, parts_of

#: Past so many columns, BLAS's symmetric product repays the square root of the weights.
SYMMETRIC_FROM = 12


def _scale_rows(X: Matrix, factors: Array) -> Matrix:
    if isinstance(X, np.ndarray):
        return np.einsum("ij,i->ij", X, factors)
    each = factors[X.indices] if X.format == "csc" else np.repeat(factors, np.diff(X.indptr))
    return type(X)((X.data * each, X.indices, X.indptr), X.shape)


def cross(left: Matrix, weight: Array | None, right: Matrix) -> Matrix:
    """Return ``left.T @ diag(weight) @ right``, which is sparse if both are."""
    if weight is not None:
        if left is right and left.shape[1] >= SYMMETRIC_FROM and weight.min() >= 0:
            left = right = _scale_rows(left, np.sqrt(weight))  # BLAS then does half the work
        elif isinstance(left, np.ndarray):
            right = _scale_rows(right, weight)
        else:
            left = _scale_rows(left, weight)
    both_dense = isinstance(left, np.ndarray) and isinstance(right, np.ndarray)
    return left.T.dot(right) if both_dense else left.T @ right  # which would hold the GIL


def _counted(left: Matrix, weight: Array | None, right: Matrix) -> Array:
    """Return `cross` of two curves, as weighted counts of pairs of cells (Li and Wood, 2020)."""
    height, width = left.shape[1], right.shape[1]
    cells = left.indices[::2] * np.intp(width) + right.indices[::2]
    weighted = [left.data[end::2] * (1.0 if weight is None else weight) for end in (0, 1)]
    counts = np.zeros(height * width)
    for down, along in product((0, 1), repeat=2):
        corner = counts[down * width + along :]
        corner += np.bincount(cells, weighted[down] * right.data[along::2], len(corner))
    return counts.reshape(height, width)


def _of_parts(left: Part, weight: Array | None, right: Part) -> Matrix:
    curves = left.table is not None and right.table is not None
    result = (_counted if curves else cross)(left.values, weight, right.values)
    result = result if left.table is None else left.table.T @ result
    return result if right.table is None else result @ right.table


def crosses(left: Matrix, weight: Array | None, right: Matrix) -> list[tuple[Array, Array, Matrix]]:
    """Return the rows, the columns and the values of each block of two coded matrices' `cross`."""
    blocks = []
    for place, one in enumerate(parts_of(left)):
        for skip, other in enumerate(parts_of(right)[place * (left is right) :]):
            blocks.append((one.columns, other.columns, block := _of_parts(one, weight, other)))
            if left is right and skip:
                blocks.append((other.columns, one.columns, block.T))
    return blocks
