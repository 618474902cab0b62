"""Integrals of a distribution function, for moments and scores that have no closed form."""

from collections.abc import Callable

import numpy as np
from scipy import special

from .._typing import Array
from .protocols import Univariate

#: Takes x - split, the distribution function at x, and the share of x's cell above the split.
Integrand = Callable[[Array, Array, Array], Array]

#: With hundreds of values each, only so many rows stay in cache.
ROWS = 256

# Lobatto's nodes include both ends of a panel, so no step can hide there.
_NODES = np.r_[0, (1 + special.roots_jacobi(5, 1, 1)[0]) / 2, 1]
# The first of a function's Legendre coefficients is its integral. The last two estimate its error.
_LEGENDRE = np.linalg.inv(special.eval_sh_legendre(np.arange(7), _NODES[:, None]))[[0, 5, 6]]
#: A panel is halved until that estimate is this share of the total. Its true error is far less.
_TOLERANCE, _MOST_HALVINGS = 1e-4, 30
#: A panel that is narrower than this share of its place shows only rounding.
_NARROWEST = 1e-12
#: An edge nearer to the median than this share of the farthest edge's distance is at the median.
_COINCIDENT = 1e-100
#: A sum over counts has at most so many cells in a row, and so many values at a time.
_MOST_CELLS, _CELLS_AT_ONCE = 4000, 20_000


def in_parts(function: Callable[[slice], Array], length: int) -> Array:
    """Join a function's results on runs of `ROWS` rows."""
    return np.concatenate([function(slice(i, i + ROWS)) for i in range(0, max(length, 1), ROWS)])


def integrate(
    distribution: Univariate, integrand: Integrand, split: Array, tail: float
) -> tuple[Array, Array]:
    """Integrate over all but each ``tail``; also return that range's nearest point to ``split``."""
    if distribution.kind != "discrete":
        return _between_quantiles(distribution, integrand, split, tail)
    low, high = distribution._ppf(np.array([[tail], [1 - tail]]))
    is_wide = high - low > _MOST_CELLS  # so that the steps are as good as a curve
    total = _sum_cells(distribution, integrand, split, low, np.where(is_wide, low, high))
    if (rows := np.flatnonzero(is_wide)).size:
        total[rows] = _between_quantiles(distribution._take(rows), integrand, split[rows], tail)[0]
    return total, np.clip(split, low, high)


def _between_quantiles(
    distribution: Univariate, integrand: Integrand, split: Array, tail: float
) -> tuple[Array, Array]:
    # Panels between quantiles follow any shape, and put an edge at each point mass.
    levels = np.array([tail, np.sqrt(tail) / 10, 0.01, 0.5])
    edges = distribution._ppf(np.append(levels, 1 - levels[-2::-1])[:, None]) + np.zeros(len(split))
    nearest = np.clip(split, edges[0], edges[-1])

    def of_part(rows: slice) -> Array:
        part = distribution._take(rows)
        return _sum_panels(part, integrand, split[rows], edges[:, rows], nearest[rows])

    return in_parts(of_part, len(split)), nearest


def _sum_panels(
    distribution: Univariate, integrand: Integrand, split: Array, edges: Array, cut: Array
) -> Array:
    """Integrate between the edges and the cut, and halve each panel whose error is too large."""
    count, centre = len(split), edges[len(edges) // 2]
    # Nodes are spaced in the arcsinh of the distance from the median, since tails can span decades.
    distances = np.abs(edges - centre)
    apart = distances > _COINCIDENT * distances.max(axis=0)
    unit = np.nan_to_num(distances.min(axis=0, where=apart, initial=np.inf), posinf=1)
    edges = np.sort(np.vstack([edges, cut]), axis=0)
    left, right = edges[:-1].ravel(), edges[1:].ravel()
    rows = np.tile(np.arange(count), len(edges) - 1)
    total, size = np.zeros(count), np.zeros(count)
    for halving in range(_MOST_HALVINGS + 1):
        start, stop = np.arcsinh((np.array([left, right]) - centre[rows]) / unit[rows])
        u = start + _NODES[:, None] * (stop - start)
        # A point mass at the right edge belongs to the next panel.
        x = np.clip(centre[rows] + unit[rows] * np.sinh(u), left, np.nextafter(right, left))
        values = integrand(x - split[rows], distribution._take(rows)._tail(x), left >= split[rows])
        area, *errors = _LEGENDRE @ (values * np.cosh(u)) * (unit[rows] * (stop - start))
        allowed = _TOLERANCE * (size + np.bincount(rows, np.abs(area), count))
        coarse = (np.hypot(*errors) > allowed[rows]) & (halving < _MOST_HALVINGS)
        coarse &= right - left > _NARROWEST * np.abs(left)
        total += np.bincount(rows, np.where(coarse, 0, area), count)
        size += np.bincount(rows, np.where(coarse, 0, np.abs(area)), count)
        if not coarse.any():
            break
        middle, rows = x[len(x) // 2, coarse], np.tile(rows[coarse], 2)
        left, right = np.append(left[coarse], middle), np.append(middle, right[coarse])
    return total


def infinite_tails(distribution: Univariate, order: int) -> Array:
    """Mark the lower and the upper tails that follow a power law with no moment of this order."""
    levels = np.geomspace(1e-6, 1e-12, 4)
    quantiles = distribution._ppf(np.array([levels, 1 - levels]).T[..., None])
    near, middle, far = np.diff(quantiles, axis=0)
    # The levels fall by 100 at a time, so under a power law of this order the gaps between their
    # quantiles grow by 100 ** (1 / order). A lognormal's ratios fall, and a power law's do not.
    # Both tests leave a little slack for the error in such far quantiles.
    first, second = middle / near, far / middle
    return (second > 0.99 * 100 ** (1 / order)) & (second > 0.97 * first) & (first > 1)


def _sum_cells(
    distribution: Univariate, integrand: Integrand, split: Array, low: Array, high: Array
) -> Array:
    """Sum a step function over unit cells."""
    total, rows = np.zeros(len(split)), np.flatnonzero(high > low)
    start = 0
    while rows.size:
        count = int(np.clip(_CELLS_AT_ONCE // rows.size, 1, np.max((high - low)[rows]) + 1))
        cells = np.arange(start, start + count)[:, None]
        left = np.minimum(low[rows] + cells, high[rows])
        right = np.minimum(left + 1, high[rows])
        middle, above = (left + right) / 2, np.clip(right - split[rows], 0, 1)
        values = integrand(middle - split[rows], distribution._take(rows)._tail(middle), above)
        total[rows] += (values * (right - left)).sum(axis=0)
        rows, start = rows[right[-1] < high[rows]], start + count
    return total
