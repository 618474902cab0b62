"""Quantiles that have no closed form, found for all rows at once."""

from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from .._typing import Array, Limits
from ..families.links import LINKS
from ..families.special import HALF_LOG_2PI

if TYPE_CHECKING:
    from .base import Distribution


def search_quantiles(
    distribution: "Distribution", q: Array, guess: Array, support: Limits
) -> Array:
    """Return the least y with ``cdf(y) >= q``, for one level and one first guess per row."""
    result = np.where(q < 1, *map(float, support))
    least = 0.0
    if distribution.kind != "continuous" and support[0] > -np.inf:
        least = distribution._tail(support[0])  # type: ignore[assignment]
    search = _among_integers if distribution.kind == "discrete" else _by_newton
    # High levels are searched in the upper tail, where their probabilities keep their digits.
    for upper in (False, True):
        rows = np.flatnonzero((q > least) & (q < 1) & ((q > 0.999) == upper))
        if rows.size == len(q):
            return search(distribution, q, guess, support, upper)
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
    result, target = link.apply(guess) + 0.0, special.ndtri(q)
    if not np.isfinite(result).all():
        result = np.nan_to_num(result, posinf=30, neginf=-700)
    x, rows = result.copy(), np.arange(len(q))
    low, high = np.full(len(q), -np.inf), np.full(len(q), np.inf)
    for iteration in range(300):
        y = link.invert(x)
        z = special.ndtri(np.minimum(distribution._tail(y, upper), 1))
        error = (-z if upper else z) - target
        low, high = np.where(error > 0, (low, x), (x, high))
        log_slope = distribution._logpdf(y) + 0.5 * z * z + HALF_LOG_2PI
        proposal = x - error / (np.exp(log_slope) * link.slopes(x, y)[0])
        trusted = (proposal >= low) & (proposal <= high) & (iteration < 8 or iteration % 2 == 1)
        found = trusted & (np.abs(error) < 2e-5)  # the step that follows squares the error
        if not trusted.all():
            found |= high - low <= 1e-15 * np.abs(x)
            proposal = np.where(trusted, proposal, _bisect(x, low, high, 1e-3 * 4.0**iteration))
        result[rows] = x = proposal
        if found.all():
            break
        if found.any():
            left = np.flatnonzero(~found)
            distribution = distribution._take(left)
            x, target, low, high, rows = (values[left] for values in (x, target, low, high, rows))
    return link.invert(result)


def _bisect(x: Array, low: Array, high: Array, reach: float) -> Array:
    """Return the middle of a bracket with x at one end, but go at most ``reach`` times x's size."""
    furthest = reach * (np.abs(x) + (x == 0))
    return np.clip((low + high) / 2, x - furthest, x + furthest)
