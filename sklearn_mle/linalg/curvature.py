"""One interface to a curvature: an array, or for wide data an `Operator`.

Both add, scale and multiply vectors. This module holds whatever depends on which of them it is.
"""

from typing import Any, TypeAlias

import numpy as np
from scipy.linalg import lapack
from scipy.sparse.linalg import LinearOperator, cg

from .._typing import Array
from .design import Operator

Curvature: TypeAlias = Any

#: Newton's method needs only rough steps (Nocedal and Wright, 2006, section 7.1).
_STEP_ACCURACY = 1e-3
_MOST_PRODUCTS = 5000
#: A correlation-scale eigenvalue below this is rounding error.
_LEAST_EIGENVALUE = 1e-14


def solve(curvature: Curvature, vector: Array, accuracy: float = _STEP_ACCURACY) -> Array | None:
    """Return ``curvature^-1 @ vector``, or None unless the curvature is positive definite.

    An operator is solved by conjugate gradients with Jacobi's preconditioner. It counts as singular
    if they do not reach the relative ``accuracy``.
    """
    if not len(vector):
        return vector
    if not isinstance(curvature, Operator):
        # LAPACK is called directly, since SciPy's checks would be a fifth of a small fit.
        _, solution, failed = lapack.dposv(curvature, vector)
        return None if failed or not np.isfinite(solution @ vector) else solution
    scale = 1 / np.sqrt(np.maximum(curvature.diagonal(), np.finfo(float).tiny))
    scaled = LinearOperator(
        (len(scale),) * 2, lambda v: scale * (curvature @ (scale * v)), dtype=float
    )
    solution, failed = cg(scaled, scale * vector, rtol=accuracy, maxiter=_MOST_PRODUCTS)
    return None if failed or not solution @ (scale * vector) >= 0 else scale * solution


def plus_diagonal(curvature: Curvature, diagonal: Array) -> Curvature:
    """Return ``curvature + diag(diagonal)``."""
    if not np.count_nonzero(diagonal):
        return curvature
    if isinstance(curvature, Operator):
        return curvature + Operator(lambda v: diagonal * v, diagonal)
    return curvature + np.diag(diagonal)


def inverse_root(curvature: Array) -> Array:
    """Return a lower triangular L with ``L @ L.T`` the inverse; flat directions come out huge."""
    if not curvature.size:
        return curvature
    factor, failed = lapack.dpotrf(curvature[::-1, ::-1])
    if not failed:
        return lapack.dtrtri(factor)[0][::-1, ::-1].copy()
    scale = np.sqrt(np.maximum(np.abs(curvature.diagonal()), 1e-100))
    values, vectors = np.linalg.eigh(np.nan_to_num(curvature / scale / scale[:, None]))
    root = vectors / np.sqrt(np.maximum(np.abs(values), _LEAST_EIGENVALUE))
    return np.linalg.qr(root.T).R.T / scale[:, None]


def half_log_determinant(root: Array) -> float:
    """Return half the log determinant of a curvature, given its `inverse_root`."""
    return -float(np.log(np.abs(root.diagonal())).sum())
