"""Special functions, in the forms that stay accurate and quick near their limits."""

from collections.abc import Iterator

import numpy as np
from numpy.polynomial import polynomial
from scipy import special

from .._typing import Array, Values

HALF_LOG_2PI = 0.5 * np.log(2 * np.pi)

# Stirling's series: the remainder is the sum of _SERIES[k] / x ** _POWERS[k].
_SERIES = np.array([1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188])
_POWERS = np.arange(1, 10, 2)
_DERIVED = (_SERIES, -_SERIES * _POWERS, _SERIES * _POWERS * (_POWERS + 1))
#: The series is used past this argument, where the direct form is mostly cancellation.
_LARGE = 50
#: From so many values on, `trigamma` shifts them up by this much and sums the series.
_MANY_VALUES, _SHIFT = 200, 10
#: Below this ratio, two terms of the series for log(1 + r) / r - 1 leave an error of 1e-10 of it.
_DWARFED = 1e-5

#: Within this distance of 0, the two ratios and their derivatives come from their Taylor series.
_NEAR_ZERO = 0.01
_LOG1P_RATIO, _EXPM1_RATIO = (
    [polynomial.polyder(series, order) for order in range(3)]
    for series in ((-1.0) ** np.arange(8) / np.arange(1, 9), 1 / special.factorial(np.arange(1, 8)))
)


def _series(x: Values, order: int) -> Values:
    inverse = 1 / x
    square = inverse * inverse
    *rest, total = _DERIVED[order]
    for coefficient in reversed(rest):
        total = total * square + coefficient
    return total * (inverse, square, square * inverse)[order]


def trigamma(x: Values) -> Values:
    """Return the second derivative of log gamma, several times faster than SciPy's."""
    if x.size < _MANY_VALUES:
        return special.zeta(2, x)
    far = x + _SHIFT
    near = sum(1 / np.square(x + step) for step in range(_SHIFT))
    return near + (1 + 0.5 / far) / far + _series(far, 2)


def stirling(x: Values, order: int = 0) -> Values:
    """Return log gamma(x) less Stirling's approximation, or a derivative of that remainder."""
    large = x > _LARGE
    count = np.count_nonzero(large) if x.ndim else int(large)
    if count == x.size:
        return _series(x, order)
    if order == 0:
        direct = special.gammaln(x) - (x - 0.5) * np.log(x) + x - HALF_LOG_2PI
    elif order == 1:
        direct = special.digamma(x) - np.log(x) + 0.5 / x
    else:
        direct = trigamma(x) - (1 + 0.5 / x) / x
    if count:
        direct[large] = _series(x[large], order)
    return direct


def softplus(x: Values) -> Values:
    """Return log(1 + exp(x))."""
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def log_rising(x: Values, count: Values) -> Iterator[Values]:
    """Yield log(x (x + 1) ... (x + count - 1) / x**count), and then two derivatives in log x."""
    total, log_growth = x + count, np.log1p(ratio := np.asarray(count / x))
    # Where x dwarfs the count, this difference would be all rounding, so its series is used.
    shortfall, near = np.asarray(x * log_growth - count), ratio < _DWARFED
    if near.any():
        shortfall = np.where(near, count * ratio * (ratio / 3 - 0.5), shortfall)
    yield shortfall + (count - 0.5) * log_growth + stirling(total) - stirling(x)
    fraction = count / total
    slope = shortfall + x * (stirling(total, 1) - stirling(x, 1)) + 0.5 * fraction
    yield slope
    remainder = x * (x * (stirling(total, 2) - stirling(x, 2)))  # x * x could overflow
    yield slope + fraction * (count - 1 + 0.5 * fraction) + remainder


def _ratios(x: Values, change: Iterator[Values], series: list[Array]) -> Iterator[Array]:
    """Yield f(x) / x and its derivatives, given f and its own, for an f that is 0 at 0."""
    near, ratio = np.abs(x) < _NEAR_ZERO, np.zeros(())
    divisor, small = np.where(near, 1.0, x), np.asarray(x)[near]
    for order, (derivative, coefficients) in enumerate(zip(change, series)):
        ratio = np.asarray((derivative - order * ratio if order else derivative) / divisor)
        ratio[near] = polynomial.polyval(small, coefficients)
        yield ratio


def log1p_ratio(x: Values) -> Iterator[Array]:
    """Yield log(1 + x) / x, and then two derivatives."""

    def change() -> Iterator[Values]:
        yield np.log1p(x)
        yield (slope := 1 / (1 + x))
        yield -slope * slope

    return _ratios(x, change(), _LOG1P_RATIO)


def expm1_ratio(x: Values) -> Iterator[Array]:
    """Yield (exp(x) - 1) / x, and then two derivatives."""
    growth = np.expm1(x)
    return _ratios(x, iter([growth, growth + 1, growth + 1]), _EXPM1_RATIO)
