"""Nonlinear least squares: SciPy travels to the optimum, and Gauss-Newton steps pin it down."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import optimize
from scipy.linalg import lapack

from .._typing import Array
from ..fitting.stopping import Stopping
from .predictor import jacobian

Residuals = Callable[[Array], Array]


class Squares(NamedTuple):
    """A point, its sum of squares, and a triangular factor of its Jacobian."""

    values: Array
    total: float
    factor: Array
    converged: bool
    n_iter: int


def fit_squares(
    function: Residuals,
    target: Array,
    scout: Residuals,
    start: Array,
    bounds: Array,
    stopping: Stopping,
) -> Squares:
    """Try ever slower and surer ways. ``scout`` gives the residuals of all rows, or of a sample."""
    most, tol, attempts = stopping.max_iter, stopping.tol * 1e-5, []

    def finish(values: Array) -> Squares:
        attempts.append(_polish(function, target, values, bounds, tol, min(most, 50)))
        return attempts[-1]

    if len(target) >= len(start):
        reached = levenberg_marquardt(scout, start, min(most, 100) * (len(start) + 1))
        if ((bounds[0] <= reached) & (reached <= bounds[1])).all():
            squares = finish(reached)
            if squares.converged and not undetermined(squares.factor).any():
                return squares
    squares = finish(_trust_region(scout, start, bounds, 7 * most))
    if not squares.converged and len(scout(start)) < len(target):
        finish(_trust_region(lambda v: function(v) - target, squares.values, bounds, most))
    return min(attempts, key=lambda squares: squares.total * (1 - 1e-9 * squares.converged))


def _finite(residuals: Residuals) -> Residuals:
    """Make a point where the function fails look very bad, so that SciPy steps back from it."""

    def guarded(values: Array) -> Array:
        result = residuals(values)
        return result if result @ result < 1e280 else np.full(len(result), 1e140)

    return guarded


def levenberg_marquardt(residuals: Residuals, start: Array, budget: int) -> Array:
    """Run MINPACK, which is quick but knows no bounds."""
    options = {"full_output": True, "maxfev": budget, "ftol": 1e-10}  # the first silences warnings
    return optimize.leastsq(_finite(residuals), start, **options)[0]


def _trust_region(residuals: Residuals, start: Array, bounds: Array, budget: int) -> Array:
    """Run the trust-region reflective method, which is slower and surer."""
    options = {"ftol": 1e-13, "xtol": 1e-13, "gtol": None, "x_scale": "jac", "max_nfev": budget}
    return optimize.least_squares(_finite(residuals), start, "3-point", bounds, **options).x


def _polish(
    function: Residuals, target: Array, values: Array, bounds: Array, tol: float, most: int
) -> Squares:
    """Take Gauss-Newton steps with accurate derivatives, and judge the gradient that is left."""
    fitted, count, previous = function(values), len(values), np.inf
    rounding = 1e-30 * (target @ target) * count
    for iteration in range(1, most + 1):
        residuals = target - fitted
        total, derivatives = residuals @ residuals, jacobian(function, values, fitted, bounds)[0]
        stacked = np.zeros((count + 1, max(len(target), count + 1)))
        stacked[:-1, : len(target)], stacked[-1, : len(target)] = derivatives, residuals
        upper = np.triu(lapack.dgeqrf(stacked.T, overwrite_a=True)[0][:count])
        factor, projection = upper[:, :-1], upper[:, -1]
        if not np.isfinite(upper).all():
            return Squares(values, np.inf, np.zeros((count, count)), False, iteration)
        step = _bounded_step(factor, projection, bounds - values)
        gain, variance = np.sum((factor @ step) ** 2), total / len(target)
        converged = gain <= max(tol, 1e-6) * variance + 100 * rounding
        # What this step will leave, if it gains at the rate of the last.
        left = gain * min(gain / previous, 1) if previous < np.inf else gain
        close = gain <= 1e-10 * total and left <= tol * variance
        converged, settled = converged or close, close or gain <= tol * variance + rounding
        trial = np.clip(values + step, *bounds)
        trial = np.where(step <= bounds[0] - values, bounds[0], trial)
        trial = np.where(step >= bounds[1] - values, bounds[1], trial)
        fitted = function(trial)
        after = np.sum((target - fitted) ** 2)
        if not after <= total * (1 + 1e-9) + 100 * rounding or (converged and gain > previous):
            break
        values, total, previous = trial, after, gain
        if settled:
            break
    return Squares(values, float(total), factor, bool(converged), iteration)


def _bounded_step(factor: Array, projection: Array, room: Array) -> Array:
    lengths, size = np.linalg.norm(factor, axis=0), np.linalg.norm(projection)
    free, step = lengths > 0, np.zeros(len(lengths))
    if size and free.any():
        matrix, scale = factor[:, free] / lengths[free], size / lengths[free]
        low, high = room[:, free] / scale
        solution = np.linalg.lstsq(matrix, projection / size, rcond=1e-9)[0]
        if ((solution < low) | (solution > high)).any():
            solution = optimize.lsq_linear(matrix, projection / size, (low, high), "bvls").x
        step[free] = np.where(solution <= low, room[0, free], solution * scale)
        step[free] = np.where(solution >= high, room[1, free], step[free])
    return step


def _directions(factor: Array) -> tuple[Array, Array, Array]:
    """Return the column lengths, and the SVD without units, less the directions with no effect."""
    lengths = np.maximum(np.linalg.norm(factor, axis=0), 1e-300)
    _, values, vectors = np.linalg.svd(factor / lengths, full_matrices=False)
    return lengths, values[values > 1e-8], vectors[values > 1e-8]


def undetermined(factor: Array) -> Array:
    """Mark the columns of a Jacobian's factor that have no effect of their own."""
    return np.sum(_directions(factor)[2] ** 2, axis=0) < 1 - 1e-6


def determined_root(factor: Array) -> Array:
    """Return a root of the inverse of ``factor.T @ factor``, in the directions where it has one."""
    lengths, values, vectors = _directions(factor)
    return vectors.T / values / lengths[:, None]
