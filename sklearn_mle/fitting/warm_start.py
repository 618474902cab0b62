"""Get close to the optimum of large data without a full Hessian.

A random subsample is solved first. Its Hessian then starts BFGS on all the rows, where a pass costs
only the gradient. If the subsample misleads, as when it lacks a rare category, this gives up and
leaves the work to Newton's method. A normal mean with a constant noise needs only its Gram matrix.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from .._typing import Array
from ..data.rows import Block
from ..families.soft_bounds import SoftBounded
from ..least_squares.bases import Basis
from ..linalg.blocks import consecutive
from ..linalg.curvature import inverse_root, plus_diagonal, solve
from ..stopping import Stopping
from .likelihood import Likelihood, Point
from .newton import Penalty, is_smooth, newton

#: A subsample saves time only past so many values, and if it is at most this share of the rows.
_FEWEST_VALUES, _LARGEST_SHARE = 250_000, 1 / 3
#: It has at least so many rows, and this share of all the rows.
_FEWEST_SAMPLED, _LEAST_SHARE = 2000, 1 / 50
#: It has from ten rows for each coefficient, up to a hundred while that is under the usual share.
_LEAST_ROWS_EACH, _MOST_ROWS_EACH, _USUAL_SHARE = 10, 100, 1 / 12
#: It lacks a direction if it has less than this share of the whole data's variance along it.
_LEAST_VARIANCE = 0.02
_SAMPLE_STOPPING = Stopping(tol=0.5, max_iter=15)
#: BFGS alone is quicker from so many coefficients, if there are so many rows for each.
_MANY_COEFFICIENTS, _ROWS_EACH_FOR_BFGS = 150, 5
#: It stops after so many passes, or when it expects to be within this share of the tolerance.
_MOST_PASSES, _MARGIN = 50, 1 / 3
#: The step lengths that are tried, and the relative rounding of a sum over rows.
_LENGTHS, _ROUNDING = 0.3 ** np.arange(8), 1e-13
#: One step takes the variance of a normal noise no lower than this share, far above its floor.
_LEAST_LEFT = 1e-4


def subsample(likelihood: Likelihood, size: int) -> Likelihood | None:
    """Return the likelihood of a subsample for ``size`` coefficients, if that would save time."""
    rows = likelihood.rows
    usual = min(_MOST_ROWS_EACH * size, _USUAL_SHARE * rows.n_rows)
    length = int(max(_LEAST_ROWS_EACH * size, usual, _LEAST_SHARE * rows.n_rows, _FEWEST_SAMPLED))
    if length > _LARGEST_SHARE * rows.n_rows or rows.n_rows * rows.stored < _FEWEST_VALUES:
        return None
    sample = rows.sample(length)
    if sample.n_rows > _LARGEST_SHARE * rows.n_rows or not sample.first(bool):
        return None
    return replace(likelihood, rows=sample).prepared()


def _correction(sample: Likelihood, start: Array, orthonormal: list[slice | None]) -> Array | None:
    """Return the map that gives the subsample's columns the correlations of the whole data.

    Most of the error in the subsample's Hessian is in those. None means that it lacks a direction.
    """
    predictor = sample.predictor

    def sums(block: Block) -> tuple[Array, float]:
        weight = block.weighted(1.0)
        weights = {(index, index): weight for index, part in enumerate(orthonormal) if part}
        return predictor.at(block.X, sample.to_raw(start)).curvature(weights, None), weight.sum()

    gram, total = sample.rows.sum(sums)
    gram, correction = sample.to_raw.curvature(gram / total), np.eye(len(start))
    for part in filter(None, orthonormal):
        values, vectors = np.linalg.eigh(gram[part, part])
        if values.min(initial=1) < _LEAST_VARIANCE:
            return None
        correction[part, part] = vectors / np.sqrt(values) @ vectors.T
    return correction


def has_many_coefficients(n_rows: int, size: int) -> bool:
    """Return whether a Hessian costs as much as tens of gradients, and BFGS can do without it."""
    return _MANY_COEFFICIENTS <= size < n_rows / _ROWS_EACH_FOR_BFGS


def warm_start(
    likelihood: Likelihood, penalty: Penalty, start: Array, stopping: Stopping, bases: list[Basis]
) -> Array:
    """Return coefficients at least as good as ``start``."""
    rows, size = likelihood.rows, len(start)
    if sparse.issparse(likelihood.to_raw.matrix) or not is_smooth(likelihood.family):
        return start
    if _is_ridge_regression(likelihood, bases):
        return _ridge_solution(likelihood, penalty, start)
    if (sample := subsample(likelihood, size)) is not None:
        if (found := _from_sample(likelihood, sample, penalty, start, bases)) is None:
            return start
        coefficients, curvature = found
        if not rows.local:  # reading the chunks is the cost, so a Hessian comes cheap
            return coefficients
    elif rows.local and has_many_coefficients(rows.n_rows, size):
        coefficients, curvature = start, likelihood.information(start)
    else:
        return start
    if (point := likelihood.evaluate(coefficients, order=1)).value == np.inf:
        return start
    root = inverse_root(plus_diagonal(curvature, penalty.precision))
    return descend(likelihood, point, penalty, root, stopping)


def _is_ridge_regression(likelihood: Likelihood, bases: list[Basis]) -> bool:
    """Return whether this is a penalised normal mean with a constant noise, on ample data."""
    rows, family = likelihood.rows, likelihood.family
    is_large = rows.n_rows * rows.stored >= _FEWEST_VALUES
    ample = is_large and rows.n_rows > _LEAST_ROWS_EACH * bases[0].size
    is_normal = (family.family if isinstance(family, SoftBounded) else family).gaussian
    return ample and is_normal and bases[0].penalised is not None and bases[1].size == 1


def _ridge_solution(likelihood: Likelihood, penalty: Penalty, start: Array) -> Array:
    """Solve for the mean, in which the loss is quadratic, and give the noise what that leaves."""
    if (point := likelihood.evaluate(start)).value == np.inf:
        return start
    mean = slice(-1)
    step = solve(penalty.curvature(point)[mean, mean], -penalty.gradient(point)[mean])
    if step is None:
        return start
    # The curvature in log sigma is twice the sum of squared standardised residuals.
    before = point.curvature[-1, -1] / 2
    after = before + step @ (2 * point.gradient[mean] + point.curvature[mean, mean] @ step)
    total = before + point.gradient[-1]
    return start + np.append(step, np.log(max(after / total, _LEAST_LEFT)) / 2)


def _from_sample(
    likelihood: Likelihood, sample: Likelihood, penalty: Penalty, start: Array, bases: list[Basis]
) -> tuple[Array, Array] | None:
    """Return the subsample's optimum and its estimate of the whole Hessian, unless it misleads."""
    share = sample.rows.n_rows / likelihood.rows.n_rows
    parts = consecutive([basis.size for basis in bases])
    orthonormal = [part if basis.penalised is None else None for basis, part in zip(bases, parts)]
    if (correction := _correction(sample, start, orthonormal)) is None:
        return None
    penalty = Penalty(penalty.precision * share)
    solution = newton(sample, penalty, sample.evaluate(start), _SAMPLE_STOPPING)
    if not solution.converged:
        return None
    curvature = correction @ solution.point.curvature @ correction / share
    return solution.as_start(bases[0].size), curvature


def descend(
    likelihood: Likelihood, point: Point, penalty: Penalty, root: Array, stopping: Stopping
) -> Array:
    """Run BFGS from ``point`` and the inverse Hessian ``root @ root.T``.

    SciPy's cannot stop on the Newton decrement, and would spend passes on its line search.
    """
    gradient, last = penalty.gradient(point) @ root, np.finfo(float).tiny
    history: list[tuple[Array, Array]] = []
    for _ in range(min(stopping.max_iter, _MOST_PASSES)):
        direction = -_inverse_hessian_times(gradient, history)
        decrement = -gradient @ direction
        # If this step gains as much as the last did, the pass that checks it can be the final one.
        if decrement * min(decrement / last, 1) <= stopping.tol * _MARGIN:
            return point.coefficients + root @ direction
        for length in _LENGTHS:
            step = root @ direction * length
            trial = likelihood.evaluate(point.coefficients + step, order=1)
            gained = point.value - trial.value - penalty.change(point.coefficients, step)
            if gained > -_ROUNDING * abs(point.value):
                break
        else:
            break
        previous, gradient = gradient, penalty.gradient(trial) @ root
        point, last = trial, decrement
        if direction @ (gradient - previous) > 0:
            history.append((direction * length, gradient - previous))
        if stopping.progress():
            break
    return point.coefficients


def _inverse_hessian_times(vector: Array, history: list[tuple[Array, Array]]) -> Array:
    """Apply the BFGS updates of the identity (Nocedal and Wright, 2006, algorithm 7.4)."""
    if not history:
        return vector
    step, change = history[-1]
    along = step @ vector / (step @ change)
    inner = _inverse_hessian_times(vector - along * change, history[:-1])
    return inner + step * (along - change @ inner / (step @ change))
