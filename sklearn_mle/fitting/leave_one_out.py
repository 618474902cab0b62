"""What a fit would be without each row, by one Newton step from the fit with it.

The step is exact for least squares (Pregibon, 1981; Rad and Maleki, 2020).
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._typing import Array, Matrix
from ..data.rows import Block, block_slices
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
    if covariance.blend:  # each of the blended fits weighs the rows in its own way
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
    """Return each row's correlations between parameters, and one less each one's R²."""
    count, n_rows = variances.shape
    matrices = np.repeat(np.eye(count)[..., None], n_rows, axis=-1)
    if count == 1 or model.response.family.plain.gaussian:  # a normal's parameters are orthogonal
        return matrices, np.ones(variances.shape)
    i, j = np.triu_indices(count, 1)
    found = model.covariances(X) / np.sqrt(variances[i] * variances[j])
    matrices[i, j] = matrices[j, i] = _FULL_LEVERAGE * np.where(np.isfinite(found), found, 0)
    return matrices, 1 / np.einsum("nii->in", np.linalg.inv(matrices.T))


class LeftOutRows(NamedTuple):
    """Some training rows, each as if it had not been fitted. The rows are on the last axis."""

    #: As `Posterior.moments`: each parameter's linear predictor, and then their variances.
    moments: Array
    possible: Array
    #: The location's move over its variance. The coefficients move as if this were the row's score.
    force: Array
    #: The part of that move which is made by paths in time.
    of_paths: Array


def left_out_rows(model: Posterior, block: Block) -> LeftOutRows:
    """Leave out each of some coded training rows. The smoothing parameters stay as they are."""
    family, y = model.response.recorded, block.y
    X = block.X if model.expander is None else model.expander.expand(block.X)
    eta, variances = np.split(moments := model.moments(X), 2)
    # Of a row that stands for several repeats, one is left out.
    weight = 1.0 if model.training.weighting == "frequency" else block.weighted(1.0)
    own = _own_variances(model, X, y, moments)
    wander = np.zeros(eta.shape)
    if model.has_paths:  # the states of a process follow each row too
        wander[:] = np.broadcast_arrays(*model.expander.wander(block.X, len(eta)), eta[0])[:-1]
    own, variances = own + wander, variances + wander
    deviations = np.sqrt(weight * own)
    correlations, alone = _correlations(model, X, variances)
    information = np.array(np.broadcast_arrays(*family.information(y, list(eta)), eta[0])[:-1])

    def step(location: Array) -> LeftOut:
        scores = np.broadcast_arrays(*family.derivatives(y, [location, *eta[1:]], 1).score)
        pulls = deviations * (correlations * (deviations * scores)).sum(axis=1)
        return leave_out(pulls, np.nan_to_num(deviations**2 * alone * information))

    # A row adds the product of its fitted and its left-out residuals to the sum of squares. So the
    # noise loses the score that the row has at their geometric mean.
    at_fit = step(eta[0])
    at_mean = step(eta[0] + at_fit.move[0] / (1 + np.sqrt(at_fit.inflation[0])))
    # Beside a process, a noise is too loosely known for one step to say where it would go.
    moves = np.vstack([at_fit.move[:1], at_mean.move[1:] * (not model.has_paths)])
    moments = np.vstack([eta + moves, variances * at_fit.inflation])
    force = np.divide(moves[0], variances[0], where=variances[0] > 0, out=0 * moves[0])
    return LeftOutRows(moments, at_fit.possible[0], force, force * wander[0])


def locations_without(model: Posterior, X: Array, forces: Array) -> Array:
    """Return every coded training row's location, for each fold as if that had not been fitted.

    ``forces`` has a row for each fold, with the `LeftOutRows.force` of its members and else zero.
    The coefficients take the sum of those rows' steps, without what the rows tell of each other.
    """
    covariance, others = model.covariance, [None] * (len(model.response.family.parameters) - 1)
    at: Any = model.expanding(lambda X: model.predictor.at(X, model.mode))
    blocks = block_slices(X, model.block_length)
    gradients = sum(at(X[own]).gradient([forces[:, own].T, *others]) for own in blocks)
    roots = covariance.root, covariance.level_root()
    steps: Any = sum(root @ (root.T @ gradients) for root in roots)
    return model.map(
        lambda X: after_steps(model.predictor.at(X, model.mode), steps)[0] + np.zeros(X.shape[0]), X
    )
