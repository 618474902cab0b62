"""Get close to the optimum of large data without a full Hessian.

A random subsample is solved first. Its Hessian then starts BFGS on all the rows, where a pass costs
only the gradient. If the subsample misleads, as when it lacks a rare category, this gives up and
leaves the work to Newton's method.
"""

from dataclasses import replace

import numpy as np

from .._typing import Array
from ..objective.likelihood import Likelihood
from ..objective.rows import Block
from .linear_algebra import inverse_root
from .newton import Prior, Stopping, newton


def subsample(likelihood: Likelihood, size: int) -> Likelihood:
    """Return the likelihood of a subsample for ``size`` coefficients, if that would save time."""
    rows = likelihood.rows
    length = max(10 * size, min(100 * size, rows.n_rows // 12), rows.n_rows // 50, 2000)
    if not rows.local or 3 * length > rows.n_rows or rows.n_rows * size < 150_000:
        return likelihood
    sample = rows.sample(length)
    return replace(likelihood, rows=sample).prepared() if sample.first(bool) else likelihood


def _correction(sample: Likelihood, start: Array, orthonormal: list[slice | None]) -> Array | None:
    """Return the map that gives the subsample's columns the correlations of the whole data.

    Most of the error in the subsample's Hessian is in those. None means that it lacks a direction.
    """
    predictor = sample.predictor

    def sums(block: Block) -> tuple[Array, float]:
        weight = block.weighted(1.0)
        weights = {(index, index): weight for index, part in enumerate(orthonormal) if part}
        return predictor.at(block.X, predictor.raw(start)).curvature(weights, None), weight.sum()

    gram, total = sample.rows.sum(sums)
    gram, correction = predictor.curvature(gram / total), np.eye(len(start))
    for part in filter(None, orthonormal):
        values, vectors = np.linalg.eigh(gram[part, part])
        if values.min(initial=1) < 0.02:
            return None
        correction[part, part] = vectors / np.sqrt(values) @ vectors.T
    return correction


def warm_start(
    likelihood: Likelihood,
    sample: Likelihood,
    start: Array,
    prior: Prior,
    stopping: Stopping,
    orthonormal: list[slice | None],
) -> tuple[Array, int]:
    """Return better coefficients than ``start``, and the number of full passes that they took.

    ``orthonormal`` has the coefficients of each parameter whose columns are so on all the rows.
    """
    share, correction = (
        sample.rows.n_rows / likelihood.rows.n_rows,
        _correction(sample, start, orthonormal),
    )
    if correction is None or (point := sample.evaluate(start)).value == np.inf:
        return start, 0
    rough = newton(sample, point, Prior(prior.precision * share), Stopping(0.5, max_iter=15))
    if not rough.converged:
        return start, 0
    root = inverse_root(prior.curvature(correction @ rough.point.curvature @ correction / share))
    point = likelihood.evaluate(rough.point.coefficients, order=1)
    if not point.value < np.inf:
        return start, 1
    # In these coordinates the subsample's Hessian is the identity.
    gradient, last = prior.gradient(point) @ root, 1e-300
    history: list[tuple[Array, Array]] = []
    for passes in range(1, min(stopping.max_iter, 30) + 1):
        direction = -_inverse_hessian_times(gradient, history)
        step, decrement = root @ direction, -gradient @ direction
        # If this step gains as much as the last did, the pass that checks it can be the final one.
        if decrement * min(decrement / last, 1) <= stopping.tol / 3:
            return point.coefficients + step, passes
        last = decrement
        trial = likelihood.evaluate(point.coefficients + step, order=1)
        gained = point.value - trial.value - prior.change(point.coefficients, step)
        if not gained > -0.5 * decrement - 1e-13 * abs(point.value) or stopping.progress():
            break
        previous, gradient, point = gradient, prior.gradient(trial) @ root, trial
        if direction @ (gradient - previous) > 0:
            history.append((direction, gradient - previous))
    if likelihood.evaluate(start, order=0).value < point.value:
        return start, passes
    return point.coefficients, passes


def _inverse_hessian_times(vector: Array, history: list[tuple[Array, Array]]) -> Array:
    """Apply the BFGS updates of the identity."""
    if not history:
        return vector
    step, change = history[-1]
    along = step @ vector / (step @ change)
    inner = _inverse_hessian_times(vector - along * change, history[:-1])
    return inner + step * (along - change @ inner / (step @ change))
