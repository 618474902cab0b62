"""Notice rows that are copies of each other, as a join with a repeated key makes them.

A fit takes each copy for new evidence, so its errors are too small and its curves too detailed.
"""

from functools import partial

import numpy as np

from .._typing import Array
from ..exceptions import DataWarning
from .rows import Block, Rows

#: About so many rows are examined. They are chosen by their X, so that copies stay together.
_EXAMINED = 2000
#: With fewer rows that are repeated, chance could explain them.
_FEWEST_REPEATED = 20
#: Copies are this share of the rows at least, and rows with the same X mostly share their y.
_LEAST_SHARE, _MOSTLY = 0.2, 0.8
#: That says nothing if two rows have the same y anyway, with more than this probability.
_MOST_TIES = 0.2
#: Fibonacci hashing: the product with this spreads any 64 bits evenly (Knuth, 1998, section 6.4).
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def _keys(share: float, block: Block) -> list[Array]:
    """Return X's key and y's as one complex number, for about that share of the rows."""
    X, y = block.X, block.y.reshape(len(block.y), -1)[:, 0]
    # A matrix product may round equal rows differently, and einsum does not.
    keys = np.einsum("ij,j->i", X, weights := np.log(np.arange(X.shape[1]) + np.pi))
    if (gaps := np.flatnonzero(np.isnan(keys))).size:
        keys[gaps] = np.einsum("ij,j->i", np.nan_to_num(X[gaps], nan=np.e), weights)
    if share < 1:
        chosen = keys.astype(float).view(np.uint64) * _GOLDEN < share * 2.0**64
        keys, y = keys[chosen], y[chosen]
    return [keys + 1j * y]


def copies_warning(rows: Rows) -> DataWarning | None:
    """Return a warning if many rows are copies, and discrete values do not explain that."""
    keys = np.concatenate(rows.sum(partial(_keys, _EXAMINED / rows.n_rows)))
    distinct, counts = np.unique(keys, return_counts=True)
    if len(distinct) > (1 - _LEAST_SHARE) * len(keys) or (counts > 1).sum() < _FEWEST_REPEATED:
        return None
    _, cell, targets = np.unique(distinct.real, return_inverse=True, return_counts=True)
    agree = np.mean(targets[np.bincount(cell, counts) > 1] == 1) >= _MOSTLY
    ties = np.square(np.unique(distinct.imag, return_counts=True)[1] / len(distinct)).sum()
    if np.gcd.reduce(counts) == 1 and not (agree and ties < _MOST_TIES):
        return None
    return DataWarning(
        f"About {1 - len(distinct) / len(keys):.0%} of the rows are duplicates of others, in both "
        "X and y, as after a join on a repeated key. Each counts as new evidence, so errors and "
        "intervals are too narrow. Unless they are separate records, drop the duplicates."
    )
