"""Solves with a curvature, which is an array or, for wide data, an operator."""

from typing import Any

import numpy as np
from scipy.linalg import lapack
from scipy.sparse.linalg import LinearOperator, cg

from .._typing import Array
from .design import Operator


def solve(matrix: Any, vector: Array, accuracy: float = 1e-3) -> Array | None:
    """Return ``matrix^-1 @ vector``, or None if the matrix is not positive definite.

    An operator is solved by conjugate gradients, to the given relative accuracy.
    """
    if not len(vector):
        return vector
    if not isinstance(matrix, Operator):
        _, solution, failed = lapack.dposv(matrix, vector)
        return None if failed or not np.isfinite(solution @ vector) else solution
    scale = 1 / np.sqrt(np.maximum(matrix.diagonal(), 1e-300))
    scaled = LinearOperator(
        (len(scale),) * 2, lambda v: scale * (matrix @ (scale * v)), dtype=float
    )
    solution = scale * cg(scaled, scale * vector, rtol=accuracy, maxiter=5000)[0]
    return solution if solution @ vector >= 0 else None


def plus_diagonal(matrix: Any, diagonal: Array) -> Any:
    """Return ``matrix + diag(diagonal)``."""
    if not np.count_nonzero(diagonal):
        return matrix
    if isinstance(matrix, Operator):
        return matrix + Operator(lambda v: diagonal * v, diagonal)
    return matrix + np.diag(diagonal)


def inverse_root(matrix: Array) -> Array:
    """Return a lower triangular L with ``L @ L.T`` the inverse; flat directions come out huge."""
    if not matrix.size:
        return matrix
    factor, failed = lapack.dpotrf(matrix[::-1, ::-1])
    if not failed:
        return lapack.dtrtri(factor)[0][::-1, ::-1].copy()
    scale = np.sqrt(np.maximum(np.abs(matrix.diagonal()), 1e-100))
    values, vectors = np.linalg.eigh(np.nan_to_num(matrix / scale / scale[:, None]))
    root = vectors / np.sqrt(np.maximum(np.abs(values), 1e-14))
    return np.linalg.qr(root.T).R.T / scale[:, None]
