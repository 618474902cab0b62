"""Continuous families for y above zero."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import special

from .._typing import Array, Eta, Values
from .base import Family
from .location_scale import (
    Gumbel,
    LocationScale,
    Logistic,
    Normal,
    extreme_value_log_tail,
    standardise,
)
from .special import HALF_LOG_2PI, stirling

#: Below this spread, the terms of a variance cancel, and its series is used.
_VARIANCE_CANCELS = 1e-4


class Gamma(Family):
    """The gamma distribution, with variance ``dispersion * mean**2``.

    Examples
    --------
    >>> float(Gamma().log_density(2.0, [0.0, 0.0]).round(6))
    -2.0
    """

    name = "gamma"
    log_scale = follows_variance = f_tested = unconstrained = True
    parameters = ("mean", "dispersion")
    links = ("log", "log")
    support = (0.0, np.inf)
    mean_is_first = stabilised = True
    spread, sensitivity = 1, -1.0

    def _expand(self, y: Array, eta: Eta) -> Iterator[Any]:
        shape, ratio = np.exp(-eta[1]), y * np.exp(-eta[0])
        excess = ratio - 1
        deviance = shape * (excess - np.log(ratio))
        yield -(0.5 * eta[1] + stirling(shape)) - deviance
        mean_score, misfit = shape * excess, deviance + shape * stirling(shape, 1)
        yield [mean_score, misfit - 0.5]
        second = misfit + shape**2 * stirling(shape, 2)
        yield {(0, 0): shape * ratio, (0, 1): mean_score, (1, 1): second}

    def constant(self, y: Array) -> Values:
        return -np.log(y) - HALF_LOG_2PI

    def information(self, y: Array, eta: Eta) -> list[Values]:
        shape = self.first_information(y, eta)
        return [shape, 0.5 + shape**2 * stirling(shape, 2)]

    def first_information(self, y: Array, eta: Eta) -> Values:
        return np.exp(-eta[1])

    def starts(self, centre: float, noise: float) -> list[list[float]]:
        return [[np.log(2 * noise**2 / (1 + np.sqrt(1 + 2 * noise**2)))]]

    def bias(self, noise: float) -> float:
        shape = np.exp(-self.starts(0.0, noise)[0][0])
        return 0.5 / shape - stirling(shape, 1)

    def variance(self, eta: Eta) -> Values:
        return np.exp(2 * eta[0] + eta[1])

    def quantile(self, q: Values, eta: Eta) -> Values:
        return special.gammaincinv(np.exp(-eta[1]), q) * np.exp(eta[0] + eta[1])

    def crps(self, y: Array, eta: Eta) -> Values:
        scale = np.exp(eta[0] + eta[1])
        half_gap = scale * special.poch(np.exp(-eta[1]), 0.5) / np.sqrt(np.pi)
        return self._crps_by_parts(y, eta, scale * y, half_gap)

    def _tail(self, y: Array, eta: Eta, upper: bool) -> Values:
        function = special.gammaincc if upper else special.gammainc
        return function(np.exp(-eta[1]), y * np.exp(-eta[0] - eta[1]))


class InverseGaussian(Family):
    """The inverse Gaussian distribution, with variance ``dispersion * mean**3``.

    Examples
    --------
    >>> float(InverseGaussian().variance([0.0, 0.0]))
    1.0
    """

    name = "inverse_gaussian"
    log_scale = f_tested = unconstrained = True
    parameters = ("mean", "dispersion")
    links = ("log", "log")
    support = (0.0, np.inf)
    mean_is_first = True
    spread, sensitivity = 1, -1.0

    def _expand(self, y: Array, eta: Eta) -> Iterator[Any]:
        ratio, precision = y * np.exp(-eta[0]), np.exp(-eta[1]) / y
        deviance = 0.5 * precision * (ratio - 1) ** 2
        yield -0.5 * eta[1] - deviance
        mean_score = precision * ratio * (ratio - 1)
        yield [mean_score, deviance - 0.5]
        yield {(0, 0): mean_score + precision * ratio**2, (0, 1): mean_score, (1, 1): deviance}

    def constant(self, y: Array) -> Values:
        return -1.5 * np.log(y) - HALF_LOG_2PI

    def information(self, y: Array, eta: Eta) -> list[Values]:
        return [np.exp(-eta[0] - eta[1]), 0.5]

    def starts(self, centre: float, noise: float) -> list[list[float]]:
        return [[2 * np.log(noise) - centre]]

    def variance(self, eta: Eta) -> Values:
        return np.exp(3 * eta[0] + eta[1])

    def _log_tail(self, y: Array, eta: Eta, upper: bool) -> Values:
        ratio, root = y * np.exp(-eta[0]), np.sqrt(np.exp(-eta[1]) / y)
        near, far = root * (ratio - 1), root * (ratio + 1)
        main = special.log_ndtr(-near if upper else near)
        reflection = special.erfcx(far / np.sqrt(2))
        if upper:
            return main + np.log1p(-np.minimum(reflection / special.erfcx(near / np.sqrt(2)), 1))
        return np.logaddexp(main, np.log(0.5 * reflection) - 0.5 * near**2)


class _OfLog(Family):
    """A distribution whose log is in a location-scale family."""

    parameters = ("loc", "scale")
    links = ("identity", "log")
    support = (0.0, np.inf)
    log_scale = stabilised = f_tested = unconstrained = True
    spread, sensitivity = 1, -2.0
    #: The family of log y.
    of_log: LocationScale

    def _expand(self, y: Array, eta: Eta) -> Iterator[Any]:
        return self.of_log._expand(np.log(y), eta)

    def constant(self, y: Array) -> Values:
        return self.of_log.constant(y) - np.log(y)

    def information(self, y: Array, eta: Eta) -> list[Values]:
        return self.of_log.information(y, eta)

    def initial_eta(self, y: Array, typical: float) -> Array:
        return np.log(y)

    def starts(self, centre: float, noise: float) -> list[list[float]]:
        return self.of_log.starts(centre, noise)

    def quantile(self, q: Values, eta: Eta) -> Values:
        return np.exp(self.of_log.quantile(q, eta))

    def _tail(self, y: Array, eta: Eta, upper: bool) -> Values:
        return self.of_log._tail(np.log(y), eta, upper)

    def _log_tail(self, y: Array, eta: Eta, upper: bool) -> Values:
        return self.of_log._log_tail(np.log(y), eta, upper)


class LogNormal(_OfLog):
    """A distribution whose log is normal, with mean ``loc`` and standard deviation ``scale``.

    Examples
    --------
    >>> float(LogNormal().quantile(0.5, [0.0, 0.0]))
    1.0
    """

    name = "lognormal"
    follows_variance = True
    of_log = Normal()

    def mean(self, eta: Eta) -> Values:
        return np.exp(eta[0] + 0.5 * np.exp(2 * eta[1]))

    def variance(self, eta: Eta) -> Values:
        return np.expm1(np.exp(2 * eta[1])) * self.mean(eta) ** 2

    def crps(self, y: Array, eta: Eta) -> Values:
        scale, z = np.exp(eta[1]), standardise(np.log(np.maximum(y, 0)), eta)
        share = special.ndtr(-scale / np.sqrt(2)) - special.ndtr(z - scale)
        root = np.exp(0.5 * eta[0] + 0.25 * scale**2)  # the mean is root**2, and may overflow
        return y * special.erf(z / np.sqrt(2)) + 2 * root * share * root


class LogLogistic(_OfLog):
    """A distribution whose log is logistic: lifetimes whose hazard can rise and then fall.

    Examples
    --------
    >>> round(float(LogLogistic().mean([0.0, np.log(0.5)])), 4)
    1.5708
    """

    name = "loglogistic"
    inefficiency = Logistic.inefficiency
    of_log = Logistic()

    def mean(self, eta: Eta) -> Values:
        scale = np.exp(eta[1])
        return np.where(scale < 1, np.exp(eta[0]) / np.sinc(scale), np.inf)

    def variance(self, eta: Eta) -> Values:
        angle = np.pi * np.exp(eta[1])
        excess = np.where(angle < _VARIANCE_CANCELS, angle**2 / 3, np.tan(angle) / angle - 1)
        return np.where(angle < np.pi / 2, excess * self.mean(eta) ** 2, np.inf)


class Weibull(Family):
    """The Weibull distribution of lifetimes, with survival ``exp(-(y / scale)**shape)``.

    Examples
    --------
    >>> float(Weibull().mean([0.0, 0.0]))
    1.0
    """

    name = "weibull"
    log_scale = f_tested = unconstrained = True
    parameters = ("scale", "shape")
    links = ("log", "log")
    support = (0.0, np.inf)
    stabilised = True
    spread, sensitivity = -1, 2.0
    inefficiency = Gumbel.inefficiency

    def _expand(self, y: Array, eta: Eta) -> Iterator[Any]:
        # Minus log y is Gumbel, with both parameters negated.
        gumbel = Gumbel()._expand(-np.log(y), [-eta[0], -eta[1]])
        yield next(gumbel)
        yield [-score for score in next(gumbel)]
        yield next(gumbel)

    def constant(self, y: Array) -> Values:
        return -np.log(y)

    def information(self, y: Array, eta: Eta) -> list[Values]:
        return Gumbel().information(y, [-eta[0], -eta[1]])

    def starts(self, centre: float, noise: float) -> list[list[float]]:
        return [[-np.log(noise)]]

    def _log_moment(self, order: int, eta: Eta) -> Values:
        return special.gammaln(1 + order * np.exp(-eta[1]))

    def mean(self, eta: Eta) -> Values:
        return np.exp(eta[0] + self._log_moment(1, eta))

    def variance(self, eta: Eta) -> Values:
        power, direct = np.exp(-eta[1]), self._log_moment(2, eta) - 2 * self._log_moment(1, eta)
        series = power**2 * (special.zeta(2) - 2 * special.zeta(3) * power)  # where those cancel
        return np.expm1(np.where(power < _VARIANCE_CANCELS, series, direct)) * self.mean(eta) ** 2

    def quantile(self, q: Values, eta: Eta) -> Values:
        return np.exp(eta[0] + np.log(-np.log1p(-q)) * np.exp(-eta[1]))

    def crps(self, y: Array, eta: Eta) -> Values:
        power = np.exp(-eta[1])
        hazard = np.exp((np.log(np.maximum(y, 0)) - eta[0]) / power)
        log_mean = eta[0] + self._log_moment(1, eta)  # the mean itself may overflow
        below = np.exp(log_mean + np.log(special.gammainc(1 + power, hazard)))
        return y * (1 - 2 * np.exp(-hazard)) + np.exp(log_mean - power * np.log(2)) - 2 * below

    def _log_tail(self, y: Array, eta: Eta, upper: bool) -> Values:
        return extreme_value_log_tail(np.exp(eta[1]) * (np.log(y) - eta[0]), not upper)
