"""Take a large factor out of a sparse curvature.

No row has two levels of one factor, so the factor's block is diagonal. Gaussian elimination of that
block leaves its Schur complement on the other coefficients. That may have such a block again, as
for slopes on the same groups or for nested groups, and what finally remains is dense.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._typing import Array, Matrix
from .design import dense, is_sparse_enough

#: A shorter diagonal block is not worth eliminating.
FEWEST_LEVELS = 100
#: The most coefficients that may remain, and the most values in their columns of the root.
_MOST_REMAINING, _MOST_VALUES = 5000, 60_000_000


def _longest_diagonal(curvature: Any) -> slice:
    """Return the longest run of coefficients of which no two share an entry."""
    lower = sparse.tril(curvature, -1, "coo")
    latest = np.full(curvature.shape[0], -1)
    np.maximum.at(latest, lower.row, lower.col)
    starts = np.maximum.accumulate(latest) + 1
    last = int(np.argmax(np.arange(len(starts)) - starts))
    return slice(int(starts[last]), last + 1)


def check_remaining(count: int, size: int) -> None:
    """Refuse to leave so many of a model's ``size`` coefficients dense."""
    if count > (most := min(_MOST_REMAINING, _MOST_VALUES // size)):
        raise ValueError(
            f"Beside its largest factor this model has {count:,} coefficients, and the limit is "
            f"{most:,}. Merge the rare levels of the other factors, or use fewer terms."
        )


class Elimination(NamedTuple):
    """A curvature as its diagonal block, that block's solution for the border, and what remains."""

    levels: slice
    others: Array
    pivots: Array
    multipliers: Matrix
    complement: Matrix

    @classmethod
    def of(cls, curvature: Any) -> "Elimination":
        """Eliminate the largest diagonal block. The complement is sparse if it has another."""
        curvature = sparse.csr_array(curvature)
        levels, size = _longest_diagonal(curvature), curvature.shape[0]
        others, pivots = np.delete(np.arange(size), levels), curvature.diagonal()[levels]
        border, corner = curvature[levels][:, others], curvature[others][:, others]
        multipliers = sparse.diags_array(1 / pivots) @ border
        if not is_sparse_enough(border):
            border, multipliers, corner = map(dense, (border, multipliers, corner))
        complement = corner - border.T @ multipliers
        if sparse.issparse(complement) and len(others) > FEWEST_LEVELS:
            following = _longest_diagonal(complement)
            if following.stop - following.start >= FEWEST_LEVELS:
                return cls(levels, others, pivots, multipliers, complement)
        check_remaining(len(others), size)
        return cls(levels, others, pivots, multipliers, dense(complement))
