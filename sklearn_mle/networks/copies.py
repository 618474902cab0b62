"""Rows that are copies of one another but for tiny differences.

No distance says which rows those are, since honest rows can be as dense as any. What marks copies
is a gap: in X and y together, they lie far closer to each other than to any other row. Grids of
ever finer cells propose such clusters, whatever their size, and a k-d tree confirms them.
"""

from collections.abc import Callable, Iterator
from itertools import count

import numpy as np
from scipy.spatial import KDTree

from .._typing import Array
from ..data.rows import BLOCK_VALUES

#: More columns are projected at random onto this many, which about keeps the rows' distances.
_DIMENSIONS = 8
#: No other row lies within so many radii of a cluster's centre. Chance often makes a close pair, so
#: that needs the first number, and larger clusters need less, down to the second.
_PAIR_ISOLATION, _LEAST_ISOLATION = 8.0, 2.0
#: The most that copies differ in any column, in standard deviations.
_MOST_DIFFERENCE = 0.5
#: The same for rows with equal X, which are a design's replicates unless their y all but agree.
_MOST_REPLICATE_DIFFERENCE = 0.01
#: The cells' width in the first grid, and its ratio from one grid to the next.
_WIDEST_CELL, _REFINEMENT = 4.0, 0.75
#: Chance makes fewer copies than this share of the rows, and so few do little harm.
_TOLERATED = 0.15
#: The search ends when no more than this share of the distinct rows could still be copies.
_NEGLIGIBLE = 0.01
#: Standardised values this close are equal but for rounding.
_ROUNDING = 1e-12
#: The unit of y is this quantile of its distances from the median, which a wild value cannot move.
_TARGET_QUANTILE = 0.9
#: A cell's key is the sum of its coordinates times random numbers below this.
_HASH_RANGE = 2**62


def originals(standardised: Callable[[Array], Array], n_columns: int, y: Array) -> Array:
    """Return for each row the first of its near copies, which may be itself.

    ``standardised`` returns the given rows of X, in standard deviations.
    """
    own, directions = np.arange(len(y)), np.eye(min(n_columns, _DIMENSIONS))
    if n_columns > _DIMENSIONS:
        directions = np.random.default_rng(0).normal(0, n_columns**-0.5, (n_columns, _DIMENSIONS))
    points = np.hstack([np.empty((len(y), directions.shape[1])), _standardised_target(y)])
    for part in row_parts(own, n_columns):
        points[part, : directions.shape[1]] = standardised(part) @ directions
    firsts = _clusters(points, directions.shape[1])
    # A projection hides a large difference in one column among many.
    for part in row_parts(own[firsts != own], n_columns):
        differences = np.abs(standardised(part) - standardised(firsts[part])).max(axis=1)
        unlike = part[differences > _MOST_DIFFERENCE]
        firsts[unlike] = unlike
    return firsts if np.mean(firsts != own) > _TOLERATED else own


def row_parts(rows: Array, n_columns: int) -> Iterator[Array]:
    """Cut some rows into runs that are small enough to be made dense."""
    length = BLOCK_VALUES // n_columns + 1
    return (rows[start : start + length] for start in range(0, len(rows), length))


def _standardised_target(y: Array) -> Array:
    y = np.where(np.isfinite(y), y, 0).reshape(len(y), -1)
    y = y - np.median(y, axis=0)
    return y / np.quantile(np.abs(y[y != 0]), _TARGET_QUANTILE) if y.any() else y


def _shared_cells(
    points: Array, free: Array, width: float, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return the free points that share a cell of a random grid, cell by cell, and the counts."""
    keys = np.zeros(len(free), np.int64)
    for values in points.T:
        cells = np.floor(values[free] / width + rng.random())
        keys += cells.astype(np.int64) * rng.integers(_HASH_RANGE)
    order = np.argsort(keys)
    sizes = np.diff(np.flatnonzero(np.diff(keys[order])), prepend=-1, append=len(keys) - 1)
    return free[order[np.repeat(sizes > 1, sizes)]], sizes[sizes > 1]


def _clusters(points: Array, n_features: int) -> Array:
    """Return for each point the first of its isolated cluster. X gives the first coordinates."""
    rng, tree = np.random.default_rng(0), KDTree(points, balanced_tree=False)
    firsts, n_clusters = np.arange(len(points)), 0
    free = np.ones(len(points), bool)  # in no cluster yet
    for level in count():
        width = _WIDEST_CELL * _REFINEMENT**level
        members, sizes = _shared_cells(points, np.flatnonzero(free), width, rng)
        if len(members) <= _NEGLIGIBLE * (n_clusters + free.sum()) or width < _ROUNDING:
            break
        starts = np.cumsum(sizes) - sizes
        low, high = (end.reduceat(points[members], starts) for end in (np.minimum, np.maximum))
        diameter = (high - low).max(axis=1)
        replicates = (high - low)[:, :n_features].max(axis=1) < _ROUNDING
        isolation = _LEAST_ISOLATION + (_PAIR_ISOLATION - _LEAST_ISOLATION) / (sizes - 1)
        reach = isolation * diameter / 2 + _ROUNDING
        found = diameter < np.where(replicates, _MOST_REPLICATE_DIFFERENCE, _MOST_DIFFERENCE)
        found &= 2 * reach < width  # otherwise the cell is no evidence of a gap
        centres = (low + high)[found] / 2
        near = tree.query_ball_point(centres, reach[found], p=np.inf, return_length=True)
        found[found] = near == sizes[found]
        copies = members[np.repeat(found, sizes)]
        firsts[copies] = np.repeat(np.minimum.reduceat(members, starts)[found], sizes[found])
        free[copies] = False
        n_clusters += found.sum()
    return firsts
