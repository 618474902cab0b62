"""Gamma functions in the forms that stay accurate, and quick, for very large arguments."""

import numpy as np
from scipy import special

from .._typing import Values

HALF_LOG_2PI = 0.5 * np.log(2 * np.pi)

# Stirling's series: the remainder is the sum of _SERIES[k] / x ** _POWERS[k].
_SERIES = np.array([1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188])
_POWERS = np.arange(1, 10, 2)
_DERIVED = (_SERIES, -_SERIES * _POWERS, _SERIES * _POWERS * (_POWERS + 1))


def _series(x: Values, order: int) -> Values:
    inverse = 1 / x
    square = inverse * inverse
    *rest, total = _DERIVED[order]
    for coefficient in reversed(rest):
        total = total * square + coefficient
    return total * (inverse, square, square * inverse)[order]


def trigamma(x: Values) -> Values:
    """Return the second derivative of log gamma, several times faster than SciPy's."""
    if x.size < 200:
        return special.zeta(2, x)
    far = x + 10
    near = sum(1 / np.square(x + step) for step in range(10))
    return near + (1 + 0.5 / far) / far + _series(far, 2)


def stirling(x: Values, order: int = 0) -> Values:
    """Return log gamma(x) less Stirling's approximation, or a derivative of that remainder."""
    large, size = (np.count_nonzero(x > 50), x.size) if x.ndim else (x > 50, 1)
    if large == size:
        return _series(x, order)
    if order == 0:
        direct = special.gammaln(x) - (x - 0.5) * np.log(x) + x - HALF_LOG_2PI
    elif order == 1:
        direct = special.digamma(x) - np.log(x) + 0.5 / x
    else:
        direct = trigamma(x) - (1 + 0.5 / x) / x
    if large:
        direct[x > 50] = _series(x[x > 50], order)
    return direct


def softplus(x: Values) -> Values:
    """Return log(1 + exp(x))."""
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))
