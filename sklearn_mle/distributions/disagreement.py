"""How far the members of a mixture disagree: the integral of the variance of their cdfs.

A mixture's CRPS is its members' average CRPS less this, whatever y is. It needs only densities, so
it is several times quicker than the integral of the mixture's own distribution function.
"""

import numpy as np
from scipy import special

from .._typing import Array
from .integration import ROWS, in_parts
from .protocols import Members

# The grid is even in the normal deviate of the first member. On it, a smooth density is a sum of
# sinc functions, whose integrals up to each point make `_CUMULATE`.
_STEP, _POINTS = 0.45, np.arange(-13, 14)
_DEVIATES = _STEP * _POINTS[:, None]
_MASSES = _STEP * np.exp(-0.5 * _DEVIATES**2) / np.sqrt(2 * np.pi)
_CUMULATE = 0.5 + special.sici(np.pi * (_POINTS[:, None] - _POINTS))[0] / np.pi

#: Past this, a sum over every count is slower than the general integral.
_MOST_COUNTS = 100_000
#: The counts are expected to end so many deviations above the mean. The first run has so many.
_COUNT_DEVIATIONS, _FIRST_RUN = 10, 16
#: A mass whose square is below this is negligible: it moves a CRPS by about 1e-5 at most.
_NEGLIGIBLE = 1e-10
#: The ends of the grid may add this share of its middle cell's width.
_MOST_AT_ENDS = 1e-6


def disagreement(mixture: Members) -> Array:
    """Return that integral for each row, or NaN where the members are too unlike for it."""
    if (exact := _by_pairs(mixture)) is not None:
        return exact
    over_grid = _over_counts if mixture.kind == "discrete" else _over_quantiles
    return in_parts(lambda rows: over_grid(mixture._take(rows)), len(mixture))


def _variance(mixture: Members, values: Array) -> Array:
    return mixture._average(np.square(values - mixture._average(values)[..., None, :]))


def _by_pairs(mixture: Members) -> Array | None:
    """Use the mean distance between two members' draws, if the family knows it."""
    family, eta, weights = mixture.family, mixture.eta, mixture.weights
    if (within := family.mean_distance(eta, eta)) is None:
        return None
    total = -0.5 * (weights * (1 - weights)) @ within
    for i in range(1, len(weights)):
        between = family.mean_distance([v[i] for v in eta], [v[:i] for v in eta])
        total += weights[i] * (weights[:i] @ between)
    return total


def _over_quantiles(mixture: Members) -> Array:
    """Integrate each member's density along the first one's quantiles, by sinc quadrature."""
    family, eta = mixture.family, mixture.eta
    y = family.quantile(special.ndtr(_DEVIATES), [values[0] for values in eta])
    if y is None:
        return np.full(len(mixture), np.nan)
    density = np.exp(family.log_density(y[:, None], eta))
    widths = _MASSES / density[:, 0]
    masses = density * widths[:, None]
    terms = widths * _variance(mixture, np.tensordot(_CUMULATE, masses, 1))
    # The grid must hold each member's mass, and reach past the disagreement. It must also be fine
    # enough that even and odd points hold equal shares, of which the error is about a hundredth.
    even, odd = masses[::2].sum(axis=0), masses[1::2].sum(axis=0)
    missed = mixture._average(np.square(even + odd - 1) + np.square((even - odd) / 100))
    reaches_past = terms[0] + terms[-1] < _MOST_AT_ENDS * widths[len(widths) // 2]
    return np.where((missed < _NEGLIGIBLE) & reaches_past, terms.sum(axis=0), np.nan)


def _over_counts(mixture: Members) -> Array:
    """Add up each member's masses from zero, until next to nothing is left."""
    family = mixture.family
    small = mixture.mean() + _COUNT_DEVIATIONS * mixture.std() < _MOST_COUNTS
    total, rows = np.where(small, 0, np.nan), np.flatnonzero(small)
    start, below = 0, 0.0  # the next count, and each member's mass before it
    while rows.size and start < 2 * _MOST_COUNTS:
        # Runs of counts double in length, as far as the rows that are left allow in cache.
        stop = start + min(start + _FIRST_RUN, _FIRST_RUN * ROWS // rows.size)
        counts = np.arange(start, stop, dtype=float)[:, None, None]
        masses = np.exp(family.log_density(counts, mixture._take(rows).eta))
        masses[family.outside(counts.ravel())] = 0
        cdfs = below + masses.cumsum(axis=0)
        total[rows] += _variance(mixture, cdfs).sum(axis=0)
        left = mixture._average(np.square(1 - cdfs[-1])) > _NEGLIGIBLE
        rows, start, below = rows[left], stop, cdfs[-1][:, left]
    total[rows] = np.nan
    return total
