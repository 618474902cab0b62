"""Integrals of a distribution function, for moments and scores that have no closed form."""

from collections.abc import Callable
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from .._typing import Array

if TYPE_CHECKING:
    from .base import Distribution

#: Takes x - split, the distribution function at x, and the share of x's cell above the split.
Integrand = Callable[[Array, Array, Array], Array]

# Lobatto's nodes include both ends of a panel, so no step can hide there.
_NODES = np.r_[0, (1 + special.roots_jacobi(5, 1, 1)[0]) / 2, 1]
# The first of a function's Legendre coefficients is its integral. The last are its wiggles.
_WEIGHTS, *_, _WIGGLE, _LAST_WIGGLE = np.linalg.inv(
    special.eval_sh_legendre(np.arange(7), _NODES[:, None])
)
_MOST_CELLS = 4000


def integrate(
    distribution: "Distribution", integrand: Integrand, split: Array, tail: float
) -> tuple[Array, Array]:
    """Integrate over all but each ``tail``; also return that range's nearest point to ``split``."""
    if distribution.kind == "discrete":
        low, high = distribution._ppf(np.array([[tail], [1 - tail]]))
        return _sum_cells(distribution, integrand, split, low, high), np.clip(split, low, high)
    # Panels between quantiles follow any shape, and put an edge at each point mass.
    levels = np.append(np.geomspace(tail, 0.01, int(-np.log10(tail) / 2)), 0.15)
    edges = distribution._ppf(np.concatenate([levels, [0.5], 1 - levels])[:, None])
    edges = edges + np.zeros(len(split))
    nearest = np.clip(split, edges.min(axis=0), edges.max(axis=0))
    panels = pairwise(np.sort(np.vstack([edges, nearest]), axis=0))
    return np.sum([_panel(distribution, integrand, split, *ends) for ends in panels], 0), nearest


def _panel(
    distribution: "Distribution",
    integrand: Integrand,
    split: Array,
    left: Array,
    right: Array,
    halvings: int = 10,
) -> Array:
    """Integrate between two edges; by halves if the cdf has steps, as distant members make."""
    # A point mass at the right edge belongs to the next panel.
    x = np.minimum(left + _NODES[:, None] * (right - left), np.nextafter(right, left))
    cdf = distribution._tail(x)
    total = _WEIGHTS @ integrand(x - split, cdf, left >= split) * (right - left)
    if (
        halvings
        and (rows := np.flatnonzero(np.hypot(_WIGGLE @ cdf, _LAST_WIGGLE @ cdf) > 3e-4)).size
    ):
        twice, middle = np.tile(rows, 2), (left[rows] + right[rows]) / 2
        ends = np.append(left[rows], middle), np.append(middle, right[rows])
        halves = _panel(distribution._take(twice), integrand, split[twice], *ends, halvings - 1)
        total[rows] = halves.reshape(2, -1).sum(axis=0)
    return total


def _sum_cells(
    distribution: "Distribution", integrand: Integrand, split: Array, low: Array, high: Array
) -> Array:
    """Sum a step function over unit cells, or over wider ones where there are thousands."""
    total, rows = np.zeros(len(split)), np.flatnonzero(high > low)
    width = 2 * ((high - low) // (2 * _MOST_CELLS)) + 1
    start = 0
    while rows.size:
        count = int(np.clip(20_000 // rows.size, 1, np.max((high - low)[rows]) + 1))
        left = np.minimum(
            low[rows] + np.arange(start, start + count)[:, None] * width[rows], high[rows]
        )
        right = np.minimum(left + width[rows], high[rows])
        middle, above = (left + right) / 2, np.clip((right - split[rows]) / width[rows], 0, 1)
        values = integrand(middle - split[rows], distribution._take(rows)._tail(middle), above)
        total[rows] += (values * (right - left)).sum(axis=0)
        rows, start = rows[right[-1] < high[rows]], start + count
    return total
