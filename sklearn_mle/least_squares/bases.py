"""Coordinates in which a parameter's coefficients are well scaled, whatever the user's units."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import linalg, sparse

from .._typing import Array, Matrix
from ..data.moments import Moments
from ..data.rows import Rows
from ..linalg.design import WIDE
from ..terms.columns import Columns
from .factorisation import ARITHMETIC_NOISE, Factor, rounding


@dataclass(frozen=True)
class Basis:
    """Well-scaled coordinates for one parameter's intercept and slopes.

    ``transform`` maps them to an intercept at the origin and one slope for each of ``columns``.
    """

    columns: Array
    transform: Matrix
    #: Which of the intercept and slopes the data leave open.
    aliased: Array
    #: The coordinates that are slopes free of units, if the basis was made for a penalty.
    penalised: Array | None = None
    #: Whether each block is transformed before its products, for their digits or their speed.
    by_block: bool = False
    #: As in `Columns`.
    winsor_limits: Array | None = None
    #: Further penalised coordinates, which no training row involves.
    unseen: Array | None = None
    #: As sparse columns, the changes in the intercept and slopes that move no training row. In
    #: each, the slope of one redundant column changes by a unit for a deviation of that column.
    undetermined: Any = None

    @property
    def size(self) -> int:
        """The number of coordinates."""
        return self.transform.shape[1]

    def term(self, parameter: int, origin: Array, fitted: bool = False) -> Columns:
        """Return the term as the solver sees it, or as the fitted model keeps it."""
        rotation = self.transform if self.by_block and not fitted else None
        return Columns(parameter, self.columns, origin[self.columns], self.winsor_limits, rotation)

    @property
    def to_term(self) -> Matrix:
        """The map from the coordinates to the coefficients of the solver's term."""
        return np.eye(self.size + 1, self.size, -1) if self.by_block else self.transform


#: The basis of a parameter that is the same for every row.
CONSTANT = Basis(np.empty(0, int), np.ones((1, 1)), np.zeros(1, bool))
#: A term of a dependence is rounding if it is within this many times the dependence's own error.
_ROUNDING_MARGIN = 10
#: Slopes of least norm may change the fitted values by this share, through rounding in the columns.
_MOST_DISTORTION = 1e-4
#: Dependent columns involve the intercept if they add up to this share of their size.
_LEAST_CONSTANT = 1e-5
#: Larger terms in a dependence would cost the normal equations too many digits.
_MOST_BALANCED = 100


def orthonormal_basis(factor: Factor, moments: Moments, columns: Array, intercept: bool) -> Basis:
    """Return coordinates whose columns are uncorrelated, with mean square 1.

    They span only what the data determine. Along dependent columns they give the slopes of least
    norm in the user's units, as ``LinearRegression`` does. Where those would magnify rounding until
    it changed the fit, the dependent columns get no slope: the basic solution, as in R's ``lm``.
    """
    rank, places = len(factor.root), columns.searchsorted(factor.columns) + 1
    transform = np.zeros((len(columns) + 1, rank + intercept))
    slopes, aliased = transform[:, intercept:], np.ones(len(columns) + 1, bool)
    slopes[places[:rank]] = factor.inverse / factor.deviation[:rank, None]
    aliased[0] = aliased[places[:rank]] = False
    if rank < len(places):
        dependence = _sparse_dependence(factor)
        dependence *= factor.deviation[rank:] / factor.deviation[:rank, None]
        tied = dependence.any(axis=1)
        dependence, shared = dependence[tied], np.concatenate([places[:rank][tied], places[rank:]])
        least = slopes.copy()
        least[shared] = _least_norm(dependence, slopes[shared[: len(dependence)]])
        if _distortion(factor, least[places]) < _MOST_DISTORTION:
            slopes[:] = least
        aliased[shared] = True
        means = (moments.origin + moments.mean)[columns[shared - 1]]
        constants = means[len(dependence) :] - means[: len(dependence)] @ dependence
        size = factor.deviation[rank:] + np.abs(means[len(dependence) :])
        aliased[0] = intercept and (np.abs(constants) > _LEAST_CONSTANT * size).any()
    slopes[0] = (-moments.mean if intercept else moments.origin)[columns] @ slopes[1:]
    transform[0, :intercept] = 1
    undetermined = _undetermined(factor, moments, columns, intercept) if aliased.any() else None
    by_block = factor.condition == np.inf
    return Basis(columns, transform, aliased, by_block=by_block, undetermined=undetermined)


def _undetermined(factor: Factor, moments: Moments, columns: Array, intercept: bool) -> Any:
    """Return `Basis.undetermined`, for the dependent columns and then the constant ones."""
    rank, places = len(factor.root), columns.searchsorted(factor.columns)
    constant = np.setdiff1d(np.arange(len(columns)), places)
    sizes = np.abs(moments.origin + moments.mean)[columns[constant]]
    units = np.append(factor.deviation, np.where(sizes > 0, sizes, 1))
    followers = np.zeros((rank, len(columns) - rank))
    if rank < len(places):
        followers[:, : len(places) - rank] = -_sparse_dependence(factor)
    moves = sparse.vstack([sparse.csr_array(followers), sparse.eye_array(len(columns) - rank)])
    order = np.argsort(np.append(places, constant))
    slopes = (sparse.diags_array(1 / units) @ moves).tocsr()[order]
    level = (-moments.mean if intercept else moments.origin)[columns] @ slopes
    return sparse.vstack([sparse.csr_array(level[None]), slopes], "csr")


def undetermined_moves(bases: Sequence[Basis], errors: Sequence[float]) -> Any:
    """Join some parameters' `Basis.undetermined`, each in units of its typical standard error."""
    if all(basis.undetermined is None for basis in bases):
        return None
    blocks = [
        sparse.csr_array((len(b.aliased), 0)) if b.undetermined is None else b.undetermined * error
        for b, error in zip(bases, errors)
    ]
    for place, basis in enumerate(bases):  # the terms' columns come after the plain ones
        blocks[place].resize(len(basis.aliased), blocks[place].shape[1])
    return sparse.block_diag(blocks, "csr")


def _sparse_dependence(factor: Factor) -> Array:
    """Return `Factor.dependence` without the terms that are only rounding.

    Those must not tie unrelated columns together, whose units may differ by 1e18. But among nearly
    dependent columns every term is uncertain, so they go only if the dependence holds without them.
    """
    dependence = factor.dependence()
    error = _ROUNDING_MARGIN * np.maximum(factor.remainder, ARITHMETIC_NOISE)
    uncertain = np.abs(dependence) < np.outer(np.linalg.norm(factor.inverse, axis=1), error)
    change = factor.root[:, : len(dependence)] @ (dependence * uncertain)
    return np.where(uncertain & (np.linalg.norm(change, axis=0) < error), 0, dependence)


def _distortion(factor: Factor, slopes: Array) -> float:
    """Return how far the fitted values of some slopes are from the orthonormal columns."""
    rank, standardised = len(factor.root), slopes * factor.deviation[:, None]
    within = factor.root @ standardised - np.eye(rank)
    beyond = factor.remainder[:, None] * standardised[rank:]
    return float(np.linalg.norm(np.vstack([within, beyond]), axis=0).max())


def _least_norm(dependence: Array, targets: Array) -> Array:
    """Return the least x with ``[I, dependence] @ x = targets``."""
    identity = np.eye(len(dependence))
    if np.abs(dependence).max(initial=0) < _MOST_BALANCED:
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
    varies = (np.sqrt(moments.variance) > rounding(rows, moments))[columns]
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


def with_exchangeable_levels(basis: Basis, contrasts: Sequence[Array]) -> Basis:
    """Return a standardised basis in which a ridge treats all of each category's levels alike.

    If the levels' effects are independent, their differences from the first have a correlation of
    one half. Without that, the fit would depend on which level came first.
    """
    if not contrasts:
        return basis
    assert basis.penalised is not None
    transform = basis.transform.copy()
    for columns in contrasts:
        slopes = transform[1:][np.isin(basis.columns, columns)]
        own = np.flatnonzero(slopes.any(axis=0) & basis.penalised)
        transform[:, own] @= np.linalg.cholesky((np.eye(len(own)) + 1) / 2)
    return replace(basis, transform=transform)
