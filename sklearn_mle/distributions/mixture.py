"""A family's distribution, averaged over a few values of its parameters."""

from typing import Any, Self

import numpy as np
from scipy import special

from .._typing import Array, Eta, Values
from ..families import Family
from .base import Distribution
from .disagreement import disagreement
from .search import search_quantiles

#: SciPy's inverses fail below this level, so such quantiles are searched for.
_LEAST_LEVEL = 1e-90
#: Stands for the largest of some logs that are all -inf, so that it can be subtracted from them.
_LEAST_LOG = -1e300


class Mixture(Distribution):
    """A weighted mixture of one family's distributions; often of only one.

    Parameters
    ----------
    family : Family
    eta : sequence of arrays
        For each parameter, its link-scale values, of shape (components, rows). A scale or
        shape parameter may have shape (components, 1) if the rows share it.
    weights : array of shape (components,), optional
        Equal by default.

    Examples
    --------
    >>> from sklearn_mle.families import Normal
    >>> Mixture(Normal(), [np.array([[-1.0], [1.0]]), np.zeros((2, 1))]).var()
    array([2.])
    """

    def __init__(self, family: Family, eta: Eta, weights: Array | None = None) -> None:
        self.family, self.eta, self.kind = family, list(eta), family.kind
        self.weights = np.full(len(eta[0]), 1 / len(eta[0])) if weights is None else weights

    def __len__(self) -> int:
        return self.eta[0].shape[1]

    def _take(self, rows: Any) -> Self:
        eta = [values[:, rows] if values.shape[1] == len(self) else values for values in self.eta]
        return type(self)(self.family, eta, self.weights)

    def _average(self, values: Array, log: bool = False) -> Array:
        if len(self.weights) == 1:
            return values[..., 0, :]
        if not log:  # BLAS would round a row differently for its place among the others
            return np.einsum("k,...kn->...n", self.weights, values)
        largest = values.max(axis=-2, initial=_LEAST_LOG)
        return largest + np.log(self._average(np.exp(values - largest[..., None, :])))

    @property
    def levels(self) -> tuple[float, ...]:
        return self.family.levels

    def _logpdf(self, y: Array) -> Array:
        density = self._average(self.family.log_density(y[..., None, :], self.eta), log=True)
        return np.where(self.family.outside(y) | np.isinf(y), -np.inf, density)

    def _has_mass(self, y: Array) -> Values:
        return np.isin(y, self.family.masses) if self.kind == "mixed" else super()._has_mass(y)

    def _tail(self, y: Values, upper: bool = False, log: bool = False) -> Array:
        y = np.atleast_1d(y)[..., None, :]
        return self._average(self.family.tail(y, self.eta, upper, log), log)

    def _ppf(self, q: Values) -> Array:
        if levels := self.levels:
            passed = sum((self._tail(level) < q) | (q == 1) for level in levels[:-1])
            return np.take(levels, passed)
        first = [values[0] for values in self.eta]
        guess = self.family.quantile(q, first)
        if guess is None:
            guess = _gamma_quantile(self.family, q, first)
        elif len(self.weights) == 1 and np.all(q > _LEAST_LEVEL) and np.isfinite(guess).all():
            return guess
        q, guess, _ = np.broadcast_arrays(q, guess, first[0])
        repeated = self._take(np.tile(np.arange(len(self)), q.size // max(len(self), 1)))
        support, masses = self.family.support, self.family.masses
        found = search_quantiles(repeated, q.ravel(), guess.ravel(), support, masses)
        return np.minimum(found.reshape(q.shape), self.family.top(first))

    def mean(self) -> Array:
        with np.errstate(over="ignore"):
            return self._average(self.family.mean(self.eta) + np.zeros(self.eta[0].shape))

    def var(self) -> Array:
        with np.errstate(over="ignore", invalid="ignore"):
            within = self.family.variance(self.eta)
            if within is None:
                return super().var()
            total = self._average(within + (self.family.mean(self.eta) - self.mean()) ** 2)
        return np.where(np.isnan(total), np.inf, total)

    @property
    def _trimmed(self) -> float:
        return self.family.trimmed

    def _crps(self, y: Array) -> Array:
        if (members := self.family.crps(y, self.eta)) is None:
            return super()._crps(y)
        if len(self.weights) == 1:
            return members[0]
        result = self._average(members) - disagreement(self)
        if (rest := np.flatnonzero(np.isnan(result))).size:
            result[rest] = Distribution._crps(self._take(rest), y[rest])
        return result


def one_member(family: Family, eta: Eta) -> Mixture:
    """Return a plain family's distribution at given parameters, with a location for each row."""
    return Mixture(family, [np.atleast_2d(values) for values in eta])


def _gamma_quantile(family: Family, q: Values, eta: Eta) -> Array:
    """Guess quantiles from a gamma with the same moments (Wilson and Hilferty, 1931)."""
    mean, variance = family.mean(eta), family.variance(eta)
    if variance is None:
        return mean
    # The two limits keep the guess positive, however skewed the family is.
    root_variance = np.minimum(variance / mean**2 / 9, 0.3)
    root = 1 - root_variance + special.ndtri(q) * np.sqrt(root_variance)
    return mean * np.maximum(root, 0.1) ** 3
