"""The curvature of a median regression, whatever its noise.

The information of Laplace's family assumes that density at the median. A sandwich must take it from
the residuals, which Powell's (1991) kernel estimate does.
"""

import numpy as np

from .._typing import Array
from ..data.rows import Block
from ..fitting.likelihood import Likelihood
from ..terms.base import Linearised

#: The kernel reaches this share of the residuals, over the cube root of their number. That is Hall
#: and Sheather's (1988) bandwidth, for a 95% interval of a median.
_REACH = 1.943
#: The fit passes through a row whose standardised residual is smaller than this.
_LEAST_SIZE = 1e-4


def _residuals(likelihood: Likelihood, block: Block) -> tuple[Linearised, Array]:
    """Return some rows at the fit, and their standardised residuals' sizes, or inf if censored."""
    rows, family = likelihood.predictor.at(block.X, likelihood.to_raw.origin), likelihood.family
    lower, upper = family.bounds(block.y)
    plain, eta = family.underlying(block.y, rows.eta)
    sizes = np.abs(lower - eta[0]) * np.sqrt(plain.first_information(lower, eta))
    return rows, np.where(lower == upper, sizes, np.inf)


def _bandwidth(likelihood: Likelihood, count: float) -> float:
    """Return the half-width of a uniform kernel, in standardised residuals."""

    def shown(block: Block) -> list[tuple[Array, Array]]:
        sizes = _residuals(likelihood, block)[1]
        is_shown = (sizes > _LEAST_SIZE) & (sizes < np.inf)
        return [(sizes[is_shown], block.weighted(1.0)[is_shown])]

    sizes, weights = map(np.concatenate, zip(*likelihood.rows.sum(shown)))
    share = min(_REACH * count ** (-1 / 3), 1)
    return np.quantile(sizes, share, weights=weights, method="inverted_cdf") if len(sizes) else 1.0


def excess_curvature(likelihood: Likelihood, count: float) -> Array:
    """Return the estimated curvature less the family's, at the origin of the coordinates."""
    width = _bandwidth(likelihood, count) / np.sqrt(3)  # the deviation of a uniform kernel

    def excess(block: Block) -> Array:
        rows, sizes = _residuals(likelihood, block)
        density = np.exp(-np.square(sizes / width) / 2) / (width * np.sqrt(2 * np.pi))
        information = likelihood.family.first_information(block.y, rows.eta)
        return rows.curvature(
            {(0, 0): block.weighted((2 * density - (sizes < np.inf)) * information)}, None
        )

    return likelihood.to_raw.curvature(likelihood.rows.sum(excess))
