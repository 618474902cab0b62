"""The limits of block maxima and of excesses over a threshold (Coles, 2001, chapters 3 and 4).

Both depend on the reduced variate ``log(1 + shape * z) / shape``, which is z at a shape of 0.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import special

from .._typing import Array, Eta, Values
from .base import Family
from .location_scale import Gumbel, LocationScale, extreme_value_log_tail, standardise
from .special import log1p_ratio, softplus
from .tails import log1mexp

#: The deviation of the default method's prior on the shape. Few rows give wild shapes without one
#: (Martins and Stedinger, 2000).
_SHAPE_DEVIATION = 0.3
#: At a shape of -0.5 the information is infinite (Smith, 1985). So it is taken above this shape,
#: past a soft corner of that width.
_LEAST_REGULAR, _CORNER = -0.4, 0.05
#: Nearer to a shape of 0 than these, the closed forms of the information and the variance cancel.
_INFORMATION_CANCELS, _VARIANCE_CANCELS = 0.01, 1e-4


def _reduced(z: Values, shape: Values) -> Values:
    """Return the reduced variate, which is infinite beyond the end of the support."""
    return np.where(shape == 0, z, np.log1p(np.maximum(shape * z, -1)) / shape)


def _from_reduced(reduced: Values, shape: Values) -> Values:
    return np.where(shape == 0, reduced, np.expm1(shape * reduced) / np.where(shape, shape, 1))


def _regular(shape: Values) -> Values:
    return _LEAST_REGULAR + _CORNER * softplus((shape - _LEAST_REGULAR) / _CORNER)


def _standard_terms(z: Array, shape: Values, maxima: bool) -> Iterator[Any]:
    """Yield the log density of z, then its gradient and Hessian in (z, shape)."""
    product = shape * z
    ratios = log1p_ratio(product)
    reduced = z * next(ratios)
    decay = np.exp(-reduced) if maxima else 0.0
    yield np.where(product > -1, -(1 + shape) * reduced - decay, -np.inf)
    slope = decay - 1 - shape  # of the log density in the reduced variate
    by_z, by_shape = 1 / (1 + product), z * z * next(ratios)
    yield [slope * by_z, slope * by_shape - reduced]
    yield {
        (0, 0): -(slope * shape + decay) * by_z**2,
        (0, 1): -(slope * z * by_z + decay * by_shape + 1) * by_z,
        (1, 1): slope * z * z * z * next(ratios) - (decay * by_shape + 2) * by_shape,
    }


class GeneralizedExtremeValue(LocationScale):
    """The distribution of maxima. A positive ``shape`` is a heavy tail, and is SciPy's ``-c``.

    Examples
    --------
    >>> float(GeneralizedExtremeValue().quantile(1.0 - 1e-16, [0.0, 0.0, -0.5]).round(6))
    2.0
    """

    name = "generalized_extreme_value"
    parameters = ("loc", "scale", "shape")
    links = ("identity", "log", "identity")
    mean_is_first = unconstrained = False
    inefficiency = Gumbel.inefficiency
    shape_priors = {"shape": _SHAPE_DEVIATION}

    def _standard(self, z: Array, *shape: Values) -> Iterator[Any]:
        return _standard_terms(z, shape[0], maxima=True)

    def _standard_information(self, *shape: Values) -> tuple[Values, ...]:
        # Prescott and Walden (1980).
        xi = _regular(shape[0])
        on_loc = (1 + xi) ** 2 * special.gamma(1 + 2 * xi)
        xi = np.where(np.abs(xi) < _INFORMATION_CANCELS, _INFORMATION_CANCELS, xi)
        p, gamma = (1 + xi) ** 2 * special.gamma(1 + 2 * xi), special.gamma(2 + xi)
        q = gamma * (special.digamma(1 + xi) + (1 + xi) / xi)
        on_shape = np.pi**2 / 6 + (1 - np.euler_gamma + 1 / xi) ** 2 - 2 * q / xi + p / xi**2
        return on_loc, (1 - 2 * gamma + p) / xi**2, on_shape / xi**2

    def bias(self, noise: float) -> float:
        return -np.euler_gamma * noise / np.sqrt(Gumbel.unit_variance)

    def starts(self, centre: float, noise: float) -> list[list[float]]:
        # At a shape of 0 the support has no end. A y far below the rest needs a wider scale.
        return [[np.log(noise * factor), 0.0] for factor in (Gumbel.unit_variance**-0.5, 4, 30)]

    def mean(self, eta: Eta) -> Values:
        shape = np.where(np.abs(eta[2]) < _VARIANCE_CANCELS**2, _VARIANCE_CANCELS**2, eta[2])
        standard = np.expm1(special.gammaln(np.maximum(1 - shape, 0))) / shape
        return eta[0] + np.exp(eta[1]) * standard

    def variance(self, eta: Eta) -> Values:
        small = np.abs(eta[2]) < _VARIANCE_CANCELS
        shape = np.where(small, _VARIANCE_CANCELS, np.minimum(eta[2], 0.5))
        direct = (special.gammaln(1 - 2 * shape) - 2 * special.gammaln(1 - shape)) / shape**2
        excess = np.where(small, special.zeta(2) + 2 * special.zeta(3) * eta[2], direct)
        square = np.exp(2 * (eta[1] + special.gammaln(1 - np.minimum(eta[2], 0.5))))
        return square * excess * special.exprel(excess * eta[2] ** 2)

    def _standard_quantile(self, q: Values, *shape: Values) -> Values:
        return _from_reduced(-np.log(-np.log(q)), shape[0])

    def _log_tail(self, y: Array, eta: Eta, upper: bool) -> Values:
        return extreme_value_log_tail(-_reduced(standardise(y, eta), eta[2]), upper)


class GeneralizedPareto(Family):
    """The distribution of excesses over a threshold. A positive ``shape`` is a heavy tail.

    Examples
    --------
    >>> float(GeneralizedPareto().mean([0.0, 0.5]))
    2.0
    """

    name = "generalized_pareto"
    parameters = ("scale", "shape")
    links = ("log", "identity")
    support = (0.0, np.inf)
    closed = log_scale = stabilised = True
    shape_priors = {"shape": _SHAPE_DEVIATION}

    def _expand(self, y: Array, eta: Eta) -> Iterator[Any]:
        z = y * np.exp(-eta[0])
        standard = _standard_terms(z, eta[1], maxima=False)
        yield next(standard) - eta[0]
        slope, shape_score = next(standard)
        yield [-1 - z * slope, shape_score]
        hessian = next(standard)
        yield {
            (0, 0): -z * (z * hessian[0, 0] + slope),
            (0, 1): z * hessian[0, 1],
            (1, 1): -hessian[1, 1],
        }

    def information(self, y: Array, eta: Eta) -> list[Values]:
        shape = _regular(eta[1])
        return [1 / (1 + 2 * shape), 2 / ((1 + shape) * (1 + 2 * shape))]

    def initial_eta(self, y: Array, typical: float) -> Array:
        return np.log(np.where(y > 0, y, 0.1 * typical))

    def bias(self, noise: float) -> float:
        return np.euler_gamma

    def starts(self, centre: float, noise: float) -> list[list[float]]:
        return [[0.05], [0.5]]  # at a positive shape the support has no end

    def mean(self, eta: Eta) -> Values:
        with np.errstate(divide="ignore"):
            return np.exp(eta[0]) / np.maximum(1 - eta[1], 0)

    def variance(self, eta: Eta) -> Values:
        with np.errstate(divide="ignore"):
            return self.mean(eta) ** 2 / np.maximum(1 - 2 * eta[1], 0)

    def quantile(self, q: Values, eta: Eta) -> Values:
        return np.exp(eta[0]) * _from_reduced(-np.log1p(-q), eta[1])

    def _log_tail(self, y: Array, eta: Eta, upper: bool) -> Values:
        log_survival = -_reduced(y * np.exp(-eta[0]), eta[1])
        return log_survival if upper else log1mexp(log_survival)
