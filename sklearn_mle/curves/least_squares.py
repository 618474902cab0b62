"""Nonlinear least squares: SciPy gets close to the optimum, and Gauss-Newton steps finish.

SciPy's part is by Levenberg-Marquardt (Moré, 1978) or, inside bounds, by the trust-region
reflective method (Branch, Coleman and Li, 1999). Convergence is judged by the relative offset
(Bates and Watts, 1981): what a Gauss-Newton step would gain, against the residual variance.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import optimize
from scipy.linalg import lapack

from .._typing import Array
from ..stopping import Stop, Stopping
from .predictor import jacobian

Residuals = Callable[[Array], Array]

#: The most iterations of Levenberg-Marquardt, and then of Gauss-Newton, before the trust region.
_QUICK_ITERATIONS, _QUICK_STEPS = 100, 50
#: The function evaluations that the trust region is allowed for each iteration of ``max_iter``.
_EVALUATIONS = 7
#: The relative changes in the sum of squares at which Levenberg-Marquardt and the trust
#: region stop.
_QUICK_TOLERANCE, _SURE_TOLERANCE = 1e-10, 1e-13
#: Gauss-Newton steps are cheap, so they go on to this share of the tolerance.
_EXTRA_ACCURACY = 1e-5
#: A step that would gain less than this share of the residual variance is not needed.
_NEGLIGIBLE_GAIN = 1e-6
#: Sums of squares within this share of each other are equal.
_TIE = 1e-9
#: The squared relative rounding error of a fitted value, and the most that it may be exceeded.
_ROUNDING, _ROUNDING_MARGIN = 1e-30, 100
#: Stands for a residual that is not finite, and can still be squared.
_WORST_RESIDUAL = 1e140
#: The least singular values of the scaled Jacobian that are used in a step, and in errors.
_STEP_RANK, _ERROR_RANK = 1e-9, 1e-8
#: The share of an argument that may lie in the Jacobian's null space by rounding alone.
_NULL_SHARE = 1e-6


class Squares(NamedTuple):
    """A point, its sum of squares, and a triangular factor of its Jacobian."""

    values: Array
    total: float
    factor: Array
    stop: Stop
    n_iter: int

    @property
    def converged(self) -> bool:
        return self.stop is Stop.CONVERGED


def fit_squares(
    function: Residuals,
    target: Array,
    sampled: Residuals,
    start: Array,
    bounds: Array,
    stopping: Stopping,
) -> Squares:
    """Try Levenberg-Marquardt, then the trust region, and then that on all the rows.

    The first two use ``sampled``, which gives the residuals of some rows, or of all.
    """
    most, attempts = stopping.max_iter, []

    def finish(values: Array, steps: int, exhausted: bool = False) -> Squares:
        squares = _gauss_newton(function, target, values, bounds, stopping, steps)
        if exhausted and squares.stop is Stop.NO_PROGRESS:  # too far out for undamped steps
            squares = squares._replace(stop=Stop.ITERATIONS, n_iter=most)
        attempts.append(squares)
        return squares

    if len(target) >= len(start):
        budget = min(most, _QUICK_ITERATIONS) * (len(start) + 1)
        reached = levenberg_marquardt(sampled, start, budget)
        if ((bounds[0] <= reached) & (reached <= bounds[1])).all():
            squares = finish(reached, min(most, _QUICK_STEPS))
            unique = squares.converged and not undetermined(squares.factor).any()
            if unique or squares.stop is Stop.CALLBACK:
                return squares
    reached, exhausted = _trust_region(sampled, start, bounds, _EVALUATIONS * most)
    squares = finish(reached, most, exhausted)
    if squares.stop not in (Stop.CONVERGED, Stop.CALLBACK) and len(sampled(start)) < len(target):
        reached, exhausted = _trust_region(
            lambda values: function(values) - target, squares.values, bounds, most
        )
        squares = finish(reached, most, exhausted)
    best = min(attempts, key=lambda squares: squares.total * (1 - _TIE * squares.converged))
    return best if best.converged or squares.converged else best._replace(stop=squares.stop)


def _finite(residuals: Residuals) -> Residuals:
    """Make a point where the function fails look very bad, so that SciPy steps back from it."""

    def guarded(values: Array) -> Array:
        result = residuals(values)
        finite = result @ result < _WORST_RESIDUAL**2
        return result if finite else np.full(len(result), _WORST_RESIDUAL)

    return guarded


def levenberg_marquardt(
    residuals: Residuals, start: Array, budget: int, tol: float = _QUICK_TOLERANCE
) -> Array:
    """Run MINPACK, which is quick but knows no bounds."""
    options = {"full_output": True, "maxfev": budget, "ftol": tol}  # the first silences warnings
    return optimize.leastsq(_finite(residuals), start, **options)[0]


def _trust_region(
    residuals: Residuals, start: Array, bounds: Array, budget: int
) -> tuple[Array, bool]:
    """Return the trust-region method's point, and whether it used up its budget."""
    tolerances = {"ftol": _SURE_TOLERANCE, "xtol": _SURE_TOLERANCE, "gtol": None}
    result = optimize.least_squares(
        _finite(residuals), start, "3-point", bounds, x_scale="jac", max_nfev=budget, **tolerances
    )
    return result.x, result.status == 0


def _gauss_newton(
    function: Residuals, target: Array, values: Array, bounds: Array, stopping: Stopping, most: int
) -> Squares:
    """Take steps with accurate derivatives, and judge the gradient that is left."""
    count, tol = len(values), stopping.tol * _EXTRA_ACCURACY
    rounding = _ROUNDING * (target @ target) * count
    slack = _ROUNDING_MARGIN * rounding
    fitted, previous, stop = function(values), np.inf, Stop.ITERATIONS
    for iteration in range(1, most + 1):
        residuals = target - fitted
        total = residuals @ residuals
        upper = _triangle(jacobian(function, values, fitted, bounds)[0], residuals)
        if not np.isfinite(upper).all():
            return Squares(values, np.inf, np.zeros((count, count)), Stop.NOT_FINITE, iteration)
        factor, projection = upper[:, :-1], upper[:, -1]
        step = _bounded_step(factor, projection, bounds - values)
        gain, variance = np.sum((factor @ step) ** 2), total / len(target)
        converged = gain <= max(tol, _NEGLIGIBLE_GAIN) * variance + slack
        # What this step will leave, if it gains at the rate of the last.
        left = gain * min(gain / previous, 1) if previous < np.inf else gain
        close = gain <= _QUICK_TOLERANCE * total and left <= tol * variance
        converged = converged or close
        settled = close or gain <= tol * variance + rounding
        trial = _stepped(values, step, bounds)
        fitted = function(trial)
        after, interrupted = np.sum((target - fitted) ** 2), stopping.progress()
        if not after <= total * (1 + _TIE) + slack or (converged and gain > previous):
            stop = Stop.CALLBACK if interrupted else Stop.NO_PROGRESS
            break
        values, total, previous = trial, after, gain
        stop = Stop.CALLBACK if interrupted else stop
        if settled or interrupted:
            break
    return Squares(values, float(total), factor, Stop.CONVERGED if converged else stop, iteration)


def _triangle(derivatives: Array, residuals: Array) -> Array:
    """Return the R of the Jacobian's QR, with the projected residuals as a last column."""
    count, length = derivatives.shape
    stacked = np.zeros((count + 1, max(length, count + 1)))
    stacked[:-1, :length], stacked[-1, :length] = derivatives, residuals
    return np.triu(lapack.dgeqrf(stacked.T, overwrite_a=True)[0][:count])


def _stepped(values: Array, step: Array, bounds: Array) -> Array:
    """Take a step, and land exactly on any bound that it reaches."""
    trial = np.clip(values + step, *bounds)
    trial = np.where(step <= bounds[0] - values, bounds[0], trial)
    return np.where(step >= bounds[1] - values, bounds[1], trial)


def _bounded_step(factor: Array, projection: Array, room: Array) -> Array:
    """Return the Gauss-Newton step, within the room that the bounds leave on each side."""
    lengths, size = np.linalg.norm(factor, axis=0), np.linalg.norm(projection)
    free, step = lengths > 0, np.zeros(len(lengths))
    if size and free.any():
        matrix, scale = factor[:, free] / lengths[free], size / lengths[free]
        low, high = room[:, free] / scale
        solution = np.linalg.lstsq(matrix, projection / size, rcond=_STEP_RANK)[0]
        if ((solution < low) | (solution > high)).any():
            solution = optimize.lsq_linear(matrix, projection / size, (low, high), "bvls").x
        step[free] = np.where(solution <= low, room[0, free], solution * scale)
        step[free] = np.where(solution >= high, room[1, free], step[free])
    return step


def _directions(factor: Array) -> tuple[Array, Array, Array]:
    """Return the column lengths, and the SVD without units, less the directions with no effect."""
    lengths = np.maximum(np.linalg.norm(factor, axis=0), np.finfo(float).tiny)
    _, values, vectors = np.linalg.svd(factor / lengths, full_matrices=False)
    return lengths, values[values > _ERROR_RANK], vectors[values > _ERROR_RANK]


def undetermined(factor: Array) -> Array:
    """Mark the columns of a Jacobian's factor that have no effect of their own."""
    return np.sum(_directions(factor)[2] ** 2, axis=0) < 1 - _NULL_SHARE


def determined_root(factor: Array) -> Array:
    """Return a root of the inverse of ``factor.T @ factor``, in the directions where it has one."""
    lengths, values, vectors = _directions(factor)
    return vectors.T / values / lengths[:, None]
