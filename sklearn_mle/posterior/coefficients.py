"""A model with coefficients whose uncertainty is normal: linear, or a curve."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from .._typing import Array, Matrix, Values
from ..distributions import Distribution
from ..families import Normal
from ..families.links import convert
from .model import Model
from .predictive import Covariance, predictive, select, student


@dataclass(frozen=True, kw_only=True)
class Posterior(Model):
    """Its predictor is centred on the fit, in coordinates where the covariance is the identity."""

    predictor: Any
    #: For each raw coefficient: "", "absent", "aliased", "bound", "shrunk" or "unbounded".
    status: Array
    effective_df: float
    #: The lower and upper limits of the coefficients in the user's units, if any has one.
    bounds: Array | None = None
    #: "ml" for the plain maximum-likelihood estimate, else "penalised" or "marginal".
    method: str = "ml"
    #: For least squares, where errors and intervals are exactly Student's t.
    residual_df: float | None = None
    #: Why there are no standard errors or intervals, if there are none.
    withheld: str | None = None

    @property
    def inflation(self) -> float:
        """The unbiased estimate of the noise, over the maximum-likelihood one."""
        return float(np.sqrt(self.training.total / self.residual_df)) if self.residual_df else 1.0

    def criteria(self, log_likelihood: Values) -> tuple[Values, Values]:
        """Return the AIC and the BIC that go with a log-likelihood."""
        count, deviance = self.effective_df, -2 * log_likelihood
        return deviance + 2 * count, deviance + np.log(self.training.n_observations) * count

    def eta(self, X: Matrix) -> list[Values]:
        return self.predictor.at(X, self.predictor.base).eta

    def _moments(self, X: Matrix) -> Array:
        """Return each parameter, and then the variance of each."""
        block, root = self.predictor.at(X, self.predictor.base), self.predictor.transform
        variances = [block.variance(index, root) for index in range(len(block.eta))]
        return _stacked([*block.eta, *variances], X)

    def _covariances(self, X: Matrix) -> Array:
        """Return the covariance of each pair of parameters."""
        block, root = self.predictor.at(X, self.predictor.base), self.predictor.transform
        spreads = [block.jacobian_times(index, root) for index in range(len(block.eta))]
        return _stacked([np.einsum("...j,...j->...", *two) for two in combinations(spreads, 2)], X)

    @np.errstate(all="ignore")
    def distribution(self, X: Matrix, n_jobs: int | None = None) -> Distribution:
        if self.withheld:
            raise ValueError(f"There is no predictive distribution. {self.withheld}")
        family, count = self.response.family, len(self.response.family.parameters)
        first, *rest = self.map(self._moments, X, n_jobs)
        rest = list(map(_shared, rest))
        limited = self.limited([first, *rest[: count - 1]])
        eta, slopes, _ = zip(*map(convert, limited, family.links, family.plain.links))
        # A parameter exactly at the edge of its range, where the slope is infinite, is invalid too.
        self.check_valid(
            [values + 0 * s if np.ndim(s) else values for values, s in zip(eta, slopes)]
        )
        variances = [v * s**2 if np.ndim(s) else v for v, s in zip(rest[count - 1 :], slopes)]
        if type(family.plain) is Normal:
            return student(eta, variances, self.inflation, self.residual_df)

        def covariances(rows: Array | None) -> Covariance:
            if count == 1:
                return {}
            found = self.map(self._covariances, X, n_jobs, rows)
            return {
                (i, j): _shared(values) * select(slopes[i] * slopes[j], rows)
                for (i, j), values in zip(combinations(range(count), 2), found)
            }

        return predictive(family.plain, eta, variances, covariances)


def _stacked(quantities: list[Values], X: Matrix) -> Array:
    result = np.empty((len(quantities), X.shape[0]))
    for row, values in zip(result, quantities):
        row[:] = values
    return result


def _shared(values: Array) -> Array:
    """Return one value if all rows agree on it, so that they share its special functions."""
    return values[:1] if values[0] == values[-1] and (values == values[0]).all() else values
