"""The distinct rows of the data, in an order that depends only on what they hold.

Random draws from these rows are the same whether a row was repeated or given a weight, however the
rows were shuffled, and in any units.
"""

from dataclasses import dataclass

import numpy as np

from .._typing import Array, Matrix
from ..data.moments import NonFiniteColumnsError, column_extents
from ..data.rows import BLOCK_VALUES, Block, Rows
from ..linalg.design import dense

#: Rows that stand for many records are cut into about this many pieces in all.
_PIECES = 20_000
#: The most rows and values in a sample, though it may always have as many rows as a batch.
_SAMPLE_ROWS, _SAMPLE_VALUES = 20_000, 4_000_000


@dataclass(frozen=True)
class DistinctRows:
    """Rows of X, by position, each with the total weight of its copies."""

    X: Matrix
    positions: Array
    y: Array
    weight: Array
    #: The range of each column.
    low: Array
    high: Array

    def __len__(self) -> int:
        return len(self.positions)

    def dense(self, rows: Array) -> Block:
        """Return some rows in one layout, so that their sums do not depend on how X was stored."""
        X = np.ascontiguousarray(dense(self.X[self.positions[rows]]), np.float64)
        return Block(X, self.y[rows], self.weight[rows])

    @property
    def sample_size(self) -> int:
        """The most rows that are worth copying for a linear fit or a column's scale."""
        return min(_SAMPLE_ROWS, max(_SAMPLE_VALUES // len(self.low), 128))

    def sample(self, shuffled: Array) -> Block:
        """Return the first `sample_size` of some rows."""
        return self.dense(shuffled[: self.sample_size])


def _keys(X: Matrix, positions: Array, low: Array, high: Array) -> Array:
    """Return a number for each row that is free of units, and equal only for equal rows."""
    direction = np.random.default_rng(0).uniform(1, 2, len(low))
    direction /= np.where(high > low, high - low, 1)
    parts = np.array_split(
        positions, min(len(positions) * len(low) // BLOCK_VALUES + 1, len(positions))
    )
    # A matrix product may round equal rows differently; a sum along rows in C order does not.
    return np.concatenate(
        [(np.subtract(dense(X[part]), low, order="C") * direction).sum(axis=1) for part in parts]
    )


def distinct_rows(rows: Rows) -> DistinctRows:
    """Merge equal rows, without copying X."""
    minus_low, high = extremes = rows.sum(lambda block: column_extents(block.X), np.maximum)
    if not np.isfinite(extremes).all():
        raise NonFiniteColumnsError(np.flatnonzero(~np.isfinite(extremes).all(axis=0)))
    whole = rows.whole()
    weight = whole.weighted(1.0)
    positions = np.flatnonzero(weight)
    keys = _keys(whole.X, positions, -minus_low, high)
    records = np.vstack([keys, whole.y[positions].T])
    order = np.lexsort(records)
    positions, records = positions[order], records[:, order]
    firsts = np.flatnonzero(np.append(True, (records[:, 1:] != records[:, :-1]).any(axis=0)))
    positions, weight = positions[firsts], np.add.reduceat(weight[positions], firsts)

    # Copies of a row are held out together, or a network would be rewarded for memorising them. But
    # in a table of counts, where each X has several outcomes, a held-out row would take all of its
    # outcome with it. There a row is cut up again, so that a part of it can be held out.
    if len(positions) >= 1.5 * len(np.unique(keys)):
        pieces = np.ceil(weight * min(1, _PIECES / weight.sum())).astype(int)
        positions, weight = np.repeat(positions, pieces), np.repeat(weight / pieces, pieces)
    return DistinctRows(whole.X, positions, whole.y[positions], weight, -minus_low, high)
