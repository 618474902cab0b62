"""Quantiles that have no closed form, found for all rows at once."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from .._typing import Array, Limits
from ..families.links import LINKS
from ..families.special import HALF_LOG_2PI
from .protocols import Univariate

#: Levels above this are searched in the upper tail, where their probabilities keep their digits.
_HIGH_LEVEL = 0.999
#: The relative gap between two floats, with a little to spare.
_SPACING = 4e-16
#: Enough doublings to cross the range of floats, and the most steps of Newton's method.
_MOST_DOUBLINGS, _MOST_STEPS = 1000, 300
#: A guess at a large count is off by about this share of it.
_GUESS_ERROR = 0.01
#: An infinite guess moves to these, where any link's inverse is still inside the support.
_LOWEST_GUESS, _HIGHEST_GUESS = -700, 30
#: Without a usable step, a search first moves by this share of x, and each time so many
#: times further. That distance is its reach.
_FIRST_REACH, _REACH_GROWTH = 1e-3, 4.0
#: Between a mixture's distant members there is no slope, and a step could go anywhere. From so
#: many reaches away, bisection still gets back in time.
_MOST_REACHES = 1e6
#: After so many steps every other one is a bisection, in case Newton's method is cycling.
_FREE_STEPS = 8
#: Errors in the normal deviate: one that a last step squares away, and one that is rounding.
_SMALL_ERROR, _ROUNDING = 2e-5, 1e-12
#: The function is straight if its tangent is within this share of its secant over a longer step.
_STRAIGHT = 0.1


def search_quantiles(
    distribution: Univariate, q: Array, guess: Array, support: Limits, masses: Sequence[float] = ()
) -> Array:
    """Return the least y with ``cdf(y) >= q``, for one level and one first guess per row.

    Unless it is continuous, there may be point masses at the ends of the support and at ``masses``.
    """
    result, is_open = np.where(q < 1, *map(float, support)), (q > 0) & (q < 1)
    ends = () if distribution.kind == "continuous" else support
    for mass in filter(np.isfinite, {*ends, *masses}):
        within = is_open & (q <= distribution._tail(mass))
        if mass > support[0]:
            within &= q > distribution._tail(np.nextafter(mass, -np.inf))
        result[within], is_open = mass, is_open & ~within
    search = _among_integers if distribution.kind == "discrete" else _by_newton
    for upper in (False, True):
        rows = np.flatnonzero(is_open & ((q > _HIGH_LEVEL) == upper))
        if rows.size:
            result[rows] = search(distribution._take(rows), q[rows], guess[rows], support, upper)
    return result


def _among_integers(
    distribution: Univariate, q: Array, guess: Array, support: Limits, upper: bool
) -> Array:
    """Bracket each quantile by steps that double, and then bisect."""
    low, high = np.full(len(q), support[0]), np.full(len(q), np.inf)
    y = np.clip(np.round(np.nan_to_num(guess)), support[0] + 1, support[1])
    rows, first = np.arange(len(q)), np.ceil(_GUESS_ERROR * np.abs(y)).clip(1)
    for doubling in range(_MOST_DOUBLINGS):
        tail = distribution._take(rows)._tail(y, upper)
        enough = tail <= 1 - q[rows] if upper else tail >= q[rows]
        high[rows[enough]], low[rows[~enough]] = y[enough], y[~enough]
        rows = rows[high[rows] - low[rows] > np.maximum(1, _SPACING * np.abs(y))]
        if not rows.size:
            break
        below, above, reach = low[rows], high[rows], first[rows] * 2.0**doubling
        y = np.maximum(np.floor((below + above) / 2), above - reach)
        y = np.where(above == np.inf, below + reach, y)
    return high


def _by_newton(
    distribution: Univariate, q: Array, guess: Array, support: Limits, upper: bool
) -> Array:
    """Newton's method, with bisection as a safeguard.

    It solves for the normal deviate of the level, as a function of x, which is y on the link of its
    support. That function is almost straight.
    """
    link = LINKS[{(0.0, np.inf): "log", (0.0, 1.0): "logit"}.get(support, "identity")]
    result = np.nan_to_num(link.apply(guess) + 0.0, posinf=_HIGHEST_GUESS, neginf=_LOWEST_GUESS)
    target = special.ndtri(q)
    x, rows = result.copy(), np.arange(len(q))
    low, high = np.full(len(q), -np.inf), np.full(len(q), np.inf)
    last_x = last_error = np.full(len(q), np.nan)
    for iteration in range(_MOST_STEPS):
        y = link.invert(x)
        z = special.ndtri(np.minimum(distribution._tail(y, upper), 1))
        error = (-z if upper else z) - target
        low, high = np.where(error > 0, (low, x), (x, high))
        slope = np.exp(distribution._logpdf(y) + 0.5 * z * z + HALF_LOG_2PI) * link.slopes(x, y)[0]
        step = error / slope
        proposal = x - step
        reach = _FIRST_REACH * _REACH_GROWTH**iteration * (np.abs(x) + (x == 0))
        trusted = (proposal >= low) & (proposal <= high) & (np.abs(step) < _MOST_REACHES * reach)
        trusted &= slope < np.inf  # which can overflow, where y is nearly too small to hold
        trusted &= iteration < _FREE_STEPS or iteration % 2 == 1
        proposal = np.where(trusted, proposal, np.clip((low + high) / 2, x - reach, x + reach))

        rise, run = error - last_error, x - last_x
        straight = np.abs(slope * run / rise - 1) < _STRAIGHT
        straight &= np.abs(step) < _STRAIGHT * np.abs(run)
        found = trusted & straight & (np.abs(error) < _SMALL_ERROR)
        rounding = (np.abs(error) < _ROUNDING) | (np.abs(proposal - x) <= _SPACING * np.abs(x))
        last_x, last_error, x = x, error, np.where(rounding, x, proposal)
        result[rows] = x
        if not (left := np.flatnonzero(~(found | rounding))).size:
            break
        if left.size < len(rows):
            distribution, rows, target = distribution._take(left), rows[left], target[left]
            x, last_x, last_error, low, high = (v[left] for v in (x, last_x, last_error, low, high))
    return link.invert(result)
