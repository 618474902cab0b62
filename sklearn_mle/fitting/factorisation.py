"""The rank of some columns, and a triangular factor of them.

The Gram matrix is factored by Cholesky when that provably keeps enough digits, and otherwise the
rows are factored by blockwise QR. A column is dependent when what the others leave of it is within
the rounding of the data, so no decision rests on the user's units.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from .._typing import Array
from ..data.moments import Moments
from ..data.rows import Block, Rows
from ..linalg.design import Design, dense, shift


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

    def dependence(self) -> Array:
        """Return the dependent columns as combinations of the independent, standardised."""
        return self.inverse @ self.root[:, len(self.root) :]


def rounding(rows: Rows, moments: Moments) -> Array:
    """Return the variation in each column that the input's dtype cannot tell from rounding."""
    return rows.epsilon * np.sqrt(moments.variance + (moments.origin + moments.mean) ** 2)


def factorise(
    rows: Rows, moments: Moments, columns: Array, centre: Array, tol: float | None
) -> Factor:
    """Factor the given columns of ``X - origin - centre``."""
    distance = moments.mean - centre
    deviation, noise = np.sqrt(moments.variance + distance**2), rounding(rows, moments)
    columns = columns[(deviation > 2 * noise)[columns]]
    deviation = deviation[columns]
    if not len(columns):
        return Factor(columns, np.empty((0, 0)), np.empty((0, 0)), deviation, deviation, 1.0)
    noise = (
        np.maximum(2 * noise[columns] / deviation, 1e-12) if tol is None else tol + 0 * deviation
    )
    if rows.n_rows > len(columns):
        mean, distance = moments.mean[columns], distance[columns]
        products = (
            _products(rows, moments, columns) / moments.total
            - mean * mean[:, None]
            + distance * distance[:, None]
        )
        root, order, rank, _ = lapack.dpstrf(products / deviation / deviation[:, None], tol=1e-9)
        order, places = order - 1, np.arange(len(order))
        root = root[:rank] * (places[:rank, None] <= places)  # LAPACK leaves the lower half dirty
        inverse = lapack.dtrtri(root[:, :rank])[0]
        inflation, kept = np.vecdot(inverse, inverse), order[:rank]
        condition = inflation @ (1 + (mean / deviation) ** 2)[kept]
        factor = Factor(columns[order], root, inverse, deviation[order], noise[order], condition)
        if (
            condition < 1e7
            and inflation @ noise[kept] ** 2 < 0.25
            and (rank == len(columns) or _dependence_holds(rows, moments.origin, centre, factor))
        ):
            return factor
    return _by_qr(rows, moments, columns, centre, deviation, np.maximum(noise, 1e-16))


def _products(rows: Rows, moments: Moments, columns: Array) -> Array:
    if not isinstance(moments.gram, np.ndarray):  # a few columns of wide data
        origin = moments.origin[columns]
        return rows.sum(lambda b: Design(shift(b.X[:, columns], origin)).gram(b.weight))[1:, 1:]
    products = moments.gram[1:, 1:]
    return products if len(columns) == len(products) else products[columns][:, columns]


def _dependence_holds(rows: Rows, origin: Array, centre: Array, factor: Factor) -> bool:
    """Check on the rows what the Gram matrix can only suggest."""
    null = np.vstack([-factor.dependence(), np.eye(len(factor.columns) - len(factor.root))])
    coefficients = np.zeros((len(origin) + 1, null.shape[1]))
    coefficients[factor.columns + 1] = null / factor.deviation[:, None]
    coefficients[0] = -centre @ coefficients[1:]
    allowed = factor.noise**2 @ null**2

    def excess(block: Block) -> Array:
        return block.weighted(1.0) @ (
            Design(shift(block.X, origin)).times(coefficients) ** 2 - allowed
        )

    return bool((rows.sum(excess) <= 0).all())


def _by_qr(
    rows: Rows, moments: Moments, columns: Array, centre: Array, deviation: Array, noise: Array
) -> Factor:
    origin = moments.origin

    def triangle(matrix: Array) -> Array:
        if len(matrix) <= matrix.shape[1]:
            return matrix
        blocked = lapack.dgeqrt(min(matrix.shape[1], 32), matrix, overwrite_a=True)[0]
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
    root = root[:rank] * noise[order]
    inverse = lapack.dtrtri(root[:, :rank])[0]
    return Factor(columns[order], root, inverse, deviation[order], noise[order], np.inf)
