"""Quantiles that have no closed form, found for all rows at once."""

import numpy as np
from scipy import special

from .._typing import Array, Limits
from ..families.links import LINKS
from ..families.special import HALF_LOG_2PI
from .protocols import Univariate


def search_quantiles(distribution: Univariate, q: Array, guess: Array, support: Limits) -> Array:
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
    distribution: Univariate, q: Array, guess: Array, support: Limits, upper: bool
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
    distribution: Univariate, q: Array, guess: Array, support: Limits, upper: bool
) -> Array:
    """Newton's method in a bracket, on scales that make a distribution function almost straight."""
    link = LINKS[{(0.0, np.inf): "log", (0.0, 1.0): "logit"}.get(support, "identity")]
    result, target = link.apply(guess) + 0.0, special.ndtri(q)
    if not np.isfinite(result).all():
        result = np.nan_to_num(result, posinf=30, neginf=-700)
    x, rows = result.copy(), np.arange(len(q))
    low, high = np.full(len(q), -np.inf), np.full(len(q), np.inf)
    last_x = last_error = np.full(len(q), np.nan)
    for iteration in range(300):
        y = link.invert(x)
        z = special.ndtri(np.minimum(distribution._tail(y, upper), 1))
        error = (-z if upper else z) - target
        low, high = np.where(error > 0, (low, x), (x, high))
        slope = np.exp(distribution._logpdf(y) + 0.5 * z * z + HALF_LOG_2PI) * link.slopes(x, y)[0]
        step, size = error / slope, np.abs(x) + (x == 0)
        proposal, reach = x - step, 1e-3 * 4.0**iteration * size
        # Between a mixture's distant members there is no slope, and a step could go anywhere. From
        # a million reaches away, halving still gets back in time.
        trusted = (proposal >= low) & (proposal <= high) & (np.abs(step) < 1e6 * reach)
        trusted &= slope < np.inf  # which can overflow, where y is nearly too small to hold
        trusted &= iteration < 8 or iteration % 2 == 1
        # A last step squares a small error, if the function was straight over a longer one.
        rise, run = error - last_error, x - last_x
        straight = (np.abs(slope * run / rise - 1) < 0.1) & (np.abs(step) < 0.1 * np.abs(run))
        found = trusted & straight & (np.abs(error) < 2e-5)
        if not trusted.all():
            proposal = np.where(trusted, proposal, np.clip((low + high) / 2, x - reach, x + reach))
        rounding = (np.abs(error) < 1e-12) | (np.abs(proposal - x) <= 4e-16 * np.abs(x))
        last_x, last_error, x = x, error, np.where(rounding, x, proposal)
        result[rows] = x
        if not (left := np.flatnonzero(~(found | rounding))).size:
            break
        if left.size < len(rows):
            distribution, rows, target = distribution._take(left), rows[left], target[left]
            x, last_x, last_error, low, high = (v[left] for v in (x, last_x, last_error, low, high))
    return link.invert(result)
