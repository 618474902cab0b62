"""Profile likelihoods: one coefficient is held, and the others are fitted again."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, special

from .._typing import Array
from ..data.columns import labels, listed
from ..distributions.base import check_level
from ..fitting.newton import Prior, minimise
from ..fitting.stopping import Stopping
from .fitted import find_testable, terms, training_likelihood


class _Profile:
    """The profile deviance of one coefficient, whose value is ``estimate + unit * distance``."""

    def __init__(
        self, estimator: Any, X: Any, y: Any, term: str | int, parameter: Any, weight: Any
    ) -> None:
        inner, model = find_testable(estimator)
        if (model.status == "shrunk").any():
            raise ValueError(
                "A penalised fit has no profile. Refit with method='ml' and no penalty."
            )
        known = terms(inner, model)
        if isinstance(term, Integral) and 0 <= int(term) < inner.estimator.n_features_in_:
            term = labels(inner.names(), [term])[0]
        matches = [
            index
            for index, (owner, name) in enumerate(known)
            if name == term and parameter in (None, owner) and model.status[index] != "absent"
        ]
        if not matches:
            choices = [f"{o}: {n}" for (o, n), s in zip(known, model.status) if s != "absent"]
            raise ValueError(
                f"There is no term {term!r} (parameter={parameter!r}): {listed(choices)}."
            )
        index, predictor = matches[0], model.predictor
        if model.status[index] == "aliased":
            raise ValueError(f"{term!r} is aliased with other terms, so its profile is flat.")
        estimates, root = map(predictor.in_user_units, (predictor.base, predictor.transform))
        errors = np.linalg.norm(root, axis=1)
        if model.bounds is None:
            # Turn the standardised coordinates so that the first alone moves this coefficient.
            turn = np.linalg.qr(root[index][:, None], mode="complete")[0]
            transform, self.place, self.unit = (
                predictor.transform @ turn,
                0,
                root[index] @ turn[:, 0],
            )
            self.bounds = np.full((2, len(turn)), np.inf) * [[-1], [1]]
        else:
            units = np.where(errors > 0, errors, 1e-3 * np.abs(estimates) + 1e-3 * (estimates == 0))
            transform = np.linalg.inv(predictor.in_user_units(np.eye(len(units)))) * units
            self.place, self.unit, self.bounds = (
                index,
                units[index],
                (model.bounds - estimates) / units,
            )
        likelihood = training_likelihood(inner, X, y, weight)
        self.likelihood = replace(likelihood, predictor=replace(predictor, transform=transform))
        self.estimate = estimates[index]
        self.least, best = self._fit(np.zeros(transform.shape[1]), self.bounds)
        self.centre, self.solved = best[self.place], [best]

    def _fit(self, start: Array, bounds: Array) -> tuple[float, Array]:
        stopping = Stopping(1e-8, 200)
        result = minimise(
            self.likelihood, start, Prior(0 * start), stopping, (bounds[0], bounds[1])
        )
        return result.point.value, result.point.coefficients

    def deviance(self, distance: float) -> float:
        if not self.bounds[0, self.place] <= distance <= self.bounds[1, self.place]:
            return np.inf
        start = min(self.solved, key=lambda point: abs(point[self.place] - distance)).copy()
        bounds = self.bounds.copy()
        bounds[:, self.place] = start[self.place] = distance
        with np.errstate(all="ignore"):
            value, best = self._fit(start, bounds)
        if value < np.inf:
            self.solved.append(best)
        return max(2 * (value - self.least), 0.0)

    def crossing(self, side: int, level: float) -> float:
        """Return the value at which the deviance first reaches ``level``, on one side."""
        limit, inner = self.bounds[int(side > 0), self.place], self.centre
        for reach in 2.0 ** np.arange(60):
            outer = self.centre + side * min(reach * 1.1, abs(limit - self.centre))
            if self.deviance(outer) >= level:
                limit = optimize.brentq(
                    lambda at: min(self.deviance(at), 1e6) ** 0.5 - level**0.5,
                    inner,
                    outer,
                    xtol=1e-30,
                    rtol=1e-8,
                )
                break
            if (inner := outer) == limit:
                break
        return self.estimate + self.unit * limit


def profile_interval(
    estimator: Any,
    X: Any,
    y: ArrayLike,
    term: str | int,
    *,
    parameter: str | None = None,
    confidence: float = 0.95,
    sample_weight: ArrayLike | None = None,
) -> tuple[float, float]:
    """Return the values of a coefficient that a likelihood-ratio test would not reject.

    Unlike a standard error, this follows a lopsided likelihood and respects bounds.

    Parameters
    ----------
    estimator : fitted estimator
        Unpenalised; it may be wrapped.
    X, y, sample_weight
        The training data.
    term : str or int
        A column, "intercept" or a curve's parameter, as `summary` names it.
    parameter : str, optional
        The family parameter that the term belongs to. By default, the first that has it.
    confidence : float, default=0.95

    Returns
    -------
    lower, upper : float
        An end is the bound, or infinite, if the likelihood never falls far enough.

    Examples
    --------
    >>> from sklearn_mle import GaussianMLERegressor, datasets
    >>> X, y = datasets.load_engel(return_X_y=True, as_frame=True)
    >>> np.round(profile_interval(GaussianMLERegressor().fit(X, y), X, y, "income"), 3)
    array([0.457, 0.513])
    """
    check_level(confidence, "confidence")
    profile = _Profile(estimator, X, y, term, parameter, sample_weight)
    level = special.chdtri(1, 1 - confidence)
    lower, upper = sorted(float(profile.crossing(side, level)) for side in (-1, 1))
    return lower, upper


def profile_likelihood(
    estimator: Any,
    X: Any,
    y: ArrayLike,
    term: str | int,
    *,
    parameter: str | None = None,
    values: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> tuple[Array, Array]:
    """Return a coefficient's profile: twice the log-likelihood lost by holding it at each value.

    Parameters
    ----------
    estimator, X, y, term, parameter, sample_weight
        As for `profile_interval`.
    values : array-like of shape (m,), optional
        By default, 41 values that span the 99.9% interval.

    Returns
    -------
    values, deviance : ndarray of shape (m,)

    Examples
    --------
    >>> from sklearn_mle import GaussianMLERegressor, datasets
    >>> X, y = datasets.load_engel(return_X_y=True, as_frame=True)
    >>> model = GaussianMLERegressor().fit(X, y)
    >>> profile_likelihood(model, X, y, "income", values=[0.457, 0.485])[1].round(1)
    array([3.8, 0. ])
    """
    profile = _Profile(estimator, X, y, term, parameter, sample_weight)
    if values is None:
        ends = [profile.crossing(side, special.chdtri(1, 1e-3)) for side in (-1, 1)]
        open_ends = profile.estimate + profile.unit * np.array([-10, 10])
        lower, upper = np.sort(np.where(np.isfinite(ends), ends, open_ends))
        values = np.linspace(lower, upper, 41)
    values = np.atleast_1d(np.asarray(values, dtype=float))
    distances, deviance = (values - profile.estimate) / profile.unit, np.empty(len(values))
    held = np.clip(distances, *profile.bounds[:, profile.place])
    distances = np.where(np.isclose(distances, held, rtol=1e-9, atol=1e-9), held, distances)
    for index in np.argsort(np.abs(distances - profile.centre)):
        deviance[index] = profile.deviance(distances[index])
    return values, deviance
