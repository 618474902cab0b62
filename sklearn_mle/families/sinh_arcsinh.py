"""The sinh-arcsinh distribution of Jones and Pewsey (2009)."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import special

from .._typing import Array, Eta, Values
from .location_scale import LocationScale, standardise
from .special import HALF_LOG_2PI

_NODES, _WEIGHTS = special.roots_hermitenorm(24)
_WEIGHTS = _WEIGHTS / _WEIGHTS.sum()
#: Above the log of any float. Where a square overflows, its log stops here, so that no NaN follows.
_MOST_LOG = 1e3


def _from_normal(normal: Values, skew: Values, log_tail: Values) -> Values:
    return np.sinh((np.arcsinh(normal) + skew) * np.exp(-log_tail))


def _to_normal(y: Array, eta: Eta, flip: bool) -> Values:
    normal = np.sinh(np.exp(eta[3]) * np.arcsinh(standardise(y, eta)) - eta[2])
    return -normal if flip else normal


def _mean_cosh(rate: Values) -> Values:
    """Return E cosh(rate * arcsinh(Z)) for a standard normal Z."""
    bessel = special.kv((rate + 1) / 2, 0.25) + special.kv((rate - 1) / 2, 0.25)
    return np.exp(0.25) / np.sqrt(8 * np.pi) * bessel


class SinhArcsinh(LocationScale):
    """A normal distribution with adjustable skew and tails.

    ``sinh(tail * arcsinh((y - loc) / scale) - skew)`` is standard normal. A positive ``skew``
    leans right, and a ``tail`` below 1 is heavier than the normal's.

    Examples
    --------
    >>> round(float(SinhArcsinh().variance([0.0, 0.0, 0.0, 0.0])), 6)
    1.0
    """

    name = "sinh_arcsinh"
    parameters = ("loc", "scale", "skew", "tail")
    links = ("identity", "log", "identity", "log")
    mean_is_first = False
    shape_priors = {"skew": 1.0, "tail": 0.5}

    def _standard(self, z: Array, *shape: Values) -> Iterator[Any]:
        skew, log_tail = shape
        tail, inverse = np.exp(log_tail), 1 / (1 + z * z)
        stretched = tail * np.arcsinh(z)
        normal = np.sinh(stretched - skew)
        square = normal * normal
        yield log_tail + 0.5 * (np.fmin(np.log((1 + square) * inverse), _MOST_LOG) - square)
        # The derivative of the log density in ``stretched``, and that of ``stretched`` in z.
        slope, rate = -normal * square / np.sqrt(1 + square), tail * np.sqrt(inverse)
        yield [slope * rate - z * inverse, -slope, 1 + slope * stretched]
        second = 1 / (1 + square) - 1 - 2 * square
        mixed = second * stretched + slope
        yield {
            (0, 0): second * rate**2 - (slope * rate * z + (1 - z * z) * inverse) * inverse,
            (0, 1): -second * rate,
            (0, 2): mixed * rate,
            (1, 1): second,
            (1, 2): -second * stretched,
            (2, 2): mixed * stretched,
        }

    def constant(self, y: Array) -> Values:
        return -HALF_LOG_2PI

    def _standard_information(self, *shape: Values) -> tuple[Values, ...]:
        shapes = [np.asarray(values)[..., None] for values in shape]
        scores = self.derivatives(_from_normal(_NODES, *shapes), [0.0, 0.0, *shapes], 1).score
        return tuple(score**2 @ _WEIGHTS for score in scores)

    def starts(self, centre: float, noise: float) -> list[list[float]]:
        return [[np.log(noise), 0.0, 0.0]]

    def _unit_mean(self, eta: Eta) -> Values:
        rate = np.exp(-eta[3])
        return np.sinh(eta[2] * rate) * _mean_cosh(rate)

    def mean(self, eta: Eta) -> Values:
        return eta[0] + np.exp(eta[1]) * self._unit_mean(eta)

    def variance(self, eta: Eta) -> Values:
        rate = 2 * np.exp(-eta[3])
        second = 0.5 * (np.cosh(eta[2] * rate) * _mean_cosh(rate) - 1)
        return np.exp(2 * eta[1]) * (second - self._unit_mean(eta) ** 2)

    def _standard_quantile(self, q: Values, *shape: Values) -> Values:
        return _from_normal(special.ndtri(q), *shape)

    def _tail(self, y: Array, eta: Eta, upper: bool) -> Values:
        return special.ndtr(_to_normal(y, eta, upper))

    def _log_tail(self, y: Array, eta: Eta, upper: bool) -> Values:
        return special.log_ndtr(_to_normal(y, eta, upper))
