"""The Tweedie distribution: a Poisson number of gamma amounts, summed."""

from collections.abc import Iterator
from numbers import Real
from typing import Any

import numpy as np
from scipy import special, stats

from .._typing import Array, Eta, Values
from . import differences
from .base import Family
from .links import LINKS
from .tweedie_series import likely_counts, log_series

#: Roughly what the density's shape says of the power, over what it says of the dispersion.
_SHAPE_INFORMATION = 4.0
#: For a start, a zero is taken to be this share of the mean of y.
_ZERO_SHARE = 0.25
#: SciPy's noncentral chi-squared is used while its two arguments add up to less than this.
_MOST_NONCENTRAL = 2e4
#: A tail is summed over the counts within so many standard deviations of the likeliest.
_TAIL_WIDTHS = 7.0


class Tweedie(Family):
    """Amounts with exact zeros, and variance ``dispersion * mean**power``.

    Parameters
    ----------
    power : float or "auto", default=1.5
        Strictly between 1 (Poisson) and 2 (gamma). "auto" makes it a third parameter, which is
        fitted between 1.01 and 1.99.

    Examples
    --------
    >>> round(float(Tweedie(power=1.5).tail(0.0, [0.0, 0.0])), 4)
    0.1353
    >>> Tweedie(power="auto").parameters
    ('mean', 'dispersion', 'power')
    """

    name = "tweedie"
    log_scale = unconstrained = True
    parameters: tuple[str, ...] = ("mean", "dispersion")
    links: tuple[str, ...] = ("log", "log")
    support = (0.0, np.inf)
    kind = "mixed"
    closed = mean_is_first = weights_are_precisions = True
    spread, sensitivity = 1, -1.0
    power: Any

    def __init__(self, power: float | str = 1.5) -> None:
        if isinstance(power, str) and power == "auto":
            self.power = power
            self.parameters, self.links = (*self.parameters, "power"), (*self.links, "power_logit")
            self.boundaries, self.plugged_in = {"power": (1, "gamma")}, (2,)
        elif isinstance(power, Real) and 1 < float(power) < 2:
            self.power = float(power)
        else:
            raise ValueError(
                f"Tweedie needs 1 < power < 2, or 'auto', got {power!r}. Powers 0, 1, 2 and 3 are "
                "the families 'normal', 'poisson', 'gamma' and 'inverse_gaussian'."
            )

    def _power(self, eta: Eta) -> Values:
        return LINKS[self.links[2]].invert(eta[2]) if self.power == "auto" else self.power

    def _expand(self, y: Array, eta: Eta) -> Iterator[Any]:
        y = np.asarray(y)
        terms = _expand_at(y, eta, self._power(eta))
        if self.power != "auto":
            yield from terms
            return
        yield (value := next(terms))
        step = differences.STEP
        up, down = (
            _expand_at(y, eta, self._power(differences.moved(eta, {2: move})))
            for move in (step, -step)
        )
        rise, fall = next(up) - value, next(down) - value
        yield [*next(terms), (rise - fall) / (2 * step)]
        mixed = np.subtract(next(down), next(up)) / (2 * step)
        yield next(terms) | {(0, 2): mixed[0], (1, 2): mixed[1], (2, 2): -(rise + fall) / step**2}

    def first_information(self, y: Array, eta: Eta) -> Values:
        return np.exp((2 - self._power(eta)) * eta[0] - eta[1])

    def information(self, y: Array, eta: Eta) -> list[Values]:
        # The second has no closed form. This joins its limits for few amounts and for many.
        power = self._power(eta)
        rate = _rate(eta[0], eta[1], power)
        few = rate / (power - 1)
        values = [(2 - power) * rate, 0.5 * few / (0.5 + few) + few * np.exp(-2 * rate) / 2]
        if self.power != "auto":
            return values
        # The power moves the variance as the dispersion does, times the log of the mean.
        slope = LINKS[self.links[2]].slopes(eta[2], power)[0]
        return [*values, values[1] * slope**2 * (_SHAPE_INFORMATION + eta[0] ** 2)]

    def initial_eta(self, y: Array, typical: float) -> Array:
        return np.log(np.where(y > 0, y, _ZERO_SHARE * typical))

    def starts(self, centre: float, noise: float) -> list[list[float]]:
        midway = [0.0] * (self.power == "auto")
        power = self._power([0.0, 0.0, *midway])
        # The mean and the relative variance are both larger than those of the log suggest.
        bias = self.bias(noise)
        return [[2 * np.log(noise) + bias + (2 - power) * (centre + bias), *midway]]

    def bias(self, noise: float) -> float:
        return min(noise**2 / 2, 1.0)  # as for a lognormal, unless the tail is long

    def variance(self, eta: Eta) -> Values:
        return np.exp(self._power(eta) * eta[0] + eta[1])

    def _tail(self, y: Array, eta: Eta, upper: bool) -> Values:
        if self.power == 1.5:  # exponential amounts make a noncentral chi-squared, which is quicker
            rate = 2 * _rate(eta[0], eta[1], self.power)
            reach = np.maximum(rate * y * np.exp(-eta[0]), 1e-300)
            if np.all(rate + reach < _MOST_NONCENTRAL):
                return (stats.ncx2.cdf if upper else stats.ncx2.sf)(rate, 2, reach)
        y, log_mean, log_dispersion, power = np.broadcast_arrays(y, *eta[:2], self._power(eta))
        result, beyond = np.empty(y.shape), y > np.exp(log_mean)
        # The likely counts cover the tail on y's side of the mean; the other is its complement.
        for side, rows in ((False, ~beyond), (True, beyond)):
            shape = _shape(power[rows])
            rate = _rate(log_mean[rows], log_dispersion[rows], power[rows])
            peak = _rate(np.log(y[rows]), log_dispersion[rows], power[rows])
            counts, stride = likely_counts(peak, shape, _TAIL_WIDTHS * np.sqrt(1 + shape))
            mass = stride * np.exp(counts * np.log(rate) - rate - special.gammaln(counts + 1))
            amounts = y[rows] * np.exp(-log_mean[rows]) * rate * shape
            share = (special.gammaincc if side else special.gammainc)(counts * shape, amounts)
            tail = np.einsum("ij,ij->j", mass, share) + (0 if side else np.exp(-rate))
            result[rows] = tail if side == upper else 1 - tail
        return result

    def _log_tail(self, y: Array, eta: Eta, upper: bool) -> Values:
        tail = super()._log_tail(y, eta, upper)
        # The mass at zero is no part of the density that far tails are summed from.
        return tail if upper else np.fmax(tail, -_rate(eta[0], eta[1], self._power(eta)))


def _shape(power: Values) -> Values:
    """Return the gamma shape of one amount."""
    return (2 - power) / (power - 1)


def _rate(log_mean: Values, log_dispersion: Values, power: Values) -> Values:
    """Return the expected number of amounts."""
    return np.exp((2 - power) * log_mean - log_dispersion) / (2 - power)


def _expand_at(y: Array, eta: Eta, power: Values) -> Iterator[Any]:
    """Yield the log density and its derivatives in the mean and the dispersion."""
    rate = _rate(eta[0], eta[1], power)
    observed, expected = y * np.exp((1 - power) * eta[0] - eta[1]), (2 - power) * rate
    cost = observed / (power - 1) + rate  # minus the exponent that multiplies the series

    def flat(values: Values) -> Array:
        whole = values if values.shape == cost.shape else np.broadcast_to(values, cost.shape)
        return whole.ravel()

    positive = np.flatnonzero(flat(y) > 0)  # a zero has no amounts, and so no series

    def gather(values: Values) -> Values:
        return flat(values)[positive] if getattr(values, "ndim", 0) else values

    def scatter(values: Array) -> Array:
        result = np.zeros(cost.size)
        result[positive] = values
        return result.reshape(cost.shape)

    log_y, own = np.log(flat(y)[positive]), gather(power)
    shape = _shape(own)
    z = shape * log_y - (shape * np.log(own - 1) + gather(eta[1]) / (own - 1) + np.log(2 - own))
    series = log_series(z, shape)
    yield scatter(next(series) - log_y) - cost
    yield [mean_score := observed - expected, cost - scatter(next(series)) / (power - 1)]
    yield {
        (0, 0): (power - 1) * observed + (2 - power) * expected,
        (0, 1): mean_score,
        (1, 1): cost - scatter(next(series)) / (power - 1) ** 2,
    }
