"""Probabilities too small for a distribution function to return."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from .._typing import Array, Eta, Values

#: A far tail sums so many counts, or else is integrated by so many Gauss-Laguerre nodes.
_COUNTS, _NODES = 2048, 12
#: The difference step that finds the rate at which a density falls, as a share of the distance out.
_STEP = 1e-6
#: About -log 2, where `log1mexp` changes form.
_LOG_HALF = -0.7


def log1mexp(x: Values) -> Values:
    """Return log(1 - exp(x)) for x <= 0, in whichever form keeps its digits (Mächler, 2012)."""
    with np.errstate(all="ignore"):
        return np.where(x > _LOG_HALF, np.log(-np.expm1(x)), np.log1p(-np.exp(x)))


def just_below(y: Values, kind: str) -> Values:
    """Return the value whose distribution function is P(Y < y)."""
    if kind == "discrete":
        return np.ceil(y) - 1
    return np.where(np.isinf(y), y, np.nextafter(y, -np.inf))


def log_between(log_tail: Callable[[Values, bool], Values], low: Values, high: Values) -> Values:
    """Return log P(low < Y <= high), subtracting in whichever tail is the smaller."""
    # An open side needs no tail, but the result still has its shape.
    if np.all(low == -np.inf):
        return log_tail(high, False) + np.zeros(np.shape(low))
    beyond_low = log_tail(low, True)
    if np.all(high == np.inf):
        return beyond_low + np.zeros(np.shape(high))
    within_high = log_tail(high, False)
    with np.errstate(invalid="ignore"):
        from_above = beyond_low + log1mexp(np.minimum(log_tail(high, True) - beyond_low, 0))
        from_below = within_high + log1mexp(np.minimum(log_tail(low, False) - within_high, 0))
    result = np.where(beyond_low < within_high, from_above, from_below)
    return np.where(np.minimum(beyond_low, within_high) == -np.inf, -np.inf, result)


def normal_log_between(low: Values, high: Values) -> Values:
    """Return `log_between` for a standard normal."""
    return log_between(lambda z, upper: special.log_ndtr(-z if upper else z), low, high)


def far_log_tail(family: Any, y: Array, eta: Eta, upper: bool) -> Array:
    """Sum the density outwards from y, so far out that it falls almost exponentially."""
    sign = 1 if upper else -1
    if family.kind == "discrete":
        counts = y + upper + sign * np.arange(_COUNTS, dtype=float)[:, None]
        terms = np.where(family.outside(counts), -np.inf, family.log_density(counts, eta))
        return special.logsumexp(terms, axis=0)

    # A finite end of the support is approached on the log scale of the distance to it.
    end = family.support[upper]

    def log_density(distance: Values) -> Array:
        if np.isinf(end):
            return family.log_density(y + sign * distance, eta)
        gap = (y - end) * np.exp(-distance)
        return family.log_density(end + gap, eta) + np.log(np.abs(gap))

    step = _STEP * (np.abs(y - family.prediction(eta)) if np.isinf(end) else 1.0)
    rate = (log_density(0.0) - log_density(step)) / step
    nodes, weights = (values[:, None] for values in special.roots_laguerre(_NODES))
    terms = log_density(nodes / rate) + nodes
    total = special.logsumexp(terms, b=weights, axis=0) - np.log(rate)
    return np.where(np.isnan(total), -np.inf, total)  # no density at all out here
