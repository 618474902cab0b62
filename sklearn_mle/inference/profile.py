"""Profile likelihoods: one coefficient is held, and the others are fitted again.

The profile is traced outwards from the estimate, each refit starting where the last ones point
(Bates and Watts, 1988, chapter 6). A refit can only overstate the deviance. So one below the cutoff
is always believed, and one above it only if it has converged, from a start right beside it.
"""

import warnings
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, special
from sklearn.exceptions import ConvergenceWarning

from .._typing import Array
from ..compose import Unwrapped
from ..curves.predictor import CurvePredictor
from ..data.columns import labels, listed
from ..distributions.base import check_level
from ..families.names import own_name
from ..linalg.affine import Affine
from ..posterior.coefficients import Posterior
from .fitted import find_testable, terms, training_likelihood
from .likelihood_ratio import residual_df
from .refits import LEVEL, Refit, Refitter

#: The first step from the estimate, in standard errors.
_FIRST_STEP = 1.1
#: The most steps on each side of the estimate.
_MOST_STEPS = 100
#: What a failed step is divided by, and so is a curve's argument on its way to zero.
_STEP_DIVISOR = 4
#: A coefficient at a bound has no standard error, so this share of its size stands for one.
_BOUND_UNIT = 1e-3
#: The share of its estimate from which an argument may step over zero.
_NEAR_ZERO = 1e-4
#: The relative accuracy of a limit.
_ACCURACY = 1e-8
#: A level profile is followed for this many standard errors. Further out, rounding takes over.
_HORIZON = 1e6
#: Larger deviances are cut to this for the root finder, which needs finite values.
_MOST_DEVIANCE = 1e6
#: The default grid: its size, its confidence, and its standard errors on a side with no limit.
_GRID_SIZE, _GRID_CONFIDENCE, _GRID_REACH = 41, 0.999, 10


def _noise_cutoff(confidence: float, total: float, df: float) -> float:
    """Return the cutoff for the noise itself, from ``RSS / variance`` being chi-squared.

    With r that ratio over the number of rows, the deviance is ``total * (r - 1 - log(r))``.
    """

    def coverage(cutoff: float) -> float:
        ratios = -special.lambertw(-np.exp(-1 - cutoff / total), [0, -1]).real
        return np.diff(special.chdtr(df, total * ratios))[0] if cutoff else 0.0

    most = -np.log(np.finfo(float).eps) * total
    return optimize.brentq(lambda cutoff: coverage(cutoff) - confidence, 0, most)


def _find_coefficient(inner: Unwrapped, model: Posterior, term: str | int, parameter: Any) -> int:
    """Return the place of a term among the raw coefficients."""
    known, parameter = terms(inner, model), own_name(model.response.family, parameter)
    if isinstance(term, Integral) and 0 <= int(term) < inner.estimator.n_features_in_:
        term = labels(inner.names(), [term])[0]
    present = np.flatnonzero(model.status != "absent").tolist()
    matches = [i for i in present if known[i][1] == term and parameter in (None, known[i][0])]
    if not matches:
        choices = ["{}: {}".format(*known[i]) for i in present]
        raise ValueError(f"There is no term {term!r} (parameter={parameter!r}): {listed(choices)}.")
    if model.status[matches[0]] == "aliased":
        raise ValueError(f"{term!r} is aliased with other terms, so its profile is flat.")
    return matches[0]


def _coordinates(model: Posterior, index: int) -> tuple[Array, int, float, Array]:
    """Return coordinates, in standard errors from the mode, of which one alone moves a coefficient.

    They come as a map to the raw coefficients, the place of that one, its unit, and their bounds.
    """
    in_user_units = model.predictor.in_user_units
    estimates, root = in_user_units(model.mode), in_user_units(model.covariance.root)
    if model.bounds is None:  # so the coordinates may be rotated, and stay uncorrelated
        rotation = np.linalg.qr(root[index][:, None], mode="complete")[0]
        unbounded = np.full((2, len(rotation)), np.inf) * [[-1], [1]]
        return model.covariance.root @ rotation, 0, root[index] @ rotation[:, 0], unbounded
    errors = np.linalg.norm(root, axis=1)
    units = np.where(errors > 0, errors, _BOUND_UNIT * (np.abs(estimates) + (estimates == 0)))
    transform = np.linalg.inv(in_user_units(np.eye(len(units)))) * units
    return transform, index, units[index], (model.bounds - estimates) / units


class Profile:
    """The profile deviance of one coefficient, whose value is ``estimate + unit * distance``."""

    def __init__(
        self, estimator: Any, X: Any, y: Any, term: str | int, parameter: Any, weight: Any
    ) -> None:
        inner, model = find_testable(estimator)
        if model.is_penalised:
            raise ValueError(
                "A penalised fit has no profile. With Smooth or Random terms, use summary or "
                "estimate. Otherwise refit with method='ml' and no penalty."
            )
        index = _find_coefficient(inner, model, term, parameter)
        transform, place, self.unit, bounds = _coordinates(model, index)
        likelihood = training_likelihood(inner, X, y, weight)
        likelihood = replace(likelihood, to_raw=Affine(transform, model.mode))
        self.refitter = Refitter(model, likelihood, place, bounds)
        self.centre = self.refitter.centre
        #: The least and the greatest distance.
        self.bounds = bounds[:, place]
        self.estimate = model.predictor.in_user_units(model.mode)[index]
        self.total = model.training.total
        self.df = residual_df(model)
        if self.df and self.df > 1 and model.status[index] == "bound":
            self.df -= 1  # the fit did not count this coefficient
        #: Whether the fit may have stopped on its way to infinity, where the likelihood is flat.
        self.may_diverge = model.status[index] == "unbounded" or not model.converged
        self.is_curve = isinstance(likelihood.predictor, CurvePredictor)
        self.overdispersion = model.overdispersion
        self.of_noise = model.owners()[index] in model.response.family.parameters[1:]

    def cutoff(self, confidence: float) -> float:
        """Return the deviance at which a value is rejected."""
        if (wider := self.overdispersion) is not None:  # as R profiles a quasi-likelihood
            return float(wider.design_effect * special.fdtri(1, wider.df, confidence))
        if self.df is None:
            return float(special.chdtri(1, 1 - confidence))
        if self.of_noise:
            return _noise_cutoff(confidence, self.total, self.df)
        return float(self.total * np.log1p(special.fdtri(1, self.df, confidence) / self.df))

    def _crossing(self, path: list[Refit], outer: Refit, cutoff: float) -> float | None:
        """Close in on the cutoff, extending the path. Return None if the deviance jumps past it."""
        refits = {refit.distance: refit for refit in (path[-1], outer)}

        def excess(distance: float) -> float:
            if distance not in refits:
                refits[distance] = self.refitter.at(distance, path)
                if refits[distance].deviance < cutoff:
                    path.append(refits[distance])
            # The root of the deviance is nearly straight.
            return np.sqrt(min(refits[distance].deviance, _MOST_DEVIANCE)) - np.sqrt(cutoff)

        ends = path[-1].distance, outer.distance
        root = optimize.brentq(excess, *ends, xtol=np.finfo(float).tiny, rtol=_ACCURACY, disp=False)
        refit = self.refitter.checked(refits[root])
        if refit.converged and abs(refit.deviance - cutoff) <= LEVEL * cutoff:
            return root
        if refit.deviance < cutoff:
            path.append(refit)
        return None

    def _is_level(self, path: list[Refit]) -> bool:
        """Return whether the deviance has risen, and then stayed level for half of the path."""
        inner = sum(abs(refit.distance) <= abs(path[-1].distance) / 2 for refit in path)
        deviances = [refit.deviance for refit in path[max(inner - 1, 0) :]]
        return inner > 0 and deviances[-1] > LEVEL and np.ptp(deviances) <= LEVEL * deviances[-1]

    def _longest_step(self, distance: float, side: int) -> float:
        """Approach zero by shrinking steps, since a standard error is no guide to what lies there.

        A curve often has a pole at zero, and fits well again beyond it.
        """
        zero = -self.estimate / self.unit
        left = side * (zero - distance)
        if (self.may_diverge or self.is_curve) and left > _NEAR_ZERO * abs(zero):
            return left * (1 - 1 / _STEP_DIVISOR)
        return np.inf

    def _limit(self, side: int, cutoff: float) -> float:
        """Return the distance at which the deviance first reaches the cutoff, on one side."""
        bound = self.bounds[int(side > 0)]
        path = [self.centre]
        step = _FIRST_STEP
        obstacle = None  # the last refit that was above the cutoff, yet showed no crossing
        for _ in range(_MOST_STEPS):
            inner = path[-1]
            flat = self._is_level(path) or (self.may_diverge and inner.deviance <= LEVEL)
            if inner.distance == bound or (flat and abs(inner.distance) > _HORIZON):
                return bound
            longest = min(self._longest_step(inner.distance, side), step)
            outer = self.refitter.at(
                side * min(side * inner.distance + longest, side * bound), path
            )
            if outer.deviance < cutoff:
                path.append(outer)
                step = max(step, 2 * longest)
                continue
            if outer.converged and (root := self._crossing(path, outer, cutoff)) is not None:
                return root
            if self._is_level(path) and outer.deviance < np.inf:
                return bound
            obstacle = outer
            step = longest / _STEP_DIVISOR
            if step <= _ACCURACY * abs(inner.distance):
                break
        if obstacle is None or (flat and obstacle.deviance == np.inf):  # that is mere overflow
            return bound
        return self._limit_at_obstacle(side, path[-1], obstacle)

    def _limit_at_obstacle(self, side: int, last: Refit, obstacle: Refit) -> float:
        """Return the limit of a path whose last refit is still below the cutoff."""
        ahead = side * obstacle.distance > side * last.distance
        if ahead and (obstacle.converged or obstacle.deviance == np.inf):
            return last.distance  # the deviance jumps here, or the model ends
        warnings.warn(
            "The profile could not be followed past "
            f"{self.estimate + self.unit * last.distance:.6g}, where it is still below its "
            "cutoff, because the refits do not converge. That end is left open.",
            ConvergenceWarning,
            stacklevel=5,
        )
        return self.bounds[int(side > 0)]

    def interval(self, confidence: float) -> tuple[float, float]:
        """Return the values between which the deviance stays below its cutoff."""
        cutoff = self.cutoff(confidence)
        distances = np.array([self._limit(-1, cutoff), self._limit(1, cutoff)])
        lower, upper = sorted((self.estimate + self.unit * distances).tolist())
        return lower, upper

    def grid(self) -> Array:
        """Return values that span a wide interval, or some standard errors where that is open."""
        ends = np.array(self.interval(_GRID_CONFIDENCE))
        reach = self.estimate + abs(self.unit) * _GRID_REACH * np.array([-1, 1])
        lower, upper = np.where(np.isfinite(ends), ends, reach)
        return np.linspace(lower, upper, _GRID_SIZE)

    def deviances(self, values: ArrayLike | None) -> tuple[Array, Array]:
        """Return the values, by default those of `grid`, and the deviance at each."""
        values = np.atleast_1d(np.asarray(self.grid() if values is None else values, dtype=float))
        distances = (values - self.estimate) / self.unit
        deviance = np.full(len(values), np.inf)
        held = np.clip(distances, *self.bounds)
        inside = np.flatnonzero(np.isclose(distances, held, _ACCURACY, _ACCURACY))
        paths = {True: [self.centre], False: [self.centre]}
        for index in sorted(inside, key=lambda index: abs(held[index] - self.centre.distance)):
            path = paths[bool(held[index] > self.centre.distance)]
            deviance[index] = self._follow(path, held[index]).deviance
        return values, deviance

    def _follow(self, path: list[Refit], distance: float) -> Refit:
        """Extend the path to a distance, in steps that no more than double its length."""
        while True:
            reach = 2 * abs(path[-1].distance) + _FIRST_STEP
            refit = self.refitter.at(float(np.clip(distance, -reach, reach)), path)
            if refit.deviance == np.inf:
                return self.refitter.at(distance, path)
            path.append(self.refitter.checked(refit))
            if refit.distance == distance:
                return path[-1]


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

    Unlike a standard error, this follows a lopsided likelihood and respects bounds. Where the
    noise is one constant, as in `likelihood_ratio_test`, the cutoff comes from Student's t.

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
    return Profile(estimator, X, y, term, parameter, sample_weight).interval(confidence)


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
    return Profile(estimator, X, y, term, parameter, sample_weight).deviances(values)
