"""The distinct rows of the data, in an order that depends only on what they hold.

Random draws from these rows are the same whether a row was repeated or given a weight, however the
rows were shuffled, and in any units.
"""

from dataclasses import dataclass, replace

import numpy as np

from .._typing import Array, Matrix
from ..data.moments import NonFiniteColumnsError, column_extents
from ..data.rows import Block, Rows
from ..linalg.design import dense
from .copies import originals, row_parts

#: Rows that stand for many records are cut into about this many pieces in all.
_PIECES = 20_000
#: The most rows and values in a sample, though it may always have as many rows as a batch.
_SAMPLE_ROWS, _SAMPLE_VALUES, _BATCH_ROWS = 20_000, 4_000_000, 128
#: Data with this many outcomes for each distinct row of X is a table of counts.
_TABLE_OUTCOMES = 1.5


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
    #: For each row, the first of those that differ from it by next to nothing.
    original: Array
    #: With terms: all the columns, of which X has only the plain ones.
    expanded: Matrix = None

    @property
    def n_originals(self) -> int:
        """The number of rows, if near copies count as one."""
        return int(np.count_nonzero(self.original == np.arange(len(self))))

    def __len__(self) -> int:
        return len(self.positions)

    def dense(self, rows: Array) -> Block:
        """Return some rows in one layout, so that their sums do not depend on how X was stored."""
        X = np.ascontiguousarray(dense(self.X[self.positions[rows]]), np.float64)
        return Block(X, self.y[rows], self.weight[rows])

    def whole(self, rows: Array) -> Block:
        """Return some rows with any terms' columns, as the linear fits take them."""
        if self.expanded is None:
            return self.dense(rows)
        return Block(self.expanded[self.positions[rows]], self.y[rows], self.weight[rows])

    @property
    def sample_size(self) -> int:
        """The most rows that are worth copying for a linear fit or a column's scale."""
        return min(_SAMPLE_ROWS, max(_SAMPLE_VALUES // len(self.low), _BATCH_ROWS))

    def sample(self, shuffled: Array) -> Block:
        """Return the first `sample_size` of some rows."""
        return self.dense(shuffled[: self.sample_size])


def _keys(X: Matrix, positions: Array, low: Array, high: Array) -> Array:
    """Return a number for each row that is free of units, and equal only for equal rows."""
    direction = np.random.default_rng(0).uniform(1, 2, len(low))
    direction /= np.where(high > low, high - low, 1)
    parts = row_parts(positions, len(low))
    # A matrix product may round equal rows differently; a sum along rows in C order does not.
    return np.concatenate(
        [(np.subtract(dense(X[part]), low, order="C") * direction).sum(axis=1) for part in parts]
    )


def _with_originals(rows: DistinctRows) -> DistinctRows:
    """Find the near copies."""
    width = np.where(rows.high > rows.low, rows.high - rows.low, 1)
    sample = rows.sample(np.random.default_rng(0).permutation(len(rows))).X
    share = ((sample - rows.low) / width).std(axis=0)
    unit = width * np.where(share, share, 1)

    def standardised(some: Array) -> Array:
        return (rows.dense(some).X - rows.low) / unit

    return replace(rows, original=originals(standardised, len(unit), rows.y))


def _merged(rows: Rows) -> tuple[DistinctRows, Array]:
    """Merge equal rows, and return them with the keys of their X."""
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
    y, own = whole.y[positions], np.arange(len(positions))
    return DistinctRows(whole.X, positions, y, weight, -minus_low, high, own), records[0, firsts]


def distinct_rows(rows: Rows, n_plain: int) -> DistinctRows:
    """Merge rows whose plain columns are equal, and mark near copies, without copying X."""
    merged, keys = _merged(rows.leading(n_plain))
    merged = _with_originals(merged)
    if n_plain < rows.n_columns:
        merged = replace(merged, expanded=rows.whole().X)

    # Copies of a row are held out together, or a network would be rewarded for memorising them. But
    # in a table of counts, where each X has several outcomes, a held-out row would take all of its
    # outcome with it. There a row is cut up again, so that a part of it can be held out.
    if merged.n_originals < _TABLE_OUTCOMES * len(np.unique(keys[merged.original])):
        return merged
    pieces = np.ceil(merged.weight * min(1, _PIECES / merged.weight.sum())).astype(int)
    source = np.repeat(np.arange(len(merged)), pieces)
    return replace(
        merged,
        positions=merged.positions[source],
        y=merged.y[source],
        weight=(merged.weight / pieces)[source],
        original=np.arange(len(source)),
    )
