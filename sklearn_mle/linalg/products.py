"""Weighted cross-products of dense, sparse and coded columns."""

import itertools

import numpy as np

from .._typing import Array, Matrix
from .coded import Part, parts_of

#: BLAS's symmetric product repays the square root of the weights from the second number of
#: columns, or from the first if each column is contiguous.
_NARROW, _WIDE = 8, 28
#: Narrower matrices are weighted in runs of this many values, so that the copy stays in cache.
_RUN_VALUES = 32_000


def _scale_rows(X: Matrix, factors: Array) -> Matrix:
    if isinstance(X, np.ndarray):  # broadcasting is slow along short rows
        return np.einsum("ij,i->ij", X, factors) if X.flags.c_contiguous else X * factors[:, None]
    each = factors[X.indices] if X.format == "csc" else np.repeat(factors, np.diff(X.indptr))
    return type(X)((X.data * each, X.indices, X.indptr), X.shape)


def product(left: Matrix, right: Matrix) -> Matrix:
    """Return ``left @ right``. That operator would hold the GIL when a dense result is small."""
    both_dense = isinstance(left, np.ndarray) and isinstance(right, np.ndarray)
    return left.dot(right) if both_dense else left @ right


def cross(left: Matrix, weight: Array | None, right: Matrix) -> Matrix:
    """Return ``left.T @ diag(weight) @ right``, which is sparse if both are."""
    if weight is None:
        return product(left.T, right)
    width = max(left.shape[1], right.shape[1])
    is_dense = isinstance(left, np.ndarray) and isinstance(right, np.ndarray)
    if is_dense and width < _WIDE and right.size > _RUN_VALUES:
        total, length = 0.0, _RUN_VALUES // width
        for run in (slice(start, start + length) for start in range(0, len(left), length)):
            own = left[run]
            total = total + cross(own, weight[run], own if left is right else right[run])
        return total
    by_column = is_dense and left.strides[0] == left.itemsize
    if left is right and width >= (_NARROW if by_column else _WIDE) and weight.min() >= 0:
        half = _scale_rows(left, np.sqrt(weight))
        return product(half.T, half)
    if not isinstance(left, np.ndarray):
        return _scale_rows(left, weight).T @ right
    return product(left.T, _scale_rows(right, weight))


def _counted(left: Matrix, weight: Array | None, right: Matrix) -> Array:
    """Return `cross` of two curves, as weighted counts of pairs of cells (Li and Wood, 2020)."""
    height, width = left.shape[1], right.shape[1]
    cells = left.indices[::2] * np.intp(width) + right.indices[::2]
    weighted = [left.data[end::2] for end in (0, 1)]
    weighted = weighted if weight is None else [each * weight for each in weighted]
    counts = np.zeros(height * width)
    for down, along in itertools.product((0, 1), repeat=2):
        np.add.at(counts[down * width + along :], cells, weighted[down] * right.data[along::2])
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
        start = place if left is right else 0  # a symmetric product needs only its upper blocks
        for off_diagonal, other in enumerate(parts_of(right)[start:]):
            block = _of_parts(one, weight, other)
            blocks.append((one.columns, other.columns, block))
            if left is right and off_diagonal:
                blocks.append((other.columns, one.columns, block.T))
    return blocks
