"""One interface to a curvature: an array, a sparse matrix for a large factor, or an `Operator`.

All add, scale and multiply vectors. This module holds whatever depends on which of them it is.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse.linalg import LinearOperator, cg

from .._typing import Array
from .blocks import block_diagonal
from .design import Operator, dense
from .elimination import FEWEST_LEVELS, Elimination

Curvature: TypeAlias = Any

#: Newton's method needs only rough steps (Nocedal and Wright, 2006, section 7.1).
_STEP_ACCURACY = 1e-3
_MOST_PRODUCTS = 5000
#: A correlation-scale eigenvalue below this is rounding error.
_LEAST_EIGENVALUE = 1e-14
#: A diagonal entry counts as at least this, so that scaling by its root stays finite.
_LEAST_DIAGONAL = 1e-100


def solve(curvature: Curvature, vector: Array, accuracy: float = _STEP_ACCURACY) -> Array | None:
    """Return ``curvature^-1 @ vector``, or None unless the curvature is positive definite.

    An operator is solved by conjugate gradients with Jacobi's preconditioner. It counts as singular
    if they do not reach the relative ``accuracy``.
    """
    if not len(vector):
        return vector
    if isinstance(curvature, np.ndarray):
        # LAPACK is called directly, since SciPy's checks would be a fifth of a small fit.
        _, solution, failed = lapack.dposv(curvature, vector)
        return None if failed or not np.isfinite(solution @ vector) else solution
    if not isinstance(curvature, Operator):
        return _solve_sparse(Elimination.of(curvature), vector)
    scale = 1 / np.sqrt(np.maximum(curvature.diagonal(), np.finfo(float).tiny))
    scaled = LinearOperator(
        (len(scale),) * 2, lambda v: scale * (curvature @ (scale * v)), dtype=float
    )
    solution, failed = cg(scaled, scale * vector, rtol=accuracy, maxiter=_MOST_PRODUCTS)
    return None if failed or not solution @ (scale * vector) >= 0 else scale * solution


def _solve_sparse(elimination: Elimination, vector: Array) -> Array | None:
    levels, others, pivots, multipliers, complement = elimination
    rest = solve(complement, vector[others] - vector[levels] @ multipliers)
    if rest is None or not pivots.min() > 0:
        return None
    solution = np.empty(len(vector))
    solution[others], solution[levels] = rest, vector[levels] / pivots - multipliers @ rest
    return solution


def plus_diagonal(curvature: Curvature, diagonal: Array) -> Curvature:
    """Return ``curvature + diag(diagonal)``."""
    if not np.count_nonzero(diagonal):
        return curvature
    if isinstance(curvature, Operator):
        return curvature + Operator(lambda v: diagonal * v, diagonal)
    if isinstance(curvature, np.ndarray):
        return curvature + np.diag(diagonal)
    return curvature + sparse.diags_array(diagonal)


def inverse_root(curvature: Array) -> Array:
    """Return a lower triangular L with ``L @ L.T`` the inverse; flat directions come out huge."""
    if not curvature.size:
        return curvature
    factor, failed = lapack.dpotrf(curvature[::-1, ::-1])
    if not failed:
        return lapack.dtrtri(factor)[0][::-1, ::-1].copy()
    scale = np.sqrt(np.maximum(np.abs(curvature.diagonal()), _LEAST_DIAGONAL))
    values, vectors = np.linalg.eigh(np.nan_to_num(curvature / scale / scale[:, None]))
    root = vectors / np.sqrt(np.maximum(np.abs(values), _LEAST_EIGENVALUE))
    return np.linalg.qr(root.T).R.T / scale[:, None]


def square_root(matrix: Array) -> Array:
    """Return a root of a symmetric matrix, less any negative part."""
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.sqrt(np.maximum(values, 0))


@dataclass(frozen=True)
class Inverse:
    """The inverse of a curvature, as ``root @ root.T + sparse_root @ sparse_root.T``."""

    root: Array
    #: The coefficients that were not eliminated. Their rows of ``root`` are a lower triangle.
    kept: Array
    #: Half the log determinant of the curvature, and not of its inverse.
    half_log_determinant: float
    #: What each level of a large factor has alone; None if there is no such factor.
    sparse_root: Any = None

    @classmethod
    def of(cls, curvature: Curvature) -> "Inverse":
        """Invert a dense or sparse curvature; flat directions come out huge."""
        if isinstance(curvature, np.ndarray) or curvature.shape[0] <= FEWEST_LEVELS:
            root = inverse_root(dense(curvature))
            return cls(root, np.arange(len(root)), -float(np.log(np.abs(root.diagonal())).sum()))
        levels, others, pivots, multipliers, complement = Elimination.of(curvature)
        rest, pivots = cls.of(complement), np.abs(pivots)
        root = np.empty((curvature.shape[0], len(rest.kept)))
        root[others], root[levels] = rest.root, -multipliers @ rest.root
        identity = sparse.eye_array(len(root), format="csc")
        columns = [identity[:, levels] @ sparse.diags_array(pivots**-0.5)]
        if rest.sparse_root is not None:
            carried = identity[:, others] - identity[:, levels] @ sparse.csr_array(multipliers)
            columns.append(carried @ rest.sparse_root)
        determinant = rest.half_log_determinant + float(np.log(pivots).sum()) / 2
        return cls(root, others[rest.kept], determinant, sparse.hstack(columns, format="csr"))

    @classmethod
    def given(cls, curvature: Curvature, held: Array) -> "Inverse":
        """Invert a curvature with the marked coefficients held, so that they have no variance."""
        if not held.any():
            return cls.of(curvature)
        moves = 1.0 - held
        if isinstance(curvature, np.ndarray):
            others = curvature * moves * moves[:, None]
        else:
            others = sparse.diags_array(moves) @ curvature @ sparse.diags_array(moves)
        inverse = cls.of(plus_diagonal(others, 1.0 * held))
        if (sparse_root := inverse.sparse_root) is not None:
            sparse_root = sparse.csr_array(sparse.diags_array(moves) @ sparse_root)
        return replace(inverse, root=inverse.root * moves[:, None], sparse_root=sparse_root)

    @classmethod
    def joined(cls, blocks: Sequence["Inverse"]) -> "Inverse":
        """Return the inverse of a curvature with nothing outside some blocks on its diagonal."""
        starts = np.cumsum([0, *(len(block.root) for block in blocks)])
        alone = [
            sparse.csr_array((len(block.root), 0))
            if block.sparse_root is None
            else block.sparse_root
            for block in blocks
        ]
        return cls(
            block_diagonal([block.root for block in blocks]),
            np.concatenate([start + block.kept for start, block in zip(starts, blocks)]),
            sum(block.half_log_determinant for block in blocks),
            block_diagonal(alone) if any(each.shape[1] for each in alone) else None,
        )

    def scaled(self, factor: float) -> "Inverse":
        """Return it times a factor."""
        root, *others = (root * np.sqrt(factor) for root in self.roots)
        determinant = self.half_log_determinant - len(root) * np.log(factor) / 2
        return Inverse(root, self.kept, determinant, *others)

    @property
    def roots(self) -> list[Any]:
        """The dense root, and any sparse one."""
        return [self.root] if self.sparse_root is None else [self.root, self.sparse_root]

    def __matmul__(self, vector: Array) -> Array:
        return np.sum([root @ (vector @ root) for root in self.roots], axis=0)

    @cached_property
    def variances(self) -> Array:
        """Its diagonal."""
        own = 0.0 if self.sparse_root is None else self.sparse_root.power(2).sum(axis=1)
        return np.vecdot(self.root, self.root) + own

    @cached_property
    def matrix(self) -> Array:
        """All of it, which only a dense curvature can afford."""
        return self.root @ self.root.T

    def effective_df(self, precision: Array) -> Array:
        """Return each coefficient's share of the hat matrix's trace, under these priors."""
        return 1 - precision * self.variances

    def squared_hat_trace(self, precision: Array) -> float:
        """Return the trace of the hat matrix's square; for a large factor, its diagonal's part."""
        if self.sparse_root is not None or not precision.any():
            return float(np.square(self.effective_df(precision)).sum())
        shrunk = precision @ np.square(self.matrix) @ precision
        return float(len(precision) - 2 * precision @ self.variances + shrunk)
