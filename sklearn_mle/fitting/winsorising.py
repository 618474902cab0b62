"""Limits on the long-tailed columns behind the noise.

A log-linear sigma takes its slope from the bulk of a column. Followed out to a house on a hundred
times the usual plot, it gives an absurd interval. So such a column is winsorised.
"""

import numpy as np
from scipy import special

from .._typing import Array
from ..data.moments import Moments, column_extents
from ..data.rows import Rows

#: The winsorising limits, in standard deviations from a column's mean.
_DISTANCE = 3.0
#: A tail is long if a normal column would reach so far only with this probability (Grubbs, 1950).
_SIGNIFICANCE = 1e-3
_SIDES = np.array([[-1], [1]])


def long_tails(rows: Rows, moments: Moments, units: Array) -> Array:
    """Mark the columns whose lower tail is long, and in a second row those whose upper one is."""
    deviation, mean = np.sqrt(moments.variance), moments.origin + moments.mean
    extents = rows.sum(lambda block: column_extents(block.X), np.maximum)
    lengths = (extents - _SIDES * mean) / deviation
    usual = -special.ndtri(_SIGNIFICANCE / max(moments.total, 1))
    # A column of two values, whose unit is not its deviation, has no tails.
    return (lengths > usual) & (units == deviation) & (deviation > 0)


def winsorising_limits(moments: Moments, long: Array, columns: Array) -> Array | None:
    """Return the lower and upper winsorising limits, about the origin, if any tail is long."""
    if not (winsorised := long[:, columns]).any():
        return None
    reach = np.where(winsorised, _DISTANCE * np.sqrt(moments.variance[columns]), np.inf)
    return moments.mean[columns] + _SIDES * reach


def with_open_ends(winsor_limits: Array, n_columns: int) -> Array:
    """Extend winsorising limits to that many columns. The added ones, the terms', have none."""
    return np.hstack(
        [winsor_limits, np.outer([-1, 1], np.full(n_columns - winsor_limits.shape[1], np.inf))]
    )
