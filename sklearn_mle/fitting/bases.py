"""Coordinates in which a parameter's coefficients are well scaled, whatever the user's units."""

import numpy as np
from scipy import linalg, sparse

from .._typing import Array
from ..data.moments import Moments
from ..data.rows import Rows
from ..linalg.design import WIDE
from ..terms.predictor import Basis
from .factorisation import Factor, rounding

#: The basis of a parameter that is the same for every row.
CONSTANT = Basis(np.empty(0, int), np.ones((1, 1)), np.zeros(1, bool))


def orthonormal_basis(
    factor: Factor, moments: Moments, columns: Array, intercept: bool, n_rows: int
) -> Basis:
    """Return coordinates whose columns are uncorrelated, with mean square 1.

    They span only what the data determine. Along dependent columns they give the slopes of least
    norm in the user's units, as ``LinearRegression`` does.
    """
    rank, places = len(factor.root), columns.searchsorted(factor.columns) + 1
    transform = np.zeros((len(columns) + 1, rank + intercept))
    slopes, aliased = transform[:, intercept:], np.ones(len(columns) + 1, bool)
    slopes[places[:rank]] = factor.inverse / factor.deviation[:rank, None]
    aliased[0] = aliased[places[:rank]] = False
    if rank < len(places):
        dependence = factor.dependence()
        if rank + intercept < n_rows:
            # Rounding must not tie unrelated columns together: their units may differ by 1e18.
            doubt = np.outer(np.linalg.norm(factor.inverse, axis=1), factor.noise[rank:])
            dependence[np.abs(dependence) < np.minimum(10 * doubt, 1e-4)] = 0
        dependence *= factor.deviation[rank:] / factor.deviation[:rank, None]
        tied = dependence.any(axis=1)
        dependence, shared = dependence[tied], np.concatenate([places[:rank][tied], places[rank:]])
        slopes[shared] = _least_norm(dependence, slopes[shared[: len(dependence)]])
        aliased[shared] = True
        means = (moments.origin + moments.mean)[columns[shared - 1]]
        constants = means[len(dependence) :] - means[: len(dependence)] @ dependence
        size = factor.deviation[rank:] + np.abs(means[len(dependence) :])
        aliased[0] = intercept and (np.abs(constants) > 1e-5 * size).any()
    slopes[0] = (-moments.mean if intercept else moments.origin)[columns] @ slopes[1:]
    transform[0, :intercept] = 1
    return Basis(columns, transform, aliased, ill_conditioned=factor.condition == np.inf)


def _least_norm(dependence: Array, targets: Array) -> Array:
    """Return the least x with ``[I, dependence] @ x = targets``."""
    identity = np.eye(len(dependence))
    if np.abs(dependence).max(initial=0) < 100:
        free = dependence.T @ np.linalg.solve(identity + dependence @ dependence.T, targets)
    else:  # the columns' units are far apart, and sorting and pivoting keep each one's digits
        system = np.vstack([identity, dependence.T])
        order = np.argsort(-np.abs(system).max(axis=1))
        q, r, pivots = linalg.qr(system[order], mode="economic", pivoting=True)
        solution = q @ linalg.solve_triangular(r, targets[pivots], trans="T")
        free = solution[np.argsort(order)][len(identity) :]
    return np.vstack([targets - dependence @ free, free])


def standardised_basis(
    rows: Rows, moments: Moments, columns: Array, units: Array, intercept: bool
) -> Basis:
    """Return coordinates that are each column's slope times its unit, to be penalised."""
    origin, mean = moments.origin[columns], moments.mean[columns]
    varies = (np.sqrt(moments.variance) > 2 * rounding(rows, moments))[columns]
    level = np.where(varies | intercept, 0, origin + mean)
    centred, places = bool(intercept or level.any()), np.flatnonzero(varies) + 1
    scale = 1 / units[columns][varies]
    # How one unit of the constant is made: by the intercept, or else by the constant columns.
    constant = np.concatenate([[float(intercept)], level / (level @ level or 1)])
    constant[0] += origin @ constant[1:]
    # The matrix has a column for the constant, if any, and one for each varying column of X. Its
    # top row gives the intercept, a diagonal the slopes, and constant columns' rows the centring.
    shape = (len(constant), len(places) + centred)
    offsets = np.concatenate([np.ones(int(centred)), -centred * (origin + mean)[varies] * scale])
    tops = np.concatenate([constant[:centred], (-mean if centred else origin)[varies] * scale])
    indices = np.arange(shape[1])
    carriers = np.flatnonzero(level) + 1
    values = [tops, scale, *(constant[carrier] * offsets for carrier in carriers)]
    at_rows = [0 * indices, places, *(carrier + 0 * indices for carrier in carriers)]
    at_columns = [indices, indices[centred:], *(indices for _ in carriers)]
    place = np.concatenate(at_rows), np.concatenate(at_columns)
    if len(columns) > WIDE and not isinstance(moments.gram, np.ndarray):
        transform = sparse.csr_array((np.concatenate(values), place), shape)
    else:
        transform = np.zeros(shape)
        transform[place] = np.concatenate(values)
    aliased = np.concatenate([[False], ~varies & (level == 0)])
    return Basis(columns, transform, aliased, penalised=indices >= centred)
