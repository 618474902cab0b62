"""A model with coefficients whose uncertainty is normal: linear, or a curve."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
from scipy import special

from .._typing import Array, Eta, Matrix, Values
from ..distributions import Distribution, Mixture
from ..families import Family, StudentT
from ..families.links import convert
from ..families.observed import OPEN
from ..families.truncated import Truncated
from ..terms.base import after_steps
from ..terms.expander import is_large
from .background import Background
from .covariance import Covariance, Draws, LargeFactor
from .model import Model
from .novelty import dispersed, has_normal_errors, with_path_variance
from .overdispersion import Overdispersion
from .predictive import RowCovariance, matched_normal, predictive, select, student

#: The Gauss-Hermite rule by which a prediction averages over a known group's effect.
_NODES, _WEIGHTS = special.roots_hermitenorm(5)


@dataclass(frozen=True, kw_only=True)
class Posterior(Model):
    """A predictor, with the mode and the covariance of its raw coefficients."""

    predictor: Any
    mode: Array
    covariance: Covariance
    #: For each raw coefficient: "", "absent", "aliased", "bound", "shrunk", "unbounded", "basis"
    #: for one of a smooth's, which has no meaning alone, or after a lasso "selected" or "dropped".
    status: Array
    effective_df: float
    #: The lower and upper limits of the coefficients in the user's units, if any has one.
    bounds: Array | None = None
    #: "ml" for the plain maximum-likelihood estimate, else "penalised", "reml" or "marginal".
    method: str = "ml"
    #: With the coefficients integrated out that the method integrates; NaN if it is not known.
    marginal_log_likelihood: float = np.nan
    #: For least squares, where errors and intervals are exactly Student's t.
    residual_df: float | None = None
    #: By how much counts vary more than the family allows, if they do.
    overdispersion: Overdispersion | None = None
    #: Only in models stored in format 2, which have no `calibration`: the relative scale and the df
    #: of a Student's t that replaces the normal in predictions.
    tails: tuple[float, float] | None = None
    #: In a mixed model: the effective number of parameters, once the effects are integrated out.
    n_parameters: float | None = None
    #: What ``partial_fit`` goes on from: a `Memory` or its `Outline`, if the model can be updated.
    memory: Any = None
    #: The averages of the training rows, from which contributions are measured.
    background: Background | None = None

    @property
    def inflation(self) -> float:
        """The unbiased estimate of the noise, over the maximum-likelihood one."""
        return float(np.sqrt(self.training.total / self.residual_df)) if self.residual_df else 1.0

    @property
    def is_penalised(self) -> bool:
        """Whether a ridge or a smooth's penalty has shrunk any coefficient."""
        return bool(np.isin(self.status, ("shrunk", "basis")).any())

    def dense(self) -> "Posterior":
        """Return the same model with a dense covariance, unless a factor is too large for that."""
        if not isinstance(self.covariance, LargeFactor) or is_large(self.expander.pieces):
            return self
        effects = None if self.overdispersion is None else self.overdispersion.level_effects
        predictor = replace(self.predictor, sparse=False)
        return replace(self, predictor=predictor, covariance=self.covariance.dense(effects))

    def criteria(self, log_likelihood: Values) -> tuple[Values, Values]:
        """Return the AIC and the BIC that go with a log-likelihood."""
        count, deviance = self.effective_df, -2 * log_likelihood
        if self.n_parameters is not None and self.method in ("ml", "penalised"):
            count, deviance = self.n_parameters, -2 * self.marginal_log_likelihood
        return deviance + 2 * count, deviance + np.log(self.training.n_observations) * count

    def eta(self, X: Matrix) -> list[Values]:
        return self.predictor.at(X, self.mode).eta

    @property
    def _averages(self) -> bool:
        """Whether the mean of y depends on how uncertain a known group's effect is."""
        family = self.response.family
        is_linear = family.mean_is_first and family.links[0] == "identity"
        return self.covariance.n_conditional is not None and not is_linear

    def _over_effects(self, X: Matrix) -> Array:
        """Return the parameters at `_NODES` of the known groups' effects on the location."""
        block = self.predictor.at(X, self.mode)
        result = _stacked(block.eta, X)[:, None].repeat(len(_NODES), axis=1)
        result[0] += _NODES[:, None] * np.sqrt(self.covariance.conditional().variance(block, 0))
        return result

    def effect_variance(self, X: Matrix, n_jobs: int | None = None) -> Array:
        """Return what coded rows' groups, known or new, add to the variance of the location."""

        def of_known(X: Matrix) -> Array:
            block = self.predictor.at(X, self.mode)
            return self.covariance.conditional().variance(block, 0) + np.zeros(X.shape[0])

        return self.map(of_known, X, n_jobs) + self._novel_variances(X)[0]

    def _average(self, eta: Eta) -> Array:
        return _WEIGHTS @ self.response.family.prediction(eta) / _WEIGHTS.sum()

    def predict(self, X: Matrix) -> Array:
        return self._average(list(self._over_effects(X))) if self._averages else super().predict(X)

    def mean_given(self, X: Matrix, n_jobs: int | None = None) -> Array:
        if not self._averages:
            return super().mean_given(X, n_jobs)
        return self._average(self.response.given(list(self.map(self._over_effects, X, n_jobs)), X))

    def moments(self, X: Matrix) -> Array:
        """Return each parameter, and then the variance of each."""
        block = self.predictor.at(X, self.mode)
        variances = [self.covariance.variance(block, index) for index in range(len(block.eta))]
        return _stacked([*block.eta, *variances], X)

    def owners(self) -> Array:
        """Return the name of the parameter that each raw coefficient belongs to."""
        labels = self.predictor.labels(self.response.family.parameters, defaultdict(str))
        return np.array([owner for owner, _ in labels])

    def covariances(self, X: Matrix) -> Array:
        """Return the covariance of each pair of parameters."""
        block, root = self.predictor.at(X, self.mode), self.covariance.root
        pairs = combinations(range(len(block.eta)), 2)
        return _stacked([block.covariance(i, j, root) for i, j in pairs], X)

    def check_predictive(self) -> None:
        if reason := self.covariance.withheld:
            raise ValueError(f"There is no predictive distribution. {reason}")

    @np.errstate(all="ignore")
    def distribution(
        self, X: Matrix, n_jobs: int | None = None, moments: Array | None = None
    ) -> Distribution:
        """See `Model.distribution`. Any given ``moments`` replace the rows' own `moments`."""
        self.check_predictive()
        if isinstance(self.covariance, Draws):
            distribution: Any = self._drawn(X, n_jobs, self.covariance.draws)
        else:
            distribution = self._normal(X, n_jobs, moments)
        if self.overdispersion is None:
            return distribution
        family, eta = self.with_departures(distribution.family, distribution.eta)
        return Mixture(family, eta, distribution.weights)

    def with_departures(self, family: Family, eta: Eta) -> tuple[Family, Eta]:
        """Return a plain family and its parameters, with any overdispersion or fitted tails."""
        if self.tails is not None:
            factor, df = np.log(self.tails)
            return StudentT(), [eta[0], eta[1] + factor, np.full((1,) * np.ndim(eta[1]), df)]
        if self.overdispersion is None:
            return family, eta
        size = self.response.family.plain.count_size(eta, 1.0)
        return family.overdispersed(eta, self.overdispersion.dispersion(size))

    def recorded(self, distribution: Distribution, X: Matrix = None) -> Distribution:
        limits = self.response.truncation
        truncated_draws = isinstance(self.covariance, Draws) and limits != OPEN
        if truncated_draws and isinstance(distribution, Mixture) and len(distribution.weights) > 1:
            # The draws were weighed by the truncated likelihood, so each is truncated by itself.
            # Truncating their mixture would discount those that keep few rows.
            distribution = Mixture(Truncated(distribution.family, limits), distribution.eta)
        return super().recorded(distribution, X)

    def _members(self, draws: Array, X: Matrix) -> Array:
        """Return each parameter under each draw, of shape (parameters, draws, rows)."""
        block = self.predictor.at(X, self.mode)
        block.eta = self.limited(block.eta)
        shape = draws.shape[1], X.shape[0]
        return np.array([np.broadcast_to(eta, shape) for eta in after_steps(block, draws)])

    def _novel_variances(self, X: Matrix) -> list[Values]:
        count = len(self.response.family.parameters)
        return self.expander.novel_variances(X, count) if self.expander else [0.0] * count

    def _drawn(self, X: Matrix, n_jobs: int | None, draws: Array) -> Distribution:
        """Return the predictive distribution with a member for each of the posterior's draws."""
        members = dispersed(self.map(partial(self._members, draws), X, n_jobs), self.expander, X)
        family, eta = self.response.family.working(self.response.given(list(members), X))
        self.check_valid([values.sum(axis=0) for values in eta])
        return Mixture(family, eta)

    def _normal(self, X: Matrix, n_jobs: int | None, moments: Array | None) -> Distribution:
        """Return the predictive distribution under a normal posterior, by the delta method."""
        family = self.response.family
        count = len(family.parameters)
        novel, *other_novel = self._novel_variances(X) if moments is None else [0.0] * count
        moments = self.map(self.moments, X, n_jobs) if moments is None else moments
        means, variances = map(list, np.split(moments, 2))
        variances[1:] = map(np.add, variances[1:], other_novel)
        means[1:] = map(_shared, means[1:])
        variances = list(map(_shared, variances))
        limited = self.response.given(self.limited(means), X)
        eta, slopes, _ = zip(*map(convert, limited, family.links, family.plain.links))
        # A parameter exactly at the edge of its range is invalid too: 0 * its slope is 0 * inf.
        self.check_valid([values + 0 * slope for values, slope in zip(eta, slopes)])
        variances = [variance * slope**2 for variance, slope in zip(variances, slopes)]
        if self.has_paths and has_normal_errors(family.plain):
            eta, variances = with_path_variance(self, X, eta, variances, novel * slopes[0] ** 2)
            novel = 0.0
        if family.plain.gaussian:
            variances[0] = variances[0] + novel * (slopes[0] / self.inflation) ** 2
            if self.calibration is not None:
                return matched_normal(eta, variances, self.inflation)
            if self.tails is None:
                return student(eta, variances, self.inflation, self.residual_df)
            factor, df = self.tails
            return student(eta, variances, factor, df)

        def covariances(rows: Array | None) -> RowCovariance:
            if count == 1:
                return {}
            found = self.map(self.covariances, X, n_jobs, rows)
            return {
                (i, j): _shared(values) * select(slopes[i] * slopes[j], rows)
                for (i, j), values in zip(combinations(range(count), 2), found)
            }

        eta = (*eta, *limited[count:])
        is_rough = self.calibration is not None or "tempered_weights" in self.adjustments
        novel = novel * slopes[0] ** 2
        return predictive(family.plain, eta, variances, covariances, novel, is_rough)


def _stacked(quantities: list[Values], X: Matrix) -> Array:
    result = np.empty((len(quantities), X.shape[0]))
    for row, values in zip(result, quantities):
        row[:] = values
    return result


def _shared(values: Array) -> Array:
    """Return one value if all rows agree on it, so that they share its special functions."""
    return values[:1] if values[0] == values[-1] and (values == values[0]).all() else values
