"""Weighted least squares: the normal family's whole fit, and every other family's start."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, sparse

from .._typing import Array, Values
from ..data.moments import Moments
from ..data.rows import Block, Rows
from ..families.special import HALF_LOG_2PI
from ..linalg.curvature import solve
from ..linalg.design import WIDE, Operator
from ..posterior.training import Training
from ..terms.predictor import Basis, LinearPredictor
from .bases import orthonormal_basis, standardised_basis
from .factorisation import Factor, factorise


@dataclass(frozen=True)
class LeastSquares:
    """A solution in the coordinates of ``basis``; several targets add a last axis."""

    basis: Basis
    coefficients: Array
    residual_squares: Values
    #: None for wide data, which is solved iteratively.
    factor: Factor | None

    def of_target(self, index: tuple[int, ...]) -> "LeastSquares":
        """Return the solution for one of the targets."""
        coefficients = self.coefficients.T[index]
        return LeastSquares(self.basis, coefficients, self.residual_squares[index], self.factor)


def choose_basis(
    rows: Rows, moments: Moments, columns: Array, intercept: bool, tol: float | None = None
) -> tuple[Basis, Factor | None]:
    """Return orthonormal coordinates, or standardised ones where the data is too wide for those."""
    if isinstance(moments.gram, Operator) and len(columns) > WIDE:
        short = rows.n_rows <= len(columns)
        if rows.sparse and not (short and rows.n_rows * len(columns) < 1e6):
            # With more columns than rows, the user's units choose among the exact fits.
            units = np.ones(rows.n_columns) if short else np.sqrt(moments.variance)
            return standardised_basis(rows, moments, columns, units, intercept), None
    factor = factorise(rows, moments, columns, moments.mean if intercept else -moments.origin, tol)
    return orthonormal_basis(factor, moments, columns, intercept, rows.n_rows), factor


def least_squares(
    rows: Rows, moments: Moments, columns: Array, intercept: bool, tol: float | None = None
) -> LeastSquares:
    """Solve from the moments, and correct by passes over the residuals if digits were lost."""
    basis, factor = choose_basis(rows, moments, columns, intercept, tol)
    total, level = moments.total, moments.target_origin * intercept
    cross, squares = moments.cross, moments.target_squares
    if not intercept:  # nothing can absorb the target's origin, so it goes back in
        origin = moments.target_origin
        squares = squares + origin * (2 * cross[0] + total * origin)
        cross = cross + np.multiply.outer(total * np.append(1.0, moments.mean), origin)
    places = slice(None) if len(columns) == rows.n_columns else np.append(0, columns + 1)
    projected = basis.transform.T @ cross[places]

    if factor is None:
        selection = sparse.eye_array(rows.n_columns + 1, format="csr")[places]
        whole = LinearPredictor(moments.origin, [columns], selection.T @ basis.transform)
        gram = whole.curvature(moments.gram)
        if rows.n_rows <= len(columns):  # a preconditioner would choose another norm
            gram = Operator(gram.product, np.ones(len(projected)))
        coefficients = np.apply_along_axis(lambda v: _iterate(gram, v), 0, projected)
    else:
        coefficients = projected / total
    residual_squares = squares - (coefficients * projected).sum(axis=0)

    condition = 1e3 if factor is None else factor.condition
    if condition == np.inf or (condition * squares > 1e6 * residual_squares).any():
        predictor = LinearPredictor.of(moments.origin, [basis])

        def residual_sums(block: Block) -> tuple[Array, Array]:
            design = predictor.designs(block.X)[0]
            residuals = (block.y - level) - design.times(predictor.raw(coefficients))
            weighted = block.weighted(residuals.T).T
            return design.transposed_times(weighted), (weighted * residuals).sum(axis=0)

        for _ in range(1 + basis.ill_conditioned):
            cross, residual_squares = rows.sum(residual_sums)
            if factor is not None:
                correction = predictor.gradient(cross) / total
                coefficients = coefficients + correction
                residual_squares = residual_squares - total * (correction**2).sum(axis=0)
    coefficients[:intercept] += level
    return LeastSquares(basis, coefficients, np.maximum(residual_squares, 0), factor)


def _iterate(gram: Operator, vector: Array) -> Array:
    solution = solve(gram, vector, accuracy=1e-10)
    assert solution is not None  # a Gram matrix has no negative curvature
    return solution


def normal_maximum(residual_squares: Values, training: Training) -> tuple[Values, Values]:
    """Return the normal family's best scale and its log-likelihood.

    Data that is fitted exactly still has its rounding, so both stay finite.
    """
    scale = np.maximum(np.sqrt(residual_squares / training.total), 1e-16 * training.typical)
    return scale, -training.total * (np.log(scale) + HALF_LOG_2PI + 0.5)


def positive_columns(solution: LeastSquares, slopes: Array) -> Array:
    """Return the columns that stay in the fit when unconstrained ``slopes`` may not be negative."""
    factor = solution.factor
    if factor is None:
        raise ValueError(f"positive=True takes at most {WIDE} sparse columns.")
    if not len(factor.columns):
        return factor.columns
    target = factor.root @ (slopes[factor.columns] * factor.deviation)
    bounded = optimize.nnls(factor.root, target / (np.linalg.norm(target) or 1))[0]
    return np.sort(factor.columns[bounded > 1e-13])
