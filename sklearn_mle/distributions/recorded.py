"""The distribution of what is recorded, under truncation and censoring."""

from typing import Any, Self

import numpy as np

from .._typing import Array, Limits, Values
from ..data.inputs import finite_limits
from ..families.observed import OPEN, Censoring, record_bounds
from ..families.tails import just_below, log_between
from .base import Distribution
from .search import search_quantiles

#: A level of the underlying distribution has lost its digits if the mass that is kept above it is
#: under this share of the mass that is cut off below, or is near underflow.
_LEAST_SHARE, _LEAST_MASS = 1e-8, 1e-290


class Recorded(Distribution):
    """An underlying distribution, truncated and then censored.

    With interval censoring, `logpdf` also takes (n, 2) bounds, and returns their log probability.

    Examples
    --------
    >>> from sklearn_mle.distributions import Mixture
    >>> from sklearn_mle.families import Normal
    >>> underlying = Mixture(Normal(), np.zeros((2, 1, 1)))
    >>> Recorded(underlying, censoring=(0, np.inf), truncation=(-np.inf, np.inf)).cdf(0)
    array([0.5])
    """

    def __init__(self, underlying: Distribution, censoring: Censoring, truncation: Limits) -> None:
        self.underlying, self.censoring, self.truncation = underlying, censoring, truncation
        self.limits = OPEN if censoring == "interval" else censoring
        has_masses = censoring != OPEN and underlying.kind == "continuous"
        self.kind = "mixed" if has_masses else underlying.kind

    def __len__(self) -> int:
        return len(self.underlying)

    def _take(self, rows: Any) -> Self:
        return type(self)(self.underlying._take(rows), self.censoring, self.truncation)

    def _log_share(self, low: Values, high: Values) -> Array:
        """Return log P(low < Y <= high) of the underlying value."""
        return log_between(lambda y, upper: self.underlying._tail(y, upper, log=True), low, high)

    def _kept(self) -> tuple[Values, Values]:
        return just_below(self.truncation[0], self.underlying.kind), self.truncation[1]

    def _bounds(self, y: Array) -> tuple[Array, Array]:
        if self.censoring == "interval" and y.shape[:-1] == (2,):
            return record_bounds(y.T, self.censoring, self.truncation)
        return record_bounds(y, self.limits, self.truncation)

    def _has_mass(self, y: Array) -> Values:
        lower, upper = self._bounds(y)
        return (lower < upper) | self.underlying._has_mass(lower)

    def _logpdf(self, y: Array) -> Array:
        lower, upper = self._bounds(y)
        mass = self._log_share(just_below(lower, self.underlying.kind), upper)
        density = np.where(lower == upper, self.underlying._logpdf(lower), mass)
        return np.where(lower > upper, -np.inf, density - self._log_share(*self._kept()))

    def _tail(self, y: Values, upper: bool = False, log: bool = False) -> Array:
        low, high = self._kept()
        y = np.where(y < self.limits[0], -np.inf, np.where(y >= self.limits[1], np.inf, y))
        y = np.clip(y, low, high)
        share = self._log_share(y, high) if upper else self._log_share(low, y)
        result = share - self._log_share(low, high)
        return result if log else np.exp(result)

    def _ends(self) -> Limits:
        """Return the least and the greatest value that truncation keeps."""
        low, high = self.truncation
        return (np.ceil(low), np.floor(high)) if self.underlying.kind == "discrete" else (low, high)

    def _ppf(self, q: Values) -> Array:
        low, high = self._kept()
        below, kept = self.underlying._tail(low), np.exp(self._log_share(low, high))
        inner = (q > 0) & (q < 1)
        level = np.where(inner, np.minimum(below + q * kept, np.nextafter(1, 0)), q)
        y = np.clip(self.underlying._ppf(level), *self._ends())
        if (lost := inner & ((1 - q) * kept < _LEAST_SHARE * below + _LEAST_MASS)).any():
            rows, levels = np.nonzero(lost)[-1], np.broadcast_to(q, y.shape)[lost]
            y[lost] = self._far_quantiles(rows, levels, below[rows] > 0)
        return np.clip(y, *self.limits)

    def _far_quantiles(self, rows: Array, q: Array, upper: Array) -> Array:
        """Search from near the limit, where the density falls almost exponentially."""
        truncated = Recorded(self.underlying._take(rows), OPEN, self.truncation)
        low, high = self._ends()
        edge = np.where(upper, low, high)
        reach = np.minimum(np.exp(-truncated._logpdf(edge)), high - low) / 2
        return search_quantiles(truncated, q, edge + np.where(upper, reach, -reach), (low, high))

    @property
    def _trimmed(self) -> float:
        return self.underlying._trimmed

    def _limits(self) -> tuple[float, ...]:
        return finite_limits(self.censoring, self.truncation)

    def _as_recorded(self, y: Array) -> Array:
        return np.clip(y, *self.limits)
