"""A model with coefficients whose uncertainty is normal: linear, or a curve."""

from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from scipy import special

from .._typing import Array, Matrix, Values
from ..distributions import Distribution, Mixture
from ..families import Normal, StudentT
from ..families.links import convert
from .base import Model

#: The largest variance of a later parameter that a predictive distribution allows for. For log
#: sigma it means 2.5 degrees of freedom.
_MOST_VARIANCE = 0.2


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
        pairs = list(combinations_with_replacement(range(count), 2))
        with np.errstate(all="ignore"):
            plain = family.working([np.float64(0.5)] * count)[0]
            pairs = [(0, 0), (1, 1)] if type(plain) is Normal else pairs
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
        self.check_valid(eta)
        if type(plain) is Normal:
            return self._student(eta, covariance)
        return Mixture(plain, *_quadrature(eta, covariance, plain.links))

    def _student(self, eta: tuple[Array, ...], covariance: dict[tuple[int, int], Array]) -> Mixture:
        log_scale = 0.5 * np.log((np.exp(2 * eta[1]) + covariance[0, 0]) * self.inflation**2)
        df = self.residual_df or 0.5 / np.clip(covariance[1, 1], 1e-15, _MOST_VARIANCE)
        return Mixture(StudentT(), [np.atleast_2d(v) for v in (eta[0], log_scale, np.log(df))])


def _nodes(count: int) -> tuple[Array, Array]:
    """Return a few points and weights with a standard normal's first moments, the centre first."""
    if count == 1:
        nodes, weights = special.roots_hermitenorm(5)
        return np.roll(nodes, 3)[:, None], np.roll(weights, 3) / weights.sum()
    if count == 2:
        angles = np.arange(6) * np.pi / 3 + np.pi / 12
        ring = 2 * np.column_stack([np.cos(angles), np.sin(angles)])
        return np.vstack([[0, 0], ring]), np.append(0.5, np.full(6, 1 / 12))
    axes = np.sqrt(count) * np.eye(count)
    return np.vstack([axes, -axes])[::-1], np.full(2 * count, 0.5 / count)


def _quadrature(
    eta: tuple[Array, ...], covariance: dict[tuple[int, int], Array], links: tuple[str, ...]
) -> tuple[list[Array], Array]:
    """Place a mixture's components so that they have each row's covariance of the parameters."""
    count = len(eta)
    nodes, weights = _nodes(count)
    root: dict[tuple[int, int], Array] = {}
    components = []
    # Cholesky's steps, last parameter first, so that constant parameters stay shared by the rows.
    for i in reversed(range(count)):
        for j in reversed(range(i, count)):
            rest = covariance[i, j] - sum(root[i, k] * root[j, k] for k in range(j + 1, count))
            root[i, j] = np.sqrt(np.maximum(rest, 0)) if i == j else rest / (root[j, j] + 1e-300)
        # Past these variances a normal approximation on the link scale has no meaning.
        most = np.inf if links[i] == "identity" and i < 2 else _MOST_VARIANCE if i else 2.0
        shrink = np.sqrt(np.minimum(most / np.maximum(covariance[i, i], 1e-100), 1))
        spread = sum(nodes[:, [j]] * root[i, j] for j in range(i, count))
        components.append(eta[i] + shrink * spread)
    return components[::-1], weights
