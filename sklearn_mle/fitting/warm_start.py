"""Get close to the optimum of large data without a full Hessian.

A random subsample is solved first. Its Hessian then starts BFGS on all the rows, where a pass costs
only the gradient. If the subsample misleads, as when it lacks a rare category, this gives up and
leaves the work to Newton's method.
"""

from dataclasses import replace

import numpy as np

from .._typing import Array
from ..data.rows import Block
from ..linalg.curvature import inverse_root, plus_diagonal
from .likelihood import Likelihood, Point
from .marginal import Marginal
from .newton import Prior, newton
from .stopping import Stopping


def subsample(likelihood: Likelihood, size: int) -> Likelihood:
    """Return the likelihood of a subsample for ``size`` coefficients, if that would save time."""
    rows = likelihood.rows
    length = max(10 * size, min(100 * size, rows.n_rows // 12), rows.n_rows // 50, 2000)
    if 3 * length > rows.n_rows or rows.n_rows * size < 150_000:
        return likelihood
    if 3 * (sample := rows.sample(length)).n_rows > rows.n_rows:
        return likelihood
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
    if not likelihood.rows.local:  # reading the chunks is the cost, so a Hessian comes cheap
        return rough.point.coefficients, 0
    root = inverse_root(prior.curvature(correction @ rough.point.curvature @ correction / share))
    if (point := likelihood.evaluate(rough.point.coefficients, order=1)).value == np.inf:
        return start, 1
    return _descend(likelihood, point, prior, root, stopping, 30)[:2]


def start_with_many_coefficients(
    likelihood: Likelihood, start: Array, prior: Prior | Marginal, stopping: Stopping
) -> tuple[Array, Prior | Marginal, int]:
    """Return better coefficients and the passes taken, with the prior if that has settled.

    With too many coefficients for a subsample, the information stands in for the Hessian. A prior
    costs as much as a Hessian to choose, so it is held once it moves them 3% of a standard error.
    """
    passes = 0
    for _ in range(8):
        if (point := likelihood.evaluate(start, order=1)).value == np.inf:
            break
        if isinstance(prior, Prior):
            current, information = prior, likelihood.information(start)
        else:
            current, information = prior(point), prior.information
        root = inverse_root(plus_diagonal(information, current.precision))
        settled = current is prior or np.sum((current.gradient(point) @ root) ** 2) < 1e-3 * len(
            start
        )
        loose = stopping if settled else replace(stopping, tol=1e-4 * len(start))
        start, count, converged = _descend(likelihood, point, current, root, loose, 80)
        passes += count
        if settled or not converged:
            return start, current if converged else prior, passes
    return start, prior, passes


def _descend(
    likelihood: Likelihood, point: Point, prior: Prior, root: Array, stopping: Stopping, most: int
) -> tuple[Array, int, bool]:
    """Run BFGS from ``point`` and the inverse Hessian ``root @ root.T``."""
    gradient, last = prior.gradient(point) @ root, 1e-300
    history: list[tuple[Array, Array]] = []
    for passes in range(1, min(stopping.max_iter, most) + 1):
        direction = -_inverse_hessian_times(gradient, history)
        decrement = -gradient @ direction
        # If this step gains as much as the last did, the pass that checks it can be the final one.
        if decrement * min(decrement / last, 1) <= stopping.tol / 3:
            return point.coefficients + root @ direction, passes, True
        for length in 0.3 ** np.arange(8):
            step = root @ direction * length
            trial = likelihood.evaluate(point.coefficients + step, order=1)
            gained = point.value - trial.value - prior.change(point.coefficients, step)
            if gained > -1e-13 * abs(point.value):
                break
        else:
            break
        previous, gradient, point, last = gradient, prior.gradient(trial) @ root, trial, decrement
        if direction @ (gradient - previous) > 0:
            history.append((direction * length, gradient - previous))
        if stopping.progress():
            break
    return point.coefficients, passes, False


def _inverse_hessian_times(vector: Array, history: list[tuple[Array, Array]]) -> Array:
    """Apply the BFGS updates of the identity."""
    if not history:
        return vector
    step, change = history[-1]
    along = step @ vector / (step @ change)
    inner = _inverse_hessian_times(vector - along * change, history[:-1])
    return inner + step * (along - change @ inner / (step @ change))
