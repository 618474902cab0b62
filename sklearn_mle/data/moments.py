"""The first pass over X: the sums that least squares and the choice of coordinates need."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .._typing import Array, Matrix
from ..linalg.coded import Coded
from ..linalg.design import WIDE, Design, dense, shift
from .rows import Block, Rows

#: A column gets an origin if its first rows lie this many standard deviations from zero.
_FAR_FROM_ZERO = 8
#: The share of a column's size that stands in for its deviation, if its first rows are all equal.
_ASSUMED_DEVIATION = 2.0**-8
#: Centring loses the digits of squared mean over variance. Past this ratio, the origin is moved.
_MOST_CANCELLATION = 1e3
#: The relative rounding that is allowed in the variance of a column with two values.
_VARIANCE_ROUNDING = 1e-8


class NonFiniteColumnsError(ValueError):
    """Columns of X, given by position in ``args[0]``, hold NaN or infinity."""


@dataclass(frozen=True)
class Moments:
    """Weighted sums of products of ``[1, X - origin]`` and ``y - target_origin``."""

    origin: Array
    target_origin: Array
    gram: Any
    cross: Array
    target_squares: Array
    total: float
    #: Of the columns of ``X - origin``.
    mean: Array
    variance: Array

    def of_target(self) -> tuple[float, float]:
        """Return the mean and standard deviation of a single target."""
        mean = float(self.cross[0]) / self.total
        variance = max(float(self.target_squares) / self.total - mean**2, 0.0)
        return mean + float(self.target_origin), variance**0.5


def _origins(block: Block) -> tuple[Array, Array]:
    """Choose an origin for the columns that lie far from zero, for their spread, and for y.

    A fitted model keeps the columns' origin, so it is a round number and gives no row away.
    """
    X = dense(block.X).astype(np.float64, copy=False)
    distances = (X - X[0]).T
    deviation, size = np.sqrt(np.vecdot(distances, distances) / len(X)), np.abs(X[0])
    origin = np.zeros(len(size))
    if (far := size > _FAR_FROM_ZERO * deviation).any():
        step = 2 ** np.floor(np.log2(np.where(deviation, deviation, _ASSUMED_DEVIATION * size)))
        origin[far] = (np.rint(X.mean(axis=0) / step) * step)[far]
    return origin, block.y[0]


def _sums(origin: Array, target_origin: Array, implicit: bool, block: Block) -> tuple[Any, ...]:
    design, y = Design(shift(block.X, origin)), block.y - target_origin
    weighted = y if block.weight is None else (y.T * block.weight).T
    gram = design.gram_operator(block.weighted(1.0)) if implicit else design.gram(block.weight)
    return gram, design.transposed_times(weighted), np.vecdot(weighted.T, y.T)


def measure(rows: Rows) -> Moments:
    """Sum the products, about an origin close enough to the means that centring keeps digits."""
    origin, target_origin = rows.first(_origins)
    implicit = rows.n_columns > WIDE and (rows.sparse or rows.n_rows <= rows.n_columns)
    for attempts_left in (2, 1, 0):
        gram, cross, squares = rows.sum(partial(_sums, origin, target_origin, implicit))
        diagonal = gram.diagonal()
        if not np.isfinite(diagonal).all():
            raise NonFiniteColumnsError(np.flatnonzero(~np.isfinite(diagonal[1:])))
        total = diagonal[0]
        mean = (gram @ np.eye(1, len(diagonal))[0] if implicit else gram[0])[1:] / total
        variance = np.maximum(diagonal[1:] / total - mean**2, 0)
        far = mean**2 > _MOST_CANCELLATION * variance
        if not (attempts_left and far.any()):
            break
        origin = origin + far * mean
    return Moments(origin, target_origin, gram, cross, squares, total, mean, variance)


def column_extents(X: Matrix) -> Array:
    """Return minus each column's least value, and its greatest: blocks combine by their maximum."""
    if isinstance(X, Coded):
        extents = np.empty((2, X.shape[1]))
        for part in X.merged():
            extents[:, part.columns] = column_extents(part.values)
        return extents
    low, high = (dense(ends).ravel() for ends in (X.min(axis=0), X.max(axis=0)))
    return np.array([-low.astype(np.float64), high])


def penalty_units(rows: Rows, moments: Moments) -> Array:
    """Return each column's standard deviation, or half its range if it has two values.

    By its deviation, a rare category's slope would look small and escape shrinkage.
    """

    def could_be_binary(block: Block) -> Array:
        X = dense(block.X)
        return ((X.min(axis=0) == X) | (X.max(axis=0) == X)).all(axis=0)

    units, columns = np.sqrt(moments.variance), np.flatnonzero(rows.first(could_be_binary))
    if columns.size:
        minus_low, high = rows.sum(lambda b: column_extents(b.X[:, columns]), np.maximum)
        origin, mean = moments.origin[columns], moments.mean[columns]
        # Only a column with two values has the largest variance that its range allows.
        largest = (high - origin - mean) * (mean + (origin + minus_low))
        binary = moments.variance[columns] >= largest * (1 - _VARIANCE_ROUNDING)
        units[columns[binary]] = (high + minus_low)[binary] / 2
    return units
