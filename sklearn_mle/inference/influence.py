"""How far each row lies from the fit, and how much it moves it."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._typing import Array
from ..data.inputs import read_scored
from ..data.rows import Block
from ..data.sample import read_sample
from ..features import read_rows
from ..fitting.leave_one_out import leave_out
from ..fitting.likelihood import Likelihood
from ..linalg.affine import Affine
from ..posterior.coefficients import Posterior
from ..report import Report
from .fitted import find_model, training_likelihood
from .grouping import user_names
from .ranks import quantile_residuals
from .sandwich import is_incomplete, leverages, prior_precision

#: An eigenvalue below this share of the largest, or a leverage this close to 1, is rounding.
_ROUNDING = 1e-10


def _hat_root(model: Posterior, likelihood: Likelihood) -> Array:
    """Return a root of the inverse of the information that the hat matrix is made from."""
    root = model.covariance.uncorrected().root
    if model.residual_df or is_incomplete(likelihood.family):
        return root
    likelihood = replace(likelihood, to_raw=Affine(root, model.mode))
    information = likelihood.first_information(np.zeros(root.shape[1]))
    if model.is_penalised:
        information = information + prior_precision(model, likelihood)
    values, vectors = np.linalg.eigh(information)
    kept = values > _ROUNDING * values.max(initial=0)
    return root @ (vectors[:, kept] / np.sqrt(values[kept]))


def _influence(model: Posterior, likelihood: Likelihood) -> tuple[Array, Array]:
    """Return the leverages, and Cook's (1977) distances after one step (Pregibon, 1981)."""
    family, root = likelihood.family, _hat_root(model, likelihood)

    def of_block(block: Block) -> list[Array]:
        rows, weight = model.predictor.at(block.X, model.mode), block.weighted(1.0)
        moves = np.broadcast_to(rows.jacobian_times(0, root), (len(weight), root.shape[1]))
        information = family.first_information(block.y, rows.eta)
        variance = np.einsum("ij,ij->i", moves, moves)
        leverage = leverages(family, block.y, rows, root, moves)
        own = model.covariance.level_variance(rows, 0)
        variance, leverage = variance + own, leverage + own * information
        squares = weight * np.square(family.derivatives(block.y, rows.eta, 1).score[0])
        return [np.array([weight * leverage, weight * squares * variance, squares / information])]

    leverage, change, pearson = np.hstack(likelihood.rows.sum(of_block))
    count, dispersion = leverage.sum(), 1.0
    if (family.spread or model.overdispersion) and not is_incomplete(family):
        dispersion = np.nansum(pearson) / (model.training.n_observations - count)
    # The move is in standard errors. Nothing is summed over the rows, so only rounding limits it.
    move, _, possible = leave_out(np.sqrt(change), leverage, cap=1 - _ROUNDING)
    return leverage, np.where(possible, move**2 / (count * dispersion), np.nan)


def diagnostics(
    estimator: Any,
    X: Any,
    y: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    random_state: Any = 0,
) -> Report:
    """Return each row's z-score, leverage and Cook's distance.

    The z-score is the quantile residual: the normal quantile of P(Y <= y), which is standard normal
    under a right model of any family. New rows have one too. The other two describe a training
    row's influence on the location parameter.

    Parameters
    ----------
    estimator : fitted estimator
        Anything that `sklearn_mle.predict_dist` takes.
    X : array, data frame or sparse matrix of shape (n_samples, n_features)
    y : array-like of shape (n_samples,)
        A missing value gives NaN for its row.
    sample_weight : array-like of shape (n_samples,), optional
        As given to ``fit``. A row of zero weight gives NaN.
    random_state : int, RandomState or None, default=0
        A discrete or censored row's z-score is drawn from the levels that it covers.

    Returns
    -------
    Report
        With the columns z_score, leverage and cooks_distance. The last two are NaN, with a note,
        unless the rows are those that the model was fitted to.

    Examples
    --------
    >>> from sklearn_mle import GaussianMLERegressor, datasets
    >>> X, y = datasets.load_engel(return_X_y=True)
    >>> table = diagnostics(GaussianMLERegressor().fit(X, y), X, y).to_frame()
    >>> table.nlargest(1, "cooks_distance").round(2)
         z_score  leverage  cooks_distance
    137    -5.49      0.25            9.28
    """
    inner, model = find_model(estimator)
    X = read_rows(X, np.zeros(len(np.asarray(y))), names=user_names(inner)).X
    targets, weight = read_scored(inner.numbers(y), sample_weight, np.shape(X)[0])
    known = ~np.isnan(targets).reshape(len(targets), -1).any(axis=1)
    sample = read_sample(X, np.nan_to_num(targets, posinf=np.inf, neginf=-np.inf), weight)
    given = sample if known.all() else sample.take(np.flatnonzero(known))
    rows = np.flatnonzero(known & (sample.weights > 0))
    values, notes = np.full((3, len(targets)), np.nan), []
    if len(rows):
        used = sample if len(rows) == len(targets) else sample.take(rows)
        values[0, rows] = quantile_residuals(estimator, used, random_state)
    if not isinstance(model, Posterior):
        notes.append("Networks and learners have no leverages or Cook's distances.")
    elif len(rows) != model.training.n_rows:
        notes.append("Only the training rows have leverages and Cook's distances.")
    else:
        try:
            own_y = y if model.response.labels else given.y
            likelihood = training_likelihood(inner, given.X, own_y, given.weight)
        except ValueError as error:
            notes.append(f"There are no leverages or Cook's distances. {error}")
        else:
            with np.errstate(all="ignore"):
                values[1:, rows] = _influence(model, likelihood)
    columns = dict(zip(("z_score", "leverage", "cooks_distance"), values))
    return Report("Diagnostics of each row", [], columns, notes)
