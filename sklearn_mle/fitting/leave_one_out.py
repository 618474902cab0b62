"""What a fit would be without each row, by one Newton step from the fit with it.

The step is exact for least squares (Pregibon, 1981; Rad and Maleki, 2020).
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._typing import Array, Matrix
from ..data.rows import Block
from ..posterior.coefficients import Posterior
from ..terms.base import after_steps

#: A row with more leverage than this all but alone determines a coefficient. Its error when left
#: out would swamp those of all the other rows.
_FULL_LEVERAGE = 0.999


class LeftOut(NamedTuple):
    """For each row, what leaving it out does to the estimate of its own linear predictor."""

    #: What is added to the estimate.
    move: Array
    #: What its variance is multiplied by.
    inflation: Array
    #: Whether the row's leverage is below the cap. If not, it is taken to be at the cap.
    possible: Array


def leave_out(pull: Array, leverage: Array, cap: float = _FULL_LEVERAGE) -> LeftOut:
    """Leave out each row in turn. Its ``pull`` is its score times the estimate's variance."""
    inflation = 1 / (1 - np.clip(leverage, 0, cap))
    return LeftOut(-pull * inflation, inflation, leverage < cap)


def _own_variances(model: Posterior, X: Matrix, y: Array, moments: Array) -> Array:
    """Return how far a unit of each row's score moves each of its own linear predictors."""
    covariance, (eta, variances) = model.covariance, np.split(moments.copy(), 2)
    if covariance.is_corrected and not covariance.blend:
        rows, plain = model.predictor.at(X, model.mode), covariance.uncorrected()
        for index in range(len(eta)):
            variances[index] = plain.variance(rows, index)
    if covariance.blend:  # each of whose fits weighs the rows in its own way
        information = partial(model.response.recorded.first_information, y)
        fits = [
            (model.predictor.at(X, raw), root) for raw, root in covariance.equations(model.mode)
        ]
        leverages = (
            fit.variance(0, root) * information([eta[0], *fit.eta[1:]]) for fit, root in fits
        )
        variances[0] = sum(leverages) / information(list(eta))
    return variances


def _correlations(model: Posterior, X: Matrix, variances: Array) -> tuple[Array, Array]:
    """Return those of each row's parameters, and the share of each variance that is its alone."""
    count, n_rows = variances.shape
    matrices = np.repeat(np.eye(count)[..., None], n_rows, axis=-1)
    if count == 1 or model.response.family.plain.gaussian:  # whose parameters are orthogonal
        return matrices, np.ones(variances.shape)
    i, j = np.triu_indices(count, 1)
    found = model.covariances(X) / np.sqrt(variances[i] * variances[j])
    matrices[i, j] = matrices[j, i] = _FULL_LEVERAGE * np.where(np.isfinite(found), found, 0)
    return matrices, 1 / np.einsum("nii->in", np.linalg.inv(matrices.T))


def left_out_moments(model: Posterior, block: Block) -> tuple[Array, Array]:
    """Return `Posterior.moments` of some coded training rows, each as if it had not been fitted.

    That is each parameter's linear predictor, and then their variances. Also mark the rows for
    which it is `possible`. The smoothing parameters stay as they are.
    """
    family, y = model.response.recorded, block.y
    X = block.X if model.expander is None else model.expander.expand(block.X)
    eta, variances = np.split(moments := model.moments(X), 2)
    # Of a row that stands for several repeats, one is left out.
    weight = 1.0 if model.training.weighting == "frequency" else block.weighted(1.0)
    own = _own_variances(model, X, y, moments)
    if model.has_paths:  # whose states follow each row too
        wander = np.array(np.broadcast_arrays(*model.expander.wander(block.X, len(eta)), eta[0]))
        own, variances = own + wander[:-1], variances + wander[:-1]
    deviations = np.sqrt(weight * own)
    correlations, alone = _correlations(model, X, variances)
    information = np.array(np.broadcast_arrays(*family.information(y, list(eta)), eta[0])[:-1])

    def step(location: Array) -> LeftOut:
        scores = np.broadcast_arrays(*family.derivatives(y, [location, *eta[1:]], 1).score)
        pulls = deviations * (correlations * (deviations * scores)).sum(axis=1)
        return leave_out(pulls, np.nan_to_num(deviations**2 * alone * information))

    # A row adds the product of its fitted and its left-out residuals to the sum of squares. So the
    # noise loses the score that the row has at their geometric mean.
    first = step(eta[0])
    later = step(eta[0] + first.move[0] / (1 + np.sqrt(first.inflation[0])))
    # Beside a process, a noise is too loosely known for one step to say where it would go.
    moves = np.vstack([first.move[:1], later.move[1:] * (not model.has_paths)])
    return np.vstack([eta + moves, variances * first.inflation]), first.possible[0]


def locations_without(model: Posterior, X: Matrix, left_out: Array, folds: list[Array]) -> Array:
    """Return every coded training row's location, for each fold as if that had not been fitted.

    ``left_out`` is each row's location without that row alone. The coefficients take the sum of the
    steps by which a fold's rows get there, which leaves out what those rows tell of each other.
    """
    covariance = model.covariance
    rows = model.predictor.at(X if model.expander is None else model.expander.expand(X), model.mode)
    scores = (left_out - rows.eta[0]) / covariance.variance(rows, 0)
    scores, zeros = np.where(np.isfinite(scores), scores, 0), np.zeros(len(left_out))
    masks = (np.isin(np.arange(len(scores)), fold) for fold in folds)
    gradients = np.column_stack(
        [rows.gradient([scores * m, *[zeros] * (len(rows.eta) - 1)]) for m in masks]
    )
    steps: Any = sum(
        root @ (root.T @ gradients) for root in (covariance.root, covariance.level_root())
    )
    return after_steps(rows, steps)[0] + zeros
