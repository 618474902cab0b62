"""Notice rows that are copies of each other, as a join with a repeated key makes them.

A fit takes each copy for new evidence, so its errors are too small and its curves too detailed.
"""

from functools import partial

import numpy as np
from scipy.special import bdtr

from .._typing import Array
from ..exceptions import DataWarning
from .rows import Block, Rows

#: About so many rows are examined. They are chosen by their X, so that copies stay together.
_EXAMINED = 2000
#: With fewer rows that are repeated, chance could explain them.
_FEWEST_REPEATED = 20
#: Copies are this share of the rows at least, and rows with the same X mostly share their y.
_LEAST_SHARE, _MOSTLY = 0.2, 0.8
#: That is not enough if two rows have the same y anyway, with more than this probability.
_MOST_TIES = 0.2
#: A column is continuous if its distinct values are more than this share of the distinct rows.
_CONTINUOUS = 0.5
#: Agreement in y that is less probable than this is not put down to chance.
_SIGNIFICANCE = 1e-6
#: Fibonacci hashing: the product with this spreads any 64 bits evenly (Knuth, 1998, section 6.4).
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def _examined(share: float, used: Array, block: Block) -> tuple[Array, Array | slice]:
    """Return X's key and y's as one complex number for about that share of the rows, and which."""
    X, y = block.X, block.y.reshape(len(block.y), -1)[:, 0]
    weights = np.zeros(X.shape[1])
    weights[used] = np.log(used + np.pi)  # irrational, so that unequal rows seldom share a key
    # A matrix product may round equal rows differently, and einsum does not.
    keys = np.einsum("ij,j->i", X, weights)
    if (incomplete := np.flatnonzero(np.isnan(keys))).size:
        keys[incomplete] = np.einsum("ij,j->i", np.nan_to_num(X[incomplete], nan=np.e), weights)
    chosen: Array | slice = slice(None)
    if share < 1:
        chosen = keys.astype(float).view(np.uint64) * _GOLDEN < share * 2.0**64
    return keys[chosen] + 1j * y[chosen], chosen


def _keys(share: float, used: Array, block: Block) -> list[Array]:
    return [_examined(share, used, block)[0]]


def _values(share: float, used: Array, block: Block) -> list[Array]:
    return [block.X[_examined(share, used, block)[1]][:, used]]


def _neighbours_differ(X: Array, y: Array) -> float:
    """Return how often y differs between distinct rows that are next in a continuous column.

    Separate records with the same X would differ about as often. If X is discrete, it may settle
    y, and rows have no neighbours: that gives 0.
    """
    sizes = np.array([len(np.unique(column)) for column in X.T])
    if sizes.max() <= _CONTINUOUS * len(X):
        return 0.0
    order = np.lexsort(X.T[np.argsort(-sizes)])  # by the coarsest column first
    return float(np.mean(np.diff(y[order]) != 0))


def copies_warning(rows: Rows, used: Array) -> DataWarning | None:
    """Return a warning if many rows are copies in y and the ``used`` columns, beyond chance."""
    share = _EXAMINED / rows.n_rows
    keys = np.concatenate(rows.sum(partial(_keys, share, used)))
    if np.count_nonzero(np.diff(np.sort(keys.real)) == 0) < _FEWEST_REPEATED:  # as is usual
        return None
    distinct, counts = np.unique(keys, return_counts=True)
    if len(distinct) > (1 - _LEAST_SHARE) * len(keys) or (counts > 1).sum() < _FEWEST_REPEATED:
        return None
    _, cell, targets = np.unique(distinct.real, return_inverse=True, return_counts=True)
    differ = targets[np.bincount(cell, counts) > 1] > 1
    if np.gcd.reduce(counts) == 1:  # a common factor of all the counts is proof enough
        if differ.mean() > 1 - _MOSTLY:
            return None
        ties = np.square(np.unique(distinct.imag, return_counts=True)[1] / len(distinct)).sum()
        if ties >= _MOST_TIES:
            first = np.unique(keys.real, return_index=True)[1]
            X = np.concatenate(rows.sum(partial(_values, share, used)))
            chance = _neighbours_differ(X[first], keys.imag[first])
            if bdtr(differ.sum(), len(differ), chance) > _SIGNIFICANCE:
                return None
    return DataWarning(
        f"About {1 - len(distinct) / len(keys):.0%} of the rows are duplicates of others, in both "
        "X and y, as after a join on a repeated key. Each counts as new evidence, so errors and "
        "intervals are too narrow. Unless they are separate records, drop the duplicates."
    )
