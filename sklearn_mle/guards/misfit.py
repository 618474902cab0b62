"""A check that the family's shape suits the data well enough to give intervals."""

from contextlib import suppress

import numpy as np
from scipy import special

from .._typing import Array
from ..data.rows import Block
from ..exceptions import MisfitWarning
from ..fitting.likelihood import Likelihood

#: Of many rows, a sample of so many is checked.
_MOST_ROWS = 500
#: Intervals of this nominal coverage fail if they hold under this share, at this significance.
_NOMINAL, _LEAST_COVERAGE, _SIGNIFICANCE = 0.9, 0.8, 1e-3


def check_coverage(likelihood: Likelihood, coefficients: Array) -> MisfitWarning | None:
    """Return a warning if a continuous family's intervals miss far too many training rows."""
    family, raw, rows = likelihood.family, likelihood.to_raw(coefficients), likelihood.rows

    def counts(block: Block) -> tuple[float, ...]:
        plain, eta = family.underlying(block.y, likelihood.predictor.at(block.X, raw).eta)
        inside = np.abs(plain.tail(family.representative(block.y), eta) - 0.5) <= _NOMINAL / 2
        return len(inside), block.weighted(inside).sum(), block.weighted(1.0).sum()

    with suppress(NotImplementedError, ValueError):  # the family has no distribution function
        sample = rows.sample(_MOST_ROWS) if rows.n_rows > 2 * _MOST_ROWS else rows
        count, inside, total = sample.sum(counts) or (1, 1, 1)
        share = inside / total
        if share < _LEAST_COVERAGE and special.bdtr(share * count, count, _NOMINAL) < _SIGNIFICANCE:
            return MisfitWarning(
                f"The {family.name} family does not suit this data: its {_NOMINAL:.0%} intervals "
                f"hold only {share:.0%} of the training rows. Choose another, with compare_models."
            )
    return None
