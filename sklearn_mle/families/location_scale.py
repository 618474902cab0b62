"""Families in which (y - loc) / scale has a fixed shape."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import special

from .._typing import Array, Eta, Values
from .base import Family
from .special import HALF_LOG_2PI, softplus
from .tails import log1mexp

#: The Laplace kink is rounded over each of these numbers of scales in turn.
_KINK_WIDTHS = [10.0**-power for power in range(9)]
#: Past this, exp(-z) is lost in the rounding of 1.
_NEGLIGIBLE_DECAY = 40.0
#: Added to the log ratio of two scales, so that equal ones give a limit and not 0 / 0.
_LEAST_LOG_RATIO = 1e-100


class LocationScale(Family):
    """The chain rule from a standard density of z to the parameters, written once."""

    parameters: tuple[str, ...] = ("loc", "scale")
    links: tuple[str, ...] = ("identity", "log")
    location = mean_is_first = stabilised = unconstrained = True
    spread, sensitivity = 1, -2.0
    #: The standard distribution's variance, and its information on loc and log scale.
    unit_variance = 1.0
    unit_information = (1.0, 2.0)

    def _standard(self, z: Array, *shape: Values) -> Iterator[Any]:
        """Yield the log density of z, then its gradient and Hessian in (z, *shape)."""
        raise NotImplementedError

    def _expand(self, y: Array, eta: Eta) -> Iterator[Any]:
        loc, log_scale, *shape = eta
        precision = np.exp(-log_scale)
        z = (y - loc) * precision
        standard = self._standard(z, *shape)
        yield next(standard) - log_scale
        slope, *shape_scores = next(standard)
        yield [slope * -precision, -1 - z * slope, *shape_scores]
        hessian = next(standard)
        second = hessian.pop((0, 0))
        mixed = -(z * second + slope)
        curvature = {(0, 0): -second * precision**2, (0, 1): mixed * precision, (1, 1): mixed * z}
        for (i, j), value in hessian.items():
            if i == 0:
                curvature[0, j + 1], curvature[1, j + 1] = value * precision, value * z
            else:
                curvature[i + 1, j + 1] = -value
        yield curvature

    def _standard_information(self, *shape: Values) -> tuple[Values, ...]:
        return self.unit_information

    def information(self, y: Array, eta: Eta) -> list[Values]:
        first, *others = self._standard_information(*eta[2:])
        return [first * np.exp(-2 * eta[1]), *others]

    def starts(self, centre: float, noise: float) -> list[list[float]]:
        return [[np.log(noise) - 0.5 * np.log(self.unit_variance)]]

    def variance(self, eta: Eta) -> Values:
        return self.unit_variance * np.exp(2 * eta[1])

    def _standard_quantile(self, q: Values, *shape: Values) -> Values:
        raise NotImplementedError

    def quantile(self, q: Values, eta: Eta) -> Values:
        return eta[0] + np.exp(eta[1]) * self._standard_quantile(q, *eta[2:])


def standardise(y: Array, eta: Eta, flip: bool = False) -> Array:
    """Return (y - loc) / scale, negated if ``flip``."""
    return (eta[0] - y if flip else y - eta[0]) * np.exp(-eta[1])


class Normal(LocationScale):
    """The normal distribution, with mean ``loc`` and standard deviation ``scale``.

    Examples
    --------
    >>> float(Normal().tail(0.0, [0.0, 0.0]))
    0.5
    """

    name = "normal"
    gaussian = quadratic = follows_variance = f_tested = True

    def _standard(self, z: Array, *shape: Values) -> Iterator[Any]:
        slope = -z
        yield 0.5 * slope * z
        yield [slope]
        yield {(0, 0): -1.0}

    def constant(self, y: Array) -> Values:
        return -HALF_LOG_2PI

    def _standard_quantile(self, q: Values, *shape: Values) -> Values:
        return special.ndtri(q)

    def _tail(self, y: Array, eta: Eta, upper: bool) -> Values:
        return special.ndtr(standardise(y, eta, upper))

    def _log_tail(self, y: Array, eta: Eta, upper: bool) -> Values:
        return special.log_ndtr(standardise(y, eta, upper))

    def crps(self, y: Array, eta: Eta) -> Values:
        scale = np.exp(eta[1])
        return _mean_size(y - eta[0], scale) - scale / np.sqrt(np.pi)

    def mean_distance(self, eta: Eta, other: Eta) -> Values:
        return _mean_size(eta[0] - other[0], np.sqrt(np.exp(2 * eta[1]) + np.exp(2 * other[1])))


def _mean_size(mean: Values, deviation: Values) -> Values:
    """Return E|Z| for a normal Z."""
    z = mean / (np.sqrt(2) * deviation)
    return mean * special.erf(z) + deviation * np.sqrt(2 / np.pi) * np.exp(-z * z)


class Laplace(LocationScale):
    """The double exponential distribution; fitting ``loc`` is median regression.

    Examples
    --------
    >>> float(Laplace().variance([0.0, 0.0]))
    2.0
    """

    name = "laplace"
    kinked = True
    unit_variance = inefficiency = 2.0
    unit_information = (1.0, 1.0)

    def _standard(self, z: Array, *shape: Values) -> Iterator[Any]:
        yield -np.abs(z)
        yield [-np.sign(z)]
        yield {(0, 0): 0.0}

    def constant(self, y: Array) -> Values:
        return -np.log(2)

    def smoothed(self) -> list[Family]:
        return [_RoundedLaplace(width) for width in _KINK_WIDTHS]

    def _standard_quantile(self, q: Values, *shape: Values) -> Values:
        return np.sign(0.5 - q) * np.log(2 * np.minimum(q, 1 - q))

    def _log_tail(self, y: Array, eta: Eta, upper: bool) -> Values:
        z = standardise(y, eta, upper)
        return np.where(z < 0, z - np.log(2), np.log1p(-0.5 * np.exp(-z)))

    def crps(self, y: Array, eta: Eta) -> Values:
        distance = np.abs(standardise(y, eta))
        return np.exp(eta[1]) * (distance + np.exp(-distance) - 0.75)

    def mean_distance(self, eta: Eta, other: Eta) -> Values:
        # d + (a³ exp(-d/a) - b³ exp(-d/b)) / (a² - b²), written to hold as the scales a and b meet.
        distance, scale = np.abs(eta[0] - other[0]), np.exp(np.maximum(eta[1], other[1]))
        z, log_ratio = distance / scale, np.abs(eta[1] - other[1]) + _LEAST_LOG_RATIO
        factor = np.expm1(-3 * log_ratio - z * np.expm1(log_ratio)) / np.expm1(-2 * log_ratio)
        return distance + scale * np.exp(-z) * factor


class _RoundedLaplace(Laplace):
    """The Laplace density with its kink rounded over ``width`` scales."""

    def __init__(self, width: float) -> None:
        self.width = width

    def _standard(self, z: Array, *shape: Values) -> Iterator[Any]:
        distance = np.sqrt(z * z + self.width**2)
        yield -distance
        yield [-z / distance]
        yield {(0, 0): -(self.width**2) / (distance * distance * distance)}


class Logistic(LocationScale):
    """The logistic distribution: close to normal, with exponential tails.

    Examples
    --------
    >>> float(Logistic().quantile(0.5, [3.0, 0.0]))
    3.0
    """

    name = "logistic"
    f_tested = True
    unit_variance, inefficiency = np.pi**2 / 3, np.pi**2 / 9
    unit_information = (1 / 3, (np.pi**2 + 3) / 9)

    def _standard(self, z: Array, *shape: Values) -> Iterator[Any]:
        log_density = z - 2 * softplus(z)
        yield log_density
        yield [np.tanh(-0.5 * z)]
        yield {(0, 0): -2 * np.exp(log_density)}

    def _standard_quantile(self, q: Values, *shape: Values) -> Values:
        return special.logit(q)

    def _log_tail(self, y: Array, eta: Eta, upper: bool) -> Values:
        return -softplus(standardise(y, eta, not upper))

    def crps(self, y: Array, eta: Eta) -> Values:
        z = standardise(y, eta)
        return np.exp(eta[1]) * (2 * softplus(z) - z - 1)


class Gumbel(LocationScale):
    """The Gumbel distribution of maxima, skewed to the right.

    Examples
    --------
    >>> round(float(Gumbel().mean([0.0, 0.0])), 4)
    0.5772
    """

    name = "gumbel"
    mean_is_first, f_tested = False, True
    unit_variance = inefficiency = np.pi**2 / 6
    unit_information = (1.0, (1 - np.euler_gamma) ** 2 + np.pi**2 / 6)

    def _standard(self, z: Array, *shape: Values) -> Iterator[Any]:
        decay = np.exp(-z)
        yield -z - decay
        yield [decay - 1]
        yield {(0, 0): -decay}

    def mean(self, eta: Eta) -> Values:
        return eta[0] + np.euler_gamma * np.exp(eta[1])

    def _standard_quantile(self, q: Values, *shape: Values) -> Values:
        return -np.log(-np.log(q))

    def _log_tail(self, y: Array, eta: Eta, upper: bool) -> Values:
        return extreme_value_log_tail(standardise(y, eta, True), upper)

    def crps(self, y: Array, eta: Eta) -> Values:
        z = standardise(y, eta)
        far = z > _NEGLIGIBLE_DECAY
        excess = np.where(far, z - np.euler_gamma, special.exp1(np.exp(-z)))  # E max(z - Z, 0)
        return np.exp(eta[1]) * (2 * excess - z + np.euler_gamma - np.log(2))


def extreme_value_log_tail(t: Values, complement: bool) -> Values:
    """Return the log of exp(-exp(t)), or of one minus it."""
    if not complement:
        return -np.exp(t)
    return np.where(t < -_NEGLIGIBLE_DECAY, t, log1mexp(-np.exp(t)))
