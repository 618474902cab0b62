"""The Tweedie distribution: a Poisson number of gamma amounts, summed."""

from collections.abc import Iterator
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np
from scipy import special, stats

from .._typing import Array, Eta, Values
from .base import Family

#: The spacing of the grid on which the series is summed, which leaves an error of about 1e-14.
_STEP = 1 / 32


class Tweedie(Family):
    """Amounts with exact zeros, and variance ``dispersion * mean**power``.

    Parameters
    ----------
    power : float, default=1.5
        Strictly between 1 (Poisson) and 2 (gamma).

    Examples
    --------
    >>> round(float(Tweedie(power=1.5).tail(0.0, [0.0, 0.0])), 4)
    0.1353
    """

    name = "tweedie"
    log_scale = True
    parameters = ("mean", "dispersion")
    links = ("log", "log")
    support = (0.0, np.inf)
    kind = "mixed"
    closed = mean_is_first = True
    spread, sensitivity = 1, -1.0
    power: float

    def __init__(self, power: float = 1.5) -> None:
        if not isinstance(power, Real) or not 1 < power < 2:
            raise ValueError(
                f"Tweedie needs 1 < power < 2, got {power!r}. Powers 0, 1, 2 and 3 are the "
                "families 'normal', 'poisson', 'gamma' and 'inverse_gaussian'."
            )
        self.power = float(power)

    def __repr__(self) -> str:
        return f"Tweedie(power={self.power})"

    @property
    def mode_offsets(self) -> tuple[float, ...]:  # type: ignore[override]
        # Near power 1, y is close to a multiple of one amount, and so of any whole part of it too.
        return tuple(np.log([2, 3, 4, 5, 3 / 2, 4 / 3, 1 / 2])) if self.power < 1.1 else ()

    @property
    def _shape(self) -> float:
        """The gamma shape of one amount."""
        return (2 - self.power) / (self.power - 1)

    def _rate(self, log_mean: Values, log_dispersion: Values) -> Values:
        """Return the expected number of amounts."""
        return np.exp((2 - self.power) * log_mean - log_dispersion) / (2 - self.power)

    def _counts(self, peak: Array, widths: float) -> tuple[Array, Array]:
        """Return the numbers of amounts around the likeliest, and the stride between them.

        The terms form a smooth bell, so a wide one is summed exactly by every few of its terms.
        """
        peak = np.nan_to_num(peak, posinf=0)
        width = np.sqrt(peak / (1 + self._shape))
        stride = np.maximum(np.floor(width / 1.3), 1)
        reach = np.ceil(widths * width / stride)
        below = np.minimum(reach, np.maximum(np.round(peak) - 1, 0) // stride)
        first = np.maximum(np.round(peak) - below * stride, 1)
        steps = np.arange(np.max(below + reach, initial=0) + 5 + 6 / (1 + self._shape))
        return first + np.multiply.outer(steps, stride), stride

    def _log_factorials(self, counts: Array) -> Array:
        top = np.max(counts, initial=0)
        if top < counts.size / 2:  # the same few counts recur in every row
            return self._log_factorials(np.arange(top + 1))[counts.astype(np.intp)]
        return special.gammaln(counts + 1) + special.gammaln(counts * self._shape)

    def _peak(self, z: Array) -> Array:
        """Return the count whose term is the largest in the series."""
        return np.exp((z - self._shape * np.log(self._shape)) / (1 + self._shape))

    def _cumulants(self, z: Array) -> Array:
        """Return the log of the density's series at z, and its first five derivatives.

        The series is a power series in exp(z), so those are the cumulants of the count.
        """
        counts, stride = self._counts(self._peak(z), 8.5)
        terms = counts * z - self._log_factorials(counts)
        largest = terms.max(axis=0)
        terms = np.exp(terms - largest)
        total = terms.sum(axis=0)
        mean = np.einsum("ij,ij->j", terms, counts) / total
        counts -= mean
        terms *= counts
        m2, m3, m4, m5 = (np.multiply(terms, counts, terms).sum(axis=0) / total for _ in range(4))
        log_series = largest + np.log(total * stride)
        return np.array([log_series, mean, m2, m3, m4 - 3 * m2**2, m5 - 10 * m2 * m3])

    def _series(self, z: Array) -> Iterator[Array]:
        """Yield the first three of `_cumulants`: for many z, by Taylor series about a grid."""
        nearest = np.rint(z / _STEP)
        low, high = nearest.min(initial=np.inf), nearest.max(initial=-np.inf)
        # Past this peak the higher cumulants are mostly rounding.
        if not (0 <= high - low < min(len(z), 20_000) and self._peak(high * _STEP) < 2e4):
            yield from self._cumulants(z)[:3]
            return
        low = low // 64 * 64  # so that successive passes ask for the same grid
        table = _grid(self, low, high // 64 * 64 + 64)
        cumulants, gap = table.take((nearest - low).astype(np.intp), axis=1), z - nearest * _STEP
        for order in range(3):
            total = cumulants[5]
            for power in range(5 - order, 0, -1):
                total = cumulants[order + power - 1] + total * (gap / power)
            yield total

    def _expand(self, y: Array, eta: Eta) -> Iterator[Any]:
        power, rate = self.power, self._rate(eta[0], eta[1])
        observed, expected = y * np.exp((1 - power) * eta[0] - eta[1]), (2 - power) * rate
        cost = observed / (power - 1) + rate
        y = np.broadcast_to(y, cost.shape).ravel()
        positive = np.flatnonzero(y > 0)  # a zero has no amounts, and so no series
        log_y = np.log(y[positive])
        log_dispersion = np.broadcast_to(eta[1], cost.shape).ravel()[positive]
        z = self._shape * (log_y - np.log(power - 1)) - (1 + self._shape) * log_dispersion
        series = self._series(z - np.log(2 - power))

        def spread(values: Array) -> Array:
            result = np.zeros(len(y))
            result[positive] = values
            return result.reshape(cost.shape)

        yield spread(next(series) - log_y) - cost
        yield [observed - expected, cost - (1 + self._shape) * spread(next(series))]
        yield {
            (0, 0): (power - 1) * observed + (2 - power) * expected,
            (0, 1): observed - expected,
            (1, 1): cost - (1 + self._shape) ** 2 * spread(next(series)),
        }

    def information(self, y: Array, eta: Eta) -> list[Values]:
        # The second has no closed form. This joins its limits for few amounts and for many.
        rate = self._rate(eta[0], eta[1])
        few = (1 + self._shape) * rate
        return [(2 - self.power) * rate, 0.5 * few / (0.5 + few) + few * np.exp(-2 * rate) / 2]

    def initial_eta(self, y: Array, typical: float) -> Array:
        return np.log(np.where(y > 0, y, 0.25 * typical))

    def starts(self, centre: float, noise: float) -> list[list[float]]:
        return [[2 * np.log(noise) + (2 - self.power) * centre]]

    def variance(self, eta: Eta) -> Values:
        return np.exp(self.power * eta[0] + eta[1])

    def _tail(self, y: Array, eta: Eta, upper: bool) -> Values:
        if self.power == 1.5:  # exponential amounts make a noncentral chi-squared, which is quicker
            rate = 2 * self._rate(*eta)
            reach = np.maximum(rate * y * np.exp(-eta[0]), 1e-300)
            if np.all(rate + reach < 2e4):
                return (stats.ncx2.cdf if upper else stats.ncx2.sf)(rate, 2, reach)
        y, log_mean, log_dispersion = np.broadcast_arrays(y, *eta)
        result, beyond = np.empty(y.shape), y > np.exp(log_mean)
        # The likely counts cover the tail on y's side of the mean; the other is its complement.
        for side, rows in ((False, ~beyond), (True, beyond)):
            rate = self._rate(log_mean[rows], log_dispersion[rows])
            peak = self._rate(np.log(y[rows]), log_dispersion[rows])
            counts, stride = self._counts(peak, 7 * np.sqrt(1 + self._shape))
            mass = stride * np.exp(counts * np.log(rate) - rate - special.gammaln(counts + 1))
            amounts = y[rows] * np.exp(-log_mean[rows]) * rate * self._shape
            share = (special.gammaincc if side else special.gammainc)(counts * self._shape, amounts)
            tail = np.einsum("ij,ij->j", mass, share) + (0 if side else np.exp(-rate))
            result[rows] = tail if side == upper else 1 - tail
        return result

    def _log_tail(self, y: Array, eta: Eta, upper: bool) -> Values:
        tail = super()._log_tail(y, eta, upper)
        # The mass at zero is no part of the density that far tails are summed from.
        return tail if upper else np.fmax(tail, -self._rate(eta[0], eta[1]))


@lru_cache(16)
def _grid(family: Tweedie, start: float, stop: float) -> Array:
    return family._cumulants(np.arange(start, stop) * _STEP)
