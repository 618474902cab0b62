"""Quantiles that have no closed form, found for all rows at once."""

from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from .._typing import Array, Limits
from ..families.links import LINKS

if TYPE_CHECKING:
    from .base import Distribution


def search_quantiles(
    distribution: "Distribution", q: Array, guess: Array, support: Limits
) -> Array:
    """Return the least y with ``cdf(y) >= q``, for one level and one first guess per row."""
    result = np.where(q < 1, *support)
    least = 0.0
    if distribution.kind != "continuous" and support[0] > -np.inf:
        least = distribution._tail(support[0])  # type: ignore[assignment]
    search = _among_integers if distribution.kind == "discrete" else _by_newton
    # Each half is searched in its own tail, where probabilities keep their digits.
    for upper in (False, True):
        rows = np.flatnonzero((q > least) & (q < 1) & ((q > 0.5) == upper))
        if rows.size:
            result[rows] = search(distribution._take(rows), q[rows], guess[rows], support, upper)
    return result


def _among_integers(
    distribution: "Distribution", q: Array, guess: Array, support: Limits, upper: bool
) -> Array:
    low, high = np.full(len(q), support[0]), np.full(len(q), np.inf)
    y = np.clip(np.round(np.nan_to_num(guess)), support[0] + 1, support[1])
    rows = np.arange(len(q))
    for doubling in range(1000):
        tail = distribution._take(rows)._tail(y, upper)
        enough = tail <= 1 - q[rows] if upper else tail >= q[rows]
        high[rows[enough]], low[rows[~enough]] = y[enough], y[~enough]
        rows = rows[high[rows] - low[rows] > np.maximum(1, 4e-16 * np.abs(y))]
        if not rows.size:
            break
        below, above, reach = low[rows], high[rows], 2.0**doubling
        y = np.maximum(np.floor((below + above) / 2), above - reach)
        y = np.where(above == np.inf, below + reach, y)
    return high


def _by_newton(
    distribution: "Distribution", q: Array, guess: Array, support: Limits, upper: bool
) -> Array:
    """Newton's method in a bracket, on scales that make a distribution function almost straight."""
    link = LINKS[{(0.0, np.inf): "log", (0.0, 1.0): "logit"}.get(support, "identity")]
    result, target = np.nan_to_num(link.apply(guess), posinf=30, neginf=-700), special.ndtri(q)
    low, high, rows = np.full(len(q), -np.inf), np.full(len(q), np.inf), np.arange(len(q))
    for iteration in range(300):
        block, x = distribution._take(rows), result[rows]
        y = link.invert(x)
        z = special.ndtri(np.minimum(block._tail(y, upper), 1)) * (-1 if upper else 1)
        error = z - target[rows]
        high[rows], low[rows] = (
            np.where(error > 0, x, high[rows]),
            np.where(error > 0, low[rows], x),
        )
        below, above = low[rows], high[rows]
        slope = np.exp(block._logpdf(y) + z * z / 2) * np.sqrt(2 * np.pi) * link.slopes(x, y)[0]
        proposal, reach = x - error / slope, 1e-3 * 4.0**iteration * (np.abs(x) + (x == 0))
        fallback = np.where(above == np.inf, x + reach, np.maximum((below + above) / 2, x - reach))
        fallback = np.where(
            (error <= 0) & (above < np.inf), np.minimum(fallback, x + reach), fallback
        )
        trusted = (proposal >= below) & (proposal <= above) & (iteration < 8 or iteration % 2 == 1)
        result[rows] = np.where(trusted, proposal, fallback)
        found = trusted & (np.abs(error) < 3e-6) | (above - below <= 1e-15 * np.abs(x))
        if not (rows := rows[~found]).size:
            break
    return link.invert(result)
