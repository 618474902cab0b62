"""The rank of some columns, and a triangular factor of them.

The Gram matrix is factored by Cholesky when that provably keeps enough digits, and otherwise the
rows are factored by blockwise QR. A column is dependent when what the others leave of it is within
the rounding of the data, so no decision rests on the user's units.

Both factorisations pivot, to reveal the rank: they are LAPACK's ``dpstrf`` and ``dgeqp3``.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from .._typing import Array
from ..data.moments import Moments
from ..data.rows import Block, Rows
from ..linalg.design import Design, dense, shift

#: The share of a column that sums over many rows may lose to rounding, whatever its dtype.
ARITHMETIC_NOISE = 1e-12
#: A smaller pivot of a correlation matrix suggests a dependent column.
_LEAST_PIVOT = 1e-9
#: The normal equations may magnify rounding this much, which leaves nine digits.
_MOST_CONDITION = 1e7
#: The share of an independent direction's variance that may be the data's rounding.
_MOST_ROUNDING = 0.25
#: The columns in each of LAPACK's block reflectors.
_QR_BLOCK_SIZE = 32


@dataclass(frozen=True)
class Factor:
    """``root.T @ root`` is the correlation matrix of ``columns``, the independent ones first."""

    columns: Array
    root: Array
    #: The inverse of the leading square of ``root``.
    inverse: Array
    #: Each column's deviation, and the share of that which could be rounding.
    deviation: Array
    noise: Array
    #: How much the normal equations magnify rounding; infinite if they must not be used.
    condition: float
    #: The share of each dependent column's deviation that the independent ones do not explain.
    remainder: Array

    def dependence(self) -> Array:
        """Return the dependent columns as combinations of the independent, standardised."""
        return self.inverse @ self.root[:, len(self.root) :]


def rounding(rows: Rows, moments: Moments) -> Array:
    """Return the variation in each column that the input's dtype cannot tell from rounding."""
    return 2 * rows.epsilon * np.sqrt(moments.variance + (moments.origin + moments.mean) ** 2)


def factorise(
    rows: Rows, moments: Moments, columns: Array, centre: Array, tol: float | None
) -> Factor:
    """Factor the given columns of ``X - origin - centre``."""
    distance = moments.mean - centre
    deviation, noise = np.sqrt(moments.variance + distance**2), rounding(rows, moments)
    columns = columns[(deviation > noise)[columns]]
    deviation = deviation[columns]
    if not len(columns):
        empty = np.empty((0, 0))
        return Factor(columns, empty, empty, deviation, deviation, 1.0, deviation)
    noise = np.maximum(noise[columns] / deviation, ARITHMETIC_NOISE)
    if tol is not None:
        noise[:] = max(tol, np.finfo(float).eps)
    if rows.n_rows > len(columns):
        mean, distance = moments.mean[columns], distance[columns]
        products = (
            _products(rows, moments, columns) / moments.total
            - mean * mean[:, None]
            + distance * distance[:, None]
        )
        correlation = products / deviation / deviation[:, None]
        root, order, rank, _ = lapack.dpstrf(correlation, tol=_LEAST_PIVOT)
        order, places = order - 1, np.arange(len(order))
        root = root[:rank] * (places[:rank, None] <= places)  # LAPACK leaves the lower half dirty
        inverse = lapack.dtrtri(root[:, :rank])[0]
        inflation, kept = np.vecdot(inverse, inverse), order[:rank]  # variance inflation factors
        condition = inflation @ (1 + (mean / deviation) ** 2)[kept]
        if condition < _MOST_CONDITION and inflation @ noise[kept] ** 2 < _MOST_ROUNDING:
            factor = Factor(
                columns[order], root, inverse, deviation[order], noise[order], condition, noise[:0]
            )
            if rank == len(columns):
                return factor
            # The Gram matrix can only suggest a dependence, so it is checked on the rows.
            null = np.vstack([-factor.dependence(), np.eye(len(columns) - rank)])
            squares = _mean_squares(rows, moments, centre, factor, null)
            if (squares <= factor.noise**2 @ null**2).all():
                return replace(factor, remainder=np.sqrt(squares))
    return _by_qr(rows, moments, columns, centre, deviation, noise)


def _products(rows: Rows, moments: Moments, columns: Array) -> Array:
    if not isinstance(moments.gram, np.ndarray):  # a few columns of wide data
        origin = moments.origin[columns]
        return rows.sum(lambda b: Design(shift(b.X[:, columns], origin)).gram(b.weight))[1:, 1:]
    products = moments.gram[1:, 1:]
    return products if len(columns) == len(products) else products[columns][:, columns]


def _mean_squares(
    rows: Rows, moments: Moments, centre: Array, factor: Factor, combinations: Array
) -> Array:
    """Return the mean square of some combinations of the standardised columns."""
    coefficients = np.zeros((rows.n_columns + 1, combinations.shape[1]))
    coefficients[factor.columns + 1] = combinations / factor.deviation[:, None]
    coefficients[0] = -centre @ coefficients[1:]

    def squares(block: Block) -> Array:
        return block.weighted(1.0) @ Design(shift(block.X, moments.origin)).times(coefficients) ** 2

    return rows.sum(squares) / moments.total


def _by_qr(
    rows: Rows, moments: Moments, columns: Array, centre: Array, deviation: Array, noise: Array
) -> Factor:
    origin = moments.origin

    def triangle(matrix: Array) -> Array:
        if len(matrix) <= matrix.shape[1]:
            return matrix
        blocked = lapack.dgeqrt(min(matrix.shape[1], _QR_BLOCK_SIZE), matrix, overwrite_a=True)[0]
        return np.triu(blocked[: matrix.shape[1]])

    def of_block(block: Block) -> Array:
        X = block.X if len(columns) == len(origin) else block.X[:, columns]
        X = np.subtract(dense(shift(X, origin[columns])), centre[columns], order="F")
        if block.weight is not None:
            X *= np.sqrt(block.weight)[:, None]
        return triangle(X)

    stacked = rows.sum(of_block, lambda upper, lower: triangle(np.vstack([upper, lower])))
    # In units of each column's rounding, so that pivoting prefers the columns known best.
    root, order = linalg.qr(
        stacked / (np.sqrt(moments.total) * deviation * noise), mode="r", pivoting=True
    )
    rank = max(int(np.sum(np.abs(root.diagonal()) > 1)), 1)
    root *= noise[order]
    root, remainder = root[:rank], np.linalg.norm(root[rank:, rank:], axis=0)
    inverse = lapack.dtrtri(root[:, :rank])[0]
    return Factor(columns[order], root, inverse, deviation[order], noise[order], np.inf, remainder)
