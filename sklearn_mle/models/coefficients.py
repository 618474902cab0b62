"""A model with coefficients whose uncertainty is normal: linear, or a curve."""

from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from .._typing import Array, Matrix, Values
from ..distributions import Distribution
from ..families import Normal
from ..families.links import convert
from .base import Model
from .quadrature import mixture, student


@dataclass(frozen=True, kw_only=True)
class CoefficientModel(Model):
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
        return float(np.sqrt(self.survey.total / self.residual_df)) if self.residual_df else 1.0

    def eta(self, X: Matrix) -> list[Values]:
        return self.predictor.at(X, self.predictor.base).eta

    def _moments(self, pairs: list[tuple[int, int]], X: Matrix) -> Array:
        """Return each parameter, and then the covariance of each pair of them."""
        block, root = self.predictor.at(X, self.predictor.base), self.predictor.transform
        spreads = [block.jacobian_times(index, root) for index in range(len(block.eta))]
        covariances = [np.einsum("...j,...j->...", spreads[i], spreads[j]) for i, j in pairs]
        result = np.empty((len(spreads) + len(pairs), X.shape[0]))
        for row, values in zip(result, [*block.eta, *covariances]):
            row[:] = values
        return result

    def distribution(self, X: Matrix) -> Distribution:
        if self.withheld:
            raise ValueError(f"There is no predictive distribution. {self.withheld}")
        family, count = self.response.family, len(self.response.family.parameters)
        plain, pairs = family.plain, list(combinations_with_replacement(range(count), 2))
        pairs = [(0, 0), (1, 1)] if type(plain) is Normal else pairs
        with np.errstate(all="ignore"):
            moments = self.map(lambda block: self._moments(pairs, block), X)
            # Rows that agree share their values, and the special functions of them.
            rest = [
                row[:1] if row[0] == row[-1] and np.ptp(row) == 0 else row for row in moments[1:]
            ]
            limited = self.limited([moments[0], *rest[: count - 1]])
            eta, slopes, _ = zip(*map(convert, limited, family.links, plain.links))
            covariance = {
                (i, j): values * (slopes[i] * slopes[j])
                for (i, j), values in zip(pairs, rest[count - 1 :])
            }
        # A parameter exactly at the edge of its range, where the slope is infinite, is invalid too.
        self.check_valid(
            [np.where(np.isfinite(s), values, np.nan) for values, s in zip(eta, slopes)]
        )
        with np.errstate(all="ignore"):
            if type(plain) is Normal:
                return student(eta, covariance, self.inflation, self.residual_df)
            return mixture(plain, eta, covariance)
