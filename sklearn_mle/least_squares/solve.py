"""Weighted least squares: the normal family's whole fit, and every other family's start."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import optimize
from scipy.sparse.linalg import LinearOperator, lsqr

from .._typing import Array, Values
from ..data.moments import Moments
from ..data.rows import Block, Rows
from ..data.training import Training
from ..linalg.design import WIDE, Design, Operator, dense, shift
from ..stopping import Stop
from .bases import Basis, orthonormal_basis, standardised_basis
from .factorisation import Factor, factorise, rounding

#: Sparse data with more columns than rows is factored if it has fewer cells than this.
_MOST_FACTORED = 1_000_000
#: A residual sum of squares that is found as a difference may lose this factor of its precision.
_MOST_CANCELLATION = 1e6
#: LSQR's backward error, and the iterations that it gets beyond two for each column.
_LSQR_TOLERANCE, _LSQR_ITERATIONS = 1e-12, 1000
#: LSQR's ``istop`` when it runs out of iterations.
_LSQR_EXHAUSTED = 7
#: Non-negative least squares gets this many changes of its active set for each column.
_ACTIVE_SET_CHANGES = 30
#: A value's typical error, as a share of what `rounding` allows.
_TYPICAL_ROUNDING = 1 / 16
#: A standardised slope below this share of the fitted values is at its bound of zero.
_LEAST_SLOPE = 1e-13
#: The rounding of y, as a share of its size.
_LEAST_SCALE = 1e-16


@dataclass(frozen=True)
class LeastSquares:
    """A solution in the coordinates of ``basis``; several targets add a last axis."""

    basis: Basis
    coefficients: Array
    residual_squares: Values
    #: None for wide data, which is solved iteratively.
    factor: Factor | None
    #: The rows' total weight.
    total: float
    #: The number of distinct rows, if the fit could pass through them all.
    n_distinct: float = np.inf
    stop: Stop = Stop.CONVERGED
    n_iter: int = 1

    @property
    def residual_df(self) -> float:
        """The residual degrees of freedom; NaN for wide data, whose rank is not known.

        With a coefficient for each distinct row there are none, since copies show no noise.
        """
        if self.factor is None:
            return np.nan
        rank = self.basis.transform.shape[1]
        return 0.0 if self.n_distinct <= rank else max(float(self.total) - rank, 0.0)

    def of_target(self, index: tuple[int, ...]) -> "LeastSquares":
        """Return the solution for one of the targets."""
        coefficients, squares = self.coefficients.T[index], self.residual_squares[index]
        return replace(self, coefficients=coefficients, residual_squares=squares)


def choose_basis(
    rows: Rows, moments: Moments, columns: Array, intercept: bool, tol: float | None = None
) -> tuple[Basis, Factor | None]:
    """Return orthonormal coordinates, or standardised ones where the data is too wide for those."""
    if isinstance(moments.gram, Operator) and len(columns) > WIDE:
        short = rows.n_rows <= len(columns)
        if rows.sparse and not (short and rows.n_rows * len(columns) < _MOST_FACTORED):
            # With more columns than rows, the user's units choose among the exact fits.
            units = np.ones(rows.n_columns) if short else np.sqrt(moments.variance)
            return standardised_basis(rows, moments, columns, units, intercept), None
    factor = factorise(rows, moments, columns, moments.mean if intercept else -moments.origin, tol)
    return orthonormal_basis(factor, moments, columns, intercept), factor


def least_squares(
    rows: Rows, moments: Moments, columns: Array, intercept: bool, tol: float | None = None
) -> LeastSquares:
    """Solve from the moments, with iterative refinement on the residuals if digits were lost."""
    basis, factor = choose_basis(rows, moments, columns, intercept, tol)
    if factor is None:
        return _by_lsqr(rows, moments, basis, intercept)
    total, level = moments.total, moments.target_origin * intercept
    cross, squares = moments.cross, moments.target_squares
    if not intercept:  # nothing can absorb the target's origin, so it goes back in
        origin = moments.target_origin
        squares = squares + origin * (2 * cross[0] + total * origin)
        cross = cross + np.multiply.outer(total * np.append(1.0, moments.mean), origin)
    places = slice(None) if len(columns) == rows.n_columns else np.append(0, columns + 1)
    projected = basis.transform.T @ cross[places]
    coefficients = projected / total
    residual_squares = squares - (coefficients * projected).sum(axis=0)

    exact_below = squares / _MOST_CANCELLATION
    if basis.by_block or (residual_squares < factor.condition * exact_below).any():
        term, to_term = basis.term(0, moments.origin), basis.to_term

        def residual_sums(block: Block) -> tuple[Array, Array]:
            design = term.design(block.X)
            residuals = (block.y - level) - design.times(to_term @ coefficients)
            weighted = block.weighted(residuals.T).T
            return design.transposed_times(weighted), (weighted * residuals).sum(axis=0)

        for _ in range(1 + basis.by_block):
            cross, residual_squares = rows.sum(residual_sums)
            correction = to_term.T @ cross / total
            coefficients = coefficients + correction
            residual_squares = residual_squares - total * (correction**2).sum(axis=0)
    coefficients[:intercept] += level
    solution = LeastSquares(basis, coefficients, np.maximum(residual_squares, 0), factor, total)
    if (residual_squares <= exact_below).all():
        count = _count_distinct(rows, moments, factor, len(coefficients) + 1)
        return replace(solution, n_distinct=count)
    return solution


def _count_distinct(rows: Rows, moments: Moments, factor: Factor, most: int) -> int:
    """Count the distinct rows of the factor's columns and y together, up to ``most``."""
    direction = np.random.default_rng(0).uniform(1, 2, len(factor.columns)) / factor.deviation

    def keys(block: Block) -> Array:
        X = np.subtract(
            dense(block.X[:, factor.columns]), moments.origin[factor.columns], order="C"
        )
        # A matrix product may round equal rows differently; a sum along rows in C order does not.
        places, y = (X * direction).sum(axis=1), block.y.reshape(len(X), -1)[:, 0]
        return np.unique(places + 1j * y)[:most]

    return len(rows.sum(keys, lambda left, right: np.union1d(left, right)[:most]))


def _by_lsqr(rows: Rows, moments: Moments, basis: Basis, intercept: bool) -> LeastSquares:
    """Solve wide sparse data by Paige and Saunders' LSQR, which needs only products with X."""
    level, columns = moments.target_origin * intercept, basis.columns

    def prepare(block: Block) -> list[tuple[Design, Array, Array]]:
        X = block.X if len(columns) == rows.n_columns else block.X[:, columns]
        return [(Design(shift(X, moments.origin[columns])), block.y - level, block.weighted(1.0))]

    designs, targets, weights = zip(*rows.sum(prepare))
    root, ends = np.sqrt(np.concatenate(weights)), np.cumsum([len(y) for y in targets])

    def times(coefficients: Array) -> Array:
        raw = basis.transform @ coefficients
        return root * np.concatenate([design.times(raw) for design in designs])

    def transposed_times(values: Array) -> Array:
        parts = np.split(root * values, ends[:-1])
        return basis.transform.T @ sum(map(Design.transposed_times, designs, parts))

    size, y = basis.transform.shape[1], np.concatenate(targets)
    solve = partial(
        lsqr,
        LinearOperator((len(y), size), times, transposed_times, dtype=float),
        atol=_LSQR_TOLERANCE,
        btol=_LSQR_TOLERANCE,
        conlim=0,
        iter_lim=2 * size + _LSQR_ITERATIONS,
    )
    weighted = root * y.reshape(len(y), -1).T
    solutions, reasons, counts = zip(*(solve(target)[:3] for target in weighted))
    squares = [np.sum((target - times(x)) ** 2) for target, x in zip(weighted, solutions)]
    coefficients = np.transpose(solutions).reshape(size, *y.shape[1:])
    coefficients[:intercept] += level
    return LeastSquares(
        basis,
        coefficients,
        np.reshape(squares, y.shape[1:])[()],
        None,
        moments.total,
        stop=Stop.ITERATIONS if _LSQR_EXHAUSTED in reasons else Stop.CONVERGED,
        n_iter=max(*counts, 1),
    )


def normal_maximum(residual_squares: Values, training: Training) -> tuple[Values, Values]:
    """Return the normal family's best scale and its log-likelihood.

    Data that is fitted exactly still has its rounding, so both stay finite.
    """
    scale = np.maximum(np.sqrt(residual_squares / training.total), _LEAST_SCALE * training.typical)
    return scale, training.constant - training.total * (np.log(scale) + 0.5)


def non_negative(
    rows: Rows, moments: Moments, free: LeastSquares, intercept: bool, index: tuple[int, ...]
) -> tuple[LeastSquares, Array]:
    """Solve target ``index`` again with no negative slope, by Lawson and Hanson's method.

    Return the solution, whose basis spans the positive slopes, and its raw coefficients. Those are
    the method's own: a product with the basis could round them to below zero.
    """
    factor = free.factor
    if factor is None:
        raise ValueError(f"positive=True takes at most {WIDE} sparse columns.")
    raw, residuals = np.zeros(rows.n_columns + 1), free.coefficients[intercept:]
    if size := np.linalg.norm(residuals):
        # A last row penalises each slope for the rounding that it magnifies, so that huge slopes
        # whose columns cancel are not preferred to small ones that fit as well.
        errors = _TYPICAL_ROUNDING * rounding(rows, moments)[factor.columns] / factor.deviation
        system, target = np.vstack([factor.root, errors]), np.append(residuals / size, 0)
        slopes = optimize.nnls(system, target, maxiter=_ACTIVE_SET_CHANGES * len(errors))[0]
        slopes *= size * (slopes > _LEAST_SLOPE)
        raw[factor.columns + 1] = slopes / factor.deviation
        residuals = residuals - factor.root @ slopes
    kept = np.flatnonzero(raw[1:])
    raw[0] = (
        free.coefficients[0] - moments.mean @ raw[1:] if intercept else moments.origin @ raw[1:]
    )

    def measured_squares(block: Block) -> float:
        fitted = Design(shift(block.X, moments.origin)).times(raw)
        return block.weighted((block.y.T[index] - fitted) ** 2).sum()

    squares = free.residual_squares + free.total * (residuals @ residuals)
    basis, factor = choose_basis(rows, moments, kept, intercept, tol=0)
    assert factor is not None  # fewer columns than were factored
    transform = np.zeros((len(raw), basis.transform.shape[1]))
    transform[np.append(0, kept + 1)] = basis.transform
    coefficients = factor.root @ (raw[factor.columns + 1] * factor.deviation)
    solution = replace(
        free,
        basis=replace(free.basis, transform=transform, aliased=np.abs(transform).sum(axis=1) == 0),
        coefficients=np.append(free.coefficients[:intercept], coefficients),
        residual_squares=rows.sum(measured_squares) if free.basis.by_block else squares,
        factor=factor,
    )
    return solution, raw
